"""What the protocols owe to sequences: their parameters, room on a stream, and time to finish."""

import signal

import grpc
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, ensembles, models, rpc, wire
from harness.waiting import PATIENCE_S, wait_until

CONFIG = """
instance_group { kind: KIND_CPU count: 1 }
sequence_batching { max_sequence_idle_microseconds: 3600000000 }
"""
DATA = {"INPUT0": np.array([[7]], np.int32)}


def served():
    return [
        models.identity("INT32", (1,), "steps", max_batch_size=2, config=CONFIG),
        models.identity("INT32", (1,), "plain", max_batch_size=2),
    ]


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*served())


def message(request_id="", model="steps", **parameters):
    tensor = wire.tensor("INPUT0", "INT32", [1, 1], {"int_contents": [7]})
    return rpc.request(model, tensor, id=request_id, parameters=rpc.parameters(**parameters))


@pytest.mark.parametrize("kind", ["http", "grpc", "grpc_stream"])
def test_a_number_and_its_text_are_two_sequences(server, kind):
    with clients.connect(server, kind) as client:
        client.infer("steps", DATA, sequence_id=5, sequence_start=True)
        with pytest.raises(InferenceServerException, match="must specify the START flag"):
            client.infer("steps", DATA, sequence_id="5")
        client.infer("steps", DATA, sequence_id="5", sequence_start=True)
        for name in (5, "5"):
            result = client.infer("steps", DATA, sequence_id=name, sequence_end=True)
            assert result.as_numpy("OUTPUT0").tolist() == [[7]]


def test_a_sequence_may_change_its_protocol_whatever_its_id(server):
    parameters = {"sequence_id": 2**64 - 2, "sequence_start": True}
    assert server.infer("steps", wire.inputs(**DATA) | {"parameters": parameters}).status == 200
    assert server.stub.ModelInfer(message(sequence_id=-2, sequence_end=True)).outputs


def test_sequences_that_wait_for_a_slot_leave_room_on_their_stream(server):
    """The requests that end the first two sequences come after 1,100 that must wait for that."""
    count, length = 112, 11
    messages = [
        message(
            f"{name}.{step}",
            sequence_id=name,
            sequence_start=step == 0,
            sequence_end=step == length - 1,
        )
        for step in range(length)
        for name in range(1, count + 1)
    ]
    replies = list(server.stub.ModelStreamInfer(iter(messages), PATIENCE_S))
    assert [reply.error_message for reply in replies if reply.error_message] == []
    assert [reply.infer_response.id for reply in replies] == [each.id for each in messages]


def test_a_shutdown_lets_sequences_end_and_nothing_begin(serve):
    ports = [[models.Tensor(name, "INT32", (1,))] for name in ("INPUT0", "OUTPUT0")]
    step = ensembles.step("steps", "INPUT0=INPUT0", "OUTPUT0=OUTPUT0")
    server = serve(*served(), ensembles.ensemble("around", *ports, step, max_batch_size=2))
    with rpc.Stream(server) as stream:
        for name in (1, "two"):
            stream.send(message(sequence_id=name, sequence_start=True))
            assert not stream.receive().error_message
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.get("/v2/health/ready").status == 400, "the drain to begin")

        for new in (
            message(model="plain"),
            message(model="plain", sequence_id=1),
            message(sequence_id=3, sequence_start=True),
        ):
            assert rpc.failure(server.stub.ModelInfer, new)[0] == grpc.StatusCode.UNAVAILABLE
            stream.send(new)
            assert "shutting down" in stream.receive().error_message
        assert server.infer("plain", wire.inputs(**DATA)).status == 503

        body = wire.inputs(**DATA) | {"parameters": {"sequence_id": "two"}}
        assert server.infer("steps", body).status == 200
        assert server.infer("around", body).status == 200
        assert server.infer("plain", body).status == 503
        flat = {"INPUT0": 7, "sequence_id": "two"}
        assert server.post("/v2/models/steps/generate", flat).status == 200
        assert server.post("/v2/models/plain/generate", flat).status == 503
        assert server.stub.ModelInfer(message(sequence_id="two", sequence_end=True)).outputs
        stream.send(message(sequence_id=1, sequence_end=True))
        assert stream.receive().infer_response.outputs
        assert server.wait().status == 0
