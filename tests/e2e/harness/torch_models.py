"""PyTorch models for tests. The tests' own Python has no PyTorch.

WHELK_PYTORCH_ENV  A conda or virtual environment that has it; `make test-slow` sets one up.
"""

import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import json_format, text_format
from tritonclient.grpc import model_config_pb2

from . import clients, environment
from .models import Model, Tensor, config_text
from .pymodels import parameter
from .sequences import HOUR_US

EXPLICIT = ["--model-control-mode=explicit"]
# With max_batch_size 4, nothing runs until four rows have come.
WAITS_FOR_A_FULL_BATCH = f"dynamic_batching {{ max_queue_delay_microseconds: {HOUR_US} }}"


def prefix():
    folder = os.environ.get("WHELK_PYTORCH_ENV")
    if not folder:
        pytest.skip("WHELK_PYTORCH_ENV does not name an environment with PyTorch")
    return Path(folder).resolve()


def _run(script, *arguments, text=""):
    command = [prefix() / "bin" / "python3", "-P", environment.HARNESS / script, *arguments]
    places = [environment.BUILD / "backends" / name for name in ("python", "pytorch")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, places))}
    # The bytecode in conda's package is stale, and each import takes seconds until it is renewed.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:  # AOTInductor leaves 300 MB there
        variables["TMPDIR"] = scratch
        done = subprocess.run(
            command, input=text, env=variables, capture_output=True, text=True, check=False
        )
    assert done.returncode == 0, done.stderr
    return done.stdout


def make(folder, *makers):
    """Runs those functions of torch_maker.py, and returns the folder."""
    _run("torch_maker.py", folder, *makers)
    return folder


def binding_errors(models):
    """Why each model's config does not fit its file, by name. It spares a worker for each."""

    def case(model):
        config = text_format.Parse(model.config, model_config_pb2.ModelConfig(name=model.name))
        (file,) = model.files.values()
        return str(file), json_format.MessageToDict(config, preserving_proto_field_name=True)

    return json.loads(_run("torch_binder.py", text=json.dumps(list(map(case, models)))))


def reference(folder, name):
    with np.load(folder / f"{name}.npz") as arrays:
        return dict(arrays)


def tensors(names, datatype="INT32", dims=(-1,)):
    return [Tensor(name, datatype, dims) for name in names.split()]


def model(name, file, inputs, outputs, *, batch=0, config="", **parameters):
    """`file` is a Path, or all the model's files."""
    settings = {"EXECUTION_ENV_PATH": prefix(), **parameters}
    more = "\n".join([config, *(parameter(key, value) for key, value in settings.items())])
    files = file if isinstance(file, dict) else {f"1/model{file.suffix}": file}
    return Model(name, config_text("pytorch", batch, inputs, outputs, more), files)


def load(server, name):
    reply = server.post(f"/v2/repository/models/{name}/load")
    assert reply.status == 200, reply


def refusal(server, name):
    """Why the model does not load."""
    reply = server.post(f"/v2/repository/models/{name}/load")
    assert reply.status != 200
    return reply.json()["error"]


def infer(server, name, arrays, **options):
    """All the outputs, by name."""
    with clients.connect(server, "grpc") as client:
        result = client.infer(name, arrays, **options)
        return {each.name: result.as_numpy(each.name) for each in result.get_response().outputs}


def at_once(*calls):
    """The outcome of each call, which is its exception if it raises one."""
    with ThreadPoolExecutor(len(calls)) as pool:
        futures = [pool.submit(call) for call in calls]
    return [future.exception() or future.result() for future in futures]


def in_parts(server, name, arrays):
    """Sends four rows as requests of one, two and one rows at once."""
    parts = [{key: a[i:j] for key, a in arrays.items()} for i, j in ((0, 1), (1, 3), (3, 4))]
    return at_once(*(lambda part=part: infer(server, name, part) for part in parts))


def joined(outcomes):
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return {key: np.concatenate([outcome[key] for outcome in outcomes]) for key in outcomes[0]}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, strict=True)
