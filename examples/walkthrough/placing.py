"""Puts a model into a repository that a server may be watching and a user may have edited.

A new model appears by one rename. In a model that is there, each file is replaced by a rename, and
only if it is still what an earlier run wrote.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RECORD, RECORD_VERSION = ".fetch_models.json", 1
STAGING = ".fetch_models.partial"


class Record(NamedTuple):
    """What was written: by which recipe, and the checksum of each path within the model."""

    recipe: str
    files: dict[str, str]


def _checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _read_record(home: Path) -> Record:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads((home / RECORD).read_bytes())
        if saved["version"] == RECORD_VERSION:
            return Record(saved["recipe"], dict(saved["files"]))
    return Record("", {})


def is_current(home: Path, recipe: str) -> bool:
    """Whether the model was written by this recipe, and has lost nothing since."""
    record = _read_record(home)
    whole = (home / "1").is_dir() and all((home / name).is_file() for name in record.files)
    return record.recipe == recipe and whole


def edited(home: Path) -> list[Path]:
    """The files that differ from what the last run would have written."""
    files = _read_record(home).files
    return [home / name for name in files if _checksum(home / name) != files[name]]


@contextlib.contextmanager
def locked(repository: Path) -> Iterator[None]:
    """Makes the folder if need be, and waits for any other run in it."""
    repository.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(repository, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        shutil.rmtree(repository / STAGING, ignore_errors=True)  # left by a run that was killed
        yield
    finally:
        os.close(descriptor)


def _update(home: Path, staged: Path, files: dict[str, str]) -> None:
    before = _read_record(home).files
    (home / "1").mkdir(exist_ok=True)
    for name, checksum in files.items():
        target = home / name
        if not target.exists() or _checksum(target) == before.get(name) != checksum:
            (staged / name).replace(target)
    (staged / RECORD).replace(home / RECORD)


@contextlib.contextmanager
def staging(home: Path, recipe: str) -> Iterator[Path]:
    """Gives a folder with an empty 1/ to fill, which goes to `home` if the block ends well."""
    staged = home.with_name(STAGING)
    (staged / "1").mkdir(parents=True)
    try:
        yield staged
        written = sorted(file for file in staged.rglob("*") if file.is_file())
        files = {str(file.relative_to(staged)): _checksum(file) for file in written}
        record = {"version": RECORD_VERSION, **Record(recipe, files)._asdict()}
        (staged / RECORD).write_text(json.dumps(record, indent=2))
        if home.exists():
            _update(home, staged, files)
        else:
            staged.rename(home)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
