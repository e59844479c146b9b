"""Turns a model's samples into requests, and checks a server's first reply to each.

A reply that was decoded and found right here is the bytes that the load generator then expects.
"""

from __future__ import annotations

import http.client
import json
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

import grpc
import numpy as np
import tritonclient.grpc
import tritonclient.http
from numpy.typing import NDArray
from tritonclient.grpc import service_pb2
from tritonclient.utils import np_to_triton_dtype, serialize_byte_tensor

from bench.models import Model, Sample
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import SetupError

PATIENCE_S = 60
JSON_LENGTH = "Inference-Header-Content-Length"


class Exchange(NamedTuple):
    request: bytes
    reply: bytes


class Traffic(NamedTuple):
    """What the load generator sends; `protocol` also names the port."""

    protocol: str
    exchanges: list[Exchange]


def _raw(tensor: NDArray[Any]) -> bytes:
    return (
        bytes(serialize_byte_tensor(tensor).item()) if tensor.dtype == object else tensor.tobytes()
    )


def _check(model: Model, sample: Sample, result: tritonclient.http.InferResult) -> None:
    for name, wanted in sample.outputs.items():
        got = result.as_numpy(name)
        if (
            got is None
            or got.shape != wanted.shape
            or not np.allclose(got, wanted, 1e-4, model.tolerance)
        ):
            raise SetupError(f"wrong answer for {name} of {model.name}: {got}, not {wanted}")


def _http(port: int, line: str, fields: dict[str, int], body: bytes) -> tuple[Exchange, int | None]:
    """Also gives the length of the reply's JSON, if tensors follow it."""
    lines = [f"{line} HTTP/1.1", "Host: localhost", *(f"{k}: {v}" for k, v in fields.items())]
    request = "\r\n".join([*lines, "", ""]).encode() + body
    with socket.create_connection((LOOPBACK, port), PATIENCE_S) as connection:
        connection.sendall(request)
        with http.client.HTTPResponse(connection) as reply:
            reply.begin()
            content = reply.read()
    if reply.status != 200:
        raise SetupError(f"{line} got {reply.status}: {content[:500]!r}")
    json_length = reply.getheader(JSON_LENGTH)
    return Exchange(request, content), int(json_length) if json_length else None


def _over_http(ports: Ports, model: Model, binary: bool) -> Traffic:
    exchanges = []
    for sample in model.samples:
        inputs = [
            {"name": name, "shape": tensor.shape, "datatype": np_to_triton_dtype(tensor.dtype)}
            | (
                {"parameters": {"binary_data_size": len(_raw(tensor))}}
                if binary
                else {"data": tensor.ravel().tolist()}
            )
            for name, tensor in sample.inputs.items()
        ]
        options: dict[str, object] = {"parameters": {"binary_data_output": True}} if binary else {}
        if model.request_id:
            options["id"] = model.request_id
        body = json.dumps({"inputs": inputs, **options}, separators=(",", ":")).encode()
        fields = {JSON_LENGTH: len(body)} if binary else {}
        if binary:
            body += b"".join(_raw(tensor) for tensor in sample.inputs.values())
        fields["Content-Length"] = len(body)
        exchange, length = _http(ports.http, f"POST /v2/models/{model.name}/infer", fields, body)
        parse = tritonclient.http.InferResult.from_response_body
        _check(model, sample, parse(exchange.reply, header_length=length))
        exchanges.append(exchange)
    return Traffic("http", exchanges)


def _over_grpc(ports: Ports, model: Model) -> Traffic:
    exchanges = []
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(f"{LOOPBACK}:{ports.grpc}", options) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        for sample in model.samples:
            message = service_pb2.ModelInferRequest(model_name=model.name, id=model.request_id)
            for name, tensor in sample.inputs.items():
                datatype = np_to_triton_dtype(tensor.dtype)
                message.inputs.add(name=name, datatype=datatype, shape=tensor.shape)
                message.raw_input_contents.append(_raw(tensor))
            request = message.SerializeToString()
            try:
                reply = infer(request, timeout=PATIENCE_S, wait_for_ready=True)
            except grpc.RpcError as error:
                raise SetupError(f"ModelInfer failed: {error}") from None
            parsed = service_pb2.ModelInferResponse.FromString(reply)
            _check(model, sample, tritonclient.grpc.InferResult(parsed))
            framed = (len(bare).to_bytes(5, "big") + bare for bare in (request, reply))
            exchanges.append(Exchange(*framed))
    return Traffic("grpc", exchanges)


def get_json(ports: Ports, path: str) -> Any:
    return json.loads(_http(ports.http, f"GET {path}", {}, b"")[0].reply)


def health(ports: Ports) -> Traffic:
    return Traffic("http", [_http(ports.http, "GET /v2/health/ready", {}, b"")[0]])


ENCODINGS: dict[str, Callable[[Ports, Model], Traffic]] = {
    "json": lambda ports, model: _over_http(ports, model, binary=False),
    "binary": lambda ports, model: _over_http(ports, model, binary=True),
    "grpc": _over_grpc,
}
