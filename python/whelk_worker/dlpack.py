"""Shares arrays with other libraries by DLPack, without a copy.

NumPy's own support lacks BF16, in older releases bool too, and takes no bare capsule. So capsules
are read here, and those that NumPy makes have their type corrected.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from whelk_worker import capsules
from whelk_worker.capsules import CPU
from whelk_worker.datatypes import BF16, BOOL, HELD_AS, NUMERIC_TYPE_OF
from whelk_worker.errors import TritonModelException

if TYPE_CHECKING:
    from whelk_worker.datatypes import Array

DEVICE = (CPU, 0)
_CUDA = 2
_CUDA_HOST = 3
_VERSION = (1, 0)

_CODE_OF_KIND = {"i": 0, "u": 1, "f": 2}
_FORM_OF = {  # a type's DLPack code and bits
    **{
        number: (_CODE_OF_KIND[dtype.kind], dtype.itemsize * 8)
        for number, dtype in HELD_AS.items()
        if dtype.kind in _CODE_OF_KIND
    },
    BF16: (4, 16),
    BOOL: (6, 8),
}
_TYPE_OF = {form: number for number, form in _FORM_OF.items()}


class _Lender:
    """Memory that NumPy can make an array of. The array keeps the owner alive."""

    def __init__(
        self, owner: Any, address: int, shape: tuple[int, ...], typestr: str, read_only: bool
    ) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, read_only),
            "shape": shape,
            "typestr": typestr,
        }


def _check_device(device_type: int) -> None:
    if device_type == _CUDA:
        raise TritonModelException(
            "DLPack tensor is in a GPU's memory. Python models exchange tensors in the CPU's: "
            "copy it there first, for example with .cpu()."
        )
    if device_type not in (CPU, _CUDA_HOST):
        raise TritonModelException(
            f"DLDevice type {int(device_type)} is not support by Python backend."
        )


def _check_contiguous(shape: tuple[int, ...], strides: Any, step: int = 1) -> None:
    if not strides or 0 in shape:
        return
    for axis in reversed(range(len(shape))):
        if shape[axis] != 1 and strides[axis] != step:
            raise TritonModelException(
                "DLPack tensor is not contiguous. Only contiguous DLPack tensors that are stored "
                "in C-Order are supported."
            )
        step *= shape[axis]


def _export(source: Any, max_version: tuple[int, int] | None) -> Any:
    try:
        return source.__dlpack__(max_version=max_version)
    except TypeError:  # a library of before DLPack 1
        return source.__dlpack__()


def _capsule_of(source: Any) -> Any:
    if hasattr(source, "__dlpack__") and hasattr(source, "__dlpack_device__"):
        _check_device(source.__dlpack_device__()[0])
        source = _export(source, _VERSION)
    if capsules.is_used(source):
        raise TritonModelException("DLPack capsule has been used. Each can be used only once.")
    managed = capsules.content_of(source)
    if managed is None:
        raise TritonModelException(
            "Provided tensor is not supported. Tensor must be a DLPack capsule or have "
            f"`__dlpack__` and `__dlpack_device__` attributes, and is a {type(source).__name__}"
        )
    if managed.major > _VERSION[0]:
        raise TritonModelException(f"DLPack version {managed.major} is not supported.")
    return source


def take(source: Any) -> tuple[int, Array]:
    """The type of a capsule or another library's tensor, and an array on its memory."""
    # NumPy, by its release, may refuse to export an array that is bool or read-only, or any.
    if isinstance(source, np.ndarray) and source.dtype in NUMERIC_TYPE_OF:
        _check_contiguous(source.shape, source.strides, source.itemsize)
        return NUMERIC_TYPE_OF[source.dtype], np.asarray(source)
    capsule = _capsule_of(source)
    managed = capsules.content_of(capsule)
    tensor = managed.tensor
    _check_device(tensor.device_type)
    type_number = _TYPE_OF.get((tensor.code, tensor.bits)) if tensor.lanes == 1 else None
    if type_number is None:
        raise TritonModelException(
            f"DLPack type is not supported: code {tensor.code}, {tensor.bits} bits, "
            f"{tensor.lanes} lanes."
        )
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    _check_contiguous(shape, tensor.strides)
    dtype = HELD_AS[type_number]
    loan = capsules.Loan(capsule)
    if 0 in shape:
        return type_number, np.empty(shape, dtype)
    read_only = bool(managed.flags & capsules.READ_ONLY)
    lender = _Lender(loan, tensor.data + tensor.byte_offset, shape, dtype.str, read_only)
    return type_number, np.asarray(lender)


def lend(
    tensor: object, type_number: int, array: Array, max_version: tuple[int, int] | None
) -> Any:
    """A capsule on a contiguous array's memory. It holds the array and, as in Triton, tensor."""
    address = array.ctypes.data
    owner = (tensor, array)
    if hasattr(array, "__dlpack__"):
        bits = np.asarray(_Lender(owner, address, array.shape, f"=u{array.itemsize}", False))
        capsule = _export(bits, max_version)
    else:  # before NumPy 1.22
        capsule = capsules.make(owner, address, array.shape)
    managed = capsules.content_of(capsule)
    managed.tensor.code, managed.tensor.bits = _FORM_OF[type_number]
    if not array.flags.writeable:
        managed.flags |= capsules.READ_ONLY  # which only a versioned capsule carries
    return capsule
