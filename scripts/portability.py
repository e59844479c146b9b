"""Checks from its ELF headers that an install runs wherever a release is promised to."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from scripts.shell import SetupError, say
from scripts.toolchains import GLIBC, GLIBC_TEXT, Toolchain

INSTALLED = ("bin", "lib", "backends", "repoagents")
GLIBC_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|util)|ld-linux-[\w-]+)\.so\.\d")
ENGINE = "libonnxruntime"  # C++, so it also takes the system's libstdc++
CPP_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
SERVERS_OWN = ("TRITON", "WHELK_")  # a plug-in gets these from the server that opens it


def is_elf(file: Path) -> bool:
    if file.is_symlink() or not file.is_file():
        return False
    with file.open("rb") as content:
        return content.read(4) == b"\x7fELF"


class Elf:
    def __init__(self, file: Path, readelf: str | Path = "readelf") -> None:
        self.file = file
        options = ["--wide", "--dynamic", "--dyn-syms", "--segments", "--version-info"]
        self._listing = subprocess.check_output(
            [readelf, *options, file], text=True, env={**os.environ, "LC_ALL": "C"}
        )

    def entries(self, tag: str) -> list[str]:
        return re.findall(rf"\({tag}\).*?\[(.*)\]", self._listing)

    def glibc_versions(self) -> set[str]:
        return set(re.findall(r"Name: GLIBC_(\S+) +Flags", self._listing))

    def alignment(self) -> int:
        found = re.findall(r"^ +LOAD .* (0x\w+)$", self._listing, re.MULTILINE)
        return min(int(number, 16) for number in found)

    def unversioned_imports(self) -> set[str]:
        return set(re.findall(r" GLOBAL +\w+ +UND (\w+)$", self._listing, re.MULTILINE))

    def exports(self) -> set[str]:
        return set(re.findall(r" (?:GLOBAL|WEAK) +\w+ +\d+ (\w+)", self._listing))


def _is_too_new(version: str) -> bool:
    """A name that is no number, such as ABI_DT_RELR, is of a later glibc too."""
    parts = version.split(".")
    return not all(map(str.isdecimal, parts)) or tuple(map(int, parts[:2])) > GLIBC


def _problems(elf: Elf, everything: dict[Path, Elf], largest_page: int) -> Iterator[str]:
    for version in sorted(filter(_is_too_new, elf.glibc_versions())):
        yield f"needs GLIBC_{version}"
    if elf.alignment() < largest_page:
        yield f"does not load on a kernel with pages of {largest_page >> 10} KiB"

    folders = [entry for path in elf.entries("R(?:UN)?PATH") for entry in path.split(":")]
    yield from (f"has the fixed run path {f}" for f in folders if not f.startswith("$ORIGIN"))
    places = [Path(folder.replace("$ORIGIN", str(elf.file.parent))) for folder in folders]
    unbound = {name for name in elf.unversioned_imports() if not name.startswith(SERVERS_OWN)}
    for name in elf.entries("NEEDED"):
        found = [(place / name).resolve() for place in places if (place / name).exists()]
        if found and found[0] in everything:
            unbound -= everything[found[0]].exports()
        elif not GLIBC_LIBRARY.fullmatch(name) and not (
            name in CPP_RUNTIME and elf.file.name.startswith(ENGINE)
        ):
            yield f"needs {name}, which is not on its run path"
    # A plug-in links without complaint when the old glibc lacks a function.
    if unbound:
        yield f"uses {', '.join(sorted(unbound))}, which none of its libraries has"


def problems(prefix: Path, largest_page: int, readelf: str | Path = "readelf") -> list[str]:
    prefix = prefix.resolve()
    files = [file for folder in INSTALLED for file in sorted((prefix / folder).rglob("*"))]
    files = [file for file in files if file.suffix != ".o"]  # a build folder has them there too
    everything = {file: Elf(file, readelf) for file in filter(is_elf, files)}
    if not everything:
        return [f"{prefix} holds no program and no library"]
    return [
        f"{file.relative_to(prefix)} {problem}"
        for file, elf in everything.items()
        for problem in _problems(elf, everything, largest_page)
    ]


def check(prefix: Path, toolchain: Toolchain) -> None:
    found = problems(prefix, toolchain.largest_page, toolchain.program("readelf"))
    promise = f"on any {toolchain.machine} Linux with glibc {GLIBC_TEXT}"
    if found:
        raise SetupError("\n    ".join([f"the build would not run {promise}:", *found]))
    say(f"Checked: the build runs {promise} or later")
