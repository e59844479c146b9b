"""A response, and its form in a record."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Container, Iterable

from whelk_worker import parameters as parameter_rules
from whelk_worker import records
from whelk_worker.errors import ErrorCode, TritonError, TritonModelException, legible, wrong_type
from whelk_worker.protocol import HAS_RESPONSE
from whelk_worker.tensor import Tensor, add_tensors, find

if TYPE_CHECKING:
    from whelk_worker.host import Answer
    from whelk_worker.line import Message


class InferenceResponse:
    """Outputs, or an error."""

    _error: TritonError | None = None
    _parameters: dict[str, Any] | None = None
    _was_received = False

    def __init__(
        self,
        output_tensors: Iterable[Tensor] = (),
        error: TritonError | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        try:
            self._outputs = list(output_tensors)
        except TypeError:
            raise wrong_type("output_tensors", "a list of Tensor", output_tensors) from None
        for tensor in self._outputs:
            if not isinstance(tensor, Tensor):
                if tensor is None:
                    raise TritonModelException(
                        "Output tensor for inference response should not be empty."
                    )
                raise wrong_type("each of output_tensors", "a Tensor", tensor)
        if error is not None:
            self._error = _as_error(error)
        if parameters is not None:
            self._parameters = parameter_rules.checked(parameters)

    def output_tensors(self) -> list[Tensor]:
        return self._outputs.copy()

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        render = parameter_rules.as_received if self._was_received else parameter_rules.as_given
        return render(self._parameters)

    def __repr__(self) -> str:
        return f"<InferenceResponse {self._error or self._outputs!r}>"


def _as_error(given: Any) -> TritonError:
    if not isinstance(given, TritonError):
        raise wrong_type("the error of a response", "a TritonError", given)
    return given


def get_output_tensor_by_name(inference_response: InferenceResponse, name: str) -> Tensor | None:
    return find(inference_response.output_tensors(), name)


def response_of(answer: Answer) -> InferenceResponse:
    notes = answer.notes
    response = InferenceResponse(answer.tensors)
    response._was_received = True
    response._parameters = notes.get("parameters")
    if "error" in notes:
        response._error = TritonError(notes["error"], ErrorCode(notes["code"]))
    return response


def add_response(
    message: Message, ticket: int, flags: int, response: InferenceResponse, wanted: Container[str]
) -> None:
    """Leaves out the outputs that the request did not ask for."""
    flags |= HAS_RESPONSE
    notes = {"parameters": response._parameters} if response._parameters else None
    error = response._error
    if error is not None:
        failure = {"error": legible(error.message()), "code": int(error.code()), **(notes or {})}
        records.add_head(message, ticket, flags, failure)
        return
    outputs = response._outputs
    for tensor in outputs:
        if tensor._name not in wanted:
            outputs = [output for output in outputs if output._name in wanted]
            break
    if notes:
        records.add_head(message, ticket, flags, notes, tensor_count=len(outputs))
    else:
        message.parts.append(records.HEAD.pack(ticket, flags, len(outputs), 0, 0))
        message.length += records.HEAD.size
        message.count += 1
    add_tensors(message, outputs)
