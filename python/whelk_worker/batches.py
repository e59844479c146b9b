"""Runs a model's execute() on a batch, and turns what comes of it into the server's answer."""

from __future__ import annotations

import threading
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Coroutine

from whelk_worker import loop, protocol, records
from whelk_worker.errors import ContractError, ErrorCode, describe
from whelk_worker.line import Line, Message
from whelk_worker.logger import Logger
from whelk_worker.request import RELEASE_RESCHEDULE, ReceivedRequest, read_requests
from whelk_worker.response import InferenceResponse, add_response

if TYPE_CHECKING:
    from concurrent.futures import Future


class Batches:
    def __init__(self, model: Any, file: str, instance_name: str, is_decoupled: bool) -> None:
        self._model = model
        self._file = file
        self._instance_name = instance_name
        self._is_decoupled = is_decoupled
        self._in_background: set[Future[None]] = set()
        self._background_lock = threading.Lock()

    def answer(self, line: Line, count: int) -> None:
        # The requests are let go before the answer is rung, so that the server knows by then of
        # each sender that the model has dropped.
        kind, record_count, length = self._write_answer(line, count)
        line.ring(kind, record_count, length)

    def await_background(self) -> None:
        with self._background_lock:
            futures = list(self._in_background)
        for future in futures:
            future.result()

    def _write_answer(self, line: Line, count: int) -> tuple[int, int, int]:
        requests: list[ReceivedRequest] = []
        try:
            requests = read_requests(line.memory, count)
            message = self._execute(requests)
            line.write(message)
            return protocol.DONE, message.count, message.length
        except BaseException as error:
            if line.is_closed():
                raise
            reason = describe(error)
        for request in requests:
            if request._sender:
                request._sender._end_if_answered()
            request._mark_answered()
        message = records.message_of(notes={"error": reason, "code": int(ErrorCode.INTERNAL)})
        line.write(message)
        return protocol.FAILED, message.count, message.length

    def _execute(self, requests: list[ReceivedRequest]) -> Message:
        try:
            execute = self._model.execute
        except AttributeError:
            raise ContractError(
                f"Python model {self._file} does not implement `execute` method."
            ) from None
        returned = execute(requests.copy())
        if isinstance(returned, CoroutineType):
            if self._is_decoupled:
                return self._leave_running(returned, requests)
            returned = loop.finish(returned)
        if returned is None:
            returned = [None] * len(requests)
        else:
            self._check_returned(returned, len(requests))
        message = Message()
        for request, response in zip(requests, returned):
            if (
                response.__class__ is InferenceResponse
                and request._sender is None
                and request._release_flags != RELEASE_RESCHEDULE
            ):
                request._is_answered = True
                add_response(message, 0, 0, response, request._wanted)
            else:
                _add_unusual(message, request, response)
        return message

    def _check_returned(self, returned: Any, count: int) -> None:
        if self._is_decoupled:
            raise self._decoupled_returned()
        if not isinstance(returned, list):
            raise ContractError(
                f"Expected a list in the execute return, found type '{type(returned)}'."
            )
        if len(returned) != count:
            raise ContractError(
                "Number of InferenceResponse objects do not match the number of InferenceRequest "
                f"objects. InferenceRequest(s) size is:{count}, and InferenceResponse(s) size "
                f"is:{len(returned)}\n"
            )

    def _decoupled_returned(self) -> ContractError:
        return ContractError(
            f"Python model '{self._instance_name}' is using the decoupled mode and the execute "
            "function must return None."
        )

    def _leave_running(
        self, coroutine: Coroutine[Any, Any, Any], requests: list[ReceivedRequest]
    ) -> Message:
        message = Message()
        for request in requests:
            request.get_response_sender()
            records.add_head(message)
        future = loop.start(self._watch(coroutine, requests))
        with self._background_lock:
            self._in_background.add(future)
        future.add_done_callback(self._forget)
        return message

    def _forget(self, future: Future[None]) -> None:
        with self._background_lock:
            self._in_background.discard(future)

    async def _watch(
        self, coroutine: Coroutine[Any, Any, Any], requests: list[ReceivedRequest]
    ) -> None:
        returned, error = await loop.outcome_of(coroutine)
        if error is None and returned is not None:
            error = self._decoupled_returned()
        if error is not None:
            reason = (
                f"Failed to process the request(s) for model '{self._instance_name}', "
                f"message: {describe(error)}"
            )
            Logger.log_error(reason)
            for request in requests:
                request.get_response_sender()._fail(reason)


def _add_unusual(message: Message, request: ReceivedRequest, response: Any) -> None:
    if request._release_flags == RELEASE_RESCHEDULE:
        if response is not None:
            raise ContractError(
                "Expected a None object in the execute function return list for reschduled "
                f"request, found type '{type(response)}'."
            )
        request._mark_answered()
        records.add_head(message, flags=protocol.RESCHEDULE)
    elif response is None:
        request.get_response_sender()  # which ends the request if the model drops it
        records.add_head(message)
    elif isinstance(response, InferenceResponse):
        try:
            request.get_response_sender()._count_returned()
        except Exception as refusal:
            raise ContractError(str(refusal)) from None
        add_response(message, 0, 0, response, request._wanted)
    else:
        raise ContractError(
            "Expected an 'InferenceResponse' object in the execute function return list, found "
            f"type '{type(response)}'."
        )
