"""Goes past each limit at its default value, under a cap of 2 GB, and times the refusal."""

from __future__ import annotations

import contextlib
import gzip
import http.client
import io
import json
import re
import resource
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import grpc
from PIL import Image
from tritonclient.grpc import service_pb2

from bench import calls, limits
from bench.measures import WHELK, Figure, Trial
from bench.rig import Rig, Server
from scripts.peers.triton import LOOPBACK
from scripts.shell import SetupError

MIB = 2**20
CAP_BYTES = 2_000_000_000
CAPPED = ["sh", "-c", f'ulimit -d {CAP_BYTES // 1024}; exec "$@"', "-"]
BUDGET = CAP_BYTES // 2
TENSORS = (
    'input {{ name: "INPUT0" data_type: TYPE_UINT8 dims: -1 }} output {{ name: "OUTPUT0" {} }}'
)
CONFIGS = {
    "echo": 'backend: "identity" ' + TENSORS.format("data_type: TYPE_UINT8 dims: -1"),
    "picture": 'backend: "image_preprocess" '
    + TENSORS.format("data_type: TYPE_FP32 dims: [3, 4, 4]"),
}
INPUT = {"name": "INPUT0", "datatype": "UINT8", "shape": [1], "data": [7]}

Send = Callable[[Server], str]  # gives the answer's status and words


class Case(NamedTuple):
    send: Send
    expected: str  # a pattern for the start of the answer
    setting: Callable[[Server], contextlib.AbstractContextManager[object]] = contextlib.nullcontext


def _connect(port: int) -> socket.socket:
    return socket.create_connection((LOOPBACK, port), calls.PATIENCE_S)


def _head(fields: Mapping[str, object], model: str = "echo") -> bytes:
    lines = [f"POST /v2/models/{model}/infer HTTP/1.1", "Host: localhost"]
    return "\r\n".join([*lines, *(f"{k}: {v}" for k, v in fields.items()), "", ""]).encode()


def _http(*parts: bytes) -> Send:
    def send(server: Server) -> str:
        with _connect(server.ports.http) as peer, http.client.HTTPResponse(peer) as reply:
            for part in parts:
                peer.sendall(part)
            reply.begin()
            return f"{reply.status} {reply.read().decode()}"

    return send


def _post(body: bytes, fields: Mapping[str, object] | None = None, model: str = "echo") -> Send:
    return _http(_head({"Content-Length": len(body), **(fields or {})}, model), body)


def _json(**message: object) -> Send:
    return _post(json.dumps({"inputs": [INPUT], **message}).encode())


def _claim(size: int) -> bytes:
    return _head({"Content-Length": size, calls.JSON_LENGTH: 2})


def _grpc(message: service_pb2.ModelInferRequest, headers: int = 0) -> Send:
    data = message.SerializeToString()
    metadata = [(f"key{i}", "v" * 1000) for i in range(headers)]

    def send(server: Server) -> str:
        address = f"{LOOPBACK}:{server.ports.grpc}"
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            try:
                channel.unary_unary(limits.GRPC_HEADERS[":path"])(data, calls.PATIENCE_S, metadata)
            except grpc.RpcError as error:
                return f"{error.code().name} {error.details()}"
        return "OK"

    return send


def _message(
    inputs: int = 1, outputs: int = 0, parameters: int = 0, rank: int = 1, data: bytes = b"7"
) -> service_pb2.ModelInferRequest:
    message = service_pb2.ModelInferRequest(model_name="picture" if len(data) > 1 else "echo")
    for i in range(inputs):
        message.inputs.add(name=f"INPUT{i}", datatype="UINT8", shape=[len(data)] * rank)
        message.raw_input_contents.append(data)
    for i in range(outputs):
        message.outputs.add(name=f"OUTPUT{i}")
    for i in range(parameters):
        message.parameters[f"p{i}"].int64_param = i
    return message


def _bare_grpc(data: bytes) -> Send:
    """For what no client would send. Of the status only its code is read: HPACK leaves a value of
    one or two digits as it is."""
    headers = limits.GRPC_HEADERS | {"grpc-encoding": "gzip"}
    request = limits.first_call(data, headers)

    def send(server: Server) -> str:
        with _connect(server.ports.grpc) as peer, peer.makefile("rb") as frames:
            peer.sendall(request)
            while head := frames.read(9):
                payload = frames.read(int.from_bytes(head[:3], "big"))
                if head[3] == limits.HEADERS:
                    codes = {b"\x018": "RESOURCE_EXHAUSTED", b"\x0214": "UNAVAILABLE"}
                    return next((codes[code] for code in codes if code in payload), repr(payload))
        return "closed"

    return send


