"""One add_sub call from a C program that has the server as a library; see bench/caller/."""

from __future__ import annotations

import statistics
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.measures import ENGINE, TRITON, WHELK, Figure, Trial
from bench.rig import TRITON_ENGINE_THREADS, TRITON_INSTANCES, Rig
from scripts import process
from scripts.peers.triton import Triton
from scripts.shell import SetupError

PAIRS = 3


def _call(
    rig: Rig, way: str, measure: str, paths: tuple[Path, Path], *variables: str
) -> list[float]:
    """The numbers on the caller's last line."""
    milliseconds = str(max(1, round(1000 * rig.seconds)))
    command = ["env", *variables, str(rig.build / "bench" / "caller")]
    command += [way, measure, milliseconds, *map(str, paths)]
    with rig.on_cpus(), process.child(command, None, subprocess.PIPE) as caller:
        output, problem = caller.communicate()
    if caller.returncode != 0:
        raise SetupError(f"in process: {problem.decode(errors='replace').strip()}")
    return [float(word) for word in output.splitlines()[-1].split()]


def _microseconds(rig: Rig, way: str, paths: tuple[Path, Path], *variables: str) -> float:
    return _call(rig, way, "time", paths, *variables)[0] / 1000


def _repository(rig: Rig, settings: str = "") -> Path:
    folder = rig.folder()
    rig.model("add_sub").write_repository(folder, settings)
    return folder


def whelks_paths(rig: Rig) -> tuple[Path, Path]:
    return _repository(rig), rig.build / "backends"


def _engines_paths(rig: Rig) -> tuple[Path, Path]:
    return rig.model("add_sub").file, rig.build / "backends" / "onnxruntime" / "libonnxruntime.so"


def _whelk(rig: Rig, way: str) -> float:
    return _microseconds(rig, way, whelks_paths(rig))


def _triton(rig: Rig) -> float:
    repository = _repository(rig, TRITON_INSTANCES + TRITON_ENGINE_THREADS)
    path = Triton(rig.triton_env).library_path(rig.folder())
    return _microseconds(rig, "api", (repository, rig.triton_backends), path)


def _engine(rig: Rig) -> float:
    return _microseconds(rig, "engine", _engines_paths(rig))


class TritonsApi:
    unit = "calls/s"
    more_is_better = True

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: Figure(1e6 / _whelk(rig, "api")))
        yield Trial(TRITON, lambda: Figure(1e6 / _triton(rig)))


class Blocking:
    unit = "us"
    more_is_better = False

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: Figure(_whelk(rig, "blocking")))
        yield Trial(ENGINE, lambda: Figure(_engine(rig)))


class BlockingCost(Blocking):
    """What the blocking call takes beyond the engine's own run."""

    def trials(self, rig: Rig) -> Iterator[Trial]:
        def run() -> Figure:
            gaps = (_whelk(rig, "blocking") - _engine(rig) for _ in range(PAIRS))
            return Figure(statistics.median(gaps))

        yield Trial(WHELK, run)


@dataclass(frozen=True)
class TwoThreads:
    """The calls of two threads, each on its own CPU, for each call of one."""

    way: str
    unit = "x one thread"
    more_is_better = True

    def trials(self, rig: Rig) -> Iterator[Trial]:
        def scaling(way: str, paths: tuple[Path, Path]) -> Figure:
            one, two = _call(rig.with_both_cpus(), way, "scaling", paths)
            return Figure(two / one, details={"one thread, calls/s": one, "two, calls/s": two})

        engine = _engines_paths(rig)
        yield Trial(WHELK, lambda: scaling(self.way, whelks_paths(rig)))
        yield Trial(ENGINE, lambda: scaling("engine", engine), "one session")
        yield Trial(ENGINE, lambda: scaling("engine-sessions", engine), "a session each")
