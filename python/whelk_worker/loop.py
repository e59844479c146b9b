"""The event loop of a model's coroutines. It has a thread, so its tasks go on between batches."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, Callable, Coroutine

if TYPE_CHECKING:
    import asyncio
    from concurrent.futures import Future

# Hears of an exception in a task or a callback that nobody awaits.
on_stray: Callable[[BaseException], None] | None = None

_loop: asyncio.AbstractEventLoop | None = None
_lock = threading.Lock()


def _handle(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if on_stray and "exception" in context:
        on_stray(context["exception"])
    else:
        loop.default_exception_handler(context)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    import asyncio

    asyncio.set_event_loop(loop)
    while not loop.is_closed():
        try:
            loop.run_forever()
        except (SystemExit, KeyboardInterrupt):  # the task that raised it reports it
            continue


def start(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    import asyncio  # which takes longer than all else that a worker imports, but NumPy

    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            _loop.set_exception_handler(_handle)
            threading.Thread(None, _keep_running, "whelk-loop", (_loop,), daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, _loop)


async def outcome_of(coroutine: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    """Its result, or what it raised, with a traceback that has only the model's frames."""
    try:
        return await coroutine, None
    except BaseException as error:
        return None, error


def finish(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Waits for its result."""
    result, error = start(outcome_of(coroutine)).result()
    if error is None:
        return result
    try:
        raise error
    finally:
        del error  # or this frame and the exception would keep each other, and the requests
