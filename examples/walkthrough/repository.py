"""The models of the walk-through, and the weights from which each is made."""

from __future__ import annotations

import hashlib
import json
import shutil
from pathlib import Path
from typing import NamedTuple

from examples.quickstart import demos, hub
from examples.walkthrough import placing
from scripts import pypi
from scripts.shell import run, say

HERE = Path(__file__).resolve().parent
# What decides the bytes of a network's files, beside its weights.
WRITERS = (
    *(HERE / f"{name}.py" for name in ("convert", "densenet", "inception", "resnet_netdef")),
    *(HERE / f"{name}.py" for name in ("graphdef", "netdef", "wire")),
    *(demos.HERE / f"{name}.py" for name in ("classifier", "resnet")),
)


class Weights(NamedTuple):
    model: str
    revision: str
    files: tuple[hub.File, ...]
    subfolder: str = ""

    def fetch(self, downloads: Path) -> Path:
        """Returns the folder that holds the files. Raises hub.HubError."""
        folder = downloads / self.subfolder
        for file in self.files:
            if not (folder / file.name).is_file():
                print(f"    Fetching {self.model} from the Hugging Face hub", flush=True)
                hub.fetch(self.model, self.revision, file, folder)
        return folder


def _from_timm(name: str, revision: str, size: int, sha256: str) -> Weights:
    return Weights(f"timm/{name}", revision, (hub.File("model.safetensors", size, sha256),), name)


RESNET = Weights(demos.RESNET, demos.RESNET_REVISION, demos.RESNET_FILES)
CLASS_NAMES = RESNET._replace(files=RESNET.files[:1])
DENSENET = _from_timm(
    "densenet121.ra_in1k",
    "92007b6200e0b4a4fe68cb4e3947022a928aaaae",
    32334434,
    "eae900d8ae5b3716efa7f443fcc692aeb5a7f01f72581835c03c8c495f9eda10",
)
INCEPTION = _from_timm(
    "inception_v3.tv_in1k",
    "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    95533832,
    "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
)


class Model(NamedTuple):
    name: str
    network: str = ""  # one of convert.WRITERS; without one, the version folder stays empty
    weights: Weights | None = None
    labels: str = ""
    stand_in: str = ""  # the network that takes RESNET's weights, if the hub lacks this one's
    first_labels: tuple[str, ...] = ()

    @property
    def config(self) -> Path:
        return HERE / "configs" / f"{self.name}.pbtxt"

    @property
    def recipe(self) -> str:
        sources = [self.config, *(WRITERS if self.network else ())]
        text = b"".join([repr(self).encode(), *(source.read_bytes() for source in sources)])
        return hashlib.sha256(text).hexdigest()


# An ensemble comes after its steps, so that a server which is watching can load it.
MODELS = (
    Model("simple", "add_sub"),
    Model("simple_string", "add_sub_text"),
    Model("resnet50_netdef", "resnet_netdef", RESNET, "resnet50_labels.txt"),
    Model("densenet_onnx", "densenet_onnx", DENSENET, "densenet_labels.txt", "resnet_onnx"),
    Model(
        "inception_graphdef",
        "inception_graphdef",
        INCEPTION,
        "inception_labels.txt",
        "resnet_graphdef",
        ("UNUSED BACKGROUND",),
    ),
    Model("image_preprocess_nchw_3x224x224_inception"),
    Model("preprocess_resnet50_ensemble"),
)


def class_names(downloads: Path) -> list[str]:
    """ImageNet's, each by its first synonym and in capitals, as Triton's examples print them."""
    names = json.loads((CLASS_NAMES.fetch(downloads) / "config.json").read_bytes())["id2label"]
    return [names[str(index)].partition(",")[0].upper() for index in range(len(names))]


def _available(model: Model, downloads: Path) -> Model:
    """The model itself, or its stand-in."""
    if model.weights and model.stand_in:
        try:
            model.weights.fetch(downloads)
        except hub.HubError as error:
            print(f"    The hub did not give {model.weights.model} ({error}).")
            print(f"    {RESNET.model} stands in for it. The next run tries again.", flush=True)
            return model._replace(network=model.stand_in, weights=RESNET, stand_in="")
    return model


def _write(model: Model, home: Path, downloads: Path) -> None:
    weights = model.weights.fetch(downloads) if model.weights else downloads
    with placing.staging(home, model.recipe) as staged:
        shutil.copyfile(model.config, staged / "config.pbtxt")
        if model.labels:
            lines = (f"{name}\n" for name in (*model.first_labels, *class_names(downloads)))
            (staged / model.labels).write_text("".join(lines), encoding="utf-8")
        if model.network:
            convert = [pypi.environment("models"), "-m", "examples.walkthrough.convert"]
            run([*map(str, convert), model.network, weights, staged / "1"])


def make(folder: Path, downloads: Path, models: tuple[Model, ...] = MODELS) -> list[str]:
    """Completes the repository, and returns the models that have a stand-in. Raises HubError."""
    stand_ins = []
    with placing.locked(folder):
        for number, wanted in enumerate(models, start=1):
            home = folder / wanted.name
            say(f"Model {number} of {len(models)}: {wanted.name}")
            model = wanted
            if not placing.is_current(home, wanted.recipe):
                model = _available(wanted, downloads)
            if model != wanted:
                stand_ins.append(wanted.name)
            if placing.is_current(home, model.recipe):
                print("    It is already there.", flush=True)
            else:
                _write(model, home, downloads)
            for file in placing.edited(home):
                print(f"    Kept your own {file}. For the original, delete it and run this again.")
    return stand_ins
