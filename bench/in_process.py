"""One add_sub call from a C program that has the server as a library; see bench/caller/."""

from __future__ import annotations

import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.measures import ENGINE, TRITON, WHELK, Figure, Trial
from bench.rig import TRITON_ENGINE_THREADS, TRITON_INSTANCES, Rig
from scripts import process
from scripts.peers.triton import Triton
from scripts.shell import SetupError

PAIRS = 3


def _microseconds(rig: Rig, mode: str, paths: tuple[Path, Path], *variables: str) -> float:
    milliseconds = str(max(1, round(1000 * rig.seconds)))
    command = ["env", "ORT_DISABLE_TELEMETRY=1", *variables, str(rig.build / "bench" / "caller")]
    command += [mode, milliseconds, *map(str, paths)]
    with process.child(command, rig.server_cpu, subprocess.PIPE) as caller:
        output, problem = caller.communicate()
    if caller.returncode != 0:
        raise SetupError(f"in process: {problem.decode(errors='replace').strip()}")
    return float(output.split()[-1]) / 1000


def _repository(rig: Rig, settings: str = "") -> Path:
    folder = Path(tempfile.mkdtemp(dir=rig.scratch))
    rig.model("add_sub").write_repository(folder, settings)
    return folder


def _whelk(rig: Rig, mode: str) -> float:
    return _microseconds(rig, mode, (_repository(rig), rig.build / "backends"))


def _triton(rig: Rig) -> float:
    repository = _repository(rig, TRITON_INSTANCES + TRITON_ENGINE_THREADS)
    path = Triton(rig.triton_env).library_path(Path(tempfile.mkdtemp(dir=rig.scratch)))
    return _microseconds(rig, "api", (repository, rig.triton_backends), path)


def _engine(rig: Rig) -> float:
    file = next(_repository(rig).glob("*/1/model.onnx"))
    library = rig.build / "backends" / "onnxruntime" / "libonnxruntime.so"
    return _microseconds(rig, "engine", (file, library))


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
