"""Runs CMake, and completes its output to an install that can be moved.

CMake builds bin/, lib/, include/ and backends/. Added here are the engine, a Python environment
with NumPy, and conda-forge's libraries when those were linked; the run paths find them relative to
$ORIGIN.
"""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scripts import libraries, pypi, toolchains
from scripts.shell import ROOT, SetupError, jobs, run, say

# Each of these separates or quotes something in run paths, linker options or CMake's lists.
FORBIDDEN_IN_PATHS = ":;,$#\"'\\\n[]|"
# Libraries put here would replace the system's own for every program.
SHARED_PREFIXES = (Path("/"), Path("/usr"), Path("/usr/local"))


class Variant(NamedTuple):
    folder: Path
    sanitize: str = ""
    toolchain: toolchains.Toolchain | None = None  # in place of this machine's compiler and glibc
    counts_lines: bool = False

    def library_prefix(self) -> Path | None:
        """Where the C libraries are; None when they are the system's."""
        return self.toolchain.libraries() if self.toolchain else libraries.conda_prefix()


RELEASE = Variant(ROOT / "build")
ASAN = Variant(ROOT / "build-asan", "address,undefined")
TSAN = Variant(ROOT / "build-tsan", "thread")
ARM64 = Variant(ROOT / "build-arm64", toolchain=toolchains.ARM64)
X86_64 = Variant(ROOT / "build-x86_64", toolchain=toolchains.X86_64)
COVERAGE = Variant(ROOT / "build-coverage", counts_lines=True)
VARIANTS = (RELEASE, COVERAGE, ASAN, TSAN, ARM64, X86_64)


def check_path(path: Path) -> None:
    for character in FORBIDDEN_IN_PATHS:
        if character in str(path):
            raise SetupError(
                f"cannot build in {path}: the linker or CMake would misread the {character!r} in "
                "that path. Move the checkout to a folder without one (spaces are fine)."
            )


def _toolchain_options(variant: Variant) -> list[str]:
    """The options that CMake cannot change without starting afresh."""
    options = ["-GNinja", f"-S{ROOT}", f"-B{variant.folder}"]
    prefix = libraries.conda_prefix()
    if prefix:
        options += [
            f"-DCMAKE_MAKE_PROGRAM={libraries.tool('ninja')}",
            f"-DCMAKE_PREFIX_PATH={prefix}",
        ]
    if variant.toolchain:
        options += variant.toolchain.cmake_options()
    if variant.library_prefix():
        options += [
            # A library that environment.yml lacks is an error, not taken from the system.
            f"-DCMAKE_FIND_ROOT_PATH={variant.library_prefix()}",
            "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
            "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
            "-DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER",
        ]
    # What is installed sets its own run path, relative to $ORIGIN. This one is for the rest.
    rpath = ["-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON", f"-DCMAKE_INSTALL_RPATH={variant.folder}/lib"]
    return options + rpath


def _project_options(variant: Variant, tests: bool) -> list[str]:
    options = {
        "CMAKE_BUILD_TYPE": "Debug" if variant.sanitize or variant.counts_lines else "Release",
        "WHELK_SANITIZE": variant.sanitize,
        "WHELK_TESTS": "ON" if tests else "OFF",
        "WHELK_WERROR": "OFF" if os.environ.get("WERROR", "") in ("", "0") else "ON",
    }
    if variant.counts_lines:
        options["CMAKE_PROJECT_INCLUDE"] = str(ROOT / "cmake" / "coverage.cmake")
    if tests and variant.toolchain and variant.toolchain.is_foreign:
        options["CMAKE_CROSSCOMPILING_EMULATOR"] = ";".join(variant.toolchain.runner())
    if tests:
        headers = libraries.extra("headers", "onnxruntime-cpp=1.24.2=*cpu", only="onnxruntime-cpp")
        if headers:
            options["WHELK_ONNXRUNTIME_INCLUDE_DIR"] = f"{headers}/include/onnxruntime/core/session"
    return [f"-D{name}={value}" for name, value in options.items()]


def configure(variant: Variant, tests: bool) -> None:
    check_path(ROOT)
    compiler = [] if variant.toolchain else libraries.compiler()
    if not libraries.conda_prefix():
        libraries.check_system(tests)
    toolchain = _toolchain_options(variant)
    project = _project_options(variant, tests)

    record = variant.folder / "configured-with.txt"
    before = record.read_text().splitlines() if record.is_file() else []
    now = [" ".join(compiler + toolchain), " ".join(project)]
    if now == before:
        return
    if now[:1] != before[:1] and variant.folder.exists():
        shutil.rmtree(variant.folder)
    say(f"Configuring {variant.folder.name}/")
    record.unlink(missing_ok=True)
    run([libraries.tool("cmake"), *toolchain, *project])
    record.write_text("\n".join(now))


