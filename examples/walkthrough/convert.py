"""Writes a network's files into a version folder: convert.py NETWORK WEIGHTS VERSION_FOLDER."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from examples.walkthrough import densenet, inception, resnet_netdef
from examples.walkthrough.graphdef import Graph, Type


def add_sub(element: Type) -> Graph:
    """The sum and difference of 16 integers, which may come and go as text."""
    graph, as_text = Graph(), element is Type.STRING
    operands = [graph.batch_of(f"INPUT{index}", [16], element) for index in (0, 1)]
    if as_text:
        operands = [graph.add("StringToNumber", x, out_type=Type.INT32) for x in operands]
    last = "AsString" if as_text else "Identity"
    for index, operator in enumerate(("Add", "Sub")):
        result = graph.add(operator, *operands, T=Type.INT32)
        graph.add(last, result, name=f"OUTPUT{index}", T=Type.INT32)
    return graph


WRITERS: dict[str, Callable[[Path, Path], object]] = {
    "add_sub": lambda _, folder: add_sub(Type.INT32).write(folder),
    "add_sub_text": lambda _, folder: add_sub(Type.STRING).write(folder),
    "resnet_netdef": resnet_netdef.write,
    "densenet_onnx": densenet.write,
    "resnet_onnx": densenet.write_stand_in,
    "inception_graphdef": inception.write,
    "resnet_graphdef": inception.write_stand_in,
}

if __name__ == "__main__":
    WRITERS[sys.argv[1]](*map(Path, sys.argv[2:]))
