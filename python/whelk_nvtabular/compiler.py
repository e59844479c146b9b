"""Walks a workflow's graph, from its output, and has each operator add its steps to a plan."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Callable, Iterator

from whelk_nvtabular import categorical, numeric
from whelk_nvtabular.columns import Column
from whelk_nvtabular.errors import DamagedError, UnsupportedError
from whelk_nvtabular.inert import fields, kind, origin
from whelk_nvtabular.join import join
from whelk_nvtabular.plan import Plan
from whelk_nvtabular.task import Task
from whelk_nvtabular.tensors import Inputs, Outputs
from whelk_nvtabular.workflow import Node, Workflow

PACKAGES = ("nvtabular.ops.", "nvtabular.graph.ops.", "merlin.dag.ops.")


def _rename(task: Task) -> None:
    """The schema has the new names, so a function that made them need not run."""
    is_old = origin(task.node.record).startswith("nvtabular.workflow.")
    names = list(task.node.inputs) if is_old else task.node.selected
    if len(names) != len(task.node.outputs):
        raise UnsupportedError("it gives two columns one name")
    task.columns = {new: task.columns[old] for old, new in zip(names, task.node.outputs)}


BY_COLUMN: dict[str, Callable[[Task, str], None]] = {
    "Categorify": categorical.categorify,
    "HashBucket": categorical.hash_bucket,
    "FillMissing": numeric.fill_missing,
    "FillMedian": numeric.fill_median,
    "Clip": numeric.clip,
    "LogOp": numeric.log,
    "Normalize": numeric.normalize,
    "NormalizeMinMax": numeric.normalize_range,
}
AT_ONCE: dict[str, Callable[[Task], None]] = {"JoinExternal": join, "Rename": _rename}
# These change no value, and the node's schema says which columns remain.
PASSIVE = {
    *("SelectionOp", "ConcatColumns", "SubsetColumns", "SubtractionOp", "GroupingOp", "Identity"),
    *("AddMetadata", "AddTags", "AddProperties", "ValueCount"),
    *("TagAsUserID", "TagAsItemID", "TagAsUserFeatures", "TagAsItemFeatures"),
}


@contextlib.contextmanager
def _about(subject: str, prefixes: bool = True) -> Iterator[None]:
    """Any other error means that a record is not laid out as in the releases that we know."""
    try:
        yield
    except (DamagedError, UnsupportedError) as error:
        raise type(error)(f"{subject}: {error}" if prefixes else error) from None
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise UnsupportedError(f"{subject}: it is saved in an unknown form ({error!r})") from None


class _Walk:
    def __init__(self, plan: Plan, workflow: Workflow, inputs: Inputs) -> None:
        self._plan, self._workflow, self._inputs = plan, workflow, inputs
        self._done: dict[int, dict[str, Column]] = {}
        self._tables: dict[str, Any] = {}

    def outputs(self, node: Node) -> dict[str, Column]:
        """A node with no output, such as that of a label that an export removed, is idle."""
        if id(node.record) not in self._done:
            self._done[id(node.record)] = self._apply(node) if node.outputs else {}
        return self._done[id(node.record)]

    def _gather(self, node: Node) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for parent in node.upstream():
            for name, column in self.outputs(parent).items():
                if columns.setdefault(name, column) != column and name in node.inputs:
                    raise UnsupportedError(
                        f"two branches of the workflow each make a column '{name}'"
                    )
        for name, schema in node.inputs.items():
            if name not in columns and (kind(node.op) != "JoinExternal" or name in node.selected):
                columns[name] = self._inputs.column(name, schema)
        if len({column.rows for name, column in columns.items() if name in node.inputs}) > 1:
            raise UnsupportedError("a join drops or repeats the rows of only some columns")
        return columns

    def _apply(self, node: Node) -> dict[str, Column]:
        name = kind(node.op)
        task = Task(
            self._plan, self._workflow, node, fields(node.op), self._gather(node), self._tables
        )
        subject = f"the operator {name} on {', '.join(map(repr, node.selected))}"
        if node.op is not None and (
            not origin(node.op).startswith(PACKAGES) or "transform" in task.op
        ):
            which = "" if name == "call" else f" ({origin(node.op)})"
            raise UnsupportedError(f"the operator on {node.selected} is not NVTabular's own{which}")
        if name in BY_COLUMN:
            for column in node.selected:
                with _about(f"the operator {name} on {column!r}"):
                    BY_COLUMN[name](task, column)
        elif name in AT_ONCE:
            with _about(subject):
                AT_ONCE[name](task)
        elif node.op is not None and name not in PASSIVE:
            raise UnsupportedError(f"{subject} cannot be compiled")
        return {column: task.columns[column] for column in node.outputs if column in task.columns}


def compile_workflow(folder: str, config: dict[str, Any]) -> Plan:
    """`config` has the model's max_batch_size, input, output and parameters."""
    sys.setrecursionlimit(5000)  # each `+` between columns is another level of the graph
    with _about("the workflow", prefixes=False):
        workflow = Workflow(folder)
        plan = Plan(f"NVTabular {workflow.release}")
        columns = _Walk(plan, workflow, Inputs(plan, config)).outputs(workflow.output)
        Outputs(plan, config, workflow, columns).add_all()
    return plan
