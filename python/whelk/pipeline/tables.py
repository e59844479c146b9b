"""A table is a pandas DataFrame, or a dict of columns of equal length. pandas is never imported."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whelk.pipeline.errors import InputError

Array = NDArray[Any]
Table = Any


def row_count(table: Table) -> int:
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        return len(table)
    if not isinstance(table, Mapping):
        raise InputError(f"expected a DataFrame or a dict of columns, got {type(table).__name__}")
    lengths = {name: len(values) for name, values in table.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns differ in length: {lengths}")
    return next(iter(lengths.values()), 0)


def rows(table: Table, start: int, stop: int) -> Table:
    if isinstance(table, Mapping):
        return {name: values[start:stop] for name, values in table.items()}
    return table.iloc[start:stop]


def require(present: Iterable[Any], wanted: Iterable[Any], owner: str = "the table") -> None:
    names = list(present)
    wanted = list(wanted)
    missing = [name for name in wanted if name not in names]
    if missing:
        listed = ", ".join(map(repr, missing))
        raise InputError(f"{owner} has no column {listed}. Its columns are {names}")
    for name in wanted:
        if names.count(name) > 1:
            raise InputError(f"{owner} has {names.count(name)} columns named {name!r}")


def column(table: Table, name: Any) -> Array:
    """Where the type is `object`, pandas' own marks for a missing value have become None."""
    values = table[name]
    if hasattr(values, "isna"):
        array = np.asarray(values)
        return np.where(np.asarray(values.isna()), None, array) if array.dtype == object else array  # type: ignore[call-overload]
    if isinstance(values, np.ndarray):
        return values
    array = np.empty(len(values), object)  # NumPy would make text of a list with any text in it
    for index, value in enumerate(values):
        array[index] = value
    return array


def with_columns(table: Table, columns: Mapping[str, Array]) -> Table:
    """A table of the same kind. The given one is not changed."""
    return {**table, **columns} if isinstance(table, Mapping) else table.assign(**columns)


def set_rows(table: Table, name: Any, start: int, values: Array) -> None:
    """Replaces the column with one that has these values from `start`, in a type that holds all."""
    count = row_count(table)
    if len(values) == count:
        table[name] = values.copy()
        return
    if name in table:
        whole = column(table, name)
    else:
        whole = np.full(count, np.nan if values.dtype.kind == "f" else None)
    is_alike = whole.dtype.kind == values.dtype.kind
    whole = whole.astype(np.result_type(whole, values) if is_alike else object)
    whole[start : start + len(values)] = values
    table[name] = whole
