"""The parameters that a model puts on a request or a response."""

from __future__ import annotations

import json
import re
from typing import Any

from whelk_worker.errors import TritonModelException
from whelk_worker.texts import exact

_INT64 = range(-(1 << 63), 1 << 63)
_ESCAPE = re.compile(r"\\(?:u(\w{4})|.)")


def checked(parameters: Any) -> dict[str, Any]:
    """A copy, so that later changes to the model's dict do not reach the wire."""
    if not isinstance(parameters, dict):
        raise TritonModelException(f"Expect parameters to be a dict, got {type(parameters)}")
    for key, value in parameters.items():
        if not isinstance(key, str):
            raise TritonModelException(
                f"Expect parameters keys to have type str, found type {type(key)}"
            )
        if not isinstance(value, (int, str)):
            raise TritonModelException(
                f"Expect parameters values to have type bool/int/str, found type {type(value)}"
            )
        exact(key, "The name of a parameter")
        if isinstance(value, str):
            exact(value, f"Parameter '{key}'")
        elif int(value) not in _INT64:
            raise TritonModelException(f"Parameter '{key}' does not fit in 64 bits: {value}")
    return dict(parameters)


def as_given(parameters: dict[str, Any] | None) -> str:
    """The JSON text of parameters that the model set."""
    return json.dumps(parameters or {})


def as_received(parameters: dict[str, Any] | None) -> str:
    """The JSON text of parameters that came from the server."""
    text = json.dumps(parameters or {}, ensure_ascii=False, separators=(",", ":"))
    return _ESCAPE.sub(_in_capitals, text) if "\\u" in text else text


def _in_capitals(escape: re.Match[str]) -> str:
    """Triton writes hexadecimal digits so."""
    return f"\\u{escape[1].upper()}" if escape[1] else escape[0]
