"""Adds an engine to a build or an install. `make` fetches only ONNX Runtime for the CPU unasked.

python3 -m scripts.engines ENGINE PREFIX
"""

from __future__ import annotations

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from scripts import build, libraries, pypi
from scripts.shell import DEPS, SetupError, provide, say

TENSORFLOW_LIBRARY = "libtensorflow_cc.so.2"
# The second pattern is for the libraries that some wheels bundle.
TENSORFLOW_FILES = ("tensorflow/libtensorflow*.so*", "*.libs/*.so*", "tensorflow/THIRD_PARTY_*")
# Those of the C API, which only the tests use.
TENSORFLOW_HEADERS = ("tensorflow/c/*.h", "tsl/c/tsl_status.h", "platform/ctstring*.h")
HEADERS_IN_WHEEL = "tensorflow/include/"

# The library finds what the wheel bundles by a relative path, so the folders are kept.
TREELITE_LIBRARY = "treelite/lib/libtreelite.so"
TREELITE_FILES = (TREELITE_LIBRARY, "treelite.libs/*.so*")

# The version in its name is the release's, so it is given as a pattern.
OPENVINO_LIBRARY = "libopenvino_c.so.*"
OPENVINO_FILES = ("openvino/libs/*", "licenses/LICENSE", "licensing/*third-party*")
OPENVINO_HEADERS = "openvino/include/openvino/c/"

# Of NVIDIA's wheels.
CUDA_LIBRARIES = "nvidia/*/lib/*.so*"
CUDA_LICENCES = "nvidia_*.dist-info/licenses/*"

# conda-forge's build without MKL, a 200 MB download. PyPI's brings gigabytes of CUDA with it.
PYTORCH = ("pytorch=2.13=cpu_generic*", "python=3.12", "numpy")


def _unpack(wanted: str, folder: Path, destination: Callable[[str], str | None], main: str) -> None:
    """Takes from a wheel the files that have a destination, of which `main` must be one."""
    with tempfile.TemporaryDirectory(dir=folder) as download:
        # The C library is the same in the wheel of every Python, so ours does not matter.
        any_python = ["--python-version=3.12", "--only-binary=:all:", "--no-deps"]
        pypi.pip(sys.executable, "download", *any_python, "--dest", download, wanted)
        with zipfile.ZipFile(next(Path(download).glob("*.whl"))) as wheel:
            for member in wheel.namelist():
                if ".." not in PurePosixPath(member).parts and (name := destination(member)):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with wheel.open(member) as source, (folder / name).open("wb") as target:
                        shutil.copyfileobj(source, target, 1 << 20)
    if not any(folder.glob(main)):
        raise SetupError(f"the wheel of {wanted} has no {main}")


def _destination(member: str) -> str | None:
    """Where a file of TensorFlow's wheel goes, if it is needed."""
    path = PurePosixPath(member)
    if member.startswith(HEADERS_IN_WHEEL) and any(map(path.match, TENSORFLOW_HEADERS)):
        return str(path.relative_to("tensorflow"))
    return path.name if any(map(path.match, TENSORFLOW_FILES)) else None


def tensorflow() -> Path:
    """A folder with TensorFlow's libraries, notices and include/, taken from its makers' wheel."""
    folder = DEPS / "tensorflow"
    (wanted,) = pypi.pins(pypi.REQUIREMENTS / "tensorflow.txt")
    if platform.machine() != "x86_64":  # where the only build is the one for CPUs
        wanted = wanted.replace("tensorflow-cpu", "tensorflow")

    def fill() -> None:
        say(f"Fetching the engine: {wanted} (300 MB, and 900 MB unpacked)")
        _unpack(wanted, folder, _destination, TENSORFLOW_LIBRARY)

    return provide(folder, wanted, fill)


def treelite() -> Path:
    """A folder with TREELITE_LIBRARY and what that needs, taken from its makers' wheel."""
    folder = DEPS / "treelite"
    (wanted,) = pypi.pins(pypi.REQUIREMENTS / "treelite.txt")

    def destination(member: str) -> str | None:
        path = PurePosixPath(member)
        return member if not path.is_absolute() and any(map(path.match, TREELITE_FILES)) else None

    def fill() -> None:
        say(f"Fetching the engine: {wanted}")
        _unpack(wanted, folder, destination, TREELITE_LIBRARY)

    return provide(folder, wanted, fill)


def openvino() -> Path:
    """A folder with OpenVINO's libraries, notices and include/, taken from its makers' wheel."""
    folder = DEPS / "openvino"
    (wanted,) = pypi.pins(pypi.REQUIREMENTS / "openvino.txt")

    def destination(member: str) -> str | None:
        path = PurePosixPath(member)
        if member.startswith(OPENVINO_HEADERS):
            return str(path.relative_to("openvino"))
        return path.name if any(map(path.match, OPENVINO_FILES)) else None

    def fill() -> None:
        say(f"Fetching the engine: {wanted} (60 MB, and 170 MB unpacked)")
        _unpack(wanted, folder, destination, OPENVINO_LIBRARY)

    return provide(folder, wanted, fill)


