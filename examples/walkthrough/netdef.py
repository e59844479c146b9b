"""Writes Caffe2's NetDef files, with NumPy alone. The numbers are those of caffe2.proto."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from examples.walkthrough.wire import FIXED32, integer, nested, tag, varint

NET_NAME, NET_OP, NET_INPUT, NET_OUTPUT = 1, 2, 7, 8
OP_INPUT, OP_OUTPUT, OP_TYPE, OP_ARG = 1, 2, 4, 5
ARG_NAME, ARG_REAL, ARG_INTEGER, ARG_TEXT, ARG_REALS, ARG_INTEGERS, ARG_TEXTS = range(1, 8)

FILLS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
}


def _reals(values: NDArray[Any], packed: bool) -> bytes:
    if packed:
        return nested(ARG_REALS, values.astype("<f4").tobytes())
    tagged = np.empty(values.size, [("tag", "u1"), ("value", "<f4")])
    tagged["tag"], tagged["value"] = tag(ARG_REALS, FIXED32)[0], values
    return tagged.tobytes()


def _integers(values: NDArray[Any], packed: bool) -> bytes:
    if packed:
        return nested(ARG_INTEGERS, b"".join(varint(int(value)) for value in values))
    return b"".join(integer(ARG_INTEGERS, int(value)) for value in values)


def _value(value: Any, packed: bool) -> bytes:
    if isinstance(value, (str, bytes)):
        return nested(ARG_TEXT, value)
    if isinstance(value, int):
        return integer(ARG_INTEGER, value)
    if isinstance(value, float):
        return tag(ARG_REAL, FIXED32) + struct.pack("<f", value)
    values = np.asarray(value).ravel()
    if values.dtype.kind in "OSU":
        return b"".join(nested(ARG_TEXTS, text) for text in values)
    return (_reals if values.dtype.kind == "f" else _integers)(values, packed)


class Net:
    """One NetDef. Caffe2 writes its lists unpacked, and reads them `packed` as well."""

    def __init__(self, name: str, packed: bool = False) -> None:
        self.name = name
        self.packed = packed
        self.external_inputs: list[str] = []
        self.external_outputs: list[str] = []
        self._operators: list[bytes] = []

    def add(
        self, kind: str, inputs: Sequence[str], outputs: str | Sequence[str], **arguments: Any
    ) -> str:
        """Appends an operator and returns the name of its first output."""
        names = [outputs] if isinstance(outputs, str) else outputs
        fields = [nested(OP_INPUT, name) for name in inputs]
        fields += [nested(OP_OUTPUT, name) for name in names]
        fields.append(nested(OP_TYPE, kind))
        for name, value in arguments.items():
            fields.append(nested(OP_ARG, nested(ARG_NAME, name) + _value(value, self.packed)))
        self._operators.append(nested(NET_OP, b"".join(fields)))
        return names[0]

    def fill(self, name: str, values: NDArray[Any]) -> str:
        """Appends the operator that makes the blob `name` hold `values`."""
        kind = "GivenTensorStringFill" if values.dtype.kind in "OSU" else FILLS[values.dtype.name]
        given = np.array([values.tobytes()], object) if values.dtype == np.uint8 else values
        return self.add(kind, [], name, shape=np.array(values.shape, np.int64), values=given)

    def serialize(self) -> bytes:
        inputs = (nested(NET_INPUT, name) for name in self.external_inputs)
        outputs = (nested(NET_OUTPUT, name) for name in self.external_outputs)
        return b"".join([nested(NET_NAME, self.name), *self._operators, *inputs, *outputs])


class Model:
    """The two nets of a model: `init` makes the weights, and `net` answers requests."""

    def __init__(self, name: str, inputs: Sequence[str], packed: bool = False) -> None:
        self.init = Net(f"{name}_init", packed)
        self.net = Net(name, packed)
        self.net.external_inputs += inputs

    def weight(self, name: str, values: NDArray[Any]) -> str:
        self.net.external_inputs.append(name)
        return self.init.fill(name, values)

    def write(self, folder: Path, file: str = "model.netdef") -> None:
        """Writes both nets into a version folder, which it makes."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"init_{file}").write_bytes(self.init.serialize())
        (folder / file).write_bytes(self.net.serialize())
