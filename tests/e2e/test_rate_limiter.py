"""--rate-limit: which instances wait for which. A unit test has the limiter's accounts."""

import concurrent.futures

import pytest

from harness import models, wire
from harness.spy import Spy

ON = "--rate-limit=execution_count"
EXPLICIT = ["--model-control-mode=explicit", "--load-model=*"]


def limits(priority=0, is_global=False, **needs):
    scope = f"global: {str(is_global).lower()}"
    listed = [f'resources {{ name: "{key}" count: {n} {scope} }}' for key, n in needs.items()]
    return f"rate_limiter {{ priority: {priority} {' '.join(listed)} }}"


def limited(gate, name, limit, config="", **options):
    model = gate.model(name, config, **options)
    model.config = model.config.replace("kind: KIND_CPU", f"kind: KIND_CPU {limit}")
    return model


def run(gate, server, model, name):
    gate.send(server, model, name)
    execution = gate.next()
    assert execution.ids == [name]
    return execution


def queue(gate, server, model, *names):
    connections = []
    for name in names:
        connections.append(gate.send(server, model, name))
        server.wait_for_pending(model, len(connections))
    return connections


def test_models_that_share_a_resource_take_turns_and_others_do_not_wait(serve, gate):
    server = serve(
        limited(gate, "a", limits(R=2)),
        limited(gate, "b", limits(R=1, S=1), "dynamic_batching {}", instances=2),
        limited(gate, "other", limits(T=1, is_global=True)),
        gate.model("free"),
        flags=[ON],
    )
    first = run(gate, server, "a", "first")
    queue(gate, server, "b", "x", "y", "z")
    run(gate, server, "other", "beside").answer()
    run(gate, server, "free", "unlimited").answer()
    first.answer()
    assert gate.next().ids == ["x", "y", "z"]  # the batch grew while it waited


def test_the_flag_sets_the_supply(serve, gate):
    flags = [ON, "--rate-limit-resource=R:5", "--rate-limit-resource=R:50:1"]
    server = serve(limited(gate, "a", limits(R=2), instances=3), flags=flags)
    running = [run(gate, server, "a", name) for name in "xy"]
    queue(gate, server, "a", "z")
    running[0].answer()
    assert gate.next().ids == ["z"]


def test_queue_policies_and_cancellation_hold_while_it_waits(serve, gate):
    policy = "default_timeout_microseconds: 3600000000 allow_timeout_override: true"
    config = f"dynamic_batching {{ default_queue_policy {{ {policy} }} }}"
    server = serve(
        limited(gate, "a", limits(R=1)), limited(gate, "b", limits(R=1), config), flags=[ON]
    )
    first = run(gate, server, "a", "first")
    assert gate.send(server, "b", "late", timeout=1000).receive().error == "Request timeout expired"
    (gone,) = queue(gate, server, "b", "gone")
    gone.socket.close()
    server.wait_for_pending("b", 0)
    queue(gate, server, "a", "second")
    first.answer()
    assert gate.next().ids == ["second"]


def test_priority_two_gets_half_the_turns(serve, gate):
    server = serve(
        limited(gate, "often", limits(1, R=1)),
        limited(gate, "seldom", limits(2, R=1)),
        limited(gate, "holder", limits(R=1)),
        flags=[ON],
    )
    execution = run(gate, server, "holder", "first")
    queue(gate, server, "often", *"o" * 8)
    queue(gate, server, "seldom", *"s" * 8)
    order = ""
    for _ in range(9):
        execution.answer()
        execution = gate.next()
        order += execution.ids[0]
    assert sorted(order) == sorted("oos" * 3)


def test_priority_also_divides_the_work_of_one_model(serve, gate):
    second = f"instance_group {{ {limits(3)} }}"
    server = serve(limited(gate, "a", limits(1), second), flags=[ON])
    instances = []
    for _ in range(40):
        execution = run(gate, server, "a", "x")
        instances.append(execution.instance)
        execution.answer()
        server.wait_until_idle()  # an instance that is not yet back would miss its turn
    assert instances.count("a_1_0") == 10


