"""Which requests form each batch, and in which order. The gate backend reports and holds each."""

import concurrent.futures
import queue
import select
import time

import numpy as np
import pytest

from harness import models, wire
from harness.line import MODEL, Line

FOREVER_US = 3_600_000_000


def batching(text=""):
    return f"dynamic_batching {{ {text} }}"


def test_default_scheduler_runs_requests_singly_and_in_order(held):
    line = held()
    line.occupy()
    line.queue("a", priority=3)
    line.queue("b", priority=1, timeout=1)
    line.queue("c")
    assert line.drain() == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("config", ["", batching()], ids=["default", "dynamic"])
def test_instances_run_at_once_and_the_first_free_one_goes_on(held, gate, config):
    line = held(config, instances=3)
    running = [line.run(name) for name in "abc"]
    assert len({execution.instance for execution in running}) == 3
    line.queue("d")
    running[1].answer()
    following = gate.next()
    assert (following.instance, following.ids) == (running[1].instance, ["d"])


def test_requests_gather_while_the_instance_is_busy(held):
    line = held(batching(), max_batch_size=4)
    line.occupy()
    for name in "abcdef":
        line.queue(name)
    assert line.drain() == [list("abcd"), list("ef")]


def test_a_request_is_never_split_or_overtaken(held):
    line = held(batching())
    line.occupy()
    for name, rows in {"a": 5, "b": 4, "c": 3, "d": 1, "e": 8}.items():
        line.queue(name, shape=(rows, 1))
    assert line.drain() == [["a"], ["b", "c", "d"], ["e"]]


def test_a_model_without_a_batch_dimension_runs_requests_singly(held):
    line = held(batching(), max_batch_size=0)
    line.occupy(shape=(1,))
    line.queue("a", shape=(2,))
    line.queue("b", shape=(2,))
    assert line.drain() == [["a"], ["b"]]


def test_the_largest_preferred_size_goes_first(held):
    config = batching(f"preferred_batch_size: [2, 4] max_queue_delay_microseconds: {FOREVER_US}")
    line = held(config)
    line.occupy(shape=(2, 1))
    for name in "abcdef":
        line.queue(name)
    assert line.drain() == [list("abcd"), list("ef")]


@pytest.mark.parametrize("sizes", ["preferred_batch_size: 3", ""], ids=["preferred", "full"])
def test_a_batch_waits_for_its_size_and_no_longer(held, gate, sizes):
    config = batching(f"{sizes} max_queue_delay_microseconds: {FOREVER_US}")
    line = held(config, max_batch_size=8 if sizes else 3)
    line.queue("a")
    line.queue("b")
    line.send("c")
    assert gate.next().ids == ["a", "b", "c"]


def test_a_batch_that_cannot_grow_does_not_wait(held, gate):
    line = held(batching(f"max_queue_delay_microseconds: {FOREVER_US}"))
    line.queue("a", shape=(5, 1))
    line.send("b", shape=(4, 1))
    assert gate.next().ids == ["a"]


def test_a_lone_request_goes_after_the_delay(held):
    line = held(batching("max_queue_delay_microseconds: 100000"))
    start = time.monotonic()
    line.run("a")
    assert time.monotonic() - start >= 0.1


def test_a_batch_ends_where_the_shape_changes(held):
    line = held(batching())
    line.occupy()
    for name, width in {"a": 2, "b": 2, "c": 3, "d": 2}.items():
        line.queue(name, shape=(1, width))
    assert line.drain() == [["a", "b"], ["c"], ["d"]]


def test_a_batch_ends_where_the_optional_inputs_change(held):
    line = held(batching(), optional_input=True)
    line.occupy()
    for name, given in {"a": False, "b": True, "c": True, "d": False}.items():
        line.queue(name, optional_input=given)
    assert line.drain() == [["a"], ["b", "c"], ["d"]]


def test_ragged_inputs_share_a_batch_and_others_still_end_it(serve, gate):
    model = gate.model(MODEL, batching(), optional_input=True)
    model.config = model.config.replace('name: "INPUT0"', 'name: "INPUT0" allow_ragged_batch: true')
    line = Line(serve(model), gate)
    line.occupy()
    for name, width in {"a": 2, "b": 5, "c": 1}.items():
        line.queue(name, shape=(1, width))
    for name, width in {"d": 1, "e": 1, "f": 2}.items():
        line.queue(name, shape=(1, width), optional_input=True)
    assert line.drain() == [["a", "b", "c"], ["d", "e"], ["f"]]


def test_the_delay_hook_holds_the_first_batch_only(serve, gate):
    model = gate.model(MODEL, batching("preferred_batch_size: [2, 4]"))
    line = Line(serve(model, variables={"TRITONSERVER_DELAY_SCHEDULER": 5}), gate)
    for name in "abcd":
        line.queue(name)
    line.send("e")
    for expected in (list("abcd"), ["e"]):
        execution = gate.next()
        execution.answer()
        assert execution.ids == expected
    line.run("f")