def compile_targets(variant: Variant, targets: Sequence[str] = ()) -> None:
    with (variant.folder / "ninja.lock").open("w") as lock:  # Ninja has none of its own
        fcntl.flock(lock, fcntl.LOCK_EX)
        run([libraries.tool("ninja"), "-C", variant.folder, f"-j{jobs()}", *targets])


def _place(source: Path, folder: Path) -> None:
    """Copies a file or a link, by renaming, since a running server may have the old one mapped."""
    target = folder / source.name
    if os.path.lexists(target):
        old, new = target.lstat(), source.lstat()
        if (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns):
            return
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{source.name}.partial"
    partial.unlink(missing_ok=True)
    shutil.copy2(source, partial, follow_symlinks=False)
    partial.replace(target)


def place_libraries(variant: Variant, prefix: Path, tests: bool) -> None:
    conda = variant.library_prefix()
    if not conda:
        return
    linked = {
        (conda / "lib" / f"lib{lib.name}.so").resolve(): lib for lib in libraries.needed(tests)
    }
    for file in (conda / "lib").glob("lib*.so*"):  # protobuf-c's name has no number
        if file.resolve() in linked:
            _place(file, prefix / linked[file.resolve()].folder)


def place_engine(variant: Variant, prefix: Path) -> None:
    folder = prefix / "backends" / "onnxruntime"
    engine = variant.toolchain.engine() if variant.toolchain else pypi.engine()
    for file in engine.glob("[!.]*"):
        _place(file, folder)
        if file.match("libonnxruntime.so.*"):
            link = folder / "libonnxruntime.so"
            if link.resolve() != (folder / file.name).resolve():
                link.unlink(missing_ok=True)
                link.symlink_to(file.name)


def _not_for_workers(folder: str, names: list[str]) -> list[str]:
    """The scripts in bin/ name the place where they were made, so only the interpreter is kept."""
    if Path(folder).name == "bin":
        return [name for name in names if not name.startswith("python")]
    return [name for name in names if name == "tests"]


def _place_python(prefix: Path) -> None:
    """A copy, to outlive the checkout. Its interpreter is a link to the one that runs this."""
    try:
        python = pypi.environment("worker")
    except SetupError as error:
        say(f"Python models will need a python3 with NumPy, which could not be fetched: {error}")
        return
    source, target = python.parent.parent, prefix / "backends" / "python" / "own-python"
    record = target / ".recipe"
    if record.is_file() and record.read_text() == (source / record.name).read_text():
        return
    # Compiles what every worker imports, which a worker cannot do in a read-only install.
    run([python, "-I", "-c", "import numpy"])
    partial = target.with_name(f".{target.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(source, partial, symlinks=True, ignore=_not_for_workers)
    record.unlink(missing_ok=True)
    shutil.rmtree(target, ignore_errors=True)
    partial.rename(target)


def compile_all(variant: Variant, tests: bool = False) -> None:
    configure(variant, tests)
    place_libraries(variant, variant.folder, tests)
    say(f"Building {variant.folder.name}/")
    compile_targets(variant)


def build(variant: Variant = RELEASE, tests: bool = False) -> Path:
    compile_all(variant, tests)
    try:
        place_engine(variant, variant.folder)
    except SetupError as error:
        raise SetupError(
            f"whelk is built, but its engine, ONNX Runtime, could not be fetched: {error}"
        ) from None
    if not variant.toolchain:
        _place_python(variant.folder)
    return variant.folder


def install() -> None:
    if not os.environ.get("PREFIX"):
        raise SetupError("say where to install, as in: make install PREFIX=/opt/whelk")
    prefix = Path(os.environ["PREFIX"]).expanduser().resolve()
    if prefix in SHARED_PREFIXES and libraries.conda_prefix():
        raise SetupError(
            f"whelk's copies of zlib and other libraries would hide the system's in {prefix}. "
            "Choose a folder of its own, such as PREFIX=/opt/whelk, or add DEPS=system."
        )
    run([libraries.tool("cmake"), "--install", build(), "--prefix", prefix])
    place_libraries(RELEASE, prefix, tests=False)
    place_engine(RELEASE, prefix)
    _place_python(prefix)
    say(f"Installed. The program is {prefix / 'bin' / 'whelk'}")
