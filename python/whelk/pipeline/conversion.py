"""Gives an array the type of a model's input."""

from __future__ import annotations

from typing import Any

import numpy as np

from whelk.pipeline.errors import InputError
from whelk.pipeline.tables import Array


def _changed_integers(values: Array, converted: Array) -> Array:
    if converted.dtype.kind == "f":
        # The way back is undefined beyond the integers' range, so that is tested first.
        wide, limits = converted.astype(np.float64), np.iinfo(values.dtype)
        is_beyond = (wide < limits.min) | (wide >= float(limits.max + 1))
        is_changed = is_beyond | (np.where(is_beyond, 0, wide).astype(values.dtype) != values)
    else:
        is_changed = (converted.astype(values.dtype) != values) | ((converted < 0) != (values < 0))
    changed: Array = values[is_changed]
    return changed


def convert(values: Array, dtype: np.dtype[Any], force: bool, what: str) -> Array:
    """Integers are judged by their values, and floating-point numbers by their type."""
    if values.dtype == dtype:
        return values
    if dtype.kind == "O" and values.dtype.kind in "SU":
        return values.astype(object)
    if dtype.kind == "O" or values.dtype.kind not in "biuf":
        wanted = "text" if dtype.kind == "O" else dtype
        raise InputError(f"{what}: expected {wanted}, got {values.dtype}, which has no conversion")
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
    if force or values.dtype.kind == "b":
        return converted
    if values.dtype.kind == "f":
        if np.can_cast(values.dtype, dtype):
            return converted
        loss = "can change values"
    else:
        changed = _changed_integers(values, converted)
        if not changed.size:
            return converted
        loss = f"would change {changed[0]}"
    raise InputError(
        f"{what}: converting {values.dtype} to {dtype} {loss}. "
        "Pass force_convert_inputs=True to convert all the same"
    )
