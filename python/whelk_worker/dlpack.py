"""Shares arrays with other libraries by DLPack, without a copy.

NumPy's own support lacks BF16, in older releases bool too, and takes no bare capsule. So capsules
are read here, and those that NumPy makes have their type corrected.
"""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from whelk_worker.datatypes import BF16, BOOL, HELD_AS
from whelk_worker.errors import TritonModelException

if TYPE_CHECKING:
    from whelk_worker.datatypes import Array

CPU = 1
_CUDA = 2
_CUDA_HOST = 3

# A capsule borrows its name, so these must live as long as any.
_FRESH = b"dltensor"
_USED = b"used_dltensor"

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


class _ManagedTensor(ctypes.Structure):
    """DLManagedTensor, with its inner structures laid flat."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.PYFUNCTYPE(None, ctypes.c_void_p)),
    )


def _capsule_function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _capsule_function("PyCapsule_IsValid", ctypes.c_int)
_address_in = _capsule_function("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _capsule_function("PyCapsule_SetName", ctypes.c_int)


class _Lender:
    """Memory that NumPy can make an array of. The array keeps the owner alive."""

    def __init__(self, owner: Any, address: int, shape: tuple[int, ...], typestr: str) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": typestr,
        }


class _Loan:
    """Gives a tensor back to the library that made it."""

    def __init__(self, managed: _ManagedTensor) -> None:
        self._address = ctypes.addressof(managed)
        self._deleter = managed.deleter

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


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


def _check_contiguous(shape: tuple[int, ...], strides: Any) -> None:
    if not strides or 0 in shape:
        return
    step = 1
    for axis in reversed(range(len(shape))):
        if shape[axis] != 1 and strides[axis] != step:
            raise TritonModelException(
                "DLPack tensor is not contiguous. Only contiguous DLPack tensors that are stored "
                "in C-Order are supported."
            )
        step *= shape[axis]


def _capsule_of(source: Any) -> Any:
    if isinstance(source, np.ndarray):  # which may be bool or read-only, and so refuse
        source = source if source.flags.writeable else source.copy("K")
        if source.dtype == np.bool_:
            return _retyped(source.view(np.uint8).__dlpack__(), BOOL)
    if hasattr(source, "__dlpack__") and hasattr(source, "__dlpack_device__"):
        _check_device(source.__dlpack_device__()[0])
        return source.__dlpack__()
    if _is_named(source, _USED):
        raise TritonModelException("DLPack capsule has been used. Each can be used only once.")
    if not _is_named(source, _FRESH):
        raise TritonModelException(
            "Provided tensor is not supported. Tensor must be a DLPack capsule or have "
            f"`__dlpack__` and `__dlpack_device__` attributes, and is a {type(source).__name__}"
        )
    return source


def take(source: Any) -> tuple[int, Array]:
    """The type of a capsule or another library's tensor, and an array on its memory."""
    capsule = _capsule_of(source)
    managed = _ManagedTensor.from_address(_address_in(capsule, _FRESH))
    _check_device(managed.device_type)
    type_number = _TYPE_OF.get((managed.code, managed.bits)) if managed.lanes == 1 else None
    if type_number is None:
        raise TritonModelException(
            f"DLPack type is not supported: code {managed.code}, {managed.bits} bits, "
            f"{managed.lanes} lanes."
        )
    shape = tuple(managed.shape[axis] for axis in range(managed.ndim))
    _check_contiguous(shape, managed.strides)
    dtype = HELD_AS[type_number]
    if 0 in shape:
        return type_number, np.empty(shape, dtype)
    _rename(capsule, _USED)
    lender = _Lender(_Loan(managed), managed.data + managed.byte_offset, shape, dtype.str)
    return type_number, np.asarray(lender)


def _retyped(capsule: Any, type_number: int) -> Any:
    managed = _ManagedTensor.from_address(_address_in(capsule, _FRESH))
    managed.code, managed.bits = _FORM_OF[type_number]
    return capsule


def lend(owner: Any, type_number: int, array: Array) -> Any:
    """A capsule on a contiguous array's memory, which keeps the array's owner alive."""
    lender = _Lender(owner, array.ctypes.data, array.shape, f"=u{array.itemsize}")
    bits = np.asarray(lender)
    if not hasattr(bits, "__dlpack__"):
        raise TritonModelException(f"to_dlpack() needs NumPy 1.22, and this is {np.__version__}")
    return _retyped(bits.__dlpack__(), type_number)
