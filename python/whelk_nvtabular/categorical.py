"""Categorify and HashBucket. Each takes a column's name, and replaces the column."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from whelk_nvtabular import arrays, rebuild
from whelk_nvtabular.columns import Column, cast
from whelk_nvtabular.errors import DamagedError, UnsupportedError
from whelk_nvtabular.tables import Table
from whelk_nvtabular.task import Task
from whelk_nvtabular.workflow import read_parquet

FIRST_UNSIGNED_CUDF = (22, 6)
NULL_CODE, FIRST_UNKNOWN_CODE = 1, 2  # from 23.06 on


def _bucket(task: Task, column: Column, count: int) -> int:
    plan, cudf = task.plan, task.workflow.cudf_version
    if not 0 < count < 2**63:
        raise DamagedError(f"it has {count} buckets")
    if column.gaps is not None:
        raise UnsupportedError("it hashes integers that a join may leave null")
    if cudf:
        is_signed = cudf < FIRST_UNSIGNED_CUDF
        return plan.step("hash_as_cudf", column.step, type=column.type, x=count, y=is_signed)
    if column.offsets is not None:
        raise UnsupportedError("it hashes a list, which NVTabular does only on a GPU")
    plan.note(
        "the workflow was fitted without a GPU, where NVTabular's hash depends on a value's row."
        " So does the plan's: a value's bucket varies with its place in a request"
    )
    return plan.step("hash_as_pandas", column.step, type=column.type, x=count)


def hash_bucket(task: Task, name: str) -> None:
    count, column = task.setting("num_buckets", name), task.columns[name]
    if count is not None:
        result = column.becomes(_bucket(task, column, count), "INT64", count)
        task.columns[name] = cast(task.plan, result, "INT32" if count <= 2**31 else "INT64")


def _first_label(table: Any) -> int:
    """A category's code is its label in pandas' index."""
    notes = json.loads((table.schema.metadata or {}).get(b"pandas", "{}"))
    index = next(iter(notes.get("index_columns", [])), {"start": 0, "step": 1})
    if isinstance(index, dict):
        first, is_in_order = index["start"], index["step"] == 1
    else:
        labels = arrays.numbers(arrays.whole(table[index]))
        first, is_in_order = (labels[0] if len(labels) else 0), (np.diff(labels) == 1).all()
    if not is_in_order:
        raise UnsupportedError("its categories are not numbered one after another")
    return int(first)


class _Vocabulary:
    def __init__(self, task: Task, path: str, stored_as: str) -> None:
        table = read_parquet(path, [stored_as])
        keys = arrays.whole(table[stored_as])
        self.size = len(keys)
        self.first = _first_label(table)
        self.null_row = next(iter(np.flatnonzero(~arrays.valid(keys))), None)
        self.table = Table(task.plan, keys)


def _vocabulary(task: Task, stored_as: str) -> _Vocabulary:
    if stored_as not in task.op["categories"]:
        raise DamagedError("it has no fitted categories")
    path = task.locate(task.op["categories"][stored_as], task.op["out_path"])
    if path not in task.tables:
        task.tables[path] = _Vocabulary(task, path, stored_as)
    result: _Vocabulary = task.tables[path]
    return result


def _encode(
    task: Task,
    column: Column,
    table: Table,
    first: int,
    unknown: int,
    buckets: int,
    null: int | None,
) -> int:
    """Known values count from `first`, and unknown ones are spread from `unknown` on."""
    plan = task.plan
    codes = table.find(column, first, -1 if buckets else unknown)
    if buckets:
        spread = plan.step("shift", _bucket(task, column, buckets), x=unknown)
        codes = plan.step("choose", plan.step("is_null", codes), codes, spread)
    nulls = None if null is None or (null == unknown and not buckets) else column.nulls(plan)
    return codes if nulls is None else plan.step("choose", nulls, codes, plan.numbers([null]))


def _encode_old(task: Task, name: str, stored_as: str, buckets: int) -> tuple[int, int]:
    """Returns the codes, and how many there can be."""
    column, start = task.columns[name], rebuild.scalar(task.op.get("start_index", 0))
    if buckets and not task.setting("freq_threshold", name) and not task.op.get("max_size"):
        return task.plan.step("shift", _bucket(task, column, buckets), x=start), start + buckets
    known = _vocabulary(task, stored_as)
    first = start + known.first
    null = None if known.null_row is None else first + int(known.null_row)
    unknown = first + known.size if buckets else start
    codes = _encode(task, column, known.table, first, unknown, buckets, null)
    return codes, start + known.size + buckets


def _encode_new(task: Task, name: str, stored_as: str, buckets: int) -> tuple[int, int]:
    column, known = task.columns[name], _vocabulary(task, stored_as)
    reserved = FIRST_UNKNOWN_CODE + (buckets or 1)
    first = known.first if known.first >= reserved else known.first + reserved
    null = first if task.op.get("single_table") else NULL_CODE
    is_list = column.offsets is not None  # a null in a list is only unknown
    codes = _encode(task, column, known.table, first, null + 1, buckets, None if is_list else null)
    return codes, reserved + known.size


def categorify(task: Task, name: str) -> None:
    op = task.op
    is_combo = op["encode_type"] == "combo"
    if is_combo and any(each not in task.node.inputs for each in task.node.outputs):
        raise UnsupportedError("it combines columns, with encode_type='combo'")
    if op.get("search_sorted"):
        raise UnsupportedError("it has search_sorted=True")
    stored_as = name if is_combo else op["storage_name"].get(name, name)
    # NVTabular looks the buckets up by the name of the file, which a group's columns lack.
    is_listed = stored_as in task.node.selected or isinstance(op.get("num_buckets"), dict)
    buckets = (task.setting("num_buckets", stored_as) or 0) if is_listed else 0
    encode = _encode_old if "na_sentinel" in op else _encode_new
    codes, cardinality = encode(task, name, stored_as, buckets)
    result = task.columns[name].becomes(codes, "INT64", cardinality)
    task.columns[name] = cast(task.plan, result, rebuild.type_name(op.get("dtype") or "int64"))
