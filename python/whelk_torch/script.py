"""A TorchScript model, with the config's tensors bound to what forward() takes and returns."""

from __future__ import annotations

import importlib
import warnings
from typing import Any

from whelk_torch import ports, values
from whelk_torch.engine import torch
from whelk_torch.ports import STRING, Port
from whelk_worker.errors import ContractError
from whelk_worker.logger import Logger
from whelk_worker.model_config import Config

_UNSUPPORTED_TYPES = ("TYPE_UINT16", "TYPE_UINT32", "TYPE_UINT64")
_REQUIRED = object()  # in place of the value of an argument that cannot be left out


def load(model: str, path: str, device: str | None) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*torch.jit.load")  # its deprecation
            try:
                return torch.jit.load(path, map_location=device)
            except RuntimeError as error:
                if "torchvision::" not in str(error):
                    raise
            importlib.import_module("torchvision")  # registers the operators, as Triton has them
            return torch.jit.load(path, map_location=device)
    except (RuntimeError, torch.jit.Error) as error:
        raise ContractError(f"failed to load model '{model}': {error}") from None


def _warn_of_training(model: str, module: Any) -> None:
    for part in module.modules():
        kind = getattr(part, "original_name", "")
        if kind.startswith(("Dropout", "BatchNorm")) and getattr(part, "training", False):
            Logger.log_warn(
                f"model '{model}' was saved with its {kind} in training mode, and runs so. Call "
                "eval() before saving it"
            )
            return


def _check_port(model: str, port: Port, side: str) -> None:
    if port.data_type in _UNSUPPORTED_TYPES:
        raise ContractError(
            f"input '{port.name}' type '{port.data_type}' is not supported by PyTorch."
            if port.role == "control"
            else f"unsupported datatype {port.data_type} for {port.role} '{port.name}' for model "
            f"'{model}'"
        )
    if port.data_type == STRING and port.role == side and len(port.shape or ()) > 1:
        raise ContractError(
            f"Triton only supports 1 dimensional List of String as {side} for '{port.name}' for "
            f"model '{model}'. For one string in each row of a batch, give it dims: [1] "
            "reshape { shape: [] }"
        )


def _type_of(argument: Any) -> str:
    """As Python writes it, without any Optional."""
    kind = argument.type
    return str((kind.getElementType() if kind.kind() == "OptionalType" else kind).annotation_str)


def _fallback(argument: Any) -> Any:
    if argument.has_default_value():
        return argument.default_value
    return None if argument.type.kind() == "OptionalType" else _REQUIRED


def _unfit_argument(argument: Any) -> ContractError:
    return ContractError(
        f"An input of type '{argument.type.annotation_str}' was detected in the model. Only a "
        "single input of type Dict(str, Tensor) or input(s) of type Tensor are supported. It is "
        f"the argument '{argument.name}' of forward()"
    )


def _bind(model: str, inputs: list[Port], arguments: list[Any]) -> dict[str, int]:
    """The position of each input among the arguments."""
    required = [argument for argument in arguments if _fallback(argument) is _REQUIRED]
    for argument in required:
        if _type_of(argument) not in ("Tensor", "List[str]"):
            raise _unfit_argument(argument)
    names = [argument.name for argument in arguments]
    if not len(required) <= len(inputs) <= len(arguments):
        raise ContractError(
            f"unable to load model '{model}', configuration expects {len(inputs)} inputs, model "
            f"provides {len(arguments)}: forward({', '.join(names)})"
        )
    if all(port.name in names for port in inputs if port.role == "input"):
        at = [names.index(p.name) if p.name in names else _index_of(model, p) for p in inputs]
    else:
        at = ports.positions(model, inputs)
        for port, position in zip(inputs, at):
            if port.name in names and names.index(port.name) != position:
                Logger.log_warn(
                    f"model '{model}': input '{port.name}' is passed as argument {position} of "
                    f"forward({', '.join(names)}), since not all inputs are named after arguments"
                )
    ports.check_distinct(model, inputs, at, len(arguments))
    for port, position in zip(inputs, at):
        if _type_of(arguments[position]) != ("List[str]" if port.data_type == STRING else "Tensor"):
            raise ContractError(
                f"unable to load model '{model}', input '{port.name}' is {port.data_type}, but the "
                f"argument '{names[position]}' of forward() is {_type_of(arguments[position])}"
            )
    for argument in required:
        if names.index(argument.name) not in at:
            raise ContractError(
                f"unable to load model '{model}', no input is for the argument '{argument.name}' "
                "of forward()"
            )
    return {port.name: position for port, position in zip(inputs, at)}


def _index_of(model: str, port: Port) -> int:
    index = ports.index_in(port.name)
    if index is None:
        raise ContractError(
            f"input '{port.name}' does not follow <name>__<index> naming convention. Nor is it an "
            f"argument of forward() in model '{model}'"
        )
    return index


class Script:
    def __init__(self, config: Config, module: Any) -> None:
        model = config["name"]
        inputs, outputs = ports.inputs_of(config), ports.outputs_of(config)
        for side, listed in (("input", inputs), ("output", outputs)):
            for port in listed:
                _check_port(model, port, side)
        if not module._c._has_method("forward"):
            raise ContractError(f"failed to load model '{model}': it has no method forward()")
        _warn_of_training(model, module)
        self._forward = module._c._get_method("forward")
        self._module = module
        arguments = self._forward.schema.arguments[1:]  # after self
        self._fallbacks = [_fallback(argument) for argument in arguments]
        self._takes_dict = len(arguments) == 1 and _type_of(arguments[0]) == "Dict[str, Tensor]"
        self._positions = {} if self._takes_dict else _bind(model, inputs, arguments)
        for port in inputs if self._takes_dict else ():
            if port.data_type == STRING:
                raise ContractError(
                    f"unable to load model '{model}', input '{port.name}' is {STRING}, but "
                    "forward() takes a Dict[str, Tensor]"
                )
        self._gives_dict = self._forward.schema.returns[0].type.kind() == "DictType"
        at = range(len(outputs)) if self._gives_dict else ports.positions(model, outputs)
        self._output_positions = {port.name: position for port, position in zip(outputs, at)}

    def _arguments(self, inputs: dict[str, Any]) -> list[Any]:
        arguments = self._fallbacks.copy()
        for name, position in self._positions.items():
            if name in inputs:
                arguments[position] = inputs[name]
            elif arguments[position] is _REQUIRED:
                raise values.MismatchError(
                    f"input '{name}' was left out, but its argument of forward() has no default "
                    "and is not Optional"
                )
        return arguments

    def run(self, inputs: dict[str, Any], wanted: list[Port]) -> list[Any]:
        returned = self._forward(*([inputs] if self._takes_dict else self._arguments(inputs)))
        if self._gives_dict:
            return [_value_of(returned, port) for port in wanted]
        results = values.results_of(returned)
        return [values.pick(port, results, self._output_positions[port.name]) for port in wanted]


def _value_of(returned: dict[Any, Any], port: Port) -> Any:
    if port.name not in returned:
        raise values.MismatchError(
            f"output '{port.name}' is not among the keys that the model returned: {list(returned)}"
        )
    return returned[port.name]
