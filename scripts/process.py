"""Child processes that never outlive the script that started them."""

from __future__ import annotations

import contextlib
import ctypes
import http.client
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from scripts.peers.triton import LOOPBACK
from scripts.shell import ROOT, SetupError

PR_SET_PDEATHSIG = 1
START_PATIENCE_S = 120
STOP_PATIENCE_S = 40  # a little more than a server's own limit for draining
LIBC = ctypes.CDLL(None)


def interrupt_on_termination() -> None:
    """Makes SIGTERM and SIGHUP unwind the stack, as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


@contextlib.contextmanager
def child(
    command: Sequence[str | Path], cpu: int | None = None, output: IO[bytes] | int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a command, on one CPU if given, until the block ends or this process is killed."""

    def prepare() -> None:
        LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
        if cpu is not None:
            os.sched_setaffinity(0, {cpu})

    with subprocess.Popen(
        command,
        cwd=ROOT,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        preexec_fn=prepare,  # noqa: PLW1509 (it takes no lock that another thread could hold)
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(STOP_PATIENCE_S)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                process.kill()


def wait_until_served(server: subprocess.Popen[bytes], port: int, path: str) -> None:
    """Returns within about a millisecond of the first 200 for GET `path`."""
    deadline = time.monotonic() + START_PATIENCE_S
    while server.poll() is None:
        connection = http.client.HTTPConnection(LOOPBACK, port, timeout=START_PATIENCE_S)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", path)
            if connection.getresponse().status == 200:
                return
        if time.monotonic() > deadline:
            raise SetupError(f"the server was not ready after {START_PATIENCE_S} s")
        time.sleep(0.001)
    raise SetupError(f"the server ended with status {server.returncode} before it was ready")


def descendants(pid: int) -> list[int]:
    parents = {}
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # it has ended meanwhile
            parents[int(status.parent.name)] = int(
                status.read_bytes().rpartition(b")")[2].split()[1]
            )
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family[1:]


def _own_cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
        raise SetupError("the server, or a process of its own, has ended")
    return time.clock_gettime(clock.value)


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """The CPU time that a running process has used, with its workers."""
    return sum(map(_own_cpu_seconds, [process.pid, *descendants(process.pid)]))
