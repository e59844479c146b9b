"""Tarballs and wheels. Both start from `cmake --install`, so they hold whatever the tree installs.

`python -m scripts.release FOLDER` lays out a wheel for this machine alone, for pip's build hook.
"""

from __future__ import annotations

import json
import platform
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scripts import build, libraries, portability, pypi
from scripts.shell import ROOT, SetupError, run, say

DIST = ROOT / "dist"
ARCHITECTURES = {"x86_64": build.X86_64, "arm64": build.ARM64}


def version() -> str:
    text = (ROOT / "CMakeLists.txt").read_text()
    return str(re.findall(r"project\(whelk VERSION ([\d.]+)", text)[0])


def _licences(source: Path, file: Path, library: libraries.Library) -> Path:
    """The folder with the licence of a library's file, in its package."""
    for record in (source / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if f"lib/{file.name}" in package["files"]:
            return Path(package["extracted_package_dir"], "info", "licenses")
    return source / "share" / "doc" / library.debian


def _bundle_libraries(variant: build.Variant, prefix: Path) -> None:
    """Each under the one name that the loader asks for, and with its licence."""
    source = variant.library_prefix()
    if not source:
        return
    readelf = variant.toolchain.program("readelf") if variant.toolchain else "readelf"
    for library in libraries.needed(tests=False):
        file = (source / "lib" / f"lib{library.name}.so").resolve()
        (soname,) = portability.Elf(file, readelf).entries("SONAME")
        shutil.copy(file, prefix / library.folder / soname)
        shutil.copytree(
            _licences(source, file, library),
            prefix / "share" / "licenses" / f"lib{library.name}",
            ignore=shutil.ignore_patterns("changelog*", "examples", "NEWS*"),
        )


def _install(variant: build.Variant, prefix: Path) -> None:
    """All but the engine."""
    build.compile_all(variant)
    install = [libraries.tool("cmake"), "--install", str(variant.folder), "--prefix", str(prefix)]
    run(install, {"DESTDIR": ""})
    _bundle_libraries(variant, prefix)
    (prefix / "share" / "licenses" / "whelk").mkdir(parents=True)
    shutil.copy(ROOT / "LICENSE", prefix / "share" / "licenses" / "whelk")


def _lay_out_wheel(variant: build.Variant, prefix: Path, folder: Path, tag: str) -> None:
    """As scripts/wheel_hook.py reads it. A wheel holds no links: each of a program's names becomes
    a launcher, and any other link a copy."""
    shutil.copytree(prefix, folder / "package")
    (folder / "scripts").mkdir()
    for program in (prefix / "bin").iterdir():
        shutil.copy(variant.folder / "src/launcher/launcher", folder / "scripts" / program.name)
        if program.resolve().name == "whelk" and program.name != "whelk":
            (folder / "package" / "bin" / program.name).unlink()
    (folder / "tag").write_text(f"py3-none-{tag}")


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def _package(variant: build.Variant, scratch: Path) -> list[Path]:
    toolchain = variant.toolchain
    assert toolchain
    name = f"whelk-{version()}-linux-{toolchain.machine}"
    prefix, layout, made = scratch / name, scratch / "wheel", scratch / "made"
    _install(variant, prefix)
    _lay_out_wheel(variant, prefix, layout, toolchain.wheel_tag)
    build.place_engine(variant, prefix)
    portability.check(prefix, toolchain)

    hatchling = [str(pypi.environment("release")), "-m", "hatchling", "build", "--target=wheel"]
    run([*hatchling, f"--directory={made}"], {"WHELK_WHEEL_LAYOUT": str(layout)})
    with tarfile.open(made / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(prefix, name, filter=_without_owner)
    return [file.replace(DIST / file.name) for file in sorted(made.iterdir())]


def release(architectures: Sequence[str]) -> list[Path]:
    """Makes a tarball and a wheel in dist/ for each one named, or for all."""
    for name in architectures:
        if name not in ARCHITECTURES:
            raise SetupError(f"ARGS: expected {' or '.join(ARCHITECTURES)}, got '{name}'")
    DIST.mkdir(exist_ok=True)
    files = []
    for name in architectures or ARCHITECTURES:
        with tempfile.TemporaryDirectory(dir=DIST) as scratch:
            files += _package(ARCHITECTURES[name], Path(scratch))
    for file in files:
        say(f"{file.relative_to(ROOT)}: {file.stat().st_size / 1e6:.1f} MB")
    return files


def arm64(tests: bool = False) -> Path:
    assert build.ARM64.toolchain
    folder = build.build(build.ARM64, tests)
    portability.check(folder, build.ARM64.toolchain)
    return folder


def main(folder: Path) -> None:
    try:
        _install(build.RELEASE, folder / "install")
        _lay_out_wheel(build.RELEASE, folder / "install", folder, f"linux_{platform.machine()}")
    except (SetupError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
