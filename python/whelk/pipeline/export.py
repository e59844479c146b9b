"""Writes an autoencoder's model folder: config.pbtxt, 1/model.onnx and autoencoder.json."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from whelk.pipeline.autoencoder import FILE_NAME, AutoEncoder
from whelk.pipeline.errors import PipelineError
from whelk.pipeline.features import (
    Binary,
    Categorical,
    Category,
    GaussRank,
    Numeric,
    Scaler,
    Standard,
    Time,
)
from whelk.pipeline.tables import Array, Table

MAX_BATCH_SIZE = 4096
_IR_VERSION, _OPSET = 8, 13
# PyTorch's functions, with its defaults, as ONNX operators and their attributes.
_OPERATORS: dict[str, tuple[str, dict[str, float]]] = {
    "celu": ("Elu", {}),
    "elu": ("Elu", {}),
    "hardshrink": ("Shrink", {"lambd": 0.5}),
    "leaky_relu": ("LeakyRelu", {"alpha": 0.01}),
    "relu": ("Relu", {}),
    "rrelu": ("LeakyRelu", {"alpha": (1 / 8 + 1 / 3) / 2}),
    "selu": ("Selu", {}),
    "sigmoid": ("Sigmoid", {}),
    "softsign": ("Softsign", {}),
    "tanh": ("Tanh", {}),
}
_CLIPS = {"hardtanh": (-1, 1), "relu6": (0, 6)}
ACTIVATIONS = sorted([*_OPERATORS, *_CLIPS, "tanhshrink"])


class Dense(NamedTuple):
    weights: Array  # [inputs, outputs]
    bias: Array
    activation: str | None = None  # one of ACTIVATIONS


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Array | float) -> str:
        name = f"constant:{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, np.float32), name))
        return name

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"step:{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def dense(self, x: str, layer: Dense) -> str:
        x = self.add("Gemm", x, self.constant(layer.weights), self.constant(layer.bias))
        if layer.activation is None:
            return x
        if layer.activation in _CLIPS:
            return self.add("Clip", x, *map(self.constant, _CLIPS[layer.activation]))
        if layer.activation == "tanhshrink":
            return self.add("Sub", x, self.add("Tanh", x))
        if layer.activation not in _OPERATORS:
            raise PipelineError(f"expected one of {ACTIVATIONS}, got {layer.activation!r}")
        operator, attributes = _OPERATORS[layer.activation]
        return self.add(operator, x, **attributes)  # type: ignore[arg-type]

    def probability(self, logits: str) -> str:
        """ONNX Runtime's Sigmoid is too coarse near 0 and 1 for a logarithm to be taken of it."""
        one = self.constant(1)
        return self.add("Div", one, self.add("Add", one, self.add("Exp", self.add("Neg", logits))))


def _check_layer(what: str, layer: Dense, inputs: int, outputs: int) -> None:
    if (layer.weights.shape, layer.bias.shape) != ((inputs, outputs), (outputs,)):
        shapes = f"{list(layer.weights.shape)} and {list(layer.bias.shape)}"
        raise PipelineError(f"{what}: expected [{inputs}, {outputs}] and [{outputs}], got {shapes}")
    if not (np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all()):
        raise PipelineError(f"{what} has weights that are not finite: its training diverged")


def _onnx(autoencoder: AutoEncoder, layers: Sequence[Dense], heads: Mapping[str, Dense]) -> bytes:
    graph, x, width = _Graph(), "input", autoencoder.input_width
    for number, layer in enumerate(layers):
        _check_layer(f"layer {number}", layer, width, len(layer.bias))
        x, width = graph.dense(x, layer), len(layer.bias)
    for name, size in autoencoder.output_widths.items():
        if name not in heads:
            raise PipelineError(f"there is no head {name!r}, only {list(heads)}")
        _check_layer(f"head {name!r}", heads[name], width, size)
        result = graph.dense(x, heads[name])
        graph.add("Identity", graph.probability(result) if name == "bin" else result, output=name)
    inputs, outputs = (
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", w]) for n, w in side.items()]
        for side in ({"input": autoencoder.input_width}, autoencoder.output_widths)
    )
    whole = helper.make_graph(graph.nodes, "autoencoder", inputs, outputs, graph.constants)
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(whole, ir_version=_IR_VERSION, opset_imports=opsets)
    return bytes(model.SerializeToString())


def _config(autoencoder: AutoEncoder, max_batch_size: int) -> str:
    lines = ['backend: "onnxruntime"', f"max_batch_size: {max_batch_size}"]
    sides = {"input": {"input": autoencoder.input_width}, "output": autoencoder.output_widths}
    for side, widths in sides.items():
        for name, width in widths.items():
            quoted = json.dumps(name, ensure_ascii=False)
            lines.append(f"{side} {{ name: {quoted} data_type: TYPE_FP32 dims: [{width}] }}")
    return "\n".join([*lines, ""])


