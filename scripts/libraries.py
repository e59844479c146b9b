"""The C libraries and build tools: conda-forge's, under .deps/, or the system's."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from scripts import pypi
from scripts.shell import DEPS, ROOT, SetupError, provide, run, say


class Library(NamedTuple):
    name: str  # as in -lNAME
    header: str
    debian: str
    tests_only: bool = False
    folder: str = "lib"  # of an install


LIBRARIES = (
    Library("cmocka", "cmocka.h", "libcmocka-dev", tests_only=True),
    Library("crypto", "openssl/provider.h", "libssl-dev", folder="lib/tls"),  # from OpenSSL 3 on
    Library("jansson", "jansson.h", "libjansson-dev"),
    Library("jpeg", "jpeglib.h", "libjpeg-dev"),
    Library("nghttp2", "nghttp2/nghttp2.h", "libnghttp2-dev"),
    Library("png", "png.h", "libpng-dev"),
    Library("protobuf-c", "protobuf-c/protobuf-c.h", "libprotobuf-c-dev"),
    Library("ssl", "openssl/ssl.h", "libssl-dev", folder="lib/tls"),
    Library("uv", "uv.h", "libuv1-dev"),
    Library("z", "zlib.h", "zlib1g-dev"),
)
TOOLS = {"cmake": "cmake", "ninja": "ninja-build", "protoc-gen-c": "protobuf-c-compiler"}

# Where the choice between "conda" and "system" is kept for the next run.
CHOICE = DEPS / "libraries"


def needed(tests: bool) -> list[Library]:
    return [library for library in LIBRARIES if tests or not library.tests_only]


def compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(command[0]):
        raise SetupError(
            f"there is no C compiler named '{command[0]}'. Set CC, or install one with\n"
            "    sudo apt install gcc libc6-dev"
        )
    return command


def _has_header(header: str) -> bool:
    preprocess = [*compiler(), "-E", "-x", "c", "-"]
    source = f"#if !__has_include(<{header}>)\n#error\n#endif\n".encode()
    done = subprocess.run(preprocess, input=source, capture_output=True, check=False)
    return done.returncode == 0


def check_system(tests: bool) -> None:
    """Fails with the line that installs whatever the system lacks."""
    missing = [package for tool, package in TOOLS.items() if not shutil.which(tool)]
    missing += [library.debian for library in needed(tests) if not _has_header(library.header)]
    if missing:
        raise SetupError(
            "the system lacks some of what the build needs. On Debian or Ubuntu:\n"
            f"    sudo apt install {' '.join(dict.fromkeys(missing))}\n"
            "Without root, `make DEPS=conda` takes them from conda-forge."
        )


def conda_install(prefix: Path, specs: list[str], *options: str) -> None:
    """`options` are those of scripts.conda_client."""
    python = pypi.environment("conda")
    say(f"Installing from conda-forge: {' '.join(specs)}")
    places = [f"--prefix={prefix}", f"--cache={DEPS / 'cache'}"]
    try:
        run([python, "-m", "scripts.conda_client", *places, *options, *specs])
    except SetupError:
        raise SetupError("conda-forge could not be used; the reason is above") from None


def conda_packages(name: str, specs: list[str], only: str | None = None) -> Path:
    """The prefix .deps/NAME, holding `specs`; or of all those just the package `only`."""
    prefix = DEPS / name
    choice = [f"--only={only}"] if only else []
    return provide(prefix, " ".join(specs), lambda: conda_install(prefix, specs, *choice))


def environment_yml() -> list[str]:
    listed = (ROOT / "environment.yml").read_text().partition("\ndependencies:\n")[2]
    lines = (line.partition("#")[0].strip() for line in listed.splitlines())
    return [line.removeprefix("- ") for line in lines if line]


@functools.cache
def conda_prefix() -> Path | None:
    """Sets up environment.yml and gives its folder; None when the system's libraries serve."""
    asked = os.environ.get("DEPS", "")
    if asked not in ("", "conda", "system"):
        raise SetupError(f"DEPS: expected conda or system, got '{asked}'")
    choice = asked or (CHOICE.read_text() if CHOICE.is_file() else "")
    prefix = None
    if choice != "system":
        try:
            prefix = conda_packages("conda", environment_yml())
        except SetupError as error:
            if asked:
                raise
            say(f"{error}\n    Using the system's libraries; `make DEPS=conda` tries again.")
            check_system(tests=False)
    DEPS.mkdir(exist_ok=True)
    CHOICE.write_text("conda" if prefix else "system")
    return prefix


def extra(name: str, *specs: str, only: str | None = None) -> Path | None:
    """The prefix of a package that a target can do without; None if it is not to be had."""
    if not conda_prefix():
        return None
    try:
        return conda_packages(name, list(specs), only)
    except SetupError as error:
        say(f"Going on without {specs[0]} from conda-forge: {error}")
        return None


def tool(name: str) -> str:
    prefix = conda_prefix()
    return str(prefix / "bin" / name) if prefix else name
