"""When and where the requests of sequences run: slots, the backlog, timeouts and cancellation."""

import queue

import grpc
import numpy as np
import pytest
import tritonclient.grpc

from harness import environment
from harness.ensembles import copy, ensemble
from harness.line import Line
from harness.models import Model, Tensor, config_text
from harness.sequences import HOUR_US, NO_START, batching, control, marks, state
from harness.waiting import PATIENCE_S

OLDEST = "oldest { max_candidate_sequences: %d %s }"
BOTH = pytest.mark.parametrize("strategy", ["", OLDEST % (1, "")], ids=["direct", "oldest"])


def run(line, name, sequence, flags="", **options):
    return line.run(name, **marks(sequence, flags), **options)


def done(line, name, sequence, flags="", **options):
    """Runs a request by itself, to its end. Returns the name of its instance."""
    execution = run(line, name, sequence, flags, **options)
    execution.answer()
    line.expect_answer(name)
    return execution.instance


def wait(line, name, sequence, flags="", **options):
    line.queue(name, **marks(sequence, flags), **options)


def refusal(line, sequence):
    line.send("refused", **marks(sequence))
    return line.reply("refused").error


def call(line, name, sequence, flags=""):
    """Queues a gRPC call, which can be cancelled."""
    before = line.pending
    future = line.server.stub.ModelInfer.future(Line.message(name, **marks(sequence, flags)))
    line.wait_for_pending(before + 1)
    return future


def batch_sizes(line):
    batches = line.server.statistics("held")["batch_stats"]
    return {each["batch_size"]: each["compute_infer"]["count"] for each in batches}


# Direct


def test_sequences_spread_over_the_instances_and_stay_on_them(held, gate):
    line = held(batching(), max_batch_size=2, instances=2)
    homes = {each: done(line, f"start{each}", each, "start") for each in (1, 2, 3, 4)}
    assert homes[1] == homes[3] != homes[2] == homes[4]
    blocked = run(line, "blocked", 1)
    wait(line, "behind", 3, "end")  # though the other instance is idle
    assert done(line, "beside", 4, "end") == homes[4]
    blocked.answer()
    gate.next().answer()
    assert [done(line, f"end{each}", each, "end") for each in (1, 2)] == [homes[1], homes[2]]


def test_a_batch_has_one_request_of_each_sequence_in_the_order_of_their_slots(held):
    line = held(batching(), max_batch_size=3)
    line.occupy(**marks(1, "start"))
    for name, sequence, flags in [
        ("b1", 2, "start"),
        ("b2", 2, "end"),
        ("c1", 3, "start"),
        ("c2", 3, ""),
        ("c3", 3, "end"),
        ("a2", 1, "end"),
        ("d1", 4, "start end"),  # these two are in the backlog
        ("e1", 1, "start end"),
    ]:
        wait(line, name, sequence, flags)
    assert line.drain() == [["a2", "b1", "c1"], ["d1", "b2", "c2"], ["e1", "c3"]]
    assert batch_sizes(line) == {1: 1, 3: 3}


def test_unequal_inputs_take_turns(held):
    line = held(batching(), max_batch_size=4, optional_input=True)
    line.occupy(**marks(1, "start"))
    wait(line, "wide", 2, "start end", shape=(1, 2))
    wait(line, "a2", 1)
    wait(line, "a3", 1, "end")
    wait(line, "more", 3, "start end", optional_input=True)
    wait(line, "like", 4, "start end")
    assert line.drain() == [["wide"], ["a2", "like"], ["more"], ["a3"]]


def test_a_batch_waits_for_its_share_of_the_slots(held, gate):
    direct = f"direct {{ minimum_slot_utilization: 0.5 max_queue_delay_microseconds: {HOUR_US} }}"
    line = held(batching(direct), max_batch_size=4)
    wait(line, "a", 1, "start end")
    assert line.is_unanswered("a")
    line.send("b", **marks(2, "start end"))
    assert gate.next().ids == ["a", "b"]


@pytest.mark.parametrize(
    "strategy",
    [
        "direct { minimum_slot_utilization: 1 max_queue_delay_microseconds: 20000 }",
        OLDEST % (4, "max_queue_delay_microseconds: 20000"),
    ],
)
def test_the_delay_ends(held, strategy):
    line = held(batching(strategy), max_batch_size=4)
    done(line, "alone", 1, "start end")
    assert line.server.statistics("held")["inference_stats"]["queue"]["ns"] >= 20_000_000


def test_the_variables_of_tritons_tests_hold_the_first_batch(serve, gate):
    variables = {"TRITONSERVER_DELAY_SCHEDULER": 2, "TRITONSERVER_BACKLOG_DELAY_SCHEDULER": 1}
    line = Line(serve(gate.model("held", batching(), max_batch_size=2), variables=variables), gate)
    wait(line, "a", 1, "start end")
    wait(line, "b", 2, "start end")
    line.send("c", **marks(3, "start end"))
    for expected in (["a", "b"], ["c"]):
        execution = gate.next()
        assert execution.ids == expected
        execution.answer()


