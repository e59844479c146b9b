"""Makes a model of the torch.nn.Module class in a Python file, and the weights beside it."""

from __future__ import annotations

import inspect
import os
import sys
import types
from typing import Any

from whelk_torch.engine import torch
from whelk_worker.errors import ContractError
from whelk_worker.logger import Logger

_MODULE_NAME = "whelk_torch_model"  # "model" is the backend's own file


def _import(path: str) -> types.ModuleType:
    module = sys.modules[_MODULE_NAME] = types.ModuleType(_MODULE_NAME)
    module.__file__ = path
    sys.path.append(os.path.dirname(path))
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(module))
    return module


def _find_class(module: types.ModuleType) -> Any:
    """The first by name, as in Triton; but none of PyTorch's own, which the file only imports."""
    found = [
        value
        for _, value in sorted(vars(module).items())
        if inspect.isclass(value)
        and issubclass(value, torch.nn.Module)
        and not value.__module__.startswith("torch.")
    ]
    if not found:
        raise ContractError(f"Cannot find a subclass of torch.nn.Module in '{module.__file__}'")
    if len(set(found)) > 1:
        Logger.log_warn(
            f"'{module.__file__}' has several subclasses of torch.nn.Module. The first by name, "
            f"{found[0].__name__}, is served"
        )
    return found[0]


def load(path: str, device: str | None) -> Any:
    model = _find_class(_import(path))()
    weights = f"{os.path.splitext(path)[0]}.pt"
    if os.path.exists(weights):
        model.load_state_dict(torch.load(weights, map_location="cpu", weights_only=True))
    elif model.state_dict():
        Logger.log_info(f"there is no '{weights}', so the model keeps the weights it was made with")
    return model.to(device) if device else model
