"""The tensors that a config gives to a model and takes from it, and Triton's NAME__INDEX rule."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from whelk_worker.errors import ContractError
from whelk_worker.model_config import Config

STRING = "TYPE_STRING"
_CONTROL_TYPES = {
    "int32_false_true": "TYPE_INT32",
    "fp32_false_true": "TYPE_FP32",
    "bool_false_true": "TYPE_BOOL",
}


class Port(NamedTuple):
    name: str
    data_type: str
    role: str  # "input", "output", "batch input", "control" or "state"
    shape: tuple[int, ...] | None = None  # as the model sees it; None where the server decides


def _shaped(config: Config, entry: Config, role: str, name_key: str = "name") -> Port:
    dims = entry["reshape"].get("shape", ()) if "reshape" in entry else entry.get("dims", ())
    shape = (-1,) * (config.get("max_batch_size", 0) > 0) + tuple(map(int, dims))
    is_flat = entry.get("allow_ragged_batch")
    return Port(entry[name_key], entry["data_type"], role, (-1,) if is_flat else shape)


def _control(entry: Config) -> Port:
    control = (entry.get("control") or [{}])[0]
    types = (data_type for key, data_type in _CONTROL_TYPES.items() if control.get(key))
    return Port(entry["name"], next(types, control.get("data_type", "")), "control")


def _sequences(config: Config, key: str) -> Any:
    return config.get("sequence_batching", {}).get(key, ())


def inputs_of(config: Config) -> list[Port]:
    """In the order that counts where their names say nothing."""
    ports = [_shaped(config, entry, "input") for entry in config.get("input", ())]
    for entry in config.get("batch_input", ()):
        ports += [Port(name, entry["data_type"], "batch input") for name in entry["target_name"]]
    ports += map(_control, _sequences(config, "control_input"))
    return ports + [
        _shaped(config, entry, "state", "input_name") for entry in _sequences(config, "state")
    ]


def outputs_of(config: Config) -> list[Port]:
    flat = {name for entry in config.get("batch_output", ()) for name in entry["target_name"]}
    ports = [_shaped(config, entry, "output") for entry in config.get("output", ())]
    ports = [port._replace(shape=None) if port.name in flat else port for port in ports]
    public = {port.name for port in ports}
    states = (_shaped(config, one, "state", "output_name") for one in _sequences(config, "state"))
    return ports + [state for state in states if state.name not in public]


def check_listed(config: Config) -> None:
    for side in ("input", "output"):
        if not config.get(side):
            raise ContractError(
                f"model configuration must contain at least one {side}, none were specified. List "
                f"the inputs and outputs of '{config['name']}' in its config.pbtxt: of PyTorch's "
                "formats, only a file from torch.export.save() tells them"
            )


def index_in(name: str) -> int | None:
    digits = name.partition("__")[2]
    return int(digits) if digits.isascii() and digits.isdecimal() else None


def positions(model: str, ports: Sequence[Port]) -> list[int]:
    """By NAME__INDEX if every name that the user's requests or batches bring has that form."""
    by_index = all(
        index_in(port.name) is not None for port in ports if port.role in ("input", "output")
    )
    found = []
    for order, port in enumerate(ports):
        index = index_in(port.name)
        if port.role == "control" and index is None:
            raise ContractError(
                f"input '{port.name}' does not follow <name>__<index> naming convention."
            )
        if port.role == "state" and (index is None or not by_index):
            culprit = f"state '{port.name}' does not" if by_index else "not all inputs and outputs"
            raise ContractError(
                f"PyTorch model '{model}' is using sequence batching with state but {culprit} "
                "follow the <name>__<index> naming convention."
            )
        is_indexed = by_index or port.role == "control"
        found.append(index if is_indexed and index is not None else order)
    return found


def check_distinct(model: str, ports: Sequence[Port], at: Sequence[int], count: int) -> None:
    """Each input must have one of the model's `count` arguments to itself."""
    taken: dict[int, str] = {}
    for port, position in zip(ports, at):
        if position >= count:
            raise ContractError(
                f"unable to load model '{model}', input '{port.name}' is for argument {position}, "
                f"counted from 0, but the model takes {count}"
            )
        if taken.setdefault(position, port.name) != port.name:
            raise ContractError(
                f"unable to load model '{model}', the inputs '{taken[position]}' and "
                f"'{port.name}' are both for argument {position}"
            )
