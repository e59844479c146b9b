"""Python environments that cost nothing to make, and a model that says where it runs."""

import json
import sys
import venv
from pathlib import Path

import numpy as np

from harness import pymodels

PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"

WITNESS = """
    def execute(self, requests):
        facts = dict(os.environ, interpreter=sys.executable, prefix=sys.prefix, path=sys.path)
        return [answer(OUT=np.array([json.dumps(facts)], object)) for _ in requests]
"""


def virtualenv(folder, numpy=True):
    """Its NumPy is a link to that of the tests."""
    venv.create(folder, symlinks=True)
    if numpy:
        (folder / PACKAGES / "numpy").symlink_to(Path(np.__file__).parent)
    return folder


def conda_like(folder):
    """As conda leaves a folder: with conda-meta, and without bin/activate."""
    virtualenv(folder)
    (folder / "conda-meta").mkdir()
    (folder / "bin/activate").unlink()
    return folder


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def witness(name="witness", place=None, config=""):
    if place is not None:
        config += pymodels.parameter("EXECUTION_ENV_PATH", place)
    return pymodels.model(name, WITNESS, "BYTES", config=config)


def facts(server, name="witness"):
    """A witness's variables, and its interpreter, prefix and path."""
    tensor = {"name": "IN", "datatype": "BYTES", "shape": [1], "data": [""]}
    return json.loads(server.infer(name, {"inputs": [tensor]}).outputs()["OUT"][0])
