"""The parameters of a PyTorch model's config."""

from __future__ import annotations

import difflib
import json
from typing import Any, Callable, Dict, NamedTuple

from whelk_torch.formats import Format
from whelk_worker.errors import ContractError
from whelk_worker.logger import Logger
from whelk_worker.model_config import Config

Parameters = Dict[str, Any]  # only those that the config gives

COMPILE = "TORCH_COMPILE_OPTIONAL_PARAMETERS"
_MOST_THREADS = 4096
_SWITCH_WORDS = {"false": False, "true": True, "off": False, "on": True, "0": False, "1": True}
_READ_ELSEWHERE = ("EXECUTION_ENV_PATH", "TRITON_BATCH_STRATEGY_PATH")


def _switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in _SWITCH_WORDS:
        raise ValueError("true or false")
    return _SWITCH_WORDS[word]


def _threads(text: str) -> int:
    """0 leaves the choice to the backend."""
    word = text.strip()
    if word != "-1" and not (word.isdecimal() and len(word) < 10 and int(word) <= _MOST_THREADS):
        raise ValueError(f"a whole number from -1 to {_MOST_THREADS}")
    return max(int(word), 0)


def _compile_options(text: str) -> dict[str, Any]:
    try:
        options = json.loads(text)
    except ValueError:
        options = None
    if not isinstance(options, dict) or "model" in options:
        raise ValueError("a JSON object of torch.compile()'s arguments other than 'model'")
    return options


class _Row(NamedTuple):
    parse: Callable[[str], Any]
    only_for: Format | None = None  # PICKLE stands for a class in model.py


_TABLE = {
    "INFERENCE_MODE": _Row(_switch),
    "DISABLE_CUDNN": _Row(_switch),
    "ENABLE_CACHE_CLEANING": _Row(_switch),
    "CACHE_CLEANING_ENABLED": _Row(_switch),
    "ENABLE_WEIGHT_SHARING": _Row(_switch),
    "INTRA_OP_THREAD_COUNT": _Row(_threads),
    "INTER_OP_THREAD_COUNT": _Row(_threads),
    "NUM_THREADS": _Row(_threads),
    "NUM_INTEROP_THREADS": _Row(_threads),
    "DISABLE_OPTIMIZED_EXECUTION": _Row(_switch, Format.SCRIPT),
    "ENABLE_JIT_EXECUTOR": _Row(_switch, Format.SCRIPT),
    "ENABLE_JIT_PROFILING": _Row(_switch, Format.SCRIPT),
    "ENABLE_TENSOR_FUSER": _Row(_switch, Format.SCRIPT),
    COMPILE: _Row(_compile_options, Format.PICKLE),
}

# Triton's three ways to run PyTorch spell some parameters differently. Each spelling works in all.
_SYNONYMS = {
    "CACHE_CLEANING_ENABLED": "ENABLE_CACHE_CLEANING",
    "NUM_THREADS": "INTRA_OP_THREAD_COUNT",
    "NUM_INTEROP_THREADS": "INTER_OP_THREAD_COUNT",
}


def _parse(config: Config, key: str) -> Any:
    text = config["parameters"][key].get("string_value", "")
    try:
        return _TABLE[key].parse(text)
    except ValueError as expected:
        raise ContractError(
            f"model '{config['name']}', parameter '{key}': expected {expected}, got '{text}'"
        ) from None


def read(config: Config, found: Format) -> Parameters:
    values = {key: _parse(config, key) for key in config.get("parameters", ()) if key in _TABLE}
    for synonym, key in _SYNONYMS.items():
        if synonym in values and values.setdefault(key, values[synonym]) != values[synonym]:
            raise ContractError(
                f"model '{config['name']}': the parameters '{key}' and '{synonym}' set the same "
                "thing, and differ"
            )
    return {key: value for key, value in values.items() if _TABLE[key].only_for in (None, found)}


def _why_idle(config: Config, key: str, values: Parameters) -> str | None:
    if key not in _TABLE:
        likely = difflib.get_close_matches(key.upper(), [*_TABLE, *_READ_ELSEWHERE], 1, 0.8)
        return f"; did you mean '{likely[0]}'?" if likely else ""
    if key not in values:
        is_for_script = _TABLE[key].only_for is Format.SCRIPT
        return f": it is for {'TorchScript' if is_for_script else 'a class in model.py'}"
    if key == "ENABLE_WEIGHT_SHARING" and values[key]:
        return ": each instance is a process with its own weights"
    if _SYNONYMS.get(key, key) in ("DISABLE_CUDNN", "ENABLE_CACHE_CLEANING") and values[key]:
        kinds = {group.get("kind") for group in config.get("instance_group", ())}
        return None if "KIND_MODEL" in kinds else " on the CPU"
    return None


def report_idle(config: Config, values: Parameters) -> None:
    """Warns of each parameter that has no effect."""
    for key in config.get("parameters", ()):
        if key in _READ_ELSEWHERE or key.startswith("whelk."):
            continue
        why = _why_idle(config, key, values)
        if why is not None:
            Logger.log_warn(f"model '{config['name']}': parameter '{key}' has no effect{why}")
