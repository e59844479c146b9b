"""Our declarations of NVIDIA's driver, and the strictness of the double that follows them."""

import os
import signal
import subprocess
import sys

import pytest

from harness import environment, gpu
from scripts import pypi

pytestmark = pytest.mark.gpu

READS_DEVICE_MEMORY = """
import ctypes, sys
driver = ctypes.CDLL(sys.argv[1])
context, address = ctypes.c_void_p(), ctypes.c_uint64()
assert driver.cuMemAlloc_v2(ctypes.byref(address), 64) != 0, "it needs a context"
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
driver.cuCtxPushCurrent_v2(context)
assert driver.cuMemAlloc_v2(ctypes.byref(address), 64) == 0
print("allocated", flush=True)
ctypes.string_at(address.value, 64)
"""


def test_the_declarations_agree_with_nvidias_headers():
    packages = pypi.environment("cuda_headers").parents[1]
    folders = [f"-I{folder}" for folder in packages.glob("lib/*/site-packages/nvidia/*/include")]
    source = environment.ROOT / "tests" / "unit" / "gpu" / "declarations.c"
    command = [os.environ.get("CC", "cc"), "-fsyntax-only", f"-I{environment.ROOT / 'src'}"]
    done = subprocess.run([*command, *folders, source], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@gpu.needs_double
def test_the_host_cannot_read_the_doubles_device_memory():
    command = [sys.executable, "-c", READS_DEVICE_MEMORY, gpu.DRIVER]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.stdout, done.returncode) == ("allocated\n", -signal.SIGSEGV), done.stderr
