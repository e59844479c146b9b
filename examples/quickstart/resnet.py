"""Converts the hub's ResNet-50 to ONNX, without PyTorch: resnet.py WEIGHTS PHOTO OUTPUT."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file

from examples.quickstart import classifier

SIDE = 224
EPSILON = 1e-5
STEM, HEAD = "resnet.embedder.embedder", "classifier.1"


def unit(weights: Mapping[str, NDArray[Any]], name: str) -> classifier.Convolution:
    return classifier.fold(weights, f"{name}.convolution", f"{name}.normalization", EPSILON)


def blocks(depths: list[int]) -> Iterator[tuple[str, int]]:
    """The name and stride of each bottleneck."""
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            yield f"resnet.encoder.stages.{stage}.layers.{block}", stride


class ResNet(classifier.Graph):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self._weights = load_file(weights)

    def _unit(self, x: str, name: str, stride: int = 1) -> str:
        kernel, bias = unit(self._weights, name)
        folded = self.constant(kernel), self.constant(bias)
        return self.add("Conv", x, *folded, strides=[stride] * 2, pads=[kernel.shape[-1] // 2] * 4)

    def _bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self.add("Relu", self._unit(x, f"{name}.layer.0"))
        y = self.add("Relu", self._unit(y, f"{name}.layer.1", stride))
        y = self._unit(y, f"{name}.layer.2")
        if f"{name}.shortcut.convolution.weight" in self._weights:
            x = self._unit(x, f"{name}.shortcut", stride)
        return self.add("Relu", self.add("Add", x, y))

    def logits(self, image: str, depths: list[int]) -> str:
        x = self.add("Relu", self._unit(image, STEM, stride=2))
        x = self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for name, stride in blocks(depths):
            x = self._bottleneck(x, name, stride)
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        head = (self.constant(self._weights[f"{HEAD}.{part}"]) for part in ("weight", "bias"))
        return self.add("Gemm", x, *head, transB=1)


def main(weights: Path, photo: Path, output: Path) -> None:
    config = json.loads((weights / "config.json").read_bytes())
    labels = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
    network = ResNet(weights / "model.safetensors")
    resized = Image.open(photo).convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    example = np.asarray(resized).transpose(2, 0, 1)
    logits = network.logits(classifier.INPUT, config["depths"])
    classifier.write(output, "resnet50", network, logits, labels, example)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
