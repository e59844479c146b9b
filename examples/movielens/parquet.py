"""Writes nullable INT64 columns as a Parquet file: one row group, plain and uncompressed."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

MAGIC = b"PAR1"
PAGE_ROWS = 1 << 17
# Parquet's enumerations.
INT64, OPTIONAL, PLAIN, RLE, UNCOMPRESSED, DATA_PAGE = 2, 1, 0, 3, 0, 0


class Long(int):
    """Thrift's i64. A plain int is its i32."""


THRIFT_TYPES: dict[type, int] = {int: 5, Long: 6, str: 8, list: 9, dict: 12}


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _thrift(value: Any) -> bytes:
    """Thrift's compact form. A struct is a dict from its fields' numbers, which rise by 1 to 15."""
    if isinstance(value, int):
        return _varint(value << 1 ^ value >> 63)
    if isinstance(value, str):
        return _varint(len(value.encode())) + value.encode()
    if isinstance(value, list):
        kind, count = THRIFT_TYPES[type(value[0])], len(value)
        head = bytes([min(count, 15) << 4 | kind]) + (_varint(count) if count >= 15 else b"")
        return head + b"".join(map(_thrift, value))
    fields = (
        bytes([(number - before) << 4 | THRIFT_TYPES[type(field)]]) + _thrift(field)
        for before, (number, field) in zip([0, *value], value.items())
    )
    return b"".join(fields) + b"\0"


def _write_page(file: BinaryIO, values: NDArray[Any]) -> None:
    present = ~np.ma.getmaskarray(values)
    bits = np.packbits(present, bitorder="little").tobytes()
    levels = _varint(len(bits) << 1 | 1) + bits
    plain = np.asarray(values, "<i8")[present].tobytes()
    body = len(levels).to_bytes(4, "little") + levels + plain
    form = {1: len(values), 2: PLAIN, 3: RLE, 4: RLE}
    file.write(_thrift({1: DATA_PAGE, 2: len(body), 3: len(body), 5: form}) + body)


def _write_column(file: BinaryIO, name: str, values: NDArray[Any]) -> dict[int, Any]:
    """Returns its ColumnChunk."""
    start = Long(file.tell())
    for first in range(0, len(values), PAGE_ROWS):
        _write_page(file, values[first : first + PAGE_ROWS])
    size = Long(file.tell() - start)
    form = {1: INT64, 2: [PLAIN, RLE], 3: [name], 4: UNCOMPRESSED}
    return {2: start, 3: {**form, 5: Long(len(values)), 6: size, 7: size, 9: start}}


def write(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """The masked elements of a masked array become nulls."""
    (rows,) = {Long(len(values)) for values in columns.values()}
    schema: list[dict[int, Any]] = [{4: "schema", 5: len(columns)}]
    schema += [{1: INT64, 3: OPTIONAL, 4: name} for name in columns]
    with path.open("wb") as file:
        file.write(MAGIC)
        chunks = [_write_column(file, name, values) for name, values in columns.items()]
        group = {1: chunks, 2: Long(file.tell() - len(MAGIC)), 3: rows}
        footer = _thrift({1: 1, 2: schema, 3: rows, 4: [group]})
        file.write(footer + len(footer).to_bytes(4, "little") + MAGIC)
