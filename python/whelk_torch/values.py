"""Turns the server's tensors into what a PyTorch model takes, and what it returns into those."""

from __future__ import annotations

import math
from typing import Any, Sequence

import numpy as np

from whelk_torch.engine import torch
from whelk_torch.ports import STRING, Port
from whelk_worker.datatypes import BF16, BYTES
from whelk_worker.errors import ErrorCode, TritonError, describe
from whelk_worker.logger import Logger
from whelk_worker.response import InferenceResponse
from whelk_worker.tensor import Tensor

_NAMES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{name: name.upper() for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
}
_CONFIG_TYPES = {
    getattr(torch, theirs): f"TYPE_{ours}"
    for theirs, ours in _NAMES.items()
    if hasattr(torch, theirs)
}


class MismatchError(Exception):
    """A request or a result does not fit the config. No line of the model is to blame."""


def config_type(dtype: Any) -> str:
    """Such as "TYPE_FP32"; or PyTorch's name for a type that the protocol lacks."""
    return _CONFIG_TYPES.get(dtype) or str(dtype)


def from_tensor(tensor: Tensor) -> Any:
    """Strings become a flat list of bytes, which TorchScript takes for a List[str] as they are."""
    kind = tensor.triton_dtype()
    if kind == BYTES:
        return tensor.as_numpy().ravel().tolist()
    if kind == BF16:
        return torch.from_dlpack(tensor.to_dlpack())
    return torch.from_numpy(tensor.as_numpy())


def moved(value: Any, device: str) -> Any:
    return value.to(device) if isinstance(value, torch.Tensor) else value


def is_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, (str, bytes)) for item in value)


def results_of(returned: Any) -> Sequence[Any]:
    """What forward() returned, as a row of outputs."""
    if isinstance(returned, dict):
        return list(returned.values())
    if isinstance(returned, tuple) or (isinstance(returned, list) and not is_strings(returned)):
        return returned
    return (returned,)


def pick(port: Port, results: Sequence[Any], position: int) -> Any:
    if position >= len(results):
        raise MismatchError(
            f"The output {port.name} in the model configuration refers to an output index which "
            f"doesn't exist. This model has {len(results)} outputs"
        )
    return results[position]


def _wrong_type(port: Port, found: str) -> MismatchError:
    return MismatchError(
        f"configuration expects datatype {port.data_type} for output '{port.name}', model "
        f"provides {found}"
    )


def strings_array(port: Port, strings: list[Any]) -> Any:
    """In the config's shape, where a flat list leaves no doubt of it."""
    array = np.empty(len(strings), np.object_)
    array[:] = strings
    shape = port.shape or ()
    known = math.prod(dim for dim in shape if dim >= 0)
    if shape.count(-1) == 1 and known and len(strings) % known == 0:
        return array.reshape(shape)
    return array.reshape(shape) if shape and -1 not in shape and known == len(strings) else array


def to_tensor(port: Port, value: Any) -> Tensor:
    if isinstance(value, torch.Tensor):
        if _CONFIG_TYPES.get(value.dtype) != port.data_type:
            raise _wrong_type(port, config_type(value.dtype))
        if value.dtype is torch.bfloat16:
            return Tensor.from_dlpack(port.name, value.detach().cpu().contiguous())
        return Tensor(port.name, value.numpy(force=True))
    if not is_strings(value):
        raise MismatchError(
            f"output '{port.name}' must be of type Tensor or List[str], not {type(value).__name__}"
        )
    if port.data_type != STRING:
        raise _wrong_type(port, STRING)
    return Tensor(port.name, strings_array(port, value))


def _without_own_frames(error: Exception) -> Exception:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__package__") == __package__:
        trace = trace.tb_next
    return error.with_traceback(trace)


def failure(model: str, error: Exception) -> InferenceResponse:
    """Logs the error, and gives the response that carries it."""
    if isinstance(error, MismatchError):
        message, code = str(error), ErrorCode.INVALID_ARG
    else:
        message = f"PyTorch execute failure: {describe(_without_own_frames(error))}"
        code = ErrorCode.INTERNAL
    Logger.log_error(f"model '{model}': {message}")
    return InferenceResponse(error=TritonError(message, code))
