"""The known abuses of HTTP/2, each of a bounded size. Other callers are served meanwhile."""

import contextlib
import socket
import struct

import pytest
from grpc import StatusCode
from hpack import Encoder

from harness import models
from harness.http2 import SERVICE, Connection, framed
from harness.waiting import PATIENCE_S
from scripts.peers.triton import LOOPBACK

DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(
    10
)
END_STREAM = ACK = 1
END_HEADERS = 4
CALL = [
    (":method", "POST"),
    (":path", SERVICE + "ServerLive"),
    ("content-type", "application/grpc"),
]
NEWEST_ENTRY = b"\xbe"


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def block(*more):
    """Leaves the table of headers alone."""
    return Encoder().encode([(*field, True) for field in (*CALL, *more)], huffman=False)


def streams(count):
    return range(3, 3 + 2 * count, 2)


def reset(stream):
    return frame(RST_STREAM, 0, stream, (8).to_bytes(4, "big"))


def window(size):
    return struct.pack(">HI", 4, size)


GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS) + frame(SETTINGS, ACK)
LAST = frame(PING, 0, 0, b"finished")
BLOCK = block()


@pytest.fixture(scope="module")
def server(serve_module):
    flags = ["--http-thread-count=1", "--grpc-max-metadata-size=400000"]
    return serve_module(models.identity("INT32"), flags=flags)


def connect(server):
    return socket.create_connection((LOOPBACK, server.grpc_port), PATIENCE_S)


def hears(peer, data, wanted):
    """False if the server closes first."""
    heard = b""
    with contextlib.suppress(ConnectionError):
        peer.sendall(data)
        while wanted not in heard and (part := peer.recv(2**20)):
            heard = heard[-len(wanted) :] + part
    return wanted in heard


def assert_serves(server):
    with Connection(server) as connection:
        assert connection.call("ServerLive", framed(b"")).code == StatusCode.OK


def rapid_resets():
    def call(n):
        return frame(HEADERS, END_HEADERS, n, BLOCK) + frame(DATA, END_STREAM, n, framed(b""))

    return b"".join(call(n) + reset(n) for n in streams(10_000))


def shut_windows():
    calls = (
        frame(HEADERS, END_HEADERS, n, BLOCK) + frame(DATA, END_STREAM, n, framed(b""))
        for n in streams(4000)
    )
    return frame(SETTINGS, 0, 0, window(0)) + b"".join(calls)


def empty_frames():
    each = frame(DATA, 0, 1) + frame(PRIORITY, 0, 1, bytes(5)) + frame(0x42)
    return frame(HEADERS, END_HEADERS, 1, BLOCK) + each * 20_000


def continuations():
    return frame(HEADERS, 0, 1, BLOCK) + frame(CONTINUATION, 0, 1) * 1000


def pings():
    return frame(PING, 0, 0, bytes(8)) * 50_000


def settings_for_many_streams():
    calls = b"".join(frame(HEADERS, END_HEADERS, n, BLOCK) for n in streams(1000))
    return calls + frame(SETTINGS, 0, 0, (window(1) + window(2)) * 16) * 900


def headers_from_the_table():
    """Each call names 64 KB with a few bytes."""
    entry = Encoder().encode([("large", "v" * 3900)], huffman=False)
    first = frame(HEADERS, END_HEADERS, 1, BLOCK + entry)
    calls = (frame(HEADERS, END_HEADERS, n, NEWEST_ENTRY * 16) + reset(n) for n in streams(6000))
    return first + b"".join(calls)


@pytest.mark.parametrize("flood", [rapid_resets, shut_windows, empty_frames])
def test_what_costs_in_proportion_to_its_bytes_is_served(server, flood):
    with connect(server) as peer:
        assert hears(peer, GREETING + flood() + LAST, b"finished")
        assert_serves(server)


@pytest.mark.parametrize(
    "flood", [continuations, pings, settings_for_many_streams, headers_from_the_table]
)
def test_what_costs_more_loses_its_connection(server, flood):
    with connect(server) as peer:
        assert not hears(peer, GREETING + flood() + LAST, b"finished")
    assert_serves(server)


def test_headers_may_come_in_as_many_frames_as_their_limit_needs(server):
    data = block(*((f"key{i}", "v" * 30_000) for i in range(10)))
    first, *rest = (data[at : at + 16_384] for at in range(0, len(data), 16_384))
    frames = [frame(HEADERS, 0, 1, first), *(frame(CONTINUATION, 0, 1, part) for part in rest)]
    frames += [frame(CONTINUATION, END_HEADERS, 1), frame(DATA, END_STREAM, 1, framed(b""))]
    with connect(server) as peer:
        assert hears(peer, GREETING + b"".join(frames), framed(b"\x08\x01"))


def test_headers_that_stall_lose_their_connection(serve):
    server = serve(models.identity("INT32"), flags=["--read-timeout-secs=1"])
    beginnings = frame(HEADERS, 0, 1, BLOCK), frame(HEADERS, END_HEADERS, 1, BLOCK)[:-1]
    with connect(server) as first, connect(server) as second:
        for peer, beginning in zip((first, second), beginnings):
            peer.sendall(GREETING + beginning)
        assert not any(hears(peer, b"", b"finished") for peer in (first, second))
