"""Imports a model's file as Triton does, and writes nothing into the repository."""

from __future__ import annotations

import importlib
import os
import sys
from importlib import machinery, util
from types import ModuleType
from typing import Any

from whelk_worker.errors import ContractError

_HOME = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_LONE_VERSION = "1"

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


def _import_from(folder: str, stem: str, package: str = "") -> ModuleType:
    """Whatever else on sys.path has that name. A dot in the stem does not mean a package."""
    attribute = stem.replace(".", "_")
    name = f"{package}.{attribute}" if package else attribute
    if package and name in sys.modules:  # its __init__.py has imported it
        return sys.modules[name]
    file = os.path.join(folder, f"{stem}.py")
    spec = machinery.PathFinder.find_spec(name, [folder]) if attribute == stem else None
    if spec is None or spec.origin is None:
        spec = machinery.ModuleSpec(name, _TracelessLoader(name, file), origin=file)
        spec.has_location = True
    module = sys.modules[name] = util.module_from_spec(spec)
    assert spec.loader
    spec.loader.exec_module(module)
    if package:
        setattr(sys.modules[package], attribute, sys.modules[name])
    return sys.modules[name]


def _make_package(folder: str, model_root: str) -> str:
    """Of the model's version, so that `from . import sibling` works. Returns its name."""
    if folder != model_root:
        sys.path.append(model_root)
        return importlib.import_module(os.path.basename(folder)).__name__
    spec = machinery.ModuleSpec(_LONE_VERSION, None, is_package=True)
    spec.submodule_search_locations = [folder]
    sys.modules[spec.name] = util.module_from_spec(spec)
    return spec.name


def import_model(file: str, model_file: str) -> Any:
    """Returns the model's class. The two files differ where the first is a backend's."""
    global _model_folder
    _model_folder = os.path.dirname(model_file)
    file = os.path.abspath(file)
    folder, base = os.path.split(file)
    stem, extension = os.path.splitext(base)
    if extension != ".py":
        raise ContractError(f"Model file '{file}' must end with '.py'.")
    # Repositories and environments hold copies of Triton's, for editors. They lack the classes.
    for name in ("triton_python_backend_utils", "c_python_backend_utils"):
        _import_from(_HOME, name)
    model_root = os.path.abspath(_model_folder)
    if os.path.basename(model_root).isdigit():  # else it is a lone file, outside any repository
        model_root = os.path.dirname(model_root)
    _leave_no_trace_in(model_root)
    sys.path.append(folder)
    package = ""
    if file == os.path.abspath(model_file):
        package = _make_package(folder, model_root)
        if not os.environ.get("PYTHONSAFEPATH"):
            sys.path.append("")  # the working directory, which Triton has too
    module = _import_from(folder, stem, package)
    if not hasattr(module, "TritonPythonModel"):
        raise ContractError(f"'{file}' has no class named TritonPythonModel.")
    return module.TritonPythonModel
