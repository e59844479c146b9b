"""Runs the code of a model of the nvtabular backend that no plan can serve."""

from __future__ import annotations

import importlib
import json
import os
import sys
from typing import Any

from whelk_worker import importing

STOCK_MODULES = (  # as in backends/nvtabular/stock.c
    "nvtabular.inference.triton.model",
    "nvtabular.inference.triton.workflow_model",
    "merlin.systems.triton.workflow_model",
    "merlin.systems.triton.models.workflow_model",
)


def _find_class(config: dict[str, Any]) -> Any:
    """A module that the user named comes first, then the model's file, and then a stock module."""
    module = config.get("parameters", {}).get("python_module", {}).get("string_value", "")
    folder = importing.get_model_dir()
    file = os.path.join(folder, config.get("default_model_filename") or "model.py")
    if not module or (module in STOCK_MODULES and os.path.exists(file)):
        return importing.import_model(file, file)
    sys.path.append(folder)
    return importlib.import_module(module).TritonPythonModel


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config: Any) -> Any:
        found = _find_class(config.as_dict())
        if hasattr(found, "auto_complete_config"):
            return found.auto_complete_config(config)
        return config

    # Each result is passed on, since the model's method may be a coroutine.

    def initialize(self, args: dict[str, str]) -> Any:
        self._model = _find_class(json.loads(args["model_config"]))()
        self.is_ready = getattr(self._model, "is_ready", None)
        return self._model.initialize(args) if hasattr(self._model, "initialize") else None

    def execute(self, requests: list[Any]) -> Any:
        return self._model.execute(requests)

    def finalize(self) -> Any:
        return self._model.finalize() if hasattr(self._model, "finalize") else None
