"""Arrow's arrays as NumPy's, read from their buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from whelk_nvtabular.errors import UnsupportedError

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]
else:
    Array = np.ndarray

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
DTYPES = {
    "FP32": "float32",
    "FP64": "float64",
    **{name: name.lower() for name in [*INTEGERS, "BOOL"]},
}
TYPES = {dtype: name for name, dtype in DTYPES.items()}
_TEXTS = {
    "string": np.int32,
    "binary": np.int32,
    "large_string": np.int64,
    "large_binary": np.int64,
}


def whole(column: Any) -> Any:
    """A table's column as one array, and without a dictionary."""
    chunks = column.chunks or [pa.array([], column.type)]
    if pa.types.is_dictionary(column.type):
        chunks = [chunk.dictionary.take(chunk.indices) for chunk in chunks]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def is_list(array: Any) -> bool:
    return bool(pa.types.is_list(array.type) or pa.types.is_large_list(array.type))


def type_of(array: Any) -> str:
    """The name on the wire."""
    name = str(array.type)
    found = TYPES.get({"float": "float32", "double": "float64", "null": "int64"}.get(name, name))
    if not found and name not in _TEXTS:
        raise UnsupportedError(f"its values are of the type {name}")
    return found or "BYTES"


def _view(array: Any, index: int, dtype: Any, count: int) -> Array:
    if not len(array) or pa.types.is_null(array.type):
        return np.zeros(count, dtype)
    return np.frombuffer(array.buffers()[index], dtype, array.offset + count)[array.offset :]


def _bits(array: Any, index: int) -> Array:
    bits = np.unpackbits(np.frombuffer(array.buffers()[index] or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].astype(bool)


def valid(array: Any) -> Array:
    """Which are neither null nor NaN."""
    if array.null_count in (0, len(array)):
        result = np.full(len(array), not array.null_count)
    else:
        result = _bits(array, 0)
    return result & ~np.isnan(numbers(array)) if pa.types.is_floating(array.type) else result


def numbers(array: Any) -> Array:
    """The value of a null is arbitrary."""
    if pa.types.is_boolean(array.type):
        return _bits(array, 1)
    return _view(array, 1, DTYPES[type_of(array)], len(array))


def texts(array: Any) -> tuple[Array, Array]:
    """Each text's length, which is -1 for a null, and all their bytes."""
    offsets = _view(array, 1, _TEXTS[str(array.type)], len(array) + 1)
    text = np.frombuffer(array.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    lengths, known = np.diff(offsets), valid(array)
    if lengths[~known].any():
        text = text[np.repeat(known, lengths)]
    return np.where(known, lengths, -1), text


def lists(array: Any) -> tuple[Array, Any]:
    """Each list's length, and all their members. A null is an empty list."""
    return np.diff(numbers(array.offsets)) * valid(array), array.flatten()
