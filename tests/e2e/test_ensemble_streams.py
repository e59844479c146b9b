"""Ensembles with decoupled members."""

import pytest

from harness import models, repeat, rpc
from harness.ensembles import copy, ensemble, step
from harness.models import Tensor, node

INPUTS = [Tensor("IN", "INT32", (-1,)), Tensor("DELAY", "UINT32", (-1,), "optional: true")]
SOURCE = step("repeat", "IN=IN DELAY=DELAY", "OUT=value")


def streaming(name, *steps, **options):
    return ensemble(
        name, INPUTS, [Tensor("OUT", "INT32", (1,))], *steps, max_batch_size=0, **options
    )


@pytest.fixture(scope="module")
def server(serve_module):
    one = [Tensor("INPUT0", "INT32", (1,))], [Tensor("OUTPUT0", "INT32", (1,))]
    doubling = copy("double", "value", "OUT")
    return serve_module(
        repeat.model(),
        repeat.model("again"),
        models.onnx_model("double", [node("Add", "INPUT0 INPUT0", "OUTPUT0")], *one),
        models.identity("INT32", (1,), "racing", config="instance_group { count: 4 }"),
        models.add_sub(dims=(1,), max_batch_size=0),
        streaming("bare", step("repeat", "IN=IN DELAY=DELAY", "OUT=OUT")),
        streaming("doubled", SOURCE, doubling),
        streaming("limited", SOURCE, doubling, max_inflight_requests=1),
        streaming("nested", step("doubled", "IN=IN DELAY=DELAY", "OUT=value"), doubling),
        streaming("two_sources", SOURCE, step("again", "IN=value", "OUT=OUT")),
        streaming("itself", SOURCE, step("repeat", "IN=value", "OUT=OUT"), max_inflight_requests=1),
        streaming(
            "joined",
            SOURCE,
            copy("racing", "value", "l"),
            copy("double", "value", "r"),
            step("add_sub", "INPUT0=l INPUT1=r", "OUTPUT0=OUT"),
        ),
    )


def is_final(reply):
    return reply.infer_response.parameters["triton_final_response"].bool_param


def stream(server, model, values, **parameters):
    """Every reply, of which the last and no other is final."""
    message = repeat.message(
        values, model=model, triton_enable_empty_final_response=True, **parameters
    )
    with rpc.Stream(server) as call:
        call.send(message)
        replies = call.finish()
    if not replies[-1].error_message:
        assert [is_final(reply) for reply in replies] == [False] * (len(replies) - 1) + [True]
    return replies


def values_of(replies):
    return [value for reply in replies if (value := repeat.value(reply)) is not None]


@pytest.mark.parametrize("count", [0, 1, 200])
@pytest.mark.parametrize(
    ("model", "factor"), [("bare", 1), ("doubled", 2), ("limited", 2), ("nested", 4), ("itself", 1)]
)
def test_later_steps_run_once_for_each_response(server, model, factor, count):
    replies = stream(server, model, list(range(count)))
    assert values_of(replies) == [factor * value for value in range(count)]


def test_the_final_flag_on_a_members_last_response(server):
    assert values_of(stream(server, "doubled", [1, 2], final_with_last=True)) == [2, 4]


def test_a_stream_of_streams(server):
    assert sorted(values_of(stream(server, "two_sources", [3, 4, 5]))) == [3, 4, 5]


def test_branches_join_by_the_response_that_they_came_from(server):
    replies = stream(server, "joined", list(range(500)))
    assert values_of(replies) == [3 * value for value in range(500)]


@pytest.mark.parametrize("go_on", [False, True])
def test_an_error_ends_the_stream(server, go_on):
    *replies, last = stream(server, "bare", [7, 8, 9, 10], fail_at=2, go_on=go_on)
    assert values_of(replies) == [7, 8]
    assert last.error_message == (
        "in ensemble 'bare', repeat was told to fail (step 0, model 'repeat')"
    )


@pytest.mark.parametrize("model", ["doubled", "limited", "nested"])
def test_responses_flow_until_the_caller_cancels(server, model):
    with rpc.Stream(server) as call:
        call.send(repeat.message([0, 1], [0, repeat.FOREVER_MS], model=model, request_id=model))
        assert repeat.value(call.receive()) == 0
    assert repeat.wait_for_cancel(server, model) == 1


def test_a_decoupled_member_makes_the_ensemble_decoupled(server):
    for model in ("doubled", "nested"):
        config = server.get(f"/v2/models/{model}/config").json()
        assert config["model_transaction_policy"] == {"decoupled": True}
    _, message = rpc.failure(server.stub.ModelInfer, repeat.message([1], model="doubled"))
    assert "decoupled" in message


def test_max_inflight_requests_holds_back_the_source(serve, gate):
    steps = SOURCE, copy("slow", "value", "OUT")
    members = repeat.model(), gate.model("slow", max_batch_size=0, instances=2)
    server = serve(*members, streaming("held", *steps, max_inflight_requests=1))
    with rpc.Stream(server) as call:
        call.send(repeat.message(list(range(1000)), model="held", request_id="r"))
        gate.next().answer()
        assert repeat.value(call.receive()) == 0
        gate.next()
        assert server.metric("nv_inference_pending_request_count", model="slow") == 0
    assert repeat.wait_for_cancel(server, "r") < 20


def test_answers_keep_the_order_of_their_source(serve, gate):
    members = repeat.model(), gate.model("slow", max_batch_size=0, instances=3)
    server = serve(*members, streaming("held", SOURCE, copy("slow", "value", "OUT")))
    with rpc.Stream(server) as call:
        call.send(repeat.message([5, 6, 7], model="held"))
        for execution in reversed([gate.next() for _ in range(3)]):
            execution.answer()
        assert values_of(call.finish()) == [5, 6, 7]


def test_an_error_downstream_stops_the_source(serve, gate):
    members = repeat.model(), gate.model("slow", max_batch_size=0)
    server = serve(*members, streaming("held", SOURCE, copy("slow", "value", "OUT")))
    with rpc.Stream(server) as call:
        call.send(repeat.message([0, 1], [0, repeat.FOREVER_MS], model="held", request_id="r"))
        gate.next().fail()
        assert call.receive().error_message.endswith("(step 1, model 'slow')")
        assert repeat.wait_for_cancel(server, "r") == 1