def _cases() -> dict[str, Case]:
    bomb = gzip.compress(bytes(10 * MIB)) * 100
    file = io.BytesIO()
    Image.new("1", (8193, 8192)).save(file, "PNG")
    photo = file.getvalue()
    chunks = [b"%x\r\n" % MIB + bytes(MIB) + b"\r\n"] * 65
    deep = json.dumps({"inputs": [INPUT]}).replace("[7]", "[" * 257 + "]" * 257).encode()
    mistake, exhausted = "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"
    return {
        "body": Case(_http(_claim(2**31)), "413 "),
        "JSON": Case(_post(bytes(64 * MIB + 1)), "400 .*67108864"),
        "chunks": Case(_http(_head({"Transfer-Encoding": "chunked"}), *chunks), "413 "),
        "gzip": Case(_post(bomb, {"Content-Encoding": "gzip"}), "400 .*67108864"),
        "header size": Case(_post(b"", {"Large": "v" * 65536}), "431 "),
        "headers": Case(_post(b"", {f"h{i}": i for i in range(256)}), "431 "),
        "nesting": Case(_post(deep), "400 .*nesting"),
        "inputs": Case(_json(inputs=[INPUT | {"name": f"{i}"} for i in range(4097)]), "400 .*4096"),
        "outputs": Case(_json(outputs=[{"name": f"{i}"} for i in range(4097)]), "400 .*4096"),
        "parameters": Case(_json(parameters={f"p{i}": i for i in range(1025)}), "400 .*1024"),
        "dimensions": Case(_json(inputs=[INPUT | {"shape": [1] * 65}]), "400 .*64"),
        "pixels": Case(_post(photo, {calls.JSON_LENGTH: 0}, "picture"), "400 .*67108864"),
        "budget claimed": Case(_http(_claim(BUDGET + 1)), "503 "),
        "gRPC message": Case(_bare_grpc((2**31).to_bytes(5, "big")), exhausted),
        "gRPC gzip": Case(_bare_grpc(b"\1" + len(bomb).to_bytes(4, "big") + bomb), exhausted),
        "gRPC metadata": Case(_grpc(_message(), headers=70), f"{exhausted} .*65536"),
        "gRPC inputs": Case(_grpc(_message(inputs=4097)), mistake),
        "gRPC outputs": Case(_grpc(_message(outputs=4097)), mistake),
        "gRPC parameters": Case(_grpc(_message(parameters=1025)), f"{mistake} .*1024"),
        "gRPC dimensions": Case(_grpc(_message(rank=65)), f"{mistake} .*64"),
        "gRPC pixels": Case(_grpc(_message(data=photo)), f"{mistake} .*67108864"),
        "gRPC budget claimed": Case(_bare_grpc((BUDGET + 1).to_bytes(5, "big")), "UNAVAILABLE"),
        "budget used": Case(_post(bytes(32 * MIB), {calls.JSON_LENGTH: 2}), "503 ", _budget_used),
        "open files": Case(_json(), "503 .*no room", _files_used),
    }


@contextlib.contextmanager
def _budget_used(server: Server) -> Iterator[None]:
    """All but 8 MiB of it, by a body that never ends."""
    with _connect(server.ports.http) as hog:
        hog.sendall(_claim(BUDGET - MIB))
        for _ in range(BUDGET // MIB - 8):
            hog.sendall(bytes(MIB))
        yield


@contextlib.contextmanager
def _files_used(server: Server) -> Iterator[None]:
    """The spare descriptor that serves for refusals has a number below these."""
    pid = server.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (128, before[1]))
    with contextlib.ExitStack() as crowd:
        for _ in range(128):
            crowd.enter_context(_connect(server.ports.http))
        yield
    resource.prlimit(pid, resource.RLIMIT_NOFILE, before)


def _time_ms(server: Server, name: str, case: Case) -> float:
    started = time.perf_counter()
    answer = case.send(server)
    elapsed = time.perf_counter() - started
    if not re.match(case.expected, answer):
        raise SetupError(f"past the limit '{name}', expected {case.expected!r}, got {answer!r}")
    return 1000 * elapsed


@dataclass(frozen=True)
class Refusals:
    """The slowest of them, from before the connection is made until the answer has been read."""

    unit = "ms"
    more_is_better = False

    def _run(self, rig: Rig) -> Figure:
        repository = rig.folder()
        for model, config in CONFIGS.items():
            (repository / model / "1").mkdir(parents=True)
            (repository / model / "config.pbtxt").write_text(config)
        times = {}
        with rig.serving([*CAPPED, *rig.whelk_command(False)], repository) as server:
            for name, case in _cases().items():
                with case.setting(server):
                    times[f"{name} ms"] = _time_ms(server, name, case)
                _time_ms(server, f"{name}, afterwards", Case(_json(), "200 "))
                _time_ms(server, f"{name}, afterwards", Case(_grpc(_message()), "OK"))
        return Figure(max(times.values()), details=times)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._run(rig))
