"""Spans sent by OTLP. Each server is given the address of a mock collector of the test's own."""

import re
import time

import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from harness import clients, models, rpc, traces, wire
from harness.traces import Collector, attributes, send, tree
from harness.waiting import wait_until

SEVEN = {"INPUT0": np.array([7], np.int32)}
PARENT = "b7ad6b7169203331"
NEVER = "opentelemetry,bsp_schedule_delay=1000000"

REQUEST = ["QUEUE_START", "REQUEST_END", "REQUEST_START"]
COMPUTE = (
    "compute",
    ["COMPUTE_END", "COMPUTE_INPUT_END", "COMPUTE_OUTPUT_START", "COMPUTE_START"],
    [],
)
HTTP = [
    "HTTP_RECV_END",
    "HTTP_RECV_START",
    "HTTP_SEND_END",
    "HTTP_SEND_START",
    "INFER_RESPONSE_COMPLETE",
]


@pytest.fixture(scope="module")
def shared_collector():
    with Collector() as collector:
        yield collector.listen()


@pytest.fixture(scope="module")
def shared(shared_collector, serve_module):
    resources = ["opentelemetry,resource=service.name=shore", "opentelemetry,resource=a=b=c,d"]
    variables = {
        "OTEL_SERVICE_NAME": "overridden",
        "OTEL_RESOURCE_ATTRIBUTES": "zone=north%2Ceast, a=overridden",
        "OTEL_EXPORTER_OTLP_HEADERS": "X-Tenant=tide%20pool",
        "OTEL_BSP_MAX_QUEUE_SIZE": "1000",
        "OTEL_BSP_SCHEDULE_DELAY": "overridden",
    }
    flags = shared_collector.flags(*resources)
    return serve_module(*traces.served(), flags=flags, variables=variables), shared_collector


@pytest.fixture
def deaf():
    """A Collector that does not listen yet. Name it before `serve`, so that it outlasts servers."""
    with Collector() as collector:
        yield collector


@pytest.fixture
def collector(deaf):
    return deaf.listen()


def losses(server, words):
    return [int(count) for count in re.findall(rf"{words}: (\d+)", server.log)]


def test_a_request_is_three_nested_spans(shared):
    server, collector = shared
    before_ns = time.time_ns()
    send(server, "a", "plain")
    spans = root, request, _ = collector.wait_for("plain")
    assert tree(spans) == [("InferRequest", HTTP, [("a", REQUEST, [COMPUTE])])]
    assert root.parent_span_id == b""
    found = attributes(request.attributes)
    assert found.pop("triton.trace_id") > 0
    assert found == {
        "triton.model_name": "a",
        "triton.model_version": 1,
        "triton.trace_parent_id": 0,
        "triton.request_id": "plain",
    }
    starts = [span.start_time_unix_nano for span in spans]
    ends = [span.end_time_unix_nano for span in reversed(spans)]
    times = [before_ns - 10**9, *starts, *ends, time.time_ns() + 10**9]
    assert times == sorted(times)
    for span in spans:
        assert span.kind == span.SPAN_KIND_SERVER
        for event in span.events:
            assert span.start_time_unix_nano <= event.time_unix_nano <= span.end_time_unix_nano


def test_flags_and_variables_describe_the_export(shared):
    server, collector = shared
    send(server, "a", "described")
    collector.wait_for("described")
    export = collector.exports[-1]
    assert (export.path, export.headers["X-Tenant"]) == ("/v1/traces", "tide pool")
    (resource,) = export.message.resource_spans
    assert resource.scope_spans[0].scope.name == "triton-server"
    expected = {"service.name": "shore", "a": "b=c,d", "zone": "north,east"}
    assert attributes(resource.resource.attributes) == expected
    assert server.get("/v2/trace/setting").json() == {
        "trace_level": ["TIMESTAMPS"],
        "trace_rate": "1",
        "trace_count": "-1",
        "trace_mode": "opentelemetry",
        "url": f"http://{collector.address}/v1/traces",
        "resource": "a=b=c,d",
        "bsp_max_queue_size": "1000",
        "bsp_schedule_delay": "0",
        "bsp_max_export_batch_size": "512",
    }


def test_steps_nest_in_their_ensembles(shared):
    server, collector = shared
    send(server, "outer", "nested")
    members = [("b", REQUEST, [COMPUTE]), ("inner", REQUEST, [("a", REQUEST, [COMPUTE])])]
    spans = collector.wait_for("nested", 7)
    assert tree(spans) == [("InferRequest", HTTP, [("outer", REQUEST, members)])]


def test_a_backends_activities_become_spans(shared):
    def span(name, more=(), children=()):
        return name, sorted([f"{name}_START", f"{name}_END", *more]), list(children)

    server, collector = shared
    send(server, "custom", "own")
    single = ["CUSTOM_SINGLE_ACTIVITY"]
    nested = span("CUSTOM_ACTIVITY0", single, [span("CUSTOM_ACTIVITY1")])
    custom = ("custom", single + REQUEST, [span("CUSTOM_ACTIVITY"), nested, COMPUTE])
    assert tree(collector.wait_for("own", 6)) == [("InferRequest", HTTP, [custom])]


