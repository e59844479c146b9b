"""On SIGTERM the server turns unready, finishes what it accepted, and exits with 0."""

import signal
import time

import grpc
import pytest

from harness import models, rpc, wire
from harness.waiting import wait_until

SEVEN = {"OUTPUT0": (7).to_bytes(4, "little")}


def terminate(server):
    """Sends SIGTERM and waits until a readiness probe sees it."""
    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: server.get("/v2/health/ready").status == 400, "the server to turn unready")


@pytest.mark.parametrize("config", ["", "dynamic_batching {}"], ids=["default", "dynamic"])
def test_running_and_queued_requests_are_answered(held, gate, config):
    line = held(config, max_batch_size=1)
    line.occupy()
    line.queue("http")
    call = line.server.stub.ModelInfer.future(line.message("unary"))
    line.wait_for_pending(2)
    with rpc.Stream(line.server) as stream:
        stream.send(line.message("stream"))
        line.wait_for_pending(3)

        terminate(line.server)
        line.release()
        for name in ("http", "unary", "stream"):
            execution = gate.next()
            assert execution.ids == [name]
            execution.answer()

        line.expect_answer("http")
        assert rpc.outputs(call.result()) == SEVEN
        assert rpc.outputs(stream.receive().infer_response) == SEVEN
        # The stream is still open, and must not keep the server.
        assert line.server.wait().status == 0


def test_a_drain_delay_keeps_serving_while_unready(serve):
    server = serve(models.add_sub(), flags=["--drain-delay-secs=3600"])
    terminate(server)
    assert server.infer("add_sub", wire.add_sub_request()).status == 200
    server.process.kill()
    server.wait()

    server = serve(models.add_sub(), flags=["--drain-delay-secs=1"])
    start = time.monotonic()
    server.process.send_signal(signal.SIGTERM)
    assert server.wait().status == 0
    assert time.monotonic() - start >= 1


def test_new_work_is_refused_while_the_old_finishes(held):
    line = held()
    line.occupy()
    terminate(line.server)
    assert line.server.get("/v2/health/live").status == 200
    assert not line.server.grpc.is_server_ready()
    line.send("late")
    assert line.reply("late").status == 503
    code, _ = rpc.failure(line.server.stub.ModelInfer, line.message("late"))
    assert code == grpc.StatusCode.UNAVAILABLE
    line.release()
    assert line.server.wait().status == 0


def test_a_batch_does_not_wait_out_its_delay(held, gate):
    line = held("dynamic_batching { max_queue_delay_microseconds: 3600000000 }")
    line.queue("a")
    terminate(line.server)
    gate.next().answer()
    line.expect_answer("a")
    assert line.server.wait().status == 0


def test_an_answer_that_is_still_owed_after_execute_returned(held):
    line = held()
    execution = line.run("a")
    execution.detach()
    terminate(line.server)
    execution.answer()
    line.expect_answer("a")
    assert line.server.wait().status == 0


def test_a_model_that_never_finishes_costs_the_exit_timeout(held):
    line = held(flags=["--exit-timeout-secs=1"])
    line.occupy()
    line.server.process.send_signal(signal.SIGTERM)
    ended = line.server.wait()
    assert ended.status == 1
    assert "timeout" in ended.log.lower()


@pytest.mark.parametrize("route", ["infer", "generate", "generate_stream"])
def test_a_request_whose_body_is_still_coming_is_answered(serve, route):
    server = serve(models.identity("INT32", (1,), "m"))
    tensors = [wire.tensor("INPUT0", "INT32", [1], [7])]
    body = wire.encode({"inputs": tensors} if route == "infer" else {"INPUT0": 7})
    connection = server.connect()
    headers = {"Content-Length": len(body), "Expect": "100-continue"}
    connection.send("POST", f"/v2/models/m/{route}", None, headers)
    assert b"100 Continue" in connection.socket.recv(100)
    terminate(server)
    connection.socket.sendall(body)
    assert connection.receive().status == 200
    assert server.wait().status == 0
