"""How an autoencoder sees each kind of column. The arithmetic gives dfencoder 0.0.42's results."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Union

import numpy as np

from whelk.pipeline import values
from whelk.pipeline.errors import PipelineError
from whelk.pipeline.tables import Array

Category = Union[str, bool, int, float]

_TAIL = 1e-7  # the least probability that a rank is given, as in scikit-learn
_CYCLES = {"tod": 24 * 60 * 60, "dow": 7, "dom": 31, "doy": 365}


@dataclass(frozen=True)
class Standard:
    """The defaults leave values as they are."""

    mean: float = 0
    std: float = 1

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.std < math.inf):
            raise PipelineError(
                f"a mean of {self.mean} and a deviation of {self.std} cannot scale anything. "
                "Leave a constant or empty column out of the training"
            )

    def __call__(self, numbers: Array) -> Array:
        return (numbers - self.mean) / self.std


@dataclass(frozen=True)
class GaussRank:
    """Maps a value's rank among evenly spaced quantiles to the normal distribution."""

    quantiles: Sequence[float]

    def __post_init__(self) -> None:
        if not len(self.quantiles) or not (np.diff(self._knots) >= 0).all():
            raise PipelineError("quantiles: expected numbers in ascending order")

    @functools.cached_property
    def _knots(self) -> Array:
        return np.array(self.quantiles, np.float64)

    def __call__(self, numbers: Array) -> Array:
        knots, shares = self._knots, np.linspace(0, 1, len(self._knots))
        # Where quantiles repeat, interpolation gives the last from one side and the first from
        # the other. A tied value gets the middle.
        last = np.interp(numbers, knots, shares)
        first = -np.interp(-numbers, -knots[::-1], -shares[::-1])
        ranks = (first + last) / 2
        ranks[numbers + _TAIL > knots[-1]] = 1
        ranks[numbers - _TAIL < knots[0]] = 0
        ranks = ranks.clip(_TAIL, 1 - _TAIL)
        return np.fromiter(map(statistics.NormalDist().inv_cdf, ranks.tolist()), np.float64)


Scaler = Union[Standard, GaussRank]


@dataclass(frozen=True)
class Numeric:
    name: str
    fill: float  # stands for a missing value
    scaler: Scaler = Standard()

    def encode(self, column: Array) -> Array:
        numbers = values.numbers(column)
        numbers[np.isnan(numbers)] = self.fill
        with np.errstate(over="ignore"):
            scaled = self.scaler(numbers).astype(np.float32)
        if not np.isfinite(scaled).all():
            row = int(np.argmin(np.isfinite(scaled)))
            raise values.BadCell(row, "a number within the range of FP32", float(numbers[row]))
        return scaled


@dataclass(frozen=True)
class Time:
    """Nine features: the time itself, and its place in the day, week, month and year."""

    name: str
    fill: float  # in nanoseconds since 1970, like the scaler's input
    scaler: Scaler = Standard()

    @property
    def feature_names(self) -> list[str]:
        waves = (f"{self.name}_{wave}_{cycle}" for cycle in _CYCLES for wave in ("sin", "cos"))
        return [self.name, *waves]

    def encode(self, column: Array) -> list[Array]:
        times = values.times(column)
        times[np.isnat(times)] = np.datetime64(int(self.fill) // 1000, "us")
        days = times.astype("M8[D]")
        places = {
            "tod": (times.astype("M8[s]") - days).astype(np.int64),
            "dow": (days.astype(np.int64) + 3) % 7,  # 1970 began on a Thursday
            "dom": (days - days.astype("M8[M]")).astype(np.int64) + 1,
            "doy": (days - days.astype("M8[Y]")).astype(np.int64) + 1,
        }
        angles = (2 * np.pi / period * places[cycle] for cycle, period in _CYCLES.items())
        waves = (wave(angle) for angle in angles for wave in (np.sin, np.cos))
        return [self.scaler(times.astype(np.int64) * 1000.0), *waves]


@dataclass(frozen=True)
class Binary:
    """It is 1 for the second category, and 0 for anything else."""

    name: str
    categories: Sequence[Category] = (False, True)

    def __post_init__(self) -> None:
        if len(self.categories) > 2:
            raise PipelineError(f"{self.name!r} is binary, but has {list(self.categories)}")

    @functools.cached_property
    def _codes(self) -> values.Codes:
        return values.Codes(self.categories)

    def encode(self, column: Array) -> Array:
        codes = self._codes(column)
        if [type(category) for category in self.categories] == [bool, bool]:
            for row in np.flatnonzero(codes == values.Codes.UNKNOWN).tolist():
                if not values.is_missing(column[row]):
                    raise values.BadCell(row, "true or false", column[row : row + 1].item())
        is_second: Array = codes == 1
        return is_second


@dataclass(frozen=True)
class Categorical:
    """The code after the categories' stands for any other value, and for none."""

    name: str
    categories: Sequence[Category]
    embedding: Sequence[Sequence[float]] = field(repr=False)  # a vector for each code
    output: str  # the model's output with the codes' logits

    def __post_init__(self) -> None:
        if self.vectors.ndim != 2 or len(self.vectors) != len(self.categories) + 1:
            raise PipelineError(
                f"{self.name!r} has {len(self.categories)} categories and so needs one vector "
                f"more, but its embedding has the shape {list(self.vectors.shape)}"
            )

    @functools.cached_property
    def vectors(self) -> Array:
        return np.array(self.embedding, np.float32)

    @functools.cached_property
    def _codes(self) -> values.Codes:
        return values.Codes(self.categories)

    def encode(self, column: Array) -> Array:
        codes = self._codes(column)
        codes[codes == values.Codes.UNKNOWN] = len(self.categories)
        return codes
