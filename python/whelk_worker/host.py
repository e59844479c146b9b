"""Puts questions to the server, from any thread.

Each question that is open has a line of its own, so a slow answer holds up no other.
"""

from __future__ import annotations

import array
import os
import socket
from typing import NamedTuple

from whelk_worker import protocol, records
from whelk_worker.errors import TritonModelException
from whelk_worker.line import Line, LineClosedError, Message
from whelk_worker.tensor import Tensor, read_tensors

_MOST_IDLE_LINES = 64
_LONGEST_REFUSAL = 1024

is_forked = False

_door: socket.socket | None = None
_idle: list[Line] = []


class HostGoneError(TritonModelException):
    """There is no server to ask."""


class Answer(NamedTuple):
    id: int
    flags: int
    notes: records.Notes
    tensors: list[Tensor]


def attach(door_file: int) -> None:
    global _door
    os.set_inheritable(door_file, False)
    _door = socket.socket(fileno=door_file)
    _door.settimeout(None)


def enter_fork() -> None:
    """A forked child must not speak on its parent's lines. It knocks for its own."""
    global is_forked
    is_forked = True
    while _idle:
        _idle.pop().close()


def _knock() -> Line:
    """Needs no lock: each knock gets one reply, and any reply serves."""
    door = _door
    if door is None:
        raise HostGoneError("The server can be reached only from the model's own process.")
    files = array.array("i")
    try:
        door.send(b"\n", socket.MSG_NOSIGNAL)
        text, attached, _, _ = door.recvmsg(
            _LONGEST_REFUSAL, socket.CMSG_SPACE(2 * files.itemsize), socket.MSG_CMSG_CLOEXEC
        )
    except ConnectionError:
        raise LineClosedError from None
    if not text:
        raise LineClosedError
    for _, _, data in attached:
        files.frombytes(data)
    if len(files) == 2:
        return Line(*files)
    for file in files:
        os.close(file)
    raise TritonModelException(
        text.decode("utf-8", "replace").strip() or "The model has too many files open."
    )


def open_line() -> None:
    """So that the first thread to send is not overtaken while it waits for a line."""
    _idle.append(_knock())


def _converse(kind: int, question: Message) -> tuple[int, Answer]:
    try:
        line = _idle.pop()
    except IndexError:
        line = _knock()
    try:
        line.send(kind, question)
        outcome, count = line.receive()
        record = records.read_first(line, count)
        tensors, _ = read_tensors(line.memory, record.tensors_at, record.tensor_count)
    except BaseException:  # such as from a signal's handler: whose turn it is, is then unknown
        line.close()
        raise
    if len(_idle) < _MOST_IDLE_LINES:
        _idle.append(line)
    else:
        line.close()
    return outcome, Answer(record.id, record.flags, record.notes, tensors)


def ask(kind: int, question: Message, on_failure: str = "") -> Answer:
    """Waits for the answer. A refusal is raised, with on_failure before its reason."""
    try:
        outcome, answer = _converse(kind, question)
    except LineClosedError:
        raise HostGoneError(f"{on_failure}The model has been unloaded.") from None
    if outcome != protocol.DONE:
        raise TritonModelException(on_failure + answer.notes["error"])
    return answer


def tell(kind: int, question: Message) -> None:
    """As ask(), to give back what the server will drop in any case when the worker ends."""
    if is_forked:  # it may be a copy of what the parent still uses
        return
    try:
        ask(kind, question)
    except HostGoneError:
        return
