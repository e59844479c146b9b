"""Turns texts into the three tensors that a BERT model reads."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import triton_python_backend_utils as pb_utils

# The tokenizer reads a whole text before it cuts it, and every other request waits meanwhile.
MAX_CHARACTERS = 100_000


def number_parameter(config: dict[str, Any], name: str, least: int) -> int:
    text = config.get("parameters", {}).get(name, {}).get("string_value", "")
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"parameter '{name}': expected a number from {least} up, got '{text}'")
    return int(text)


def load_tokenizer(file: Path, max_tokens: int) -> Any:
    """Replaces the file's own settings, which pad and cut every text to 128 tokens."""
    settings = json.loads(file.read_bytes())
    settings["padding"] = None
    settings["truncation"] = {
        "max_length": max_tokens,
        "direction": "Right",
        "strategy": "LongestFirst",
        "stride": 0,
    }
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    # tokenizers 1.0 encodes only once compiled; earlier releases have no such step.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def refusal(message: str) -> pb_utils.InferenceResponse:
    """Fails one request. An exception would fail its whole batch, with other callers' in it."""
    error = pb_utils.TritonError(message, pb_utils.TritonError.INVALID_ARG)
    return pb_utils.InferenceResponse(error=error)


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        self.max_tokens = number_parameter(config, "max_tokens", least=3)  # [CLS], a word, [SEP]
        self.multiple = number_parameter(config, "pad_to_multiple_of", least=1)
        self.tokenizer = load_tokenizer(Path(__file__).with_name("tokenizer.json"), self.max_tokens)

    def execute(
        self, requests: list[pb_utils.InferenceRequest]
    ) -> list[pb_utils.InferenceResponse]:
        return [self.respond(request) for request in requests]

    def respond(self, request: pb_utils.InferenceRequest) -> pb_utils.InferenceResponse:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        rows = []
        for index, raw in enumerate(inputs["text"].ravel()):
            try:
                text = raw.decode("utf-8")
            except UnicodeDecodeError as error:
                return refusal(f"text {index} is not UTF-8: {error.reason} at byte {error.start}")
            rows.append(self.tokenizer.encode(text[:MAX_CHARACTERS]).ids)
        if not rows:
            return refusal("expected at least one text, got none")
        return pb_utils.InferenceResponse(self.pad(rows))

    def pad(self, rows: list[list[int]]) -> list[pb_utils.Tensor]:
        longest = max(map(len, rows))
        width = min(math.ceil(longest / self.multiple) * self.multiple, self.max_tokens)
        ids = np.zeros((len(rows), width), np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
            mask[index, : len(row)] = 1
        return [
            pb_utils.Tensor("input_ids", ids),
            pb_utils.Tensor("attention_mask", mask),
            pb_utils.Tensor("token_type_ids", np.zeros_like(ids)),
        ]
