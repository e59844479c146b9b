"""Memory that is shared with the server. A region holds the tensors of one mini-batch at a time.

A request that failed may still be running, and may write its outputs at any later time. So its
region is retired, and never read or lent again.
"""

from __future__ import annotations

import abc
import base64
import contextlib
import logging
import mmap
import os
import threading
import time
import uuid
import weakref
from typing import Any, Callable

import numpy as np
from tritonclient.utils import InferenceServerException

from whelk.pipeline import cuda
from whelk.pipeline.cuda import DeviceArray
from whelk.pipeline.errors import PipelineError
from whelk.pipeline.tables import Array

_log = logging.getLogger("whelk.pipeline")
_MOST_RETIRED = 8
_IN_USE_PATIENCE_S = 3
_IN_USE_PAUSE_S = 0.01


def finally_call(
    owner: object, action: Callable[..., None], *arguments: object
) -> Callable[[], object]:
    """The action runs once: when the result is called, the owner is dropped or the process ends."""
    return weakref.finalize(owner, _in_process, os.getpid(), action, *arguments)


def _in_process(owner: int, action: Callable[..., None], *arguments: object) -> None:
    if os.getpid() == owner:  # a forked child's exit must not take its parent's memory
        with contextlib.suppress(FileNotFoundError):
            action(*arguments)


class Region(abc.ABC):
    gpu: int | None = None

    def __init__(self, size: int) -> None:
        self.size = size
        self.name = f"whelk_pipeline_{os.getpid()}_{uuid.uuid4().hex}"
        self.is_registered = False

    def _on_free(self, action: Callable[..., None], *arguments: object) -> None:
        self._free = finally_call(self, action, *arguments)

    def free(self) -> None:
        self._free()

    @abc.abstractmethod
    def write(self, offset: int, tensor: Array | DeviceArray) -> None: ...

    @abc.abstractmethod
    def read(self, offset: int, size: int) -> Array:
        """A copy of these bytes."""

    @abc.abstractmethod
    def register(self, client: Any, timeout_s: float) -> None: ...

    @abc.abstractmethod
    def unregister(self, client: Any, timeout_s: float) -> None: ...


class SystemRegion(Region):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        path = f"/dev/shm/{self.name}"
        try:
            file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            self._on_free(os.unlink, path)
            try:
                os.posix_fallocate(file, 0, size)  # or a full /dev/shm would be a SIGBUS later
                self._bytes = np.frombuffer(mmap.mmap(file, size), np.uint8)
            finally:
                os.close(file)
        except OSError as error:
            raise PipelineError(f"cannot make {size} bytes in /dev/shm: {error.strerror}") from None

    def write(self, offset: int, tensor: Array | DeviceArray) -> None:
        values = cuda.on_host(tensor)
        np.ndarray(values.shape, values.dtype, self._bytes, offset)[...] = values

    def read(self, offset: int, size: int) -> Array:
        return self._bytes[offset : offset + size].copy()

    def register(self, client: Any, timeout_s: float) -> None:
        key = f"/{self.name}"
        client.register_system_shared_memory(self.name, key, self.size, client_timeout=timeout_s)

    def unregister(self, client: Any, timeout_s: float) -> None:
        client.unregister_system_shared_memory(self.name, client_timeout=timeout_s)


class CudaRegion(Region):
    gpu: int

    def __init__(self, size: int, gpu: int) -> None:
        super().__init__(size)
        self.gpu, self._driver = gpu, cuda.driver()
        self._address = self._driver.allocate(gpu, size)
        self._on_free(self._driver.free, gpu, self._address)
        self._handle = base64.b64encode(self._driver.ipc_handle(gpu, self._address))

    def write(self, offset: int, tensor: Array | DeviceArray) -> None:
        to = self._address + offset
        if isinstance(tensor, DeviceArray) and tensor.is_packed:
            self._driver.copy(self.gpu, to, tensor.address, tensor.nbytes, tensor.stream)
        else:
            packed = np.ascontiguousarray(cuda.on_host(tensor))
            self._driver.copy(self.gpu, to, packed.ctypes.data, packed.nbytes)

    def read(self, offset: int, size: int) -> Array:
        copy = np.empty(size, np.uint8)
        self._driver.copy(self.gpu, copy.ctypes.data, self._address + offset, size)
        return copy

    def register(self, client: Any, timeout_s: float) -> None:
        client.register_cuda_shared_memory(
            self.name, self._handle, self.gpu, self.size, client_timeout=timeout_s
        )

    def unregister(self, client: Any, timeout_s: float) -> None:
        client.unregister_cuda_shared_memory(self.name, client_timeout=timeout_s)


class RegionPool:
    """One worker's regions. It names only these to the server, never all regions."""

    def __init__(self, client: Any, timeout_s: float) -> None:
        self._client, self._timeout_s = client, timeout_s
        self._has_ipc = True
        self._lock = threading.Lock()  # guards the lists
        self._idle: list[Region] = []
        self._retired: list[Region] = []

    def borrow(self, size: int, gpu: int | None) -> Region:
        gpu = gpu if self._has_ipc else None
        with self._lock:
            for region in [region for region in self._idle if region.gpu == gpu]:
                self._idle.remove(region)
                if region.size >= size:
                    return region
                self._retired.append(region)
        if gpu is not None:
            try:
                return CudaRegion(size, gpu)
            except cuda.CudaError as error:
                if error.code != cuda.NOT_SUPPORTED:
                    raise
                _log.warning("this GPU has no CUDA IPC, so system shared memory is used")
                self._has_ipc = False
        return SystemRegion(size)

    def register(self, region: Region) -> None:
        """Raises what tritonclient raises."""
        if not region.is_registered:
            try:
                region.register(self._client, self._timeout_s)
            except InferenceServerException as error:
                if error.status() != "StatusCode.ALREADY_EXISTS":  # nobody else has this name
                    raise
            region.is_registered = True
            if len(self._retired) > _MOST_RETIRED:  # the server answers, but no request succeeds
                self.free_retired()

    def give_back(self, region: Region) -> None:
        with self._lock:
            self._idle.append(region)

    def retire(self, region: Region) -> None:
        with self._lock:
            self._retired.append(region)
            for idle in self._idle:
                idle.is_registered = False  # the server may have restarted

    def free_retired(self) -> None:
        """Those that the server does not let go of are kept for the next call."""
        with self._lock:
            regions, self._retired = self._retired, []
        kept = self._release(regions)
        with self._lock:
            self._retired += kept

    def close(self) -> None:
        """Call it when none is on loan."""
        regions, self._idle, self._retired = self._idle + self._retired, [], []
        for region in self._release(regions, _IN_USE_PATIENCE_S):
            region.free()

    def _unregister(self, region: Region, deadline: float) -> None:
        """Triton holds a region for a moment after its reply, and refuses meanwhile."""
        while True:
            try:
                return region.unregister(self._client, self._timeout_s)
            except InferenceServerException as error:
                if "currently in use" not in str(error) or time.monotonic() >= deadline:
                    raise
                _log.debug("the server still uses %s", region.name)
            time.sleep(_IN_USE_PAUSE_S)

    def _release(self, regions: list[Region], patience_s: float = 0) -> list[Region]:
        deadline = time.monotonic() + patience_s
        kept: list[Region] = []
        for index, region in enumerate(regions):
            try:
                self._unregister(region, deadline)
            except InferenceServerException as error:
                _log.info("the server did not unregister %s: %s", region.name, error)
                if error.status() == "StatusCode.DEADLINE_EXCEEDED":  # wait for it only once
                    return kept + regions[index:]
                kept.append(region)
            else:
                region.free()
        return kept
