"""The workflow `columns >> Categorify()`: fits it, and saves it as NVTabular 0.7.1 would."""

from __future__ import annotations

import json
import pickle
import pickletools
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from examples.movielens import parquet
from examples.movielens.network import VECTOR, Array

PROTOCOL = 3  # the last without frames, so that pickles can be spliced


class Vocabulary(NamedTuple):
    """A column's values by falling count. They are numbered from 1, and any other is 0."""

    values: Array
    counts: Array

    @property
    def size(self) -> int:
        return len(self.values) + 1

    def encode(self, column: Array) -> Array:
        order = np.argsort(self.values)
        rows = order[np.searchsorted(self.values, column, sorter=order) % len(order)]
        return np.where(self.values[rows] == column, rows + 1, 0)


Workflow = Mapping[str, Vocabulary]


def fit(columns: Mapping[str, Array]) -> Workflow:
    workflow = {}
    for name, column in columns.items():
        values, counts = np.unique(column, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        workflow[name] = Vocabulary(values[order], counts[order])
    return workflow


def first_keys(workflow: Workflow) -> Array:
    """The columns share one table, each after those before it. So these keys are the unknowns'."""
    return np.cumsum([0, *(vocabulary.size for vocabulary in workflow.values())])[:-1]


def keys(workflow: Workflow, columns: Mapping[str, Array]) -> Array:
    """What HugeCTR is given: [samples, columns]."""
    codes = [vocabulary.encode(columns[name]) for name, vocabulary in workflow.items()]
    return np.asarray(np.column_stack(codes) + first_keys(workflow))


class Instance:
    """Stands for an object of one of NVTabular's classes."""

    def __init__(self, path: str, /, **attributes: Any) -> None:
        self.module, _, self.name = f"nvtabular.{path}".rpartition(".")
        self.attributes = attributes


class Tag(NamedTuple):
    """Stands for a member of NVTabular's enumeration of tags."""

    value: str


def _opcodes(value: Any, memo: dict[Instance, bytes]) -> Iterator[bytes]:
    if isinstance(value, Tag):
        yield pickle.GLOBAL + b"nvtabular.tags\nTags\n"
        yield from (*_opcodes(value.value, memo), pickle.TUPLE1, pickle.REDUCE)
    elif isinstance(value, Instance) and value in memo:
        yield pickle.LONG_BINGET + memo[value]
    elif isinstance(value, Instance):
        memo[value] = len(memo).to_bytes(4, "little")
        yield pickle.GLOBAL + f"{value.module}\n{value.name}\n".encode()
        yield pickle.EMPTY_TUPLE + pickle.NEWOBJ + pickle.LONG_BINPUT + memo[value]
        yield from _opcodes(value.attributes, memo)
        yield pickle.BUILD
    elif isinstance(value, dict):
        yield pickle.EMPTY_DICT
        for key, item in value.items():
            yield from (*_opcodes(key, memo), *_opcodes(item, memo), pickle.SETITEM)
    elif isinstance(value, list):
        yield pickle.EMPTY_LIST
        for item in value:
            yield from (*_opcodes(item, memo), pickle.APPEND)
    else:  # without its own memo, its opening PROTO and its STOP
        yield pickletools.optimize(pickle.dumps(value, PROTOCOL))[2:-1]


def _schema(properties: Mapping[str, dict[str, Any]]) -> Instance:
    columns = {
        name: Instance(
            "columns.schema.ColumnSchema",
            name=name,
            tags=[Tag("categorical")] if own else [],
            properties=own,
            dtype=np.dtype(np.int64),
            _is_list=False,
        )
        for name, own in properties.items()
    }
    return Instance("columns.schema.Schema", column_schemas=columns)


def _categorify(names: list[str]) -> Instance:
    """Its paths are under `out_path`, which a reader replaces with the workflow's folder."""
    return Instance(
        "ops.categorify.Categorify",
        out_path="workflow",
        categories={name: f"workflow/categories/unique.{name}.parquet" for name in names},
        encode_type="joint",
        name_sep="_",
        cat_cache="host",
        storage_name={},
        vocabs={},
        **dict.fromkeys(["freq_threshold", "max_size", "na_sentinel", "start_index"], 0),
        **dict.fromkeys(["on_host", "search_sorted", "single_table"], False),
        **dict.fromkeys(["dtype", "num_buckets", "tree_width", "workflow_nodes"]),
    )


def _graph(workflow: Workflow) -> Instance:
    names = list(workflow)
    selector = Instance("columns.selector.ColumnSelector", _names=names, _tags=[], subgroups=[])
    raw = _schema({name: {} for name in names})
    encoded = _schema(
        {
            name: {
                "domain": {"min": 0, "max": vocabulary.size},
                "embedding_sizes": {"cardinality": vocabulary.size, "dimension": VECTOR},
            }
            for name, vocabulary in workflow.items()
        }
    )

    def node(op: Instance, parents: list[Instance], output: Instance) -> Instance:
        made = Instance("workflow.node.WorkflowNode", op=op, parents=parents, children=[])
        made.attributes.update(
            dependencies=[], input_schema=raw, output_schema=output, _selector=selector
        )
        for parent in parents:
            parent.attributes["children"].append(made)
        return made

    selection = node(Instance("ops.internal.selection.SelectionOp", selector=selector), [], raw)
    dtypes = dict.fromkeys(names, np.dtype(np.int64))
    return Instance(
        "workflow.workflow.Workflow",
        output_node=node(_categorify(names), [selection], encoded),
        output_schema=encoded,
        input_dtypes=dtypes,
        output_dtypes=dtypes,
    )


def save(workflow: Workflow, folder: Path) -> None:
    (folder / "categories").mkdir(parents=True)
    for name, (values, counts) in workflow.items():
        rows = np.ma.masked_array(np.insert(values, 0, 0))
        rows[0] = np.ma.masked
        columns = {name: rows, f"{name}_size": np.insert(counts, 0, 0)}
        parquet.write(folder / "categories" / f"unique.{name}.parquet", columns)
    opcodes = [pickle.PROTO, bytes([PROTOCOL]), *_opcodes(_graph(workflow), {}), pickle.STOP]
    (folder / "workflow.pkl").write_bytes(b"".join(opcodes))
    (folder / "column_types.json").write_text(json.dumps({"cats": list(workflow)}))
    versions = {"nvtabular": "0.7.1", "python": sys.version}
    metadata = {"versions": versions, "generated_timestamp": int(time.time())}
    (folder / "metadata.json").write_text(json.dumps(metadata))
