"""Tells PyTorch's kinds of file apart by their contents, since their names are only a habit."""

from __future__ import annotations

import enum
import json
import zipfile

from whelk_worker.errors import ContractError


class Format(enum.Enum):
    SCRIPT = "TorchScript"
    EXPORTED = "an exported program"
    COMPILED = "an AOTInductor package"
    PICKLE = "weights or a pickled object, as torch.save() writes"
    UNKNOWN = "not a PyTorch archive, or is cut short"


# A path within the archive that gives each format away. The first that matches decides.
_MARKS = (
    ("/data/aotinductor/", Format.COMPILED),
    ("/archive_format", Format.EXPORTED),
    ("/serialized_exported_program.json", Format.EXPORTED),
    ("/constants.pkl", Format.SCRIPT),
    ("/data.pkl", Format.PICKLE),
)


def format_of(path: str) -> Format:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [f"/{name}" for name in archive.namelist()]
    except zipfile.BadZipFile:
        return Format.UNKNOWN
    marked = (kind for mark, kind in _MARKS if any(mark in name for name in names))
    return next(marked, Format.UNKNOWN)


def is_for_cpu(package: str) -> bool:
    """An AOTInductor package runs only on the kind of device that it was compiled for."""
    with zipfile.ZipFile(package) as archive:
        names = [name for name in archive.namelist() if name.endswith("_metadata.json")]
        return all(
            json.loads(archive.read(name)).get("AOTI_DEVICE_KEY") != "cuda" for name in names
        )


def refusal(model: str, path: str, found: Format) -> ContractError:
    return ContractError(
        f"failed to load model '{model}': '{path}' is {found.value}. Save the model with "
        "torch.jit.script(model).save() or torch.export.save(); or put its class in model.py, "
        'beside its state_dict in model.pt, and set runtime: "model.py"'
    )
