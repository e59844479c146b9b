"""Decoupled models and gRPC streams: what is sent, in which order, and at whose pace."""

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import service_pb2

from harness import environment, models, repeat, rpc, wire
from harness.http2 import Connection, framed
from harness.repeat import FOREVER_MS
from harness.waiting import PATIENCE_S, wait_until

MIB = 2**20
EMPTY_FINAL = {"triton_enable_empty_final_response": True}
ERRORS_END_IT = [("triton_grpc_error", "true")]


def served():
    return [repeat.model(), repeat.model("single", decoupled=False)]


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*served(), repeat.model("wide", width=MIB // 4))


def converse(server, *messages, metadata=()):
    return list(server.stub.ModelStreamInfer(iter(messages), PATIENCE_S, metadata))


def summary(reply):
    """A reply's value or error, and whether it is marked as final."""
    final = reply.infer_response.parameters["triton_final_response"].bool_param
    return reply.error_message or repeat.value(reply), final


FAILURE = "repeat was told to fail"
SHAPES = {
    "many": ([4, 5], {}, [(4, False), (5, False)]),
    "many, then the flag": ([4, 5], EMPTY_FINAL, [(4, False), (5, False), (None, True)]),
    "flag on the last": ([4, 5], EMPTY_FINAL | {"final_with_last": True}, [(4, False), (5, True)]),
    "none": ([], {}, []),
    "only the flag": ([], EMPTY_FINAL, [(None, True)]),
    "a final error": ([4, 5, 6], {"fail_at": 1}, [(4, False), (FAILURE, True)]),
    "an error on the way": (
        [4, 5, 6],
        {"fail_at": 1, "go_on": True},
        [(4, False), (FAILURE, False), (6, False)],
    ),
}


@pytest.mark.parametrize("case", SHAPES)
def test_what_a_decoupled_model_sends_arrives(server, case):
    values, options, expected = SHAPES[case]
    replies = converse(server, repeat.message(values, request_id="mine", **options))
    assert [summary(reply) for reply in replies] == expected
    assert all(reply.infer_response.id == "mine" for reply in replies)


def test_replies_are_tritons(server, serve):
    model = repeat.model()
    library = "libtriton_repeat.so"  # Triton cannot load one that was built with a sanitizer.
    model.files[library] = environment.PLAIN_BUILD / "test-backends" / "repeat" / library
    triton = serve(model, program="triton")
    for values, options, _ in SHAPES.values():
        message = repeat.message(values, request_id="mine", **options)
        if not values:  # Triton wants an entry also for an input with no elements.
            message.inputs[0].ClearField("contents")
            message.raw_input_contents.append(b"")
        theirs, ours = (converse(each, message) for each in (triton, server))
        assert [MessageToDict(reply) for reply in ours] == [MessageToDict(it) for it in theirs]

    unary = repeat.message([1])
    theirs, ours = (rpc.failure(each.stub.ModelInfer, unary) for each in (triton, server))
    assert ours[0] == theirs[0]
    assert ours[1].startswith(theirs[1])
    body = {"inputs": [wire.tensor("IN", "INT32", [1], [1])]}
    theirs, ours = (each.infer("repeat", body) for each in (triton, server))
    assert ours.status == theirs.status
    assert ours.error.startswith(theirs.json()["error"])


def test_many_requests_each_keep_their_own_order(server):
    values = list(range(200))
    replies = converse(server, *(repeat.message(values, request_id=str(i)) for i in range(20)))
    received = {}
    for reply in replies:
        received.setdefault(reply.infer_response.id, []).append(repeat.value(reply))
    assert received == {str(i): values for i in range(20)}


def test_decoupled_and_ordinary_replies_do_not_wait_for_each_other(server):
    with rpc.Stream(server) as stream:
        stream.send(repeat.message([1], [FOREVER_MS]))
        stream.send(repeat.message([2], model="single"))
        assert summary(stream.receive()) == (2, True)
        stream.send(repeat.message([3], [FOREVER_MS], model="single"))
        stream.send(repeat.message([4], model="single"))
        stream.send(repeat.message([5]))
        assert summary(stream.receive()) == (5, False)


def test_parameters_belong_to_one_request(server):
    messages = [repeat.message([i], model="single") for i in range(3)]
    messages[1] = repeat.message([1], model="single", fail_at=0)
    assert [summary(reply)[0] for reply in converse(server, *messages)] == [0, FAILURE, 2]
    replies = converse(server, repeat.message([], **EMPTY_FINAL), repeat.message([]))
    assert len(replies) == 1


def test_an_ordinary_model_must_respond_once(server):
    replies = converse(server, *(repeat.message([7] * n, model="single") for n in (0, 1, 2)))
    assert "expected a single response, got 0" in replies[0].error_message
    assert summary(replies[1]) == (7, True)
    assert "expected a single response, got 2" in replies[2].error_message


# Cancellation


def test_cancelling_a_stream_reaches_all_its_requests(server):
    with rpc.Stream(server) as stream:
        for name in ("first", "second"):
            stream.send(repeat.message([1, 2], [0, FOREVER_MS], request_id=name))
            assert repeat.value(stream.receive()) == 1
    assert [repeat.wait_for_cancel(server, name) for name in ("first", "second")] == [1, 1]


def test_an_error_that_ends_the_stream_cancels_the_rest(server):
    with rpc.Stream(server, ERRORS_END_IT) as stream:
        stream.send(repeat.message([1, 2], [0, FOREVER_MS], request_id="bystander"))
        stream.receive()
        stream.send(repeat.message([1], model="absent"))
        assert "'absent' is not found" in stream.receive().error_message
        stream.send(repeat.message([7, 8, 9], fail_at=1, go_on=True))
        assert repeat.value(stream.receive()) == 7
        with pytest.raises(grpc.RpcError, match=FAILURE):
            stream.receive()
        assert stream.call.code() == grpc.StatusCode.INTERNAL
        assert repeat.wait_for_cancel(server, "bystander") == 1


@pytest.mark.parametrize("way", ["http", "unary", "half-closed stream", "lost connection"])
def test_a_running_request_learns_that_its_caller_has_gone(server, way):
    server.wait_until_idle()  # this model counts an execution after it has responded
    before = server.statistics("single")["execution_count"]
    message = repeat.message([1], [FOREVER_MS], model="single", request_id=way)
    with Connection(server) as bare:
        if way == "http":
            tensors = [wire.tensor("IN", "INT32", [1], [1])]
            tensors.append(wire.tensor("DELAY", "UINT32", [1], [FOREVER_MS]))
            connection = server.connect()
            connection.send("POST", "/v2/models/single/infer", {"id": way, "inputs": tensors})
            leave = connection.close
        elif way == "unary":
            leave = server.stub.ModelInfer.future(message).cancel
        elif way == "half-closed stream":
            leave = server.stub.ModelStreamInfer(iter([message])).cancel
        else:
            bare.start("ModelStreamInfer", framed(message))
            leave = bare.socket.close
        server.wait_for_statistics("single", lambda now: now["execution_count"] > before)
        leave()
        assert repeat.wait_for_cancel(server, way) == 0


# Slow readers


def values_of(call):
    parse = service_pb2.ModelStreamInferResponse.FromString
    return [repeat.value(parse(data)) for _, data in call.messages]


def take(connection, call, size):
    """Lets the server send that many bytes more, and waits for them."""
    goal = len(call.body) + size
    connection.h2.increment_flow_control_window(size, call.id)
    connection.flush()
    connection.wait(lambda: len(call.body) >= goal or call.ended)


def test_a_model_keeps_to_its_readers_pace(server):
    with Connection(server, window=0) as connection:
        message = repeat.message(list(range(900)), model="wide", request_id="paced")
        call = connection.start("ModelStreamInfer", framed(message))
        for _ in range(40):
            take(connection, call, MIB // 2)
    # What was read, the 16 MiB that may wait, the 8 MiB on their way, and a few at the edges.
    assert repeat.wait_for_cancel(server, "paced") <= 20 + 16 + 8 + 4


def test_a_reader_that_holds_a_model_back_misses_nothing_and_delays_no_other(server):
    values = list(range(48))
    with Connection(server, window=0) as connection:
        call = connection.start("ModelStreamInfer", framed(repeat.message(values, model="wide")))
        take(connection, call, MIB)
        assert len(converse(server, repeat.message([1, 2], model="wide"))) == 2
        take(connection, call, 2**29)
    assert call.code == grpc.StatusCode.OK
    assert values_of(call) == values


def test_a_model_waits_for_the_compressor_and_its_reader_is_not_blamed(serve):
    flags = ["--grpc-infer-response-compression-level=medium", "--stream-patience-ms=1"]
    flags += [f"--max-body-memory={32 * MIB}", f"--max-stream-backlog={4 * MIB}"]
    server, values = serve(repeat.model(width=MIB // 4), flags=flags), list(range(64))
    replies = server.stub.ModelStreamInfer(iter([repeat.message(values)]), timeout=PATIENCE_S)
    assert [repeat.value(reply) for reply in replies] == values


def test_unread_responses_count_against_the_budget_for_bodies(serve):
    server = serve(repeat.model(width=MIB // 4), flags=[f"--max-body-memory={8 * MIB}"])
    size = 7 * MIB - MIB // 8  # a response counts in full until its last bytes are read
    body, headers = wire.binary_body({"inputs": [wire.tensor("A", "UINT8", [1], bytes(size))]})

    def wait_for_refund():
        wait_until(lambda: server.infer("absent", body, headers).status == 404, "a free budget")

    with Connection(server, window=0) as connection:
        within = connection.open("ModelStreamInfer")
        connection.send(within, framed(repeat.message([1] * 6)))
        for _ in range(24):
            take(connection, within, MIB // 4)
        wait_for_refund()

        beyond = connection.start("ModelStreamInfer", framed(repeat.message([1] * 500)))
        assert connection.finished(beyond).code == grpc.StatusCode.UNAVAILABLE
        assert "bytes of responses unread" in beyond.details
        assert f"the limit of {8 * MIB} bytes" in beyond.details
        assert repeat.wait_for_cancel(server) < 500
        wait_for_refund()


@pytest.mark.slow
def test_a_reader_that_trickles_holds_the_model_for_a_while_and_is_ended_at_last(serve):
    server = serve(repeat.model(width=MIB), flags=[f"--max-body-memory={2**31}"])
    with Connection(server, window=0) as connection:
        call = connection.start("ModelStreamInfer", framed(repeat.message([1] * 2000)))

        def has_ended():
            if not call.ended:
                take(connection, call, 1)
            return call.ended

        wait_until(has_ended, "the stream to end")
        assert call.code == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert 256 <= repeat.wait_for_cancel(server) <= 256 + 8


# Models that come and go


def control(server, action, model):
    assert server.post(f"/v2/repository/models/{model}/{action}").status == 200


def wait_for_unload(server, model):
    def is_unloaded():
        index = server.post("/v2/repository/index").json()
        return [entry.get("reason") for entry in index if entry["name"] == model] == ["unloaded"]

    wait_until(is_unloaded, f"{model} to be unloaded")


def test_an_open_stream_follows_reloads_and_unloads(serve, tmp_path):
    folder = models.repository(tmp_path / "models", repeat.model())
    flags = [f"--model-repository={folder}", "--model-control-mode=explicit", "--load-model=*"]
    server = serve(flags=flags)
    with rpc.Stream(server) as stream:
        stream.send(repeat.message([1]))
        assert summary(stream.receive()) == (1, False)
        (folder / "repeat" / "config.pbtxt").write_text(repeat.model(decoupled=False).config)
        control(server, "load", "repeat")
        stream.send(repeat.message([2]))
        assert summary(stream.receive()) == (2, True)
        control(server, "unload", "repeat")
        wait_for_unload(server, "repeat")
        stream.send(repeat.message([3]))
        assert "unknown model" in stream.receive().error_message


def test_a_reply_that_is_not_read_keeps_no_model_loaded(serve):
    flags = ["--model-control-mode=explicit", "--load-model=*"]
    server = serve(repeat.model(width=4 * MIB, decoupled=False), flags=flags)
    expected = (7).to_bytes(4, "little") * (4 * MIB)
    over_http = server.connect()
    tensors = [wire.tensor("IN", "INT32", [1], [7])]
    body = {"inputs": tensors, "parameters": {"binary_data_output": True}}
    over_http.send("POST", "/v2/models/repeat/infer", body)
    with Connection(server, window=0) as connection:
        call = connection.start("ModelInfer", framed(repeat.message([7])))
        server.wait_for_statistics("repeat", lambda now: now["execution_count"] == 2)
        control(server, "unload", "repeat")
        wait_for_unload(server, "repeat")
        take(connection, call, 2**29)
    response = service_pb2.ModelInferResponse.FromString(call.messages[0][1])
    assert rpc.outputs(response)["OUT"] == expected
    assert over_http.receive().outputs()["OUT"] == expected
