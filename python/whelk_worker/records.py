"""The form of a record, apart from its tensors. backends/python/host/record.h describes it."""

from __future__ import annotations

import json
import struct
from typing import Any, Dict, Iterable, NamedTuple

from whelk_worker.line import START, Line, Message

Notes = Dict[str, Any]

HEAD = struct.Struct("<QIIII")  # id, flags, tensors, size of names, size of notes


class Record(NamedTuple):
    id: int
    flags: int
    names: list[str]
    notes: Notes
    tensor_count: int
    tensors_at: int


def decode_names(data: bytes) -> list[str]:
    return data.decode("utf-8", "surrogateescape").split("\0")[:-1]


def encode_name(name: str) -> bytes:
    if "\0" in name:
        raise ValueError(f"the name {name!r} has a NUL character")
    return name.encode("utf-8", "surrogateescape") + b"\0"


def decode_notes(data: bytes) -> Notes:
    notes: Notes = json.loads(data.decode("utf-8", "replace")) if data else {}
    return notes


def encode_notes(notes: Notes | None) -> bytes:
    return json.dumps(notes, ensure_ascii=False).encode("utf-8", "replace") if notes else b""


def read_first(line: Line, count: int) -> Record:
    """The first record of the message that was just received; an empty one if it has none."""
    if not count:
        return Record(0, 0, [], {}, 0, START)
    memory = line.memory
    number, flags, tensor_count, names_size, notes_size = HEAD.unpack_from(memory, START)
    names_at = START + HEAD.size
    notes_at = names_at + names_size
    tensors_at = notes_at + notes_size
    names = decode_names(memory[names_at:notes_at])
    notes = decode_notes(memory[notes_at:tensors_at])
    return Record(number, flags, names, notes, tensor_count, tensors_at)


def add_head(
    message: Message,
    number: int = 0,
    flags: int = 0,
    notes: Notes | None = None,
    names: Iterable[str] = (),
    tensor_count: int = 0,
) -> None:
    """Starts a record. Exactly tensor_count tensors must follow."""
    packed_names = b"".join(map(encode_name, names)) if names else b""
    packed_notes = encode_notes(notes)
    head = HEAD.pack(number, flags, tensor_count, len(packed_names), len(packed_notes))
    part = head + packed_names + packed_notes
    message.parts.append(part)
    message.length += len(part)
    message.count += 1


def message_of(number: int = 0, flags: int = 0, notes: Notes | None = None) -> Message:
    """A message of one record without tensors."""
    message = Message()
    add_head(message, number, flags, notes)
    return message
