"""What the PyTorch backend says before it needs PyTorch, which the tests' own Python lacks."""

import importlib.util
import io
import sys
import zipfile
from pathlib import Path

import pytest

from harness import environment
from harness.models import Model, config_text
from harness.pymodels import DECOUPLED, parameter
from harness.torch_models import EXPLICIT, refusal, tensors

RUNTIME = 'runtime: "model.py"'


def archive(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as writer:
        for name in names:
            writer.writestr(f"model/{name}", "")
    return content.getvalue()


SCRIPT = {"1/model.pt": archive("data.pkl", "constants.pkl")}
SOURCE = {"1/model.py": "import torch"}

# The files, more config (None leaves all of it out), and the message.
MISTAKES = {
    "no_file": ({"1/other": ""}, "", "1/model.pt' for model instance 'no_file'"),
    "no_config": (SCRIPT, None, "must contain at least one input, none were specified. List"),
    "weights": (
        SOURCE | {"1/model.pt": archive("data.pkl")},
        "",
        "model.pt' is weights or a pickled",
    ),
    "cut_short": ({"1/model.pt": SCRIPT["1/model.pt"][:50]}, "", "not a PyTorch archive, or is"),
    "decoupled": (SCRIPT, DECOUPLED, "model 'decoupled' cannot be decoupled"),
    "switch": (
        SCRIPT,
        parameter("INFERENCE_MODE", "yes"),
        "parameter 'INFERENCE_MODE': expected true or false, got 'yes'",
    ),
    "threads": (
        SCRIPT,
        parameter("INTRA_OP_THREAD_COUNT", "2.5"),
        "parameter 'INTRA_OP_THREAD_COUNT': expected a whole number from -1 to 4096, got '2.5'",
    ),
    "two_minds": (
        SCRIPT,
        parameter("INTRA_OP_THREAD_COUNT", "2") + parameter("NUM_THREADS", "3"),
        "'INTRA_OP_THREAD_COUNT' and 'NUM_THREADS' set the same thing, and differ",
    ),
    "no_source": ({"1/other": ""}, RUNTIME, "Expected model.py or model.pt"),
    "options": (
        SOURCE,
        RUNTIME + parameter("TORCH_COMPILE_OPTIONAL_PARAMETERS", "[]"),
        "expected a JSON object of torch.compile()'s arguments other than 'model', got '[]'",
    ),
}
IDLE = {
    "INFERENCE_MOD": "; did you mean 'INFERENCE_MODE'?",
    "ENABLE_WEIGHT_SHARING": ": each instance is a process with its own weights",
    "ENABLE_CACHE_CLEANING": " on the CPU",
    "DISABLE_CUDNN": " on the CPU",
    "ENABLE_JIT_PROFILING": ": it is for TorchScript",
}


def model(name, files, more=""):
    config = None if more is None else config_text("pytorch", 0, tensors("x"), tensors("y"), more)
    return Model(name, config, files)


@pytest.fixture(scope="module")
def server(serve_module):
    idle = "".join(parameter(key, "true") for key in [*IDLE, "INFERENCE_MODE"])
    return serve_module(
        *(model(name, files, more) for name, (files, more, _) in MISTAKES.items()),
        model("exported", {"1/model.pt2": archive("archive_format")}, idle),
        model("source", SOURCE, RUNTIME),
        flags=EXPLICIT,
    )


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(server, name):
    assert MISTAKES[name][2] in refusal(server, name)


@pytest.mark.skipif(bool(importlib.util.find_spec("torch")), reason="this Python has PyTorch")
@pytest.mark.parametrize("name", ["exported", "source"])
def test_a_python_without_pytorch_is_named_with_the_ways_out(server, name):
    message = refusal(server, name)
    assert f"PyTorch is not installed for the Python at {Path(sys.executable).parent}" in message
    assert "-m pip install torch" in message
    assert "EXECUTION_ENV_PATH" in message


def test_parameters_without_effect_are_reported(server):
    refusal(server, "exported")
    for key, why in IDLE.items():
        assert f"model 'exported': parameter '{key}' has no effect{why}" in server.log
    assert "parameter 'INFERENCE_MODE' has no effect" not in server.log


def test_threads_follow_the_quotas_of_both_kinds_of_cgroup(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(environment.ROOT / "python")
    cpus = importlib.import_module("whelk_torch.cpus")
    for name, text in {
        "pod/cpu.max": "250000 100000\n",
        "pod/box/cpu.max": "max 100000\n",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
        "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        "cpu,cpuacct/old/cpu.cfs_quota_us": "50000\n",
        "cpu,cpuacct/old/cpu.cfs_period_us": "100000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(cpus.quotas(tmp_path, "0::/pod/box\n")) == [3]
    assert list(cpus.quotas(tmp_path, "5:memory:/old\n4:cpu,cpuacct:/old\n")) == [1]
