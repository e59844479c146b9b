"""The client's half of an autoencoder: it encodes rows, and judges what the server restores."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from whelk.pipeline import tables
from whelk.pipeline.errors import InputError, PipelineError
from whelk.pipeline.features import Binary, Categorical, GaussRank, Numeric, Standard, Time
from whelk.pipeline.tables import Array, Table
from whelk.pipeline.values import BadCell

FILE_NAME = "autoencoder.json"
FORMAT, VERSION = "whelk.autoencoder", 1

_KINDS = {"times": Time, "numeric": Numeric, "binary": Binary, "categorical": Categorical}
_GREATEST_BINARY_LOSS = 100  # as in PyTorch


class Targets(NamedTuple):
    """What a perfect autoencoder would restore. Each has a column for each feature."""

    num: Array
    bin: Array
    codes: Array

    def take(self, rows: Array) -> Targets:
        return Targets(*(part[rows] for part in self))


def _matrix(columns: Sequence[Array], count: int, dtype: type[Any]) -> Array:
    return np.array(columns, dtype).reshape(len(columns), count).T


def _feature(kind: type[Any], fields: dict[str, Any]) -> Any:
    if "scaler" in fields:
        scaler = GaussRank if "quantiles" in fields["scaler"] else Standard
        fields = {**fields, "scaler": scaler(**fields["scaler"]), "fill": float(fields["fill"])}
    return kind(**fields)


@dataclass(frozen=True)
class AutoEncoder:
    """The features, in the order of the model's input, and the losses of the training rows."""

    times: Sequence[Time] = ()
    numeric: Sequence[Numeric] = ()
    binary: Sequence[Binary] = ()
    categorical: Sequence[Categorical] = ()
    loss: Standard | None = None  # without it, z-scores are NaN

    def __post_init__(self) -> None:
        if not self.columns:
            raise PipelineError("an autoencoder needs at least one feature")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> AutoEncoder:
        """Reads autoencoder.json, given it or its folder. Nothing in it is run."""
        file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        try:
            data = json.loads(file.read_bytes())
        except OSError as error:
            raise PipelineError(f"cannot read {file}: {error.strerror}") from None
        except ValueError as error:
            advice = "A pickle is never loaded: export_dfencoder() writes this file"
            raise PipelineError(f"{file} is not JSON ({error}). {advice}") from None
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise PipelineError(f'{file} does not have "format": "{FORMAT}"')
        if data.get("version") != VERSION:
            raise PipelineError(f"{file}: expected version {VERSION}, got {data.get('version')!r}")
        try:
            features: dict[str, Any] = {
                key: [_feature(kind, fields) for fields in data[key]]
                for key, kind in _KINDS.items()
            }
            return cls(**features, loss=data["loss"] and Standard(**data["loss"]))
        except KeyError as error:
            raise PipelineError(f"{file} has no {error}") from None
        except (TypeError, ValueError, PipelineError) as error:
            raise PipelineError(f"{file}: {error}") from None

    def to_json(self) -> str:
        data = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(self)}
        return json.dumps(data, allow_nan=False, default=lambda array: array.tolist()) + "\n"

    @property
    def columns(self) -> list[str]:
        """Those that a table must have."""
        return [feature.name for key in _KINDS for feature in getattr(self, key)]

    @property
    def number_columns(self) -> list[str]:
        return [feature.name for feature in self.numeric]

    @property
    def feature_names(self) -> list[str]:
        of_times = [name for feature in self.times for name in feature.feature_names]
        return of_times + self.columns[len(self.times) :]

    @property
    def output_widths(self) -> dict[str, int]:
        of_times = sum(len(feature.feature_names) for feature in self.times)
        widths = {"num": of_times + len(self.numeric), "bin": len(self.binary)}
        logits = {feature.output: len(feature.vectors) for feature in self.categorical}
        return {**{name: width for name, width in widths.items() if width}, **logits}

    @property
    def input_width(self) -> int:
        embedded = sum(int(feature.vectors.shape[1]) for feature in self.categorical)
        return len(self.feature_names) - len(self.categorical) + embedded

    def targets(self, table: Table, first_row: int = 0) -> Targets:
        """`first_row` is the number of the table's first row in errors."""
        count = tables.row_count(table)
        tables.require(table, self.columns)

        def encode(feature: Time | Numeric | Binary | Categorical) -> Any:
            try:
                return feature.encode(tables.column(table, feature.name))
            except BadCell as error:
                place = f"column {feature.name!r}, row {first_row + error.row}"
                raise InputError(f"{place}: {error}") from None

        of_times = [part for feature in self.times for part in encode(feature)]
        return Targets(
            _matrix([*of_times, *map(encode, self.numeric)], count, np.float32),
            _matrix([*map(encode, self.binary)], count, np.float32),
            _matrix([*map(encode, self.categorical)], count, np.intp),
        )

    def input(self, targets: Targets) -> Array:
        """The model's input, in FP32."""
        pairs = zip(self.categorical, targets.codes.T)
        return np.hstack([targets.num, targets.bin, *(f.vectors[codes] for f, codes in pairs)])

    def losses(self, targets: Targets, outputs: Mapping[str, Array]) -> Array:
        """A column for each feature: squared error for numbers, and cross-entropy for the rest."""
        # Features are rows here, since NumPy is slow at sums and maxima along a short last axis.
        parts = []
        if targets.num.shape[1]:
            parts.append(np.square(outputs["num"].T.astype(np.float64) - targets.num.T))
        if self.binary:
            of_one = outputs["bin"].T.astype(np.float64)
            with np.errstate(divide="ignore"):
                surprise = -np.log(np.where(targets.bin.T == 1, of_one, 1 - of_one))
            parts.append(np.minimum(surprise, _GREATEST_BINARY_LOSS))
        for feature, codes in zip(self.categorical, targets.codes.T):
            logits = np.array(outputs[feature.output].T, np.float64, order="C")
            logits -= logits.max(axis=0)
            parts.append(np.log(np.exp(logits).sum(axis=0)) - logits[codes, np.arange(len(codes))])
        return np.vstack(parts).T

    def zscore(self, loss: Array) -> Array:
        """The distance from the training rows' mean loss, in their standard deviations."""
        return np.abs(self.loss(loss)) if self.loss else np.full(len(loss), np.nan)
