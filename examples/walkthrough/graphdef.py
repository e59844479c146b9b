"""Writes TensorFlow's GraphDef files, with NumPy alone. The numbers are those of its schemas."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from examples.walkthrough.wire import integer, nested

GRAPH_NODE, GRAPH_VERSIONS, VERSIONS_PRODUCER = 1, 4, 1
NODE_NAME, NODE_OP, NODE_INPUT, NODE_ATTR = 1, 2, 3, 5
MAP_KEY, MAP_VALUE = 1, 2
ATTR_LIST, ATTR_TEXT, ATTR_INTEGER, ATTR_TYPE, ATTR_SHAPE, ATTR_TENSOR = 1, 2, 3, 6, 7, 8
SHAPE_DIM, DIM_SIZE = 2, 1
TENSOR_TYPE, TENSOR_SHAPE, TENSOR_CONTENT = 1, 2, 4
# Up to version 21, TensorFlow takes a placeholder's empty shape to mean an unknown one.
PRODUCER = 22


class Type(enum.Enum):
    FLOAT32 = 1
    INT32 = 3
    STRING = 7


def _shape(dims: Sequence[int]) -> bytes:
    return b"".join(nested(SHAPE_DIM, integer(DIM_SIZE, size)) for size in dims)


def _type_of(values: NDArray[Any]) -> Type:
    return Type[values.dtype.name.upper()]


def _attribute(value: Any) -> bytes:
    """A tuple is a shape, and a list holds integers."""
    if isinstance(value, Type):
        return integer(ATTR_TYPE, value.value)
    if isinstance(value, str):
        return nested(ATTR_TEXT, value)
    if isinstance(value, int):
        return integer(ATTR_INTEGER, value)
    if isinstance(value, tuple):
        return nested(ATTR_SHAPE, _shape(value))
    if isinstance(value, list):
        return nested(ATTR_LIST, b"".join(integer(ATTR_INTEGER, number) for number in value))
    head = integer(TENSOR_TYPE, _type_of(value).value) + nested(TENSOR_SHAPE, _shape(value.shape))
    return nested(ATTR_TENSOR, head + nested(TENSOR_CONTENT, value.tobytes()))


class Graph:
    """A graph under construction. Each method appends a node and returns its name."""

    def __init__(self) -> None:
        self._nodes: list[bytes] = []

    def add(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}_{len(self._nodes)}"
        fields = [nested(NODE_NAME, name), nested(NODE_OP, operator)]
        fields += [nested(NODE_INPUT, source) for source in inputs]
        for key, value in attributes.items():
            entry = nested(MAP_KEY, key) + nested(MAP_VALUE, _attribute(value))
            fields.append(nested(NODE_ATTR, entry))
        self._nodes.append(nested(GRAPH_NODE, b"".join(fields)))
        return name

    def batch_of(self, name: str, dims: Sequence[int], element: Type) -> str:
        return self.add("Placeholder", name=name, dtype=element, shape=(-1, *dims))

    def constant(self, values: NDArray[Any]) -> str:
        return self.add("Const", dtype=_type_of(values), value=values)

    def integers(self, values: object) -> str:
        return self.constant(np.array(values, np.int32))

    def write(self, folder: Path) -> None:
        versions = nested(GRAPH_VERSIONS, integer(VERSIONS_PRODUCER, PRODUCER))
        (folder / "model.graphdef").write_bytes(b"".join([*self._nodes, versions]))
