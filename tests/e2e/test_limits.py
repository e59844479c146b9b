"""Each limit of docs/limits.md, under a cap of 2 GB: what is beyond it is refused on each protocol,
and the next request works."""

import gzip
import os
import re
import resource
import select

import numpy as np
import pytest
from grpc import StatusCode
from PIL import Image

from harness import environment, memory, models, pymodels, repeat, rpc, v1, wire
from harness.http2 import Connection, framed
from harness.models import Model, Tensor, config_text, node, onnx_model
from harness.pictures import saved
from harness.server import run
from harness.waiting import PATIENCE_S, wait_until

MIB = 2**20
BUDGET = 8 * MIB
LOWERED = {
    "http-max-input-size": 100_000,
    "http-max-body-size": 10 * MIB,
    "http-max-header-size": 4096,
    "max-headers": 8,
    "grpc-max-message-size": 10 * MIB,
    "grpc-max-metadata-size": 4096,
    "grpc-max-streams": 100,
    "max-nesting": 5,
    "max-dimensions": 3,
    "max-tensors": 2,
    "max-parameters": 2,
    "max-image-pixels": 100,
    "max-body-memory": BUDGET,
    "max-stream-backlog": 2 * MIB,
}
ECHO = "copier"
INFER = f"/v2/models/{ECHO}/infer"
V1_INFER = f"{v1.SERVICE}Infer"
NAMES_THE_BUDGET = f"limit of {BUDGET} bytes"


def flags(**values):
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()]


def all_models():
    """`zeros` answers with as many INT32s as its input says."""
    zeros = onnx_model(
        "zeros",
        [node("Expand", "zero INPUT0", "OUTPUT0")],
        [Tensor("INPUT0", "INT64", (1,))],
        [Tensor("OUTPUT0", "INT32", (-1,))],
        weights={"zero": np.zeros(1, np.int32)},
    )
    sides = [Tensor("INPUT0", "UINT8", (-1,))], [Tensor("OUTPUT0", "FP32", (3, 4, 4))]
    picture = Model("picture", config_text("image_preprocess", 0, *sides), {"1/.keep": b""})
    return models.copier(datatype="UINT8"), zeros, picture, repeat.model(width=MIB // 4)


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*all_models(), flags=flags(**LOWERED), wrapper=memory.CAPPED)


# One request, on each protocol. Each function returns the status and the message.


def tensors(data=b"ok", shape=None, count=1, datatype="UINT8"):
    shape = shape or [len(data)]
    return [wire.tensor(f"INPUT{i}", datatype, shape, data) for i in range(count)]


