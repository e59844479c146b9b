"""Arrays in a GPU's memory, reached through NVIDIA's driver itself, so that CuPy is not needed."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from whelk.pipeline.errors import InputError, PipelineError
from whelk.pipeline.tables import Array

NOT_SUPPORTED = 801
_DEVICE_ORDINAL = 9
_STREAM_PER_THREAD = c_void_p(2)
_HANDLE_BYTES = 64


class CudaError(PipelineError):
    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class Driver:
    """Any thread may call it. Each call leaves the thread's context as it found it."""

    def __init__(self, library: str) -> None:
        try:
            self._library = ctypes.CDLL(library)
        except OSError as error:
            raise CudaError(f"an array is on a GPU, but the driver did not load: {error}") from None
        self._contexts: dict[int, c_void_p] = {}
        self._call("cuInit", 0)

    def _call(self, name: str, *arguments: object) -> None:
        code = getattr(self._library, name)(*arguments)
        if code:
            text = c_char_p()
            self._library.cuGetErrorString(code, byref(text))
            raise CudaError(f"{name} failed: {(text.value or b'').decode()} ({code})", code)

    @contextlib.contextmanager
    def _on(self, gpu: int) -> Iterator[None]:
        if gpu not in self._contexts:
            device, context = c_int(), c_void_p()
            self._call("cuDeviceGet", byref(device), gpu)
            self._call("cuDevicePrimaryCtxRetain", byref(context), device)
            self._contexts[gpu] = context
        self._call("cuCtxPushCurrent_v2", self._contexts[gpu])
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def gpu_of(self, address: int) -> int:
        """0 where the driver does not say. Addresses are unified, so a copy works from there."""
        gpu = c_int()
        failed = self._library.cuPointerGetAttribute(byref(gpu), _DEVICE_ORDINAL, c_uint64(address))
        return 0 if failed else gpu.value

    def allocate(self, gpu: int, size: int) -> int:
        address = c_uint64()
        with self._on(gpu):
            self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address.value

    def free(self, gpu: int, address: int) -> None:
        with self._on(gpu):
            self._call("cuMemFree_v2", c_uint64(address))

    def ipc_handle(self, gpu: int, address: int) -> bytes:
        handle = ctypes.create_string_buffer(_HANDLE_BYTES)
        with self._on(gpu):
            self._call("cuIpcGetMemHandle", handle, c_uint64(address))
        return handle.raw

    def copy(self, gpu: int, to: int, source: int, size: int, after: int | None = None) -> None:
        """Either side may be the host's. It waits for the stream `after`, and then for the copy."""
        with self._on(gpu):
            if after is not None:
                self._call("cuStreamSynchronize", c_void_p(after))
            places = (c_uint64(to), c_uint64(source), c_size_t(size))
            self._call("cuMemcpyAsync", *places, _STREAM_PER_THREAD)
            self._call("cuStreamSynchronize", _STREAM_PER_THREAD)


_open = functools.lru_cache(maxsize=None)(Driver)


def driver() -> Driver:
    return _open(os.environ.get("WHELK_CUDA_LIBRARY") or "libcuda.so.1")


def is_on_gpu(array: object) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def _packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class DeviceArray:
    """A view of any object with __cuda_array_interface__, which it keeps alive."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    stream: int | None  # where the work that fills it was queued
    owner: object = field(repr=False)

    @classmethod
    def of(cls, array: Any) -> DeviceArray:
        facts = array.__cuda_array_interface__
        if facts.get("mask") is not None:
            raise InputError("a GPU array has a mask: fill in its missing values first")
        shape, dtype = tuple(facts["shape"]), np.dtype(facts["typestr"])
        strides = tuple(facts.get("strides") or _packed_strides(shape, dtype.itemsize))
        return cls(facts["data"][0], shape, strides, dtype, facts.get("stream"), array)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        layout = {"shape": self.shape, "strides": self.strides, "typestr": self.dtype.str}
        return {**layout, "data": (self.address, False), "stream": self.stream, "version": 3}

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)

    @property
    def is_packed(self) -> bool:
        packed = _packed_strides(self.shape, self.dtype.itemsize)
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, packed))

    @property
    def gpu(self) -> int:
        return driver().gpu_of(self.address)

    def __getitem__(self, rows: slice) -> DeviceArray:
        chosen = range(self.shape[0])[rows]
        return replace(
            self,
            address=self.address + chosen.start * self.strides[0],
            shape=(len(chosen), *self.shape[1:]),
            strides=(chosen.step * self.strides[0], *self.strides[1:]),
        )

    def to_host(self) -> Array:
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        before = -sum(reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + self.dtype.itemsize, np.uint8)
        driver().copy(self.gpu, span.ctypes.data, self.address - before, span.size, self.stream)
        return np.ndarray(self.shape, self.dtype, span, before, self.strides)


def on_host(array: Any) -> Array:
    return DeviceArray.of(array).to_host() if is_on_gpu(array) else np.asarray(array)
