"""whelk.pipeline with a server that is slow, fails, stalls, dies or comes back."""

import contextlib
import itertools
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from harness import environment, models, shared
from harness.autoencoders import config
from harness.server import reserved_ports
from harness.waiting import PATIENCE_S, wait_until
from whelk import pipeline
from whelk.pipeline import InferenceError, MultiInferenceMessage, TritonInferenceStage

with_and_without_memory = pytest.mark.parametrize("memory", [False, True], ids=["sent", "shared"])


@pytest.fixture(autouse=True)
def leaves_no_memory():
    yield
    assert not list(Path("/dev/shm").glob(f"whelk_pipeline_{os.getpid()}_*"))


@pytest.fixture
def beside():
    """Runs a function on another thread."""
    with ThreadPoolExecutor(2) as threads:
        yield threads.submit


def message(*values):
    return MultiInferenceMessage.of({"row": values}, INPUT0=np.int32(values)[:, np.newaxis])


def stage_of(server, model, memory=False, **settings):
    return TritonInferenceStage(config("FIL", **settings), model, server.grpc_url, False, memory)


def gated(serve, gate, instances=1):
    """Its output's size is fixed, so that it too is in shared memory."""
    model = gate.model("held", max_batch_size=1, instances=instances)
    model.config = model.config.replace("[-1]", "[1]")
    return serve(model, flags=[shared.FLAG])


def scores(responses):
    return [value for response in responses for value in response.probs[:, 0]]


def test_replies_in_any_order_are_merged_in_order_and_the_source_is_held_back(serve, gate, beside):
    server, taken = gated(serve, gate, instances=4), []
    source = (taken.append(n) or message(2 * n, 2 * n + 1) for n in range(6))
    with stage_of(server, "held", memory=True, max_in_flight=3) as stage:
        result = beside(scores, stage.run(source))
        for done in (0, 3, 6, 9):
            running = [gate.next() for _ in range(3)]
            assert len(taken) <= (done + 3) // 2 + 1
            for execution in reversed(running):
                execution.answer()
        assert result.result(PATIENCE_S) == list(range(12))


@with_and_without_memory
def test_an_error_is_tried_again_a_bounded_number_of_times(serve, gate, beside, memory):
    server = gated(serve, gate)
    with stage_of(server, "held", memory, retries=2, max_in_flight=1) as stage:
        responses = stage.run([message(5), message(6)])
        first = beside(next, responses)
        for order in ("fail", "fail", "answer", "fail", "fail", "fail"):
            getattr(gate.next(), order)()
        assert scores([first.result(PATIENCE_S)]) == [5]
        with pytest.raises(InferenceError, match=r"failed 3 times: .*the gate failed") as raised:
            next(responses)
        assert raised.value.status == "INTERNAL"
        again = beside(stage.process, message(7))
        gate.next().answer()
        assert scores([again.result(PATIENCE_S)]) == [7]
    assert not server.grpc.get_system_shared_memory_status().regions


def test_a_request_that_timed_out_does_not_share_its_region_with_a_later_one(serve, gate, beside):
    server, c = gated(serve, gate, instances=2), config("FIL", retries=0)
    with TritonInferenceStage(c, "held", server.grpc_url, use_shared_memory=True) as stage:
        c.timeout_s = 0.05
        with pytest.raises(InferenceError, match="DEADLINE_EXCEEDED"):
            stage.process(message(1))
        (stale,) = server.grpc.get_system_shared_memory_status().regions
        c.timeout_s = PATIENCE_S
        later = beside(stage.process, message(2))
        wait_until(lambda: len(server.grpc.get_system_shared_memory_status().regions) == 2, "two")
        gate.__exit__()
        assert scores([later.result(PATIENCE_S)]) == [2]
        # It stays listed until its own request has ended, on the other instance.
        status = server.grpc.get_system_shared_memory_status
        wait_until(lambda: stale not in status().regions, "the stale region to go")


