"""The stated limits on connections, calls and messages, each met at its real value."""

import os
import resource
import socket
import time

import pytest
from grpc import StatusCode

from harness import models, rpc, wire
from harness.http2 import Connection, framed
from harness.line import MODEL
from harness.waiting import PATIENCE_S
from scripts.peers.triton import LOOPBACK

MIB = 2**20
LIVE = framed(b"")


def test_a_connection_takes_4096_calls_at_once(serve):
    with Connection(serve(models.add_sub())) as connection:
        assert connection.h2.remote_settings.max_concurrent_streams == 4096
        calls = [connection.open("ServerLive") for _ in range(4096)]
        for call in calls:
            connection.h2.send_data(call.id, LIVE, end_stream=True)
        connection.flush()
        assert {connection.finished(call).code for call in calls} == {StatusCode.OK}
        assert connection.call("ServerLive", LIVE).code == StatusCode.OK


def test_a_grpc_connection_beyond_the_limit_waits_for_room(serve):
    server = serve(models.add_sub(), flags=["--max-connections=1"])
    with Connection(server):
        server.wait_for_log(f"new connections to {LOOPBACK}:{server.grpc_port} must wait")
        waiting = server.channel.unary_unary("/grpc.health.v1.Health/Check").future(b"", PATIENCE_S)
        time.sleep(0.1)
        assert not waiting.done()
    assert waiting.result() == b"\x08\x01"


def test_connections_wait_while_descriptors_are_lacking(serve):
    server = serve(models.add_sub(), flags=[f"--connection-wait-ms={1000 * PATIENCE_S}"])
    first = server.connect()
    assert first.request("GET", "/v2").status == 200
    pid = server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir(f"/proc/{pid}/fd")))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (highest + 4, limits[1]))
    others = [server.connect() for _ in range(highest + 4)]
    others[-1].send("GET", "/v2")
    server.wait_for_log("must wait: Too many open files")
    assert first.request("GET", "/v2").status == 200
    for connection in others[:-1]:
        connection.close()
    assert others[-1].receive().status == 200
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)


@pytest.mark.slow
def test_a_stream_is_held_back_at_256_mib(held):
    line = held()
    line.occupy()
    size = 32 * MIB
    data = framed(rpc.request(MODEL, wire.tensor("INPUT0", "INT32", [1, size // 4], bytes(size))))
    with Connection(line.server) as connection:
        call = connection.open("ModelStreamInfer")
        for _ in range(8):
            connection.send(call, data)
        line.wait_for_pending(8)
        rest = data
        for _ in range(4):
            rest = connection.offer(call, rest)
            connection.settle()
        assert len(data) - len(rest) <= 4 * MIB
        assert connection.h2.local_flow_control_window(call.id) == 0


@pytest.mark.slow
def test_a_message_of_400_mb(serve):
    server = serve(models.identity("INT32"))
    data = bytes(range(250)) * 1_600_000
    message = rpc.request("identity_int32", wire.tensor("INPUT0", "INT32", [len(data) // 4], data))
    is_same = server.stub.ModelInfer(message, timeout=PATIENCE_S).raw_output_contents[0] == data
    assert is_same


@pytest.mark.slow
def test_a_connection_without_a_preface_is_closed_after_a_minute(serve):
    server = serve(models.add_sub())
    start = time.monotonic()
    with socket.create_connection((LOOPBACK, server.grpc_port), 60 + PATIENCE_S) as peer:
        peer.sendall(b"PRI * HTTP/2.0")
        assert peer.recv(100) == b""
    assert time.monotonic() - start >= 60