def asking_for(size):
    return tensors((size // 4).to_bytes(8, "little"), [1], datatype="INT64")


def http_request(inputs, outputs=1, parameters=0):
    message = {
        "inputs": inputs,
        "outputs": [
            {"name": f"OUTPUT{i}", "parameters": {"binary_data": True}} for i in range(outputs)
        ],
        "parameters": {f"p{i}": i for i in range(parameters)},
    }
    return wire.binary_body(message)


def grpc_request(model, inputs, outputs=1, parameters=0):
    wanted = [{"name": f"OUTPUT{i}"} for i in range(outputs)]
    given = rpc.parameters(**{f"p{i}": i for i in range(parameters)})
    return rpc.request(model, *inputs, outputs=wanted, parameters=given).SerializeToString()


def v1_request(model, inputs, outputs=1):
    header = {
        1: 1,
        2: [{1: each["name"], 2: each["shape"], 3: len(each["data"])} for each in inputs],
        3: [{1: f"OUTPUT{i}"} for i in range(outputs)],
    }
    return v1.encode({1: model, 2: -1, 3: header, 4: [each["data"] for each in inputs]})


def outcome(reply):
    if "NV-Status" in reply.headers:
        return reply.status, v1.outcome(reply)[1]
    return reply.status, "" if reply.status == 200 else reply.error


def http(server, inputs, model=ECHO, headers=None, **more):
    body, fields = http_request(inputs, **more)
    return outcome(server.infer(model, body, fields | (headers or {})))


def http_v1(server, inputs, model=ECHO, headers=None, outputs=1):
    words = ["batch_size: 1"]
    words += [f'input {{ name: "{each["name"]}" dims: {each["shape"]} }}' for each in inputs]
    words += [f'output {{ name: "OUTPUT{i}" }}' for i in range(outputs)]
    body = b"".join(each["data"] for each in inputs)
    return outcome(v1.infer(server, model, " ".join(words), body, headers=headers))


def bare_call(server, method, data, headers=None):
    with Connection(server) as connection:
        call = connection.open(method, headers)
        while data and not call.ended:
            data = connection.offer(call, data)
            connection.settle()
        if not call.ended:
            connection.end(call)
        return connection.finished(call)


def grpc(server, inputs, model=ECHO, headers=None, **more):
    call = bare_call(server, "ModelInfer", framed(grpc_request(model, inputs, **more)), headers)
    return call.code.name, call.details


def grpc_v1(server, inputs, model=ECHO, headers=None, **more):
    call = bare_call(server, V1_INFER, framed(v1_request(model, inputs, **more)), headers)
    return v1.outcome(call.messages[0][1]) if call.messages else (call.code.name, call.details)


FINE = {http: 200, http_v1: 200, grpc: "OK", grpc_v1: "SUCCESS"}
MISTAKE = {http: 400, http_v1: 400, grpc: "INVALID_ARGUMENT", grpc_v1: "INVALID_ARG"}
FULL = {http: 503, http_v1: 503, grpc: "UNAVAILABLE", grpc_v1: "UNAVAILABLE"}
TOO_LARGE = {http: 413, http_v1: 413, grpc: "RESOURCE_EXHAUSTED", grpc_v1: "RESOURCE_EXHAUSTED"}
LARGE_HEAD = TOO_LARGE | {http: 431, http_v1: 431}


def expect(result, status, words):
    assert (result[0], words in result[1]) == (status, True), result


def works(server, send=http):
    assert send(server, tensors())[0] == FINE[send]


def picture(side):
    return {"inputs": tensors(saved(Image.new("RGB", (side, side)), "PNG")), "model": "picture"}


def many_headers(count, size=1):
    return {"headers": {f"h{i}": "v" * size for i in range(count)}}


BEYOND = {
    "inputs": (MISTAKE, "at most 2 inputs", lambda: {"inputs": tensors(count=3)}),
    "outputs": (MISTAKE, "at most 2 outputs", lambda: {"outputs": 3}),
    "parameters": (
        {http: 400, grpc: MISTAKE[grpc]},
        "at most 2 parameters",
        lambda: {"parameters": 3},
    ),
    "dimensions": (MISTAKE, "at most 3", lambda: {"inputs": tensors(shape=[1, 1, 1, 2])}),
    "pixels": (MISTAKE, "limit of 100", lambda: picture(11)),
    "header size": (LARGE_HEAD, "limit of 4096 bytes", lambda: many_headers(1, 4096)),
    "headers": ({http: 431, http_v1: 431}, "limit of 8 headers", lambda: many_headers(8)),
    "size": (TOO_LARGE, str(10 * MIB), lambda: {"inputs": tensors(bytes(10 * MIB + 1))}),
    "budget": (FULL, NAMES_THE_BUDGET, lambda: {"inputs": tensors(bytes(BUDGET + 1))}),
}


@pytest.mark.parametrize(
    ("limit", "send"), [(limit, send) for limit, row in BEYOND.items() for send in row[0]]
)
def test_beyond_a_limit(server, limit, send):
    statuses, words, request = BEYOND[limit]
    expect(send(server, **{"inputs": tensors()} | request()), statuses[send], words)
    works(server, send)


def test_just_within_the_limits(server):
    assert http(server, tensors(), parameters=2, **many_headers(5))[0] == 200
    assert grpc(server, tensors(), parameters=2)[0] == "OK"
    assert http(server, **picture(10))[0] == 200


@pytest.mark.parametrize("route", ["infer", "generate"])
def test_nesting_and_json_size(server, route):
    def send(data):
        inputs = {"inputs": [wire.tensor("INPUT0", "UINT8", [1], data)]}
        body = inputs if route == "infer" else {"INPUT0": data}
        return outcome(server.post(f"/v2/models/{ECHO}/{route}", body))

    expect(send([[[[[[[7]]]]]]]), 400, "nesting depth")
    expect(send([0] * 50_000), 400, "100000")
    assert send([7])[0] == 200


def test_decompressed_size(server):
    bomb = gzip.compress(bytes(11 * MIB), 1)
    expect(outcome(server.infer(ECHO, bomb, {"Content-Encoding": "gzip"})), 400, "100000")
    for method in ("ModelInfer", V1_INFER):  # the budget is the lower limit here
        call = bare_call(server, method, framed(bomb, 1), {"grpc-encoding": "gzip"})
        expect((call.code, call.details), StatusCode.UNAVAILABLE, NAMES_THE_BUDGET)
    works(server)


def test_streams(server):
    with Connection(server) as connection:
        settings = connection.h2.remote_settings
        assert settings.max_concurrent_streams == 100
        settings.max_concurrent_streams = 101  # this client will not wait, as a real one does
        settings.acknowledge()
        calls = [connection.open("ModelInfer") for _ in range(101)]
        connection.wait(lambda: connection.goaways or calls[-1].reset is not None)
        assert not any(call.blocks for call in calls)
    works(server, grpc)


def test_stream_backlog(server):
    with Connection(server, window=0) as connection:
        call = connection.call("ModelStreamInfer", framed(repeat.message([1] * 50)))
    expect((call.code, call.details), StatusCode.RESOURCE_EXHAUSTED, f"limit is {2 * MIB}")
    works(server, grpc)


# Queued bytes in all


def wait_for_room(server):
    wait_until(lambda: http(server, tensors(bytes(BUDGET - MIB)), "absent")[0] == 404, "room")


@pytest.mark.parametrize("send", FINE)
def test_unread_replies_count_and_small_requests_still_pass(server, send):
    wait_for_room(server)
    with Connection(server, window=0) as connection:
        call = connection.start("ModelInfer", framed(grpc_request("zeros", asking_for(9 * MIB))))
        connection.wait(lambda: call.blocks)
        expect(send(server, tensors(bytes(40_000))), FULL[send], NAMES_THE_BUDGET)
        expect(send(server, asking_for(40_000), "zeros"), FULL[send], NAMES_THE_BUDGET)
        works(server, send)
    wait_for_room(server)


def test_an_unread_http_reply_counts(server):
    wait_for_room(server)
    with server.connect() as caller:
        caller.send("POST", "/v2/models/zeros/infer", *http_request(asking_for(24 * MIB)))
        assert select.select([caller.socket], [], [], PATIENCE_S)[0]
        expect(http(server, tensors(bytes(40_000))), 503, NAMES_THE_BUDGET)
    wait_for_room(server)


def test_small_queued_requests_count(held):
    line = held(flags=flags(max_body_memory=200_000, http_thread_count=1))
    line.occupy()
    callers = [line.send(str(i)) for i in range(40)]
    sockets = {caller.socket: caller for caller in callers}
    refused = sockets[select.select(list(sockets), [], [], PATIENCE_S)[0][0]]
    expect(outcome(refused.receive()), 503, "limit of 200000 bytes")
    assert line.server.get("/v2/health/live").status == 200
    assert bare_call(line.server, "ServerLive", framed(b"")).code == StatusCode.OK
    for caller in callers:
        caller.close()
    line.wait_for_pending(0)
    line.release()
    wait_until(lambda: line.server.get("/v2").status == 200, "the loop to have turned")
    line.run("next").answer()
    line.expect_answer("next")


# Time


@pytest.fixture(scope="module")
def impatient(serve_module):
    limits = flags(request_timeout_secs=1, reply_timeout_secs=1)
    return serve_module(*all_models(), flags=limits, wrapper=memory.CAPPED)


def test_a_request_that_drips(impatient):
    callers = [impatient.connect() for _ in range(2)]
    headers = {"Content-Length": 99_999, "NV-InferRequest": "batch_size: 1"}
    for caller, path in zip(callers, (INFER, f"/api/infer/{ECHO}")):
        caller.send("POST", path, b" ", headers)
    with Connection(impatient) as connection:
        calls = [connection.open(each) for each in ("ModelInfer", "ModelStreamInfer", V1_INFER)]
        for call in calls:
            connection.send(call, (99_999).to_bytes(5, "big"))
        silent, resting = connection.open("ModelInfer"), connection.open("ModelStreamInfer")

        def drip():
            open_sockets = [
                c.socket for c in callers if not select.select([c.socket], [], [], 0)[0]
            ]
            open_calls = [call for call in calls if not call.ended]
            for each in open_sockets:
                each.send(b" ")
            for call in open_calls:
                connection.offer(call, b"\n")
            connection.settle()
            return not open_sockets and not open_calls

        wait_until(drip, "the requests to be refused")
        for call in (*calls, connection.finished(silent)):
            expect((call.code, call.details), StatusCode.UNAVAILABLE, "limit of 1 s")
        assert not resting.ended
    for caller in callers:
        expect(outcome(caller.receive()), 408, "limit of 1 s")
    for send in FINE:
        works(impatient, send)


def test_a_reply_that_is_read_in_sips(impatient):
    size = 24 * MIB
    caller = impatient.connect()
    caller.send("POST", "/v2/models/zeros/infer", *http_request(asking_for(size)))
    assert caller.socket.recv(12) == b"HTTP/1.1 200"
    with Connection(impatient, window=0) as connection:
        calls = [
            connection.start("ModelInfer", framed(grpc_request("zeros", asking_for(40_000)))),
            connection.start(V1_INFER, framed(v1_request("zeros", asking_for(40_000)))),
            connection.open("ModelStreamInfer"),
        ]
        connection.send(calls[-1], framed(grpc_request("zeros", asking_for(40_000))))

        def sip():
            caller.socket.recv(100)
            open_calls = [call for call in calls if call.reset is None]
            for call in open_calls:
                connection.h2.increment_flow_control_window(1, call.id)
            connection.settle()
            return not open_calls

        wait_until(sip, "the calls to be reset")
    assert sum(map(len, iter(lambda: caller.socket.recv(MIB), b""))) < size - MIB
    for send in FINE:
        works(impatient, send)


def test_a_reader_that_has_stopped_blocks_no_other(serve):
    """Its patience would outlast the test's."""
    source = """
    def execute(self, requests):
        for request in requests:
            sender = request.get_response_sender()
            for _ in range(int(given(request, "IN")[0])):
                sender.send(answer(OUT=np.zeros(2**18, np.int32)))
            sender.send(flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
    """
    sides = {"inputs": [Tensor("IN", "INT32", (1,))], "outputs": [Tensor("OUT", "INT32", (-1,))]}
    model = pymodels.model("repeat", source, config=pymodels.DECOUPLED, **sides)
    server = serve(model, flags=flags(stream_patience_ms=3_600_000))
    with Connection(server, window=0) as stopped:
        call = stopped.start("ModelStreamInfer", framed(repeat.message([40])))
        stopped.wait(lambda: call.blocks)
        other = bare_call(server, "ModelStreamInfer", framed(repeat.message([1])))
        assert (other.code, len(other.messages)) == (StatusCode.OK, 1)
        stopped.h2.increment_flow_control_window(2**29, call.id)
        stopped.flush()
        assert len(stopped.finished(call).messages) == 40


# Connections and descriptors


def expect_no_room(server):
    for send in (http, http_v1):
        expect(send(server, tensors()), 503, "no room for another connection")
    message = rpc.request(ECHO, *tensors())
    assert rpc.failure(server.stub.ModelInfer, message)[0] == StatusCode.UNAVAILABLE


def test_connections(serve):
    limits = flags(max_connections=1, connection_wait_ms=100)
    server = serve(models.copier(datatype="UINT8"), flags=limits, wrapper=memory.CAPPED)
    with server.connect() as first, Connection(server):
        expect_no_room(server)
        assert first.request("GET", "/v2").status == 200
    wait_until(lambda: http(server, tensors())[0] == 200, "room")
    message = rpc.request(ECHO, *tensors())
    assert server.stub.ModelInfer(message, PATIENCE_S, wait_for_ready=True).raw_output_contents


def test_descriptors(serve):
    server = serve(models.copier(datatype="UINT8"), wrapper=memory.CAPPED)
    first, pid = server.connect(), server.process.pid
    assert first.request("GET", "/v2").status == 200
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    taken = set(map(int, os.listdir(f"/proc/{pid}/fd")))
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (max(taken) + 1, limits[1]))
    others = [server.connect() for _ in range(max(taken) + 1 - len(taken))]
    assert all(other.request("GET", "/v2").status == 200 for other in others)
    expect_no_room(server)
    assert first.request("POST", INFER, *http_request(tensors())).status == 200
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    for send in FINE:
        works(server, send)


# Memory itself, and the defaults


@pytest.fixture(scope="module")
def capped(serve_module):
    return serve_module(*all_models(), wrapper=memory.CAPPED)


@memory.plain_build
@pytest.mark.parametrize("send", FINE)
def test_a_reply_that_the_cap_has_no_room_for(capped, send):
    status, message = send(capped, asking_for(3 * 2**30), "zeros")
    assert status != FINE[send]
    assert re.search("alloc|memory", message), message
    works(capped, send)


@memory.plain_build
def test_the_budget_is_half_of_the_cap(capped):
    with capped.connect() as caller:
        caller.send("POST", INFER, b"", {wire.HEADER_LENGTH: 2, "Content-Length": 1_100_000_000})
        expect(outcome(caller.receive()), 503, f"limit of {memory.CAP_BYTES // 2} bytes")


@memory.plain_build
@pytest.mark.parametrize("send", FINE)
def test_a_body_that_the_cap_has_no_room_for(serve, send):
    server = serve(models.copier(datatype="UINT8"), flags=["--http-thread-count=1"])
    works(server, send)
    pid, room = server.process.pid, 2 * MIB
    limits = resource.prlimit(pid, resource.RLIMIT_DATA)
    resource.prlimit(pid, resource.RLIMIT_DATA, (memory.size(server, "VmData") + room, limits[1]))
    expect(send(server, tensors(bytes(2 * room))), FULL[send], "memory")
    works(server, send)
    resource.prlimit(pid, resource.RLIMIT_DATA, limits)


@pytest.mark.slow
@memory.plain_build
def test_uploads_that_together_exceed_the_cap(capped):
    part, callers = bytes(290 * MIB), [capped.connect() for _ in range(8)]
    headers = {wire.HEADER_LENGTH: 2, "Content-Length": 300 * MIB}
    for caller in callers:
        caller.send("POST", INFER, part, headers)
    for caller in callers[3:]:
        expect(outcome(caller.receive()), 503, "try again later")
    assert memory.size(capped, "VmHWM") < memory.CAP_BYTES * 0.6
    for send in FINE:
        works(capped, send)
    for caller in callers:
        caller.close()
    wait_until(lambda: http(capped, tensors(part), "absent")[0] == 404, "room")


@pytest.mark.slow
@memory.plain_build
def test_a_message_that_expands_beyond_the_cap(capped):
    bomb = gzip.compress(bytes(100 * MIB)) * 30
    expect(outcome(capped.infer(ECHO, bomb, {"Content-Encoding": "gzip"})), 400, str(64 * MIB))
    call = bare_call(capped, "ModelInfer", framed(bomb, 1), {"grpc-encoding": "gzip"})
    expect((call.code, call.details), StatusCode.RESOURCE_EXHAUSTED, "--max-expansion")
    works(capped, grpc)


def test_the_table_has_every_flag():
    page = (environment.ROOT / "docs/limits.md").read_text()
    help_text = run("whelk", "serve", "--help").stdout
    in_help = set(
        re.findall(r"--(?:(?:http-|grpc-)?max-[a-z-]+|(?:re|write)[a-z]*-timeout-secs)", help_text)
    )
    others = {
        "--grpc-max-connection-age",
        "--grpc-max-connection-age-grace",
        "--grpc-max-response-pool-size",
    }
    in_table = set(re.findall(r"\| `(--[a-z-]+)` \|", page))
    assert in_help - others <= in_table <= set(re.findall(r"--[a-z-]+", help_text))
