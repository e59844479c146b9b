"""Imports a model's file as Triton does, and writes nothing into the repository."""

from __future__ import annotations

import importlib
import os
import sys
from importlib import machinery
from typing import Any

from whelk_worker.errors import ContractError

_model_folder = ""


def get_model_dir() -> str:
    """The folder of the model's version."""
    return _model_folder


class _TracelessLoader(machinery.SourceFileLoader):
    """Writes no __pycache__, which a server that polls would take for a change to the model."""

    def set_data(self, path: Any, data: Any, *, _mode: int = 0) -> None:
        return


def _is_within(path: str, folder: str) -> bool:
    return (os.path.abspath(path) + os.sep).startswith(folder + os.sep)


def _leave_no_trace_in(folder: str) -> None:
    make_finder = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_TracelessLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )

    def find_in(path: str) -> Any:
        if not _is_within(path, folder):
            raise ImportError  # so the next hook is asked
        return make_finder(path)

    sys.path_hooks.insert(0, find_in)
    for path in [known for known in sys.path_importer_cache if _is_within(known, folder)]:
        del sys.path_importer_cache[path]


def import_model(file: str, model_file: str) -> Any:
    """Returns the model's class. The two files differ where the first is a backend's."""
    global _model_folder
    _model_folder = os.path.dirname(model_file)
    file = os.path.abspath(file)
    folder, base = os.path.split(file)
    name, extension = os.path.splitext(base)
    if extension != ".py":
        raise ContractError(f"Model file '{file}' must end with '.py'.")
    model_root = os.path.dirname(os.path.abspath(_model_folder))
    _leave_no_trace_in(model_root)
    sys.path.append(folder)
    if file == os.path.abspath(model_file):
        # As a member of its version's package, so that `from . import sibling` works.
        sys.path.append(model_root)
        name = f"{os.path.basename(folder)}.{name}"
    module = importlib.import_module(name)
    if not hasattr(module, "TritonPythonModel"):
        raise ContractError(f"'{file}' has no class named TritonPythonModel.")
    return module.TritonPythonModel
