"""Writes the examples' model: `python add_sub.py FILE`, with the onnx package."""

import sys

import onnx
from onnx import TensorProto, helper

INPUTS, OUTPUTS = ["INPUT0", "INPUT1"], ["OUTPUT0", "OUTPUT1"]


def rows(names: list[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 16]) for name in names]


if __name__ == "__main__":
    nodes = [helper.make_node(kind, INPUTS, [name]) for kind, name in zip(("Add", "Sub"), OUTPUTS)]
    graph = helper.make_graph(nodes, "add_sub", rows(INPUTS), rows(OUTPUTS))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, sys.argv[1])
