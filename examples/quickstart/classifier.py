"""Builds an image classifier's ONNX graph, and writes it as a model repository."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

INPUT = "image"
OUTPUT = "probabilities"
NORMALIZATION = ("weight", "bias", "running_mean", "running_var")

CONFIG = """\
backend: "onnxruntime"
max_batch_size: 8
input {{
  name: "{input}"
  data_type: TYPE_FP32
  format: FORMAT_NCHW
  dims: {shape}
}}
output {{
  name: "{output}"
  data_type: TYPE_FP32
  dims: [{classes}]
  label_filename: "labels.txt"
}}
"""


class Graph:
    """An ONNX graph under construction."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, values: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Appends a node and returns the name of its output."""
        output = output or f"{operator}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def model(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[onnx.ValueInfoProto]
    ) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "main", inputs, outputs, self._constants)
        # The onnx package's default versions are newer than engines accept.
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


class Convolution(NamedTuple):
    kernel: NDArray[Any]  # outputs, inputs, height, width
    bias: NDArray[Any]


def fold(
    weights: Mapping[str, NDArray[Any]], convolution: str, normalization: str, epsilon: float
) -> Convolution:
    """A convolution, with the batch normalization that follows it folded in."""
    gain, bias, mean, variance = (weights[f"{normalization}.{part}"] for part in NORMALIZATION)
    scale = gain / np.sqrt(variance + epsilon)
    kernel = weights[f"{convolution}.weight"] * scale.reshape(-1, 1, 1, 1)
    return Convolution(kernel, bias - mean * scale)


def batch_of(
    name: str, shape: Sequence[int], element: int = onnx.TensorProto.FLOAT
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, ["batch", *shape])


def inception(pixels: NDArray[Any]) -> NDArray[np.float32]:
    """What `image_client -s INCEPTION` does to values of 0 to 255."""
    return np.asarray(pixels / 127.5 - 1, np.float32)


def write(
    folder: Path, name: str, graph: Graph, logits: str, labels: Sequence[str], example: NDArray[Any]
) -> None:
    """Writes FOLDER/models/NAME, and FOLDER/request.json for the pixels `example` (CHW)."""
    shape = list(example.shape)
    graph.add("Softmax", logits, output=OUTPUT)
    home = folder / "models" / name
    (home / "1").mkdir(parents=True)
    model = graph.model([batch_of(INPUT, shape)], [batch_of(OUTPUT, [len(labels)])])
    onnx.save(model, home / "1" / "model.onnx")
    (home / "labels.txt").write_text("".join(f"{label}\n" for label in labels), encoding="utf-8")
    config = CONFIG.format(input=INPUT, shape=shape, output=OUTPUT, classes=len(labels))
    (home / "config.pbtxt").write_text(config)

    data = inception(example).astype(float).round(4).ravel().tolist()
    request = {
        "inputs": [{"name": INPUT, "shape": [1, *shape], "datatype": "FP32", "data": data}],
        "outputs": [{"name": OUTPUT, "parameters": {"classification": 3}}],
    }
    (folder / "request.json").write_text(json.dumps(request, separators=(",", ":")))
