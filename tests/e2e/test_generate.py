"""generate and generate_stream, as docs/generate.md describes them."""

import json
import signal
import time

import pytest

from harness import environment, models, repeat, wire
from harness.events import Events
from harness.line import MODEL
from harness.models import Tensor
from harness.waiting import wait_until

WIDE = 100_000  # values in a response of the model "wide"


def shape_of():
    """SHAPE is the shape that the request gave its input."""
    return models.onnx_model(
        "shape_of",
        [models.node("Shape", "IN", "SHAPE")],
        [Tensor("IN", "INT32", (-1, 2, -1, 3))],
        [Tensor("SHAPE", "INT64", (4,))],
    )


def named_id():
    return models.onnx_model(
        "named_id",
        [models.node("Identity", "id", "model_name")],
        [Tensor("id", "INT64", (1,))],
        [Tensor("model_name", "INT64", (1,))],
    )


def kv_cache():
    library = environment.BUILD / "test-backends" / "kv_cache" / "libtriton_kv_cache.so"
    config = models.config_text(
        "kv_cache", 0, [Tensor("A", "BOOL", (1,))], [Tensor("B", "BOOL", (1,))]
    )
    return models.Model("kv_cache", config, {"1/.keep": b"", library.name: library})


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        *(models.identity(datatype) for datatype in ("BYTES", "BOOL", "FP16", "FP64")),
        models.add_sub(datatype="INT64", dims=(-1,)),
        shape_of(),
        named_id(),
        kv_cache(),
        repeat.model(),
        repeat.model("wide", width=WIDE),
        flags=["--http-max-input-size=100000", "--max-body-memory=4000000"],
    )


def generate(server, model, body, headers=None):
    return server.post(f"/v2/models/{model}/generate", body, headers)


def values(events):
    return [event.get("OUT", event.get("error")) for event in events]


# One response


@pytest.mark.parametrize(
    ("datatype", "sent", "back"),
    [
        ("BYTES", "text", "text"),
        ("BYTES", ["one"], "one"),
        ("BYTES", ["", "a\0b"], ["", "a\0b"]),
        ("BYTES", [], []),
        ("BOOL", [True, False], [True, False]),
        ("FP16", 0.5, 0.5),
        ("FP64", [[1], [2.5]], [1.0, 2.5]),
    ],
)
def test_values_come_back_flat(server, datatype, sent, back):
    model = f"identity_{datatype.lower()}"
    expected = {"id": "r", "model_name": model, "model_version": "1", "OUTPUT0": back}
    assert generate(server, model, {"INPUT0": sent, "id": "r"}).json() == expected
    assert list(Events(server, model, {"id": "r", "parameters": {"INPUT0": sent}})) == [expected]


def test_the_last_variable_dimension_takes_the_rest(server):
    assert generate(server, "shape_of", {"IN": [0] * 30}).json()["SHAPE"] == [1, 2, 5, 3]


def test_tensors_win_over_members_of_the_same_name(server):
    reply = generate(server, "named_id", {"id": 7})
    assert json.loads(reply.body, object_pairs_hook=list) == [
        ("model_version", "1"),
        ("model_name", 7),
    ]


def test_other_members_are_parameters(held, gate):
    connection = held().server.connect()
    body = {"INPUT0": 1, "a": "text", "absent": None, "parameters": {"b": 2, "c": True, "d": 0.5}}
    connection.send("POST", f"/v2/models/{MODEL}/versions/1/generate", body | {"id": "r"})
    gate.next().answer()
    assert json.loads(connection.receive().body, object_pairs_hook=list) == [
        *{"id": "r", "model_name": MODEL, "model_version": "1"}.items(),
        *{"a": "text", "b": 2, "c": True, "d": 0.5, "OUTPUT0": 1}.items(),
    ]


