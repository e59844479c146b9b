"""The errors of the API, and the text that stands for an exception."""

from __future__ import annotations

import enum
import os
import sys
import traceback
from typing import Any

_OWN_FILES = (os.path.dirname(os.path.abspath(__file__)) + os.sep, "<frozen importlib")
_MOST_FRAMES = 50
_MOST_CAUSES = 3


class TritonModelException(Exception):
    """What the API raises, and what a model may raise to fail its whole batch."""


class ContractError(TritonModelException):
    """The model broke a rule of the API. No line of it is to blame, so none is named."""


class ErrorCode(enum.IntEnum):
    UNKNOWN = 0
    INTERNAL = 1
    NOT_FOUND = 2
    INVALID_ARG = 3
    UNAVAILABLE = 4
    UNSUPPORTED = 5
    ALREADY_EXISTS = 6
    CANCELLED = 7


class TritonError:
    """The error of one response. Its code decides the HTTP or gRPC status."""

    UNKNOWN = ErrorCode.UNKNOWN
    INTERNAL = ErrorCode.INTERNAL
    NOT_FOUND = ErrorCode.NOT_FOUND
    INVALID_ARG = ErrorCode.INVALID_ARG
    UNAVAILABLE = ErrorCode.UNAVAILABLE
    UNSUPPORTED = ErrorCode.UNSUPPORTED
    ALREADY_EXISTS = ErrorCode.ALREADY_EXISTS
    CANCELLED = ErrorCode.CANCELLED

    def __init__(self, message: str | bytes, code: ErrorCode = ErrorCode.INTERNAL) -> None:
        self._message = as_text(message, "the message of a TritonError")
        if not isinstance(code, ErrorCode):
            raise wrong_type("the code of a TritonError", "one such as TritonError.INTERNAL", code)
        self._code = code

    def message(self) -> str:
        return self._message

    def code(self) -> ErrorCode:
        return self._code

    def __repr__(self) -> str:
        return f"TritonError({self._message!r}, TritonError.{self._code.name})"


def wrong_type(what: str, wanted: str, given: Any) -> TypeError:
    return TypeError(f"{what} must be {wanted}, not {type(given).__name__}")


def as_text(given: Any, what: str) -> str:
    """Wherever the API takes text, it takes bytes too."""
    if isinstance(given, str):
        return given
    if isinstance(given, (bytes, bytearray)):
        return given.decode("utf-8", "surrogateescape")
    raise wrong_type(what, "a str", given)


def legible(text: str) -> str:
    """For a message to people: what could not arrive is spelled with a backslash."""
    return text.replace("\0", "\\x00").encode("utf-8", "backslashreplace").decode()


def _summary(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "(its __str__ failed)"
    if isinstance(error, ImportError):
        text += f" (in the interpreter {sys.executable}; EXECUTION_ENV_PATH can name another)"
    return f"{type(error).__name__}: {text}"


def _places(error: BaseException) -> list[str]:
    """Innermost first."""
    frames = [
        (frame.f_code.co_filename, number, frame.f_code.co_name)
        for frame, number in traceback.walk_tb(error.__traceback__)
    ]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno or 0, "<module>"))
    return [
        f"  {file}({number}): {function}\n"
        for file, number, function in reversed(frames)
        if not file.startswith(_OWN_FILES) and "/importlib/" not in file
    ][:_MOST_FRAMES]


def describe(error: BaseException) -> str:
    """The exception with the files and lines it came through, in the form that Triton's has."""
    if isinstance(error, ContractError):
        return legible(str(error))
    texts: list[str] = []
    link: BaseException | None = error
    while link is not None and len(texts) <= _MOST_CAUSES:
        places = _places(link)
        texts.append(_summary(link) + ("\n\nAt:\n" + "".join(places) if places else ""))
        link = link.__cause__
    return legible("\nCaused by ".join(texts))
