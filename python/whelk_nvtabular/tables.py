"""Builds the tables in which backends/nvtabular/lookup.c finds keys."""

from __future__ import annotations

from typing import Any

import numpy as np

from whelk_nvtabular import arrays
from whelk_nvtabular.arrays import Array
from whelk_nvtabular.columns import Column, as_real, as_whole
from whelk_nvtabular.errors import UnsupportedError
from whelk_nvtabular.plan import Plan

SLOT = np.dtype([("key", "<u8"), ("entry", "<u4")])
SLOTS_PER_KEY = 2
MAX_RANGE_PER_KEY = 6  # up to which an entry for every integer takes no more room than slots
TEXTS_AT_ONCE = 1 << 14


def _mix(values: Any) -> Any:
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)]:
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def _hash_texts(lengths: Array, text: Array) -> Array:
    """The sum of (byte + 1) * FACTOR ** (place + 1)."""
    powers = np.cumprod(np.full(lengths.max(initial=0), 0x9E3779B97F4A7C15, np.uint64))
    hashes = np.zeros(len(lengths), np.uint64)
    done = 0
    for first in range(0, len(lengths), TEXTS_AT_ONCE):
        sizes = lengths[first : first + TEXTS_AT_ONCE]
        ends = np.cumsum(sizes)
        terms = text[done : done + ends[-1]].astype(np.uint64) + np.uint64(1)
        terms *= powers[np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)]
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        hashes[first : first + TEXTS_AT_ONCE] = sums[ends] - sums[ends - sizes]
        done += int(ends[-1])
    return hashes


def _slots(keys: Array, rows: Array) -> tuple[Array, int]:
    """In the order of their homes, each key takes its home or else the next slot that is free."""
    home_count = SLOTS_PER_KEY * len(keys)
    half = np.uint64(32)
    ranks = np.arange(len(keys))
    homes = (_mix(keys) >> half) * np.uint64(home_count) >> half
    ordered = np.sort(homes << half | ranks.view(np.uint64))
    order = ordered.astype(np.uint32)
    places = np.maximum.accumulate((ordered >> half).view(np.int64) - ranks) + ranks
    slots = np.zeros(places.max(initial=0) + 1, SLOT)
    slots["key"][places] = keys[order]
    slots["entry"][places] = rows[order] + 1
    return slots, home_count


class Table:
    """The rows of an Arrow array of distinct keys, by key. A null is never found."""

    def __init__(self, plan: Plan, keys: Any) -> None:
        if len(keys) >= 2**31:
            raise UnsupportedError(f"it has {len(keys)} values; a plan's table holds under 2**31")
        self._plan = plan
        self._type = arrays.type_of(keys)
        self._texts: list[int] = []
        self._rows = rows = np.flatnonzero(arrays.valid(keys))
        if self._type == "BYTES":
            lengths, text = arrays.texts(keys)
            self._texts = [plan.texts(lengths, text)]
            self._hash("find_text", _hash_texts(lengths[rows], text))
        elif self._type.startswith("FP"):
            self._hash("find_whole", arrays.numbers(keys)[rows].astype(np.float64) + 0.0)
        else:
            self._place_integers(arrays.numbers(keys)[rows].astype(np.int64))

    def _hash(self, do: str, keys: Array) -> None:
        slots, self._z = _slots(keys.view(np.uint64), self._rows)
        self._do, self._table = do, self._plan.store(slots)

    def _place_integers(self, keys: Array) -> None:
        low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
        if high - low > MAX_RANGE_PER_KEY * len(keys):
            self._hash("find_whole", keys)
            return
        entries = np.zeros(high - low + 1, np.uint32)
        entries[keys - low] = self._rows + 1
        self._do, self._table, self._z = "find_in_range", self._plan.store(entries), low

    def _key(self, column: Column) -> int:
        plan = self._plan
        if (column.type == "BYTES") != (self._type == "BYTES"):
            raise UnsupportedError(f"it is {column.type}, but was fitted as {self._type}")
        if self._type.startswith("FP"):
            return plan.step("to_bits", as_real(plan, column, self._type).step)
        return column.step if self._type == "BYTES" else as_whole(plan, column).step

    def find(self, column: Column, first: int = 0, missing: int = -1) -> int:
        """A step that gives `first` plus each value's row, or else `missing`."""
        plan = self._plan
        if not len(self._rows):
            return plan.step("clip_whole", plan.step("is_null", column.step), x=missing, y=missing)
        of = [self._key(column), *self._texts]
        found = plan.step(self._do, *of, table=self._table, x=first, y=missing, z=self._z)
        # Among integers, a null has some value.
        nulls = column.nulls(plan) if self._type in [*arrays.INTEGERS, "BOOL"] else None
        return (
            found if nulls is None else plan.step("choose", nulls, found, plan.numbers([missing]))
        )
