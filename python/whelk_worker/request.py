"""A request: one that a model is given, or one that it makes for another model."""

from __future__ import annotations

import enum
import operator
from typing import TYPE_CHECKING, Any, Collection, Iterable

from whelk_worker import calls, protocol, records, sender
from whelk_worker import parameters as parameter_rules
from whelk_worker.errors import TritonModelException, as_text, wrong_type
from whelk_worker.line import START, Message
from whelk_worker.sender import InferenceResponseSender
from whelk_worker.tensor import RepeatReader, Tensor, add_tensors
from whelk_worker.texts import exact

if TYPE_CHECKING:
    import mmap

RELEASE_ALL = 1
RELEASE_RESCHEDULE = 2

_inputs = RepeatReader()
_MOST_NAME_SETS = 1024
_name_sets: dict[bytes, frozenset[str]] = {}


class MemoryType(enum.IntEnum):
    TRITONSERVER_MEMORY_GPU = 0
    TRITONSERVER_MEMORY_CPU = 1


class PreferredMemory:
    """Where a call's outputs should be. It is a wish: they are always in the CPU's memory."""

    def __init__(self, preferred_memory_type: MemoryType, preferred_device_id: int = 0) -> None:
        if not isinstance(preferred_memory_type, MemoryType):
            raise wrong_type(
                "preferred_memory_type", "TRITONSERVER_MEMORY_CPU or _GPU", preferred_memory_type
            )
        _whole(preferred_device_id, "preferred_device_id", 0, 1 << 31)


class InferenceTrace:
    """Given to a call, it makes the call's trace a child of the request's."""

    def __init__(self, ticket: int = 0, context: str | None = None) -> None:
        self._ticket = ticket
        self._context = context

    def get_context(self) -> str | None:
        return self._context or None


def _whole(given: Any, what: str, least: int, limit: int) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise wrong_type(what, "an int", given) from None
    if not least <= number < limit:
        raise TypeError(f"{what} must be from {least} to {limit - 1}, not {number}")
    return number


def _listed(given: Any, what: str) -> list[Any]:
    if isinstance(given, (str, bytes)) or not hasattr(given, "__iter__"):
        raise wrong_type(what, "a list", given)
    return list(given)


def _sequence_id(given: Any) -> int | str:
    if given is None:
        raise wrong_type("correlation_id", "an int or a str", given)
    if isinstance(given, str):
        return exact(given, "correlation_id")
    if not hasattr(given, "__index__"):
        raise TritonModelException("Correlation ID must be integer or string")
    return _whole(given, "correlation_id", 0, 1 << 64)


_MISSING: Any = None
_ANY_MEMORY = PreferredMemory(MemoryType.TRITONSERVER_MEMORY_CPU)
_NO_TRACE = InferenceTrace()


