"""Writes inception_graphdef: the hub's Inception v3, or ResNet-50 in its place."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from examples.quickstart import classifier, resnet
from examples.walkthrough.graphdef import Graph, Type

INPUT = "input"
OUTPUT = "InceptionV3/Predictions/Softmax"
SIDE = 299
CHANNEL_AXIS = 3
EPSILON = 1e-3
# Class 0 is the background, which these weights were not trained on. It must never win.
BACKGROUND_LOGIT = -100


class Network(Graph):
    """The layers of a classifier with its channels last, from weights that have them first."""

    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.weights = load_file(weights / "model.safetensors")
        self.image = self.batch_of(INPUT, [SIDE, SIDE, 3], Type.FLOAT32)

    def layer(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.add(operator, *inputs, T=Type.FLOAT32, **attributes)

    def pad(self, x: str, width: int) -> str:
        """Adds zeros on every side. SAME does not: with a stride, it pads the far sides more."""
        widths = self.integers([[0, 0], [width, width], [width, width], [0, 0]])
        return self.layer("Pad", x, widths) if width else x

    def convolve(self, x: str, unit: classifier.Convolution, stride: int, padding: str) -> str:
        kernel = self.constant(unit.kernel.transpose(2, 3, 1, 0))
        x = self.layer("Conv2D", x, kernel, strides=[1, stride, stride, 1], padding=padding)
        return self.layer("BiasAdd", x, self.constant(unit.bias))

    def pool(self, operator: str, x: str, stride: int) -> str:
        strides = [1, stride, stride, 1]
        return self.layer(operator, x, ksize=[1, 3, 3, 1], strides=strides, padding="VALID")

    def classify(self, x: str, head: str) -> None:
        matrix = np.insert(self.weights[f"{head}.weight"], 0, 0, axis=0)
        bias = np.insert(self.weights[f"{head}.bias"], 0, BACKGROUND_LOGIT)
        x = self.layer("Mean", x, self.integers([1, 2]))
        x = self.layer("MatMul", x, self.constant(matrix.T))
        self.layer("Softmax", self.layer("BiasAdd", x, self.constant(bias)), name=OUTPUT)


class Inception(Network):
    def _unit(self, x: str, name: str, stride: int = 1, padding: str = "SAME") -> str:
        unit = classifier.fold(self.weights, f"{name}.conv", f"{name}.bn", EPSILON)
        return self.layer("Relu", self.convolve(x, unit, stride, padding))

    def _chain(self, x: str, name: str, length: int) -> str:
        for number in range(1, length + 1):
            x = self._unit(x, f"{name}_{number}")
        return x

    def _shrinking_chain(self, x: str, name: str, length: int) -> str:
        return self._unit(self._chain(x, name, length - 1), f"{name}_{length}", 2, "VALID")

    def _forked_chain(self, x: str, name: str, length: int) -> str:
        x = self._chain(x, name, length - 1)
        return self._join(*(self._unit(x, f"{name}_{length}{tine}") for tine in "ab"))

    def _join(self, *branches: str) -> str:
        return self.layer("ConcatV2", *branches, self.integers(CHANNEL_AXIS), N=len(branches))

    def _mix(self, x: str, name: str, *chains: str) -> str:
        """Joins `chains` between the two branches that every block of constant size has."""
        pooled = self._unit(self.pool("AvgPool", self.pad(x, 1), 1), f"{name}.branch_pool")
        return self._join(self._unit(x, f"{name}.branch1x1"), *chains, pooled)

    def _stem(self) -> str:
        x = self._unit(self.image, "Conv2d_1a_3x3", 2, "VALID")
        x = self._unit(self._unit(x, "Conv2d_2a_3x3", 1, "VALID"), "Conv2d_2b_3x3")
        x = self._unit(self.pool("MaxPool", x, 2), "Conv2d_3b_1x1")
        return self.pool("MaxPool", self._unit(x, "Conv2d_4a_3x3", 1, "VALID"), 2)

    def build(self) -> None:
        x = self._stem()
        for name in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
            short = self._chain(x, f"{name}.branch5x5", 2)
            x = self._mix(x, name, short, self._chain(x, f"{name}.branch3x3dbl", 3))
        x = self._join(
            self._unit(x, "Mixed_6a.branch3x3", 2, "VALID"),
            self._shrinking_chain(x, "Mixed_6a.branch3x3dbl", 3),
            self.pool("MaxPool", x, 2),
        )
        for name in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
            short = self._chain(x, f"{name}.branch7x7", 3)
            x = self._mix(x, name, short, self._chain(x, f"{name}.branch7x7dbl", 5))
        x = self._join(
            self._shrinking_chain(x, "Mixed_7a.branch3x3", 2),
            self._shrinking_chain(x, "Mixed_7a.branch7x7x3", 4),
            self.pool("MaxPool", x, 2),
        )
        for name in ("Mixed_7b", "Mixed_7c"):
            short = self._forked_chain(x, f"{name}.branch3x3", 2)
            x = self._mix(x, name, short, self._forked_chain(x, f"{name}.branch3x3dbl", 3))
        self.classify(x, "fc")


class ResNet(Network):
    def _unit(self, x: str, name: str, stride: int = 1) -> str:
        unit = resnet.unit(self.weights, name)
        return self.convolve(self.pad(x, unit.kernel.shape[-1] // 2), unit, stride, "VALID")

    def _bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.layer("Relu", self._unit(x, f"{name}.layer.0"))
        y = self.layer("Relu", self._unit(y, f"{name}.layer.1", stride))
        y = self._unit(y, f"{name}.layer.2")
        if f"{name}.shortcut.convolution.weight" in self.weights:
            x = self._unit(x, f"{name}.shortcut", stride)
        return self.layer("Relu", self.layer("Add", x, y))

    def build(self, depths: list[int]) -> None:
        x = self.layer("Relu", self._unit(self.image, resnet.STEM, stride=2))
        x = self.pool("MaxPool", self.pad(x, 1), 2)
        for name, stride in resnet.blocks(depths):
            x = self._bottleneck(x, name, stride)
        self.classify(x, resnet.HEAD)


def write(weights: Path, folder: Path) -> None:
    network = Inception(weights)
    network.build()
    network.write(folder)


def write_stand_in(weights: Path, folder: Path) -> None:
    network = ResNet(weights)
    network.build(json.loads((weights / "config.json").read_bytes())["depths"])
    network.write(folder)
