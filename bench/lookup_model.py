"""Triton's look-up step for the recommender: an id is its row, and a batch is one call to NumPy."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

import triton_python_backend_utils as pb_utils


def column(requests: list[Any], name: str) -> list[Any]:
    tensors: list[Any] = [pb_utils.get_input_tensor_by_name(request, name) for request in requests]
    return [tensor.as_numpy() for tensor in tensors]


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        folder = Path(args["model_repository"], args["model_version"])
        self.tables = {name: np.load(folder / f"{name}.npy") for name in ("userId", "movieId")}

    def execute(self, requests: list[Any]) -> list[Any]:
        halves = []
        for name, table in self.tables.items():
            parts = column(requests, name)
            ids = parts[0] if len(parts) == 1 else np.concatenate(parts)
            halves.append(table.take(ids.ravel(), axis=0, mode="clip"))
        vectors = np.concatenate(halves, axis=1)
        responses, start = [], 0
        for part in parts:
            tensor = pb_utils.Tensor("vectors", vectors[start : start + len(part)])
            responses.append(pb_utils.InferenceResponse(output_tensors=[tensor]))
            start += len(part)
        return responses
