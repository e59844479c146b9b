"""The walk-through's NetDef and its preprocessing, served as fetch_models.sh lays them out."""

from __future__ import annotations

import functools
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bench import calls, measures
from bench.measures import ENGINE, WHELK, Figure, Trial
from bench.models import Model, Sample, Tensors
from bench.rig import Rig, Server
from examples.quickstart import classifier, demos
from examples.walkthrough import repository

PILLOW = "Pillow"
NETDEF, PREPROCESS = "resnet50_netdef", "image_preprocess_nchw_3x224x224_inception"
PILLOWS_FILTER = 'parameters { key: "resize" value { string_value: "antialias" } }\n'
SIDE = 224
LEVEL = 1 / 128  # one step of a sample, once it is scaled
# A photo that the decoder shrinks is blurred a little differently, which shows at sharp edges.
LEVELS_APART, LEVELS_APART_IF_SHRUNK = 1.01, 3.01


@functools.cache
def repository_of(name: str, scratch: Path, settings: str = "") -> Path:
    """One with just this model of the walk-through. May raise hub.HubError."""
    chosen = tuple(model for model in repository.MODELS if model.name == name)
    repository.make(scratch / name, demos.CACHE / "downloads", chosen)
    config = scratch / name / name / "config.pbtxt"
    config.write_text(config.read_text() + settings)
    return scratch / name


class NetDef:
    """The engine runs the quickstart's ONNX model: the same weights, converted by other code."""

    unit = "requests/s"
    more_is_better = True

    def _served(self, rig: Rig) -> Figure:
        samples = [
            Sample(
                {"gpu_0/data": inputs[classifier.INPUT]},
                {"gpu_0/softmax": outputs[classifier.OUTPUT]},
            )
            for inputs, outputs in rig.model("resnet50").samples
        ]
        folder = repository_of(NETDEF, rig.scratch)
        with rig.serving(rig.whelk_command(with_python=False), folder) as server:
            rig.check_engine(server)
            traffic = calls.ENCODINGS["binary"](server.ports, Model(NETDEF, folder, samples))
            return Figure(rig.load(server, traffic).calls_per_second)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._served(rig))
        yield Trial(ENGINE, lambda: measures.bare_engine(rig, rig.model("resnet50")))


def with_pillow(inputs: Tensors, draft: bool = False) -> NDArray[Any]:
    """With `draft`, Pillow lets the decoder shrink a large JPEG as far as whelk does."""
    image: Image.Image = Image.open(io.BytesIO(inputs["INPUT"].item()))
    if draft:
        image.draft("RGB", (2 * SIDE, 2 * SIDE))
    resized = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    if resized.mode != "RGB":
        resized = resized.convert("RGB")
    tensor = np.ascontiguousarray(np.asarray(resized).transpose(2, 0, 1), np.float32)
    tensor *= LEVEL
    tensor -= 1
    return tensor[np.newaxis]


def _jpeg(photo: Path, size: tuple[int, int] | None) -> bytes:
    if not size:
        return photo.read_bytes()
    enlarged = io.BytesIO()
    with Image.open(photo) as image:
        image.resize(size).save(enlarged, "JPEG", quality=90)
    return enlarged.getvalue()


@functools.cache
def photos(size: tuple[int, int] | None) -> list[Sample]:
    files = sorted((repository.HERE / "images").iterdir())
    inputs = [{"INPUT": np.array([[_jpeg(file, size)]], object)} for file in files]
    return [Sample(photo, {"OUTPUT": with_pillow(photo)}) for photo in inputs]


def _work_done(server: Server) -> NDArray[np.int64]:
    """The images that the model has taken so far, and the nanoseconds that it spent on them."""
    (statistics,) = calls.get_json(server.ports, f"/v2/models/{PREPROCESS}/stats")["model_stats"]
    stages = (statistics["inference_stats"][f"compute_{s}"] for s in ("input", "infer", "output"))
    return np.array([statistics["inference_count"], sum(stage["ns"] for stage in stages)])


@dataclass(frozen=True)
class Preprocessing:
    """Pillow has no socket, so whelk is timed by its own statistics, unless `with_socket`."""

    size: tuple[int, int] | None = None  # to which the photos are enlarged beforehand
    with_socket: bool = False
    unit = "images/s"
    more_is_better = True

    def _served(self, rig: Rig) -> Figure:
        folder = repository_of(PREPROCESS, rig.scratch, PILLOWS_FILTER)
        levels = LEVELS_APART_IF_SHRUNK if self.size else LEVELS_APART
        model = Model(PREPROCESS, folder, photos(self.size), tolerance=levels * LEVEL)
        with rig.serving(rig.whelk_command(with_python=False), folder) as server:
            traffic = calls.ENCODINGS["binary"](server.ports, model)
            if self.with_socket:
                load = rig.load(server, traffic, (4, 1))
                return Figure(load.calls_per_second, load.server_busy)
            before = _work_done(server)
            rig.load(server, traffic)
            images, nanoseconds = _work_done(server) - before
            return Figure(float(1e9 * images / nanoseconds))

    def _pillow(self, rig: Rig, draft: bool) -> Figure:
        with rig.on_cpus():
            convert = functools.partial(with_pillow, draft=draft)
            return measures.in_a_loop(rig, photos(self.size), convert)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._served(rig))
        yield Trial(PILLOW, lambda: self._pillow(rig, draft=False))
        if self.size:
            yield Trial(PILLOW, lambda: self._pillow(rig, draft=True), "draft")
