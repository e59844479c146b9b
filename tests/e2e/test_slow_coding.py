"""Compressed data that takes many turns of the loop: order, callers that leave, and bombs."""

import gzip
import random

import pytest
from grpc import StatusCode
from tritonclient.grpc import service_pb2

from harness import models, rpc, wire
from harness.http2 import Connection, framed

MIB = 2**20
ECHO = "copier"
INFER = f"/v2/models/{ECHO}/infer"
GZIP = {"grpc-encoding": "gzip"}
TAKES_GZIP = {"grpc-accept-encoding": "gzip"}
ZEROS = gzip.compress(bytes(MIB))  # a file may be many of these in a row


@pytest.fixture(scope="module")
def server(serve_module):
    flags = ["--http-thread-count=1", f"--http-max-input-size={1024 * MIB}"]
    flags += ["--grpc-infer-response-compression-level=low"]
    return serve_module(models.copier(datatype="UINT8"), flags=flags)


def tensor(data):
    return wire.tensor("INPUT0", "UINT8", [len(data)], data)


def packed(data, **fields):
    message = rpc.request(ECHO, tensor(data), **fields).SerializeToString()
    return framed(gzip.compress(message, 1), 1)


def echo_over_http(data):
    message = {"inputs": [tensor(data)], "parameters": {"binary_data_output": True}}
    body, headers = wire.binary_body(message)
    return gzip.compress(body, 1), headers | {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}


def test_a_stream_keeps_its_order(server):
    tensors = [bytes([i]) * size for i, size in enumerate((2 * MIB, 1, MIB, 3, 700_000))]
    messages = [packed(data) for data in tensors]
    messages[3] = framed(rpc.request(ECHO, tensor(tensors[3])))
    with Connection(server) as connection:
        call = connection.call("ModelStreamInfer", b"".join(messages), GZIP)
    replies = [service_pb2.ModelStreamInferResponse.FromString(data) for _, data in call.messages]
    assert [reply.infer_response.raw_output_contents[0] for reply in replies] == tensors
    assert call.code == StatusCode.OK


def plain(data):
    return framed(rpc.request(ECHO, tensor(data)))


def unpacked(call):
    return [gzip.decompress(data) if flag else data for flag, data in call.messages]


def test_compressed_replies_keep_their_order_and_the_status_comes_last(server):
    noise = random.Random(1).randbytes(300_000)
    tensors = [bytes(2 * MIB), b"1", noise, b"3" * 3000, b"", bytes(700_000)]
    with Connection(server) as connection:
        call = connection.call("ModelStreamInfer", b"".join(map(plain, tensors)), TAKES_GZIP)
    replies = map(service_pb2.ModelStreamInferResponse.FromString, unpacked(call))
    assert [reply.infer_response.raw_output_contents[0] for reply in replies] == tensors
    assert [flag for flag, _ in call.messages] == [1, 0, 0, 1, 0, 1]
    assert call.code == StatusCode.OK


def test_callers_may_leave_while_their_replies_are_compressed(server):
    def begin():
        call = connection.start("ModelInfer", plain(bytes(8 * MIB)), TAKES_GZIP)
        connection.wait(lambda: call.blocks)
        return call

    with Connection(server, window=0) as connection:  # so that no call has ended
        connection.h2.reset_stream(begin().id)
        begin()
    with Connection(server) as connection:
        call = connection.finished(begin())
    (reply,) = map(service_pb2.ModelInferResponse.FromString, unpacked(call))
    assert (call.code, reply.raw_output_contents[0] == bytes(8 * MIB)) == (StatusCode.OK, True)


def test_http_both_ways(server):
    data = random.Random(1).randbytes(300_000) + bytes(MIB)
    reply = server.infer(ECHO, *echo_over_http(data))
    reply.body = gzip.decompress(reply.body)
    assert reply.outputs() == {"OUTPUT0": data}


def test_a_bomb_is_refused_and_a_later_call_overtakes_it(server):
    with Connection(server) as connection:
        bomb, small = (connection.open("ModelInfer", GZIP) for _ in range(2))
        data = framed(ZEROS * 1000, 1)
        connection.send(bomb, data[:-1])
        # Both end in one write, so a pause of this client gives the bomb no head start.
        connection.h2.send_data(bomb.id, data[-1:], end_stream=True)
        connection.h2.send_data(small.id, packed(b"ok"), end_stream=True)
        connection.flush()
        connection.finished(bomb)
    assert [call.id for call in connection.endings] == [small.id, bomb.id]
    assert small.code == StatusCode.OK
    assert bomb.code == StatusCode.RESOURCE_EXHAUSTED
    assert "limit of 100 times its size" in bomb.details
    reply = server.infer(ECHO, ZEROS * 1000, {"Content-Encoding": "gzip"})
    assert (reply.status, "--max-expansion" in reply.error) == (400, True)


def test_the_limit_can_be_lifted(serve):
    server = serve(models.copier(datatype="UINT8"), flags=["--max-expansion=0"])
    with Connection(server) as connection:
        call = connection.call("ModelInfer", framed(ZEROS * 130, 1), GZIP)
    assert (call.code, "protobuf" in call.details) == (StatusCode.INVALID_ARGUMENT, True)


def test_callers_may_leave_meanwhile(server):
    with Connection(server) as connection:
        calls = [connection.start("ModelInfer", framed(ZEROS * 100, 1), GZIP) for _ in range(2)]
        late = connection.start("ModelInfer", framed(ZEROS * 100, 1), GZIP | {"grpc-timeout": "2m"})
        connection.h2.reset_stream(calls[0].id)
        connection.flush()
        assert connection.finished(late).code == StatusCode.DEADLINE_EXCEEDED
    with server.connect() as caller:
        caller.send("POST", INFER, ZEROS * 100, {"Content-Encoding": "gzip"})
    body, headers = wire.binary_body({"inputs": [tensor(random.Random(1).randbytes(MIB))]})
    with server.connect() as caller:
        caller.send("POST", INFER, body, headers | {"Accept-Encoding": "gzip"})
        assert server.get("/v2/health/live").status == 200
    assert server.infer(ECHO, *echo_over_http(b"ok")).status == 200