def test_a_late_batch_is_as_large_as_can_be_rather_than_preferred(held):
    line = held(batching("preferred_batch_size: [2, 6] max_queue_delay_microseconds: 1"))
    line.occupy()
    for name, rows in {"a": 3, "b": 4, "c": 1, "d": 1}.items():
        line.queue(name, shape=(rows, 1))
    assert line.drain() == [["a", "b", "c"], ["d"]]


def test_priority_one_goes_first_and_others_get_the_default_level(held):
    line = held(batching("priority_levels: 3 default_priority_level: 2"), max_batch_size=3)
    line.occupy()
    line.queue("low", priority=3)
    line.queue("unset")
    line.queue("high", priority=1)
    line.queue("beyond", priority=2**40)
    line.queue("middle", priority=2)
    line.queue("high2", priority=1)
    assert line.drain() == [["high", "high2", "unset"], ["beyond", "middle", "low"]]


def test_responses_may_overtake_each_other(held):
    line = held(batching(), instances=2)
    line.run("slow")
    line.run("quick").answer()
    line.expect_answer("quick")


def test_preserve_ordering_holds_a_response_back(held):
    line = held(batching("preserve_ordering: true"), instances=2)
    slow = line.run("slow")
    line.run("quick").answer()
    assert line.is_unanswered("quick")
    slow.answer()
    line.expect_answer("slow")
    line.expect_answer("quick")


def test_preserve_ordering_is_not_stalled_by_an_error(held):
    line = held(batching("preserve_ordering: true"), instances=2)
    slow = line.run("slow")
    line.run("quick").answer()
    slow.refuse()
    assert line.reply("slow").status == 500
    line.expect_answer("quick")


def test_preserve_ordering_does_not_hold_a_timeout_back(held):
    policy = f"default_timeout_microseconds: {FOREVER_US} allow_timeout_override: true"
    line = held(batching(f"preserve_ordering: true default_queue_policy {{ {policy} }}"))
    line.occupy()
    line.queue("a")
    line.send("late", timeout=1000)
    assert line.reply("late").error == "Request timeout expired"
    line.queue("b")
    assert line.drain() == [["a", "b"]]


def test_preserve_ordering_keeps_a_cache_hit_behind_a_queued_request(held, gate):
    config = batching("preserve_ordering: true") + "response_cache { enable: true }"
    line = held(config, flags=["--cache-config=local,size=100000"])
    gate.send(line.server, MODEL, "known", shape=(1, 3))
    gate.next().answer()
    line.occupy()
    line.queue("a")
    hit = gate.send(line.server, MODEL, "known", shape=(1, 3))
    line.server.wait_for_metric(1, "nv_cache_num_hits_per_model", model=MODEL)
    line.release()
    running = gate.next()
    assert not select.select([hit.socket], [], [], 0.1)[0]
    running.answer()
    assert hit.receive().status == 200


@pytest.mark.parametrize(("ordered", "expected"), [("true", "aaabbb"), ("false", "abbbaa")])
def test_the_streams_of_a_decoupled_model(held, gate, ordered, expected):
    config = batching(f"preserve_ordering: {ordered}")
    line = held(config + "model_transaction_policy { decoupled: true }", instances=2)
    messages = queue.SimpleQueue()
    replies = line.server.stub.ModelStreamInfer(iter(messages.get, None))
    messages.put(line.message("a"))
    first = gate.next()
    first.respond()
    order = next(replies).infer_response.id
    messages.put(line.message("b"))
    messages.put(None)
    for execution, more in ((gate.next(), 2), (first, 1)):
        for _ in range(more):
            execution.respond()
        execution.answer()
    assert order + "".join(reply.infer_response.id for reply in replies) == expected


def test_each_caller_gets_its_own_rows_of_a_real_batch(serve):
    config = batching(f"max_queue_delay_microseconds: {FOREVER_US}")
    server = serve(models.identity("BYTES", (2,), name="words", max_batch_size=6, config=config))
    sent = {}
    for rows in (1, 3, 2):
        words = [f"{rows}-" * i for i in range(rows * 2)]
        connection = server.connect()
        body = {"inputs": [wire.tensor("INPUT0", "BYTES", [rows, 2], words)]}
        connection.send("POST", "/v2/models/words/infer", body)
        sent[connection] = words
    for connection, words in sent.items():
        assert connection.receive().outputs() == {"OUTPUT0": words}
    server.wait_for_statistics("words", lambda found: found["execution_count"] == 1)


def test_concurrent_callers_never_see_each_others_rows(serve):
    server = serve(models.add_sub(config=batching()))

    def caller(seed):
        random = np.random.default_rng(seed)
        with wire.Connection(server.http_port) as connection:
            for _ in range(100):
                left, right = random.integers(-999, 999, (2, random.integers(1, 5), 16), np.int32)
                body = wire.inputs(INPUT0=left, INPUT1=right)
                assert connection.request("POST", "/v2/models/add_sub/infer", body).outputs() == {
                    "OUTPUT0": (left + right).ravel().tolist(),
                    "OUTPUT1": (left - right).ravel().tolist(),
                }

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(caller, range(8)))
