"""Holds whelk to what real Triton answers. Both run our ONNX backend on the same models.

Unless a row says how they differ, a success must be equal in status, headers and body, and an
error must have Triton's status and open with Triton's words.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import models


def start(launcher):
    """Returns real Triton and whelk under Triton's name. Skips the test without Triton."""
    served = [
        models.add_sub(),
        models.add_sub("completed", config=None),
        models.add_sub("two words"),
        models.add_sub("tuned", config=TUNED),
        models.classifier(max_batch_size=4),
        models.optional(),
        models.transpose(),
        models.lookup(),
        models.versioned(config="version_policy { specific { versions: [1, 3] } }"),
        models.identity("UINT8", (-1, 3), name="pixels", max_batch_size=4),
        *(models.identity(datatype) for datatype in models.DTYPES),
    ]
    return Pair(launcher(*served, program="triton"), launcher(*served, program="tritonserver"))


TUNED = """
instance_group [{ kind: KIND_CPU count: 1 }, { name: "spare" kind: KIND_CPU count: 1 }]
optimization { graph { level: -1 } }
parameters { key: "intra_op_thread_count" value { string_value: "1" } }
metric_tags { key: "team" value: "shore" }
dynamic_batching {
  preferred_batch_size: [1, 4] max_queue_delay_microseconds: 50
  priority_levels: 2 default_priority_level: 2
  default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 5000000000 }
  priority_queue_policy { key: 1 value { max_queue_size: 9 } }
}
"""


class Pair(NamedTuple):
    triton: Any
    whelk: Any


@dataclass
class Answer:
    status: Any
    error: str | None = None
    content: Any = None
    headers: dict = field(default_factory=dict)

    def shows(self, status, words):
        return self.status == status and words in str(self.error or self.content)


class Differs(NamedTuple):
    """A deliberate difference. Each side is a status and words of its error or its content."""

    why: str
    triton: tuple
    whelk: tuple


def reworded(status, shared, triton, whelk):
    """The same refusal, in which both say `shared` and then each goes on in its own way."""
    return Differs("it names the cause", (status, shared + triton), (status, shared + whelk))


def compare(triton, whelk, difference=None):
    if difference:
        assert triton.shows(*difference.triton), f"Triton: {triton}"
        assert whelk.shows(*difference.whelk), f"whelk: {whelk}, though {difference.why}"
        return
    assert whelk.status == triton.status, f"\nTriton: {triton}\nwhelk: {whelk}"
    assert whelk.headers == triton.headers
    if triton.error is None:
        assert whelk.content == triton.content
    else:
        opening = triton.error.rstrip(". ")
        assert whelk.error.startswith(opening), f"\nTriton: {triton.error}\nwhelk:  {whelk.error}"


def without_timing(statistics):
    """Statistics in which each time says only whether it is zero."""
    if isinstance(statistics, list):
        return [without_timing(item) for item in statistics]
    if isinstance(statistics, dict):
        return {
            key: bool(int(value)) if key in ("ns", "last_inference") else without_timing(value)
            for key, value in statistics.items()
        }
    return statistics
