"""What happens while a model loads or leaves. A warm-up at the gate holds a load open."""

import itertools
import select
import signal
import threading
import time

import pytest

from harness import ensembles, models
from harness.live import WARM_UP, Live, adder, adder_file
from harness.waiting import wait_until


def has_replied(connection):
    return bool(select.select([connection.socket], [], [], 0)[0])


def gated(gate, name="m", config=""):
    return gate.model(name, WARM_UP + config)


def serving(gate, serve, tmp_path, *flags):
    """A server with the model "m", which had no warm-up."""
    return Live.start(serve, tmp_path, gate.model("m"), flags=["--load-model=m", *flags])


def assert_serves(gate, live, request_id):
    request = gate.send(live.server, "m", request_id)
    execution = gate.next()
    assert execution.ids == [request_id]
    execution.answer()
    assert request.receive().status == 200


@pytest.mark.parametrize("succeeds", [True, False])
def test_the_old_model_serves_until_the_new_one_is_warm(gate, serve, tmp_path, succeeds):
    live = serving(gate, serve, tmp_path)
    live.write("m/config.pbtxt", gated(gate).config)
    load = live.begin("load", "m")
    warm_up = gate.next()
    assert_serves(gate, live, "meanwhile")
    assert live.states("m") == {"1": "READY"}
    assert live.is_ready

    running = gate.send(live.server, "m", "running")
    old = gate.next()
    queued = gate.send(live.server, "m", "queued")
    live.server.wait_for_pending("m", 1)
    (warm_up.answer if succeeds else warm_up.fail)()
    assert load.receive().status == (200 if succeeds else 400)
    assert bool(live.server.get("/v2/models/m/config").json()["model_warmup"]) == succeeds
    if succeeds:
        assert_serves(gate, live, "new")
    old.answer()
    gate.next().answer()
    assert (running.receive().status, queued.receive().status) == (200, 200)


def test_an_unload_answers_what_was_accepted_and_waits_for_none_of_it(gate, serve, tmp_path):
    forever = "dynamic_batching { max_queue_delay_microseconds: 3600000000 }"
    live = Live.start(serve, tmp_path, gate.model("m", forever), flags=["--load-model=m"])
    waiting = gate.send(live.server, "m", "waiting")
    live.server.wait_for_pending("m", 1)
    live.unload("m")
    execution = gate.next()
    assert live.states("m") == {"1": "UNLOADING"}
    assert gate.send(live.server, "m", "late").receive().status == 404
    assert live.is_ready

    live.write("m/config.pbtxt", gate.model("m").config)
    live.load("m")
    assert_serves(gate, live, "again")
    execution.answer()
    assert waiting.receive().status == 200
    live.server.wait_for_log("successfully unloaded 'm'")
    assert live.states("m") == {"1": "READY"}


def test_a_load_delays_only_calls_on_the_same_model(gate, serve, tmp_path):
    live = Live.start(serve, tmp_path, gated(gate), adder("other", 1))
    load = live.begin("load", "m")
    warm_up = gate.next()
    unload = live.begin("unload", "m")
    assert live.states("m") == {"1": "LOADING"}
    assert not live.is_ready
    live.load("other")
    assert live.ask("other") == 1
    assert live.server.metric("nv_inference_count", model="other") <= 1
    live.unload("other")

    assert not has_replied(unload)
    warm_up.answer()
    assert (load.receive().status, unload.receive().status) == (200, 200)
    live.wait_for_states("m", {"1": "unloaded"})


def test_a_member_is_not_unloaded_from_under_an_ensemble_that_loads(gate, serve, tmp_path):
    ports = ([models.Tensor(name, "INT32", (-1,))] for name in "xy")
    whole = ensembles.ensemble("whole", *ports, ensembles.step("m", "INPUT0=x", "OUTPUT0=y"))
    live = Live.start(serve, tmp_path, gated(gate), whole)
    load = live.begin("load", "whole")
    warm_up = gate.next()
    unload = live.begin("unload", "m")
    warm_up.answer()
    assert (load.receive().status, unload.receive().status) == (200, 200)
    live.wait_for_states("whole", {"1": "unloaded"})


