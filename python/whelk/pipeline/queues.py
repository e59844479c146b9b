"""A queue whose end can be announced."""

from __future__ import annotations

import queue
import threading
from collections import deque
from typing import Callable, Generic, TypeVar

T = TypeVar("T")


class Closed(Exception):
    """The queue takes nothing more, or has nothing more to give."""


class ProducerConsumerQueue(Generic[T]):
    """Has queue.Queue's methods, and close(). A `maxsize` of 0 is no bound."""

    def __init__(self, maxsize: int = 0) -> None:
        self.maxsize = maxsize
        self._changed = threading.Condition()  # guards the rest
        self._items: deque[T] = deque()
        self._unfinished = 0
        self._is_closed = False

    def put(self, item: T, block: bool = True, timeout: float | None = None) -> None:
        with self._changed:
            if not self._wait(lambda: not self.full(), block, timeout):
                raise queue.Full
            if self._is_closed:
                raise Closed
            self._items.append(item)
            self._unfinished += 1
            self._changed.notify_all()

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """A closed queue still gives what it holds."""
        with self._changed:
            if not self._wait(lambda: not self.empty(), block, timeout):
                raise queue.Empty
            if not self._items:
                raise Closed
            self._changed.notify_all()
            return self._items.popleft()

    def put_nowait(self, item: T) -> None:
        self.put(item, block=False)

    def get_nowait(self) -> T:
        return self.get(block=False)

    def task_done(self) -> None:
        with self._changed:
            if not self._unfinished:
                raise ValueError("task_done() was called more often than put()")
            self._unfinished -= 1
            self._changed.notify_all()

    def join(self) -> None:
        """Waits until the queue is closed and each item has had its task_done()."""
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed and not self._unfinished)

    def close(self) -> None:
        """Wakes all who wait."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def is_closed(self) -> bool:
        return self._is_closed

    def qsize(self) -> int:
        return len(self._items)

    def empty(self) -> bool:
        return not self._items

    def full(self) -> bool:
        return 0 < self.maxsize <= len(self._items)

    def _wait(self, is_ready: Callable[[], bool], block: bool, timeout: float | None) -> bool:
        if timeout is not None and timeout < 0:
            raise ValueError(f"timeout: expected at least 0, got {timeout}")
        return self._changed.wait_for(
            lambda: self._is_closed or is_ready(), timeout if block else 0
        )
