"""The worker's end of a line: a message lies in shared memory, and a socket says that it is there.

backends/python/host/line.h is the other end. The two take turns.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import socket
import struct
from typing import Any

START = 8  # of a message. The memory's first byte says that the message has been taken.
_BELL = struct.Struct("<IIQ")  # kind, records, length


class LineClosedError(Exception):
    """The server has gone, or is done with this worker."""


class Message:
    """Records on their way out. The parts are contiguous buffers, not copied until sent."""

    __slots__ = ("count", "length", "parts")

    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.length = 0
        self.count = 0


class Line:
    """Owns both files. One thread uses it at a time."""

    def __init__(self, socket_file: int, memory_file: int) -> None:
        os.set_inheritable(socket_file, False)
        os.set_inheritable(memory_file, False)
        self._socket = socket.socket(fileno=socket_file)
        self._socket.settimeout(None)  # whatever default the model has set
        self._memory_file = memory_file
        self.memory = mmap.mmap(memory_file, 0)

    def close(self) -> None:
        self._socket.close()
        os.close(self._memory_file)
        with contextlib.suppress(BufferError):
            self.memory.close()

    def is_closed(self) -> bool:
        """As the worker's own lines are in a process that the model has forked."""
        return self._socket.fileno() < 0

    def reserve(self, length: int) -> None:
        """Makes room for a message, or raises OSError."""
        if START + length <= len(self.memory):
            return
        # The memory is sealed against shrinking, and the server may have grown it further.
        with contextlib.suppress(PermissionError):
            os.ftruncate(self._memory_file, 1 << (START + length - 1).bit_length())
        self.memory = mmap.mmap(self._memory_file, 0)

    def write(self, message: Message) -> None:
        if START + message.length > len(self.memory):
            self.reserve(message.length)
        self.memory.seek(START)
        write = self.memory.write
        for part in message.parts:
            write(part)

    def ring(self, kind: int, count: int, length: int) -> None:
        """Hands over what was written."""
        try:
            self._socket.send(_BELL.pack(kind, count, length), socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise LineClosedError from None

    def send(self, kind: int, message: Message) -> None:
        self.write(message)
        self.ring(kind, message.count, message.length)

    def receive(self) -> tuple[int, int]:
        """Waits for a message, which then lies at START. Returns its kind and count of records."""
        try:
            bell = self._socket.recv(_BELL.size)
        except ConnectionError:
            raise LineClosedError from None
        if not bell:
            raise LineClosedError
        self.memory[0] = 1
        kind, count, length = _BELL.unpack(bell)
        if START + length > len(self.memory):
            self.memory = mmap.mmap(self._memory_file, 0)
        return kind, count
