"""What passes through a stage, under Morpheus's names.

A message has table rows (`meta`, `mess_offset`, `mess_count`) and tensor rows (`memory`, `offset`,
`count`). Where one table row has several tensor rows, column 0 of the tensor `seq_ids` says so.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from whelk.pipeline import cuda, tables
from whelk.pipeline.errors import InputError
from whelk.pipeline.tables import Array, Table


@dataclass(eq=False)
class MessageMeta:
    df: Table

    @property
    def count(self) -> int:
        return tables.row_count(self.df)


class TensorMemory:
    """Named arrays of `count` rows, on the host or a GPU. Each is also an attribute."""

    def __init__(self, count: int, tensors: Mapping[str, Any] | None = None, **named: Any) -> None:
        self.count = count
        self.tensors: dict[str, Any] = {}
        for name, given in {**(tensors or {}), **named}.items():
            self.set_tensor(name, given)

    def set_tensor(self, name: str, given: Any) -> None:
        if not cuda.is_on_gpu(given):
            tensor: Any = np.asarray(given)
        else:
            tensor = given if hasattr(given, "__getitem__") else cuda.DeviceArray.of(given)
        if tuple(tensor.shape[:1]) != (self.count,):
            shape = list(tensor.shape)
            raise InputError(f"tensor {name!r}: expected {self.count} rows, got the shape {shape}")
        self.tensors[name] = tensor

    def get_tensor(self, name: str) -> Any:
        if name not in self.tensors:
            raise InputError(f"there is no tensor {name!r}, only {list(self.tensors)}")
        return self.tensors[name]

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["tensors"][name]
        except KeyError:
            raise AttributeError(f"there is no tensor or attribute {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("tensors", ()):
            self.set_tensor(name, value)
        else:
            super().__setattr__(name, value)


class InferenceMemory(TensorMemory):
    """A model's inputs."""


class InferenceMemoryNLP(InferenceMemory):
    def __init__(self, count: int, input_ids: Any, input_mask: Any, seq_ids: Any) -> None:
        super().__init__(count, input_ids=input_ids, input_mask=input_mask, seq_ids=seq_ids)


class InferenceMemoryFIL(InferenceMemory):
    def __init__(self, count: int, input__0: Any, seq_ids: Any) -> None:
        super().__init__(count, input__0=input__0, seq_ids=seq_ids)


class InferenceMemoryAE(InferenceMemory):
    def __init__(self, count: int, input: Any, seq_ids: Any) -> None:
        super().__init__(count, input=input, seq_ids=seq_ids)


class ResponseMemory(TensorMemory):
    """Results, always as NumPy arrays that the receiver owns."""

    def get_output(self, name: str) -> Any:
        return self.get_tensor(name)


class ResponseMemoryProbs(ResponseMemory):
    def __init__(self, count: int, probs: Any, **others: Any) -> None:
        super().__init__(count, probs=probs, **others)


def _check_range(kind: str, offset: int, count: int, available: int) -> None:
    if not 0 <= offset <= offset + count <= available:
        raise InputError(f"{count} {kind} rows from row {offset} were named, of {available}")


@dataclass(eq=False)
class MultiMessage:
    meta: MessageMeta = field(repr=False)
    mess_offset: int
    mess_count: int
    memory: TensorMemory = field(repr=False)
    offset: int
    count: int

    def __post_init__(self) -> None:
        _check_range("table", self.mess_offset, self.mess_count, self.meta.count)
        _check_range("tensor", self.offset, self.count, self.memory.count)

    def get_meta(self, columns: str | Sequence[str] | None = None) -> Table:
        """This message's rows of the table: whole, of one column, or of several."""
        rows = tables.rows(self.meta.df, self.mess_offset, self.mess_offset + self.mess_count)
        if columns is None:
            return rows
        if isinstance(columns, str):
            tables.require(rows, [columns])
            return rows[columns]
        tables.require(rows, columns)
        return {c: rows[c] for c in columns} if isinstance(rows, dict) else rows[list(columns)]

    def get_meta_list(self, col_name: str) -> list[Any]:
        values: list[Any] = tables.column({col_name: self.get_meta(col_name)}, col_name).tolist()
        return values

    def set_meta(self, columns: str | Sequence[str] | None, value: Any) -> None:
        """Writes this message's rows of the table, in place. A new column's others are missing.

        `value` is one for all rows or one for each, in order; for several columns, a matrix.
        """
        table, shape = self.meta.df, [self.mess_count]
        names = (
            [columns] if isinstance(columns, str) else [*(table if columns is None else columns)]
        )
        given = cuda.on_host(value)
        if not isinstance(columns, str) or given.ndim == 2:
            shape.append(len(names))
        try:
            matrix = np.broadcast_to(given, shape).reshape(self.mess_count, len(names))
        except ValueError:
            raise InputError(
                f"set_meta: expected the shape {shape}, got {[*given.shape]}"
            ) from None
        for name, values in zip(names, matrix.T):
            tables.set_rows(table, name, self.mess_offset, values)

    def get_tensor(self, name: str) -> Any:
        return self.memory.get_tensor(name)[self.offset : self.offset + self.count]

    def __getattr__(self, name: str) -> Any:
        if "memory" in self.__dict__ and name in self.memory.tensors:
            return self.get_tensor(name)
        raise AttributeError(f"there is no tensor or attribute {name!r}")


