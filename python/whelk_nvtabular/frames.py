"""Rebuilds a pickled table of pandas, Arrow or cuDF as an Arrow table."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from whelk_nvtabular import inert, rebuild
from whelk_nvtabular.errors import UnsupportedError
from whelk_nvtabular.inert import fields, kind, origin

# ---- pandas ----


def _member(thing: Any) -> Any:
    if rebuild.is_array(thing):
        thing = rebuild.array(thing).tolist()
    return [*map(_member, thing)] if isinstance(thing, (list, tuple)) else rebuild.scalar(thing)


def _from_numpy(values: Any) -> Any:
    if not values.dtype.hasobject:
        return pa.array(values)
    members = map(_member, values)
    return pa.array([None if member != member else member for member in members])  # NaN


def _index(thing: Any) -> Any:
    return rebuild.array(thing.arguments[1]["data"])


def _from_extension(thing: Any) -> Any:
    state = thing.state
    if isinstance(state, tuple):  # of an array that is backed by one of NumPy's
        first, second = state[:2]
        values, dtype = (first, second) if rebuild.is_array(first) else (second, first)
        state = {"_ndarray": values, "_dtype": dtype}
    name = kind(thing.arguments[0] if "unpickle" in kind(thing) else thing)
    if name in ("IntegerArray", "FloatingArray", "BooleanArray"):
        return pa.array(rebuild.array(state["_data"]), mask=rebuild.array(state["_mask"]))
    if name == "StringArray":
        return _from_numpy(rebuild.array(state["_ndarray"]))
    if name == "Categorical":
        codes = rebuild.array(state.get("_ndarray") or state["_codes"])
        categories = _from_numpy(_index(fields(state["_dtype"])["categories"]))
        return categories.take(pa.array(codes, mask=codes < 0))
    raise UnsupportedError(f"its table has a column that is a {name} of pandas")


def _from_pandas(frame: Any) -> Any:
    manager = fields(frame).get("_mgr") or fields(frame)["_data"]
    if manager.arguments:
        blocks, axes = manager.arguments[:2]
        parts = [block.arguments[origin(block) == "call" :][:2] for block in blocks]
    else:
        state = manager.state[3]["0.14.1"]
        axes, parts = (
            state["axes"],
            [(each["values"], each["mgr_locs"]) for each in state["blocks"]],
        )
    names = _index(axes[0])
    columns: dict[str, Any] = {}
    for values, where in parts:
        chosen = slice(*where.arguments) if kind(where) == "slice" else rebuild.array(where)
        if rebuild.is_array(values):
            columns.update(zip(names[chosen], map(_from_numpy, rebuild.array(values))))
        else:
            columns[names[chosen][0]] = _from_extension(values)
    return pa.table({name: columns[name] for name in names})


# ---- Arrow ----


def _arrow_type(thing: Any) -> Any:
    if kind(thing) == "type_for_alias":
        return pa.type_for_alias(thing.arguments[0])
    if kind(thing) == "field":
        return _arrow_type(thing.arguments[1])
    if kind(thing) in ("list_", "large_list"):
        return getattr(pa, kind(thing))(_arrow_type(thing.arguments[0]))
    raise rebuild.unknown(thing, "the type of a column")


def _assemble(
    type: Any, size: int, buffers: list[Any], children: list[Any], offset: int = 0
) -> Any:
    """Checks the buffers, since Arrow otherwise trusts them."""
    wrapped = [None if data is None else pa.py_buffer(bytes(memoryview(data))) for data in buffers]
    result = pa.Array.from_buffers(type, size, wrapped, -1, offset, children or None)
    result.validate(full=True)
    return result


def _arrow_array(record: Any) -> Any:
    type, size, _, offset, buffers, children, dictionary = record
    data = [buffer and buffer.arguments[0] for buffer in buffers]
    if dictionary:
        indices = _assemble(_arrow_type(type.arguments[0]), size, data, [], offset)
        return _arrow_array(dictionary).take(indices)
    return _assemble(_arrow_type(type), size, data, [*map(_arrow_array, children)], offset)


def _from_arrow(table: Any) -> Any:
    columns, schema = table.arguments
    result = {}
    for field, column in zip(schema.arguments[0], columns):
        chunks = [_arrow_array(chunk.arguments[0]) for chunk in column.arguments[0]]
        result[field.arguments[0]] = pa.chunked_array(
            chunks, None if chunks else _arrow_type(field)
        )
    return pa.table(result)


# ---- cuDF ----


def _nested(data: bytes) -> Any:
    return inert.loads(data, "a part of a cuDF table")


def _cudf_columns(headers: list[Any], frames: list[Any]) -> list[Any]:
    columns = []
    for header in headers:
        columns.append(_cudf_column(header, frames[: header["frame_count"]]))
        frames = frames[header["frame_count"] :]
    return columns


def _cudf_column(header: dict[str, Any], frames: list[Any]) -> Any:
    """Its buffers are laid out as Arrow's. Older releases put a parent's mask last."""
    name, dtype = kind(_nested(header["type-serialized"])), header.get("dtype")
    if isinstance(dtype, dict):
        frames = frames[header.get("dtype_frames_count", dtype.get("frame_count", 0)) :]
    data = frames.pop(0) if "data" in header else None
    mask = frames.pop(0) if "mask" in header else frames.pop() if header.get("null_count") else None
    children = _cudf_columns(header.get("subheaders", []), frames)
    if name == "NumericalColumn":
        element = rebuild.dtype(_nested(dtype) if isinstance(dtype, bytes) else dtype)
        stored = pa.from_numpy_dtype(np.dtype("int8") if element.kind == "b" else element)
        size = header.get("size", memoryview(data or b"").nbytes // element.itemsize)
        return _assemble(stored, size, [mask, data], []).cast(pa.from_numpy_dtype(element))
    if name == "StringColumn" and len(children) == 2:
        buffers = [mask, *(child.buffers()[1] for child in children)]
        return _assemble(pa.string(), header["size"], buffers, [])
    if name == "ListColumn":
        buffers = [mask, children[0].buffers()[1]]
        return _assemble(pa.list_(children[1].type), header["size"], buffers, children[1:])
    raise UnsupportedError(f"its table has a column that is a {name} of cuDF")


def _from_cudf(header: dict[str, Any], frames: list[Any]) -> Any:
    data = [rebuild.array(each).tobytes() if rebuild.is_array(each) else each for each in frames]
    count = sum(column["frame_count"] for column in header["columns"])
    first = header.get("index_frame_count", 0)
    if first + count > len(data) or isinstance(header["column_names"], tuple):
        raise UnsupportedError("its cuDF table is of an unknown layout")
    columns = _cudf_columns(header["columns"], data[first : first + count])
    return pa.table(dict(zip(_nested(header["column_names"]), columns)))


def table(thing: Any) -> Any:
    """None if it is no table in memory."""
    if origin(thing) in ("pandas.core.frame.DataFrame", "pandas.DataFrame"):
        return _from_pandas(thing)
    if origin(thing) == "pyarrow.lib._reconstruct_table":
        return _from_arrow(thing)
    if origin(thing) == "call" and "host_deserialize" in thing.arguments[0].arguments:
        return _from_cudf(*thing.arguments[1:])
    return None
