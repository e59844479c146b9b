"""A server for the length of a test or a notebook."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO

PREFIX = Path(__file__).resolve().parent
"""The folder that holds bin/, lib/, include/ and backends/, when pip installed this package."""

_SERVICES = {"http": "HTTPService", "grpc": "GRPCInferenceService", "metrics": "Metrics Service"}
# The ports are read from the log, and all three are awaited.
_OUR_FLAGS = ("--allow-http", "--allow-grpc", "--allow-metrics", "--log-file", "--log-info")
_PR_SET_PDEATHSIG = 1
_LOOK_S = 0.005
_TAIL_LINES = 10


class ServerError(RuntimeError):
    """The server did not start, or ended badly. `log` is all that it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def _find_program() -> str:
    own = PREFIX / "bin" / "whelk"
    found = str(own) if own.exists() else shutil.which("whelk")
    if not found:
        raise ServerError(f"there is no {own}, and no whelk on PATH: pip install whelk-server")
    return found


def _spawn(
    command: Sequence[str], env: Mapping[str, str], log: IO[bytes]
) -> subprocess.Popen[bytes]:
    """Starts a process that gets SIGTERM when this one ends, however that happens."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()
    started: Future[subprocess.Popen[bytes]] = Future()

    def bind_to_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))
        if os.getppid() != parent:
            os._exit(1)

    # The kernel sends that signal when the thread that forked ends, so it is a thread of our own.
    def keep() -> None:
        try:
            process = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # interrupting a notebook's cell leaves the server alone
                preexec_fn=bind_to_parent,  # noqa: PLW1509 (it takes no lock)
            )
        except Exception as error:
            started.set_exception(error)
        else:
            started.set_result(process)
            process.wait()

    threading.Thread(target=keep, name="whelk", daemon=True).start()
    try:
        return started.result()
    except KeyboardInterrupt:
        if not started.exception():
            started.result().kill()
        raise


def _reason(log: str) -> str:
    """The server ends with one line that says why. After a crash there is only the log's end."""
    lines = log.splitlines()
    errors = [line for line in lines if line.startswith("error: ")]
    return errors[-1][len("error: ") :] if errors else "\n".join(lines[-_TAIL_LINES:])


class Server:
    """Runs `whelk serve` on free loopback ports, in a `with` block or from start() to stop().

    models           Model files and repositories.
    flags            More of `whelk serve`'s flags, such as ["--model-control-mode=explicit"].
    env              Environment variables to add to this process's.
    program          Another whelk than this package's.
    start_timeout_s  How long the models may take to load.
    stop_timeout_s   How long requests may take to finish, before the server is killed.
    """

    def __init__(
        self,
        *models: str | os.PathLike[str],
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        program: str | os.PathLike[str] | None = None,
        start_timeout_s: float = 300,
        stop_timeout_s: float = 40,
    ) -> None:
        if isinstance(flags, str):
            raise TypeError(f"flags: expected a list of strings, got the string {flags!r}")
        for name in (flag.partition("=")[0] for flag in flags):
            if len(name) > len("--") and any(ours.startswith(name) for ours in _OUR_FLAGS):
                raise ValueError(
                    f"flags: {name} cannot be changed, since Server reads all three ports from the "
                    "log. Server.log has the log"
                )
        ports = [f"--{service}-port=0" for service in _SERVICES]
        self._arguments = ["serve", *map(os.path.abspath, models), *ports, *flags]
        self._env = dict(env or {})
        self._program = program
        self._start_timeout_s = start_timeout_s
        self._stop_timeout_s = stop_timeout_s
        self._running: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None
        self._urls: dict[str, str] = {}
        self._last_log = ""

    @property
    def http_url(self) -> str:
        """HOST:PORT with no scheme, as tritonclient takes it."""
        return self._url("http")

    @property
    def grpc_url(self) -> str:
        return self._url("grpc")

    @property
    def metrics_url(self) -> str:
        return self._url("metrics")

    @property
    def pid(self) -> int | None:
        """None before the start and after the stop."""
        return self._running[0].pid if self._running else None

    @property
    def log(self) -> str:
        """All that the server has printed, also after it has stopped."""
        if not self._running:
            return self._last_log
        file = self._running[1].fileno()
        return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")

    def start(self) -> Server:
        """Returns once the models have loaded and the ports answer, or raises ServerError."""
        if self._running:
            raise ServerError("this server is already running")
        program = os.fspath(self._program or _find_program())
        with contextlib.ExitStack() as undo:
            log = undo.enter_context(tempfile.TemporaryFile("a+b"))
            try:
                process = _spawn([program, *self._arguments], {**os.environ, **self._env}, log)
            except OSError as error:
                raise ServerError(f"cannot run {program}: {error.strerror}") from None
            self._running = (process, log)
            undo.callback(self._end, 0)
            self._await_ports(process)
            undo.pop_all()
        return self

    def stop(self) -> None:
        """Lets requests finish, and returns once the process is gone. Raises ServerError if it had
        crashed or did not end cleanly. Does nothing if the server is not running."""
        status = self._end(self._stop_timeout_s)
        if status != 0:
            raise ServerError(f"whelk ended with status {status}: {_reason(self.log)}", self.log)

    def __enter__(self) -> Server:
        return self.start()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:  # that exception is the one to show
            self._end(self._stop_timeout_s)
        else:
            self.stop()

    def _url(self, service: str) -> str:
        if service not in self._urls:
            raise ServerError("this server is not running: use `with`, or call start()")
        return self._urls[service]

    def _await_ports(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + self._start_timeout_s
        while True:
            status, log = process.poll(), self.log
            if status is not None:
                reason = _reason(log) or f"it ended with status {status}"
                raise ServerError(f"whelk did not start: {reason}", log)
            urls = {
                service: match[1]
                for service, title in _SERVICES.items()
                if (match := re.search(rf"Started {title} at (\S+:\d+)\D", log))
            }
            if len(urls) == len(_SERVICES):
                self._urls = urls
                return
            if time.monotonic() > deadline:
                late = f"whelk did not start in {self._start_timeout_s} s (start_timeout_s)"
                raise ServerError(f"{late}. Its log ends:\n{_reason(log)}", log)
            time.sleep(_LOOK_S)

    def _end(self, patience_s: float) -> int:
        if not self._running:
            return 0
        process, log = self._running
        try:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(patience_s)
        finally:
            process.kill()
            process.wait()
            self._last_log = self.log
            self._running, self._urls = None, {}
            log.close()
        return process.returncode
