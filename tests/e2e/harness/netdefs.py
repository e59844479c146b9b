"""Small Caffe2 models, and what real Caffe2 answers to them."""

import subprocess
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tritonclient.grpc
from tritonclient.utils import np_to_triton_dtype

from examples.walkthrough import netdef
from scripts.peers import caffe2

from . import clients
from .models import Model, Tensor

DATA = Path(__file__).resolve().parents[1] / "data" / "caffe2"
STORED = DATA / "cases.npz"


def config(inputs, outputs, max_batch_size=0, more=""):
    lines = ['platform: "caffe2_netdef"', f"max_batch_size: {max_batch_size}"]
    lines += [f"input {tensor.entry()}" for tensor in inputs]
    lines += [f"output {tensor.entry()}" for tensor in outputs]
    return "\n".join([*lines, more, ""])


@dataclass
class Case:
    """Two nets and one request. `outputs` maps the wanted blobs to Caffe2's answers, once known."""

    name: str
    init: bytes = b""
    net: bytes = b""
    inputs: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    error: str = ""  # Caffe2's

    def model(self, name=None, varies=False, max_batch_size=0, more=""):
        """One that `varies` has -1 for every size in its config."""

        def tensors(arrays):
            for blob, array in arrays.items():
                dims = [-1 if varies else size for size in array.shape[max_batch_size > 0 :]]
                yield Tensor(blob, np_to_triton_dtype(array.dtype), dims)

        text = config(tensors(self.inputs), tensors(self.outputs), max_batch_size, more)
        files = {"1/model.netdef": self.net, "1/init_model.netdef": self.init}
        return Model(name or self.name, text, files)

    def check(self, server, model=None, rows=slice(None)):
        """Holds the server's answer to Caffe2's."""
        arrays = {blob: array[rows] for blob, array in self.inputs.items()}
        inputs = clients.Client(tritonclient.grpc, None).inputs(arrays)
        result = server.grpc.infer(model or self.name, inputs)
        for blob, expected in self.outputs.items():
            got, wanted = result.as_numpy(blob), expected[rows]
            assert got.shape == wanted.shape, (self.name, blob)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, 0, 1e-4, equal_nan=False, err_msg=self.name)
            else:
                assert got.tolist() == wanted.tolist(), (self.name, blob)

    def arrays(self):
        nets = {"init": self.init, "net": self.net}
        found = {key: np.frombuffer(net, np.uint8) for key, net in nets.items()}
        found["wanted"] = np.array(list(self.outputs))
        found |= {f"in|{blob}": array for blob, array in self.inputs.items()}
        found |= {f"out|{b}": array for b, array in self.outputs.items() if array is not None}
        return {f"{self.name}|{key}": array for key, array in found.items()}


def save(path, cases, write=np.savez):
    write(path, **{key: array for case in cases for key, array in case.arrays().items()})


def load(path=STORED, cases=()):
    """The file's cases by name; or the given ones, with what the file adds."""
    found = {case.name: case for case in cases}
    with np.load(path) as arrays:
        for key, array in arrays.items():
            name, part, *blob = key.split("|")
            case = found.setdefault(name, Case(name))
            if blob:
                (case.inputs if part == "in" else case.outputs)[blob[0]] = array
            elif part != "wanted":
                setattr(case, part, str(array) if part == "error" else array.tobytes())
    return found


def ask_caffe2(cases):
    """Fills in each case's outputs, or its error. The first call installs Caffe2."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / "questions.npz", Path(folder) / "answers.npz"]
        save(files[0], cases)
        subprocess.run([caffe2.interpreter(), "-I", DATA / "oracle.py", *files], check=True)
        load(files[1], cases)


class Draft(netdef.Model):
    """A case under construction. Its random values follow from its name."""

    def __init__(self, name, packed=False):
        super().__init__(name, [], packed)
        self.name = name
        self.inputs = {}
        self.add = self.net.add
        self._random = np.random.default_rng(zlib.crc32(name.encode()))

    def values(self, shape, dtype=np.float32):
        """Multiples of 1/64 between -1 and 1, which compress well; or small whole numbers."""
        whole = self._random.integers(-64, 65, shape)
        return np.asarray(whole / 64 if np.dtype(dtype).kind == "f" else whole, dtype)

    def input(self, shape, name="x", dtype=np.float32):
        self.inputs[name] = self.values(shape, dtype)
        self.net.external_inputs.append(name)
        return name

    def random(self, *shape):
        return self.weight(f"w{len(self.net.external_inputs)}", self.values(shape))

    def positive(self, *shape):
        return self.weight(f"w{len(self.net.external_inputs)}", abs(self.values(shape)) + 0.25)

    def case(self, *wanted):
        nets = self.init.serialize(), self.net.serialize()
        return Case(self.name, *nets, self.inputs, dict.fromkeys(wanted))


def single(name, kind, shape, *weights, outputs=("y",), **arguments):
    """One operator, on the input `x` and weights of the given shapes."""
    draft = Draft(name)
    inputs = [draft.input(shape), *(draft.random(*dims) for dims in weights)]
    return draft.case(draft.add(kind, inputs, outputs, **arguments))
