"""Timeouts fire and queue limits are exact while every instance is busy."""

import time

import grpc
import pytest

from harness import rpc

FOREVER_US = 3_600_000_000
OVERRIDABLE = f"default_timeout_microseconds: {FOREVER_US} allow_timeout_override: true"


def busy(held, policy, **options):
    """A busy model whose default level, 2, has the policy. The occupant's level has none."""
    config = f"""dynamic_batching {{
        priority_levels: 2 default_priority_level: 2
        priority_queue_policy {{ key: 2 value {{ {policy} }} }}
    }}"""
    line = held(config, **options)
    line.occupy(priority=1)
    return line


def assert_unavailable(reply, words):
    assert reply.status == 503, reply.body
    assert words in reply.error


def test_a_timeout_rejects_while_the_instance_is_busy(held):
    line = busy(held, "default_timeout_microseconds: 50000")
    line.queue("patient", priority=1)
    start = time.monotonic()
    line.send("late")
    assert_unavailable(line.reply("late"), "Request timeout expired")
    assert time.monotonic() - start >= 0.05
    assert line.drain() == [["patient"]]


def test_a_timeout_too_short_to_meet_fires_on_an_idle_model(held):
    line = held(f"dynamic_batching {{ default_queue_policy {{ {OVERRIDABLE} }} }}")
    line.send("hopeless", timeout=5)
    assert_unavailable(line.reply("hopeless"), "Request timeout expired")


def test_a_timeout_over_grpc(held):
    line = busy(held, "default_timeout_microseconds: 1000")
    code, details = rpc.failure(line.server.stub.ModelInfer, line.message("late"))
    assert code == grpc.StatusCode.UNAVAILABLE
    assert details == "Request timeout expired"  # NVIDIA's tests compare all of it


def test_a_timeout_fires_behind_a_request_with_a_longer_one(held):
    line = busy(held, OVERRIDABLE)
    line.queue("a")
    line.send("hasty", timeout=20_000)
    assert_unavailable(line.reply("hasty"), "Request timeout expired")
    line.queue("b")
    assert line.drain() == [["a", "b"]]


def test_a_timeout_fires_while_a_batch_waits_to_fill(held):
    policy = "default_queue_policy { default_timeout_microseconds: 20000 }"
    line = held(f"dynamic_batching {{ max_queue_delay_microseconds: {FOREVER_US} {policy} }}")
    line.send("late")
    assert_unavailable(line.reply("late"), "Request timeout expired")


def test_an_override_cannot_lengthen_the_timeout(held):
    line = busy(held, "default_timeout_microseconds: 20000 allow_timeout_override: true")
    line.send("late", timeout=FOREVER_US)
    assert_unavailable(line.reply("late"), "Request timeout expired")


@pytest.mark.parametrize(
    "policy",
    [f"default_timeout_microseconds: {FOREVER_US}", "allow_timeout_override: true"],
    ids=["overrides not allowed", "no default to shorten"],
)
def test_an_override_without_effect(held, policy):
    line = busy(held, policy)
    line.queue("a", timeout=1)
    assert line.drain() == [["a"]]


def test_the_largest_timeout_does_not_wrap_around(held):
    line = busy(held, f"default_timeout_microseconds: {2**63 - 1} allow_timeout_override: true")
    line.queue("a")
    line.queue("b", timeout=2**62)
    assert line.drain() == [["a", "b"]]


def test_delay_moves_a_late_request_behind_the_others_of_its_level(held):
    line = busy(held, f"timeout_action: DELAY {OVERRIDABLE}", max_batch_size=1)
    line.queue("late", timeout=1)
    line.queue("a")
    line.queue("b")
    assert line.drain() == [["a"], ["b"], ["late"]]


@pytest.mark.parametrize("instances", [1, 2])
def test_the_queue_limit_is_exact(held, gate, instances):
    config = "dynamic_batching { default_queue_policy { max_queue_size: 3 } }"
    line = held(config, instances=instances)
    line.occupy()
    for other in range(1, instances):
        line.run(f"occupant{other}")
    for name in "abc":
        line.queue(name, shape=(2, 1))
    line.send("extra")
    assert_unavailable(line.reply("extra"), "Exceeds maximum queue size")
    code, details = rpc.failure(line.server.stub.ModelInfer, line.message("extra"))
    assert code == grpc.StatusCode.UNAVAILABLE
    assert "Exceeds maximum queue size" in details

    line.release()
    assert gate.next().ids == ["a", "b", "c"]
    for name in "def":
        line.queue(name)


def test_a_burst_fills_the_queue_exactly(held, gate):
    line = busy(held, "max_queue_size: 5")
    names = {f"r{i}" for i in range(40)}
    for name in names:
        line.send(name)
    line.server.wait_for_metric(35, "nv_inference_request_failure", reason="REJECTED")
    (batch,) = line.drain()
    assert len(batch) == 5
    for name in names - set(batch):
        assert_unavailable(line.reply(name), "Exceeds maximum queue size")


def test_each_level_has_its_own_limit(held):
    line = busy(held, "max_queue_size: 1")
    line.queue("low")
    line.send("extra")
    assert_unavailable(line.reply("extra"), "Exceeds maximum queue size")
    line.queue("high", priority=1)
    line.queue("high2", priority=1)
    assert line.drain() == [["high", "high2", "low"]]


def test_an_expired_request_gives_up_its_place(held):
    line = busy(held, f"max_queue_size: 1 {OVERRIDABLE}")
    line.send("late", timeout=1000)
    assert_unavailable(line.reply("late"), "Request timeout expired")
    line.queue("a")
    assert line.drain() == [["a"]]


def test_settings_without_effect_are_reported(held):
    line = held(
        """dynamic_batching {
            max_queue_delay_microseconds: 5 priority_levels: 2 default_priority_level: 1
            default_queue_policy { timeout_action: DELAY }
            priority_queue_policy { key: 2 value { allow_timeout_override: true } } }""",
        max_batch_size=1,
    )
    for setting in ("max_queue_delay_microseconds", "timeout_action", "allow_timeout_override"):
        assert f"{setting} has no effect" in line.server.log
