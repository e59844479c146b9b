"""Sends a request's responses from any thread, during execute() or after it."""

from __future__ import annotations

import sys
import threading
from typing import Container, NoReturn

from whelk_worker import host, protocol, records
from whelk_worker.errors import ErrorCode, TritonModelException, wrong_type
from whelk_worker.line import Message
from whelk_worker.response import InferenceResponse, add_response

COMPLETE_FINAL = 1
_REFUSAL = "Unable to send response. "


class InferenceResponseSender:
    """If the model lets go of it before the final flag, the request is ended: none hangs."""

    _mishap: str | None = None  # an exception that ended a thread or a task that had this sender

    def __init__(self, ticket: int, wanted: Container[str], is_decoupled: bool) -> None:
        """The ticket is 0 for a request that the model made itself."""
        self._ticket = ticket
        self._wanted = wanted
        self._is_decoupled = is_decoupled
        self._is_closed = False
        self._has_responded = False
        self._lock = threading.Lock()  # held while sending, so the final flag goes last

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        if response is not None and not isinstance(response, InferenceResponse):
            raise wrong_type("the response to send", "an InferenceResponse", response)
        if host.is_forked:
            raise TritonModelException(_REFUSAL + "Only the model's own process can send.")
        marks = protocol.IS_FINAL if flags == COMPLETE_FINAL else 0
        message = Message()
        if response is None:
            records.add_head(message, self._ticket, marks)
        else:
            add_response(message, self._ticket, marks, response, self._wanted)
        with self._lock:
            self._count(response is not None, flags)
            host.ask(protocol.SEND, message, _REFUSAL)

    def is_cancelled(self) -> bool:
        return is_cancelled(self._ticket)

    def _count(self, has_response: bool, flags: int) -> None:
        """Raises if this may not be sent now."""
        reason = self._objection(has_response, flags)
        if reason:
            raise TritonModelException(_REFUSAL + reason)
        if not has_response and not flags:
            raise TritonModelException(
                "Inference Response object must be provided when the response flags is set to zero."
            )
        self._has_responded |= has_response
        self._is_closed = flags == COMPLETE_FINAL

    def _objection(self, has_response: bool, flags: int) -> str | None:
        if not self._ticket:
            return "Response sender has no reference to the decoupled state of the model."
        if flags not in (0, COMPLETE_FINAL):
            return "Unsupported flag provided."
        if not self._is_decoupled:
            if has_response and self._has_responded:
                return "Non-decoupled model cannot send more than one response."
            if flags and not has_response and not self._has_responded:
                return "Non-decoupled model cannot send complete final before sending a response."
        return "Response sender has been closed." if self._is_closed else None

    def _count_returned(self) -> None:
        """For the response that execute() returned."""
        with self._lock:
            self._count(True, COMPLETE_FINAL)

    def _close(self) -> None:
        """For a request that the server ends or runs again."""
        self._is_closed = True

    def _end_if_answered(self) -> None:
        """No error can follow the one response of a model that is not decoupled."""
        if self._is_decoupled or not self._has_responded:
            return
        with self._lock:
            was_open, self._is_closed = not self._is_closed, True
        if was_open:
            host.tell(protocol.SEND, records.message_of(self._ticket, protocol.IS_FINAL))

    def _fail(self, reason: str) -> None:
        """Ends the request with an error, unless it has ended."""
        with self._lock:
            was_open, self._is_closed = not self._is_closed, True
        if was_open:
            notes = {"error": reason, "code": int(ErrorCode.INTERNAL)}
            host.tell(protocol.ABANDON, records.message_of(self._ticket, notes=notes))

    def __reduce__(self) -> NoReturn:
        """A copy would end the request when it is dropped."""
        raise TypeError("a response sender cannot be copied or pickled")

    def __del__(self, is_finalizing: object = sys.is_finalizing) -> None:
        if self._is_closed or not self._ticket or is_finalizing():  # type: ignore[operator]
            return
        if self._mishap and (self._is_decoupled or not self._has_responded):
            self._fail(self._mishap)
        elif self._is_decoupled or self._has_responded:
            host.tell(protocol.SEND, records.message_of(self._ticket, protocol.IS_FINAL))
        else:
            self._fail(
                "The model gave this request no response: execute() returned None for it, and "
                "its response sender was dropped unused."
            )


def is_cancelled(ticket: int) -> bool:
    if not ticket:
        return False
    return bool(host.ask(protocol.IS_CANCELLED, records.message_of(ticket)).flags & protocol.YES)
