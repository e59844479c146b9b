"""Measures whelk beside its peers, prints a table and draws a chart."""

from __future__ import annotations

import argparse
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime

from bench import chart, record, report
from bench.rig import Rig
from bench.workloads import USUAL, WORKLOADS, Workload
from examples.quickstart import hub
from scripts import process
from scripts.peers.triton import TritonMissingError
from scripts.shell import ROOT, SetupError, say

MAX_SECONDS = 300
ROUNDS_FOR_ALL = 3  # after these, what has clearly lost is not run again


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    add = parser.add_argument
    others = " ".join(row for row in WORKLOADS if row not in USUAL)
    add("rows", nargs="*", metavar="ROW", help=f"by default {' '.join(USUAL)}; also {others}")
    add("--rounds", type=int, default=7, help="turns that each side gets (default: 7)")
    add("--seconds", type=float, default=1, help="the measured time of a turn (default: 1)")
    add("--triton-backends", type=Path, metavar="DIR", help="holds onnxruntime/ (default: whelk's)")
    add("--output", type=Path, metavar="DIR", help="for the results (default: build/bench)")
    add(
        "--from",
        dest="sources",
        type=Path,
        action="append",
        metavar="FILE",
        help="draws an earlier results.json, and measures nothing; a later file's row wins",
    )
    add("--build", type=Path, metavar="DIR", default=ROOT / "build", help="set by make")
    add("--triton-env", type=Path, metavar="DIR", required=True, help="set by make")
    add("--pyarrow-python", type=Path, metavar="FILE", default=sys.executable, help="set by make")
    add("--nginx", type=Path, metavar="FILE", help="set by make (default: the system's)")
    options = parser.parse_args()
    for row in options.rows:
        if row not in WORKLOADS:
            parser.error(f"there is no row '{row}'; the rows are {' '.join(WORKLOADS)}")
    if options.rounds < 1 or not 0 < options.seconds <= MAX_SECONDS:
        parser.error(f"--rounds must be positive, and --seconds above 0 and at most {MAX_SECONDS}")
    options.output = options.output or options.build / "bench"
    return options


def system_nginx() -> Path | None:
    found = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if not found:
        say("nginx is left out. To have it: sudo apt install nginx-light")
    return Path(found) if found else None


def choose_cpus() -> tuple[int, int]:
    """One for the server and one for the load; not two threads of a core, if there is a choice."""
    load, *others = sorted(os.sched_getaffinity(0))
    if not others:
        raise SetupError("the benchmarks need two CPUs: one for the server and one for the load")

    def core(cpu: int) -> str:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.read_text() if siblings.exists() else str(cpu)

    return next((cpu for cpu in others if core(cpu) != core(load)), others[0]), load


def measure(workload: Workload, rig: Rig, rounds: int) -> report.Result:
    """Sides take turns, in an order that reverses each round, so drift hits them alike."""
    with rig.row:
        turns = [
            (trial, report.Series(trial.side, trial.setting, []))
            for trial in workload.measure.trials(rig)
        ]
        result = report.Result(workload, [series for _, series in turns])
        for index in range(rounds):
            if index == ROUNDS_FOR_ALL:
                result = report.Result(workload, result.contenders())
                turns = [
                    (trial, series)
                    for trial, series in turns
                    if series in result.series and not result.has_no_chance(series.side)
                ]
            for trial, series in turns[:: -1 if index % 2 else 1]:
                series.figures.append(trial.run())
            latest = (f"{s.name}: {report.number(s.figures[-1].value)}" for _, s in turns)
            print(f"    {index + 1}/{rounds}  {'; '.join(latest)}", flush=True)
    return result


def caption(options: argparse.Namespace, row: str) -> list[str]:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = names[0] if names else platform.machine()
    backend = "its own" if options.triton_backends else "whelk's"
    library = (options.build / "backends" / "onnxruntime" / "libonnxruntime.so").resolve()
    engine = library.name.removeprefix("libonnxruntime.so.")
    lines = [
        f"Each server on one core of {processor}, with ONNX Runtime {engine}.",
        f"Triton 2.51 with {backend} ONNX backend. MLServer 1.7 with a runtime of ours.",
        f"Median and range of up to {options.rounds} x {options.seconds:g} s; every reply checked.",
    ]
    if row.startswith("perf-"):
        lines.append("In the rows of perf_client, only each reply's status is checked.")
    if row.startswith("forest-"):
        lines.append("A forest's answers are checked before and after the timed calls.")
    if row.startswith(("two-threads", "together")):
        lines.append("Two threads, and two models together, have both cores.")
    if onnxruntime.__version__ != engine:
        lines.append(f"The bare engine is another version, {onnxruntime.__version__}.")
    return lines


def run(options: argparse.Namespace, scratch: Path) -> tuple[dict[str, record.Row], list[str]]:
    """The rows that were measured, and those that failed."""
    server_cpu, load_cpu = choose_cpus()
    os.sched_setaffinity(0, {load_cpu})
    rig = Rig(
        build=options.build.resolve(),
        triton_env=options.triton_env.resolve(),
        triton_backends=(options.triton_backends or options.build / "backends").resolve(),
        nginx_program=options.nginx or system_nginx(),
        server_cpu=server_cpu,
        load_cpu=load_cpu,
        seconds=options.seconds,
        scratch=scratch,
        pyarrow_python=options.pyarrow_python.absolute(),
    )
    rows, failed = {}, []
    for row in options.rows or USUAL:
        workload, started = WORKLOADS[row], time.monotonic()
        say(f"{workload.title} ({workload.measure.unit})")
        try:
            rows[row] = record.Row(measure(workload, rig, options.rounds), caption(options, row))
        except hub.HubError as error:
            say(f"Left out, since the Hugging Face hub cannot be reached ({error})")
        except SetupError as error:
            print(f"error: {error}", file=sys.stderr)
            failed.append(row)
        else:
            print(f"    in {time.monotonic() - started:.0f} s")
            record.write(options.output / "results.json", rows)  # an interrupted run keeps these
    return rows, failed


def recall(options: argparse.Namespace) -> dict[str, record.Row]:
    rows = record.read(options.sources)
    missing = [row for row in options.rows if row not in rows]
    if missing:
        raise SetupError(f"the results have no row {' '.join(missing)}")
    return {row: rows[row] for row in options.rows or rows}


def draw(rows: dict[str, record.Row], output: Path) -> None:
    results = [row.result for row in rows.values()]
    notes = list(dict.fromkeys(line for row in rows.values() for line in row.caption))
    text = "\n".join([report.table(results), "", *notes, ""])
    (output / "results.md").write_text(text)
    (output / "chart.svg").write_text(chart.svg(results, notes))
    print(f"\n{text}")
    say(f"Wrote results.md and chart.svg in {output}")


def main() -> int:
    options = parse_options()
    process.interrupt_on_termination()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="whelk-bench-") as scratch:
            rows, failed = (recall(options), []) if options.sources else run(options, Path(scratch))
        draw(rows, options.output)
        if failed:
            raise SetupError(f"these rows failed, for the reasons above: {' '.join(failed)}")
    except (SetupError, TritonMissingError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
