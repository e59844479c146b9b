"""A model.pt2: a program from torch.export.save(), or a package that AOTInductor has compiled.

Either takes and gives a tree of tuples, lists and dicts, whose leaves are the tensors.
"""

from __future__ import annotations

import collections
import importlib
import os
from typing import Any, NamedTuple

from whelk_torch import ports, values
from whelk_torch.engine import torch
from whelk_torch.formats import Format
from whelk_torch.ports import Port
from whelk_worker.errors import ContractError, describe
from whelk_worker.model_config import Config

pytree: Any = importlib.import_module("torch.utils._pytree")


class Leaf(NamedTuple):
    position: int
    names: list[str]  # that a config may call it by; auto-complete uses the first
    example: Any = None  # a tensor with its type and symbolic shape, where the file has one

    def shape(self) -> list[int]:
        return [dim if isinstance(dim, int) else -1 for dim in self.example.shape]


def _paths(spec: Any) -> list[list[Any]]:
    """The indices and keys that lead to each leaf."""
    tree = pytree.tree_unflatten(list(range(spec.num_leaves)), spec)
    return [
        [
            next(getattr(step, n) for n in ("idx", "key", "name") if hasattr(step, n))
            for step in path
        ]
        for path, _ in pytree.tree_flatten_with_path(tree)[0]
    ]


def _subscripted(root: str, path: list[Any]) -> str:
    return root + "".join(f"[{step}]" for step in path)


def _leaves(prefix: str, named: list[tuple[str, Any, Any]]) -> list[Leaf]:
    """`named` has Triton's name, the model's own if any, and the example of each leaf."""
    uses = collections.Counter(own for _, own, _ in named)
    leaves: list[Leaf] = []
    for position, (path, own, example) in enumerate(named):
        if example is None or isinstance(example, torch.Tensor):
            plain = [own] if isinstance(own, str) and own and uses[own] == 1 else []
            leaves.append(Leaf(position, [*plain, f"{prefix}__{len(leaves)}", path], example))
    return leaves


class _Constant(NamedTuple):
    """A leaf that was no tensor when the model was exported."""

    value: Any


class Archive:
    def __init__(self, model: str, path: str, found: Format, device: str = "cpu") -> None:
        self.bounds: dict[Any, Any] = {}
        try:
            if found is Format.COMPILED:
                self._open_package(path, device)
            else:
                self._open_program(path, device)
        except Exception as error:
            raise ContractError(
                f"failed to load model '{model}', {found.value}, with PyTorch "
                f"{torch.__version__}: {describe(error)}"
            ) from None

    def _open_package(self, path: str, device: str) -> None:
        # Without its checks, compiled code reads as far as the shapes that it was made for.
        os.environ.setdefault("AOTI_RUNTIME_CHECK_INPUTS", "1")
        place = {} if device == "cpu" else {"device_index": torch.device(device).index}
        self.call = importlib.import_module("torch._inductor").aoti_load_package(path, **place)
        self.in_spec, out_spec = map(pytree.treespec_loads, self.call.loader.get_call_spec())
        count = self.in_spec.num_leaves
        self._name_leaves(out_spec, [None] * count, [None] * count, [None] * out_spec.num_leaves)

    def _open_program(self, path: str, device: str) -> None:
        program = torch.export.load(path)
        if device != "cpu":
            passes = importlib.import_module("torch.export.passes")
            program = passes.move_to_device_pass(program, device)
        self.call = program.module()
        self.in_spec = program.call_spec.in_spec
        self.bounds = program.range_constraints
        examples = {node.name: node.meta.get("val") for node in program.graph.nodes}

        def example_of(spec: Any) -> Any:
            example = examples.get(spec.arg.name)
            is_tensor = isinstance(example, torch.Tensor)
            return example if is_tensor else _Constant(getattr(spec.arg, "value", None))

        signature = program.graph_signature
        taken = [spec for spec in signature.input_specs if spec.kind.name == "USER_INPUT"]
        given = [spec for spec in signature.output_specs if spec.kind.name == "USER_OUTPUT"]
        self._name_leaves(
            program.call_spec.out_spec,
            [spec.arg.name for spec in taken],
            [example_of(spec) for spec in taken],
            [example_of(spec) for spec in given],
        )

    def _name_leaves(
        self, out_spec: Any, arguments: list[Any], taken: list[Any], given: list[Any]
    ) -> None:
        inputs = []
        for (side, *path), argument, example in zip(_paths(self.in_spec), arguments, taken):
            own = path[-1] if isinstance(path[-1], str) else argument
            inputs.append((_subscripted(("ARGS", "KWARGS")[side], path), own, example))
        outputs = [
            (_subscripted("RESULT", path), path[-1] if path else None, example)
            for path, example in zip(_paths(out_spec), given)
        ]
        self.inputs = _leaves("INPUT", inputs)
        self.outputs = _leaves("OUTPUT", outputs)
        self.constants = [one.value if isinstance(one, _Constant) else None for one in taken]

    def describe(self) -> Config:
        """For backends/pytorch/survey.c. Only a program has examples."""

        def entry(leaf: Leaf) -> Config:
            kind = values.config_type(leaf.example.dtype).replace("TYPE_", "")
            return {"name": leaf.names[0], "type": kind, "shape": leaf.shape()}

        return {"input": list(map(entry, self.inputs)), "output": list(map(entry, self.outputs))}


