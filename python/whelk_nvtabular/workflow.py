"""A saved workflow: its graph, where it came from, and its files."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from whelk_nvtabular import inert
from whelk_nvtabular.errors import DamagedError, UnsupportedError
from whelk_nvtabular.inert import fields


def _numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise DamagedError(f"cannot read '{path}': {error.strerror}") from None


def _flatten(nodes: list[Any]) -> list[Any]:
    return [
        leaf for each in nodes for leaf in (_flatten(each) if isinstance(each, list) else [each])
    ]


def _selected(selector: Any) -> list[str] | None:
    """None where tags or a wildcard select."""
    state = fields(selector)
    groups = [_selected(group) for group in state.get("subgroups", [])]
    if state.get("_tags") or state.get("_all") or None in groups:
        return None
    names = [*state.get("_names", []), *(name for group in groups for name in group or [])]
    return list(dict.fromkeys(names))


class Node:
    """A view of a node's record."""

    def __init__(self, record: Any) -> None:
        self.record = record
        state = fields(record)
        if state["input_schema"] is None or state["output_schema"] is None:
            raise DamagedError("the workflow was saved before it was fitted")
        self.op = state["op"]
        self.inputs: dict[str, Any] = fields(state["input_schema"])["column_schemas"]
        self.outputs: dict[str, Any] = fields(state["output_schema"])["column_schemas"]
        self.selected = _selected(state["_selector"]) or list(self.inputs)

    def upstream(self) -> list[Node]:
        state = fields(self.record)
        return [Node(each) for each in _flatten(state["parents"] + state["dependencies"])]

    def tagged(self, tag: str) -> list[str]:
        def has_tag(schema: Any) -> bool:
            tags = fields(schema).get("tags", [])
            tags = fields(tags).get("_tags", tags)
            return any(str(getattr(each, "arguments", [""])[-1]).lower() == tag for each in tags)

        return [name for name, schema in self.outputs.items() if has_tag(schema)]


class Workflow:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        path = os.path.join(folder, "workflow.pkl")
        if not os.path.exists(path) and os.path.exists(os.path.join(folder, "graph.json")):
            raise UnsupportedError("the workflow is saved as graph.json, not as workflow.pkl")
        record = inert.loads(_read(path), f"'{path}'")
        versions = self.read_json("metadata.json")["versions"]
        self.release = str(versions["nvtabular"])
        self.version = _numbers_in(self.release)[:2]
        self.cudf_version = _numbers_in(versions["cudf"])[:2] if "cudf" in versions else None
        state = fields(record)
        if inert.origin(record) != "nvtabular.workflow.workflow.Workflow":
            found = inert.origin(record) or type(record).__name__
            raise UnsupportedError(
                f"'{path}' holds a {found}, not the Workflow of NVTabular 0.7 on"
            )
        if "column_group" in state:
            raise UnsupportedError(f"the workflow is from NVTabular {self.release}, before 0.7")
        self.output = Node(state.get("output_node") or fields(state["graph"])["output_node"])

    def has(self, name: str) -> bool:
        return os.path.exists(os.path.join(self.folder, name))

    def read_json(self, name: str) -> Any:
        path = os.path.join(self.folder, name)
        try:
            return json.loads(_read(path))
        except ValueError as error:
            raise DamagedError(f"'{path}' is not JSON: {error}") from None

    def locate(self, path: str, saved_in: str) -> str:
        """Where a file is now. Only one that is not in the workflow's folder keeps its path."""
        base = os.path.basename(path)
        names = [os.path.join("categories", base), base]
        if saved_in and path.startswith(saved_in):
            names.insert(0, path[len(saved_in) :].lstrip("/"))
        found = next((name for name in names if self.has(name)), None)
        if found is None and os.path.isabs(path) and os.path.exists(path):
            return path
        return os.path.join(self.folder, found or names[0 if saved_in else -1])

    def holds(self, path: str) -> bool:
        """Whether the key of a cached plan covers this file."""
        return not any(
            part.startswith(".") for part in os.path.relpath(path, self.folder).split("/")
        )


class _PickledType(pa.ExtensionType):  # type: ignore[misc]
    """Takes the name under which pyarrow before 14.0.1 unpickles part of a Parquet file."""

    NAME = "arrow.py_extension_type"

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: Any, serialized: bytes) -> _PickledType:
        return cls(storage, cls.NAME)


if _numbers_in(pa.__version__) < (14, 0, 1):
    pa.unregister_extension_type(_PickledType.NAME)
    pa.register_extension_type(_PickledType(pa.null(), _PickledType.NAME))


def read_parquet(path: str, columns: list[str] | None = None) -> Any:
    """A file, or a folder of parts. An index that pandas stored as a column comes too."""
    try:
        if os.path.isdir(path):
            # The plan's key leaves hidden files out, and so do Arrow's own readers.
            visible = [name for name in os.listdir(path) if not name.startswith(".")]
            names = [name for name in visible if name.endswith(".parquet")]
            parts = [os.path.join(path, name) for name in sorted(names, key=_numbers_in)]
            return pa.concat_tables([read_parquet(part, columns) for part in parts])
        with pa.OSFile(path) as file:
            table = pq.ParquetFile(file).read(columns, use_threads=False, use_pandas_metadata=True)
    except (OSError, pa.ArrowException) as error:
        size = f" ({os.path.getsize(path)} bytes)" if os.path.isfile(path) else ""
        raise DamagedError(f"cannot read '{path}'{size}: {error}") from None
    for name in columns or []:
        if name not in table.column_names:
            raise DamagedError(f"'{path}' has no column '{name}'")
    return table
