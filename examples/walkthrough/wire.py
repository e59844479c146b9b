"""Encodes the fields of protobuf messages. A message is its fields, one after another."""

from __future__ import annotations

VARINT, LENGTH, FIXED32 = 0, 2, 5


def varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def tag(field: int, wire: int) -> bytes:
    return varint(field << 3 | wire)


def integer(field: int, number: int) -> bytes:
    return tag(field, VARINT) + varint(number)


def nested(field: int, content: bytes | str) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return tag(field, LENGTH) + varint(len(data)) + data