def write_model(
    folder: str | os.PathLike[str],
    autoencoder: AutoEncoder,
    layers: Sequence[Dense],
    heads: Mapping[str, Dense],
    max_batch_size: int = MAX_BATCH_SIZE,
) -> Path:
    """Makes `folder`, whose name is the model's, whole or not at all. It must not exist.

    `heads` follow the last of `layers`: one for each name in `autoencoder.output_widths`. That of
    "bin" gives logits.
    """
    folder = Path(folder)
    if folder.exists():
        raise PipelineError(f"{folder} exists already: remove it, or choose another name")
    if max_batch_size < 1:
        raise PipelineError(f"max_batch_size: expected at least 1, got {max_batch_size}")
    files = {
        "1/model.onnx": _onnx(autoencoder, layers, heads),
        "config.pbtxt": _config(autoencoder, max_batch_size).encode(),
        FILE_NAME: autoencoder.to_json().encode(),
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        draft = Path(scratch) / folder.name
        (draft / "1").mkdir(parents=True)
        for name, content in files.items():
            (draft / name).write_bytes(content)
        draft.rename(folder)
    return folder


def _array(parameter: Any) -> Array:
    return np.asarray(parameter.detach().cpu().numpy())


def _dense(linear: Any, activation: str | None = None) -> Dense:
    return Dense(_array(linear.weight).T, _array(linear.bias), activation)


def _hidden(layer: Any) -> Dense:
    linear, *rest = layer.layers
    functions = [step.__name__ for step in rest if type(step).__name__ != "Dropout"]
    return _dense(linear, functions[0] if functions else None)


def _scaler(name: str, scaler: Any) -> Scaler:
    kind = type(scaler).__name__
    try:
        if kind == "StandardScaler":
            return Standard(float(scaler.mean), float(scaler.std))
        if kind == "GaussRankScaler":
            return GaussRank(scaler.transformer.quantiles_[:, 0].tolist())
    except PipelineError as error:
        raise PipelineError(f"column {name!r}: {error}") from None
    if kind != "NullScaler":
        raise PipelineError(f"column {name!r} has a {kind}, which is not one of dfencoder's")
    return Standard()


def _categories(name: str, given: Sequence[Any]) -> list[Category]:
    plain = [value.item() if isinstance(value, np.generic) else value for value in given]
    for value in plain:
        if not isinstance(value, (str, bool, int, float)):
            raise PipelineError(f"column {name!r}: expected text or numbers, got {value!r}")
    return plain


def _features(model: Any, loss: Standard | None) -> AutoEncoder:
    def numbers(kind: type[Any], features: Mapping[str, Any]) -> list[Any]:
        return [kind(n, float(f["mean"]), _scaler(n, f["scaler"])) for n, f in features.items()]

    binary = [
        Binary(name, _categories(name, sorted(feature["cats"], key=feature.get)))
        for name, feature in model.binary_fts.items()
    ]
    categorical = []
    for number, (name, feature) in enumerate(model.categorical_fts.items()):
        is_plain = re.fullmatch(r"[\w.-]+", str(name)) and name not in ("input", "num", "bin")
        output = str(name) if is_plain else f"category:{number}"
        vectors = _array(feature["embedding"].weight).tolist()
        categorical.append(Categorical(name, _categories(name, feature["cats"]), vectors, output))
    times, numeric = numbers(Time, model.cyclical_fts), numbers(Numeric, model.numeric_fts)
    return AutoEncoder(times, numeric, binary, categorical, loss)


def export_dfencoder(
    model: Any,
    folder: str | os.PathLike[str],
    training_rows: Table | None = None,
    max_batch_size: int = MAX_BATCH_SIZE,
) -> Path:
    """write_model() for a trained dfencoder.AutoEncoder.

    z-scores are measured against the losses of `training_rows`, and are NaN without them.
    """
    if getattr(model, "numeric_output", None) is None:
        raise PipelineError("expected a dfencoder.AutoEncoder on which fit() has run")
    loss = None
    if training_rows is not None:
        _features(model, None)  # names a column that cannot be scaled, before its NaNs spread
        scores = np.asarray(model.get_anomaly_score(training_rows), np.float64)
        loss = Standard(float(scores.mean()), float(scores.std()))
    autoencoder = _features(model, loss)
    heads = {"num": _dense(model.numeric_output), "bin": _dense(model.binary_output)}
    for feature in autoencoder.categorical:
        heads[feature.output] = _dense(model.categorical_fts[feature.name]["output_layer"])
    layers = [_hidden(layer) for layer in (*model.encoder, *model.decoder)]
    return write_model(folder, autoencoder, layers, heads, max_batch_size)
