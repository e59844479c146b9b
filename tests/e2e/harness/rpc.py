"""gRPC inference messages, right or wrong, for Server.stub."""

import queue

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from .waiting import PATIENCE_S

PARAMETER_FIELDS = {
    bool: "bool_param",
    int: "int64_param",
    np.uint64: "uint64_param",
    float: "double_param",
    str: "string_param",
}


def parameters(**values):
    return {key: {PARAMETER_FIELDS[type(value)]: value} for key, value in values.items()}


def request(model, *tensors, **fields):
    """Takes wire.tensor()s whose data is bytes (raw) or a dict such as {"int_contents": [1]}."""
    message = service_pb2.ModelInferRequest(model_name=model, **fields)
    for tensor in tensors:
        entry = dict(tensor)
        data = entry.pop("data")
        if isinstance(data, bytes):
            message.raw_input_contents.append(data)
        message.inputs.add(**entry, contents=data if isinstance(data, dict) else None)
    return message


def outputs(response):
    """A response's raw outputs by name."""
    assert len(response.outputs) == len(response.raw_output_contents)
    return {out.name: raw for out, raw in zip(response.outputs, response.raw_output_contents)}


def failure(method, message, **options):
    """The status code and the message of a call that must fail."""
    with pytest.raises(grpc.RpcError) as caught:
        method(message, timeout=PATIENCE_S, **options)
    return caught.value.code(), caught.value.details()


class Stream:
    """A ModelStreamInfer call whose two directions the test drives in turn."""

    def __init__(self, server, metadata=()):
        self._outbox = queue.SimpleQueue()
        self.call = server.stub.ModelStreamInfer(
            iter(self._outbox.get, None), timeout=PATIENCE_S, metadata=metadata
        )

    def send(self, message):
        self._outbox.put(message)

    def receive(self):
        return next(self.call)

    def finish(self):
        """Ends the sending side and returns the replies that were still to come."""
        self._outbox.put(None)
        return list(self.call)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call.cancel()
        self._outbox.put(None)