# Oldest


def test_oldest_batches_the_candidates_that_have_waited_longest(held):
    line = held(batching(OLDEST % (3, "preferred_batch_size: 2")), max_batch_size=4)
    line.occupy(**marks(1, "start"))
    for name, sequence, flags in [
        ("c1", 3, "start"),
        ("c2", 3, "end"),
        ("b1", 2, "start end"),
        ("d1", 4, "start end"),  # a fourth candidate would be one too many
        ("a2", 1, "end"),
    ]:
        wait(line, name, sequence, flags)
    assert line.drain() == [["c1", "b1"], ["a2", "c2"], ["d1"]]
    assert batch_sizes(line) == {1: 2, 2: 2}


def test_oldest_waits_for_a_release_and_can_keep_the_order_of_responses(held, gate):
    line = held(batching(OLDEST % (2, "preserve_ordering: true")), max_batch_size=1)
    first = run(line, "a1", 1, "start")
    first.detach()
    run(line, "b1", 2, "start end").answer()
    wait(line, "a2", 1, "end")
    assert line.is_unanswered("b1")
    first.answer()
    gate.next().answer()
    for name in ("a1", "b1", "a2"):
        line.expect_answer(name)


def test_settings_without_effect_are_reported(serve, gate):
    configs = {
        "direct.max_queue_delay_microseconds": "direct { max_queue_delay_microseconds: 5 }",
        "direct.minimum_slot_utilization": "direct { minimum_slot_utilization: 1 }",
        "oldest.max_candidate_sequences": OLDEST % (-1, ""),
        "control_input 'idle'": 'control_input { name: "idle" }',
        "what callers send as input 'INPUT0'": state("INPUT0", "out", "INT32", (1,)),
    }
    log = serve(
        *(gate.model(f"m{i}", batching(each)) for i, each in enumerate(configs.values()))
    ).log
    for i, setting in enumerate(configs):
        assert f"model 'm{i}': {setting} has no effect" in log


# Timeouts


@BOTH
def test_an_idle_sequence_gives_its_slot_to_the_backlog_but_a_slow_one_does_not(
    held, gate, strategy
):
    line = held(batching(strategy, idle_us=1000), max_batch_size=1)
    slow = run(line, "a1", 1, "start")
    wait(line, "b1", 2, "start end")
    assert line.is_unanswered("b1")  # for a hundred times the idle limit
    wait(line, "a2", 1)
    slow.answer()
    for name in ("a2", "b1"):
        execution = gate.next()
        assert execution.ids == [name]
        execution.answer()
    for name in ("a1", "a2", "b1"):
        line.expect_answer(name)
    error = refusal(line, 1)
    assert NO_START in error
    assert "1000 microseconds without a request (max_sequence_idle_microseconds)" in error


@BOTH
def test_a_timeout_applies_in_the_backlog_to_the_whole_sequence(held, strategy):
    line = held(batching(strategy), max_batch_size=1)
    line.occupy(**marks(1, "start"))
    wait(line, "seated", 1, "end", timeout=1)
    wait(line, "b1", 2, "start", timeout=HOUR_US)
    line.send("b2", **marks(2), timeout=1000)
    for name in ("b1", "b2"):
        reply = line.reply(name)
        assert reply.status == 503
        assert reply.error.startswith("timeout of the corresponding sequence has been expired")
    assert NO_START in refusal(line, 2)
    assert line.drain() == [["seated"]]


# Cancellation and failure


@BOTH
def test_a_cancelled_request_ends_its_sequence_and_takes_the_later_ones_along(held, strategy):
    line = held(batching(strategy), max_batch_size=1)
    line.occupy(**marks(1, "start"))
    wait(line, "earlier", 1)
    cancelled, later = call(line, "cancelled", 1), call(line, "later", 1)
    wait(line, "b1", 2, "start")
    in_backlog = call(line, "b2", 2)
    wait(line, "c1", 3, "start end")

    cancelled.cancel()
    assert later.exception().code() == grpc.StatusCode.CANCELLED
    assert "another request of its sequence was cancelled" in later.exception().details()
    in_backlog.cancel()
    assert "Cancelled" in line.reply("b1").error
    assert NO_START in refusal(line, 1)
    assert NO_START in refusal(line, 2)
    assert line.drain() == [["earlier"], ["c1"]]
    assert line.server.metric("nv_inference_request_failure", reason="CANCELED") == 4


def test_a_new_start_outlives_a_cancellation_before_it(held):
    line = held(batching(), max_batch_size=1)
    line.occupy(**marks(1, "start"))
    cancelled = call(line, "cancelled", 1)
    wait(line, "again", 1, "start")
    cancelled.cancel()
    line.wait_for_pending(1)
    wait(line, "end", 1, "end")
    assert line.drain() == [["again"], ["end"]]


