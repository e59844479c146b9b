"""Downloads a model's files from the Hugging Face hub. A file appears only once it is whole."""

from __future__ import annotations

import hashlib
import http.client
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple

PATIENCE_S = 10
CHUNK = 1 << 20


class HubError(Exception):
    """The hub could not be reached, or did not send the file."""


class File(NamedTuple):
    name: str
    size: int
    sha256: str


def _show_progress(file: File, before: int, now: int) -> None:
    line = f"    {file.name}: {now / 1e6:.1f} of {file.size / 1e6:.1f} MB"
    if sys.stdout.isatty():
        print(line, end="\n" if now == file.size else "\r", flush=True)
    elif 10 * now // file.size > 10 * before // file.size:
        print(line, flush=True)


def _continue(url: str, file: File, partial: Path) -> None:
    """Adds to `partial` what it lacks."""
    have = partial.stat().st_size
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    # A small file tells quickly whether the hub is there; a mirror may start a large one late.
    patience = os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", "") if file.size > CHUNK else ""
    timeout = int(patience) if patience.isdecimal() else PATIENCE_S
    with urllib.request.urlopen(request, timeout=timeout) as reply, partial.open("ab") as out:
        if reply.status != http.HTTPStatus.PARTIAL_CONTENT:
            have = out.truncate(0)
        while have < file.size:
            chunk = reply.read(min(CHUNK, file.size - have))
            if not chunk:
                raise HubError(f"{file.name} was cut off after {have:,} of {file.size:,} bytes")
            out.write(chunk)
            _show_progress(file, have, have + len(chunk))
            have += len(chunk)


def fetch(model: str, revision: str, file: File, folder: Path) -> None:
    target = folder / file.name
    if target.is_file():
        return
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{file.name}.partial"
    partial.touch()
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    try:
        if partial.stat().st_size < file.size:
            _continue(f"{endpoint}/{model}/resolve/{revision}/{file.name}", file, partial)
    except (urllib.error.URLError, http.client.HTTPException, OSError, ValueError) as error:
        raise HubError(f"{endpoint}: {getattr(error, 'reason', error)}") from None
    if hashlib.sha256(partial.read_bytes()).hexdigest() != file.sha256:
        partial.unlink()
        raise HubError(f"{endpoint} sent a {file.name} with the wrong checksum")
    partial.replace(target)
