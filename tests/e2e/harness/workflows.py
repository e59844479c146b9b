"""Models of the nvtabular backend, from the workflows that data/nvtabular/make.py saved.

WHELK_PYARROW_PYTHON  An interpreter with NumPy and pyarrow, if that of the tests has none.
"""

import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import clients
from harness.models import DTYPES, Model, Tensor, repository

DATA = Path(__file__).resolve().parents[1] / "data" / "nvtabular"
VERSIONS = ("0.7.1", "23.8")


def interpreter():
    """One that can compile a workflow."""
    named = os.environ.get("WHELK_PYARROW_PYTHON")
    if not named and not importlib.util.find_spec("pyarrow"):
        pytest.skip("compiling a workflow needs pyarrow; see WHELK_PYARROW_PYTHON")
    return named or sys.executable


def flags(cache="none", python=None):
    return [
        f"--backend-config=nvtabular,cache-directory={cache}",
        f"--backend-config=nvtabular,interpreter={python or interpreter()}",
    ]


def files_under(folder, prefix):
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {f"{prefix}{path.relative_to(folder)}": path for path in paths}


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: {json.dumps(value)} }} }}\n'


def _array(column):
    values = column["values"]
    if column["type"] == "BYTES":
        values = [(text or "").encode() for text in values]
    return np.array(values, DTYPES[column["type"]])


class Case:
    """A workflow, a request, and what NVTabular made of it, in the tensors of that release."""

    def __init__(self, version, name):
        self.folder = DATA / version / name
        self.name = f"{name}_{version}"
        self.is_old = version == "0.7.1"
        recorded = json.loads((self.folder / "expected.json").read_text(encoding="utf-8"))
        self.inputs = self._tensors(recorded["inputs"], np.array)
        self.outputs = self._tensors(recorded["outputs"], np.diff if self.is_old else np.array)

    def _tensors(self, columns, from_offsets):
        result = {}
        for name, column in columns.items():
            if "offsets" not in column:
                result[name] = _array(column)
                continue
            ending, dtype = ("nnzs", np.int64) if self.is_old else ("offsets", np.int32)
            result[f"{name}__values"] = _array(column)
            result[f"{name}__{ending}"] = from_offsets(column["offsets"]).astype(dtype)
        return {name: each[:, None] if self.is_old else each for name, each in result.items()}

    def model(self, name=None, backend="nvtabular", config="", outputs=None):
        text = f'backend: "{backend}"\n{config}\n'
        for side, arrays in [("input", self.inputs), ("output", outputs or self.outputs)]:
            for key, array in arrays.items():
                datatype = next(wire for wire, dtype in DTYPES.items() if array.dtype == dtype)
                text += f"{side} {Tensor(key, datatype, (-1, 1)[: array.ndim]).entry()}\n"
        return Model(name or self.name, text, files_under(self.folder / "workflow", "1/workflow/"))

    def check(self, server, name=None):
        answer = infer(server, name or self.name, self.inputs)
        assert answer.keys() == self.outputs.keys()
        for key, expected in self.outputs.items():
            assert (answer[key].dtype, answer[key].shape) == (expected.dtype, expected.shape), key
            if expected.dtype.kind == "f":  # NumPy's logarithm differs from C's in the last bit
                np.testing.assert_allclose(answer[key], expected, 5e-7, 1e-7, err_msg=key)
            else:
                np.testing.assert_array_equal(answer[key], expected, key)


class Shelf:
    """A server whose models are written and loaded one at a time."""

    def __init__(self, serve, folder, **options):
        self.models = repository(folder / "models")
        self.cache = options.pop("cache", folder / "cache")
        given = [f"--model-repository={self.models}", "--model-control-mode=explicit"]
        self.server = serve(flags=given + flags(self.cache, **options))

    def load(self, model):
        """Returns the error, or else what was logged."""
        shutil.rmtree(self.models / model.name, ignore_errors=True)
        model.write(self.models)
        start = len(self.server.log)
        reply = self.server.post(f"/v2/repository/models/{model.name}/load")
        self.is_loaded = reply.status == 200
        return self.server.log[start:] if self.is_loaded else reply.error

    def refusal(self, model):
        message = self.load(model)
        assert not self.is_loaded, message
        return message


def infer(server, model, arrays, kind="grpc"):
    with clients.connect(server, kind) as client:
        result = client.infer(model, arrays)
        return {
            each["name"]: result.as_numpy(each["name"])
            for each in client.response(result)["outputs"]
        }
