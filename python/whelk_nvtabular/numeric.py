"""The operators on numbers. Each takes a column's name, and replaces the column."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from whelk_nvtabular import rebuild
from whelk_nvtabular.arrays import DTYPES
from whelk_nvtabular.columns import Column, as_real, cast
from whelk_nvtabular.errors import DamagedError, UnsupportedError
from whelk_nvtabular.task import Task


def _fitted(task: Task, key: str, name: str) -> float:
    if name not in task.op[key]:
        raise DamagedError(f"it has no fitted {key}")
    value = task.setting(key, name)
    return math.nan if value is None else float(value)


def _holds(column: Column, value: Any) -> bool:
    """Whether a column of integers can hold a number."""
    if column.type in ("BOOL", "UINT64") or not math.isfinite(value) or value != int(value):
        return False
    limits = np.iinfo(DTYPES[column.type])
    return bool(limits.min <= value <= limits.max)


def _rounded(column: Column, value: Any) -> float:
    return float(np.array(value, np.float64).astype(DTYPES[column.type]))


def _real(task: Task, column: Column) -> Column:
    return column if column.is_real else as_real(task.plan, column)


def _filled(task: Task, column: Column, nulls: int, value: Any) -> Column:
    plan = task.plan
    if isinstance(value, str) != (column.type == "BYTES"):
        raise UnsupportedError(f"it fills a column of {column.type} with {value!r}")
    if isinstance(value, str):
        text = np.frombuffer(value.encode(), np.uint8)
        constant = plan.texts(np.array([len(text)]), text)
    elif not column.is_real and _holds(column, value):
        constant = plan.numbers([int(value)])
    else:
        column = _real(task, column)
        constant = plan.numbers([_rounded(column, value)])
    return column.becomes(plan.step("choose", nulls, column.step, constant), column.type)


def _fill(task: Task, name: str, value: Any) -> None:
    plan, column = task.plan, task.columns[name]
    if column.offsets is not None:
        raise UnsupportedError("it is a list")
    nulls = column.nulls(plan)
    if nulls is not None:
        task.columns[name] = _filled(task, column, nulls, value)
    if task.op.get("add_binary_cols"):
        if nulls is None:
            nulls = plan.step("clip_whole", plan.step("is_null", column.step), x=0, y=0)
        task.columns[f"{name}_filled"] = column.becomes(nulls, "BOOL")


def fill_missing(task: Task, name: str) -> None:
    value = task.setting("fill_val", name)
    _fill(task, name, math.nan if value is None else value)


def fill_median(task: Task, name: str) -> None:
    _fill(task, name, _fitted(task, "medians", name))


def clip(task: Task, name: str) -> None:
    plan, column = task.plan, task.columns[name]
    if column.offsets is not None or column.type == "BYTES":
        raise UnsupportedError("it does not hold one number in each row")
    low, high = task.setting("min_value", name), task.setting("max_value", name)
    if not column.is_real and all(each is None or _holds(column, each) for each in (low, high)):
        low, high = -(2**63) if low is None else int(low), 2**63 - 1 if high is None else int(high)
        task.columns[name] = replace(
            column, step=plan.step("clip_whole", column.step, x=low, y=high)
        )
        return
    column = _real(task, column)
    low = _rounded(column, -math.inf if low is None else low)
    high = _rounded(column, math.inf if high is None else high)
    task.columns[name] = replace(column, step=plan.step("clip_real", column.step, x=low, y=high))


def log(task: Task, name: str) -> None:
    column = as_real(task.plan, task.columns[name], "FP32")
    task.columns[name] = replace(column, step=task.plan.step("log_of_next", column.step))


def _rescale(task: Task, name: str, do: str, **settings: float) -> None:
    """It is done in the column's own precision. Releases with out_dtype default to FP64."""
    column = _real(task, task.columns[name])
    step = task.plan.step(do, column.step, type=column.type, **settings)
    wanted = rebuild.type_name(task.op.get("out_dtype", "float32") or "float64")
    task.columns[name] = cast(task.plan, column.becomes(step, column.type), wanted)


def normalize(task: Task, name: str) -> None:
    deviation = _fitted(task, "stds", name)
    mean = _fitted(task, "means", name)
    _rescale(task, name, "scale", x=mean, y=deviation if deviation > 0 else 1.0)


def normalize_range(task: Task, name: str) -> None:
    low, high = _fitted(task, "mins", name), _fitted(task, "maxs", name)
    if high - low > 0:
        _rescale(task, name, "scale", x=low, y=high - low)
    elif high - low == 0:
        _rescale(task, name, "by_double")
    else:
        raise DamagedError(f"its fitted range is from {low} to {high}")
