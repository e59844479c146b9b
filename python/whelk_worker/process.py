"""Makes a process fit to be a worker: its files, signals and output."""

from __future__ import annotations

import faulthandler
import io
import os
import signal
import sys
from typing import Any

from whelk_worker import protocol, records
from whelk_worker.errors import ErrorCode, describe
from whelk_worker.line import Line, LineClosedError

# A terminal or a service manager sends these to the whole group. The server decides when a worker
# ends, so that requests under way can finish. A handler, unlike SIG_IGN, does not outlast exec().
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def _carry_on(*_: Any) -> None:
    return


def _disown_forks(lines: list[Line]) -> None:
    """A forked child must neither speak on the worker's lines nor write to their memory."""
    from whelk_worker import calls, host

    def in_child() -> None:
        host.enter_fork()
        calls._threads = None  # its threads stayed behind
        if not lines:  # a grandchild
            return
        while lines:
            lines.pop().close()
        os.close(protocol.LIFELINE_FILE)
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) is _carry_on:
                signal.signal(number, signal.SIG_DFL)

    os.register_at_fork(after_in_child=in_child)


def _refuse(line: Line, error: ImportError) -> None:
    """Tells the server why no model can run here, which is mostly the lack of NumPy."""
    reason = f"Python models need NumPy: {describe(error)}"
    line.receive()
    notes = {"error": reason, "code": int(ErrorCode.INTERNAL)}
    line.send(protocol.FAILED, records.message_of(notes=notes))


def _serve(line: Line, probe: Line) -> None:
    try:
        from whelk_worker import host, lifecycle
    except ImportError as error:
        _refuse(line, error)
        return
    host.attach(protocol.DOOR_FILE)
    _disown_forks([line, probe])
    lifecycle.Lifecycle(line, probe).serve()


def run() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, _carry_on)
    os.set_inheritable(protocol.LIFELINE_FILE, False)
    sys.argv[:] = [""]  # as in Triton, for a model that parses its arguments
    if sys.stderr:
        faulthandler.enable()  # so a crash shows the file and line
    # For the model's own child processes, which lack the loader of importing.py.
    os.environ.setdefault("PYTHONDONTWRITEBYTECODE", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        _serve(Line(*protocol.LINE_FILES), Line(*protocol.PROBE_FILES))
    except LineClosedError:
        os._exit(0)  # without waiting for the model's threads, which have no server left
