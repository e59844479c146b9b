"""Runs an ONNX model in MLServer, which has no runtime for one, on one engine thread."""

from __future__ import annotations

import numpy as np
import onnxruntime
from mlserver import MLModel  # type: ignore[import-not-found]
from mlserver.codecs.numpy import to_datatype, to_dtype  # type: ignore[import-not-found]
from mlserver.types import InferenceRequest, InferenceResponse, ResponseOutput  # type: ignore[import-not-found]


class Onnx(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(
            self.settings.parameters.uri, options, providers=["CPUExecutionProvider"]
        )
        self.output_names = [output.name for output in self.session.get_outputs()]
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        inputs = {
            given.name: np.array(given.data.root, to_dtype(given)).reshape(given.shape)
            for given in payload.inputs
        }
        outputs = [
            ResponseOutput(
                name=name,
                datatype=to_datatype(tensor.dtype),
                shape=list(tensor.shape),
                data=tensor.ravel().tolist(),
            )
            for name, tensor in zip(self.output_names, self.session.run(None, inputs))
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)
