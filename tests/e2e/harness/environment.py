"""Where the things under test are.

WHELK_BUILD        The build folder; build/ by default.
WHELK_SANITIZE     The sanitizers that it was built with, if any.
WHELK_TRITON_ENV   A virtual environment with nvidia-pytriton and perf_analyzer.
WHELK_PYTORCH_ENV  An environment with PyTorch, for the slow tests of its backend.
WHELK_TEST_SERVER  "triton" gives every test real Triton, to learn what Triton would have said.
"""

import importlib.util
import os
import sys
from pathlib import Path

import pytest

from scripts.peers.triton import Triton, TritonMissingError

HARNESS = Path(__file__).resolve().parent
ROOT = HARNESS.parents[2]
BUILD = Path(os.environ.get("WHELK_BUILD") or ROOT / "build").resolve()
SANITIZE = os.environ.get("WHELK_SANITIZE", "")
DEFAULT_PROGRAM = os.environ.get("WHELK_TEST_SERVER") or "whelk"
# Triton has no sanitizer's runtime, so it cannot load a backend that was built with one.
PLAIN_BUILD = ROOT / "build" if SANITIZE else BUILD

ENGINE_VARIABLE = "WHELK_ONNXRUNTIME_LIBRARY"
SANITIZER_OPTIONS = {
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "LSAN_OPTIONS": f"suppressions='{HARNESS / 'lsan.supp'}':print_suppressions=0",
    "TSAN_OPTIONS": f"suppressions='{HARNESS / 'tsan.supp'}':second_deadlock_stack=1",
}


def program(name):
    """One of the names of the program in the build."""
    path = BUILD / "bin" / name
    assert path.exists(), f"{path} is missing: run make, or set WHELK_BUILD"
    return path


def engine_library():
    """ONNX Runtime's library in this interpreter's wheel."""
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    return next(package.glob("capi/libonnxruntime.so*"))


def variables(build=BUILD):
    """The environment for a process that runs the backends of `build`."""
    result = dict(os.environ)
    # Python models run in the tests' own environment, as if it had been activated.
    result["VIRTUAL_ENV"] = sys.prefix
    result["CUDA_VISIBLE_DEVICES"] = ""  # a test that wants a GPU gets it from harness.gpu
    result["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), result.get("PATH", "")])
    linked = any(link.exists() for link in build.glob("backends/onnxruntime/libonnxruntime.so*"))
    if not linked:
        result.setdefault(ENGINE_VARIABLE, str(engine_library()))
    for name, ours in SANITIZER_OPTIONS.items():
        result[name] = ":".join(filter(None, [ours, result.get(name)]))
    return result


def triton_command(scratch=None):
    """Real Triton's command line, with our backends. Skips the test if there is none.

    Given a folder to make, Triton gets its own Python backend in place of ours.
    """
    backends = PLAIN_BUILD / "backends"
    if SANITIZE and (PLAIN_BUILD == BUILD or not any(backends.glob("*/libtriton_*.so"))):
        pytest.skip(f"Triton cannot load a sanitized backend, and {backends} has no plain one")
    if scratch:
        return _from_triton(lambda triton: triton.server_command_with_python(backends, scratch))
    return _from_triton(lambda triton: triton.server_command(backends))


def triton_folder():
    """Where real Triton is installed."""
    program = next(word for word in triton_command() if str(word).endswith("bin/tritonserver"))
    return Path(program).parents[1]


def perf_analyzer_command(scratch):
    """NVIDIA's perf_analyzer's command line. Skips the test if there is none."""
    return _from_triton(lambda triton: triton.perf_analyzer_command(scratch))


def _from_triton(find):
    folder = os.environ.get("WHELK_TRITON_ENV")
    if not folder:
        pytest.skip("WHELK_TRITON_ENV does not name an environment with real Triton")
    try:
        return find(Triton(Path(folder).resolve()))
    except TritonMissingError as error:
        pytest.skip(str(error))
