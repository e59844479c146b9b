"""HTTP/1.1 itself, as the running server speaks it: framing, limits, and agreement with h11."""

import json
import socket

import h11
import pytest

from harness import models, wire

BODY = json.dumps(wire.add_sub_request()).encode()
INFER = b"POST /v2/models/add_sub/infer HTTP/1.1\r\nHost: h\r\n"
LENGTH = b"Content-Length: %d\r\n" % len(BODY)
CHUNKED = b"Transfer-Encoding: chunked\r\n"
CHUNKS = b"5\r\n%s\r\n%x\r\n%s\r\n0\r\n" % (BODY[:5], len(BODY) - 5, BODY[5:])
LAST = b"GET /v2/health/live HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.add_sub())


def replies(data):
    """What a server sent before it closed, as h11 reads it: a list of (status, headers, body)."""
    result = []
    while data:
        reader = h11.Connection(h11.CLIENT)
        reader.send(h11.Request(method="GET", target="/", headers=[("Host", "h")]))
        reader.receive_data(data)
        head, body = reader.next_event(), b""
        while isinstance(event := reader.next_event(), h11.Data):
            body += event.data
        assert isinstance(event, h11.EndOfMessage)
        result.append((head.status_code, dict(head.headers), body))
        data, _ = reader.trailing_data
    return result


def h11_body(request):
    """The body that h11 finds in a request, or None if it refuses the request."""
    reader = h11.Connection(h11.SERVER)
    reader.receive_data(request)
    reader.receive_data(b"")
    body = b""
    try:
        while not isinstance(event := reader.next_event(), h11.EndOfMessage):
            body += getattr(event, "data", b"")
    except h11.RemoteProtocolError:
        return None
    return body


def refusal(server, request):
    """The status and message of the only reply, although another request follows."""
    ((status, headers, body),) = replies(wire.exchange(server.http_port, request + LAST))
    assert headers[b"connection"] == b"close"
    return status, json.loads(body)["error"]


@pytest.mark.parametrize(
    "rest",
    [
        LENGTH + b"\r\n" + BODY,
        LENGTH + LENGTH + b"\r\n" + BODY,
        b"content-length:\t00%d \r\n\r\n" % len(BODY) + BODY,
        b"X-Empty:\r\nX-Text: caf\xc3\xa9\tau lait\r\n" + LENGTH + b"\r\n" + BODY,
        CHUNKED + b"\r\n" + CHUNKS + b"\r\n",
        CHUNKED.upper() + b"\r\n" + CHUNKS.replace(b"5\r\n", b"05;a=b\r\n", 1) + b"\r\n",
        CHUNKED + b"\r\n" + CHUNKS + b"X-Sum: 1\r\n\r\n",
    ],
    ids=range(7),
)
def test_finds_the_body_and_the_end_that_h11_finds(server, rest):
    assert h11_body(INFER + rest) == BODY
    first, second = replies(wire.exchange(server.http_port, INFER + rest + LAST))
    assert first[2] == server.infer("add_sub", BODY).body
    assert (first[0], second[0]) == (200, 200)


@pytest.mark.parametrize(
    ("rest", "status", "h11_refuses"),
    [
        (LENGTH + b"Content-Length: 1\r\n\r\n" + BODY, 400, True),
        (b"Content-Length: +1\r\n\r\n1", 400, True),
        (b"Content-Length : 1\r\n\r\n1", 400, True),
        (b"Host: other\r\n\r\n", 400, True),
        (b"X: a\x00b\r\n\r\n", 400, True),
        (b"X: a\rb\r\n\r\n", 400, True),
        (b"Transfer-Encoding: gzip\r\n\r\n", 501, True),
        (CHUNKED + CHUNKED + b"\r\n" + CHUNKS + b"\r\n", 400, True),
        (CHUNKED + b"\r\n0x5\r\nabcde\r\n0\r\n\r\n", 400, True),
        # h11 lets these through, but a proxy in front may read them differently.
        (LENGTH + CHUNKED + b"\r\n" + CHUNKS + b"\r\n", 400, False),
        (b"X: a\r\n b\r\n\r\n", 400, False),
        (b"X: a\nY: b\r\n\r\n", 400, False),
    ],
    ids=range(12),
)
def test_refuses_what_h11_refuses_and_more(server, rest, status, h11_refuses):
    assert (h11_body(INFER + rest) is None) == h11_refuses
    assert refusal(server, INFER + rest)[0] == status


def test_a_long_pipeline_is_answered_in_order(server):
    bodies = [wire.encode(wire.add_sub_request() | {"id": str(i)}) for i in range(100)]
    data = b"".join(INFER + b"Content-Length: %d\r\n\r\n%s" % (len(b), b) for b in bodies)
    answers = replies(wire.exchange(server.http_port, data + LAST))[:-1]
    assert [json.loads(body)["id"] for _, _, body in answers] == [str(i) for i in range(100)]


def test_replies_carry_no_other_headers(server):
    assert server.infer("add_sub", BODY).headers.keys() == ["Content-Type", "Content-Length"]


def test_expect_continue(server):
    with wire.Connection(server.http_port) as connection:
        connection.socket.sendall(INFER + LENGTH + b"Expect: 100-continue\r\n\r\n")
        go_on = b"HTTP/1.1 100 Continue\r\n\r\n"
        assert connection.socket.recv(len(go_on), socket.MSG_WAITALL) == go_on
        connection.socket.sendall(BODY)
        assert connection.receive().status == 200


def test_default_limits(server):
    assert server.get("/v2", {"Authorization": "a" * 60_000}).status == 200
    status, message = refusal(server, INFER + b"X: " + b"a" * 70_000 + b"\r\n\r\n")
    assert (status, "limit of 65536 bytes" in message) == (431, True)
    status, message = refusal(server, INFER + b"X: a\r\n" * 300 + b"\r\n")
    assert (status, "limit of 256 headers" in message) == (431, True)


def test_limits_follow_their_flags(serve):
    flags = ["--http-max-body-size=8000000", "--http-max-header-size=999", "--max-body-mem=1000000"]
    server = serve(models.identity("UINT8"), flags=flags)

    def infer(size):
        message = {"inputs": [wire.tensor("INPUT0", "UINT8", [size], bytes(size))]}
        return server.infer("identity_uint8", *wire.binary_body(message))

    for reply, status, limit in [
        (infer(9_000_000), 413, 8_000_000),
        (infer(7_000_000), 503, 1_000_000),
        (server.get("/v2", {"X": "a" * 999}), 431, 999),
    ]:
        assert reply.status == status
        assert f"limit of {limit} bytes" in reply.error
    assert infer(900_000).status == 200


def test_a_stalled_request_times_out(serve):
    server = serve(models.add_sub(), flags=["--read-timeout-secs=1"])
    ((status, _, body),) = replies(wire.exchange(server.http_port, INFER + LENGTH + b"\r\n{"))
    assert status == 408
    assert "limit of 1 s" in json.loads(body)["error"]


def test_a_connection_beyond_the_limit_waits_for_room(serve):
    server = serve(models.add_sub(), flags=["--max-connections=1"])
    first, second = server.connect(), server.connect()
    second.send("GET", "/v2")
    server.wait_for_log(f"new connections to 127.0.0.1:{server.http_port} must wait")
    assert first.request("GET", "/v2").status == 200
    first.close()
    assert second.receive().status == 200
