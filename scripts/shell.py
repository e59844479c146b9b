"""What every step shares: where things are, how a command runs, and when a step is done."""

from __future__ import annotations

import fcntl
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEPS = (ROOT / ".deps").resolve()  # a link lets several checkouts share one


class SetupError(Exception):
    """A failure whose message tells the user all they need; shown without a traceback."""


def say(message: str) -> None:
    print(f"==> {message}", flush=True)


def jobs() -> int:
    """How many commands may run at once."""
    asked = os.environ.get("JOBS")
    if not asked:
        return len(os.sched_getaffinity(0))
    if not asked.isdecimal() or int(asked) < 1:
        raise SetupError(f"JOBS: expected a positive number, got '{asked}'")
    return int(asked)


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
    """Runs a command in the checkout's root, with `env` added to the environment."""
    words = [str(word) for word in command]
    status = subprocess.call(words, cwd=ROOT, env={**os.environ, **(env or {})})
    if status != 0:
        shown = shlex.join(words[:8]) + (" ..." if len(words) > 8 else "")
        raise SetupError(f"this command failed with status {status}: {shown}")


def provide(folder: Path, recipe: str, fill: Callable[[], None]) -> Path:
    """Has `fill` make `folder`, unless it was completed before, here and by the same recipe.

    The recipe is recorded last, so an interrupted step starts again on an empty folder, and
    finished ones are kept. A second process waits for the first.
    """
    record = folder / ".recipe"
    recipe = f"{folder}\n{recipe}\n"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / f".{folder.name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not record.is_file() or record.read_text() != recipe:
            if folder.exists():
                record.unlink(missing_ok=True)
                shutil.rmtree(folder)
            folder.mkdir()
            fill()
            record.write_text(recipe)
    return folder
