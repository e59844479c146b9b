"""Unpacks Debian's packages of another architecture into a prefix. Needs apt, but not root."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scripts.shell import SetupError, say


def _output(command: Sequence[str | Path], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SetupError(f"{command[0]} failed:\n{done.stderr.strip()}")
    return done.stdout


def _download(packages: Sequence[str], architecture: str, folder: Path) -> None:
    """From the system's sources, with lists of its own, so the system's are left as they are."""
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "status").touch()
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "Dir::State": folder,
        "Dir::State::status": folder / "status",
        "Dir::Cache": folder,
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    _output(["apt-get", *options, "update"], folder)
    # A -dev package holds links to its library, which is a package with the same version.
    names = set(packages)
    for package in packages:
        record = _output(["apt-cache", *options, "--no-all-versions", "show", package], folder)
        depends = record.partition("\nDepends: ")[2].partition("\n")[0].split(", ")
        names.update(entry.split()[0] for entry in depends if "(= " in entry)
    _output(["apt-get", *options, "download", *sorted(names)], folder)


def unpack(packages: Sequence[str], architecture: str, prefix: Path) -> None:
    """Adds -dev packages and their libraries to include/, lib/ and share/doc/ of `prefix`."""
    if not shutil.which("apt-get"):
        raise SetupError(
            f"conda-forge did not have the equivalent of {' '.join(packages)} for {architecture}, "
            "and there is no apt-get to fetch Debian's"
        )
    say(f"Unpacking Debian's packages for {architecture}: {' '.join(packages)}")
    with tempfile.TemporaryDirectory(dir=prefix) as scratch:
        folder = Path(scratch)
        _download(packages, architecture, folder)
        for archive in folder.glob("*.deb"):
            _output(["dpkg-deb", "--extract", archive, "root"], folder)
        usr = folder / "root" / "usr"
        places = {usr / "include": "include", usr / "share" / "doc": "share/doc"}
        places |= {found: found.parent.name for found in usr.glob("*/*-linux-gnu")}
        for source, target in places.items():
            shutil.copytree(source, prefix / target, symlinks=True, dirs_exist_ok=True)
