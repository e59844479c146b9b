"""Writes to the server's log."""

from __future__ import annotations

import enum
import os
import sys

from whelk_worker import host, protocol, records
from whelk_worker.errors import as_text, legible, wrong_type


class LogLevel(enum.IntEnum):
    INFO = 0
    WARNING = 1
    ERROR = 2
    VERBOSE = 3


def _write(message: str, level: LogLevel) -> None:
    """The line is put down to the caller of the function that calls this one."""
    text = legible(as_text(message, "a log message"))
    frame = sys._getframe(1)
    frame = frame.f_back or frame
    notes = {
        "level": int(level),
        "file": os.path.basename(frame.f_code.co_filename),
        "line": frame.f_lineno,
        "message": text,
    }
    try:
        host.ask(protocol.LOG, records.message_of(notes=notes))
    except host.HostGoneError:
        if level != LogLevel.VERBOSE:
            print(text, file=sys.stderr)


class Logger:
    LogLevel = LogLevel
    INFO = LogLevel.INFO
    WARNING = LogLevel.WARNING
    ERROR = LogLevel.ERROR
    VERBOSE = LogLevel.VERBOSE

    @staticmethod
    def log(message: str, level: enum.IntEnum = INFO) -> None:
        if not isinstance(level, LogLevel):
            raise wrong_type("a log level", "one such as Logger.INFO", level)
        _write(message, level)

    @staticmethod
    def log_info(message: str) -> None:
        _write(message, LogLevel.INFO)

    @staticmethod
    def log_warn(message: str) -> None:
        _write(message, LogLevel.WARNING)

    @staticmethod
    def log_error(message: str) -> None:
        _write(message, LogLevel.ERROR)

    @staticmethod
    def log_verbose(message: str) -> None:
        _write(message, LogLevel.VERBOSE)