def test_a_stage_that_stops_waits_for_triton_to_let_go(serve, gate, beside, caplog, monkeypatch):
    monkeypatch.setattr("whelk.pipeline.regions._IN_USE_PATIENCE_S", PATIENCE_S)
    caplog.set_level("DEBUG", "whelk.pipeline")
    server, c = serve(gate.model("held"), program="triton"), config("FIL", retries=0)
    with TritonInferenceStage(c, "held", server.grpc_url, use_shared_memory=True) as stage:
        first = beside(stage.process, message(1))
        gate.next().answer()
        assert scores([first.result(PATIENCE_S)]) == [1]
        (name,) = server.grpc.get_system_shared_memory_status().regions
        # Another request holds the region for as long as the test likes.
        place = {"shared_memory_region": name, "shared_memory_byte_size": 4}
        inputs = {"INPUT0": {"datatype": "INT32", "shape": [1, 1], "parameters": place}}
        other = beside(shared.infer, server, "grpc", "held", inputs, {"OUTPUT0": {}})
        execution = gate.next()

        def answer_once_refused():
            wait_until(lambda: "still uses" in caplog.text, "a refusal")
            execution.answer()

        answered = beside(answer_once_refused)
    assert not server.grpc.get_system_shared_memory_status().regions
    answered.result(PATIENCE_S)
    assert other.result(PATIENCE_S).error is None


def test_the_worker_gives_an_error_to_its_caller(serve):
    server, results = serve(models.lookup(max_batch_size=4)), []
    worker = pipeline.TritonInferenceFIL(None, config(retries=0), "lookup", server.grpc_url)
    worker.init()
    with pytest.raises(InferenceError, match="out of data bounds"):
        worker.process(message(9), results.append).result(PATIENCE_S)
    with pytest.raises(ZeroDivisionError):
        worker.process(message(0), lambda _: 1 / 0).result(PATIENCE_S)
    chained = worker.process(message(1), lambda _: worker.process(message(2), results.append))
    assert chained.result(PATIENCE_S).probs == [[20]]
    worker.process(message(9), results.append)  # nobody reads this one's Future
    with pytest.raises(InferenceError, match="out of data bounds"):
        worker.stop()
    assert scores(results) == [30]
    with pytest.raises(pipeline.PipelineError, match="the worker has stopped"):
        worker.process(message(0), results.append)


@pytest.mark.parametrize("program", ["whelk", pytest.param("triton", marks=pytest.mark.slow)])
def test_a_stream_outlives_a_restart_and_ends_with_the_server(serve, beside, program):
    model = models.identity("INT32", (1,), max_batch_size=2)
    flags = [f"--grpc-port={reserved_ports().grpc}", *[shared.FLAG] * (program == "whelk")]
    server = serve(model, program=program, flags=flags)
    c = config("FIL", retries=200, retry_delay_s=0.001)
    with TritonInferenceStage(c, model.name, server.grpc_url, use_shared_memory=True) as stage:
        responses = stage.run(message(n, n + 1, n + 2) for n in itertools.count(0, 3))
        got = scores(itertools.islice(responses, 10))
        server.process.kill()
        server.wait()
        more = beside(scores, itertools.islice(responses, 30))
        server = serve(model, program=program, flags=flags)
        assert got + more.result(PATIENCE_S) == list(range(120))

        c.retries = 2
        server.process.kill()
        server.wait()
        with pytest.raises(InferenceError, match=rf"at {server.grpc_url} failed \d+ times"):
            scores(responses)
    with pytest.raises(InferenceError, match=r"failed 3 times: .*UNAVAILABLE"):
        stage.start()


def test_a_stalled_server_holds_up_neither_the_start_nor_the_stop(serve):
    server = serve(models.identity("INT32", (1,), max_batch_size=2))
    worker = pipeline.TritonInferenceFIL(
        None, config(timeout_s=3600), "identity_int32", server.grpc_url
    )
    worker.init()
    server.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
        pending = worker.process(message(1), print)
        with pytest.raises(InferenceError, match="stopped"):
            worker.stop(wait=False)
        assert pending.exception(0).status == "CANCELLED"
        with pytest.raises(InferenceError, match=r"failed 2 times: .*DEADLINE_EXCEEDED"):
            stage_of(server, "identity_int32", timeout_s=0.02, retries=1).start()
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_a_server_without_shared_memory_names_its_flag(serve):
    server = serve(models.identity("INT32", (1,), max_batch_size=2))
    server.grpc.unregister_system_shared_memory()  # Morpheus's own worker always sends these
    server.grpc.unregister_cuda_shared_memory()
    stage = stage_of(server, "identity_int32", memory=True, retries=0)
    with stage, pytest.raises(InferenceError, match="allow-client-shm"):
        stage.process(message(1))


