"""What whelk spends on requests of ten times the size, and on 10,000 idle connections."""

from __future__ import annotations

import contextlib
import re
import resource
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench import calls, measures, models
from bench.measures import KERNEL, WHELK, Figure, Trial
from bench.rig import Rig, Server
from examples.quickstart.classifier import Graph, batch_of
from scripts.peers.triton import LOOPBACK
from scripts.shell import SetupError

USUAL_SIZE = "usual size"
IMAGE = [3, 224, 224]
SCALE = 10
MOST_GROWTH = 1.1 * SCALE  # linear, and a tenth for the noise
IMAGES_IN_FLIGHT = 2 * SCALE
IDLE_CONNECTIONS = 10_000
PACKED_AFTER_S = 3
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, ACK, END_HEADERS = 1, 1, 4
GRPC_HEADERS = {
    ":path": "/inference.GRPCInferenceService/ModelInfer",
    ":authority": "localhost:8001",
    "content-type": "application/grpc",
    "te": "trailers",
    "grpc-accept-encoding": "identity, deflate, gzip",
    "user-agent": "grpc-python/1.71.0 grpc-c/46.0.0 (linux; chttp2)",
}


def _peak_mb(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def _means_of(rows: int, folder: Path) -> models.Model:
    graph = Graph()
    graph.add("ReduceMean", "pixels", output="means", axes=[2, 3], keepdims=0)
    file = folder / "means.onnx"
    onnx.save(graph.model([batch_of("pixels", IMAGE)], [batch_of("means", [3])]), file)
    pixels = np.random.default_rng(1).random([rows, *IMAGE], np.float32)
    sample = models.Sample({"pixels": pixels}, {"means": pixels.mean(axis=(2, 3))})
    return models.Model("means", file, [sample])


def _cpu_us(rig: Rig, server: Server, traffic: calls.Traffic, rows: int) -> Figure:
    load = rig.load(server, traffic, (IMAGES_IN_FLIGHT // rows, 1))
    return Figure(1e6 * load.server_busy / load.calls_per_second)


@dataclass(frozen=True)
class Growth:
    """A request of ten images beside one of a single image: its CPU time, or the memory it adds.

    Both sizes have the same bytes in flight, or only the smaller would fit the CPU's cache.
    """

    encoding: str
    unit: str  # "us" or "MB"
    more_is_better = False

    def _run(self, rig: Rig, rows: int, is_bare: bool = False) -> Figure:
        folder = Path(tempfile.mkdtemp(dir=rig.scratch))
        model = _means_of(rows, folder)
        model.write_repository(folder / "models", "")
        with rig.serving(rig.whelk_command(False), folder / "models") as server:
            before_mb = measures.resident_mb(rig, server)
            traffic = calls.ENCODINGS[self.encoding](server.ports, model)
            if self.unit == "MB":
                return Figure(_peak_mb(server) - before_mb)
            if not is_bare:
                return _cpu_us(rig, server, traffic, rows)
        with rig.sink(traffic.exchanges[0].reply) as sink:
            return _cpu_us(rig, sink, traffic, rows)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._run(rig, SCALE))
        yield Trial(USUAL_SIZE, lambda: self._run(rig, 1))
        if (self.encoding, self.unit) == ("binary", "us"):
            yield Trial(KERNEL, lambda: self._run(rig, SCALE, is_bare=True))
            yield Trial(f"{KERNEL}, {USUAL_SIZE}", lambda: self._run(rig, 1, is_bare=True))


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + payload


def first_call(message: bytes, headers: Mapping[str, str] = GRPC_HEADERS) -> bytes:
    """All that a client sends for it. Each header enters the server's table, as gRPC's do."""
    block = b"\x83\x86" + b"".join(
        b"\x40" + b"".join(bytes([len(text)]) + text.encode() for text in field)
        for field in headers.items()
    )
    greeting = HTTP2_PREFACE + _frame(SETTINGS, 0, 0) + _frame(SETTINGS, ACK, 0)
    return greeting + _frame(HEADERS, END_HEADERS, 1, block) + _frame(DATA, END_STREAM, 1, message)


@dataclass(frozen=True)
class IdleConnections:
    """The resident memory that they add, when each has made one inference."""

    encoding: str
    unit = "MB"
    more_is_better = False

    def _run(self, rig: Rig) -> Figure:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if most < IDLE_CONNECTIONS + 500:
            raise SetupError(f"{IDLE_CONNECTIONS} connections need more than {most} open files")
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        with rig.whelk("add_sub") as server, contextlib.ExitStack() as connections:
            traffic = calls.ENCODINGS[self.encoding](server.ports, rig.model("add_sub"))
            request, reply = traffic.exchanges[0]
            request = first_call(request) if traffic.protocol == "grpc" else request
            address = LOOPBACK, getattr(server.ports, traffic.protocol)
            before_mb = measures.resident_mb(rig, server)
            for _ in range(IDLE_CONNECTIONS):
                peer = socket.create_connection(address, calls.PATIENCE_S)
                connections.enter_context(peer).sendall(request)
                received = b""
                while reply not in received:
                    part = peer.recv(4096)
                    if not part:
                        raise SetupError(f"the server closed a connection after {received!r}")
                    received += part
            time.sleep(PACKED_AFTER_S)
            return Figure(measures.resident_mb(rig, server) - before_mb)

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._run(rig))
