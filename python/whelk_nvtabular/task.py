"""What the compiling of one operator is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from whelk_nvtabular import rebuild
from whelk_nvtabular.columns import Column
from whelk_nvtabular.plan import Plan
from whelk_nvtabular.workflow import Node, Workflow


@dataclass
class Task:
    plan: Plan
    workflow: Workflow
    node: Node
    op: dict[str, Any]  # the operator's attributes
    columns: dict[str, Column]  # its inputs, to which it adds its outputs
    tables: dict[str, Any]  # shared by the workflow's operators

    def setting(self, key: str, column: str) -> Any:
        """An attribute that may be one value, or one for each column."""
        value = self.op.get(key)
        return rebuild.scalar(value.get(column) if isinstance(value, dict) else value)

    def locate(self, path: str, saved_in: str = "") -> str:
        found = self.workflow.locate(path, saved_in)
        if not self.workflow.holds(found):
            self.plan.self_contained = False
            self.plan.note(f"its plan is not cached, since '{found}' is outside the workflow")
        elif not saved_in and found != path:
            self.plan.note(f"the workflow names '{path}'; '{found}' is used")
        return found
