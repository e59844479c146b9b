"""Compares whelk's instructions per request with the figures in bench/instructions.json."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from bench import callgrind
from bench.rig import Rig
from scripts import process
from scripts.shell import ROOT, SetupError, say

STORED = Path(__file__).with_suffix(".json")
VERSION = 1
TOLERANCE = 0.03
UPDATE = "make instructions ARGS=--update"


class Figures(NamedTuple):
    build: str  # what they hold for
    per_request: Mapping[str, int]


def describe(build: Path) -> str:
    """What decides the instructions, beside the source."""
    settings = "".join(f.read_text() for f in build.glob("CMakeFiles/*/CMakeCCompiler.cmake"))
    compiler = re.findall(r'set\(CMAKE_C_COMPILER_(?:ID|VERSION) "(.*)"\)', settings)[:2]
    # GCC names its options in the debugging data, and link-time code comes from "GIMPLE".
    is_whole = b"GNU GIMPLE" in (build / "bin" / "whelk").read_bytes()
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    machine = platform.machine() + (" with AVX2" if has_avx2 else "")
    return f"{' '.join(compiler)}, {'with' if is_whole else 'without'} LTO, on {machine}"


def read(file: Path) -> Figures:
    try:
        content = json.loads(file.read_text())
        if content["version"] != VERSION:
            raise ValueError(f"expected version {VERSION}, got {content['version']}")
        counts = {name: int(count) for name, count in content["per_request"].items()}
        return Figures(content["build"], counts)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SetupError(f"{file} cannot be used ({error!r}); `{UPDATE}` writes it anew") from None


def write(file: Path, figures: Figures) -> None:
    file.write_text(json.dumps({"version": VERSION, **figures._asdict()}, indent=2) + "\n")


def changes(stored: Figures, found: Figures) -> Iterator[str]:
    """A fall counts too, or it would leave room for a later rise to hide in."""
    for path, count in found.per_request.items():
        before = stored.per_request.get(path)
        if not before:
            yield f"{path} has no stored figure"
        elif abs(count / before - 1) > TOLERANCE:
            yield f"{path} went from {before:,} to {count:,} ({count / before - 1:+.1%})"


def judge(stored: Figures, found: Figures, strict: bool) -> None:
    if stored.build != found.build:
        mismatch = f"the stored figures are for {stored.build}, and this build is {found.build}"
        if strict:
            raise SetupError(mismatch)
        say(f"Nothing is compared: {mismatch}")
    elif problems := "; ".join(changes(stored, found)):
        raise SetupError(f"{problems}. If that is meant, run `{UPDATE}` and commit the file")
    else:
        say(f"Every path is within {TOLERANCE:.0%} of its stored figure")


def measure(build: Path, valgrind: Path) -> Figures:
    cpus = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(prefix="whelk-instructions-") as scratch:
        rig = Rig(build, Path(), Path(), None, cpus[-1], cpus[0], 1, Path(scratch))
        return Figures(describe(build), callgrind.count(rig, valgrind))


def main() -> int:
    parser = argparse.ArgumentParser(prog="make instructions ARGS=", description=__doc__)
    add = parser.add_argument
    add("--update", action="store_true", help="stores this build's figures")
    add("--strict", action="store_true", help="fails if the stored ones are for another compiler")
    add("--build", type=Path, metavar="DIR", default=ROOT / "build", help="set by make")
    add("--valgrind", metavar="FILE", default="valgrind", help="set by make")
    options = parser.parse_args()
    process.interrupt_on_termination()
    try:
        valgrind = shutil.which(options.valgrind)
        if not valgrind:
            raise SetupError(f"there is no {options.valgrind}: sudo apt install valgrind")
        stored = None if options.update else read(STORED)
        say("Counting instructions per request, under callgrind")
        found = measure(options.build.resolve(), Path(valgrind))
        for path, count in found.per_request.items():
            before = stored.per_request.get(path) if stored else None
            print(f"    {path:<12}{count:>10,}" + (f"   stored: {before:,}" if before else ""))
        if stored:
            judge(stored, found, options.strict)
        else:
            write(STORED, found)
            say(f"Wrote {STORED}, for {found.build}")
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