def test_a_generator_loses_nothing_to_a_consumer_that_leaves_or_to_an_error(serve):
    model = models.identity("INT32", (1,), max_batch_size=2)
    server, got = serve(model), []
    rows = ([0.5] if n == 30 else [n, n + 1, n + 2] for n in range(0, 90, 3))
    source = ({"INPUT0": values} for values in rows)

    def take(stage, count=None):
        for table in itertools.islice(stage.score_all(source), count):
            got.extend(table["score"])

    with stage_of(server, model.name) as stage:
        take(stage, 2)
        take(stage, 1)
        with pytest.raises(pipeline.InputError, match="float64 to int32"):
            take(stage)
    with stage_of(server, model.name, retries=0) as stage:
        server.process.kill()
        server.wait()
        with pytest.raises(InferenceError, match="UNAVAILABLE"):
            take(stage)
    with stage_of(serve(model), model.name) as stage:
        take(stage)
    assert got == [*range(30), *range(33, 90)]


def test_a_stream_that_was_left_keeps_what_its_idle_source_gives_later(serve):
    server, arrivals = serve(models.identity("INT32", (1,), max_batch_size=2)), queue.Queue()
    is_idle = threading.Event()

    def live():
        yield message(1)
        is_idle.set()
        yield arrivals.get()
        raise OSError("the source broke")

    source = live()
    with stage_of(server, "identity_int32") as stage:
        with contextlib.closing(stage.run(source)) as responses:
            assert scores([next(responses)]) == [1]
            assert is_idle.wait(PATIENCE_S)
        arrivals.put(message(2))
        responses = stage.run(source)
        assert scores([next(responses)]) == [2]
        with pytest.raises(OSError, match="the source broke"):
            next(responses)
        assert not list(stage.run(source))


def test_requests_that_always_fail_do_not_fill_the_shared_memory(serve):
    server = serve(models.lookup(max_batch_size=4), flags=[shared.FLAG])
    with stage_of(server, "lookup", memory=True, retries=0) as stage:
        for _ in range(30):
            with pytest.raises(InferenceError, match="out of data bounds"):
                stage.process(message(9))
        assert len(server.grpc.get_system_shared_memory_status().regions) < 15


LEAVES_AN_IDLE_PIPE = """
import sys
from whelk import pipeline
c = pipeline.Config(pipeline.PipelineModes.FIL, None, None)
stage = pipeline.TritonInferenceStage(c, "identity_int32", sys.argv[1], True, True).start()
with sys.stdin.buffer as pipe:
    pipe.readline()  # the rest is now in its buffer
    print(next(stage.score_all(pipeline.read_events(pipe, numbers=["x"], rows=1)))["score"])
"""


def test_a_program_that_leaves_an_idle_pipe_and_never_stops_ends_cleanly(serve):
    server = serve(models.identity("INT32", (1,), max_batch_size=2), flags=[shared.FLAG])
    reader, writer = os.pipe()
    with open(reader, "rb") as stdin, open(writer, "wb", 0) as pipe:
        pipe.write(b"a title\nx\n7\n")
        printed = subprocess.check_output(
            [sys.executable, "-c", LEAVES_AN_IDLE_PIPE, server.grpc_url],
            stdin=stdin,
            env=os.environ | {"PYTHONPATH": str(environment.ROOT / "python")},
            timeout=PATIENCE_S,
        )
        assert os.get_blocking(reader)
    assert printed == b"[7.]\n"
    assert not server.grpc.get_system_shared_memory_status().regions
