"""Writes the hub's ResNet-50 as a pair of NetDef files: resnet_netdef.py WEIGHTS VERSION_FOLDER.

The operators and the blobs' names are those of the ResNet-50 in Caffe2's model zoo.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

from safetensors.numpy import load_file

from examples.walkthrough import netdef

INPUT = "gpu_0/data"
OUTPUT = "gpu_0/softmax"
EPSILON = 1e-5
NORMALIZATION = {"s": "weight", "b": "bias", "rm": "running_mean", "riv": "running_var"}


class ResNet(netdef.Model):
    def __init__(self, weights: Path) -> None:
        super().__init__("resnet50", [INPUT])
        self._weights = load_file(weights)

    def _unit(self, x: str, source: str, name: str, stride: int = 1) -> str:
        """A convolution and its batch normalization, from the hub's weights under `source`."""
        kernel = self._weights[f"{source}.convolution.weight"]
        side = kernel.shape[-1]
        inputs = [x, self.weight(f"{name}_w", kernel)]
        x = self.net.add(
            "Conv", inputs, name, kernel=side, stride=stride, pad=side // 2, order="NCHW"
        )
        parts = [
            self.weight(f"{name}_bn_{suffix}", self._weights[f"{source}.normalization.{part}"])
            for suffix, part in NORMALIZATION.items()
        ]
        return self.net.add(
            "SpatialBN", [x, *parts], f"{name}_bn", is_test=1, epsilon=EPSILON, order="NCHW"
        )

    def _relu(self, x: str) -> str:
        return self.net.add("Relu", [x], x)

    def _bottleneck(self, x: str, source: str, name: str, stride: int) -> str:
        y = self._relu(self._unit(x, f"{source}.layer.0", f"{name}_branch2a"))
        y = self._relu(self._unit(y, f"{source}.layer.1", f"{name}_branch2b", stride))
        y = self._unit(y, f"{source}.layer.2", f"{name}_branch2c")
        if f"{source}.shortcut.convolution.weight" in self._weights:
            x = self._unit(x, f"{source}.shortcut", f"{name}_branch1", stride)
        return self._relu(self.net.add("Sum", [y, x], y))

    def build(self, depths: list[int]) -> None:
        x = self._relu(self._unit(INPUT, "resnet.embedder.embedder", "gpu_0/conv1", stride=2))
        x = self.net.add("MaxPool", [x], "gpu_0/pool1", kernel=3, stride=2, pad=1, order="NCHW")
        for stage, depth in enumerate(depths):
            for block in range(depth):
                source = f"resnet.encoder.stages.{stage}.layers.{block}"
                stride = 2 if stage > 0 and block == 0 else 1
                x = self._bottleneck(x, source, f"gpu_0/res{stage + 2}_{block}", stride)
        x = self.net.add("AveragePool", [x], "gpu_0/final_avg", kernel=7, stride=1, order="NCHW")
        head = [
            self.weight("gpu_0/pred_w", self._weights["classifier.1.weight"]),
            self.weight("gpu_0/pred_b", self._weights["classifier.1.bias"]),
        ]
        x = self.net.add("FC", [x, *head], "gpu_0/pred")
        self.net.external_outputs.append(self.net.add("Softmax", [x], OUTPUT))


def write(weights: Path, folder: Path) -> list[str]:
    """Makes `folder`, with model.netdef and init_model.netdef, and returns the classes' labels.

    `weights` holds the hub's config.json and model.safetensors.
    """
    config = json.loads((weights / "config.json").read_bytes())
    network = ResNet(weights / "model.safetensors")
    network.build(config["depths"])
    network.write(folder)
    return [config["id2label"][str(index)] for index in range(len(config["id2label"]))]


if __name__ == "__main__":
    write(*map(Path, sys.argv[1:]))