class MultiInferenceMessage(MultiMessage):
    @classmethod
    def of(cls, table: Table, **tensors: Any) -> MultiInferenceMessage:
        """A message of a whole table. With `seq_ids`, the tensors may have more rows than it."""
        meta = MessageMeta(table)
        ids = tensors.get("seq_ids")
        if ids is None:
            count = meta.count
        else:
            count = cuda.DeviceArray.of(ids).shape[0] if cuda.is_on_gpu(ids) else len(ids)
        return cls(meta, 0, meta.count, InferenceMemory(count, tensors), 0, count)

    @property
    def inputs(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self.memory.tensors}

    def get_input(self, name: str) -> Any:
        return self.get_tensor(name)

    def table_rows(self) -> Array:
        """For each tensor row, its table row, counted from `mess_offset`.

        The first id stands for that row, so ids may count from the message's start or the table's.
        """
        if "seq_ids" not in self.memory.tensors or not self.count:
            if self.count != self.mess_count:
                raise InputError(
                    f"the message has {self.count} tensor rows for {self.mess_count} table rows, "
                    "and no seq_ids to pair them"
                )
            return np.arange(self.count)
        ids = cuda.on_host(self.get_tensor("seq_ids")).reshape(self.count, -1)[:, 0]
        rows: Array = ids.astype(np.int64) - int(ids[0])
        steps = np.diff(rows)
        wrong = np.flatnonzero((steps < 0) | (steps > 1))
        if wrong.size:
            at = wrong[0] + 1
            raise InputError(
                f"seq_ids must name each table row in turn, but {ids[at]} follows {ids[at - 1]} "
                f"in tensor row {self.offset + at}"
            )
        if rows[-1] + 1 != self.mess_count:
            named = f"seq_ids name {rows[-1] + 1} table rows"
            raise InputError(f"{named}, but the message has {self.mess_count}")
        return rows

    def get_slice(self, start: int, stop: int, rows: Array | None = None) -> MultiInferenceMessage:
        """These tensor rows, with their table rows. `rows` saves a call of table_rows()."""
        _check_range("tensor", start, stop - start, self.count)
        chosen = (self.table_rows() if rows is None else rows)[start:stop]
        first, last = (int(chosen[0]), int(chosen[-1])) if chosen.size else (0, -1)
        return replace(
            self,
            mess_offset=self.mess_offset + first,
            mess_count=last + 1 - first,
            offset=self.offset + start,
            count=stop - start,
        )


class MultiInferenceNLPMessage(MultiInferenceMessage):
    """Its memory is an InferenceMemoryNLP."""


class MultiInferenceFILMessage(MultiInferenceMessage):
    """Its memory is an InferenceMemoryFIL."""


class MultiResponseMessage(MultiMessage):
    """It has one tensor row for each table row."""

    def get_slice(self, start: int, stop: int) -> MultiResponseMessage:
        count = stop - start
        _check_range("tensor", start, count, self.count)
        return replace(
            self,
            mess_offset=self.mess_offset + start,
            mess_count=count,
            offset=self.offset + start,
            count=count,
        )

    @property
    def outputs(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self.memory.tensors}

    def get_output(self, name: str) -> Any:
        return self.get_tensor(name)


class MultiResponseProbsMessage(MultiResponseMessage):
    @property
    def probs(self) -> Array:
        return np.asarray(self.get_output("probs"))
