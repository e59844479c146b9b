"""Latency goals and deadlines. Waiting only ever makes these requests later, so a slow machine
cannot change an outcome. tests/unit/sched/triage_test.c has the behaviour under steady load."""

import time

import grpc
import pytest

from harness import models, rpc, wire

HOUR_US = 3_600_000_000
RUN_S = 0.3


def goal(milliseconds):
    return (
        f'parameters {{ key: "whelk.latency_goal_ms" value {{ string_value: "{milliseconds}" }} }}'
    )


def teach(line, is_for_deadline=False):
    """Shows the server that a run takes at least RUN_S, and starts another. A deadline needs steady
    times, so a run that the machine held up takes more lessons to outweigh."""
    lessons = 3 if is_for_deadline else 1
    while lessons:
        start = time.monotonic()
        execution = line.run("lesson")
        time.sleep(RUN_S)
        execution.answer()
        line.expect_answer("lesson")
        line.server.wait_until_idle()  # the run's time ends when execute returns, after the reply
        was_held_up = time.monotonic() - start > 1.9 * RUN_S
        lessons = 8 if is_for_deadline and was_held_up else lessons - 1
    line.occupy()


def test_what_cannot_meet_the_goal_is_refused_at_once(held):
    line = held(goal(250))
    teach(line)
    line.send("late")
    reply = line.reply("late")
    assert reply.status == 503
    assert "'held' is overloaded" in reply.error
    assert "250.00 ms of the whelk.latency_goal_ms parameter; it would take about" in reply.error
    code, _ = rpc.failure(line.server.stub.ModelInfer, line.message("late"))
    assert code == grpc.StatusCode.UNAVAILABLE
    assert line.server.metric("nv_inference_request_failure", model="held", reason="REJECTED") == 2
    assert line.drain() == []


def test_a_deadline_refuses_only_the_request_that_has_it(held):
    line = held("dynamic_batching {}")
    teach(line, is_for_deadline=True)
    line.queue("none")
    line.queue("far", **{"whelk.deadline_us": HOUR_US})
    line.send("near", **{"whelk.deadline_us": 250_000})
    reply = line.reply("near")
    assert reply.status == 503
    assert reply.error.startswith("Deadline Exceeded: model 'held' is too busy")
    assert line.drain() == [["none", "far"]]


def test_a_grpc_deadline_is_answered_before_it_passes(held):
    line = held()
    teach(line, is_for_deadline=True)
    for index in range(40):
        line.queue(f"ahead{index}")
    with pytest.raises(grpc.RpcError) as refusal:
        line.server.stub.ModelInfer(line.message("late"), timeout=10)
    assert refusal.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "it would take about" in refusal.value.details()


def test_a_request_hears_when_its_goal_passes_behind_a_stuck_instance(held):
    line = held(goal(200))
    line.occupy()  # a first run, of which nothing is known
    start = time.monotonic()
    line.send("late")
    assert line.reply("late").status == 503
    assert time.monotonic() - start >= 0.2
    assert line.drain() == []


def test_a_queue_delay_does_not_use_up_a_deadline(held):
    line = held(f"dynamic_batching {{ max_queue_delay_microseconds: {HOUR_US} }}")
    line.run("a", **{"whelk.deadline_us": 1_500_000}).answer()
    line.expect_answer("a")


def test_an_ensemble_s_goal_reaches_its_steps(serve, gate):
    config = f"""platform: "ensemble" max_batch_size: 8 {goal(200)}
        input {{ name: "INPUT0" data_type: TYPE_INT32 dims: -1 }}
        output {{ name: "OUTPUT0" data_type: TYPE_INT32 dims: -1 }}
        ensemble_scheduling {{ step {{ model_name: "held" model_version: -1
            input_map {{ key: "INPUT0" value: "INPUT0" }}
            output_map {{ key: "OUTPUT0" value: "OUTPUT0" }} }} }}"""
    server = serve(gate.model("held"), models.Model("outer", config, {"1/.keep": b""}))
    first = gate.send(server, "held", "a")
    execution = gate.next()
    reply = gate.send(server, "outer", "b").receive()
    assert reply.status == 503
    assert reply.error.startswith("in ensemble 'outer', Model 'held' is overloaded")
    execution.answer()
    assert first.receive().status == 200


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan", "1e99", ""])
def test_a_goal_must_be_a_time(serve, gate, text):
    log = serve.failing(gate.model("held", goal(text))).log
    assert f"latency_goal_ms: expected milliseconds from 0.01 to 86400000, got '{text}'" in log


def test_a_goal_that_cannot_apply_is_reported(serve, gate):
    decoupled = "model_transaction_policy { decoupled: true }"
    server = serve(
        gate.model("a", goal(5) + decoupled), gate.model("b", goal(5) + "sequence_batching {}")
    )
    for reason in ("a decoupled model", "a sequence must"):
        assert f"whelk.latency_goal_ms has no effect: {reason}" in server.log


def test_a_deadline_must_be_a_count(held):
    tensor = wire.tensor("INPUT0", "INT32", [1, 1], [1])
    reply = held().server.infer(
        "held", {"inputs": [tensor], "parameters": {"whelk.deadline_us": -1}}
    )
    assert reply.status == 400
    assert "'whelk.deadline_us': expected an unsigned integer, in microseconds" in reply.error


def test_the_latency_histograms_count_each_success(held):
    line = held()
    teach(line)
    line.release()

    def bucket(name, bound):
        return line.server.metric(f"whelk_{name}_duration_seconds_bucket", model="held", le=bound)

    assert bucket("request", "+Inf") == bucket("queue", "+Inf") == 2
    assert bucket("request", "0.16384") <= 1
    assert line.server.metric("whelk_request_duration_seconds_sum", model="held") >= RUN_S
