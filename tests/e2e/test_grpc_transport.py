"""gRPC as a transport: framing, deadlines, compression, flow control, keepalive and shutdown."""

import gzip
import random
import signal
import socket
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from h2.errors import ErrorCodes
from tritonclient.grpc import service_pb2

from harness import models, rpc, wire
from harness.http2 import SERVICE, Connection, framed
from harness.waiting import PATIENCE_S
from scripts.peers.triton import LOOPBACK

ECHO = "identity_int32"
MIB = 2**20
LIVE = framed(b"")
ANY_STREAM = 2**31 - 1


def echo_model():
    return models.identity("INT32")


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(echo_model(), models.add_sub())


def echo(data, **fields):
    return rpc.request(ECHO, wire.tensor("INPUT0", "INT32", [len(data) // 4], data), **fields)


def echoed(message):
    (raw,) = service_pb2.ModelInferResponse.FromString(message).raw_output_contents
    return raw


def stream_ids(call):
    replies = [service_pb2.ModelStreamInferResponse.FromString(data) for _, data in call.messages]
    assert [reply.error_message for reply in replies] == [""] * len(replies)
    return [reply.infer_response.id for reply in replies]


def assert_serves(connection):
    call = connection.call("ServerLive", LIVE)
    assert (call.code, call.messages) == (StatusCode.OK, [(0, b"\x08\x01")])


# Framing


def test_a_message_may_come_a_byte_at_a_time(server):
    with Connection(server) as connection:
        call = connection.open("ModelInfer")
        for byte in framed(echo(b"abcd")):
            connection.send(call, bytes([byte]))
        connection.end(call)
        ((flag, message),) = connection.finished(call).messages
    assert (flag, echoed(message)) == (0, b"abcd")
    assert call.blocks == [
        {":status": "200", "content-type": "application/grpc"},
        {"grpc-status": "0"},
    ]


def test_fields_may_come_in_any_order_among_unknown_ones(server):
    first, second = (np.arange(16, dtype=np.int32) * factor for factor in (3, 1))
    request = service_pb2.ModelInferRequest
    unpacked_shape = b"\x18\x01\x12\x05INT32\x18\x10\x0a\x06INPUT0"
    parts = [
        request(raw_input_contents=[first.tobytes()], outputs=[{"name": "OUTPUT1"}]),
        b"\x2a" + bytes([len(unpacked_shape)]) + unpacked_shape,
        b"\xf8\x01\x07\x7a\x02hi\x7dwxyz\x7b\x08\x01\x7c",
        request(model_name="replaced", raw_input_contents=[second.tobytes()]),
        request(inputs=[{"name": "INPUT1", "datatype": "INT32", "shape": [1, 16]}]),
        request(model_name="add_sub"),
    ]
    data = b"".join(part if isinstance(part, bytes) else part.SerializeToString() for part in parts)
    with Connection(server) as connection:
        ((_, message),) = connection.call("ModelInfer", framed(data)).messages
    assert echoed(message) == (first - second).tobytes()


BROKEN_MESSAGES = {
    "none": (b"", StatusCode.UNIMPLEMENTED, "takes one message, but got none"),
    "cut prefix": (b"\0\0", StatusCode.INTERNAL, "2 bytes of a message's prefix"),
    "cut message": (b"\0\0\0\0\x09abc", StatusCode.INTERNAL, "3 bytes of a message of 9"),
    "not protobuf": (framed(b"\x0a\x09abc"), StatusCode.INVALID_ARGUMENT, "not valid protobuf"),
    "id not UTF-8": (framed(b"\x1a\x01\xff"), StatusCode.INVALID_ARGUMENT, "'\ufffd' is not UTF-8"),
}


@pytest.mark.parametrize("case", BROKEN_MESSAGES)
def test_a_broken_message_fails_its_call_alone(server, case):
    data, code, cause = BROKEN_MESSAGES[case]
    with Connection(server) as connection:
        call = connection.call("ModelInfer", data)
        assert (call.code, len(call.blocks), call.body) == (code, 1, b"")
        assert cause in call.details
        assert_serves(connection)


REFUSED_AT_ONCE = {
    "method": ({":path": SERVICE + "Guess"}, b"", "200", StatusCode.UNIMPLEMENTED, "Guess"),
    "type": ({"content-type": "text/plain"}, b"", "415", StatusCode.INTERNAL, "application/grpc"),
    "verb": ({":method": "PUT"}, b"", "405", StatusCode.INTERNAL, "POST"),
    "timeout": ({"grpc-timeout": "5s"}, b"", "200", StatusCode.INTERNAL, "'5s'"),
    "coding": ({"grpc-encoding": "zstd"}, b"", "200", StatusCode.UNIMPLEMENTED, "'zstd'"),
    "control character": ({"key": "a\x01b"}, b"", "200", StatusCode.INTERNAL, "metadata 'key'"),
    "metadata": (
        {f"key{i}": "v" * 7000 for i in range(10)},
        b"",
        "200",
        StatusCode.RESOURCE_EXHAUSTED,
        "65536 bytes",
    ),
    "flag": ({}, framed(b"", 1), "200", StatusCode.INTERNAL, "no grpc-encoding"),
    "size": ({}, b"\0\x80\0\0\0", "200", StatusCode.RESOURCE_EXHAUSTED, "2147483647"),
    "two messages": ({}, LIVE * 2, "200", StatusCode.UNIMPLEMENTED, "but got more"),
    "damaged": ({"grpc-encoding": "gzip"}, framed(b"abc", 1), "200", StatusCode.INTERNAL, "gzip"),
}


@pytest.mark.parametrize("case", REFUSED_AT_ONCE)
def test_a_refusal_does_not_wait_for_the_rest_of_the_request(server, case):
    headers, data, status, code, cause = REFUSED_AT_ONCE[case]
    with Connection(server) as connection:
        call = connection.open("ModelInfer", headers)
        connection.send(call, data)
        connection.wait(lambda: call.reset is not None)
        (block,) = call.blocks
        assert (block[":status"], call.code, call.reset) == (status, code, ErrorCodes.NO_ERROR)
        assert cause in call.details
        if "grpc-encoding" in headers:
            assert block["grpc-accept-encoding"] == "identity,deflate,gzip"
        assert_serves(connection)


def test_a_long_error_reaches_a_real_client(server):
    name = "100% \N{SPIRAL SHELL}\n" * 3000
    code, details = rpc.failure(server.stub.ModelInfer, rpc.request(name))
    assert code == StatusCode.NOT_FOUND
    assert details.startswith(f"Request for unknown model: '{name[:70]}")


def test_http1_is_closed_without_a_reply(server):
    with socket.create_connection((LOOPBACK, server.grpc_port), PATIENCE_S) as peer:
        peer.sendall(b"GET /v2 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert peer.recv(100) == b""


def test_the_standard_health_check(server):
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"\x0a\x03any", timeout=PATIENCE_S) == b"\x08\x01"


def test_metadata_are_forwarded_by_pattern(held, gate):
    line = held(flags=["--grpc-header-forward-pattern=^tenant"])
    metadata = [("tenant-id", "seven"), ("other", "eight")]
    reply = line.server.stub.ModelInfer.future(line.message("one"), PATIENCE_S, metadata)
    gate.next().answer()
    parameters = reply.result().parameters
    assert {key: parameters[key].string_param for key in parameters} == {"tenant-id": "seven"}


def test_binary_metadata_are_forwarded_decoded(held, gate):
    line = held(flags=["--grpc-header-forward-pattern=^tenant"])
    metadata = [("tenant-bin", b"seven"), ("tenant-cut-bin", b"a\0b"), ("tenant-none-bin", b"")]
    reply = line.server.stub.ModelInfer.future(line.message("one"), PATIENCE_S, metadata)
    gate.next().answer()
    parameters = reply.result().parameters
    assert {key: parameters[key].string_param for key in parameters} == {
        "tenant-bin": "seven",
        "tenant-cut-bin": "a",
        "tenant-none-bin": "",
    }
    with Connection(line.server) as connection:
        headers = {"other-bin": "?", "tenant-bin": "YQ==,Yg,*"}
        call = connection.call("ModelInfer", framed(line.message("two")), headers)
        assert call.code == StatusCode.INVALID_ARGUMENT
        assert "metadata 'tenant-bin': expected base64, found '*' at offset 0" in call.details


# Size and compression


@pytest.mark.parametrize("size", [0, 4, 16380, 5 * MIB, 40 * MIB])
def test_tensors_larger_than_any_window(server, size):
    data = random.Random(size).randbytes(size)
    response = server.stub.ModelInfer(echo(data), timeout=PATIENCE_S)
    assert rpc.outputs(response) == {"OUTPUT0": data}


def test_memory_follows_the_bytes_and_not_the_claim(server):
    def resident():
        with open(f"/proc/{server.process.pid}/statm") as statm:
            return int(statm.read().split()[1]) * 4096

    before = resident()
    with Connection(server) as connection:
        for _ in range(8):
            connection.send(connection.open("ModelInfer"), b"\0\x7f\xff\xff\xff" + bytes(1000))
        assert_serves(connection)
        assert resident() - before < 256 * MIB


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_compressed_requests(server, compression):
    data = bytes(range(256)) * 4096
    response = server.stub.ModelInfer(echo(data), timeout=PATIENCE_S, compression=compression)
    assert rpc.outputs(response) == {"OUTPUT0": data}


def test_replies_are_compressed_on_request_for_clients_that_accept_it(server, serve):
    compressing = serve(echo_model(), flags=["--grpc-infer-response-compression-level=high"])
    data = bytes(100_000)
    noise = random.Random(0).randbytes(100_000)

    def reply(target, accepted, tensor):
        with Connection(target) as connection:
            headers = {"grpc-accept-encoding": accepted}
            call = connection.call("ModelInfer", framed(echo(tensor)), headers)
        ((flag, message),) = call.messages
        coding = call.blocks[0]["grpc-encoding"] if flag else None
        decompress = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}[coding]
        assert echoed(decompress(message)) == tensor
        return coding

    assert reply(compressing, "identity,gzip", data) == "gzip"
    assert reply(compressing, "zstd, deflate", data) == "deflate"
    assert reply(compressing, "identity", data) is None
    assert reply(compressing, "gzip", noise) is None
    assert reply(server, "gzip", data) is None
    response = compressing.stub.ModelInfer(echo(data), timeout=PATIENCE_S)
    assert rpc.outputs(response) == {"OUTPUT0": data}


# Deadlines and cancelling


def test_the_server_enforces_a_deadline_by_itself(held):
    line = held()
    line.occupy()
    with Connection(line.server) as connection:
        start = time.monotonic()
        call = connection.call("ModelInfer", framed(line.message("late")), {"grpc-timeout": "200m"})
        assert time.monotonic() - start >= 0.2
        assert call.code == StatusCode.DEADLINE_EXCEEDED
        line.wait_for_pending(0)
        assert line.drain() == []


def test_a_deadline_ends_a_reply_that_is_not_read(server):
    with Connection(server, window=10) as connection:
        call = connection.start("ServerMetadata", LIVE, {"grpc-timeout": "1S"})
        assert connection.finished(call).reset == ErrorCodes.CANCEL
        assert len(call.body) == 10


@pytest.mark.parametrize("method", ["ModelInfer", "ModelStreamInfer"])
@pytest.mark.parametrize("how", ["reset", "close"])
def test_a_cancelled_call_does_not_run(held, method, how):
    line = held()
    line.occupy()
    count = 3 if method == "ModelStreamInfer" else 1
    with Connection(line.server) as connection:
        call = connection.start(method, framed(line.message("gone")) * count)
        line.wait_for_pending(count)
        if how == "reset":
            connection.h2.reset_stream(call.id, ErrorCodes.CANCEL)
            connection.flush()
        else:
            connection.socket.close()
        line.wait_for_pending(0)
        assert line.drain() == []


def test_thousands_of_resets_do_not_cost_the_connection(server):
    with Connection(server) as connection:
        for _ in range(3000):
            connection.h2.reset_stream(connection.open("ModelInfer").id, ErrorCodes.CANCEL)
        assert_serves(connection)
        assert connection.goaways == []


def test_data_that_crosses_a_refusal_does_not_cost_the_connection(server):
    with Connection(server) as connection:
        call = connection.open("Guess")
        connection.wait(lambda: call.reset is not None)
        data_frame = b"\0\0\1\0\0" + struct.pack(">I", call.id) + b"x"
        connection.socket.sendall(data_frame * 3000)
        assert_serves(connection)
        assert connection.goaways == []


# Flow control


def test_the_status_needs_no_window(server):
    with Connection(server) as connection:
        size = len(connection.call("ModelStreamInfer", framed(echo(b"abcd"))).body)
    with Connection(server, window=size) as connection:
        call = connection.open("ModelStreamInfer")
        connection.send(call, framed(echo(b"abcd")))
        connection.wait(lambda: len(call.body) == size)
        connection.end(call)
        assert connection.finished(call).code == StatusCode.OK


def send_until_held_back(server, connection, call, data):
    """Returns what is left once the server has stopped opening the stream's window."""
    while True:
        data = connection.offer(call, data)
        connection.settle()
        server.wait_until_idle()  # only what the model has answered is a backlog
        if not data or not connection.h2.local_flow_control_window(call.id):
            return data


def test_a_stream_that_does_not_read_is_held_back_alone(server):
    ids = [str(number) for number in range(400)]
    data = b"".join(framed(echo(bytes(MIB // 8), id=name)) for name in ids)
    with Connection(server, window=0) as connection:
        call = connection.open("ModelStreamInfer")
        rest = send_until_held_back(server, connection, call, data)
        assert rest
        other = connection.start("ServerLive", LIVE)
        connection.h2.increment_flow_control_window(100, other.id)
        connection.flush()
        assert connection.finished(other).code == StatusCode.OK

        connection.h2.increment_flow_control_window(2**30, call.id)
        connection.send(call, rest)
        connection.end(call)
        assert connection.finished(call).code == StatusCode.OK
    assert stream_ids(call) == ids


def test_a_stream_that_outruns_its_model_is_held_back(held, gate):
    line = held()
    line.occupy()
    ids = [f"{number:04000}" for number in range(2500)]
    data = b"".join(framed(line.message(name)) for name in ids)
    with Connection(line.server) as connection:
        call = connection.open("ModelStreamInfer")
        rest = send_until_held_back(line.server, connection, call, data)
        assert rest
        assert line.pending == 1024
        gate.__exit__()
        connection.send(call, rest)
        connection.end(call)
        assert connection.finished(call).code == StatusCode.OK
    assert stream_ids(call) == ids


# The life of a connection


def test_keepalive_pings_only_during_calls(serve):
    server = serve(echo_model(), flags=["--grpc-keepalive-time=20"])
    with Connection(server) as idle, Connection(server) as busy:
        busy.open("ModelStreamInfer")
        busy.wait(lambda: busy.pings >= 5)
        assert_serves(busy)
        idle.settle()
        assert idle.pings == 0
        assert_serves(idle)


def test_keepalive_closes_on_a_silent_peer(serve):
    flags = ["time=20", "timeout=1000", "permit-without-calls=true"]
    server = serve(echo_model(), flags=[f"--grpc-keepalive-{flag}" for flag in flags])
    start = time.monotonic()
    with Connection(server) as connection:
        while connection.socket.recv(1000):
            pass
        assert time.monotonic() - start >= 1


def test_a_client_may_ping_as_often_as_it_likes(server):
    with Connection(server) as connection:
        for _ in range(50):
            connection.settle()
        assert_serves(connection)
        assert connection.goaways == []


def test_an_old_connection_finishes_its_calls_and_closes(held, gate):
    line = held(flags=["--grpc-max-connection-age=1000"])
    with Connection(line.server) as connection:
        call = connection.start("ModelInfer", framed(line.message("running")))
        execution = gate.next()
        connection.wait(lambda: len(connection.goaways) == 2)
        assert connection.goaways == [(ANY_STREAM, 0), (call.id, 0)]
        execution.answer()
        connection.wait_for_close()
        assert call.code == StatusCode.OK


def test_the_grace_of_an_old_connection_ends(serve):
    flags = ["--grpc-max-connection-age=1000", "--grpc-max-connection-age-grace=100"]
    with Connection(serve(echo_model(), flags=flags)) as connection:
        call = connection.open("ModelStreamInfer")
        connection.wait_for_close()
        assert (connection.goaways[0], call.ended) == ((ANY_STREAM, 0), False)


def test_a_real_client_loses_no_call_to_old_age(serve):
    server = serve(echo_model(), flags=["--grpc-max-connection-age=50"])
    end = time.monotonic() + 1
    while time.monotonic() < end:
        response = server.stub.ModelInfer(echo(b"abcd"), timeout=PATIENCE_S)
        assert rpc.outputs(response) == {"OUTPUT0": b"abcd"}


def test_shutdown_answers_what_was_accepted(held, gate):
    line = held()
    with Connection(line.server) as busy, Connection(line.server) as idle:
        unary = busy.start("ModelInfer", framed(line.message("running")))
        execution = gate.next()
        stream, unused = busy.open("ModelStreamInfer"), busy.open("ModelStreamInfer")
        busy.send(stream, framed(line.message("queued")))
        line.wait_for_pending(1)

        line.server.process.send_signal(signal.SIGTERM)
        busy.wait(lambda: len(busy.goaways) == 2)
        assert busy.goaways == [(ANY_STREAM, 0), (unused.id, 0)]
        assert busy.finished(unused).code == StatusCode.UNAVAILABLE
        execution.answer()
        gate.next().answer()
        busy.wait_for_close()
        busy.socket.close()
        assert (unary.code, len(unary.messages)) == (StatusCode.OK, 1)
        assert (stream.code, stream_ids(stream)) == (StatusCode.UNAVAILABLE, ["queued"])
        idle.wait_for_close()
        assert idle.goaways == [(0, 0)]
    assert line.server.wait().status == 0


def test_shutdown_waits_for_a_message_that_is_coming_but_not_for_one_that_has_stalled(serve):
    server = serve(echo_model(), flags=["--exit-timeout-secs=15"])
    data = framed(echo(b"abcd"))
    with Connection(server) as connection:
        coming, stalled = connection.open("ModelInfer"), connection.open("ModelInfer")
        connection.send(coming, data[:10])
        connection.send(stalled, data[:10])
        connection.settle()

        server.process.send_signal(signal.SIGTERM)
        connection.wait(lambda: len(connection.goaways) == 2)
        connection.send(coming, data[10:])
        connection.end(coming)
        assert connection.finished(coming).code == StatusCode.OK
        assert connection.finished(stalled).code == StatusCode.UNAVAILABLE
        assert "paused for 5 s" in stalled.details
    assert server.wait().status == 0


def test_a_message_may_not_stall_but_a_stream_may_rest(serve):
    server = serve(echo_model(), flags=["--read-timeout-secs=1"])
    data = framed(echo(b"abcd"))
    with Connection(server) as connection:
        resting, stalled = connection.open("ModelStreamInfer"), connection.open("ModelStreamInfer")
        cut_short, never_ended = connection.open("ModelInfer"), connection.open("ModelInfer")
        for part in (data[:10], data[10:]):
            connection.send(resting, part)
        connection.send(stalled, data + data[:10])
        connection.send(cut_short, data[:3])
        connection.send(never_ended, data)
        for call in (stalled, cut_short, never_ended):
            assert connection.finished(call).code == StatusCode.UNAVAILABLE
            assert "paused for 1 s" in call.details

        connection.send(resting, data)
        connection.end(resting)
        assert (connection.finished(resting).code, len(resting.messages)) == (StatusCode.OK, 2)


# Under stress


def test_short_deadlines_and_dropped_connections(serve):
    server = serve(echo_model(), models.counter(config="instance_group { count: 2 }"))

    def some_request(chance):
        """A request, and the output that it must give if it is answered."""
        if chance.random() < 0.5:
            data = chance.randbytes(4 * chance.choice([1, 1000, 20_000]))
            return echo(data), data
        steps = struct.pack("<q", chance.choice([1, 200, 2000]))
        return rpc.request("counter", wire.tensor("INPUT0", "INT64", [1], steps)), steps

    def hurry(seed):
        chance = random.Random(seed)
        for _ in range(1000):
            request, expected = some_request(chance)
            try:
                response = server.stub.ModelInfer(request, timeout=chance.uniform(0.001, 0.004))
                assert rpc.outputs(response) == {"OUTPUT0": expected}
            except grpc.RpcError as error:
                assert error.code() == StatusCode.DEADLINE_EXCEEDED, error

    def vanish(seed):
        chance = random.Random(seed)
        for _ in range(300):
            with Connection(server, window=chance.choice([0, 100, MIB])) as connection:
                for _ in range(chance.randint(1, 8)):
                    count = chance.randint(1, 3)
                    data = b"".join(framed(some_request(chance)[0]) for _ in range(count))
                    headers = {"grpc-timeout": f"{chance.randint(1, 4)}m"} if seed % 2 else {}
                    call = connection.open(
                        "ModelStreamInfer" if count > 1 else "ModelInfer", headers
                    )
                    connection.send(call, data[: chance.choice([None, None, len(data) // 2])])
                    connection.end(call)
                time.sleep(chance.uniform(0, 0.003))
                if chance.random() < 0.5:
                    no_linger = struct.pack("ii", 1, 0)
                    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)

    server.stub.ServerLive(service_pb2.ServerLiveRequest(), timeout=PATIENCE_S)
    with ThreadPoolExecutor(6) as pool:
        jobs = [pool.submit(hurry, seed) for seed in range(4)]
        jobs += [pool.submit(vanish, seed) for seed in range(2)]
        for job in jobs:
            job.result()
    server.wait_for_pending("counter", 0)
    response = server.stub.ModelInfer(echo(b"abcd"), timeout=PATIENCE_S)
    assert rpc.outputs(response) == {"OUTPUT0": b"abcd"}
