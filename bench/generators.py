"""Holds perf_client to other load generators. Here whelk's side is the client, not the server."""

from __future__ import annotations

import csv
import functools
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench import calls
from bench.measures import WHELK, Figure, Trial
from bench.rig import WARMUP_SHARE, Rig, Server
from scripts import process
from scripts.peers.triton import LOOPBACK, Triton
from scripts.shell import SetupError, say

WRK = "wrk"
OURS, THEIRS = "perf_client", "perf_analyzer"
# Each is as often early as late, so a drift in the machine's speed hits both alike.
TURNS = (OURS, THEIRS, THEIRS, OURS)
# Both clients take these. Any three windows count as stable, and are reported as one.
THREE_WINDOWS = ("--stability-percentage=999", "--max-trials=3", "--input-data=zero")


class Reading(NamedTuple):
    throughput: float
    p50_us: float


def _run(rig: Rig, command: Sequence[str | Path]) -> str:
    with process.child(list(map(str, command)), rig.load_cpu, subprocess.PIPE) as generator:
        output, problem = generator.communicate()
    text = (output + problem).decode(errors="replace")
    if generator.returncode != 0:
        raise SetupError(f"the load generator failed: {text.strip()}")
    return text


def _perf_client(rig: Rig) -> list[str]:
    return [str(rig.build / "bin" / "whelk"), "perf", "--no-html"]


def _read(
    rig: Rig, client: Sequence[str], server: Server, model: str, concurrency: int, seconds: float
) -> Reading:
    table = Path(tempfile.mkdtemp(dir=rig.scratch)) / "perf.csv"
    flags = ["-m", model, "-u", f"{LOOPBACK}:{server.ports.http}", "-f", str(table)]
    flags += [f"--concurrency-range={concurrency}", "-p", str(max(1, round(1000 * seconds)))]
    _run(rig, [*client, *flags, *THREE_WINDOWS])
    (row,) = csv.DictReader(table.read_text().splitlines())
    return Reading(float(row["Inferences/Second"]), float(row["p50 latency"]))


def apart(first: Sequence[float], second: Sequence[float]) -> float:
    """In percent, by the figure in which they differ most."""
    return 100 * max(abs(a / b - 1) for a, b in zip(first, second))


@dataclass(frozen=True)
class Agreement:
    """How far perf_client is from NVIDIA's perf_analyzer, in throughput or in median latency.

    They take turns on one warm server. How far each is from itself shows the machine's noise.
    """

    model: str
    concurrency: int
    unit = "% apart"
    more_is_better = False

    def _compare(self, rig: Rig, analyzer: Sequence[str]) -> Figure:
        clients = {OURS: _perf_client(rig), THEIRS: analyzer}
        readings: dict[str, list[Reading]] = {name: [] for name in clients}
        with rig.whelk(self.model) as server:
            read = functools.partial(
                _read, rig, server=server, model=self.model, concurrency=self.concurrency
            )
            read(clients[OURS], seconds=rig.seconds * WARMUP_SHARE)
            for name in TURNS:
                readings[name].append(read(clients[name], seconds=rig.seconds / 2))
        means = {}
        for name, both in readings.items():
            mean = means[name] = Reading(*map(statistics.fmean, zip(*both)))
            print(
                f"         {name}: {mean.throughput:g}/s, p50 {mean.p50_us:g} us, "
                f"{apart(*both):.1f}% from itself"
            )
        return Figure(apart(means[OURS], means[THEIRS]))

    def trials(self, rig: Rig) -> Iterator[Trial]:
        libraries = Path(tempfile.mkdtemp(dir=rig.scratch)) / "libraries"
        analyzer = Triton(rig.triton_env).perf_analyzer_command(libraries)
        yield Trial(WHELK, lambda: self._compare(rig, analyzer))


def _wrk_script(request: bytes) -> str:
    """Sets wrk's fixed request, so that no Lua runs under load."""
    head, body = request.split(b"\r\n\r\n", 1)
    (json_length,) = re.findall(rf"{calls.JSON_LENGTH}: (\d+)", head.decode())
    escaped = "".join(f"\\{byte:03d}" for byte in body)
    return (
        f'wrk.method = "POST"\nwrk.body = "{escaped}"\n'
        f'wrk.headers["{calls.JSON_LENGTH}"] = "{json_length}"\n'
    )


@dataclass(frozen=True)
class Drive:
    """The load that each generator puts on whelk from one thread, with binary tensors over HTTP."""

    model: str
    connections: int
    unit = "requests/s"
    more_is_better = True

    def _ours(self, rig: Rig) -> Figure:
        with rig.whelk(self.model) as server:
            client, window = _perf_client(rig), max(1, round(rig.seconds)) / 3
            return Figure(_read(rig, client, server, self.model, self.connections, window)[0])

    def _wrk(self, rig: Rig, program: str) -> Figure:
        with rig.whelk(self.model) as server:
            exchange = calls.ENCODINGS["binary"](server.ports, rig.model(self.model)).exchanges[0]
            script = Path(tempfile.mkdtemp(dir=rig.scratch)) / "request.lua"
            script.write_text(_wrk_script(exchange.request))
            flags = ["-t1", f"-c{self.connections}", f"-d{max(1, round(rig.seconds))}s"]
            url = f"http://{LOOPBACK}:{server.ports.http}/v2/models/{self.model}/infer"
            text = _run(rig, [program, *flags, "-s", script, url])
        if "Non-2xx" in text or "Socket errors" in text:
            raise SetupError(f"some of wrk's requests failed:\n{text}")
        return Figure(float(re.findall(r"Requests/sec:\s*([\d.]+)", text)[0]))

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._ours(rig))
        program = shutil.which(WRK)
        if program:
            yield Trial(WRK, lambda: self._wrk(rig, program))
        else:
            say("wrk is left out, since it is not installed. To have it: sudo apt install wrk")
