"""TensorFlow's engine, the stored models of data/tensorflow, and TensorFlow's answers for them."""

import contextlib
import functools
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from scripts import engines, pypi

from . import environment, wire
from .models import Model

VARIABLE = "WHELK_TENSORFLOW_LIBRARY"
DATA = environment.HARNESS.parent / "data" / "tensorflow"
# FP32 INPUT0 and INPUT1 of shape [-1, 16]; OUTPUT0 is their sum and OUTPUT1 their difference.
ADD_SUB = DATA / "add_sub.savedmodel"


@functools.cache
def folder():
    """The engine's libraries and include/, which are fetched on first use."""
    return engines.tensorflow()


def variables():
    """What a server needs in its environment to find the engine. Skips where that cannot run."""
    if "thread" in environment.SANITIZE:
        pytest.skip("TensorFlow is not instrumented, so TSan cannot see how its threads meet")
    return {VARIABLE: folder() / engines.TENSORFLOW_LIBRARY}


def make(*arguments):
    """Runs tensorflow_maker.py with TensorFlow in Python, a large download. Returns its output."""
    command = [pypi.environment("tensorflow"), "-I", environment.HARNESS / "tensorflow_maker.py"]
    return subprocess.run([*command, *arguments], stdout=subprocess.PIPE, check=True).stdout


def compile_c(source, *options):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler named cc")
    headers = f"-isystem{folder() / 'include'}"
    command = ["cc", headers, "-x", "c", "-", "-x", "none", *options]
    subprocess.run(command, input=source, text=True, check=True)


def parameters(**values):
    return "".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{text}" }} }}\n'
        for key, text in values.items()
    )


def saved_model(name="add_sub", source=ADD_SUB, config=None, **values):
    """With neither a config nor parameters, it has no config.pbtxt."""
    source = DATA / source
    files = {
        f"1/model.savedmodel/{path.relative_to(source)}": path
        for path in source.rglob("*")
        if path.is_file()
    }
    return Model(name, f"{config or ''}\n{parameters(**values)}".strip() or None, files)


def graphdef(name, source, config, **values):
    config = f'platform: "tensorflow_graphdef"\n{config}\n{parameters(**values)}'
    return Model(name, config, {"1/model.graphdef": DATA / source})


def threads(server, prefix="tf_"):
    """The folders under /proc of the engine's threads."""
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return [task for task in tasks if _name(task).startswith(prefix)]


def _name(task):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return (task / "comm").read_text()
    return ""


def answers(source=DATA):
    """Cases by name, each with "inputs" and TensorFlow's "outputs"."""
    return json.loads((source / "answers.json").read_text())


def _shape(tensor):
    """A completed config makes a column of a tensor that has one value for each row."""
    return tensor["shape"] + [1] * (len(tensor["shape"]) == 1)


def check(server, model, case, rtol=1e-5):
    """Fails unless the model answers as TensorFlow did: exactly, or FP32 within its rounding."""
    entries = [
        wire.tensor(name, given["datatype"], _shape(given), bytes.fromhex(given["data"]))
        for name, given in case["inputs"].items()
    ]
    message = {"inputs": entries, "parameters": {"binary_data_output": True}}
    reply = server.infer(model, *wire.binary_body(message))
    data = reply.outputs()
    heads = {output["name"]: output for output in reply.json()["outputs"]}
    assert sorted(heads) == sorted(case["outputs"])
    for name, wanted in case["outputs"].items():
        found = (heads[name]["datatype"], heads[name]["shape"])
        assert found == (wanted["datatype"], _shape(wanted)), name
        theirs = bytes.fromhex(wanted["data"])
        if wanted["datatype"] == "FP32":
            ours, theirs = np.frombuffer(data[name], "f4"), np.frombuffer(theirs, "f4")
            margin = 1e-6 * min(1.0, float(np.abs(theirs).max()))
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=margin, err_msg=name)
        else:
            assert data[name] == theirs, name
