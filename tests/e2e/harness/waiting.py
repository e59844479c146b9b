"""Waiting for a condition. A timeout here means a hang, so it is long enough for any load."""

import time

PATIENCE_S = 60


def wait_until(condition, what):
    """Polls until `condition()` is true and returns its value."""
    deadline = time.monotonic() + PATIENCE_S
    pause_s = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {PATIENCE_S} s for {what}"
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.05)
    return value
