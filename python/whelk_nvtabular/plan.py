"""A plan under construction, and its file. backends/nvtabular/ reads it and defines each step."""

from __future__ import annotations

import json
import struct
import zlib
from typing import Any, BinaryIO

import numpy as np

from whelk_nvtabular.arrays import Array

VERSION = 1
MAGIC = b"WHELKNVT"
HEADER = struct.Struct("<8sII16sQQ")  # then: version, checksum, key, the program's offset, size
ALIGNMENT = 16
FLAT, ROWS, PACKED = range(3)


def _as_integer(number: Any) -> int:
    """A float travels as its bits, since JSON has no infinity."""
    if isinstance(number, float):
        return int(struct.unpack("<q", struct.pack("<d", number))[0])
    return int(number)


class Plan:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.notes: list[str] = []
        self.self_contained = True
        self._steps: list[dict[str, Any]] = []
        self._outputs: list[dict[str, Any]] = []
        self._blobs: list[Any] = []
        self._size = HEADER.size

    def note(self, warning: str) -> None:
        if warning not in self.notes:
            self.notes.append(warning)

    def store(self, array: Array) -> list[int]:
        """Returns the array's place in the file."""
        data = np.ascontiguousarray(array).view(np.uint8)
        place = [self._size, len(data)]
        padding = bytes(-len(data) % ALIGNMENT)
        self._blobs += [data, padding]
        self._size += len(data) + len(padding)
        return place

    def step(self, do: str, *of: int, type: str = "INT64", **settings: Any) -> int:
        """Returns the number by which later steps name this one's column."""
        for key in settings.keys() & {"x", "y", "z"}:
            settings[key] = _as_integer(settings[key])
        self._steps.append({"do": do, "of": of, "type": type, **settings})
        return len(self._steps) - 1

    def numbers(self, values: Any) -> int:
        """A constant column."""
        array = np.asarray(values)
        if array.dtype.kind == "f":
            return self.step("constant", type="FP64", table=self.store(array.astype(np.float64)))
        return self.step("constant", table=self.store(array.astype(np.int64)))

    def offsets(self, lengths: Array) -> int:
        offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        return self.step("constant", x=1, table=self.store(offsets))

    def texts(self, lengths: Array, text: Array) -> int:
        """A length of -1 is a null."""
        table = self.store(lengths.astype(np.int32))
        return self.step("constant", type="BYTES", table=table, text=self.store(text))

    def output(self, name: str, type: str, layout: int, steps: list[int]) -> None:
        self._outputs.append({"name": name, "type": type, "layout": layout, "of": steps})

    def write(self, file: BinaryIO, key: int) -> None:
        program = {
            "origin": self.origin,
            "notes": self.notes,
            "self_contained": self.self_contained,
            "steps": self._steps,
            "outputs": sorted(self._outputs, key=lambda output: output["name"]),
        }
        parts = [*self._blobs, json.dumps(program).encode()]
        checksum = 0
        for part in parts:
            checksum = zlib.crc32(part, checksum)
        size = self._size + len(parts[-1])
        file.write(
            HEADER.pack(MAGIC, VERSION, checksum, key.to_bytes(16, "little"), self._size, size)
        )
        file.writelines(parts)
