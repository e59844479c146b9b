"""In Triton the API's classes live in a module of this name, and some models import it."""

from triton_python_backend_utils import *
from whelk_worker.calls import ResponseIterator
from whelk_worker.metrics import Metric, MetricKind
from whelk_worker.request import InferenceTrace
from whelk_worker.sender import InferenceResponseSender

COUNTER = MetricKind.COUNTER
GAUGE = MetricKind.GAUGE
HISTOGRAM = MetricKind.HISTOGRAM