class InferenceRequest:
    """Its constructor makes a request for another model, to be run with exec()."""

    _inputs: list[Tensor]
    _wanted: Collection[str]
    _model_name: str
    _model_version: int

    # What most requests leave as it is here.
    _notes: records.Notes = {}  # noqa: RUF012 (replaced, never changed)
    _flags = 0
    _ticket = 0
    _release_flags = RELEASE_ALL
    _sender: InferenceResponseSender | None = None

    def __init__(
        self,
        request_id: str = "",
        correlation_id: int | str = 0,
        inputs: Iterable[Tensor] = _MISSING,
        requested_output_names: Iterable[str] = _MISSING,
        model_name: str = _MISSING,
        model_version: int = -1,
        flags: int = 0,
        timeout: int = 0,
        preferred_memory: PreferredMemory = _ANY_MEMORY,
        trace: InferenceTrace = _NO_TRACE,
        parameters: dict[str, Any] | None = None,
    ) -> None:
        self._model_name = exact(model_name, "model_name")
        self._model_version = _whole(model_version, "model_version", -(1 << 63), 1 << 63)
        self._inputs = _listed(inputs, "inputs")
        names = _listed(requested_output_names, "requested_output_names")
        self._wanted = sorted({as_text(name, "each of requested_output_names") for name in names})
        self.set_flags(flags)
        if not isinstance(preferred_memory, PreferredMemory):
            raise wrong_type("preferred_memory", "a PreferredMemory", preferred_memory)
        if not isinstance(trace, InferenceTrace):
            raise wrong_type("trace", "the trace() of a request", trace)
        self._trace = trace
        self._notes = {
            "id": exact(request_id, "request_id"),
            "sequence": _sequence_id(correlation_id),
            "timeout": _whole(timeout, "timeout", 0, 1 << 64),
            "parameters": None if parameters is None else parameter_rules.checked(parameters),
        }
        self._check_parts()

    def _check_parts(self) -> None:
        whose = f"for request with id '{self.request_id()}' and model name '{self._model_name}'"
        for tensor in self._inputs:
            if tensor is None:
                raise TritonModelException(f"Input tensor {whose} should not be empty.")
            if not isinstance(tensor, Tensor):
                raise wrong_type("each of inputs", "a Tensor", tensor)
        if "" in self._wanted:
            raise TritonModelException(f"Requested output name {whose} should not be empty.")

    def inputs(self) -> list[Tensor]:
        return self._inputs.copy()

    def requested_output_names(self) -> set[str]:
        return set(self._wanted)

    def request_id(self) -> str:
        return str(self._notes.get("id", ""))

    def correlation_id(self) -> int | str:
        sequence: int | str = self._notes.get("sequence", 0)
        return sequence

    def flags(self) -> int:
        return self._flags

    def set_flags(self, flags: int) -> None:
        self._flags = _whole(flags, "flags", 0, 1 << 32)

    def timeout(self) -> int:
        return int(self._notes.get("timeout", 0))

    def parameters(self) -> str:
        return parameter_rules.as_given(self._notes.get("parameters"))

    def trace(self) -> InferenceTrace:
        return self._trace

    def is_cancelled(self) -> bool:
        return sender.is_cancelled(self._ticket)

    def set_release_flags(self, flags: int) -> None:
        if flags not in (RELEASE_ALL, RELEASE_RESCHEDULE):
            raise TritonModelException(
                "Release flags must be TRITONSERVER_REQUEST_RELEASE_ALL or "
                f"TRITONSERVER_REQUEST_RELEASE_RESCHEDULE, not {flags!r}"
            )
        self._release_flags = flags

    def get_response_sender(self) -> InferenceResponseSender:
        return InferenceResponseSender(0, (), False)

    def exec(self, decoupled: bool = False) -> Any:
        """The response; or with decoupled, an iterator of responses."""
        return calls.call(self._question(decoupled), decoupled)

    def async_exec(self, decoupled: bool = False) -> Any:
        """As exec(), to be awaited. The call starts at once."""
        return calls.call_soon(self._question(decoupled), decoupled)

    def _question(self, streams: bool) -> Message:
        calls.check_allowed()
        sequence = self.correlation_id()
        notes = {
            "model": self._model_name,
            "version": self._model_version,
            "id": self.request_id(),
            # JSON numbers end at 63 bits in the server, so these travel as text.
            "sequence_text" if isinstance(sequence, str) else "sequence": str(sequence),
            "timeout": str(self.timeout()),
            "parameters": self._notes.get("parameters") or {},
        }
        flags = self._flags & protocol.SEQUENCE_FLAGS | (protocol.STREAMS if streams else 0)
        message = Message()
        records.add_head(
            message, self.trace()._ticket, flags, notes, self._wanted, len(self._inputs)
        )
        add_tensors(message, self._inputs)
        return message

    def __repr__(self) -> str:
        return f"<InferenceRequest for {self._model_name!r} {self._inputs!r}>"


class ReceivedRequest(InferenceRequest):
    """One that the server gave to execute()."""

    _is_decoupled = False
    _is_answered = False  # by what execute() returned or raised

    @classmethod
    def belong_to(cls, model_name: str, model_version: int, is_decoupled: bool) -> None:
        """A worker has one model."""
        cls._model_name = model_name
        cls._model_version = model_version
        cls._is_decoupled = is_decoupled

    def parameters(self) -> str:
        return parameter_rules.as_received(self._notes.get("parameters"))

    def trace(self) -> InferenceTrace:
        return InferenceTrace(self._ticket, self._notes.get("trace"))

    def get_response_sender(self) -> InferenceResponseSender:
        if self._sender is None:
            made = InferenceResponseSender(self._ticket, self._wanted, self._is_decoupled)
            # Of two threads that get here, both must have the same sender.
            if vars(self).setdefault("_sender", made) is not made:
                made._close()
        kept: InferenceResponseSender = vars(self)["_sender"]
        if self._is_answered:
            kept._close()
        return kept

    def _mark_answered(self) -> None:
        self._is_answered = True
        if self._sender is not None:
            self._sender._close()


def get_input_tensor_by_name(inference_request: InferenceRequest, name: str) -> Tensor | None:
    try:
        for tensor in inference_request._inputs:
            if tensor._name == name:
                return tensor
    except AttributeError:  # a model's stand-in for a request
        return next((one for one in inference_request.inputs() if one.name() == name), None)
    return None


def _decode_name_set(packed: bytes) -> frozenset[str]:
    if len(_name_sets) >= _MOST_NAME_SETS:
        _name_sets.clear()
    names = _name_sets[packed] = frozenset(records.decode_names(packed))
    return names


def read_requests(memory: mmap.mmap, count: int) -> list[ReceivedRequest]:
    requests = []
    at = START
    unpack_head = records.HEAD.unpack_from
    for _ in range(count):
        request = object.__new__(ReceivedRequest)
        request._ticket, flags, tensor_count, names_size, notes_size = unpack_head(memory, at)
        at += 24
        packed_names = memory[at : at + names_size]
        request._wanted = _name_sets.get(packed_names) or _decode_name_set(packed_names)
        at += names_size
        request._inputs, end = _inputs.read(memory, at + notes_size, tensor_count)
        if flags:
            request._flags = flags
        if notes_size:
            request._notes = records.decode_notes(memory[at : at + notes_size])
        at = end
        requests.append(request)
    return requests
