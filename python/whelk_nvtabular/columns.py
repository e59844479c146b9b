"""What the compiler knows of a column, and conversions between types."""

from __future__ import annotations

from dataclasses import dataclass, replace

from whelk_nvtabular.errors import UnsupportedError
from whelk_nvtabular.plan import Plan


@dataclass(frozen=True)
class Column:
    step: int
    type: str  # as on the wire
    offsets: int | None = None  # the step that divides the values into lists
    gaps: int | None = None  # the step that marks the nulls among integers, which a join can give
    may_be_null: bool = False  # for strings
    rows: int = 0  # differs between columns whose rows a join may have dropped or repeated
    cardinality: int | None = None

    @property
    def is_real(self) -> bool:
        return self.type.startswith("FP")

    def nulls(self, plan: Plan) -> int | None:
        """A step that marks them, or None if there can be none."""
        return plan.step("is_null", self.step) if self.is_real or self.may_be_null else self.gaps

    def becomes(self, step: int, type: str, cardinality: int | None = None) -> Column:
        """Other values in the same places."""
        return Column(step, type, self.offsets, rows=self.rows, cardinality=cardinality)


def _require_number(column: Column) -> None:
    if column.type == "BYTES":
        raise UnsupportedError("it holds strings, where numbers are needed")


def as_real(plan: Plan, column: Column, type: str = "FP64") -> Column:
    _require_number(column)
    step = column.step
    if not column.is_real:
        step = plan.step("to_real", step, type=column.type, x=type == "FP32")
        if column.gaps is not None:
            step = plan.step("choose", column.gaps, step, plan.numbers([float("nan")]))
    elif column.type == "FP64" and type == "FP32":
        step = plan.step("to_single", step)
    return column.becomes(step, type)


def as_whole(plan: Plan, column: Column, type: str = "INT64") -> Column:
    """Leaves the bits that do not fit the type."""
    _require_number(column)
    step = plan.step("to_whole", column.step, type=type) if column.is_real else column.step
    return replace(column, step=step, type=type)


def cast(plan: Plan, column: Column, type: str) -> Column:
    """As NumPy's astype."""
    if type == column.type:
        return column
    if type == "BYTES":
        raise UnsupportedError("it holds numbers, where strings are needed")
    if type.startswith("FP"):
        return as_real(plan, column, type)
    result = as_whole(plan, as_real(plan, column) if type == "BOOL" else column, type)
    if type in ("INT64", "UINT64", "BOOL"):
        return result
    return replace(result, step=plan.step("wrap", result.step, type=type))
