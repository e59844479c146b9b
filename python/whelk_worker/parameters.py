"""The parameters that a model puts on a request or a response."""

from __future__ import annotations

import json
from typing import Any

from whelk_worker.errors import TritonModelException, wrong_type

_INT64 = range(-(1 << 63), 1 << 63)


def checked(parameters: Any) -> dict[str, Any]:
    """A copy, so that later changes to the model's dict do not reach the wire."""
    if not isinstance(parameters, dict):
        raise wrong_type("parameters", "a dict", parameters)
    for key, value in parameters.items():
        if not isinstance(key, str):
            raise TritonModelException(
                f"Expect parameters keys to have type str, found type {type(key)}"
            )
        if not isinstance(value, (int, str)):
            raise TritonModelException(
                f"Expect parameters values to have type bool/int/str, found type {type(value)}"
            )
        if isinstance(value, int) and int(value) not in _INT64:
            raise TritonModelException(f"Parameter '{key}' does not fit in 64 bits: {value}")
    return dict(parameters)


def as_given(parameters: dict[str, Any] | None) -> str:
    """The JSON text of parameters that the model set."""
    return json.dumps(parameters or {})


def as_received(parameters: dict[str, Any] | None) -> str:
    """The JSON text of parameters that came from the server."""
    return json.dumps(parameters or {}, ensure_ascii=False, separators=(",", ":"))
