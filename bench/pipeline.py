"""A million events through whelk.pipeline's stage: from a table's cells to checked scores."""

from __future__ import annotations

import functools
import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import models
from bench.measures import TRITON, WHELK, Figure, Trial
from bench.rig import TRITON_ENGINE_THREADS, TRITON_INSTANCES, Rig
from scripts.peers.triton import LOOPBACK
from scripts.shell import SetupError
from whelk import pipeline
from whelk.pipeline import export, features
from whelk.pipeline.tables import Table

MODEL, BATCH, TABLE_ROWS, TABLES, HIDDEN = "events", 1024, 4096, 3, 64
SETTLING_SHARE = 0.25  # of the events, after which memory must be flat


class Stream(NamedTuple):
    events_per_second: float
    growth_mb: float


@functools.cache
def repository(folder: Path, settings: str = "") -> Path:
    """An autoencoder with random weights: 12 numeric, 2 binary and 2 categorical columns."""
    random = np.random.default_rng(0)
    words = [f"word{code}" for code in range(15)]
    encoder = pipeline.AutoEncoder(
        numeric=[features.Numeric(f"n{i}", 0, features.Standard(1, 2)) for i in range(12)],
        binary=[features.Binary(f"b{i}") for i in range(2)],
        categorical=[
            features.Categorical(name, words, random.normal(size=(16, 8)).tolist(), name)
            for name in ("c0", "c1")
        ],
        loss=features.Standard(1, 1),
    )

    def dense(inputs: int, outputs: int, activation: str | None = None) -> export.Dense:
        weights = random.normal(0, inputs**-0.5, (inputs, outputs))
        return export.Dense(weights, np.zeros(outputs), activation)

    layers = [dense(encoder.input_width, HIDDEN, "relu"), dense(HIDDEN, HIDDEN, "relu")]
    heads = {name: dense(HIDDEN, width) for name, width in encoder.output_widths.items()}
    config = export.write_model(folder / MODEL, encoder, layers, heads, BATCH) / "config.pbtxt"
    config.write_text(config.read_text() + settings)
    return folder


def samples(folder: Path) -> list[Table]:
    """Each has the column `expected`, from the engine's outputs in this process."""
    random, encoder = np.random.default_rng(1), pipeline.AutoEncoder.load(folder)
    engine, names = models.session(folder / "1" / "model.onnx"), list(encoder.output_widths)
    tables = []
    for _ in range(TABLES):
        table: Table = {each.name: random.normal(1, 2, TABLE_ROWS) for each in encoder.numeric}
        table |= {each.name: random.random(TABLE_ROWS) < 0.5 for each in encoder.binary}
        for each in encoder.categorical:
            table[each.name] = random.choice(np.array(each.categories, object), TABLE_ROWS)
        targets = encoder.targets(table)
        outputs = dict(zip(names, engine.run(names, {"input": encoder.input(targets)})))
        tables.append({**table, "expected": encoder.losses(targets, outputs).mean(axis=1)})
    return tables


def _resident_mb(*pids: int | str) -> float:
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.findall(r"VmRSS:\s*(\d+) kB", text)[0]) for text in texts) * 1024 / 1e6


def stream(rig: Rig, side: str, events: int, use_shared_memory: bool) -> Stream:
    if side == WHELK:
        command, settings = [*rig.whelk_command(with_python=False), "--allow-client-shm=true"], ""
    else:
        command = rig.triton_command(with_python=False)
        settings = TRITON_INSTANCES + TRITON_ENGINE_THREADS
    folder = repository(rig.scratch / f"pipeline-{side}", settings)
    tables, count = samples(folder / MODEL), -(-events // TABLE_ROWS)
    ae = pipeline.ConfigAutoEncoder(folder / MODEL)
    c = pipeline.Config(pipeline.PipelineModes.AE, None, BATCH, ae=ae, retries=0)
    with rig.serving(command, folder) as server:
        rig.check_engine(server)
        url, sizes = f"{LOOPBACK}:{server.ports.grpc}", []
        with pipeline.TritonInferenceStage(c, MODEL, url, False, use_shared_memory) as stage:
            stage.score(tables[0])
            started = time.perf_counter()
            results = stage.score_all(itertools.islice(itertools.cycle(tables), count))
            for number, scored in enumerate(results):
                errors = scored["reconstruct_loss"] - tables[number % TABLES]["expected"]
                if not np.abs(errors).max() <= 1e-5:
                    raise SetupError(f"wrong answer for table {number} of the stream")
                sizes.append(_resident_mb("self", server.process.pid))
            seconds = time.perf_counter() - started
    if len(sizes) != count:
        raise SetupError(f"{count} tables were sent, and {len(sizes)} came back")
    settled = max(1, int(count * SETTLING_SHARE))
    return Stream(count * TABLE_ROWS / seconds, max(sizes) - max(sizes[:settled]))


@dataclass(frozen=True)
class Events:
    """The stage has the load generator's CPU, and takes more of it than the server of its own."""

    events: int = 1_000_000
    unit = "events/s"
    more_is_better = True

    def _run(self, rig: Rig, side: str, use_shared_memory: bool) -> Figure:
        return Figure(stream(rig, side, self.events, use_shared_memory).events_per_second)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        for side, shared in itertools.product((WHELK, TRITON), (False, True)):
            run = functools.partial(self._run, rig, side, shared)
            yield Trial(side, run, "shared memory" if shared else "")


@dataclass(frozen=True)
class Growth:
    """Of the stage's and whelk's resident memory together, beyond the first quarter's peak."""

    events: int = 1_000_000
    unit = "MB"
    more_is_better = False

    def trials(self, rig: Rig) -> Iterator[Trial]:
        def run() -> Figure:
            streams = (stream(rig, WHELK, self.events, shared) for shared in (False, True))
            return Figure(max(each.growth_mb for each in streams))

        yield Trial(WHELK, run)
