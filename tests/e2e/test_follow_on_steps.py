"""On which thread an ensemble's later steps run. A pre-empted run counts as slow, so a test that
needs a cheap model repeats until it has one."""

import pytest

from harness import environment, wire
from harness.models import Model
from harness.spy import Spy
from harness.waiting import wait_until

PEERS = 4
TOGETHER = f"""dynamic_batching {{
    preferred_batch_size: {PEERS} max_queue_delay_microseconds: 3600000000 }}"""

needs_speed = pytest.mark.skipif(
    bool(environment.SANITIZE), reason="under a sanitizer a batch of the spy is not cheap"
)


def chain(name, *members):
    tensors = ["INPUT0", *(f"t{i}" for i in range(1, len(members))), "OUTPUT0"]
    steps = [
        f'step {{ model_name: "{member}" model_version: -1 input_map {{ key: "INPUT0" value: '
        f'"{tensors[i]}" }} output_map {{ key: "OUTPUT0" value: "{tensors[i + 1]}" }} }}'
        for i, member in enumerate(members)
    ]
    config = f"""platform: "ensemble" max_batch_size: 8
        input {{ name: "INPUT0" data_type: TYPE_INT32 dims: -1 }}
        output {{ name: "OUTPUT0" data_type: TYPE_INT32 dims: -1 }}
        ensemble_scheduling {{ {" ".join(steps)} }}"""
    return Model(name, config, {"1/.keep": b""})


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    spy = Spy(tmp_path_factory.mktemp("spy"))
    for name in ("heavy", "light"):
        spy.mark("anywhere", "load", name)
    spy.mark("slow", "execute", "heavy_0")
    quick = spy.model("quick", "dynamic_batching {}", backend="identity")  # also under a sanitizer
    del quick.files["libtriton_identity.so"]
    return serve_module(
        quick,
        spy.model("heavy", TOGETHER),
        spy.model("light", "dynamic_batching {}"),
        spy.model("foreign"),
        chain("after_heavy", "heavy", "light", "light"),
        chain("after_foreign", "foreign", "light"),
        chain("all_light", *["light"] * 3),
        chain("round_trip", "heavy", "quick", "quick", "heavy"),
        chain("long", *["light"] * 200),
        variables=spy.variables,
    )


def caller(server, model, count):
    """A function that sends `count` requests at once and returns the executions that they cause."""
    connections = [server.connect() for _ in range(count)]

    def call():
        before = len(server.log)
        for value, connection in enumerate(connections):
            body = {"inputs": [wire.tensor("INPUT0", "INT32", [1, 1], [value])]}
            connection.send("POST", f"/v2/models/{model}/infer", body)
        for value, connection in enumerate(connections):
            assert connection.receive().outputs() == {"OUTPUT0": [value]}
        events = Spy.parse(server.log[before:])
        return [(each["name"], each["thread"], len(each["requests"])) for each in events]

    return call


def repeat_until(call, condition):
    wait_until(lambda: any(condition(call()) for _ in range(20)), "the model to be cheap")


@needs_speed
def test_cheap_steps_follow_a_heavy_one_on_its_thread_as_one_batch(server):
    expected = [(name, "heavy_0", PEERS) for name in ("heavy_0", "light_0", "light_0")]
    repeat_until(caller(server, "after_heavy", PEERS), lambda runs: runs == expected)


@needs_speed
def test_cheap_steps_stay_on_the_event_loop(server):
    def on_one_loop(runs):
        return len(runs) == 3 and len(set(runs)) == 1 and runs[0][1] != "light_0"

    repeat_until(caller(server, "all_light", 1), on_one_loop)


def test_a_backend_that_may_wait_for_its_steps_is_given_none(server):
    call = caller(server, "after_foreign", 1)
    for _ in range(30):
        assert call() == [("foreign_0", "foreign_0", 1), ("light_0", "light_0", 1)]


def test_a_step_may_return_to_the_only_instance_of_an_earlier_one(server):
    call = caller(server, "round_trip", PEERS)
    for _ in range(30):
        assert call() == [("heavy_0", "heavy_0", PEERS)] * 2


def test_a_long_chain_of_one_model(server):
    assert sum(count for _, _, count in caller(server, "long", 3)()) == 600
