"""A busy model holds up nothing else, and an idle server does nothing at all."""

import os
import re
import time
from pathlib import Path

import numpy as np
import pytest

from harness import environment, models, wire
from harness.line import MODEL, Line
from harness.waiting import wait_until
from scripts.process import cpu_seconds

# Longer than Triton's default interval for metrics.
QUIET_S = 2.5
QUICK_RUNS = 300


def assert_all_else_answers(server):
    # Enough connections that every event loop gets some.
    for _ in range(16):
        assert server.get("/v2/health/ready").status == 200
        assert server.infer("add_sub", wire.add_sub_request()).outputs()["OUTPUT0"][0] == 1
    assert server.grpc.is_server_ready()
    assert server.metric("nv_inference_pending_request_count", model="add_sub") == 0


def test_a_blocked_model_delays_neither_another_model_nor_health(serve, gate):
    line = Line(serve(gate.model(MODEL, instances=2), models.add_sub()), gate)
    line.occupy()
    line.run("occupant2")
    for number in range(20):
        line.queue(f"r{number}")
    assert_all_else_answers(line.server)
    assert line.server.get(f"/v2/models/{MODEL}/ready").status == 200
    assert line.pending == 20


def test_a_model_that_suddenly_turns_slow_delays_nothing_else(serve):
    """Its inputs keep their size, so its quick runs must not earn it a place on the event loop."""
    server = serve(models.counter(), models.add_sub(), flags=["--http-thread-count=1"])
    connection = server.connect()

    def send(steps):
        connection.send("POST", "/v2/models/counter/infer", wire.inputs(INPUT0=np.array([steps])))

    for _ in range(QUICK_RUNS):
        send(1)
        assert connection.receive().outputs() == {"OUTPUT0": [1]}

    send(1_500_000)
    assert server.get("/v2/health/ready").status == 200
    assert server.infer("add_sub", wire.add_sub_request()).status == 200
    assert server.statistics("counter")["execution_count"] == QUICK_RUNS
    assert connection.receive().outputs() == {"OUTPUT0": [1_500_000]}


@pytest.mark.parametrize(("priority", "added"), [("DEFAULT", 5), ("MAX", 0), ("MIN", 19)])
def test_instances_yield_to_the_event_loops_as_their_priority_says(serve, priority, added):
    server = serve(models.add_sub(config=f"optimization {{ priority: PRIORITY_{priority} }}"))
    server.wait_until_idle()  # a thread that has loaded models may still be ending
    niceness = {
        name.read_text().strip(): os.getpriority(os.PRIO_PROCESS, int(name.parent.name))
        for name in Path(f"/proc/{server.process.pid}/task").glob("*/comm")
    }
    assert niceness["whelk-loop-0"] == os.nice(0)
    assert niceness["add_sub_0"] == niceness["add_sub_1"] == min(os.nice(0) + added, 19)


def activity(process):
    """Changes if any thread wakes, or if one never went to sleep."""
    return cpu_seconds(process), {
        status.parent.name: re.findall(r"ctxt_switches:\s+(\d+)", status.read_text())
        for status in Path(f"/proc/{process.pid}/task").glob("*/status")
    }


@pytest.mark.skipif("thread" in environment.SANITIZE, reason="TSan has a thread that polls")
def test_an_idle_server_never_wakes(serve):
    config = """dynamic_batching { max_queue_delay_microseconds: 100
        default_queue_policy { default_timeout_microseconds: 60000000 } }"""
    # The longest poll, so that even this slow caller earns it.
    server = serve(models.add_sub(config=config), models.counter(), flags=["--busy-poll-us=10000"])
    assert_all_else_answers(server)
    assert server.infer("counter", wire.inputs(INPUT0=np.array([9]))).outputs() == {"OUTPUT0": [9]}

    def settled():
        before = activity(server.process)
        time.sleep(0.1)
        return before if activity(server.process) == before else None

    def quiet():
        before = wait_until(settled, "the last request's work to end")
        time.sleep(QUIET_S)
        return activity(server.process) == before

    # A timer that a request left behind may fire once; one that repeats spoils every window.
    assert any(quiet() for _ in range(3))
