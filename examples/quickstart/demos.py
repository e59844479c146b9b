"""The two classifiers that the quickstart can serve, each made once and kept in a cache folder."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple

from examples.quickstart import hub
from scripts import pypi
from scripts.shell import DEPS, provide, run, say

HERE = Path(__file__).resolve().parent
CACHE = DEPS / "quickstart"

RESNET = "microsoft/resnet-50"
RESNET_REVISION = "34c2154c194f829b11125337b98c8f5f9965ff19"
RESNET_FILES = (
    hub.File(
        "config.json", 69556, "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e"
    ),
    hub.File(
        "model.safetensors",
        102482854,
        "9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e",
    ),
)


class Demo(NamedTuple):
    """`folder` holds the repository models/, and request.json, which is `image` as a request."""

    model: str
    folder: Path
    image: Path
    subject: str


def _recipe(writer: str) -> str:
    """Changes with the code that writes a model, so that an old one is not served."""
    sources = (HERE / name for name in (writer, "classifier.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def resnet(cache: Path = CACHE) -> Demo:
    """Raises hub.HubError."""
    demo = Demo("resnet50", cache / "resnet50", HERE / "coffee.jpg", "a photo of an espresso")
    weights = cache / "downloads"

    def fill() -> None:
        say(f"Fetching {RESNET} from the Hugging Face hub")
        for file in RESNET_FILES:
            hub.fetch(RESNET, RESNET_REVISION, file, weights)
        python = pypi.environment("models")
        say("Converting it to ONNX")
        run([python, "-m", "examples.quickstart.resnet", weights, demo.image, demo.folder])

    provide(demo.folder, _recipe("resnet.py"), fill)
    return demo


def digits(cache: Path = CACHE) -> Demo:
    folder = cache / "digits"
    demo = Demo("digits", folder, folder / "seven.png", "a handwritten seven that it has not seen")

    def fill() -> None:
        python = pypi.environment("digits")
        say("Training a classifier of handwritten digits")
        run([python, "-m", "examples.quickstart.digits", demo.image, demo.folder])

    provide(demo.folder, _recipe("digits.py"), fill)
    return demo
