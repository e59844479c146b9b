"""Ensembles with members that keep sequences."""

import pytest

from harness import repeat, rpc
from harness.ensembles import copy, ensemble, step
from harness.line import Line
from harness.models import Tensor
from harness.sequences import batching, marks, summer
from harness.waiting import wait_until

INPUT = [Tensor("INPUT0", "INT32", (-1,))]
SUM = [Tensor("y", "INT32", (1,))]
SUMMING = step("sum", "x=INPUT0", "y=y")


@pytest.fixture(scope="module")
def limited(serve_module):
    nesting = step("inner", "INPUT0=INPUT0", "y=y")
    options = {"max_batch_size": 1, "max_inflight_requests": 1}
    return serve_module(
        summer("sum", max_batch_size=1),
        ensemble("flat", INPUT, SUM, SUMMING, **options),
        ensemble("inner", INPUT, SUM, SUMMING, max_batch_size=1),
        ensemble("nested", INPUT, SUM, nesting, **options),
    )


@pytest.mark.parametrize("model", ["flat", "nested"])
def test_a_sequence_in_the_backlog_does_not_keep_out_the_one_with_the_slot(limited, model):
    with rpc.Stream(limited) as stream:
        stream.send(Line.message("a1", model, **marks(1, "start")))
        assert stream.receive().infer_response.id == "a1"
        stream.send(Line.message("b1", model, **marks(2, "start end")))
        stream.send(Line.message("a2", model, **marks(1, "end")))
        replies = [reply.infer_response for reply in stream.finish()]
    assert [(each.id, rpc.outputs(each)["y"][0]) for each in replies] == [("b1", 7), ("a2", 14)]


@pytest.mark.parametrize(
    ("setting", "parameters"), [("", marks(1, "start end")), ("iterative_sequence: true", {})]
)
def test_a_stop_lets_an_accepted_request_start_its_sequence(serve, gate, setting, parameters):
    steps = copy("first", "INPUT0", "t"), copy("second", "t", "y")
    members = gate.model("first"), gate.model("second", batching(setting))
    server = serve(*members, ensemble("chain", INPUT, SUM, *steps))
    caller = gate.send(server, "chain", "a", **parameters)
    first = gate.next()
    server.process.terminate()
    wait_until(lambda: server.get("/v2/health/ready").status == 400, "the server to begin its stop")
    assert gate.send(server, "chain", "late", **parameters).receive().status == 503
    first.answer()
    gate.next().answer()
    assert caller.receive().outputs() == {"y": [0]}
    assert server.wait().status == 0


def test_a_step_that_keeps_sequences_still_holds_back_its_source(serve, gate):
    steps = step("repeat", "IN=IN", "OUT=t"), copy("slow", "t", "y")
    ends = [Tensor("IN", "INT32", (-1,))], SUM
    server = serve(
        repeat.model(),
        gate.model("slow", batching(), max_batch_size=0),
        ensemble("held", *ends, *steps, max_batch_size=0, max_inflight_requests=2),
    )
    with rpc.Stream(server) as call:
        values = list(range(1000))
        call.send(repeat.message(values, model="held", request_id="r", **marks(1, "start")))
        for value in range(5):
            gate.next().answer()
            assert repeat.value(call.receive(), "y") == value
        gate.next()
    assert repeat.wait_for_cancel(server, "r") < 20
