"""What a pipeline raises."""

from __future__ import annotations


class PipelineError(RuntimeError):
    """Any failure of a pipeline. Itself, it is a setting that does not fit the model."""


class InputError(PipelineError, ValueError):
    """The rows, tensors or file cannot be scored as they are."""


class InferenceError(PipelineError):
    """The server failed, or did not answer. `status` is gRPC's code, such as "UNAVAILABLE"."""

    def __init__(self, message: str, status: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.status = status
