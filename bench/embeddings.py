"""The measurements of MiniLM: the example's ensemble, and the network beside ResNet-50."""

from __future__ import annotations

import contextlib
import functools
import json
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import calls, models
from bench.measures import ENGINE, TRITON, WHELK, Figure, Trial, bare_engine, saturated
from bench.models import Model, Sample, Tensors
from bench.rig import BATCHING, TRITON_ENGINE_THREADS, Rig, Server, triton_engine_threads
from examples.embeddings import repository
from scripts import pypi

SENTENCES = (
    "Whelks are sea snails that hunt at night.",
    "The central bank raised interest rates to slow inflation.",
    "Jupiter is the largest planet that orbits the Sun.",
    "The striker scored twice in the second half of the final.",
)
WIDTH = 16  # what the example's tokenizer pads each of those to
TOLERANCE = 1e-4

# Not the example's code, since it gives the answers that the example is held to.
TOKENIZE = """\
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
print(json.dumps([list(tokenizer.encode(text).ids) for text in sys.argv[2:]]))
"""


def _tokens(folder: Path) -> Iterator[Tensors]:
    file = folder / "tokenizer" / "1" / "tokenizer.json"
    command = [str(pypi.environment("embeddings")), "-c", TOKENIZE, str(file), *SENTENCES]
    for row in json.loads(subprocess.check_output(command)):
        ids = np.array([(row + [0] * WIDTH)[:WIDTH]], np.int64)  # 0 is the padding
        mask = (ids != 0).astype(np.int64)
        yield {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@functools.cache
def network() -> Model:
    """May raise hub.HubError."""
    folder = repository.prepare()
    file = folder / "minilm" / "1" / "model.onnx"
    engine = models.session(file)
    samples = [
        Sample(inputs, {"last_hidden_state": engine.run(None, inputs)[0]})
        for inputs in _tokens(folder)
    ]
    return Model("minilm", file, samples, tolerance=TOLERANCE, takes_any_width=True)


def ensemble() -> Model:
    samples = []
    for text, (inputs, outputs) in zip(SENTENCES, network().samples):
        mean = outputs["last_hidden_state"][inputs["attention_mask"] == 1].mean(axis=0)
        embedding = mean[None] / np.linalg.norm(mean)
        samples.append(
            Sample({"text": np.array([[text.encode()]], object)}, {"embedding": embedding})
        )
    return network()._replace(name="embed", samples=samples)


class Ensemble:
    """Both servers have the example's own configs, which batch. Triton's has one engine thread."""

    callers = 16
    unit = "requests/s"
    more_is_better = True

    @contextlib.contextmanager
    def _serving(self, rig: Rig, command: list[str], settings: str) -> Iterator[Server]:
        folder = rig.folder() / "models"
        shutil.copytree(repository.prepare(), folder, copy_function=_link_if_large)
        with (folder / "minilm" / "config.pbtxt").open("a") as config:
            config.write(settings)
        # Triton's Python needs the NumPy of its own environment, so it borrows this package alone.
        for package in pypi.environment("embeddings").parents[1].glob("lib/*/*/tokenizers*"):
            (folder / "tokenizer" / "1" / package.name).symlink_to(package)
        with rig.serving(command, folder) as server:
            rig.check_engine(server)
            yield server

    def _engine(self, rig: Rig) -> Figure:
        """The network alone, on a batch of all the callers' sentences."""
        one = network().samples[0].inputs
        batch = {name: tensor.repeat(self.callers, axis=0) for name, tensor in one.items()}
        figure = bare_engine(rig, network()._replace(samples=[Sample(batch, {})]))
        return Figure(self.callers * figure.value)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        def run(server: Server) -> Figure:
            traffic = calls.ENCODINGS["binary"](server.ports, ensemble())
            return saturated(rig.load(server, traffic, (self.callers, 1)))

        for side, command, settings in (
            (WHELK, rig.whelk_command(with_python=True), ""),
            (TRITON, rig.triton_command(with_python=True), TRITON_ENGINE_THREADS),
        ):
            server = rig.row.enter_context(self._serving(rig, command, settings))
            yield Trial(side, functools.partial(run, server))
        yield Trial(ENGINE, lambda: self._engine(rig))


def _link_if_large(source: str, target: str) -> None:
    if source.endswith(".onnx"):
        Path(target).symlink_to(source)
    else:
        shutil.copy(source, target)


class Tuning(NamedTuple):
    """Of each model in Triton. A pool's idle threads spin, so only one thread does without that."""

    instances: int
    threads: int | None  # None for one pool that both models share
    batching: bool = True  # of MiniLM; ResNet-50 gains nothing from it

    def settings(self, model: Model) -> str:
        text = f"instance_group {{ kind: KIND_CPU count: {self.instances} }}\n"
        text += triton_engine_threads(self.threads) if self.threads else ""
        return text + (BATCHING if self.batching and model.name == "minilm" else "")

    @property
    def flags(self) -> list[str]:
        pool = ("enable-global-threadpool=1", "intra_op_thread_count=2", "inter_op_thread_count=1")
        return [] if self.threads else [f"--backend-config=onnxruntime,{text}" for text in pool]


TUNINGS = {
    "a thread each": Tuning(1, 1),
    "no batching": Tuning(1, 1, batching=False),
    "two instances each": Tuning(2, 1),
    "two threads each": Tuning(1, 2),
    "one pool": Tuning(1, None),
}


class Together:
    """Both models under load at once, on both CPUs. whelk has the two files and no config.

    The figure is the geometric mean of the two rates. For any amount of CPU time it is greatest
    when the models have equal shares, and it falls to nothing as either is starved.
    """

    callers = {"resnet50": 2, "minilm": 8}  # noqa: RUF012
    cooldown_ms = 500  # so that neither load ends while the other is still being measured
    unit = "mean requests/s"
    more_is_better = True

    def _run(self, rig: Rig, server: Server, traffic: dict[str, calls.Traffic]) -> Figure:
        flag, seconds = f"--cooldown-ms={self.cooldown_ms}", 2 * rig.seconds
        with contextlib.ExitStack() as stack:
            ends = {
                name: stack.enter_context(
                    rig.loading(server, traffic[name], (callers, 1), seconds, flag)
                )
                for name, callers in self.callers.items()
            }
            rates = {f"{name}/s": end().calls_per_second for name, end in ends.items()}
        return Figure(statistics.geometric_mean(rates.values()), details=rates)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        both = (rig.model("resnet50"), network())

        def trial(side: str, command: list[str], folder: Path, setting: str = "") -> Trial:
            server = rig.row.enter_context(rig.with_both_cpus().serving(command, folder))
            rig.check_engine(server)
            traffic = {model.name: calls.ENCODINGS["binary"](server.ports, model) for model in both}
            return Trial(side, lambda: self._run(rig, server, traffic), setting)

        folder = rig.folder()
        for model in both:
            model.write_repository(folder, "")
            (folder / model.name / "config.pbtxt").unlink()
        yield trial(WHELK, rig.whelk_command(with_python=False), folder)
        for name, tuning in TUNINGS.items():
            folder = rig.folder()
            for model in both:
                model.write_repository(folder, tuning.settings(model))
            yield trial(
                TRITON, [*rig.triton_command(with_python=False), *tuning.flags], folder, name
            )
