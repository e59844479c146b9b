"""--max-body-memory: whatever a caller makes the server hold counts, and is given back."""

import gzip

import pytest
from grpc import StatusCode

from harness import models, rpc, wire
from harness.http2 import Connection, framed
from harness.waiting import PATIENCE_S

BUDGET = 1_000_000
FLAGS = [f"--max-body-memory={BUDGET}"]
NAMES_IT = f"limit of {BUDGET} bytes"
ECHO = "identity_int64"


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.identity("INT64"), flags=FLAGS)


def zeros(count, data):
    return wire.tensor("INPUT0", "INT64", [count], data)


def raw_message(size):
    return rpc.request(ECHO, zeros(size // 8, bytes(size)))


def assert_budget_is_free(server):
    """A request is freed after its reply, and perhaps on another loop than the next one's."""
    server.wait_until_idle()
    size = BUDGET - 8000
    response = server.stub.ModelInfer(raw_message(size), timeout=PATIENCE_S)
    assert rpc.outputs(response) == {"OUTPUT0": bytes(size)}
    server.wait_until_idle()


def assert_refused(server, message):
    code, details = rpc.failure(server.stub.ModelInfer, message)
    assert (code, NAMES_IT in details) == (StatusCode.UNAVAILABLE, True)
    assert_budget_is_free(server)


def test_a_grpc_message_counts(server):
    assert_refused(server, raw_message(2 * BUDGET))


def test_a_decompressed_message_counts(server):
    data = framed(gzip.compress(raw_message(2 * BUDGET).SerializeToString()), 1)
    with Connection(server) as connection:
        call = connection.call("ModelInfer", data, {"grpc-encoding": "gzip"})
    assert (call.code, NAMES_IT in call.details) == (StatusCode.UNAVAILABLE, True)
    assert_budget_is_free(server)


def test_a_decompressed_body_counts(server):
    body, headers = wire.binary_body({"inputs": [zeros(BUDGET // 4, bytes(2 * BUDGET))]})
    reply = server.infer(ECHO, gzip.compress(body), headers | {"Content-Encoding": "gzip"})
    assert (reply.status, NAMES_IT in reply.error) == (503, True)
    assert_budget_is_free(server)


def test_a_tensor_decoded_from_json_counts(server):
    count = BUDGET // 5  # three bytes each as text, and eight as a tensor
    reply = server.infer(ECHO, {"inputs": [zeros(count, [0] * count)]})
    assert reply.status == 503
    assert NAMES_IT in reply.error
    assert_budget_is_free(server)


def test_a_tensor_decoded_from_typed_contents_counts(server):
    count = BUDGET // 5
    assert_refused(server, rpc.request(ECHO, zeros(count, {"int64_contents": [0] * count})))


def test_small_requests_that_pile_up_on_a_stream_count(held):
    line = held(flags=FLAGS)
    line.occupy()
    with Connection(line.server) as connection:
        for count, code in [(500, StatusCode.UNAVAILABLE), (50, None)]:
            call = connection.open("ModelStreamInfer")
            connection.send(call, framed(line.message("small")) * count)
            connection.settle()
            assert (call.code if call.ended else None) == code
            assert not code or NAMES_IT in call.details
            line.server.wait_until_idle()  # another thread drops a refused stream's requests
        line.wait_for_pending(50)


def test_large_metadata_counts(server):
    # Header compression lets each call after the first name all of this in a few bytes.
    metadata = dict.fromkeys(["key", "Key", "kEy", "keY", "KEy", "KEY"], "v" * 3000)  # one name
    with Connection(server) as connection:
        calls = [connection.open("ModelInfer", metadata) for _ in range(100)]
        connection.settle()
        assert not calls[0].ended
        assert calls[-1].ended
        assert (calls[-1].code, NAMES_IT in calls[-1].details) == (StatusCode.UNAVAILABLE, True)
        assert connection.call("ServerLive", framed(b"")).code == StatusCode.OK
        for call in calls:
            if not call.ended:
                connection.h2.reset_stream(call.id)
        connection.settle()
    assert_budget_is_free(server)


def test_a_refused_stream_gives_back_its_share_before_its_status_is_read(server):
    with Connection(server, window=0) as connection:
        call = connection.open("ModelStreamInfer")
        connection.send(call, framed(raw_message(8)))
        connection.wait(lambda: call.blocks)
        connection.send(call, framed(raw_message(2 * BUDGET)))
        connection.settle()
        assert not call.ended
        assert_budget_is_free(server)
