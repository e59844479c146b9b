"""The measurements of the recommender: its throughput, and what loading it costs."""

from __future__ import annotations

import contextlib
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import tritonclient.http
from tritonclient.utils import InferenceServerException

from bench import calls, recommender
from bench.measures import TRITON, WHELK, Figure, Trial, resident_mb, saturated
from bench.models import Model
from bench.rig import BATCHING, TRITON_ENGINE_THREADS, TRITON_INSTANCES, Rig, Server
from examples.movielens.export import MODELS
from scripts.peers.triton import LOOPBACK
from scripts.shell import SetupError

UNSCALED = "whelk at 1x"
LOAD_PATIENCE_S = 600
TRITON_BATCHING = {"": (), "batching": ("lookup", "dense"), "batching in Python": ("lookup",)}


@contextlib.contextmanager
def unloaded(rig: Rig, scale: float, plans: Path, settings: str = "") -> Iterator[Server]:
    """whelk as the notebook starts it, with its cache of plans in `plans`."""
    with tempfile.TemporaryDirectory(dir=rig.scratch) as folder:
        repository = Path(folder) / "models"
        recommender.load(scale, rig.scratch).write_export(repository, settings)
        command = [*rig.whelk_command(with_python=False), "--model-control-mode=explicit"]
        command.append(f"--backend-config=hugectr,ps={repository / 'ps.json'}")
        command.append(f"--backend-config=nvtabular,cache-directory={plans}")
        command.append(f"--backend-config=nvtabular,interpreter={rig.pyarrow_python}")
        with rig.serving(command, repository) as server:
            yield server


def load_models(server: Server) -> float:
    """Returns the seconds that the three loads took."""
    address = f"{LOOPBACK}:{server.ports.http}"
    with tritonclient.http.InferenceServerClient(
        address, network_timeout=LOAD_PATIENCE_S
    ) as client:
        started = time.perf_counter()
        try:
            for name in MODELS:
                client.load_model(name)
        except InferenceServerException as error:
            raise SetupError(f"a load failed: {error}") from None
        return time.perf_counter() - started


@dataclass(frozen=True)
class Throughput:
    """Over HTTP, since Triton's gRPC replies from an ensemble are not the same bytes each time."""

    connections: int
    unit = "requests/s"
    more_is_better = True

    def _load(self, rig: Rig, server: Server, model: Model) -> Figure:
        rig.check_engine(server)
        traffic = calls.ENCODINGS["binary"](server.ports, model)
        return saturated(rig.load(server, traffic, (self.connections, 1)))

    def _whelk(self, rig: Rig, settings: str) -> Figure:
        with unloaded(rig, 1, rig.scratch / "plans", settings) as server:
            load_models(server)
            return self._load(rig, server, recommender.load(1, rig.scratch).model())

    def _triton(self, rig: Rig, batched: tuple[str, ...]) -> Figure:
        ours = recommender.load(1, rig.scratch)
        lookup, dense = (
            TRITON_INSTANCES + (f"{BATCHING}\n" if name in batched else "")
            for name in ("lookup", "dense")
        )
        with tempfile.TemporaryDirectory(dir=rig.scratch) as folder:
            ours.write_equivalent(Path(folder), lookup, dense + TRITON_ENGINE_THREADS)
            with rig.serving(rig.triton_command(with_python=True), Path(folder)) as server:
                return self._load(rig, server, ours.model(shape=(-1, 1)))

    def trials(self, rig: Rig) -> Iterator[Trial]:
        for setting, text in {"": "", "batching": BATCHING}.items():
            yield Trial(WHELK, functools.partial(self._whelk, rig, text), setting)
        for setting, batched in TRITON_BATCHING.items():
            yield Trial(TRITON, functools.partial(self._triton, rig, batched), setting)


def _after_loads(rig: Rig, scale: float, plans: Path) -> tuple[float, float]:
    """The loads' seconds, and the resident megabytes once the answers have been checked."""
    with unloaded(rig, scale, plans) as server:
        seconds = load_models(server)
        calls.ENCODINGS["grpc"](server.ports, recommender.load(scale, rig.scratch).model())
        return seconds, resident_mb(rig, server)


def _first_loads(rig: Rig, scale: float) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(dir=rig.scratch) as plans:
        return _after_loads(rig, scale, Path(plans))


def cold_ms(rig: Rig, scale: float) -> float:
    return 1e3 * _first_loads(rig, scale)[0]


def memory_mb(rig: Rig, scale: float) -> float:
    return _first_loads(rig, scale)[1]


def cached_ms(rig: Rig, scale: float) -> float:
    with tempfile.TemporaryDirectory(dir=rig.scratch) as plans:
        _after_loads(rig, scale, Path(plans))
        return 1e3 * _after_loads(rig, scale, Path(plans))[0]


@dataclass(frozen=True)
class Loading:
    """A larger recommender takes turns with one of MovieLens-25M's size."""

    read: Callable[[Rig, float], float]
    unit: str
    scale: int = 1
    more_is_better = False

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: Figure(self.read(rig, self.scale)))
        if self.scale != 1:
            yield Trial(UNSCALED, lambda: Figure(self.read(rig, 1)))
