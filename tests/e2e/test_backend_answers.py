"""Whatever a backend does with a request, its caller gets exactly one fitting answer."""

import grpc
import pytest

from harness import rpc, wire
from harness.line import MODEL, Line

DECOUPLED = "model_transaction_policy { decoupled: true }"
SEVEN = {"OUTPUT0": (7).to_bytes(4, "little")}
FAULTS = {
    "fail": ["the gate failed this request"],
    "refuse": ["the gate refused this batch"],
    "answer_short": ["OUTPUT0", "expected 4 bytes, found 3"],
}
PARAMETERS = {"text": 'a "b"\n', "number": -(2**63), "switch": True, "fraction": 0.25}


def is_final(reply):
    return reply.infer_response.parameters["triton_final_response"].bool_param


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_reaches_each_caller_of_the_batch(held, gate, fault):
    line = held("dynamic_batching { max_queue_delay_microseconds: 3600000000 }", max_batch_size=2)
    line.queue("http")
    call = line.server.stub.ModelInfer.future(line.message("grpc"))
    getattr(gate.next(), fault)()

    reply = line.reply("http")
    assert (reply.status, call.exception().code()) == (500, grpc.StatusCode.INTERNAL)
    for words in FAULTS[fault]:
        assert words in reply.error
        assert words in call.exception().details()
    line.run("after", shape=(2, 1)).answer()
    line.expect_answer("after")


def test_an_answer_from_another_thread_after_execute_returned(held):
    line = held()
    first = line.run("first")
    first.detach()
    line.run("second").answer()
    line.expect_answer("second")
    first.answer()
    line.expect_answer("first")


def test_parameters_reach_the_backend_and_come_back_over_http(held):
    line = held()
    line.run("a", priority=1, **PARAMETERS).answer()
    assert line.reply("a").json()["parameters"] == PARAMETERS


def test_parameters_reach_the_backend_and_come_back_over_grpc(held, gate):
    line = held()
    message = line.message("a", **PARAMETERS)
    call = line.server.stub.ModelInfer.future(message)
    gate.next().answer()
    assert call.result().parameters == message.parameters


def test_a_stream_keeps_the_order_of_its_requests_across_models(serve, gate):
    server = serve(gate.model(MODEL), gate.model("other"))
    with rpc.Stream(server) as stream:
        stream.send(Line.message("slow"))
        slow = gate.next()
        stream.send(Line.message("lost", "absent"))
        stream.send(Line.message("quick", "other"))
        gate.next().answer()
        slow.answer()
        replies = stream.finish()
    assert [reply.infer_response.id for reply in replies] == ["slow", "lost", "quick"]
    assert "'absent' is not found" in replies[1].error_message
    for reply in replies[::2]:
        assert (rpc.outputs(reply.infer_response), is_final(reply)) == (SEVEN, True)


def test_a_stream_goes_on_after_an_error(held, gate):
    line = held()
    with rpc.Stream(line.server) as stream:
        stream.send(line.message("bad"))
        gate.next().fail()
        assert "the gate failed this request" in stream.receive().error_message
        stream.send(line.message("good"))
        gate.next().answer()
        assert [rpc.outputs(reply.infer_response) for reply in stream.finish()] == [SEVEN]


def test_a_stream_ends_on_an_error_if_the_client_asks(held, gate):
    line = held()
    with rpc.Stream(line.server, [("triton_grpc_error", "true")]) as stream:
        stream.send(line.message("bad"))
        gate.next().fail()
        with pytest.raises(grpc.RpcError, match="the gate failed this request"):
            stream.receive()
        assert stream.call.code() == grpc.StatusCode.INTERNAL


@pytest.mark.parametrize("empty_final", [False, True])
def test_decoupled_responses_arrive_as_they_are_made(held, gate, empty_final):
    line = held(DECOUPLED)
    with rpc.Stream(line.server) as stream:
        stream.send(line.message("a", triton_enable_empty_final_response=empty_final))
        execution = gate.next()
        execution.detach()
        for _ in range(3):
            execution.respond()
            reply = stream.receive()
            assert (rpc.outputs(reply.infer_response), is_final(reply)) == (SEVEN, False)
        execution.end()
        rest = [(rpc.outputs(each.infer_response), is_final(each)) for each in stream.finish()]
    assert rest == [({}, True)] * empty_final


def test_a_decoupled_model_needs_a_stream(held):
    line = held(DECOUPLED)
    line.send("a")
    reply = line.reply("a")
    assert reply.status == 501
    assert "decoupled" in reply.error
    code, details = rpc.failure(line.server.stub.ModelInfer, line.message("a"))
    assert code == grpc.StatusCode.UNIMPLEMENTED
    assert "decoupled" in details


def test_a_model_that_is_not_decoupled_may_not_end_without_a_response(held):
    line = held()
    line.run("a").end()
    reply = line.reply("a")
    assert reply.status == 500
    assert "response" in reply.error


def test_headers_are_forwarded_by_pattern(held, gate):
    connection = held(flags=["--http-header-forward-pattern=^tenant|timeout"]).server.connect()
    path = f"/v2/models/{MODEL}/infer"
    body = {"inputs": [wire.tensor("INPUT0", "INT32", [1, 1], [7])]}
    connection.send("POST", path, body, {"Tenant-Id": 'se"ven', "Other": "eight"})
    gate.next().answer()
    assert connection.receive().json()["parameters"] == {"Tenant-Id": 'se"ven'}

    reserved = connection.request("POST", path, body, {"timeout": "1"})
    assert reserved.status == 400
    assert "timeout" in reserved.error
