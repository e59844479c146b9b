"""An autoencoder that dfencoder 0.0.42 trained, some events, and dfencoder's scores for them."""

import json
import os
import subprocess

import numpy as np

from scripts import pypi
from scripts.shell import DEPS, provide
from whelk import pipeline

from . import environment, torch_models
from .models import Model

DATA = environment.HARNESS.parent / "data" / "autoencoder"
FOLDER = DATA / "models" / "events"
DFENCODER = "dfencoder==0.0.42"


def model(name="events", data=DATA):
    folder = data / "models" / name
    files = {"1/model.onnx": folder / "1" / "model.onnx"}
    return Model(name, (folder / "config.pbtxt").read_text(), files)


def read(file, **options):
    """The tables of a file that has the events' columns."""
    features = pipeline.AutoEncoder.load(FOLDER)
    return pipeline.read_events(file, features.columns, features.number_columns, **options)


def events(data=DATA):
    (table,) = read(data / "events.csv")
    return table


def answers(name="events", data=DATA):
    return json.loads((data / "answers.json").read_text())[name]


def check(scored, expected=None):
    """To 1e-5, which is relative for a loss above 1: dfencoder's own are in FP32."""
    expected = expected or answers()
    for name, tolerance in (("reconstruct_loss", 1e-5), ("zscore", 1e-4)):
        wanted = np.array(expected[name])
        errors = abs(np.asarray(scored[name]) - wanted) / np.maximum(wanted, 1)
        assert errors.max() <= tolerance, f"{name}, row {errors.argmax()}: {errors.max()}"
    assert list(scored["top_feature"]) == expected["top_feature"]


def config(mode="AE", **settings):
    usual = {"feature_length": None, "model_max_batch_size": None, "retry_delay_s": 0.01}
    ae = pipeline.ConfigAutoEncoder(FOLDER)
    return pipeline.Config(pipeline.PipelineModes[mode], ae=ae, **usual | settings)


def make(folder, *arguments):
    """Runs autoencoder_maker.py. dfencoder's own requirements would bring PyPI's CUDA PyTorch."""
    python, packages = torch_models.prefix() / "bin" / "python3", DEPS / "dfencoder"
    wanted = pypi.pins(pypi.REQUIREMENTS / "dfencoder.txt")

    def fill():
        for more in (wanted, ["--no-deps", DFENCODER]):
            pypi.pip(python, "install", "--quiet", "--no-compile", "--target", packages, *more)

    provide(packages, " ".join([str(python), DFENCODER, *wanted]), fill)
    places = os.pathsep.join(map(str, (packages, environment.ROOT / "python")))
    command = [python, "-P", environment.HARNESS / "autoencoder_maker.py", folder, *arguments]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": places}, check=True)


if __name__ == "__main__":
    make(DATA)