def test_a_failed_step_does_not_end_its_sequence(held):
    line = held(batching(), max_batch_size=2)
    done(line, "a1", 1, "start")
    run(line, "b1", 2, "start").refuse()  # beside a filler
    assert "the gate refused this batch" in line.reply("b1").error
    assert line.server.statistics("held")["inference_stats"]["fail"]["count"] == 1
    done(line, "b2", 2, "end")
    done(line, "a2", 1, "end")


# Iterative sequences


# Its random count is far from the end, so the backend reschedules it.
WARM_UP = """ model_warmup { name: "once" batch_size: 2
    inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 1 random_data: true } } }"""


def countdown(name, *lines, iterative=True):
    library = environment.BUILD / "test-backends" / "countdown" / "libtriton_countdown.so"
    config = batching(
        f"iterative_sequence: {int(iterative)}",
        control("START", "START", "int32_false_true: [0, 1]"),
        control("READY", "READY", "int32_false_true: [0, 1]"),
        control("ID", "CORRID", "data_type: TYPE_INT32"),
        state("LEFT", "STILL_LEFT", "INT32", (1,)),
        *lines,
    )
    config += " model_transaction_policy { decoupled: true } instance_group { count: 1 }"
    config += WARM_UP * iterative
    tensors = [Tensor("INPUT0", "INT32", (1,))], [Tensor("OUTPUT0", "INT32", (4,))]
    text = config_text("countdown", 2, *tensors, config)
    return Model(name, text, {"1/.keep": b"", library.name: library})


@pytest.fixture(scope="module")
def iterating(serve_module):
    return serve_module(
        countdown("direct"),
        countdown("oldest", OLDEST % (2, "")),
        countdown("plain", iterative=False),
        countdown("member"),
        ensemble(
            "wrapped",
            [Tensor("INPUT0", "INT32", (1,))],
            [Tensor("OUTPUT0", "INT32", (4,))],
            copy("member", "INPUT0", "OUTPUT0"),
            max_batch_size=2,
        ),
    )


class Count:
    """A request to countdown on a stream of its own. A response is (left, batch, START, id)."""

    def __init__(self, server, model, first, **options):
        self._replies = queue.SimpleQueue()
        self._client = tritonclient.grpc.InferenceServerClient(server.grpc_url)
        self._client.start_stream(lambda result, error: self._replies.put(result or error))
        tensor = tritonclient.grpc.InferInput("INPUT0", [1, 1], "INT32")
        tensor.set_data_from_numpy(np.array([[first]], np.int32))
        self._client.async_stream_infer(model, [tensor], **options)

    def next(self):
        reply = self._replies.get(timeout=PATIENCE_S)
        return str(reply) if isinstance(reply, Exception) else reply.as_numpy("OUTPUT0")[0].tolist()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.stop_stream(cancel_requests=True)
        self._client.close()


@pytest.mark.parametrize("model", ["direct", "oldest"])
def test_a_request_joins_the_batches_of_one_that_is_iterating(iterating, model):
    with Count(iterating, model, -1) as endless:
        *_, endless_id = endless.next()
        with Count(iterating, model, 3) as short:
            responses = [short.next() for _ in range(3)]
        (own_id,) = {each[3] for each in responses}
        assert own_id not in (0, endless_id)
        assert [each[:3] for each in responses] == [[2, 2, 1], [1, 2, 0], [0, 2, 0]]

        # Both slots are held again, so the last one runs only if a cancellation frees one.
        with Count(iterating, model, -1) as other:
            other.next()
        with Count(iterating, model, 1) as last:
            assert last.next()[0] == 0
    iterating.wait_for_metric(2, "nv_inference_request_failure", model=model, reason="CANCELED")
    iterating.wait_for_pending(model, 0)


def test_an_iterative_request_may_bring_its_id_and_ends_its_sequence(iterating):
    with Count(iterating, "oldest", 2, **marks(99, "start")) as count:
        assert [count.next(), count.next()] == [[1, 1, 1, 99], [0, 1, 0, 99]]
    iterating.wait_until_idle()  # the sequence ends with the release, after the last response
    with Count(iterating, "oldest", 2, **marks(99)) as count:
        assert NO_START in count.next()


def test_a_step_outlives_its_release_by_an_iterative_member(iterating):
    with Count(iterating, "wrapped", 2) as count:
        assert [count.next()[0], count.next()[0]] == [1, 0]
    for model in ("member", "wrapped"):
        iterating.wait_for_metric(1, "nv_inference_request_success", model=model)


def test_rescheduling_needs_iterative_sequence(iterating):
    with Count(iterating, "plain", 2, **marks(1, "start end")) as count:
        assert "Set iterative_sequence in the sequence_batching of model 'plain'" in count.next()
