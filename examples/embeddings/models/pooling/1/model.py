"""Averages the vectors of a text's tokens, without the padding, and scales that to length 1."""

from __future__ import annotations

import numpy as np

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(
        self, requests: list[pb_utils.InferenceRequest]
    ) -> list[pb_utils.InferenceResponse]:
        return [self.respond(request) for request in requests]

    def respond(self, request: pb_utils.InferenceRequest) -> pb_utils.InferenceResponse:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        vectors = inputs["token_vectors"]  # [texts, tokens, 384]
        mask = inputs["attention_mask"]  # [texts, tokens]
        if mask.shape != vectors.shape[:2]:
            message = f"attention_mask has shape {mask.shape}, expected {vectors.shape[:2]}"
            return pb_utils.InferenceResponse(
                error=pb_utils.TritonError(message, pb_utils.TritonError.INVALID_ARG)
            )
        # The sum points the same way as the mean, and only the direction is kept.
        sums = np.einsum("ntd,nt->nd", vectors, mask.astype(np.float32))
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        embedding = sums / np.maximum(lengths, 1e-12)
        return pb_utils.InferenceResponse([pb_utils.Tensor("embedding", embedding)])
