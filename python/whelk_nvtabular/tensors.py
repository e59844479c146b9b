"""The model's inputs and outputs, as its config declares them."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from whelk_nvtabular.arrays import DTYPES, INTEGERS
from whelk_nvtabular.columns import Column, as_real, as_whole, cast
from whelk_nvtabular.errors import DamagedError, UnsupportedError
from whelk_nvtabular.inert import fields
from whelk_nvtabular.plan import FLAT, PACKED, ROWS, Plan
from whelk_nvtabular.workflow import Workflow


def parameter(config: dict[str, Any], name: str) -> str:
    return str(config.get("parameters", {}).get(name, {}).get("string_value", ""))


def _type(tensor: dict[str, Any]) -> str:
    type = str(tensor["data_type"])[len("TYPE_") :]
    if type != "STRING" and type not in DTYPES:
        raise UnsupportedError(f"the config's '{tensor['name']}' has the type {type}")
    return "BYTES" if type == "STRING" else type


class Inputs:
    """Reads each column when it is first needed."""

    def __init__(self, plan: Plan, config: dict[str, Any]) -> None:
        self._plan = plan
        self._tensors = {tensor["name"]: tensor for tensor in config.get("input", [])}
        self._columns: dict[str, Column] = {}
        self._first: tuple[str, int] | None = None

    def column(self, name: str, schema: Any) -> Column:
        if name not in self._columns:
            self._columns[name] = self._read(name, fields(schema))
        return self._columns[name]

    def _tensor(self, name: str, is_flat: bool = False) -> Column:
        type = _type(self._tensors[name])
        return Column(self._plan.step("input", type=type, name=name, x=is_flat), type)

    def _count_rows(self, name: str, step: int) -> None:
        if self._first:
            self._plan.step("same_rows", step, self._first[1], name=name, other=self._first[0])
        self._first = self._first or (name, step)

    def _read(self, name: str, schema: dict[str, Any]) -> Column:
        if name in self._tensors:
            if schema.get("is_list") or schema.get("_is_list"):
                raise UnsupportedError(f"the input '{name}' is a list in one tensor")
            column = self._tensor(name)
            self._count_rows(name, column.step)
            return column
        values = f"{name}__values"
        ends = [
            f"{name}__{end}" for end in ("offsets", "nnzs") if f"{name}__{end}" in self._tensors
        ]
        if f"{name}__lengths" in self._tensors:
            raise UnsupportedError(f"'{name}__lengths' has a different meaning in each release")
        if values not in self._tensors or not ends:
            known = ", ".join(self._tensors) or "none"
            raise DamagedError(f"the workflow reads '{name}', but the config's inputs are: {known}")
        column, given = self._tensor(values, True), self._tensor(ends[0], True)
        if given.type not in INTEGERS:
            raise DamagedError(f"the input '{ends[0]}' is {given.type}, but offsets are integers")
        offsets = self._plan.step("offsets", given.step, column.step, name=ends[0], other=values)
        self._count_rows(ends[0], offsets)
        return replace(column, offsets=offsets)


class Outputs:
    def __init__(
        self, plan: Plan, config: dict[str, Any], workflow: Workflow, columns: dict[str, Column]
    ) -> None:
        self._plan, self._config, self._workflow, self._columns = plan, config, workflow, columns

    def add_all(self) -> None:
        model = parameter(self._config, "output_model")
        if parameter(self._config, "sparse_max"):
            raise UnsupportedError("the config has the parameter sparse_max")
        groups = {}
        if model == "hugectr":
            groups = self._hugectr_groups()
        elif model == "pytorch" and self._workflow.has("column_types.json"):
            given = self._workflow.read_json("column_types.json")
            groups = {name: [*map(self._plain, each["columns"])] for name, each in given.items()}
        for tensor in self._config.get("output", []):
            name, type = tensor["name"], _type(tensor)
            rank = len(tensor.get("reshape", {}).get("shape", tensor["dims"]))
            layout = ROWS if rank + (self._config.get("max_batch_size", 0) > 0) > 1 else FLAT
            columns = groups[name] if name in groups else [self._part(name)]
            steps = [self._converted(name, column, type) for column in columns]
            self._plan.output(name, type, PACKED if model == "hugectr" else layout, steps)

    def _converted(self, name: str, column: Column, type: str) -> int:
        """The backend narrows a number as it writes it."""
        if (type == "BYTES") != (column.type == "BYTES"):
            raise DamagedError(
                f"the config's output '{name}' is {type}, but it holds {column.type}"
            )
        if type == "BYTES" or (type.startswith("FP") and column.is_real):
            return column.step
        return (as_real if type.startswith("FP") else as_whole)(self._plan, column, type).step

    def _named(self, name: str) -> Column:
        if name not in self._columns:
            known = ", ".join(self._columns) or "none"
            raise DamagedError(f"the model needs '{name}', but the workflow's outputs are: {known}")
        return self._columns[name]

    def _plain(self, name: str) -> Column:
        column = self._named(name)
        if column.offsets is not None:
            raise UnsupportedError(f"'{name}' is a list, and the model needs it as one tensor")
        return column

    def _part(self, name: str) -> Column:
        base, _, part = name.rpartition("__")
        column = None if name in self._columns else self._columns.get(base)
        if column is None or column.offsets is None:
            return self._plain(name)
        if part == "values":
            return column
        if part in ("nnzs", "lengths"):
            return Column(self._plan.step("lengths", column.offsets), "INT64")
        return Column(column.offsets, "INT64") if part == "offsets" else self._plain(name)

    def _listed(self, key: str, tag: str) -> list[str]:
        if self._workflow.has("column_types.json"):
            return list(self._workflow.read_json("column_types.json").get(key, []))
        try:
            listed = json.loads(parameter(self._config, key) or "[]")
        except ValueError as error:
            raise DamagedError(f"the parameter '{key}' is not a JSON list: {error}") from None
        return list(listed or self._workflow.output.tagged(tag))

    def _cardinality(self, name: str) -> int:
        properties = fields(self._workflow.output.outputs[name]).get("properties") or {}
        count = properties.get("embedding_sizes", {}).get("cardinality")
        if not isinstance(count, int):
            count = self._columns[name].cardinality
        if count is None:
            raise DamagedError(f"'{name}' is among the cats, but has no vocabulary")
        return int(count)

    def _hugectr_groups(self) -> dict[str, list[Column]]:
        """All categories share one table, in which each column has a range."""
        plan = self._plan
        keys, first = [], 0
        for name in self._listed("cats", "categorical"):
            step = cast(plan, self._plain(name), "INT64").step
            keys.append(Column(plan.step("shift", step, x=first) if first else step, "INT64"))
            first += self._cardinality(name)
        if len(keys) >= 2**16:
            raise UnsupportedError(f"the model has {len(keys)} cats")
        offsets = plan.step("one_each", keys[0].step, x=len(keys)) if keys else plan.numbers([0])
        return {
            "DES": [*map(self._plain, self._listed("conts", "continuous"))],
            "CATCOLUMN": keys,
            "ROWINDEX": [Column(offsets, "INT64")],
        }
