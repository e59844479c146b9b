"""JoinExternal. A key leads to a group of the table's rows, which mostly has one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from whelk_nvtabular import arrays, frames
from whelk_nvtabular.arrays import Array
from whelk_nvtabular.columns import Column, as_real
from whelk_nvtabular.errors import DamagedError, UnsupportedError
from whelk_nvtabular.inert import fields, kind
from whelk_nvtabular.plan import Plan
from whelk_nvtabular.tables import Table
from whelk_nvtabular.task import Task
from whelk_nvtabular.workflow import read_parquet


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def locate_parts(task: Task, paths: list[str]) -> list[str]:
    """Parts in different folders may have one name, and a copy in workflow/ is only one of them."""
    found = [task.locate(path) for path in paths]
    meant: dict[str, str] = {}
    for path, place in zip(paths, found):
        if meant.setdefault(place, path) != path:
            raise DamagedError(f"'{place}' would stand for both '{meant[place]}' and '{path}'")
    return found


def _read_table(task: Task) -> Any:
    """NVTabular keeps the table that it last joined, unless that had several partitions."""
    op = task.op
    table = frames.table(op.get("_ext_cache"))
    if table is not None:
        return table
    engine = fields(op["df_ext"]).get("engine")
    state = fields(engine)
    if kind(engine) != "ParquetDatasetEngine" or state.get("filters"):
        raise UnsupportedError("its table is neither in the pickle nor in plain Parquet files")
    paths = state.get("stripped_paths") or state["paths"]
    columns = op["columns_ext"] and _names(op["columns_ext"])
    table = pa.concat_tables([read_parquet(path, columns) for path in locate_parts(task, paths)])
    if not op.get("drop_duplicates_ext"):
        return table
    table = table.select([name for name in table.column_names if not name.startswith("__")])
    rows = map(repr, zip(*(column.to_pylist() for column in table.columns)))
    firsts: dict[str, int] = {}
    for index, row in enumerate(rows):
        firsts.setdefault(row, index)
    return table.take(list(firsts.values()))


def _match(plan: Plan, column: Column, keys: Any) -> tuple[int, Array, int]:
    """Numbers the distinct keys. Returns the column's numbers, the table's, and their count."""
    if column.offsets is not None or arrays.is_list(keys):
        raise UnsupportedError("its key is a list")
    known = arrays.valid(keys)
    if column.is_real and arrays.type_of(keys) != "BYTES":
        keys = pa.array(arrays.numbers(keys).astype(np.float64) + 0.0, mask=~known)
        column = as_real(plan, column)
    encoded = keys.dictionary_encode()
    count = len(encoded.dictionary)
    found = Table(plan, encoded.dictionary).find(column)
    nulls = None if known.all() else column.nulls(plan)
    if nulls is not None:  # a null joins a null
        found = plan.step("choose", nulls, found, plan.numbers([count]))
    return (
        found,
        np.where(known, arrays.numbers(encoded.indices), count).astype(np.int64),
        count + 1,
    )


def _groups(task: Task, table: Any, on: list[str], on_table: list[str]) -> tuple[int, Array]:
    """The group of each of the request's rows, or -1, and of each of the table's."""
    plan = task.plan
    matches = [
        _match(plan, task.columns[ours], arrays.whole(table[theirs]))
        for ours, theirs in zip(on, on_table)
    ]
    found, groups, _ = matches[0]
    for next_found, next_groups, count in matches[1:]:
        pairs, groups = np.unique(groups * count + next_groups, return_inverse=True)
        both = Column(plan.step("pair", found, next_found, x=count), "INT64")
        found = Table(plan, pa.array(pairs)).find(both)
    return found, groups


def _constant(plan: Plan, array: Any) -> Column:
    if arrays.is_list(array):
        lengths, members = arrays.lists(array)
        return replace(_constant(plan, members), offsets=plan.offsets(lengths))
    type, known = arrays.type_of(array), arrays.valid(array)
    if type == "BYTES":
        return Column(plan.texts(*arrays.texts(array)), type, may_be_null=not known.all())
    values = arrays.numbers(array)
    if type.startswith("FP"):
        return Column(plan.numbers(np.where(known, values, np.nan)), type)
    return Column(
        plan.numbers(values * known), type, gaps=None if known.all() else plan.numbers(~known)
    )


def _pick(plan: Plan, column: Column, positions: int, may_miss: bool, rows: int) -> Column:
    offsets = None
    if column.offsets is not None:
        offsets = plan.step("pick_offsets", positions, column.offsets)
        positions, may_miss = plan.step("pick_members", positions, column.offsets, offsets), False
    gaps = None
    if column.gaps is not None:
        gaps = plan.step("pick", positions, column.gaps, x=1)
    elif may_miss and not column.is_real and column.type != "BYTES":
        gaps = plan.step("is_null", positions)
    return replace(
        column,
        step=plan.step("pick", positions, column.step),
        offsets=offsets,
        gaps=gaps,
        may_be_null=column.may_be_null or (may_miss and column.type == "BYTES"),
        rows=rows,
    )


def _spread(task: Task, found: int, groups: Array, keeps_all: bool) -> tuple[int, int]:
    """Repeats or drops the request's rows. Returns each new row's place in the table, and an id."""
    plan = task.plan
    sizes, members = (
        np.bincount(groups, minlength=groups.max(initial=0) + 2),
        np.argsort(groups, kind="stable"),
    )
    if keeps_all:  # the last group is for those that have none
        sizes[-1], members = 1, np.append(members, -1)
        found = plan.step(
            "choose", plan.step("is_null", found), found, plan.numbers([len(sizes) - 1])
        )
    starts = plan.offsets(sizes)
    spans = plan.step("pick_offsets", found, starts)
    owners = plan.step("owners", spans)
    for name, column in task.columns.items():
        task.columns[name] = _pick(plan, column, owners, False, owners)
    return plan.step(
        "pick", plan.step("pick_members", found, starts, spans), plan.numbers(members)
    ), owners


def join(task: Task) -> None:
    plan, table = task.plan, _read_table(task)
    on, on_table = _names(task.op["on"]), _names(task.op["on_ext"])
    if not set(on) <= task.columns.keys() or not set(on_table) <= set(table.column_names):
        raise DamagedError(f"it joins {on} with {on_table}, but one of those columns is missing")
    shared = {ours for ours, theirs in zip(on, on_table) if ours == theirs}
    added = [
        name for name in table.column_names if name in task.node.outputs and name not in shared
    ]
    for name in task.columns.keys() & added:
        raise UnsupportedError(f"both sides have a column '{name}'")
    found, groups = _groups(task, table, on, on_table)
    keeps_all = task.op["how"] == "left"
    if keeps_all and np.bincount(groups).max(initial=0) <= 1:
        row_of_group = np.full(groups.max(initial=0) + 1, -1)
        row_of_group[groups] = np.arange(len(groups))
        positions = plan.step("pick", found, plan.numbers(row_of_group), x=-1)
        rows = task.columns[on[0]].rows
    else:
        positions, rows = _spread(task, found, groups, keeps_all)
    for name in added:
        column = _constant(plan, arrays.whole(table[name]))
        task.columns[name] = _pick(plan, column, positions, keeps_all, rows)
