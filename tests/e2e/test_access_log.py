"""--access-log: a line for each request of each protocol, request ids, and a file that fails."""

import json
import os
import re
import signal

import grpc
import numpy as np
import pytest

from harness import models, repeat, rpc, v1, wire
from harness.credentials import bearer, hang_up, write_keys
from harness.waiting import PATIENCE_S, wait_until

BODY = wire.inputs(INPUT0=np.array([7], np.int32))
MADE_UP = re.compile("[0-9a-f]{32}")
LOST = "whelk_access_log_lost_lines_total"


def message(model="versioned", **fields):
    return rpc.request(model, wire.tensor("INPUT0", "INT32", [1], {"int_contents": [7]}), **fields)


def read(path):
    """The lines that are whole."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def lines(path, request_id, count=1):
    def found():
        return [line for line in read(path) if line["request_id"] == request_id]

    wait_until(lambda: len(found()) >= count, f"{count} lines of {request_id}")
    assert len(found()) == count
    return found()


def has(line, **members):
    return {name: line.get(name) for name in members} == members


def headers(request_id, name="shop"):
    return bearer(name) | {"x-request-id": request_id}


def metadata(request_id, name="shop"):
    return tuple(headers(request_id, name).items())


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("access") / "log"


@pytest.fixture(scope="module")
def server(serve_module, log):
    keys = write_keys(log.with_name("keys"), shop="infer,read * name=the-shop", other="read *")
    flags = [f"--access-log={log}", f"--api-keys={keys}"]
    server = serve_module(models.versioned(), repeat.model(), flags=flags)
    yield server
    server.stop()
    assert "sesame" not in log.read_text()


def test_http(server, log):
    body = wire.encode(BODY | {"id": 'a "b"\n{'})
    reply = server.post("/v2/models/versioned/infer?token=sesame", body, headers("h-1"))
    assert reply.headers["x-request-id"] == "h-1"
    (line,) = lines(log, "h-1")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", line.pop("time"))
    assert re.fullmatch(r"127\.0\.0\.1:\d+", line.pop("peer"))
    assert 0 <= line.pop("duration_us") < PATIENCE_S * 1e6
    assert line == {
        "access": 1,
        "request_id": "h-1",
        "protocol": "http",
        "method": "POST",
        "path": "/v2/models/versioned/infer",
        "key": "the-shop",
        "model": "versioned",
        "version": "3",
        "id": 'a "b"\n{',
        "status": 200,
        "bytes_in": len(body),
        "bytes_out": len(reply.body),
    }


@pytest.mark.parametrize(
    ("model", "name", "status", "logged_key"),
    [("absent", "shop", 404, "the-shop"), ("a", "other", 403, "line 3"), ("b", "no", 401, None)],
)
def test_http_refusals(server, log, model, name, status, logged_key):
    reply = server.infer(f"{model}/versions/2", BODY, headers(model, name))
    (line,) = lines(log, reply.headers["x-request-id"])
    assert has(line, status=status, model=model, version="2", key=logged_key, error=reply.error)


def test_a_broken_head_is_logged(server, log):
    reply = wire.exchange(server.http_port, b"GET /x HTTP/1.1\r\nno colon\r\n\r\n")
    (line,) = lines(log, re.search(rb"x-request-id: (\w+)", reply)[1].decode())
    assert has(line, status=400, path="/x")


def test_long_text_is_cut_between_characters(server, log):
    server.get(f"/v2/models/{'%C3%A9' * 500}", headers("long"))
    assert has(lines(log, "long")[0], model="é" * 127)


def test_an_unfit_id_is_replaced(server, log):
    ids = ["", "x" * 129, 'a"b', "a b", "<b>", "é"]
    made = {server.get("/v2", headers(id)).headers["x-request-id"] for id in ids}
    assert len(made) == len(ids)
    for id in made:
        assert MADE_UP.fullmatch(id)
        lines(log, id)
    assert server.get("/v2", headers("x" * 128)).headers["x-request-id"] == "x" * 128


def test_a_stream_of_events_has_one_line(server, log):
    body = {"IN": [1, 2], "DELAY": [0, 0], "WAIT": 0}
    reply = server.post("/v2/models/repeat/generate_stream", body, headers("events"))
    assert (reply.body.count(b"data: "), reply.headers["x-request-id"]) == (2, "events")
    assert has(lines(log, "events")[0], status=200, model="repeat", bytes_out=len(reply.body))


def test_grpc(server, log):
    request = message(id="mine")
    response, call = server.stub.ModelInfer.with_call(request, metadata=metadata("g-1"))
    assert ("x-request-id", "g-1") in call.initial_metadata()
    (line,) = lines(log, "g-1")
    assert has(line, protocol="grpc", path="/inference.GRPCInferenceService/ModelInfer", status=0)
    assert has(line, key="the-shop", model="versioned", version="3", id="mine")
    assert line["bytes_in"] == request.ByteSize()
    assert line["bytes_out"] >= response.ByteSize()

    with pytest.raises(grpc.RpcError) as failure:
        server.stub.ModelInfer(message("absent", id="x"), metadata=tuple(bearer("shop").items()))
    made = dict(failure.value.trailing_metadata())["x-request-id"]
    assert MADE_UP.fullmatch(made)
    assert has(lines(log, made)[0], status=5, model="absent", id="x", error=failure.value.details())

    server.grpc.get_model_config("versioned", "3", headers("g-2"))
    assert has(lines(log, "g-2")[0], status=0, model="versioned", version="3")


def test_each_message_of_a_stream(server, log):
    requests = [message(id="a"), message("absent", id="b"), repeat.message([1, 2], request_id="c")]
    with rpc.Stream(server, metadata("s-1")) as stream:
        for request in requests[:2]:
            stream.send(request)
        for _ in range(2):  # a decoupled model's responses would not wait for these
            stream.receive()
        stream.send(requests[2])
        assert len(stream.finish()) == 2
    *each, whole = lines(log, "s-1", 4)
    assert [
        (line["stream_message"], line["id"], line["model"], line["status"]) for line in each
    ] == [
        (1, "a", "versioned", 0),
        (2, "b", "absent", 5),
        (3, "c", "repeat", 0),
    ]
    assert [line["bytes_in"] for line in each] == [request.ByteSize() for request in requests]
    assert has(whole, status=0, stream_message=None, model=None, key="the-shop")
    for size in ("bytes_in", "bytes_out"):
        assert whole[size] == sum(line[size] for line in each)


def test_triton_1(server, log):
    header = 'id: 5 batch_size: 1 input { name: "INPUT0" } output { name: "OUTPUT0" }'
    for model, status in (("versioned", 200), ("absent", 400)):
        v1.infer(server, model, header, bytes(4), headers=headers(f"v1-{model}"))
        (line,) = lines(log, f"v1-{model}")
        assert has(line, model=model, status=status, bytes_in=4)
        assert line.get("id") == "5" if status == 200 else "absent" in line["error"]

    good, bad = (v1.request(name, {"INPUT0": bytes(4)}, []) for name in ("versioned", "absent"))
    v1.call(server, "Infer", bad, metadata("v1-unary"))
    (failed,) = lines(log, "v1-unary")
    assert failed["status"] != 0
    assert "absent" in failed["error"]
    assert len(list(v1.stream(server, [good, bad], metadata("v1-stream")))) == 2
    statuses = [line["status"] for line in lines(log, "v1-stream", 3)]
    assert statuses == [0, failed["status"], 0]


def test_callers_that_leave(serve, gate, tmp_path):
    log = tmp_path / "log"
    server = serve(gate.model("held"), flags=[f"--access-log={log}"])
    connection = gate.send(server, "held", "first")
    gate.next()
    request = rpc.request("held", wire.tensor("INPUT0", "INT32", [1, 1], {"int_contents": [7]}))
    unary = server.stub.ModelInfer.future(request, metadata=metadata("unary"))
    with rpc.Stream(server, metadata("stream")) as stream:
        stream.send(request)
        server.wait_for_pending("held", 2)
    unary.cancel()
    connection.close()
    assert [line["status"] for line in lines(log, "unary") + lines(log, "stream", 2)] == [1, 1, 1]
    wait_until(lambda: any(has(line, id="first", status=499) for line in read(log)), "its line")


def test_rotation_and_exit_lose_no_line(serve, tmp_path):
    log, old = tmp_path / "logs" / "log", tmp_path / "old"
    log.parent.mkdir()
    server = serve(models.copier(), flags=[f"--access-log={log}"])
    server.get("/1")
    log.parent.rename(old)
    assert "keeping the old access log" in hang_up(server)
    server.get("/2")
    wait_until(lambda: len(read(old / "log")) == 2, "the lines")
    log.parent.mkdir()
    assert "failed" not in hang_up(server)
    server.get("/3")
    server.stop()
    paths = [[line["path"] for line in read(file)] for file in (old / "log", log)]
    assert paths == [["/1", "/2"], ["/3"]]


def test_an_exit_that_runs_out_of_time_still_writes(serve, gate):
    flags = ["--access-log=-", "--log-format=json", "--exit-timeout-secs=0"]
    server = serve(gate.model("held"), flags=flags)
    gate.send(server, "held", "stuck")
    gate.next()
    server.get("/last")
    server.process.send_signal(signal.SIGTERM)
    entries = [json.loads(line) for line in server.wait().log.splitlines()]
    assert [entry["path"] for entry in entries if "access" in entry] == ["/last"]
    assert "Exit timeout expired" in entries[-1]["message"]


def test_a_reader_that_stops_holds_up_nothing(serve, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    ended = serve.failing(models.copier(), flags=[f"--access-log={pipe}"])
    assert "a pipe that nothing reads" in ended.last_line

    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        server = serve(models.copier(), flags=[f"--access-log={pipe}", "--http-thread-count=1"])
        request = b"GET /v2/models/%s HTTP/1.1\r\nHost: x\r\n" % (b"%01" * 255)
        batch = b"".join([request + b"\r\n"] * 99 + [request + b"Connection: close\r\n\r\n"])
        sent = 0
        while "faster than they could be written" not in server.log:
            assert sent < 20_000
            assert wire.exchange(server.http_port, batch).count(b"HTTP/1.1 40") == 100
            sent += 100
        assert server.metric(LOST) > 0
        server.process.send_signal(signal.SIGTERM)
        ended = server.wait()
        written = [json.loads(line) for line in reader.read().splitlines()]
    lost = int(re.search(r"has lost (\d+) lines in all", ended.log)[1])
    assert (ended.status, len(written) + lost) == (0, sent + 1)


def test_a_full_disk_is_reported(serve):
    server = serve(models.copier(), flags=["--access-log=/dev/full"])
    assert server.get("/v2").status == 200
    server.wait_for_log("losing lines, 1 so far: No space left on device")


def test_without_the_flag_there_is_no_id(serve):
    assert "x-request-id" not in serve(models.copier()).get("/v2", headers("mine")).headers
