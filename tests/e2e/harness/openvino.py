"""OpenVINO's engine, the stored models of data/openvino, and configs that ask for the engine."""

import functools

import numpy as np
import pytest

from scripts import engines

from . import environment
from .models import Model
from .tensorflow import parameters

VARIABLE = "WHELK_OPENVINO_LIBRARY"
DATA = environment.HARNESS.parent / "data" / "openvino"
# The dense models give y, which is also named scores: x @ WEIGHTS.
WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3) / 7
LEAKS = environment.HARNESS / "openvino_lsan.supp"
UNDER_ASAN = {
    # Its thread library would otherwise open another with RTLD_DEEPBIND, which ASan refuses.
    "TBB_ENABLE_SANITIZERS": "1",
    # ASan guesses the bounds of a plug-in's thread-local storage, and the leak check can crash.
    "ASAN_OPTIONS": "intercept_tls_get_addr=0",
    "LSAN_OPTIONS": f"suppressions='{LEAKS}':print_suppressions=0",
}


@functools.cache
def folder():
    """The engine's libraries and include/, which are fetched on first use."""
    return engines.openvino()


def variables():
    """What a server needs in its environment to find the engine. Skips where that cannot run."""
    if "thread" in environment.SANITIZE:
        pytest.skip("OpenVINO is not instrumented, so TSan cannot see how its threads meet")
    return {VARIABLE: folder()} | (UNDER_ASAN if environment.SANITIZE else {})


def stored(name, source="dense", config="", **values):
    """With neither a config nor parameters, it has no config.pbtxt."""
    files = {f"1/model.{kind}": DATA / f"{source}.{kind}" for kind in ("xml", "bin")}
    return Model(name, config + "\n" + parameters(**values) if config or values else None, files)


def moved(model, name, **values):
    """An ONNX model of harness.models, on the openvino backend."""
    config = (model.config or 'backend: "onnxruntime"').replace('"onnxruntime"', '"openvino"')
    return Model(name, config + "\n" + parameters(**values), dict(model.files))


def accelerated(model, name, more="", **values):
    """The same with the accelerator, whose own parameters `values` are."""
    pairs = " ".join(f'parameters {{ key: "{k}" value: "{text}" }}' for k, text in values.items())
    entry = f'cpu_execution_accelerator: [{{ name: "openvino" {pairs} }}]'
    config = f"{model.config or ''}\noptimization {{ execution_accelerators {{ {entry} }} }}\n"
    return Model(name, config + more, dict(model.files))
