"""Reads a model's config, and lets auto_complete_config() fill in what it lacks."""

from __future__ import annotations

import json
from typing import Any, Dict

Config = Dict[str, Any]

_NEEDED = ("name", "data_type", "dims")
_ALLOWED = {"input": (*_NEEDED, "optional"), "output": _NEEDED}


def _entry(model_config: Config, side: str, name: str) -> Config | None:
    return next((entry for entry in model_config.get(side, ()) if entry["name"] == name), None)


def get_input_config_by_name(model_config: Config, name: str) -> Config | None:
    return _entry(model_config, "input", name)


def get_output_config_by_name(model_config: Config, name: str) -> Config | None:
    return _entry(model_config, "output", name)


def using_decoupled_model_transaction_policy(model_config: Config) -> bool:
    return bool(model_config.get("model_transaction_policy", {}).get("decoupled"))


class ModelConfig:
    """Each change that contradicts what config.pbtxt says raises ValueError, in Triton's words."""

    def __init__(self, model_config: str) -> None:
        self._model_config: Config = json.loads(model_config)

    def __str__(self) -> str:
        return json.dumps(self._model_config)

    def as_dict(self) -> Config:
        return self._model_config

    @property
    def _name(self) -> str:
        return str(self._model_config["name"])

    @property
    def _function(self) -> str:
        return f"auto-complete-config function for model '{self._name}'"

    def set_max_batch_size(self, max_batch_size: int) -> None:
        written = self._model_config["max_batch_size"]
        if max_batch_size < written:
            raise ValueError(
                f"configuration specified max_batch_size {written}, but in {self._function} "
                f"specified max_batch_size {max_batch_size}"
            )
        self._model_config["max_batch_size"] = max_batch_size

    def set_dynamic_batching(self) -> None:
        for rival in ("sequence_batching", "ensemble_scheduling"):
            if rival in self._model_config:
                raise ValueError(
                    f"Configuration specified scheduling_choice as '{rival}', but "
                    f"{self._function} tries to set scheduling_choice as 'dynamic_batching'"
                )
        self._model_config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: dict[str, bool]) -> None:
        if set(transaction_policy_dict) - {"decoupled"}:
            raise ValueError(
                f"model transaction property in {self._function} contains property other than "
                "'decoupled'."
            )
        policy = self._model_config.setdefault("model_transaction_policy", {})
        for key, value in transaction_policy_dict.items():
            if policy.setdefault(key, value) != value:
                raise ValueError(
                    f"trying to change {key} property in auto-complete-config for model "
                    f"'{self._name}', which is already set to '{policy[key]}'."
                )

    def add_input(self, input: Config) -> None:
        self._add("input", input)

    def add_output(self, output: Config) -> None:
        self._add("output", output)

    def _add(self, side: str, offered: Config) -> None:
        self._check_keys(side, offered)
        written = _entry(self._model_config, side, offered["name"])
        if written is None:
            self._model_config[side].append(offered)
        else:
            self._check_agreement(side, offered, written)
            written.update(offered)

    def _check_keys(self, side: str, offered: Config) -> None:
        subject = f"{side} '{offered['name']}'" if "name" in offered else side
        *first, last = allowed = _ALLOWED[side]
        if any(key not in allowed for key in offered):
            raise ValueError(
                f"{subject} in {self._function} contains property other than "
                f"{', '.join(map(repr, first))} and '{last}'."
            )
        for key in _NEEDED:
            if key not in offered:
                raise ValueError(f"{subject} in {self._function} is missing '{key}' property.")

    def _check_agreement(self, side: str, offered: Config, written: Config) -> None:
        name = offered["name"]
        if written["data_type"] not in ("TYPE_INVALID", offered["data_type"]):
            raise ValueError(
                f"unable to load model '{self._name}', configuration expects datatype "
                f"{written['data_type']} for {side} '{name}', model provides {offered['data_type']}"
            )
        settled = {"dims": bool(written["dims"]), "optional": "optional" in written}
        for key, is_settled in settled.items():
            if is_settled and key in offered and offered[key] != written[key]:
                raise ValueError(
                    f"model '{self._name}', tensor '{name}': the model expects {key} "
                    f"{offered[key]} but the model configuration specifies {key} {written[key]}"
                )
