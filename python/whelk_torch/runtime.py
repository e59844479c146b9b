"""The model for `runtime: "model.py"`: a torch.nn.Module given as source, under torch.compile()."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from whelk_torch import formats, parameters, ports
from whelk_torch.formats import Format
from whelk_worker.errors import ContractError
from whelk_worker.importing import get_model_dir
from whelk_worker.logger import Logger
from whelk_worker.model_config import Config

if TYPE_CHECKING:
    from whelk_worker.request import InferenceRequest
    from whelk_worker.response import InferenceResponse


def _find(config: Config) -> tuple[str, Format]:
    """The source of a class, whose format is that of its weights; or else TorchScript."""
    named = os.path.basename(config.get("default_model_filename", ""))
    names = list(dict.fromkeys(filter(None, (named, "model.py", "model.pt"))))
    paths = [os.path.join(get_model_dir(), name) for name in names]
    path = next(filter(os.path.isfile, paths), None)
    if path is None:
        raise ContractError(f"No model found in '{get_model_dir()}'. Expected {' or '.join(names)}")
    if path.endswith(".py"):
        return path, Format.PICKLE
    found = formats.format_of(path)
    source = f"{os.path.splitext(path)[0]}.py"
    if found is Format.PICKLE and os.path.isfile(source):
        return source, found
    if found in (Format.EXPORTED, Format.COMPILED):
        raise ContractError(f"'{path}' is {found.value}, which needs no `runtime`. Remove that")
    if found is not Format.SCRIPT:
        raise formats.refusal(config["name"], path, found)
    return path, found


def _check(config: Config) -> None:
    ports.check_listed(config)
    for port in ports.inputs_of(config):
        if port.role != "input":
            Logger.log_warn(
                f"model '{config['name']}': the {port.role} '{port.name}' has no effect with "
                'runtime: "model.py"'
            )


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        path, found = _find(config)
        _check(config)
        settings = parameters.read(config, found)
        parameters.report_idle(config, settings)

        from whelk_torch import eager, script, tuning
        from whelk_torch.engine import torch
        from whelk_torch.module_runner import ModuleRunner

        tuning.apply(args, settings, usual_threads=1)
        device = tuning.device_of(args)
        if found is Format.SCRIPT:
            forward = module = script.load(config["name"], path, device)
            module.eval()
        else:
            forward = module = eager.load(path, device)
            module.eval()
            options = settings.get(parameters.COMPILE, {})
            if not options.get("disable"):  # the compiler alone takes seconds to import
                forward = torch.compile(module, **options)
        inputs_device = tuning.device_of_weights(module, device)
        forward = tuning.without_gradients(forward, settings)
        self._runner = ModuleRunner(config, forward, inputs_device)

    def execute(self, requests: list[InferenceRequest]) -> list[InferenceResponse]:
        return self._runner.answer(requests)
