"""A pipeline's settings. Those that Morpheus has keep its names and defaults."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, field

from whelk.pipeline.errors import PipelineError


class PipelineModes(str, enum.Enum):
    OTHER = "OTHER"
    NLP = "NLP"
    FIL = "FIL"
    AE = "AE"


@dataclass
class ConfigAutoEncoder:
    autoencoder_path: str | os.PathLike[str] | None = None  # autoencoder.json, or its folder


@dataclass
class ConfigFIL:
    feature_columns: list[str] | None = None  # in the model's order; None is all of the table's


@dataclass
class Config:
    mode: PipelineModes = PipelineModes.OTHER
    feature_length: int | None = 256  # the first input's width; None takes the model's
    model_max_batch_size: int | None = 8  # rows of a mini-batch; None takes the model's
    num_threads: int = 1  # a stage's workers, each with a connection
    class_labels: list[str] = field(default_factory=list)  # a scored table's new columns
    ae: ConfigAutoEncoder | None = None
    fil: ConfigFIL | None = None

    max_in_flight: int = 4  # mini-batches of each worker
    timeout_s: float = 30  # of one attempt
    retries: int = 6
    retry_delay_s: float = 0.1  # doubles each time, up to 4 s

    def check(self) -> None:
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and value < least:
                raise PipelineError(f"Config.{name}: expected at least {least}, got {value}")


_LEAST = {
    "feature_length": 1,
    "model_max_batch_size": 1,
    "num_threads": 1,
    "max_in_flight": 1,
    "timeout_s": 0.001,
    "retries": 0,
    "retry_delay_s": 0,
}