def test_needs_that_cannot_be_met_fail_the_load(serve, gate):
    groups = f"instance_group {{ {limits(R=1, is_global=True)} }}"
    flags = [ON, "--rate-limit-resource=R:3", "--rate-limit-resource=FAR:9:1"]
    server = serve(
        limited(gate, "greedy", limits(R=4)),
        limited(gate, "unlisted", limits(S=1)),
        limited(gate, "elsewhere", limits(FAR=1)),
        limited(gate, "torn", limits(R=1), groups),
        limited(gate, "anywhere", limits(FAR2=0)),
        flags=[*flags, "--exit-on-error=false", "--model-load-thread-count=1"],
    )
    reasons = {
        each["name"]: each.get("reason") for each in server.post("/v2/repository/index").json()
    }
    assert (
        'Resource count for "R" is limited to 3 which will prevent scheduling of one or more model '
        "instances, the minimum required count is 4"
    ) in reasons["greedy"]
    assert "--rate-limit-resource=S:1" in reasons["unlisted"]
    assert '"FAR" is limited to 0' in reasons["elsewhere"]
    assert "both global and device-specific" in reasons["torn"]
    assert not reasons["anywhere"]


def test_without_the_flag_nothing_waits_and_the_log_says_so(serve, gate):
    server = serve(
        limited(gate, "a", limits(R=1), instances=2), flags=["--rate-limit-resource=R:1"]
    )
    for name in "xy":
        run(gate, server, "a", name)
    assert "instance_group.rate_limiter has no effect" in server.log
    assert "--rate-limit-resource has no effect" in server.log


def test_the_supply_follows_the_models_that_come_and_go(serve, gate):
    small, large = (
        limited(gate, "small", limits(R=1), instances=2),
        limited(gate, "large", limits(R=2)),
    )
    server = serve(small, large, flags=[ON, "--model-control-mode=explicit", "--load-model=small"])
    first = run(gate, server, "small", "first")
    queue(gate, server, "small", "second")
    server.http.load_model("large")
    second = gate.next()
    assert second.ids == ["second"]

    (waiting,) = queue(gate, server, "large", "third")
    server.http.unload_model("large")
    first.answer()
    second.answer()
    gate.next().answer()
    assert waiting.receive().status == 200


def test_warm_up_waits_for_its_resources(serve, gate, tmp_path):
    spy = Spy(tmp_path)
    warm = """model_warmup { name: "w" batch_size: 1
        inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""
    late = spy.model("late", f"instance_group {{ {limits(R=1)} }} {warm}")
    flags = [ON, "--model-control-mode=explicit", "--load-model=a"]
    server = serve(limited(gate, "a", limits(R=1)), late, flags=flags, variables=spy.variables)
    first = run(gate, server, "a", "first")
    loading = server.connect()
    loading.send("POST", "/v2/repository/models/late/load", {})
    spy.wait_for(server, "start", "late_0_0")
    queue(gate, server, "a", "second")
    assert spy.names(server, "execute") == []
    first.answer()
    gate.next().answer()
    assert loading.receive().status == 200
    assert spy.names(server, "execute") == ["late_0_0"]


@pytest.mark.parametrize("scheduler", ["dynamic_batching {}", "sequence_batching {}"])
def test_nothing_is_lost_among_busy_models_that_come_and_go(serve, scheduler):
    group = f"instance_group {{ count: 2 {limits(R=1)} }}"
    served = [models.add_sub(name, config=group + scheduler) for name in ("a", "b", "guest")]
    server = serve(*served, flags=[ON, *EXPLICIT])

    def caller(number):
        marks = {"sequence_id": number + 1, "sequence_start": True, "sequence_end": True}
        body = wire.add_sub_request() | {"parameters": marks}
        with wire.Connection(server.http_port) as connection:
            for _ in range(100):
                reply = connection.request("POST", f"/v2/models/{'ab'[number % 2]}/infer", body)
                assert reply.status == 200

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        callers = pool.map(caller, range(4))
        for _ in range(5):
            server.http.unload_model("guest")
            server.http.load_model("guest")
        list(callers)