def _match(model: str, listed: list[Port], leaves: list[Leaf], side: str) -> list[Leaf]:
    """By name or NAME__INDEX. By order only if no name fits, so that a typo is an error."""
    known = {name: leaf for leaf in leaves for name in leaf.names}
    if len(listed) == len(leaves) and not any(
        port.name in known
        or port.name.startswith(("ARGS[", "KWARGS[", "RESULT["))
        or ports.index_in(port.name) is not None
        for port in listed
    ):
        return leaves
    matched = []
    for port in listed:
        index = ports.index_in(port.name)
        if port.name in known:
            matched.append(known[port.name])
        elif index is not None and index < len(leaves):
            matched.append(leaves[index])
        else:
            offered = ", ".join(" or ".join(leaf.names) for leaf in leaves)
            raise ContractError(
                f"unable to load model '{model}', it has no {side} '{port.name}'. Its {side}s "
                f"are: {offered}"
            )
    return matched


def _check_tensor(model: str, port: Port, leaf: Leaf, side: str) -> None:
    start = f"unable to load model '{model}', configuration expects"
    if leaf.example is None:
        if port.data_type == ports.STRING:
            raise ContractError(f"{start} {ports.STRING} for {side} '{port.name}', not a tensor")
        return
    found = values.config_type(leaf.example.dtype)
    if found != port.data_type:
        raise ContractError(
            f"{start} datatype {port.data_type} for {side} '{port.name}', model provides {found}"
        )
    shape = leaf.shape()
    if port.shape is None or (not shape and port.shape == (1,)):
        return
    if len(shape) != len(port.shape) or any(
        ours != theirs and -1 not in (ours, theirs) for ours, theirs in zip(port.shape, shape)
    ):
        raise ContractError(
            f"{start} shape {list(port.shape)} for {side} '{port.name}', model provides {shape}"
        )


def _check_batch(config: Config, port: Port, leaf: Leaf, bounds: dict[Any, Any]) -> None:
    size = config.get("max_batch_size", 0)
    if not size or leaf.example is None or port.shape is None:
        return
    first = leaf.example.shape[0]
    if isinstance(first, int):
        if first == size == 1:
            return
        rows = f"exactly {first}"
    else:
        bound = bounds.get(first.node.expr)
        if bound is None or bound.upper >= size:
            return
        rows = f"at most {bound.upper}"
    raise ContractError(
        f"unable to load model '{config['name']}', max_batch_size is {size}, but input "
        f"'{port.name}' was exported for {rows} rows. Export it with dynamic_shapes that let its "
        "first dimension vary so far, or change max_batch_size"
    )


class Exported:
    def __init__(self, config: Config, archive: Archive) -> None:
        model = config["name"]
        inputs, outputs = ports.inputs_of(config), ports.outputs_of(config)
        taken = _match(model, inputs, archive.inputs, "input")
        given = _match(model, outputs, archive.outputs, "output")
        ports.check_distinct(
            model, inputs, [leaf.position for leaf in taken], len(archive.constants)
        )
        if len(taken) != len(archive.inputs):
            raise ContractError(
                f"unable to load model '{model}', configuration expects {len(taken)} inputs, model "
                f"provides {len(archive.inputs)}: "
                + ", ".join(leaf.names[0] for leaf in archive.inputs)
            )
        for port, leaf in zip(inputs, taken):
            _check_tensor(model, port, leaf, "input")
            _check_batch(config, port, leaf, archive.bounds)
        for port, leaf in zip(outputs, given):
            _check_tensor(model, port, leaf, "output")
        self._archive = archive
        # A config has no way to say "no dimensions", so a scalar arrives as [1].
        self._inputs = [
            (port.name, leaf.position, leaf.example is not None and not leaf.shape())
            for port, leaf in zip(inputs, taken)
        ]
        self._output_positions = {port.name: leaf.position for port, leaf in zip(outputs, given)}

    def run(self, inputs: dict[str, Any], wanted: list[Port]) -> list[Any]:
        archive = self._archive
        leaves = archive.constants.copy()
        for name, position, is_scalar in self._inputs:
            if name not in inputs:
                raise values.MismatchError(
                    f"input '{name}' was left out, but an exported model needs all its inputs"
                )
            leaves[position] = inputs[name].reshape(()) if is_scalar else inputs[name]
        arguments, keywords = pytree.tree_unflatten(leaves, archive.in_spec)
        results = pytree.tree_leaves(archive.call(*arguments, **keywords))
        return [results[self._output_positions[port.name]] for port in wanted]
