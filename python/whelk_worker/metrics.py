"""A model's own metrics, which appear beside the server's."""

from __future__ import annotations

import enum
import struct
import sys
from typing import Any

import numpy as np

from whelk_worker import host, protocol, records
from whelk_worker.errors import TritonModelException, as_text, legible, wrong_type
from whelk_worker.line import Message
from whelk_worker.tensor import Tensor, add_tensors
from whelk_worker.texts import exact


class MetricKind(enum.IntEnum):
    COUNTER = 0
    GAUGE = 1
    HISTOGRAM = 2


def _message_with(number: int, tensors: list[Tensor], notes: records.Notes | None) -> Message:
    message = Message()
    records.add_head(message, number, notes=notes, tensor_count=len(tensors))
    add_tensors(message, tensors)
    return message


def _number(given: Any, what: str) -> float:
    if not hasattr(given, "__float__") or isinstance(given, (str, bytes)):
        raise wrong_type(what, "a number", given)
    return float(given)


class Metric:
    """One series of a family. It lasts as long as the family."""

    def __init__(self, number: int) -> None:
        self._number = number  # 0 once the family is gone

    def increment(self, value: float) -> None:
        self._use("increment", value)

    def set(self, value: float) -> None:
        self._use("set", value)

    def observe(self, value: float) -> None:
        self._use("observe", value)

    def value(self) -> float:
        bits = self._ask("get", []).id
        return float(struct.unpack("<d", struct.pack("<Q", bits))[0])

    def _use(self, verb: str, value: Any) -> None:
        self._ask(verb, [Tensor(verb, np.array([_number(value, f"the value to {verb}")]))])

    def _ask(self, verb: str, tensors: list[Tensor]) -> host.Answer:
        on_failure = f"Failed to {verb} metric value: "
        if not self._number:
            raise TritonModelException(
                f"{on_failure}Invalid metric operation as the corresponding 'MetricFamily' has "
                "been deleted. The 'MetricFamily' object should be deleted AFTER its "
                "corresponding 'Metric' objects have been deleted."
            )
        return host.ask(protocol.METRIC_USE, _message_with(self._number, tensors, None), on_failure)


class MetricFamily:
    COUNTER = MetricKind.COUNTER
    GAUGE = MetricKind.GAUGE
    HISTOGRAM = MetricKind.HISTOGRAM

    _number = 0

    def __init__(self, name: str, description: str, kind: MetricKind) -> None:
        if not isinstance(kind, MetricKind):
            raise wrong_type("the kind of a family", "one such as MetricFamily.COUNTER", kind)
        notes = {
            "kind": int(kind),
            "name": exact(name, "the name of a family"),
            "description": legible(as_text(description, "the description of a family")),
        }
        self._kind = kind
        # By labels and buckets: a model that asks for its metric in each execute() gets the same.
        self._metrics: dict[Any, Any] = {}
        self._number = host.ask(
            protocol.FAMILY_NEW,
            records.message_of(notes=notes),
            "Error when creating MetricFamily: ",
        ).id

    def Metric(
        self, labels: dict[str, str] | None = None, buckets: list[float] | None = None
    ) -> Any:
        objection = self._objection(labels, buckets)
        if objection:
            raise TritonModelException(f"Failed to create metric. {objection}")
        texts = {
            exact(name, "a label's name"): exact(value, f"the value of label '{name}'")
            for name, value in (labels or {}).items()
        }
        limits = tuple(_number(bucket, "each bucket") for bucket in buckets or ())
        key = (frozenset(texts.items()), limits)
        if key not in self._metrics:
            bounds = [] if buckets is None else [Tensor("buckets", np.array(limits, np.float64))]
            message = _message_with(self._number, bounds, {"labels": texts})
            number = host.ask(protocol.METRIC_NEW, message, "Error when creating Metric: ").id
            if self._metrics.setdefault(key, Metric(number))._number != number:  # another thread's
                host.tell(protocol.METRIC_DELETE, records.message_of(number))
        return self._metrics[key]

    def _objection(self, labels: Any, buckets: Any) -> str | None:
        if labels is not None and not isinstance(labels, dict):
            return "Labels must be a dictionary."
        if buckets is None:
            return "Missing required buckets." if self._kind == MetricKind.HISTOGRAM else None
        if not isinstance(buckets, list):
            return "Buckets must be a list."
        return None if self._kind == MetricKind.HISTOGRAM else "Unexpected buckets found."

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not self._number or is_finalizing():
            return
        for metric in self._metrics.values():
            number, metric._number = metric._number, 0
            host.tell(protocol.METRIC_DELETE, records.message_of(number))
        host.tell(protocol.FAMILY_DELETE, records.message_of(self._number))
