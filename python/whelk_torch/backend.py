"""The model in each worker of libtriton_pytorch.so. A request here is a whole batch: the server
has joined the inputs, and divides the outputs."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any, ClassVar

from whelk_torch import formats, parameters, ports
from whelk_torch.formats import Format
from whelk_worker.errors import ContractError
from whelk_worker.importing import get_model_dir
from whelk_worker.model_config import Config, ModelConfig, using_decoupled_model_transaction_policy
from whelk_worker.response import InferenceResponse

if TYPE_CHECKING:
    from whelk_torch.exported import Archive
    from whelk_worker.request import InferenceRequest


def _find(config: Config) -> tuple[str, Format]:
    """The file that backend.c has found."""
    usual = "model.pt2" if config.get("platform") == "torch_aoti" else "model.pt"
    path = os.path.join(get_model_dir(), os.path.basename(config.get("default_model_filename", "")))
    if not os.path.isfile(path):
        path = os.path.join(get_model_dir(), usual)
    found = formats.format_of(path)
    if found in (Format.PICKLE, Format.UNKNOWN):
        raise formats.refusal(config["name"], path, found)
    return path, found


class TritonPythonModel:
    _surveyed: ClassVar[Archive | None] = None  # kept for initialize(), in the same worker

    @classmethod
    def auto_complete_config(cls, given: ModelConfig) -> ModelConfig:
        """Runs once for each load. backends/pytorch/survey.c reads the answer."""
        config = given.as_dict()
        path, found = _find(config)
        parameters.report_idle(config, parameters.read(config, found))
        if using_decoupled_model_transaction_policy(config):
            raise ContractError(
                f"model '{config['name']}' cannot be decoupled: a PyTorch model gives one response "
                "to each request. Remove model_transaction_policy"
            )
        if found is not Format.EXPORTED:
            ports.check_listed(config)

        from whelk_torch import tuning
        from whelk_torch.engine import torch

        survey: Config = {"name": config["name"], "engine": f"PyTorch {torch.__version__}"}
        if any(group.get("gpus") for group in config.get("instance_group", ())):
            reason = tuning.why_no_gpu()
            if found is Format.COMPILED and formats.is_for_cpu(path):
                reason = "its package was compiled for the CPU"
            survey.update({"no_gpu": reason} if reason else {})
        if not (config.get("input") and config.get("output")):
            from whelk_torch.exported import Archive

            cls._surveyed = Archive(config["name"], path, found)
            survey.update(cls._surveyed.describe())
        return ModelConfig(json.dumps(survey))

    def initialize(self, args: dict[str, str]) -> None:
        from whelk_torch import script, tuning, values

        config = json.loads(args["model_config"])
        path, found = _find(config)
        ports.check_listed(config)
        settings = parameters.read(config, found)
        tuning.apply(args, settings, tuning.share_of_cpus(config))
        self._name = config["name"]
        model: Any
        device = tuning.device_of(args)
        if found is Format.SCRIPT:
            module = script.load(self._name, path, device)
            model = script.Script(config, module)
            self._device = device or tuning.device_of_weights(module, None)
        else:
            from whelk_torch.exported import Archive, Exported

            stays = found is Format.COMPILED and formats.is_for_cpu(path)
            self._device = "cpu" if stays or not device else device
            surveyed = self._surveyed if self._device == "cpu" else None
            model = Exported(config, surveyed or Archive(self._name, path, found, self._device))
        self._run = tuning.without_gradients(model.run, settings)
        self._outputs = ports.outputs_of(config)
        self._values = values

    def execute(self, requests: list[InferenceRequest]) -> list[InferenceResponse]:
        (batch,) = requests
        values = self._values
        names = batch.requested_output_names()
        wanted = [port for port in self._outputs if port.name in names]
        try:
            inputs = {tensor.name(): values.from_tensor(tensor) for tensor in batch.inputs()}
            if self._device != "cpu":
                inputs = {name: values.moved(value, self._device) for name, value in inputs.items()}
            results = self._run(inputs, wanted)
            return [InferenceResponse(list(map(values.to_tensor, wanted, results)))]
        except Exception as error:
            return [values.failure(self._name, error)]

    def finalize(self) -> None:
        """A package removes the files that it has unpacked when it is dropped."""
        del self._run
        TritonPythonModel._surveyed = None