MISTAKES = {
    "no body": ("identity_bytes", b"", 400, "failed to parse the request JSON"),
    "no object": ("identity_bytes", ["text"], 400, "an object with a member for each input"),
    "more after the object": ("identity_bytes", '{"INPUT0":"a"}x', 400, "the end of the JSON"),
    "unknown model": ("absent", {}, 404, "'absent' is not found"),
    "misspelt input": ("identity_bytes", {"INPUT": "a"}, 400, "INPUT0"),
    "input twice": ("identity_bytes", '{"INPUT0":"a","INPUT0":"b"}', 400, "already exists"),
    "number for text": ("identity_bytes", {"INPUT0": ["a", 1]}, 400, "a string, found 1"),
    "text for a boolean": ("identity_bool", {"INPUT0": "true"}, 400, "non-boolean as boolean"),
    "text for a number": ("identity_fp64", {"INPUT0": "1"}, 400, "'INPUT0' (FP64)"),
    "matrix": ("identity_fp64", {"INPUT0": [[1, 2], [3, 4]]}, 400, "takes a flat array"),
    "wrong count": ("shape_of", {"IN": [0] * 9}, 400, "9 does not fit [-1,2,-1,3]"),
    "id": ("identity_bytes", {"INPUT0": "a", "id": 1}, 400, "Unable to parse 'id'"),
    "nested parameter": ("identity_bytes", {"parameters": {"a": {}}}, 400, "'a' has invalid type"),
    "parameters": ("identity_bytes", {"parameters": 1}, 400, "keyword: 'parameters'"),
    "priority": ("identity_bytes", {"INPUT0": "a", "priority": "high"}, 400, "'priority'"),
    "large JSON": ("identity_bytes", {"INPUT0": "a" * 100_000}, 400, "--http-max-input-size"),
    "large tensors": (
        "add_sub",
        {"INPUT0": [0] * 7000, "INPUT1": [0] * 7000},
        400,
        "56000 bytes with input 'INPUT1' of size 56000 bytes exceeds",
    ),
}


@pytest.mark.parametrize("route", ["generate", "generate_stream"])
@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_refused_in_plain_json(server, route, case):
    model, body, status, words = MISTAKES[case]
    reply = server.post(f"/v2/models/{model}/{route}", body)
    assert reply.status == status
    assert words in reply.error


@pytest.mark.parametrize("final_with_last", [False, True])
def test_generate_takes_one_response_of_a_decoupled_model(server, final_with_last):
    reply = generate(server, "repeat", {"IN": 4, "final_with_last": final_with_last})
    assert reply.json()["OUT"] == 4


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"IN": []}, "'repeat' gave none; use generate_stream"),
        ({"IN": [1, 2]}, "'repeat' gave more; use generate_stream"),
        ({"IN": [1, 2], "fail_at": 1}, "told to fail"),
    ],
)
def test_generate_refuses_any_other_count(server, body, words):
    reply = generate(server, "repeat", body)
    assert reply.status == 500
    assert words in reply.error


def test_a_second_response_cancels_the_rest(server):
    body = {"id": "more", "IN": [1, 2, 3], "DELAY": [0, 0, repeat.FOREVER_MS]}
    assert generate(server, "repeat", body).status == 500
    assert repeat.wait_for_cancel(server, "more") == 2


@pytest.mark.parametrize("route", ["generate", "generate_stream"])
def test_a_load_report_comes_when_it_is_asked_for(server, route):
    def report(form=None):
        headers = form and {"endpoint-load-metrics-format": form}
        reply = server.post(f"/v2/models/repeat/{route}", {"IN": 1}, headers)
        assert reply.status == 200
        return reply.headers["endpoint-load-metrics"]

    assert report() is report("other") is None
    text = report("json")
    assert json.loads(text.removeprefix("JSON ")) == {
        "named_metrics": {"kv_cache_utilization": 0.25, "max_token_capacity": 25600}
    }


# Streams


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        ({}, 200, [4, 5, 6]),
        ({"final_with_last": True}, 200, [4, 5, 6]),
        ({"IN": []}, 200, []),
        ({"fail_at": 0}, 500, ["repeat was told to fail"]),
        ({"fail_at": 1}, 200, [4, "repeat was told to fail"]),
        ({"fail_at": 1, "go_on": True}, 200, [4, "repeat was told to fail", 6]),
    ],
)
def test_the_first_event_sets_the_status(server, options, status, expected):
    events = Events(server, "repeat", {"IN": [4, 5, 6]} | options)
    assert (events.status, values(events)) == (status, expected)
    assert events.connection.request("GET", "/v2/health/live").status == 200


def test_text_stays_inside_its_event(server):
    text = 'a\n\ndata: {"error":"forged"}\r\n\r\n0\r\n\r\nevent: x\u2028\u00e9'
    (event,) = Events(server, "identity_bytes", {"INPUT0": text, "id": text})
    assert (event["OUTPUT0"], event["id"]) == (text, text)


def test_bytes_that_are_not_text_are_an_error(server):
    events = Events(server, "identity_bytes", b'{"INPUT0":"\xff"}')
    assert events.status == 400
    assert "'OUTPUT0' is not UTF-8" in next(events)["error"]


