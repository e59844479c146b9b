"""A model's usual second instance waits while other models have the rest of the CPUs."""

import os

import pytest

from harness.spy import Spy


def crowd(serve, tmp_path, config=""):
    """On one CPU. `m` has the two instances that the server gives a backend of this name."""
    spy = Spy(tmp_path)
    spy.mark("anywhere", "load", "m")
    model = spy.model("m", f"dynamic_batching {{}} {config}", backend="onnxruntime")
    model.files["1/model.onnx"] = b"unread"
    wrapper = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    return spy, serve(model, spy.model("other"), variables=spy.variables, wrapper=wrapper)


def executions(spy, server):
    return [name for name in spy.names(server, "execute") if name.startswith("m_")]


def test_requests_wait_for_the_running_instance_and_then_form_one_batch(serve, tmp_path):
    spy, server = crowd(serve, tmp_path)
    with spy.holding("execute", "other_0"):
        other = spy.send(server, "other")
        spy.wait_for(server, "execute", "other_0")
        with spy.holding("execute", "m_0", "m_1"):
            replies = [spy.send(server, "m")]
            server.wait_for_log('spy: .*"execute".*"m_')
            replies += [spy.send(server, "m") for _ in range(3)]
            server.wait_for_pending("m", 3)
            assert len(executions(spy, server)) == 1
        assert [reply.receive().status for reply in replies] == [200] * 4
        assert len(executions(spy, server)) == 2
    assert other.receive().status == 200


@pytest.mark.parametrize(
    ("config", "busy"),
    [("", []), ("instance_group { count: 2 }", ["other"])],
    ids=["alone", "counted"],
)
def test_both_run_if_no_other_model_does_or_the_config_gives_the_count(
    serve, tmp_path, config, busy
):
    spy, server = crowd(serve, tmp_path, config)
    instances = [name for name in spy.names(server, "start") if name.startswith("m_")]
    with spy.holding("execute", "other_0", *instances):
        replies = [spy.send(server, name) for name in busy]
        spy.wait_for(server, "execute", *(f"{name}_0" for name in busy))
        replies.append(spy.send(server, "m"))
        server.wait_for_log('spy: .*"execute".*"m_')
        replies.append(spy.send(server, "m"))
        spy.wait_for(server, "execute", *instances)
    assert len(instances) == 2
    assert all(reply.receive().status == 200 for reply in replies)
