"""Writes densenet_onnx: the hub's DenseNet-121, or ResNet-50 in its place. Both give logits."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from safetensors.numpy import load_file

from examples.quickstart import classifier, resnet

INPUT, INPUT_SHAPE = "data_0", [1, 3, 224, 224]
OUTPUT, OUTPUT_SHAPE = "fc6_1", [1, 1000, 1, 1]
DEPTHS = (6, 12, 24, 16)
EPSILON = 1e-5
# The weights were trained on (x / 255 - MEAN) / DEVIATION.
MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)


class DenseNet(classifier.Graph):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self._weights = load_file(weights)

    def _rescale(self, x: str) -> str:
        """From the -1 to 1 of `-s INCEPTION`."""
        x = self.add("Mul", x, self.constant(0.5 / DEVIATION))
        return self.add("Add", x, self.constant((0.5 - MEAN) / DEVIATION))

    def _activate(self, x: str, name: str) -> str:
        parts = [self.constant(self._weights[f"{name}.{p}"]) for p in classifier.NORMALIZATION]
        return self.add("Relu", self.add("BatchNormalization", x, *parts, epsilon=EPSILON))

    def _convolve(self, x: str, name: str, stride: int = 1) -> str:
        kernel = self._weights[f"{name}.weight"]
        pads = [kernel.shape[-1] // 2] * 4
        return self.add("Conv", x, self.constant(kernel), strides=[stride] * 2, pads=pads)

    def _dense_layer(self, x: str, name: str) -> str:
        y = self._convolve(self._activate(x, f"{name}.norm1"), f"{name}.conv1")
        y = self._convolve(self._activate(y, f"{name}.norm2"), f"{name}.conv2")
        return self.add("Concat", x, y, axis=1)

    def _transition(self, x: str, name: str) -> str:
        x = self._convolve(self._activate(x, f"{name}.norm"), f"{name}.conv")
        return self.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])

    def logits(self, image: str) -> str:
        x = self._convolve(self._rescale(image), "features.conv0", stride=2)
        x = self._activate(x, "features.norm0")
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for block, depth in enumerate(DEPTHS, start=1):
            for layer in range(1, depth + 1):
                x = self._dense_layer(x, f"features.denseblock{block}.denselayer{layer}")
            if block < len(DEPTHS):
                x = self._transition(x, f"features.transition{block}")
        x = self.add("Flatten", self.add("GlobalAveragePool", self._activate(x, "features.norm5")))
        head = (self.constant(self._weights[f"classifier.{part}"]) for part in ("weight", "bias"))
        return self.add("Gemm", x, *head, transB=1)


def save(graph: classifier.Graph, logits: str, folder: Path) -> None:
    graph.add("Reshape", logits, graph.constant(np.array(OUTPUT_SHAPE, np.int64)), output=OUTPUT)
    image = helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, INPUT_SHAPE)
    scores = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, OUTPUT_SHAPE)
    onnx.save(graph.model([image], [scores]), folder / "model.onnx")


def write(weights: Path, folder: Path) -> None:
    network = DenseNet(weights / "model.safetensors")
    save(network, network.logits(INPUT), folder)


def write_stand_in(weights: Path, folder: Path) -> None:
    network = resnet.ResNet(weights / "model.safetensors")
    depths = json.loads((weights / "config.json").read_bytes())["depths"]
    save(network, network.logits(INPUT, depths), folder)
