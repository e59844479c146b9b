"""Keeps what a stream has read ahead and not delivered, for the next stream of the same source."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from whelk.pipeline.errors import InputError


class _Raised(NamedTuple):
    """The source's own error, which takes its turn among the items."""

    error: BaseException


class _Backlog:
    """It must not refer to its source, whose end is also its own."""

    def __init__(self) -> None:
        self.items: deque[Any] = deque()
        self.lock = threading.RLock()  # guards the items; the garbage collector can end a stream
        self.reading = threading.Lock()  # held for as long as the source takes


_backlogs: weakref.WeakKeyDictionary[Iterator[Any], _Backlog] = weakref.WeakKeyDictionary()


class ReadAhead:
    """One stream's view of a source. One thread iterates, and another reports the deliveries."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._source, self._backlog = iter(source), _Backlog()
        with contextlib.suppress(TypeError):  # the built-in iterators have no weak references
            self._backlog = _backlogs.setdefault(self._source, self._backlog)
        self._undelivered: deque[Any] = deque()
        self._is_closed = False

    def __iter__(self) -> Iterator[Any]:
        while True:
            with self._backlog.lock:
                if self._is_closed:
                    return
                taken = [self._backlog.items.popleft()] if self._backlog.items else []
                self._undelivered += taken
            if not taken and not self._read():
                return
            for item in taken:
                if isinstance(item, _Raised):
                    raise item.error
                yield item

    def _read(self) -> bool:
        """False at the end. A stream that was left may still be waiting here for its next item."""
        with self._backlog.reading:
            if not self._backlog.items and not self._is_closed:
                try:
                    item = next(self._source)
                except StopIteration:
                    return False
                except BaseException as error:
                    item = _Raised(error)
                with self._backlog.lock:
                    self._backlog.items.append(item)
        return True

    def delivered(self) -> None:
        """The oldest item has had its result."""
        self._undelivered.popleft()

    def failed(self, error: BaseException) -> None:
        """The oldest item has had an error. It is kept only if another try could succeed."""
        if self._undelivered:
            item = self._undelivered[0]
            if isinstance(error, InputError) or (isinstance(item, _Raised) and item.error is error):
                self.delivered()

    def close(self) -> None:
        with self._backlog.lock:
            self._is_closed = True
            self._source = iter(())  # a kept error's traceback refers to this object
            self._backlog.items.extendleft(reversed(self._undelivered))
            self._undelivered.clear()
