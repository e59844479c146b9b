"""Reports an exception that ends a thread or a task of the model's, where no caller can catch it.

The senders that it came through remember it. If one is then dropped before its final flag, its
request fails with the exception, and does not look complete.
"""

from __future__ import annotations

import functools
import threading
import traceback
from typing import Any, Iterator

from whelk_worker import loop
from whelk_worker.errors import describe
from whelk_worker.logger import Logger
from whelk_worker.request import ReceivedRequest
from whelk_worker.sender import InferenceResponseSender


def _senders_in(error: BaseException) -> Iterator[InferenceResponseSender]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for local in list(frame.f_locals.values()):
            for value in local if type(local) in (list, tuple) else (local,):
                if type(value) is InferenceResponseSender:
                    yield value
                elif type(value) is ReceivedRequest and value._sender:
                    yield value._sender


def _report(instance_name: str, error: BaseException) -> None:
    reason = f"A thread or task of model '{instance_name}' failed: {describe(error)}"
    for sender in _senders_in(error):
        sender._mishap = reason
    Logger.log_error(reason)


def watch(instance_name: str) -> None:
    def on_thread_end(ending: Any) -> None:
        if ending.exc_value is not None and not isinstance(ending.exc_value, SystemExit):
            _report(instance_name, ending.exc_value)

    # The model may have set its own hook.
    if getattr(threading.excepthook, "__module__", None) in ("_thread", "threading"):
        threading.excepthook = on_thread_end
    loop.on_stray = functools.partial(_report, instance_name)
