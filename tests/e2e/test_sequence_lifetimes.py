"""Live sequences while their model is reloaded or unloaded, and while the server stops."""

import concurrent.futures
import itertools
import signal
import threading

import numpy as np
import pytest

from harness import clients, rpc
from harness.line import Line
from harness.sequences import NO_START, Steps, batching, marks, summer
from harness.waiting import wait_until

CONTROLLED = ["--model-control-mode=explicit", "--load-model=*"]


def control(server, verb, name):
    reply = server.post(f"/v2/repository/models/{name}/{verb}")
    assert reply.status == 200, reply


def reload(server, model):
    """Loads the model anew, from other files."""
    folder = server.log_path.parent / "models" / model.name
    for name, content in (model.files | {"config.pbtxt": model.config}).items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    control(server, "load", model.name)


def unloads(server, name):
    return server.log.count(f"successfully unloaded '{name}' version")


def wait_for_unloads(server, name, count):
    wait_until(lambda: unloads(server, name) == count, f"{count} loads of {name} to be gone")


@pytest.fixture(scope="module")
def server(serve_module):
    names = ("thrice", "restarted", "unloaded", "stateless", "reshaped", "busy")
    return serve_module(*map(summer, names), flags=CONTROLLED)


def test_a_sequence_ends_on_the_load_that_it_began_on(server):
    steps = Steps(server, "thrice")
    assert steps(1, "start", 1) == {"y": [1]}
    reload(server, summer("thrice", factor=10))
    assert steps(2, "start", 1) == {"y": [10]}
    reload(server, summer("thrice", factor=100))
    assert steps(3, "start", 1) == {"y": [100]}
    assert [steps(each, "", 2)["y"] for each in (1, 2, 3)] == [[3], [30], [300]]
    assert "out of data bounds" in steps.reply(1, "", 100).error
    assert NO_START in steps.reply(4).error
    assert unloads(server, "thrice") == 0

    assert steps(2, "end", 1) == {"y": [40]}
    wait_for_unloads(server, "thrice", 1)
    assert steps(1, "end", 1) == {"y": [4]}
    wait_for_unloads(server, "thrice", 2)
    assert NO_START in steps.reply(1).error
    assert steps(3, "end", 1) == {"y": [400]}
    assert server.statistics("thrice")["inference_count"] == 7
    server.wait_for_pending("thrice", 0)


def test_a_new_start_moves_a_sequence_to_the_new_load(server):
    steps = Steps(server, "restarted")
    steps(1, "start")
    reload(server, summer("restarted", factor=10))
    assert steps(1, "start end", 2) == {"y": [20]}
    wait_for_unloads(server, "restarted", 1)
    assert NO_START in steps.reply(1).error


def test_an_unload_ends_the_sequences_of_every_load(server):
    steps = Steps(server, "unloaded")
    steps(1, "start")
    reload(server, summer("unloaded", factor=10))
    steps(2, "start")
    control(server, "unload", "unloaded")
    wait_for_unloads(server, "unloaded", 2)
    control(server, "load", "unloaded")
    assert NO_START in steps.reply(1).error
    assert NO_START in steps.reply(2).error


def test_a_reload_without_sequence_batching_ends_them(server):
    Steps(server, "stateless")(1, "start")
    plain = summer("stateless")
    plain.config = 'backend: "onnxruntime"'
    reload(server, plain)
    wait_for_unloads(server, "stateless", 1)


def test_a_request_that_only_the_new_config_allows_is_told_why_it_fails(server):
    with Steps(server, "reshaped") as steps:
        steps(1, "start", 3)
        changed = summer("reshaped")
        changed.config += ' output { name: "next" data_type: TYPE_INT32 dims: 1 }'
        reload(server, changed)
        error = steps.reply(1, outputs=[{"name": "next"}]).error
        assert "unexpected inference output 'next'" in error
        assert "the sequence began before the model was reloaded" in error
        assert steps(1, "", 4) == {"y": [7]}


def converse_while_reloading(server, name, reloads):
    """Each sequence must get the sums of a single load, whichever that is."""
    done = threading.Event()

    def converse(caller):
        x = {"x": np.array([[1]], np.int32)}
        with clients.connect(server, ("grpc_stream", "grpc", "http")[caller % 3]) as client:
            for turn in itertools.count(1):
                sums = [
                    client.infer(name, x, **marks(caller + 1, flags)).as_numpy("y").item()
                    for flags in ("start", "", "", "", "end")
                ]
                assert sums == [sums[0] * i for i in range(1, 6)]
                if done.is_set():
                    return turn

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        callers = [pool.submit(converse, caller) for caller in range(6)]
        try:
            for factor in range(2, 2 + reloads):
                reload(server, summer(name, factor=factor))
        finally:
            done.set()
        assert all(each.result() for each in callers)
    wait_for_unloads(server, name, reloads)
    server.wait_for_pending(name, 0)


def test_no_step_is_lost_to_reloads(server):
    converse_while_reloading(server, "busy", 15)


@pytest.mark.slow
def test_no_step_is_lost_to_many_reloads(serve):
    converse_while_reloading(serve(summer("busy"), flags=CONTROLLED), "busy", 300)


def test_a_cancellation_reaches_the_old_load(held, gate):
    line = held(batching(), max_batch_size=1, flags=CONTROLLED)
    line.occupy(**marks(1, "start"))
    config = line.server.log_path.parent / "models" / "held" / "config.pbtxt"
    config.write_text(config.read_text().replace("max_batch_size: 1", "max_batch_size: 2"))
    control(line.server, "load", "held")
    with rpc.Stream(line.server) as stream:
        stream.send(Line.message("relayed", **marks(1)))
        stream.send(Line.message("beside", **marks(2, "start end")))
        execution = gate.next()  # a stream's requests are submitted in order
        assert execution.ids == ["beside"]
        execution.answer()
    line.server.wait_for_metric(1, "nv_inference_request_failure", reason="CANCELED")
    line.release()
    wait_for_unloads(line.server, "held", 1)


def test_an_unload_serves_the_backlog_without_waiting_for_idle_sequences(held, gate):
    line = held(batching(), max_batch_size=1, flags=CONTROLLED)
    line.occupy(**marks(1, "start"))
    line.release()
    line.queue("b1", **marks(2, "start"))
    line.queue("c1", **marks(3, "start"))
    control(line.server, "unload", "held")
    for name in ("b1", "c1"):
        gate.next().answer()
        line.expect_answer(name)
    wait_for_unloads(line.server, "held", 1)


def test_a_stopping_server_lets_sequences_end_and_starts_none(serve):
    server = serve(summer("m"), flags=CONTROLLED)
    steps = Steps(server, "m")
    steps(1, "start", 1)
    reload(server, summer("m", factor=10))
    steps(2, "start", 1)
    server.process.send_signal(signal.SIGTERM)
    server.wait_for_log("Waiting for in-flight inference sequences to complete: 2")
    assert steps.reply(3, "start").status == 503
    assert steps(2, "end", 2) == {"y": [30]}
    assert steps(1, "", 2) == {"y": [3]}
    assert steps(1, "end", 2) == {"y": [5]}
    assert server.wait().status == 0


def test_an_abandoned_sequence_delays_the_stop_only_until_it_is_idle(serve):
    server = serve(summer("m", idle_us=200_000))
    assert Steps(server, "m")(1, "start") == {"y": [1]}
    server.process.send_signal(signal.SIGTERM)
    assert server.wait().status == 0