def test_a_request_may_be_pipelined_behind_a_stream(server):
    head = b"POST /v2/models/repeat/generate_stream HTTP/1.1\r\nHost: a\r\nContent-Length: 12\r\n"
    both = head + b'\r\n{"IN":[1,2]}' + head + b'Connection: close\r\n\r\n{"IN":[3,4]}'
    first, second, rest = wire.exchange(server.http_port, both).split(b"\r\n0\r\n\r\n")
    assert b'"OUT":2' in first
    assert second.startswith(b"HTTP/1.1 200 OK")
    assert b'"OUT":4' in second
    assert not rest


def test_http_1_0_gets_no_chunks(server):
    request = b"POST /v2/models/repeat/generate_stream HTTP/1.0\r\nConnection: keep-alive\r\n"
    reply = wire.exchange(server.http_port, request + b'Content-Length: 8\r\n\r\n{"IN":1}')
    head, body = reply.split(b"\r\n\r\n")
    assert b"chunked" not in head
    assert json.loads(body.removeprefix(b"data: "))["OUT"] == 1


def test_a_caller_who_leaves_cancels_the_request(server):
    body = {"id": "gone", "IN": [1, 2], "DELAY": [0, repeat.FOREVER_MS]}
    events = Events(server, "repeat", body)
    assert next(events)["OUT"] == 1
    events.close()
    assert repeat.wait_for_cancel(server, "gone") == 1


@pytest.mark.parametrize("route", ["generate", "generate_stream"])
def test_a_caller_may_leave_before_any_response(held, route):
    line = held()
    line.occupy()
    connection = line.server.connect()
    connection.send("POST", f"/v2/models/{MODEL}/{route}", {"INPUT0": 1})
    line.wait_for_pending(1)
    connection.close()
    line.wait_for_pending(0)
    line.release()


def test_unread_events_count_against_the_budget_for_bodies(server):
    count = 1000
    events = Events(server, "wide", {"id": "unread", "IN": list(range(count))})
    assert repeat.wait_for_cancel(server, "unread") < count
    *sent, last = events
    assert [event["IDX"] for event in sent] == list(range(len(sent)))
    assert "bytes of events unread" in last["error"]
    assert "the limit of 4000000 bytes" in last["error"]

    # All that was charged has been given back.
    body, headers = wire.binary_body({"inputs": [wire.tensor("A", "UINT8", [1], bytes(3_900_000))]})
    wait_until(
        lambda: server.infer("add_sub", body, headers).status == 400, "the budget to be free"
    )


@pytest.mark.slow
def test_the_model_keeps_to_the_pace_of_a_slow_reader(serve):
    """The events come to three times the budget, and the model alone would make them at once."""
    server = serve(repeat.model(width=WIDE), flags=["--max-body-memory=50000000"])
    count = 140
    received = []
    for event in Events(server, "repeat", {"IN": [2**30] * count}):
        received.append(event.get("IDX", event))
        time.sleep(0.02)
    assert received == list(range(count))


def test_a_stream_that_has_begun_outlasts_the_signal(held, gate):
    server = held("model_transaction_policy { decoupled: true }").server
    events = Events(server, MODEL, {"INPUT0": 7})
    execution = gate.next()
    execution.respond()
    assert next(events)["OUTPUT0"] == 7

    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: server.get("/v2/health/ready").status == 400, "the server to turn unready")
    assert generate(server, MODEL, {"INPUT0": 7}).status == 503
    execution.answer()
    assert [event["OUTPUT0"] for event in events] == [7]
    assert server.wait().status == 0


def test_both_routes_are_traced(serve, tmp_path):
    path = tmp_path / "trace.json"
    settings = [f"triton,file={path}", "level=TIMESTAMPS", "rate=1"]
    server = serve(repeat.model(), flags=[f"--trace-config={each}" for each in settings])
    assert generate(server, "repeat", {"IN": 1}).status == 200
    assert values(Events(server, "repeat", {"IN": [1, 2]})) == [1, 2]
    server.stop()
    names = {}
    for fragment in json.loads(path.read_text()):
        stamps = fragment.get("timestamps", [])
        names.setdefault(fragment["id"], set()).update(stamp["name"] for stamp in stamps)
    assert len(names) == 2
    for each in names.values():
        assert {"HTTP_RECV_START", "REQUEST_START", "HTTP_SEND_END"} <= each
