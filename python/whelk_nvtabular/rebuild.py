"""Rebuilds NumPy's numbers, types and arrays from their inert records."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from whelk_nvtabular.arrays import TYPES, Array
from whelk_nvtabular.errors import UnsupportedError
from whelk_nvtabular.inert import Inert, fields, kind, origin

_NAMES = {"int": "int64", "float": "float64", "bool_": "bool", "longlong": "int64"}


def unknown(thing: Any, expected: str) -> UnsupportedError:
    return UnsupportedError(f"it has a {origin(thing) or type(thing).__name__} for {expected}")


def dtype(thing: Any) -> Any:
    """Of a dtype, a scalar type or the name of either. Only plain numbers and objects."""
    name = thing if isinstance(thing, str) else kind(thing)
    if name == "dtype":
        name = thing.state[1] + thing.arguments[0]
    elif name == "DType":
        name = fields(thing)["name"]
    name = _NAMES.get(name, name)
    if name in TYPES or re.fullmatch(r"[<|]?(b1|[iu][1248]|f[48]|O[48]?)", name):
        return np.dtype(object if "O" in name else name)
    raise UnsupportedError(f"it has values of the type '{name}'")


def type_name(thing: Any) -> str:
    """The name on the wire."""
    return TYPES.get(dtype(thing).name, "BYTES")


def scalar(thing: Any) -> Any:
    """None, a number or a string."""
    if thing is None or isinstance(thing, (int, float, str, bytes)):
        return thing
    if origin(thing) == "pandas._libs.missing.NA":
        return None
    if kind(thing) == "scalar":
        return _from_bytes(thing.arguments[1], dtype(thing.arguments[0]))[0].item()
    if is_array(thing) and array(thing).size == 1:
        return scalar(array(thing).item())
    raise unknown(thing, "a value")


def _from_bytes(data: Any, element: Any) -> Array:
    if kind(data) == "encode":  # bytes in the oldest protocols
        data = data.arguments[0].encode("latin-1")
    result: Array = np.frombuffer(data, element)  # which refuses to make objects
    return result


def is_array(thing: Any) -> bool:
    return isinstance(thing, Inert) and kind(thing) in ("_frombuffer", "_reconstruct")


def array(thing: Any) -> Array:
    """The members of an array of objects stay inert."""
    if not is_array(thing):
        raise unknown(thing, "an array")
    if kind(thing) == "_frombuffer":
        data, element, shape, order = thing.arguments
    else:
        _, shape, element, is_fortran, data = thing.state
        order = "F" if is_fortran else "C"
    if not dtype(element).hasobject:
        return _from_bytes(data, dtype(element)).reshape(shape, order=order)
    objects = np.empty(len(data), object)
    for index, member in enumerate(data):
        objects[index] = member
    return objects.reshape(shape)