def _place(source: Path, folder: Path) -> None:
    """A hard link, or else a copy. By renaming, since a running server may have the old one."""
    target = folder / source.name
    if target.is_file():
        old, new = target.stat(), source.stat()
        if (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns):
            return
    partial = folder / f".{source.name}.{os.getpid()}.partial"
    try:
        try:
            os.link(source, partial)
        except OSError:
            shutil.copy2(source, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _backend_folder(prefix: Path, backend: str) -> Path:
    folder = prefix / "backends" / backend
    if not folder.parent.is_dir():
        raise SetupError(
            f"{prefix} has no backends/; expected build/ after `make`, or the PREFIX of "
            "`make install`"
        )
    folder.mkdir(exist_ok=True)
    return folder


def install_tensorflow(prefix: Path) -> Path:
    """Puts the engine beside the backend of a build or an install, and returns its library."""
    folder = _backend_folder(prefix, "tensorflow")
    for file in tensorflow().glob("[!.]*"):
        if file.is_file():
            _place(file, folder)
    return folder / TENSORFLOW_LIBRARY


def install_treelite(prefix: Path) -> Path:
    """The same for the fil backend."""
    folder, source = _backend_folder(prefix, "fil"), treelite()
    for file in (file for pattern in TREELITE_FILES for file in source.glob(pattern)):
        target = folder / file.parent.relative_to(source)
        target.mkdir(parents=True, exist_ok=True)
        _place(file, target)
    return folder / TREELITE_LIBRARY


def install_openvino(prefix: Path) -> Path:
    """The same for the openvino backend, where the onnxruntime backend's accelerator also looks."""
    folder, source = _backend_folder(prefix, "openvino"), openvino()
    for file in source.glob("[!.]*"):
        if file.is_file():
            _place(file, folder)
    return folder / next(source.glob(OPENVINO_LIBRARY)).name


def install_onnxruntime(prefix: Path) -> Path:
    """The build for the CPU, as `make` places it."""
    folder = _backend_folder(prefix, "onnxruntime")
    build.place_engine(build.RELEASE, prefix)
    return folder / "libonnxruntime.so"


def install_onnxruntime_gpu(prefix: Path) -> Path:
    """Replaces that with the build for CUDA, and puts the libraries that it needs into lib/cuda/,
    which LD_LIBRARY_PATH must name."""
    folder, cuda = _backend_folder(prefix, "onnxruntime"), prefix / "lib" / "cuda"
    wanted = pypi.pins(pypi.REQUIREMENTS / "gpu.txt")
    say(f"Fetching the engine: {' '.join(wanted)}")
    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        options = ["--no-cache-dir", "--no-compile", "--target", scratch]
        pypi.pip(sys.executable, "install", *options, *wanted)
        packages = Path(scratch)
        cuda.mkdir(parents=True, exist_ok=True)
        for file in packages.glob(CUDA_LIBRARIES):
            _place(file, cuda)
        for file in packages.glob(CUDA_LICENCES):
            package = file.relative_to(packages).parts[0].partition("-")[0]
            (prefix / "share" / "licenses" / package).mkdir(parents=True, exist_ok=True)
            _place(file, prefix / "share" / "licenses" / package)
        for file in (packages / "onnxruntime").rglob("*"):
            if any(map(file.match, pypi.ENGINE_FILES)):
                _place(file, folder)
        library = next(packages.glob("onnxruntime/capi/libonnxruntime.so.*")).name
    link = folder / "libonnxruntime.so"
    link.unlink(missing_ok=True)
    link.symlink_to(library)
    return link


def install_pytorch(prefix: Path) -> Path:
    """Makes python/, an environment for PyTorch, Python and NVTabular models, and returns its
    interpreter. The server uses it when its bin/ is on PATH. It cannot be moved."""
    _backend_folder(prefix, "pytorch")
    folder = prefix / "python"
    python = folder / "bin" / "python3"
    libraries.conda_install(folder, [*PYTORCH, "pip"])
    worker = pypi.pins(pypi.REQUIREMENTS / "worker.txt")
    pypi.pip(python, "install", "--no-compile", *(pin for pin in worker if "numpy" not in pin))
    # conda's bytecode is stale, and a worker cannot renew it in a read-only install. A file that
    # does not compile is one that nothing imports.
    say("Compiling its modules")
    compile_all = ["-m", "compileall", "-qq", "-j0", "-x", "/(tests?|testing/_internal)/"]
    subprocess.run([str(python), "-I", *compile_all, str(folder / "lib")], check=False)
    return python


INSTALLERS = {
    "onnxruntime": install_onnxruntime,
    "onnxruntime-gpu": install_onnxruntime_gpu,
    "openvino": install_openvino,
    "pytorch": install_pytorch,
    "tensorflow": install_tensorflow,
    "treelite": install_treelite,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python3 -m scripts.engines", description="Installs an engine beside its backend."
    )
    parser.add_argument("engine", choices=INSTALLERS)
    parser.add_argument("prefix", type=Path, help="build, or the PREFIX of `make install`")
    options = parser.parse_args()
    prefix = options.prefix.expanduser().resolve()
    try:
        say(f"Installed {INSTALLERS[options.engine](prefix)}")
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
