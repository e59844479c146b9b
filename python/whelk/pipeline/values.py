"""Reads a column's cells as numbers, times or categories, in whichever type they arrive."""

from __future__ import annotations

import contextlib
import datetime
import itertools
import math
import unicodedata
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np

from whelk.pipeline.tables import Array

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "nat", "null", "none"])
# A spreadsheet writes its own language's words.
_TRUTHS = {
    **dict.fromkeys(["true", "wahr", "vrai", "verdadero", "vero", "waar", "yes", "y", "t"], True),
    **dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar", "no", "n", "f"], False),
}
# Beside ISO 8601, the forms in which the day cannot be taken for the month.
_DAYS = ("%d.%m.%Y", "%Y/%m/%d", "%Y-%m-%d", "%d %b %Y", "%d-%b-%Y")
_CLOCKS = (" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", "")


class BadCell(Exception):
    def __init__(self, row: int, expected: str, value: object) -> None:
        super().__init__(f"expected {expected}, got {value!r}")
        self.row = row


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in MISSING
    return value is None or value != value


def _each(values: Array, read: Callable[[Any], Any], expected: str) -> list[Any]:
    results = []
    for row, value in enumerate(values.tolist()):
        try:
            results.append(None if is_missing(value) else read(value))
        except (TypeError, ValueError, OverflowError):
            raise BadCell(row, expected, value) from None
    return results


def numbers(values: Array) -> Array:
    """float64, with NaN for what is missing."""
    if values.dtype.kind in "biufO":
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return values.astype(np.float64)
    elif values.dtype.kind not in "SU" and values.size:
        raise BadCell(0, "a number", values[0])
    return np.array(_each(values, float, "a number"), np.float64)


def _parse_time(text: str) -> datetime.datetime:
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    for day, clock in itertools.product(_DAYS, _CLOCKS):
        with contextlib.suppress(ValueError):
            return datetime.datetime.strptime(text, day + clock)
    raise ValueError


def _time(value: object) -> np.datetime64:
    if isinstance(value, str):
        value = _parse_time(value.strip())
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    if isinstance(value, np.datetime64):
        return value
    if not isinstance(value, datetime.date):
        raise TypeError
    return np.datetime64(value, "us")


def times(values: Array, form: str = "") -> Array:
    """datetime64[us], with NaT for what is missing. `form` is strptime's. A zone becomes UTC."""
    if form:
        read = datetime.datetime.strptime
        cells = _each(values, lambda text: _time(read(text.strip(), form)), f"a time as {form!r}")
        return np.array(cells, "M8[us]")
    if values.dtype.kind == "M":
        return values.astype("M8[us]")
    expected = "a time such as 2024-03-01 17:30:00 (read_events has time_formats for others)"
    return np.array(_each(values, _time, expected), "M8[us]")


def _meaning(text: str) -> bool | int | float | None:
    word = text.strip().lower()
    if word in _TRUTHS:
        return _TRUTHS[word]
    with contextlib.suppress(ValueError):
        return int(word)
    with contextlib.suppress(ValueError):
        number = float(word.replace(",", "."))
        return number if math.isfinite(number) else None
    return None


def _spelling(text: str) -> str:
    text = text.strip()
    return text.lower() if text.lower() in ("true", "false") else unicodedata.normalize("NFC", text)


class Codes:
    """Finds each value's place among categories.

    A file loses types, so the text "22" is the category 22, and the number 22 the category "22".
    Failing an exact match, text matches text but for spaces around it, Unicode's composition, the
    case of "true" and "false", and the leading zeros that a spreadsheet drops from "007".
    """

    UNKNOWN = -1

    def __init__(self, categories: Sequence[object]) -> None:
        self._exact = {category: code for code, category in enumerate(categories)}
        texts = {text: code for text, code in self._exact.items() if isinstance(text, str)}
        self._meant = {_meaning(text): code for text, code in reversed(list(texts.items()))}
        self._meant.pop(None, None)
        spellings = {_spelling(text): code for text, code in reversed(list(texts.items()))}
        digits = {text.lstrip("0") or "0": c for text, c in spellings.items() if text.isdigit()}
        self._spellings = {**digits, **spellings}
        self._has_others = len(texts) < len(self._exact)

    def __call__(self, values: Array) -> Array:
        cells = values.tolist()
        try:
            found = map(self._exact.get, cells, itertools.repeat(self.UNKNOWN))
            codes = np.fromiter(found, np.intp, len(cells))
        except TypeError:
            row = next(row for row, cell in enumerate(cells) if type(cell).__hash__ is None)
            raise BadCell(row, "one value", cells[row]) from None
        for row in np.flatnonzero(codes == self.UNKNOWN).tolist():
            codes[row] = self._by_meaning(cells[row])
        return codes

    def _by_meaning(self, value: Any) -> int:
        if not isinstance(value, str):
            return self._meant.get(value, self.UNKNOWN)
        if self._has_others and _meaning(value) in self._exact:
            return self._exact[_meaning(value)]
        return self._spellings.get(_spelling(value), self.UNKNOWN)
