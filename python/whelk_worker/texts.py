"""Text on its way to the server, where a NUL would end it and only UTF-8 will do."""

from __future__ import annotations

from typing import Any

from whelk_worker.errors import TritonModelException, as_text, legible


def exact(given: Any, what: str) -> str:
    """For a name or a value, which must arrive unchanged."""
    text = as_text(given, what)
    if "\0" in text or (not text.isascii() and legible(text) != text):
        raise TritonModelException(f"{what} must be UTF-8 text without NUL, and is {text!r:.200}")
    return text
