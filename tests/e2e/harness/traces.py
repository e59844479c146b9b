"""Reads trace files, and stands in for an OpenTelemetry collector."""

import contextlib
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from scripts.peers.triton import LOOPBACK

from . import ensembles, models
from .models import Tensor
from .waiting import PATIENCE_S, wait_until

CUSTOM_ACTIVITIES = """
parameters { key: "enable_custom_tracing" value { string_value: "true" } }
parameters { key: "nested_span_count" value { string_value: "2" } }
parameters { key: "single_activity_frequency" value { string_value: "2" } }
"""


def served():
    """Models from INPUT0 to OUTPUT0, INT32 [-1]. outer runs inner, which runs a; and then b."""
    ports = [Tensor("INPUT0", "INT32", (-1,))], [Tensor("OUTPUT0", "INT32", (-1,))]
    inner = [ensembles.step("a", "INPUT0=INPUT0", "OUTPUT0=OUTPUT0")]
    outer = [
        ensembles.step("inner", "INPUT0=INPUT0", "OUTPUT0=between"),
        ensembles.step("b", "INPUT0=between", "OUTPUT0=OUTPUT0"),
    ]
    return [
        models.copier("a"),
        models.copier("b"),
        models.copier("custom", config=CUSTOM_ACTIVITIES),
        ensembles.ensemble("inner", *ports, *inner, max_batch_size=0),
        ensembles.ensemble("outer", *ports, *outer, max_batch_size=0),
    ]


def flags(*settings):
    return [f"--trace-config={setting}" for setting in settings]


def message(request_id="", values=(7,)):
    tensor = {"name": "INPUT0", "datatype": "INT32", "shape": [len(values)], "data": list(values)}
    return {"id": request_id, "inputs": [tensor]}


def send(server, model, *request_ids, headers=None):
    for request_id in request_ids:
        assert server.infer(model, message(request_id), headers).status == 200


@dataclass
class Trace:
    """The fragments of a file that share an ID."""

    id: int
    model_name: str | None = None
    model_version: int | None = None
    request_id: str | None = None
    parent_id: int | None = None
    timestamps: list = field(default_factory=list)  # of (name, nanoseconds)
    tensors: list = field(default_factory=list)  # of dicts, each with its activity

    @property
    def events(self):
        return [name for name, _ in self.timestamps]


def read(path):
    """The file's Traces in the order of their IDs; none if there is no file."""
    traces = {}
    for fragment in json.loads(path.read_bytes()) if path.exists() else []:
        number = fragment.pop("id")
        trace = traces.setdefault(number, Trace(number))
        if "timestamps" in fragment:
            trace.timestamps += [(at["name"], at["ns"]) for at in fragment["timestamps"]]
        elif "tensor" in fragment:
            trace.tensors.append(fragment["tensor"] | {"activity": fragment["activity"]})
        else:
            vars(trace).update(fragment)
    return [traces[number] for number in sorted(traces)]


def wait_for(path, request_id):
    """The Traces with this request ID, from a file that may be in the middle of a write."""

    def find():
        with contextlib.suppress(ValueError):
            return [trace for trace in read(path) if trace.request_id == request_id]

    return wait_until(find, f"a trace of {request_id!r} in {path}")


def folder_ids(folder):
    """For each file in the folder, the request IDs in it."""
    return {path.name: [trace.request_id for trace in read(path)] for path in folder.iterdir()}


def attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


@dataclass
class Export:
    path: str
    headers: dict
    message: ExportTraceServiceRequest

    @property
    def spans(self):
        (resource,) = self.message.resource_spans
        return [span for scope in resource.scope_spans for span in scope.spans]


def _decode(body, content_types):
    if content_types == ["application/json"]:  # real Triton's; its IDs come out garbled, but alike
        return json_format.Parse(body, ExportTraceServiceRequest())
    assert content_types == ["application/x-protobuf"]
    return ExportTraceServiceRequest.FromString(body)


class Collector:
    """Takes OTLP over HTTP on a loopback port. That port refuses connections until listen()."""

    def __init__(self):
        self.exports = []
        self.status, self.reply = 200, b""  # a status of None closes the connection instead
        self.answers = threading.Event()  # while it is clear, requests wait
        self.answers.set()
        self._connections = []
        self._server = ThreadingHTTPServer((LOOPBACK, 0), self._handler(), bind_and_activate=False)
        self._server.server_bind()
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self.address = f"{LOOPBACK}:{self._server.server_port}"

    def listen(self):
        self._server.server_activate()
        self._thread.start()
        return self

    def flags(self, *settings, url=None):
        """Every request is traced and sent here at once, unless the settings say otherwise."""
        url = url or f"http://{self.address}/v1/traces"
        first = ["mode=opentelemetry", "level=TIMESTAMPS", "rate=1", f"opentelemetry,url={url}"]
        return flags(*first, "opentelemetry,bsp_schedule_delay=0", *settings)

    @property
    def spans(self):
        return [span for export in list(self.exports) for span in export.spans]

    def wait_for(self, request_id, count=3):
        """The `count` spans of the trace that has a request with this ID."""

        def find():
            spans = self.spans
            traces = {
                span.trace_id
                for span in spans
                if attributes(span.attributes).get("triton.request_id") == request_id
            }
            found = [span for span in spans if span.trace_id in traces]
            return len(found) >= count and found

        return wait_until(find, f"the spans of {request_id!r}")

    def _handler(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                collector._connections.append(self.connection)
                with contextlib.suppress(ConnectionError):
                    super().handle()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status, reply = collector.status, collector.reply
                decoded = _decode(body, self.headers.get_all("Content-Type"))
                collector.exports.append(Export(self.path, dict(self.headers), decoded))
                collector.answers.wait(PATIENCE_S)
                self.close_connection = status is None
                if status:
                    self.send_response(status)
                    self.send_header("Content-Length", len(reply))
                    self.end_headers()
                    self.wfile.write(reply)

            def log_message(self, *_):
                pass

        return Handler

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answers.set()
        if self._thread.is_alive():
            self._server.shutdown()
            self._thread.join()
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()


def tree(spans, parent=None):
    """The spans as nested (name, events, children), with the children sorted."""
    ids = {span.span_id for span in spans}
    return sorted(
        (span.name, sorted(event.name for event in span.events), tree(spans, span.span_id))
        for span in spans
        if (span.parent_span_id == parent if parent else span.parent_span_id not in ids)
    )
