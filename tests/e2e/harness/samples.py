"""Values of each data type that a careless conversion would change."""

import ml_dtypes
import numpy as np

from . import wire
from .models import DTYPES


def extremes(datatype):
    """A one-dimensional array with the type's limits, and for BYTES awkward text."""
    dtype = DTYPES[datatype]
    if datatype == "BOOL":
        values = [True, False, False, True, True]
    elif datatype == "BYTES":
        values = [b"whelk", b"", b'q"b\\n\n\x01', b"nul\0inside", "\u00e9\u8c9d\U0001f41a".encode()]
    elif "INT" in datatype:
        limits = np.iinfo(dtype)
        values = [limits.min, limits.max, limits.max - 1, 0, 1]
    else:
        limits = ml_dtypes.finfo(dtype)
        values = [limits.min, limits.max, limits.smallest_subnormal, 0.1, -2.5, 1 / 3, 0.0]
    return np.array(values, dtype)


def raw(array):
    """An array's binary form."""
    return wire.prefixed(*array.ravel()) if array.dtype == object else array.tobytes()


def plain(array):
    """An array's elements as JSON values."""
    if array.dtype == object:
        return [value.decode() for value in array.ravel()]
    return (array if array.dtype.kind in "biu" else array.astype(np.float64)).ravel().tolist()
