"""One request of each kind, each on a connection of its own, for a server that may refuse any.

Each function returns what the answer holds, or raises Refused or a ConnectionError.
"""

import gzip
import http.client
import json

import grpc
from tritonclient.grpc import service_pb2

from . import http2, rpc, v1, wire

SERVERS_CODES = ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "INTERNAL")


class Refused(Exception):
    """A well-formed error. `blames_caller` says that its status tells a client not to try again."""

    def __init__(self, message, blames_caller=False):
        super().__init__(message)
        self.blames_caller = blames_caller


def plain(port, method, path, body=None, headers=None):
    """The reply, whatever its status."""
    try:
        return wire.request(port, method, path, body, headers)
    except http.client.IncompleteRead as error:
        raise ConnectionResetError("the reply was cut short") from error


def rest(server, method, path, body=None, headers=None):
    reply = plain(server.http_port, method, path, body, headers)
    if reply.status != 200:
        first = reply.body.removeprefix(b"data: ").partition(b"\n")[0]  # it may be an event
        message = json.loads(first)["error"] if first else ""
        raise Refused(f"{reply.status} {message}", reply.status < 500)
    if reply.headers["Content-Encoding"] == "gzip":
        reply.body = gzip.decompress(reply.body)
    return reply


def infer(server, model, body, headers=None):
    return rest(server, "POST", f"/v2/models/{model}/infer", body, headers).outputs()


def events(server, model, body):
    text = rest(server, "POST", f"/v2/models/{model}/generate_stream", body).body.decode()
    found = [json.loads(event.removeprefix("data: ")) for event in text.split("\n\n") if event]
    for event in found:
        if "error" in event:
            raise Refused(event["error"])
    return found


class Channel(http2.Connection):
    def wait(self, condition):
        super().wait(lambda: condition() or self.closed)
        if not condition():
            raise ConnectionResetError(f"the server closed the connection, after {self.goaways}")


def messages(call):
    """Of a call that has finished."""
    if not call.ended:
        raise ConnectionResetError(f"the server reset the stream with code {call.reset}")
    if call.code != grpc.StatusCode.OK:
        raise Refused(f"{call.code.name} {call.details}", call.code.name not in SERVERS_CODES)
    return [gzip.decompress(data) if flag else data for flag, data in call.messages]


def call(server, method, *requests, compressed=False):
    """The bytes of each message of the reply."""
    parts = [each if isinstance(each, bytes) else each.SerializeToString() for each in requests]
    data = b"".join(http2.framed(gzip.compress(p) if compressed else p, compressed) for p in parts)
    headers = {"grpc-encoding": "gzip", "grpc-accept-encoding": "gzip"} if compressed else {}
    with Channel(server) as channel:
        return messages(channel.call(method, data, headers))


def unary(server, request, **options):
    (reply,) = call(server, "ModelInfer", request, **options)
    return rpc.outputs(service_pb2.ModelInferResponse.FromString(reply))


def stream(server, *requests):
    replies = call(server, "ModelStreamInfer", *requests)
    replies = [service_pb2.ModelStreamInferResponse.FromString(reply) for reply in replies]
    for reply in replies:
        if reply.error_message:
            raise Refused(reply.error_message)
    return [rpc.outputs(reply.infer_response) for reply in replies]


def v1_rest(server, method, path, body=None, headers=None):
    """Triton 1 gives every error the status 400, and its real code in a header."""
    reply = plain(server.http_port, method, path, body, headers)
    if reply.status >= 500:
        raise Refused(f"{reply.status} {reply.body}")
    _v1_check(reply)
    assert reply.status == 200, reply
    return reply.body


def v1_call(server, method, *requests):
    replies = call(server, v1.SERVICE + method, *map(v1.encode, requests))
    for reply in replies:
        _v1_check(reply)
    return replies


def _v1_check(reply):
    code, message = v1.outcome(reply)
    if code != "SUCCESS":
        raise Refused(f"{code} {message}", code not in SERVERS_CODES)
