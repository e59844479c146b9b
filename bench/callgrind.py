"""Counts the instructions that whelk's own code spends on a request, on a few paths.

Each path makes some requests to warm up, as many again, and then twice as many. callgrind writes
its counts after each lot, and the difference of the last two leaves out all that is done only once.
One request is in flight at a time and the clock is made up, so every run takes the same path.
"""

from __future__ import annotations

import collections
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import calls, in_process
from bench.rig import BATCHING, Rig
from scripts import libraries, process
from scripts.shell import ROOT, SetupError, run


class Served(NamedTuple):
    model: str
    encoding: str
    requests: int  # a multiple of the samples, and more than a model needs to prove cheap


SERVED = {
    "json": Served("add_sub", "json", 128),
    "grpc": Served("add_sub", "grpc", 128),
    "ensemble": Served("add_sub_chain", "json", 64),
    "mlp-json": Served("mlp_floats", "json", 20),
}
WARM_UP = 3  # lots, after which each path runs as it will through the other three
IN_PROCESS, CALLS = "in-process", 128
PATHS = (*SERVED, IN_PROCESS)
PRELOAD = Path(__file__).with_name("counting") / "preload.c"
MARK_ROUTE = "/v2"  # leads to the function that ends a lot


def by_object(dump: str) -> dict[str, int]:
    """Each program's and library's own instructions, without those of what it calls."""
    counts: dict[str, int] = collections.defaultdict(int)
    name, lines = "", iter(dump.splitlines())
    for line in lines:
        if line.startswith("ob="):
            name = line.removeprefix("ob=")
        elif line.startswith("calls="):
            next(lines)  # the cost of the callee
        elif line[:1].isdigit():
            counts[name] += sum(map(int, line.split()[1:2]))
    return counts


def _is_ours(rig: Rig, file: Path) -> bool:
    """The engine's and the C library's counts depend on the processor and on their releases."""
    return file.is_relative_to(rig.build.resolve()) and (
        file.name == "whelk" or file.name.startswith(("libtritonserver.", "libtriton_"))
    )


def _lots(rig: Rig, output: Path, count: int) -> Iterator[int]:
    """The last ones, since a server may pass the mark as it starts."""
    dumps = sorted(output.parent.glob(f"{output.name}.*"), key=lambda file: int(file.suffix[1:]))
    if len(dumps) < count:
        raise SetupError(f"callgrind wrote {len(dumps)} counts, and {count} were asked for")
    for dump in dumps[-count:]:
        counts = by_object(dump.read_text(errors="replace"))
        yield sum(spent for name, spent in counts.items() if _is_ours(rig, Path(name)))


def _per_request(lots: Iterator[int], requests: int) -> int:
    _warmup, once, twice = next(lots), next(lots), next(lots)
    if twice <= once:
        raise SetupError(f"twice the requests took {twice} instructions, and once took {once}")
    return round((twice - once) / requests)


def _command(rig: Rig, valgrind: Path) -> list[str]:
    """What comes before a program's own command."""
    library, headers = rig.folder() / "preload.so", valgrind.resolve().parents[1] / "include"
    flags = ["-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", f"-I{ROOT / 'src'}", f"-I{headers}"]
    run([*libraries.compiler(), *flags, PRELOAD, "-o", library, "-ldl"])
    options = ["--tool=callgrind", "--quiet", "--vgdb=no", "--instr-atstart=no"]
    options += ["--compress-strings=no", "--compress-pos=no"]
    return ["env", f"LD_PRELOAD={library}", str(valgrind), *options]


def _served(rig: Rig, callgrind: list[str]) -> dict[str, int]:
    output, repository = rig.folder() / "counts", rig.folder()
    # The ensemble brings its member.
    for name in ("add_sub_chain", "mlp_floats"):
        rig.model(name).write_repository(repository, BATCHING)
    command = [*callgrind, f"--callgrind-out-file={output}"]
    command += [*rig.whelk_command(with_python=False), "--busy-poll-us=0"]
    with rig.serving(command, repository) as server:
        for path in SERVED.values():
            traffic = calls.ENCODINGS[path.encoding](server.ports, rig.model(path.model))
            for multiple in (WARM_UP, 1, 2):
                rig.load(server, traffic, (1, 1), f"--calls={multiple * path.requests}")
                if multiple == WARM_UP:
                    time.sleep(1)  # for the thread that makes the loop's own instance
                calls.get_json(server.ports, MARK_ROUTE)
    lots = _lots(rig, output, 3 * len(SERVED))
    return {name: _per_request(lots, path.requests) for name, path in SERVED.items()}


def count(rig: Rig, valgrind: Path) -> dict[str, int]:
    callgrind, output = _command(rig, valgrind), rig.folder() / "counts"
    command = [*callgrind, f"--callgrind-out-file={output}", str(rig.build / "bench" / "caller")]
    command += ["blocking", "count", str(CALLS), *map(str, in_process.whelks_paths(rig))]
    with process.child(command, rig.load_cpu, subprocess.PIPE) as caller:
        counts = _served(rig, callgrind)
        _, problem = caller.communicate()
    if caller.returncode != 0:
        raise SetupError(f"in process: {problem.decode(errors='replace').strip()}")
    return {**counts, IN_PROCESS: _per_request(_lots(rig, output, 3), CALLS)}
