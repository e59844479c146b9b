"""The inference stage of a streaming pipeline, for whelk or Triton, with the names of Morpheus's.

scored = whelk.pipeline.score(frame, "logins", "localhost:8001", autoencoder="models/logins")

whelk.pipeline.export writes an autoencoder's model folder.
"""

try:
    import tritonclient.grpc  # noqa: F401
except (ImportError, RuntimeError) as error:
    raise ImportError(f"{error}: pip install 'whelk-server[pipeline]'") from error

from whelk.pipeline.autoencoder import AutoEncoder
from whelk.pipeline.config import Config, ConfigAutoEncoder, ConfigFIL, PipelineModes
from whelk.pipeline.errors import InferenceError, InputError, PipelineError
from whelk.pipeline.files import read_events
from whelk.pipeline.messages import (
    InferenceMemory,
    InferenceMemoryAE,
    InferenceMemoryFIL,
    InferenceMemoryNLP,
    MessageMeta,
    MultiInferenceFILMessage,
    MultiInferenceMessage,
    MultiInferenceNLPMessage,
    MultiResponseMessage,
    MultiResponseProbsMessage,
    ResponseMemory,
    ResponseMemoryProbs,
    TensorMemory,
)
from whelk.pipeline.queues import Closed, ProducerConsumerQueue
from whelk.pipeline.stage import TritonInferenceStage, score
from whelk.pipeline.workers import TritonInferenceAE, TritonInferenceFIL, TritonInferenceNLP

__all__ = [
    "AutoEncoder",
    "Closed",
    "Config",
    "ConfigAutoEncoder",
    "ConfigFIL",
    "InferenceError",
    "InferenceMemory",
    "InferenceMemoryAE",
    "InferenceMemoryFIL",
    "InferenceMemoryNLP",
    "InputError",
    "MessageMeta",
    "MultiInferenceFILMessage",
    "MultiInferenceMessage",
    "MultiInferenceNLPMessage",
    "MultiResponseMessage",
    "MultiResponseProbsMessage",
    "PipelineError",
    "PipelineModes",
    "ProducerConsumerQueue",
    "ResponseMemory",
    "ResponseMemoryProbs",
    "TensorMemory",
    "TritonInferenceAE",
    "TritonInferenceFIL",
    "TritonInferenceNLP",
    "TritonInferenceStage",
    "read_events",
    "score",
]
