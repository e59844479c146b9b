"""A GPU for a test: the doubles of tests/unit/gpu/, or with WHELK_TEST_GPU=real this machine's.

A real one also needs onnxruntime-gpu, which `make test-gpu` sees to.
"""

import ctypes
import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from . import environment
from .models import repository
from .server import check_sanitizers
from .waiting import PATIENCE_S

IS_REAL = os.environ.get("WHELK_TEST_GPU") == "real"
FOLDER = environment.BUILD / "test-gpu"
DRIVER = "libcuda.so.1" if IS_REAL else FOLDER / "libgpu_double.so"
ROUNDS = 3
CU_DEVICE_ATTRIBUTE_INTEGRATED = 18


def _is_integrated():
    driver, value = ctypes.CDLL(DRIVER), ctypes.c_int()
    assert driver.cuInit(0) == 0, "NVIDIA's driver finds no GPU"
    assert driver.cuDeviceGetAttribute(ctypes.byref(value), CU_DEVICE_ATTRIBUTE_INTEGRATED, 0) == 0
    return bool(value.value)


IS_INTEGRATED = IS_REAL and _is_integrated()
needs_ipc = pytest.mark.skipif(IS_INTEGRATED, reason="an integrated GPU has no CUDA IPC")
needs_double = pytest.mark.skipif(IS_REAL, reason="it steers the driver's double, or counts on it")
ON_CPU = "instance_group { kind: KIND_CPU }"
ON_GPU = "instance_group { kind: KIND_GPU gpus: 0 }"


def variables(gpus=1, integrated=False, cuda_engine=True):
    """Changes to a server's environment. Without cuda_engine, ONNX Runtime is the CPU's."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    changes = {"CUDA_VISIBLE_DEVICES": first}
    cpu_engine = str(environment.engine_library())
    if IS_REAL:
        engine = os.environ["WHELK_TEST_GPU_ENGINE"] if cuda_engine else cpu_engine
        return changes | {environment.ENGINE_VARIABLE: engine}
    changes |= {"WHELK_CUDA_LIBRARY": str(DRIVER), "WHELK_NVML_LIBRARY": str(DRIVER)}
    changes |= {"DOUBLE_GPUS": str(gpus), "DOUBLE_INTEGRATED": str(int(integrated))}
    if cuda_engine:
        double = FOLDER / "libengine_double.so"
        if not double.exists():
            pytest.skip("the engine's double was not built: ONNX Runtime's header is missing")
        changes |= {environment.ENGINE_VARIABLE: str(double), "DOUBLE_ENGINE": cpu_engine}
    return changes


class Buffer:
    """Memory of the test's own process on GPU 0, as a client would share it."""

    def __init__(self, size):
        self._driver = ctypes.CDLL(str(DRIVER))
        context, self._address = ctypes.c_void_p(), ctypes.c_uint64()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self._call("cuCtxPushCurrent_v2", context)
        self._call("cuMemAlloc_v2", ctypes.byref(self._address), ctypes.c_size_t(size))
        handle = ctypes.create_string_buffer(64)
        self._call("cuIpcGetMemHandle", handle, self._address)
        self.size, self.handle = size, handle.raw
        self.write(bytes(size))

    def _call(self, name, *arguments):
        assert getattr(self._driver, name)(*arguments) == 0, name

    def _copy(self, to, source, size):
        stream = ctypes.c_void_p(2)
        self._call("cuMemcpyAsync", to, source, ctypes.c_size_t(size), stream)
        self._call("cuStreamSynchronize", stream)

    def write(self, content, offset=0):
        self._copy(ctypes.c_uint64(self._address.value + offset), content, len(content))

    def read(self):
        content = ctypes.create_string_buffer(self.size)
        self._copy(content, self._address, self.size)
        return content.raw

    def mappings_in(self, process):
        """How often another process has it open. Only for the double, whose handle names a file."""
        _magic, _exporter, _descriptor, inode = struct.unpack_from("QiiQ", self.handle)
        lines = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        return sum(line.split()[4:6] == [str(inode), "/memfd:gpu-double"] for line in lines)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call("cuMemFree_v2", self._address)
        self._call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


class Trial:
    """What the embedder saw. Each round maps an output's name to its callbacks and values."""

    def __init__(self, report, log):
        self.rounds = report["rounds"]
        self.copies = report["copies"] / len(self.rounds)  # by the driver, for each request
        self.log = log

    def check(self, expected=lambda a, b: (a + b, a - b)):
        """Asserts every round's values. Returns the rest, which all outputs must agree on."""
        seen = []
        for number, outputs in enumerate(self.rounds):
            assert sorted(outputs) == ["OUTPUT0", "OUTPUT1"], outputs
            wanted = expected(100 * number + np.arange(16), 2 * np.arange(16))
            for name, values in zip(sorted(outputs), wanted):
                assert outputs[name]["values"] == values.tolist()
                seen.append({key: value for key, value in outputs[name].items() if key != "values"})
        assert all(entry == seen[0] for entry in seen), seen
        return seen[0]


class Embedder:
    """Runs tests/unit/gpu/embedder.c, and holds it to a clean exit."""

    def __init__(self, folder, models, changes, pool_bytes=None):
        self._log_path = folder / "embedder.log"
        command = [FOLDER / "embedder", repository(folder / "models", *models)]
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                command + [str(pool_bytes)] * (pool_bytes is not None),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=environment.variables() | changes,
            )

    @property
    def log(self):
        return self._log_path.read_text(errors="replace")

    def __call__(self, model, inputs="CPU", query="none", choice="same", callers=1):
        start = len(self.log)
        print(model, inputs, query, choice, callers, file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"the embedder ended with {self._process.wait()}:\n{self.log[-4000:]}"
        return Trial(json.loads(line), self.log[start:])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self._process.communicate(timeout=PATIENCE_S)
        finally:
            self._process.kill()
        check_sanitizers(self.log)
        assert self._process.returncode == 0, self.log[-4000:]
