"""Reads a CSV file's numbers, with either decimal mark and with thousands separators."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

import numpy as np

from whelk.pipeline.tables import Array
from whelk.pipeline.values import BadCell, is_missing

_MINUS = {0x2212: "-"}
_SPACERS = " '\u00a0\u202f\u2019"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:{grouped}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")


_NUMBERS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans(mark, ".", other + _SPACERS) for mark, other in ((".", ","), (",", "."))
}


def _readings(cell: str, marks: Iterable[str]) -> dict[str, float]:
    """What the cell means under each decimal mark that it can have."""
    text, readings = cell.strip().translate(_MINUS), {}
    for mark in marks:
        if _NUMBERS[mark].fullmatch(text) or text.lstrip("+-").lower() in ("inf", "infinity"):
            with contextlib.suppress(ValueError):
                readings[mark] = float(text.translate(_TO_PYTHON[mark]))
    return readings


class Decimals:
    """The first number that can have only one decimal mark settles it for the file."""

    def __init__(self, mark: str | None, delimiter: str) -> None:
        self._mark, self._delimiter = mark, delimiter

    def learn(self, cells: Iterable[str]) -> None:
        for cell in () if self._mark else cells:
            if "." in cell or "," in cell:
                readings = _readings(cell, ".,")
                if len(readings) == 1:
                    (self._mark,) = readings
                    return

    def read(self, column: Array) -> Array:
        cells = column.tolist()
        joined = "".join(cells)
        is_plain = "." not in joined or self._mark == "."
        if is_plain and "_" not in joined:
            with contextlib.suppress(ValueError):
                return np.fromiter(map(float, cells), np.float64, len(cells))
        return np.array([self._one(row, cell) for row, cell in enumerate(cells)], np.float64)

    def _one(self, row: int, cell: str) -> float:
        if is_missing(cell):
            return np.nan
        readings = _readings(cell, self._mark or ".,")
        if not readings:
            mark = f" with the decimal mark {self._mark!r}" if self._mark else ""
            raise BadCell(row, f"a number{mark}", cell)
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if self._delimiter == "," and "," not in cell:
            return readings["."]
        raise BadCell(row, "decimal='.' or decimal=',' to say what this number is", cell)