def test_the_thread_count_bounds_the_loads_at_one_time(gate, serve, tmp_path):
    initial = [gated(gate, name) for name in "abc"]
    live = Live.start(serve, tmp_path, *initial, flags=["--model-load-thread-count=2"])
    loads = [live.begin("load", name) for name in "ab"]
    first, second = gate.next(), gate.next()
    loads.append(live.begin("load", "c"))
    live.wait_for_states("c", {"1": "LOADING"})
    first.answer()
    third = gate.next()
    assert third.instance.startswith("c")
    second.answer()
    third.answer()
    assert [load.receive().status for load in loads] == [200] * 3


@pytest.mark.parametrize(("failures", "status"), [(2, 200), (3, 400)])
def test_a_load_is_retried_as_often_as_asked(gate, serve, tmp_path, failures, status):
    live = Live.start(serve, tmp_path, gated(gate), flags=["--model-load-retry-count=2"])
    load = live.begin("load", "m")
    for _ in range(failures):
        gate.next().fail()
    if status == 200:
        gate.next().answer()
    assert load.receive().status == status


def test_instances_that_fail_leave_every_version_as_it_was(gate, serve, tmp_path):
    model = gated(gate, config="version_policy { all {} }")
    model.files["2/.keep"] = b""
    live = Live.start(serve, tmp_path, model)
    load = live.begin("load", "m")
    gate.next().answer()
    gate.next().answer()
    assert load.receive().status == 200

    live.write("m/config.pbtxt", model.config.replace("count: 1 }", "count: 2 }", 1))
    load = live.begin("load", "m")
    gate.next().answer()
    gate.next().fail()
    assert "version 2" in load.receive().error
    assert [row["instances"][0]["count"] for row in live.status("m")] == [1, 1]


def test_a_stop_waits_for_a_load_and_begins_no_other(gate, serve, tmp_path):
    initial = [gated(gate), gate.model("next")]
    live = Live.start(serve, tmp_path, *initial, flags=["--model-load-thread-count=1"])
    load = live.begin("load", "m")
    warm_up = gate.next()
    waiting = live.begin("load", "next")
    live.wait_for_states("next", {"1": "LOADING"})
    live.server.process.send_signal(signal.SIGTERM)
    live.server.wait_for_log("Signal received")
    warm_up.answer()
    assert (load.receive().status, waiting.receive().status) == (200, 503)
    ended = live.server.wait()
    assert ended.status == 0
    assert "successfully unloaded 'm'" in ended.log


def load_during_a_copy(live, path, content):
    """Returns the reply, or None if the load failed while the copy stood still. The server takes a
    file that has rested for 0.1 s, by the file system's coarse clock, to be whole, and one that
    it has seen change after 1 s."""
    logged, is_over, changes = len(live.server.log), threading.Event(), []

    def change(function, *arguments):
        start = time.monotonic()
        function(*arguments)
        changes.append((start, time.monotonic()))

    def trickle():
        while not is_over.wait(0.001):
            change(path.touch)
        change(path.write_bytes, content)

    def is_noticed():
        return "still changing" in live.server.log[logged:]

    change(live.write, path, content[:20])
    copier = threading.Thread(target=trickle)
    copier.start()
    try:
        load = live.begin("load", "m")
        wait_until(lambda: is_noticed() or has_replied(load), "the copy to be noticed")
        assert live.ask("m") == 1
    finally:
        is_over.set()
        copier.join()
    reply = load.receive()
    pause_s = max(end - start for (start, _), (_, end) in itertools.pairwise(changes))
    if reply.status == 400 and pause_s > (0.9 if is_noticed() else 0.08):
        return None
    assert is_noticed()
    return reply


def test_a_file_that_is_being_copied_is_tried_again_once_whole(serve, tmp_path):
    live = Live.start(serve, tmp_path, adder("m", 1), flags=["--load-model=m"])
    path, content = live.repository / "m/2/model.onnx", adder_file(2)
    reply = wait_until(lambda: load_during_a_copy(live, path, content), "a copy without a pause")
    assert reply.status == 200
    assert live.ask("m") == 2
