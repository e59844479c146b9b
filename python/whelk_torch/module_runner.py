"""Runs the requests of `runtime: "model.py"` through a module, with one call for those that fit
together. Inputs and outputs go by their order in the config."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, Callable

from whelk_torch import ports, values
from whelk_torch.engine import torch
from whelk_worker.model_config import Config
from whelk_worker.response import InferenceResponse
from whelk_worker.tensor import Tensor

if TYPE_CHECKING:
    from whelk_worker.request import InferenceRequest


def _row_shapes(request: InferenceRequest) -> dict[str, list[int]]:
    return {tensor.name(): tensor.shape()[1:] for tensor in request.inputs()}


class ModuleRunner:
    def __init__(self, config: Config, forward: Callable[..., Any], device: Any) -> None:
        self._name = config["name"]
        self._forward = forward
        self._device = device
        self._batches = config.get("max_batch_size", 0) > 0
        self._inputs = [port.name for port in ports.inputs_of(config) if port.role == "input"]
        self._outputs = [port for port in ports.outputs_of(config) if port.role == "output"]
        self._may_repeat = "sequence_batching" not in config  # else the module may keep a state

    def answer(self, requests: list[InferenceRequest]) -> list[InferenceResponse]:
        if self._batches and len(requests) > 1:
            runs = [list(run) for _, run in itertools.groupby(requests, _row_shapes)]
        else:
            runs = [[request] for request in requests]
        return [response for run in runs for response in self._answer_run(run, run is runs[-1])]

    def _answer_run(self, run: list[InferenceRequest], is_last: bool) -> list[InferenceResponse]:
        try:
            return self._compute(run, is_last)
        except Exception as error:
            if len(run) == 1 or not self._may_repeat:
                return [values.failure(self._name, error)] * len(run)
        return [self._answer_run([request], False)[0] for request in run]

    def _join(self, tensors: list[Tensor]) -> Any:
        """None for an optional input that was left out."""
        parts = [values.from_tensor(tensor) for tensor in tensors]
        if not parts:
            return None
        if isinstance(parts[0], list):
            return [item.decode() for part in parts for item in part]
        return (torch.cat(parts) if len(parts) > 1 else parts[0]).to(self._device)

    def _divide(self, port: ports.Port, value: Any, rows: list[int]) -> list[Tensor]:
        whole = values.to_tensor(port, value)
        if not self._batches:
            return [whole]
        if whole.shape()[:1] != [sum(rows)]:
            raise values.MismatchError(
                f"model '{self._name}' gave output '{port.name}' the shape {whole.shape()}; "
                f"expected {sum(rows)} rows, as many as the inputs have"
            )
        if len(rows) == 1:
            return [whole]
        if isinstance(value, torch.Tensor):
            return [values.to_tensor(port, part) for part in value.split(rows)]
        ends = itertools.accumulate(rows)
        return [Tensor(port.name, whole.as_numpy()[end - n : end]) for end, n in zip(ends, rows)]

    def _compute(self, run: list[InferenceRequest], is_last: bool) -> list[InferenceResponse]:
        given = [{tensor.name(): tensor for tensor in request.inputs()} for request in run]
        arguments = [
            self._join([one[name] for one in given if name in one]) for name in self._inputs
        ]
        while arguments and arguments[-1] is None:  # so that forward()'s defaults apply
            arguments.pop()
        results = values.results_of(self._forward(*arguments))
        if not is_last:  # the next call may write to the same memory, before these are sent
            results = [one.clone() if isinstance(one, torch.Tensor) else one for one in results]
        rows = [request.inputs()[0].shape()[0] for request in run] if self._batches else []
        columns = [
            self._divide(port, values.pick(port, results, position), rows)
            for position, port in enumerate(self._outputs)
        ]
        return [InferenceResponse(list(outputs)) for outputs in zip(*columns)]