@pytest.mark.parametrize("kind", ["http", "grpc", "grpc_stream"])
def test_a_callers_trace_is_continued(shared, kind):
    server, collector = shared
    trace_id = kind.encode().hex().rjust(32, "0")
    headers = {"traceparent": f"00-{trace_id}-{PARENT}-01", "tracestate": "a=1, b@c=2"}
    if kind == "grpc_stream":
        message = rpc.request("a", wire.tensor("INPUT0", "INT32", [1], bytes(4)), id=kind)
        assert list(server.stub.ModelStreamInfer(iter([message]), metadata=list(headers.items())))
    else:
        with clients.connect(server, kind) as client:
            client.infer("a", SEVEN, request_id=kind, headers=headers)
    spans = collector.wait_for(kind)
    assert {(span.trace_id.hex(), span.trace_state) for span in spans} == {(trace_id, "a=1,b@c=2")}
    assert (spans[0].name, spans[0].parent_span_id.hex()) == ("InferRequest", PARENT)


def test_the_spans_are_those_that_triton_sends(serve):
    def exported(program):
        with Collector() as collector:
            flags = collector.listen().flags("opentelemetry,bsp_schedule_delay=20")
            server = serve(*traces.served(), flags=flags, program=program)
            found = []
            for kind in ("http", "grpc"):
                with clients.connect(server, kind) as client:
                    for model, count in (("a", 3), ("outer", 7), ("custom", 6)):
                        client.infer(model, SEVEN, request_id=kind + model)
                        spans = collector.wait_for(kind + model, count)
                        found += [tree(spans), {s.name: attributes(s.attributes) for s in spans}]
            server.stop()
            return found

    assert exported("tritonserver") == exported("triton")


@pytest.mark.parametrize("settings", [["rate=0"], ["count=0"]], ids=str)
def test_a_valid_traceparent_forces_a_trace(collector, serve, settings):
    server = serve(models.copier("a"), flags=collector.flags(*settings, NEVER))
    good = f"00-{'1' * 32}-{PARENT}-00"
    send(server, "a", "plain")
    send(server, "a", "malformed", headers={"traceparent": good[1:]})
    send(server, "a", "forced", headers={"traceparent": good})
    assert server.post("/v2/trace/setting", {"trace_level": ["OFF"]}).status == 200
    send(server, "a", "off", headers={"traceparent": good})
    assert not collector.exports
    server.stop()  # which sends what waits
    assert collector.spans == collector.wait_for("forced")
    assert len(collector.spans) == 3


def test_batches_have_a_size_and_the_queue_a_bound(collector, serve):
    bounds = ["opentelemetry,bsp_max_export_batch_size=2", "opentelemetry,bsp_max_queue_size=5"]
    flags = collector.flags(*bounds, NEVER, url=collector.address)
    server = serve(*traces.served(), flags=flags)
    send(server, "outer", "seven spans")
    server.wait_for_log("queue is full - dropping span. Spans dropped: 2; raise bsp_max_queue_size")
    assert [len(export.spans) for export in collector.exports] == [2, 2, 1]
    assert collector.exports[0].path == "/v1/traces"


def test_a_collector_may_start_late(deaf, serve):
    server = serve(
        models.copier("a"), flags=deaf.flags("opentelemetry,bsp_max_export_batch_size=2")
    )
    send(server, "a", *map(str, range(20)))
    server.wait_for_log(r"could not be exported: \d+; .*cannot connect to .*refused")
    deaf.listen()
    send(server, "a", "heard")
    deaf.wait_for("heard")
    server.stop()
    lost = losses(server, "could not be exported")
    assert len(lost) <= 2  # at once, and at the end
    assert sum(lost) + len(deaf.spans) == 21 * 3


PARTIAL = ExportTraceServiceResponse(
    partial_success={"rejected_spans": 2, "error_message": "o\nld"}
)


@pytest.mark.parametrize(
    ("status", "reply", "words"),
    [
        (503, b"busy", "3; .*answered with the status 503"),
        (None, b"", '3; .*does not answer in HTTP"'),
        (200, PARTIAL.SerializeToString(), r"2; .*rejected them: o\\nld"),
    ],
    ids=["error", "hang-up", "partial"],
)
def test_what_a_collector_does_not_take_is_logged(collector, serve, status, reply, words):
    collector.status, collector.reply = status, reply
    server = serve(models.copier("a"), flags=collector.flags())
    send(server, "a", "lost")
    server.wait_for_log(f"could not be exported: {words}")
    collector.status, collector.reply = 200, b"{}"
    send(server, "a", "taken")
    collector.wait_for("taken")
    server.stop()
    assert len(losses(server, "could not be exported")) == 1


def test_a_collector_that_hangs_holds_up_neither_requests_nor_the_stop(collector, serve):
    collector.answers.clear()
    server = serve(models.copier("a"), flags=collector.flags("opentelemetry,bsp_max_queue_size=4"))
    send(server, "a", "first")
    wait_until(lambda: collector.exports, "the first batch")
    send(server, "a", *map(str, range(10)))
    server.stop()
    assert "stopping after 2 s of waiting for the collector" in server.log
    assert losses(server, "faster than they can be passed on") == [6]


@pytest.mark.parametrize(
    ("url", "variables", "words"),
    [
        ("https://{}/v1/traces", {}, "whelk speaks OTLP over plain HTTP and has no TLS"),
        ("http://me:secret@{}/v1/traces", {}, "with no user and no query"),
        ("{}", {"OTEL_BSP_MAX_QUEUE_SIZE": "big"}, 'Bad option: "OTEL_BSP_MAX_QUEUE_SIZE"'),
        ("{}", {"OTEL_EXPORTER_OTLP_HEADERS": "secret"}, "HEADERS: expected KEY=VALUE"),
    ],
    ids=["https", "user", "number", "headers"],
)
def test_an_export_that_cannot_work_stops_the_start(deaf, serve, url, variables, words):
    flags = deaf.flags(url=url.format(deaf.address))
    log = serve.failing(models.copier("a"), flags=flags, variables=variables).log
    assert words in log
    assert "secret" not in log
