"""Reads a caller's pipe so that the caller can close it at any time.

A buffered file is locked while a thread waits in it. With a stage's thread waiting in an idle pipe,
close() would hang, and the interpreter would abort at its exit if the pipe is sys.stdin.
"""

from __future__ import annotations

import io
import os
from typing import Any


def is_buffered_pipe(file: object) -> bool:
    """Or a terminal, or anything else that can keep a reader waiting."""
    if not isinstance(file, io.BufferedReader):
        return False
    return isinstance(file.raw, io.FileIO) and not file.seekable()


class Unbuffered(io.RawIOBase):
    """Gives what the file's buffer holds, and then reads past the buffer."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self.name = file, file.name
        was_blocking = os.get_blocking(file.fileno())
        os.set_blocking(file.fileno(), False)
        try:
            self._held = file.read1(len(file.peek()))
        finally:
            os.set_blocking(file.fileno(), was_blocking)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if not self._held:
            return self._file.raw.readinto(buffer)
        size = min(len(buffer), len(self._held))
        buffer[:size], self._held = self._held[:size], self._held[size:]
        return size
