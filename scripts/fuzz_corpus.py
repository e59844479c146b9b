"""Many inputs in one file, which tests/fuzz/replay.c also reads.

It is gzip of MAGIC and then, for each input, a little-endian size of 4 bytes and that many bytes.
"""

from __future__ import annotations

import gzip
from collections.abc import Iterable
from pathlib import Path

from scripts.shell import SetupError

MAGIC = b"whelk corpus 1\n"


def write(path: Path, inputs: Iterable[bytes]) -> None:
    content = MAGIC + b"".join(len(data).to_bytes(4, "little") + data for data in inputs)
    path.write_bytes(gzip.compress(content, mtime=0))


def read(path: Path) -> list[bytes]:
    content = gzip.decompress(path.read_bytes())
    if not content.startswith(MAGIC):
        raise SetupError(f"{path} is not a corpus: it does not start with {MAGIC!r}")
    inputs, at = [], len(MAGIC)
    while at < len(content):
        end = at + 4 + int.from_bytes(content[at : at + 4], "little")
        inputs.append(content[at + 4 : end])
        at = end
    return inputs
