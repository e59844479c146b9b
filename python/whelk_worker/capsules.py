"""DLPack's structures, and the capsules that carry them."""

from __future__ import annotations

import ctypes
import sys
import threading
from typing import Any

CPU = 1
READ_ONLY = 1  # a flag

# A capsule borrows its name, so these must live as long as any.
_FRESH, _USED = b"dltensor", b"used_dltensor"
_FRESH_VERSIONED, _USED_VERSIONED = b"dltensor_versioned", b"used_dltensor_versioned"

_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)


class _Tensor(ctypes.Structure):
    """DLTensor, with its inner structures laid flat."""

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
    )


class _Managed(ctypes.Structure):
    """DLManagedTensor, of before DLPack 1."""

    _fields_ = (("tensor", _Tensor), ("manager_ctx", ctypes.c_void_p), ("deleter", _Deleter))
    major = 0
    flags = 0


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", _Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _function(name: str, result: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))


_is_named = _function("PyCapsule_IsValid", ctypes.c_int)
_address_in = _function("PyCapsule_GetPointer", ctypes.c_void_p)
_rename = _function("PyCapsule_SetName", ctypes.c_int)
_wrap = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def content_of(capsule: Any) -> Any:
    """The managed tensor in a capsule that has not been used; otherwise None."""
    for name, form in ((_FRESH, _Managed), (_FRESH_VERSIONED, _Versioned)):
        if _is_named(capsule, name):
            return form.from_address(_address_in(capsule, name))
    return None


def is_used(capsule: Any) -> bool:
    return bool(_is_named(capsule, _USED) or _is_named(capsule, _USED_VERSIONED))


class Loan:
    """Uses a capsule up, and in the end gives its tensor back to the library that made it."""

    def __init__(self, capsule: Any) -> None:
        managed = content_of(capsule)
        _rename(capsule, _USED_VERSIONED if isinstance(managed, _Versioned) else _USED)
        self._address = ctypes.addressof(managed)
        self._deleter = managed.deleter

    def __del__(self) -> None:
        if self._deleter:
            self._deleter(self._address)


class _Offer:
    """A capsule made without NumPy's help.

    A deleter may run on any thread, amid an exception or after Python's end, so it cannot be Python
    code. It is C's time(), which overwrites the first field, and a later offer sees that.
    """

    def __init__(self, owner: Any, address: int, shape: tuple[int, ...]) -> None:
        self._owner = owner
        self._address = address
        dims = (ctypes.c_int64 * len(shape))(*shape)
        tensor = _Tensor(data=address, device_type=CPU, ndim=len(shape), lanes=1, shape=dims)
        self._managed = _Managed(tensor, None, _Deleter(("time", ctypes.pythonapi)))
        self.capsule = _wrap(ctypes.addressof(self._managed), _FRESH, None)

    def is_over(self) -> bool:
        # One reference is the attribute, and one the argument.
        is_dropped = sys.getrefcount(self.capsule) <= 2 and _is_named(self.capsule, _FRESH)
        return bool(is_dropped or self._managed.tensor.data != self._address)


_offers: list[_Offer] = []
_offers_lock = threading.Lock()


def make(owner: Any, address: int, shape: tuple[int, ...]) -> Any:
    """A capsule that keeps the owner alive. The caller fills in the type."""
    offer = _Offer(owner, address, shape)
    capsule = offer.capsule
    with _offers_lock:
        _offers[:] = [*(other for other in _offers if not other.is_over()), offer]
    return capsule
