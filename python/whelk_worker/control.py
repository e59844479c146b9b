"""Loads, unloads and asks after other models."""

from __future__ import annotations

import numpy as np

from whelk_worker import host, protocol, records
from whelk_worker.errors import TritonModelException, as_text, wrong_type
from whelk_worker.line import Message
from whelk_worker.tensor import Tensor, add_tensors
from whelk_worker.texts import exact


def _file(path: str, content: bytes | str) -> Tensor:
    data = content.encode() if isinstance(content, str) else content
    if not isinstance(data, (bytes, bytearray, memoryview)):
        raise wrong_type(f"the content of '{path}'", "bytes", content)
    return Tensor(exact(path, "the name of a file"), np.frombuffer(data, np.uint8))


def load_model(model_name: str, config: str = "", files: dict[str, bytes] | None = None) -> None:
    """Waits for the load. A config is JSON text; each file's name is like "file:1/model.onnx"."""
    name = exact(model_name, "model_name")
    if files is not None and not isinstance(files, dict):
        raise TritonModelException(
            f"failed to load model '{name}', files should be a dictionary of file paths and "
            "file contents"
        )
    tensors = [_file(path, content) for path, content in (files or {}).items()]
    message = Message()
    notes = {"model": name, "config": exact(config, "config")}
    records.add_head(message, notes=notes, tensor_count=len(tensors))
    add_tensors(message, tensors)
    host.ask(protocol.LOAD_MODEL, message, "Failed to load model: ")


def unload_model(model_name: str, unload_dependents: bool = False) -> None:
    """Does not wait for the unload."""
    notes = {"model": exact(model_name, "model_name"), "dependents": bool(unload_dependents)}
    host.ask(protocol.UNLOAD_MODEL, records.message_of(notes=notes), "Failed to unload model: ")


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    on_failure = "Failed to check model readiness: "
    version = as_text(model_version, "model_version")
    if version and not (version.isascii() and version.isdigit() and 0 < int(version) < 1 << 63):
        raise TritonModelException(
            f"{on_failure}failed to get model version from specified version string '{version}', "
            "version should be an integral value > 0"
        )
    notes = {"model": exact(model_name, "model_name"), "version": int(version or -1)}
    answer = host.ask(protocol.IS_MODEL_READY, records.message_of(notes=notes), on_failure)
    return bool(answer.flags & protocol.YES)
