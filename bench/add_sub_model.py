"""add_sub as a model.py, written as most are: it takes the requests one by one."""

from __future__ import annotations

import json
from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        output = json.loads(args["model_config"])["output"][0]
        self.dtype = pb_utils.triton_string_to_numpy(output["data_type"])

    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            first: Any = pb_utils.get_input_tensor_by_name(request, "INPUT0")
            second: Any = pb_utils.get_input_tensor_by_name(request, "INPUT1")
            a, b = first.as_numpy(), second.as_numpy()
            outputs = [
                pb_utils.Tensor("OUTPUT0", (a + b).astype(self.dtype)),
                pb_utils.Tensor("OUTPUT1", (a - b).astype(self.dtype)),
            ]
            responses.append(pb_utils.InferenceResponse(output_tensors=outputs))
        return responses
