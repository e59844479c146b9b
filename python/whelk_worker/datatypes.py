"""Tensor types by number and by name, and the form in which strings travel."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    Array = np.ndarray[Any, Any]

BOOL = 1
UINT8 = 2
BYTES = 13
BF16 = 14

TRITON_STRING_TO_NUMPY: dict[str, Any] = {
    "TYPE_BOOL": bool,
    **{
        f"TYPE_{prefix}INT{bits}": np.dtype(f"{prefix.lower()}int{bits}").type
        for prefix in ("U", "")
        for bits in (8, 16, 32, 64)
    },
    **{f"TYPE_FP{bits}": np.dtype(f"float{bits}").type for bits in (16, 32, 64)},
    "TYPE_STRING": np.object_,
}

# The names above stand in the order of their numbers.
_DTYPES = {number: np.dtype(kind) for number, kind in enumerate(TRITON_STRING_TO_NUMPY.values(), 1)}

# The dtype of the array that holds a tensor. NumPy has no BF16, so its bits are held.
HELD_AS = {**_DTYPES, BF16: np.dtype(np.uint16)}
NUMERIC_TYPE_OF = {dtype: number for number, dtype in _DTYPES.items() if number != BYTES}

_LENGTH = struct.Struct("<I")


def triton_string_to_numpy(triton_type_string: str) -> Any:
    return TRITON_STRING_TO_NUMPY[triton_type_string]


def triton_to_numpy_type(data_type: Any) -> Any:
    dtype = _DTYPES.get(data_type)
    return None if dtype is None else dtype.type


def numpy_to_triton_type(data_type: Any) -> int | None:
    if data_type == np.bytes_:
        return BYTES
    return next((number for number, dtype in _DTYPES.items() if data_type == dtype.type), None)


def holds_strings(array: Array) -> bool:
    return array.dtype.kind in "OS"


def pack_strings(array: Array) -> bytes:
    """Each element as its length and its bytes. One that is not bytes travels as its str()."""
    parts = []
    for element in array.ravel().tolist():
        data = element if isinstance(element, bytes) else str(element).encode()
        parts.append(_LENGTH.pack(len(data)))
        parts.append(data)
    return b"".join(parts)


def serialize_byte_tensor(input_tensor: Array) -> bytes | tuple[()] | None:
    if not input_tensor.size:
        return ()
    return pack_strings(input_tensor) if holds_strings(input_tensor) else None


def deserialize_bytes_tensor(encoded_tensor: Any) -> Array:
    data = bytes(encoded_tensor)
    elements = []
    end = 0
    while end < len(data):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        elements.append(data[start:end])
    if end > len(data):
        raise struct.error(f"the last string lacks {end - len(data)} of its bytes")
    array = np.empty(len(elements), np.object_)
    array[:] = elements
    return array
