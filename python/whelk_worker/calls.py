"""Calls from a model to other models."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING, Any

from whelk_worker import host, protocol, records
from whelk_worker.errors import ErrorCode, TritonModelException
from whelk_worker.response import InferenceResponse, response_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from whelk_worker.line import Message

are_allowed = False  # only between initialize() and finalize()
thread_count = 32  # of the calls that async_exec() has under way at once

_threads: Executor | None = None
_threads_lock = threading.Lock()


class ResponseIterator:
    """The responses of a streamed call. A final flag that comes alone is an empty response."""

    def __init__(self, first: host.Answer) -> None:
        self._call = first.id
        self._responses: list[InferenceResponse] = []  # kept, as it can be iterated again
        self._position = 0
        self._is_over = False
        self._lock = threading.Lock()
        self._keep(first)

    def _keep(self, answer: host.Answer) -> None:
        self._is_over = bool(answer.flags & protocol.IS_FINAL)
        self._responses.append(response_of(answer))

    def __iter__(self) -> ResponseIterator:
        if self._is_over and self._position > len(self._responses):
            self._position = 0
        return self

    def __next__(self) -> InferenceResponse:
        with self._lock:
            if self._position == len(self._responses) and not self._is_over:
                self._keep(host.ask(protocol.CALL_NEXT, records.message_of(self._call)))
            self._position += 1
            if self._position > len(self._responses):
                raise StopIteration
            return self._responses[self._position - 1]

    def cancel(self) -> None:
        """Asks the other model to stop. The responses still go on to their final one."""
        if not self._is_over:
            host.ask(protocol.CALL_CANCEL, records.message_of(self._call))

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not self._is_over and not is_finalizing():
            host.tell(protocol.CALL_DROP, records.message_of(self._call))


def check_allowed() -> None:
    if not are_allowed:
        raise TritonModelException("BLS is only supported during the 'execute' function.")


def call(question: Message, streams: bool) -> InferenceResponse | ResponseIterator:
    try:
        answer = host.ask(protocol.CALL, question)
    except host.HostGoneError:
        raise
    except TritonModelException as refusal:  # which the model meets as any other failure
        notes = {"error": str(refusal), "code": ErrorCode.INTERNAL}
        answer = host.Answer(0, protocol.IS_FINAL, notes, [])
    return ResponseIterator(answer) if streams else response_of(answer)


def call_soon(question: Message, streams: bool) -> Any:
    """A future of the running event loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    global _threads
    loop = asyncio.get_running_loop()
    with _threads_lock:
        _threads = _threads or ThreadPoolExecutor(thread_count, "whelk-call")
    return loop.run_in_executor(_threads, call, question, streams)
