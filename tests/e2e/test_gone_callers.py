"""A request whose caller has gone does not run, and one that is running ends without harm."""

import socket
import struct

import grpc
import pytest

from harness import rpc
from harness.waiting import wait_until


def close(line, enqueued):
    connection = line.send("gone")
    enqueued()
    connection.close()


def reset(line, enqueued):
    connection = line.send("gone")
    enqueued()
    connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def cancel_call(line, enqueued):
    call = line.server.stub.ModelInfer.future(line.message("gone"))
    enqueued()
    assert call.cancel()


def cancel_stream(line, enqueued):
    with rpc.Stream(line.server) as stream:
        stream.send(line.message("gone"))
        enqueued()


DEPARTURES = [close, reset, cancel_call, cancel_stream]
SCHEDULERS = {"default": "", "dynamic": "dynamic_batching {}"}


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("leave", DEPARTURES)
def test_a_queued_request_never_runs(held, leave, scheduler):
    line = held(SCHEDULERS[scheduler], max_batch_size=1)
    line.occupy()
    line.queue("before")
    leave(line, lambda: line.wait_for_pending(2))
    line.wait_for_pending(1)
    line.queue("after")
    assert line.drain() == [["before"], ["after"]]
    assert line.server.metric("nv_inference_request_failure", reason="CANCELED") == 1


def test_a_request_past_its_deadline_never_runs(held):
    line = held(SCHEDULERS["dynamic"])
    line.occupy()

    def expired_in_the_queue():
        # On a slow machine the deadline may pass before the request arrives.
        error = line.server.stub.ModelInfer.future(line.message("gone"), timeout=0.1).exception()
        assert error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        return line.server.metric("nv_inference_request_failure", reason="CANCELED")

    wait_until(expired_in_the_queue, "a request to be dropped from the queue")
    line.wait_for_pending(0)
    line.queue("after")
    assert line.drain() == [["after"]]


def test_a_gone_caller_gives_up_its_place(held):
    line = held("dynamic_batching { default_queue_policy { max_queue_size: 1 } }")
    line.occupy()
    line.queue("gone").close()
    line.wait_for_pending(0)
    line.queue("after")
    assert line.drain() == [["after"]]


@pytest.mark.parametrize("leave", DEPARTURES)
def test_a_running_request_outlives_its_caller(held, gate, leave):
    line = held()
    running = []
    leave(line, lambda: running.append(gate.next()))
    line.queue("after")
    running[0].answer()
    gate.next().answer()
    line.expect_answer("after")
