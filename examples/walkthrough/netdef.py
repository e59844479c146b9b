"""Writes Caffe2's NetDef files, with NumPy alone. The numbers are those of caffe2.proto."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

NET_NAME, NET_OP, NET_INPUT, NET_OUTPUT = 1, 2, 7, 8
OP_INPUT, OP_OUTPUT, OP_TYPE, OP_ARG = 1, 2, 4, 5
ARG_NAME, ARG_REAL, ARG_INTEGER, ARG_TEXT, ARG_REALS, ARG_INTEGERS, ARG_TEXTS = range(1, 8)
VARINT, LENGTH, FIXED32 = 0, 2, 5

FILLS = {
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "bool": "GivenTensorBoolFill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
}


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def _tag(field: int, wire: int) -> bytes:
    return _varint(field << 3 | wire)


def _nested(field: int, content: bytes | str) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return _tag(field, LENGTH) + _varint(len(data)) + data


def _reals(values: NDArray[Any], packed: bool) -> bytes:
    if packed:
        return _nested(ARG_REALS, values.astype("<f4").tobytes())
    tagged = np.empty(values.size, [("tag", "u1"), ("value", "<f4")])
    tagged["tag"], tagged["value"] = _tag(ARG_REALS, FIXED32)[0], values
    return tagged.tobytes()


def _integers(values: NDArray[Any], packed: bool) -> bytes:
    numbers = [_varint(int(value)) for value in values]
    if packed:
        return _nested(ARG_INTEGERS, b"".join(numbers))
    return b"".join(_tag(ARG_INTEGERS, VARINT) + number for number in numbers)


def _value(value: Any, packed: bool) -> bytes:
    if isinstance(value, (str, bytes)):
        return _nested(ARG_TEXT, value)
    if isinstance(value, int):
        return _tag(ARG_INTEGER, VARINT) + _varint(value)
    if isinstance(value, float):
        return _tag(ARG_REAL, FIXED32) + struct.pack("<f", value)
    values = np.asarray(value).ravel()
    if values.dtype.kind in "OSU":
        return b"".join(_nested(ARG_TEXTS, text) for text in values)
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
        fields = [_nested(OP_INPUT, name) for name in inputs]
        fields += [_nested(OP_OUTPUT, name) for name in names]
        fields.append(_nested(OP_TYPE, kind))
        for name, value in arguments.items():
            fields.append(_nested(OP_ARG, _nested(ARG_NAME, name) + _value(value, self.packed)))
        self._operators.append(_nested(NET_OP, b"".join(fields)))
        return names[0]

    def fill(self, name: str, values: NDArray[Any]) -> str:
        """Appends the operator that makes the blob `name` hold `values`."""
        kind = "GivenTensorStringFill" if values.dtype.kind in "OSU" else FILLS[values.dtype.name]
        given = np.array([values.tobytes()], object) if values.dtype == np.uint8 else values
        return self.add(kind, [], name, shape=np.array(values.shape, np.int64), values=given)

    def serialize(self) -> bytes:
        inputs = (_nested(NET_INPUT, name) for name in self.external_inputs)
        outputs = (_nested(NET_OUTPUT, name) for name in self.external_outputs)
        return b"".join([_nested(NET_NAME, self.name), *self._operators, *inputs, *outputs])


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
