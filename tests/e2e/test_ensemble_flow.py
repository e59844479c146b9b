"""When an ensemble's steps run and its caller is answered, shown by holding the steps."""

import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

from harness import environment, models, rpc, wire
from harness.ensembles import copy, ensemble, step
from harness.line import Line
from harness.models import Tensor
from harness.waiting import wait_until

INPUT = [Tensor("INPUT0", "INT32", (-1,))]
QUEUE_OF_ONE = "dynamic_batching { default_queue_policy { max_queue_size: 1 } }"


def outputs(*names):
    return [Tensor(name, "INT32", (-1,)) for name in names]


def fork(**options):
    steps = copy("left", "INPUT0", "l"), copy("right", "INPUT0", "r")
    return ensemble("fork", INPUT, outputs("l", "r"), *steps, **options)


def chain(**options):
    steps = copy("left", "INPUT0", "t"), copy("right", "t", "y")
    return ensemble("chain", INPUT, outputs("y"), *steps, **options)


def both(gate):
    """The next two executions: the left model's, then the right's."""
    return sorted((gate.next(), gate.next()), key=lambda execution: execution.instance)


def occupy(server, gate, model):
    gate.send(server, model, "occupant")
    return gate.next()


def test_steps_run_side_by_side(serve, gate):
    server = serve(gate.model("left"), gate.model("right"), fork())
    caller = gate.send(server, "fork", "a", shape=(2, 2))
    left, right = both(gate)
    assert left.ids == right.ids == ["a"]
    right.answer()
    left.answer()
    assert caller.receive().outputs() == {"l": [0, 1, 2, 3], "r": [0, 1, 2, 3]}


def test_an_error_does_not_wait_for_the_other_steps(serve, gate):
    server = serve(gate.model("left"), gate.model("right"), fork())
    caller = gate.send(server, "fork", "running")
    left, right = both(gate)
    right.fail()
    reply = caller.receive()
    wanted = "in ensemble 'fork', the gate failed this request (step 1, model 'right')"
    assert (reply.status, reply.error) == (500, wanted)

    gate.send(server, "fork", "queued")
    server.wait_for_pending("left", 1)  # or that step might never be sent
    gate.next().refuse()
    server.wait_for_metric(1, "nv_inference_request_failure", model="left", reason="CANCELED")
    left.answer()
    server.wait_for_metric(2, "nv_inference_request_failure", model="fork", reason="OTHER")
    assert server.metric("nv_inference_request_success", model="fork") == 0


def test_an_error_cancels_no_step_of_a_sequence(serve, gate):
    server = serve(gate.model("left"), gate.model("right"), fork())
    occupant = occupy(server, gate, "left")
    caller = gate.send(server, "fork", "a", sequence_id=3)
    server.wait_for_pending("left", 1)  # or that step might never be sent
    gate.next().fail()
    assert caller.receive().status == 500
    occupant.answer()
    assert gate.next().ids == ["a"]


def test_a_full_queue_answers_at_once(serve, gate):
    server = serve(gate.model("left"), gate.model("right", QUEUE_OF_ONE), fork(), chain())
    occupy(server, gate, "right")
    gate.send(server, "right", "queued")
    server.wait_for_pending("right", 1)

    late = gate.send(server, "chain", "late")
    gate.next().answer()
    early = gate.send(server, "fork", "early")
    for name, reply in (("chain", late.receive()), ("fork", early.receive())):
        assert reply.status == 503
        assert reply.error.startswith(f"in ensemble '{name}', ")
        assert "Exceeds maximum queue size" in reply.error
        assert reply.error.endswith("(step 1, model 'right')")


def test_priority_and_timeout_apply_in_a_members_queue(serve, gate):
    policy = """dynamic_batching { priority_levels: 2 default_priority_level: 2
        default_queue_policy { allow_timeout_override: true
                               default_timeout_microseconds: 600000000 } }"""
    server = serve(gate.model("left", policy), gate.model("right"), chain())
    occupant = occupy(server, gate, "left")
    reply = gate.send(server, "chain", "hasty", timeout=1000).receive()
    assert "timeout expired" in reply.error and reply.error.endswith("(step 0, model 'left')")
    for count, (name, priority) in enumerate((("low", 2), ("high", 1)), start=1):
        gate.send(server, "chain", name, priority=priority)
        server.wait_for_pending("left", count)
    occupant.answer()
    assert gate.next().ids == ["high", "low"]


def test_cancellation_reaches_the_steps_of_a_nested_ensemble(serve, gate):
    outer = ensemble("outer", INPUT, outputs("y"), step("chain", "INPUT0=INPUT0", "y=y"))
    server = serve(gate.model("left"), gate.model("right"), chain(), outer)
    occupant = occupy(server, gate, "left")
    call = server.stub.ModelInfer.future(Line.message("queued", "outer"))
    server.wait_for_pending("left", 1)
    call.cancel()
    for model in ("left", "chain", "outer"):
        server.wait_for_metric(1, "nv_inference_request_failure", model=model, reason="CANCELED")
    occupant.answer()
    assert server.metric("nv_inference_exec_count", model="right") == 0


def test_max_inflight_requests_is_shared_by_all_callers(serve, gate):
    members = (
        gate.model("left", instances=4),
        models.identity("INT32", name="right", max_batch_size=8),
    )
    server = serve(*members, chain(max_inflight_requests=2))
    with rpc.Stream(server) as stream:
        for name in "abcd":
            stream.send(Line.message(name, "chain"))
        first, second = gate.next(), gate.next()
        assert sorted(first.ids + second.ids) == ["a", "b"]

        with rpc.Stream(server) as hasty:
            hasty.send(Line.message("cancelled", "chain"))
            hasty.send(Line.message("marker", "left"))
            marker = gate.next()
            assert marker.ids == ["marker"]
            marker.answer()
        server.wait_for_metric(1, "nv_inference_request_failure", model="chain", reason="CANCELED")

        first.fail()
        third = gate.next()
        second.answer()
        fourth = gate.next()
        assert (third.ids, fourth.ids) == (["c"], ["d"])
        third.answer()
        fourth.answer()
        assert sorted(bool(reply.error_message) for reply in stream.finish()) == [0, 0, 0, 1]


def test_a_request_keeps_the_members_that_it_began_with(serve, gate):
    flags = ["--model-control-mode=explicit", "--load-model=*"]
    server = serve(gate.model("left"), gate.model("right"), chain(), flags=flags)
    caller = gate.send(server, "chain", "a")
    left = gate.next()
    assert server.post("/v2/repository/models/right/unload").status == 200
    reply = gate.send(server, "chain", "late").receive()
    assert reply.status in (400, 404, 503) and re.search("'(right|chain)'", reply.error)
    left.answer()
    gate.next().answer()
    assert caller.receive().outputs() == {"y": [0]}
    server.wait_for_log("successfully unloaded 'right'")


def test_many_callers_get_their_own_answers(serve):
    """Both branches write to the join at once, from their own threads."""
    threads = 'parameters { key: "whelk.inline" value { string_value: "false" } }'
    ints = [[Tensor(name, "INT32", (16,)) for name in names] for names in ("ab", "y")]
    steps = (
        step("plain", "INPUT0=a INPUT1=b", "OUTPUT0=s"),
        step("batched", "INPUT0=a INPUT1=b", "OUTPUT1=d"),
        step("inline", "INPUT0=s INPUT1=d", "OUTPUT0=y"),
    )
    server = serve(
        models.add_sub("plain", config=f"{threads} instance_group {{ count: 2 }}"),
        models.add_sub("batched", config=f"{threads} dynamic_batching {{}}"),
        models.add_sub("inline", config="dynamic_batching {}"),
        ensemble("free", *ints, *steps),
        ensemble("limited", *ints, *steps, max_inflight_requests=1),
    )

    def call(caller):
        with wire.Connection(server.http_port) as connection:
            for turn in range(60):
                a = np.full((1, 16), 100 * caller + turn, np.int32)
                path = f"/v2/models/{'limited' if caller % 2 else 'free'}/infer"
                reply = connection.request("POST", path, wire.inputs(a=a, b=a * 3))
                assert reply.outputs() == {"y": (2 * a).ravel().tolist()}

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(8)))
    assert server.statistics("free")["inference_count"] == 240


def test_a_tensor_is_freed_after_its_last_reader(serve):
    if environment.SANITIZE:
        pytest.skip("a sanitizer keeps freed memory")
    names = [f"t{index}" for index in range(61)]
    ends = ([Tensor(name, "UINT8", (-1,))] for name in (names[0], names[-1]))
    steps = (copy("identity_uint8", *pair) for pair in zip(names, names[1:]))
    server = serve(models.identity("UINT8"), ensemble("long", *ends, *steps, max_batch_size=0))

    def peak_bytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    before, data = peak_bytes(), bytes(range(256)) * 16384
    body = {"inputs": [wire.tensor("t0", "UINT8", [len(data)], data)]}
    body["parameters"] = {"binary_data_output": True}
    assert server.infer("long", *wire.binary_body(body)).outputs() == {"t60": data}
    assert peak_bytes() - before < 20 * len(data)


def test_a_stop_lets_a_request_run_all_its_steps(serve, gate):
    steps = copy("left", "INPUT0", "t"), step("chain", "INPUT0=t", "y=y")
    outer = ensemble("outer", INPUT, outputs("y"), *steps)
    server = serve(gate.model("left"), gate.model("right"), chain(), outer)
    caller = gate.send(server, "outer", "a")
    first = gate.next()
    server.process.terminate()
    wait_until(lambda: server.get("/v2/health/ready").status == 400, "the server to begin its stop")
    first.answer()
    gate.next().answer()
    gate.next().answer()
    assert caller.receive().outputs() == {"y": [0]}
    assert server.wait().status == 0


def test_a_long_chain_of_steps_that_the_cache_answers_at_once(serve):
    names = [f"t{index}" for index in range(1001)]
    ends = ([Tensor(name, "INT32", (-1,))] for name in (names[0], names[-1]))
    steps = (copy("identity_int32", *pair) for pair in zip(names, names[1:]))
    server = serve(
        models.identity("INT32", config="response_cache { enable: true }"),
        ensemble("long", *ends, *steps, max_batch_size=0),
        flags=["--cache-config=local,size=1000000"],
    )
    for _ in range(2):
        reply = server.infer("long", wire.inputs(t0=np.array([4, 2], np.int32)))
        assert reply.outputs() == {"t1000": [4, 2]}
    assert server.statistics("identity_int32")["inference_stats"]["cache_hit"]["count"] == 1999
    server.wait_for_statistics("long", lambda entry: entry["execution_count"] == 2)


def test_members_are_reloaded_and_unloaded_under_load(serve, tmp_path):
    ends = ([Tensor(name, "INT32", (1,))] for name in "xy")
    steps = copy("versioned", "x", "t"), copy("versioned", "t", "y")
    twice = ensemble("twice", *ends, *steps, max_batch_size=0, max_inflight_requests=2)
    folder = models.repository(tmp_path / "r", models.versioned(versions=[1]), twice)
    flags = [f"--model-repository={folder}", "--model-control-mode=explicit", "--load-model=*"]
    server = serve(flags=flags)
    is_done, may_fail = threading.Event(), threading.Event()

    def call():
        """Both steps of a request run one copy of the member, so the sum is even."""
        with wire.Connection(server.http_port) as connection:
            while not is_done.is_set():
                body = wire.inputs(x=np.array([0], np.int32))
                reply = connection.request("POST", "/v2/models/twice/infer", body)
                if reply.status == 200 or not may_fail.is_set():
                    assert reply.outputs()["y"][0] % 2 == 0

    def control(action, model):
        assert server.post(f"/v2/repository/models/{model}/{action}").status == 200

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call) for _ in range(4)]
        try:
            for addend in range(2, 8):
                content = models.versioned(versions=[addend]).files[f"{addend}/model.onnx"]
                (folder / "versioned/1/model.onnx").write_bytes(content)
                control("load", "versioned")
                reply = server.infer("twice", wire.inputs(x=np.array([0], np.int32)))
                assert reply.outputs() == {"y": [2 * addend]}
            may_fail.set()
            for _ in range(3):
                control("unload", "versioned")
                control("load", "twice")
        finally:
            is_done.set()
        for caller in callers:
            caller.result()


def test_a_step_finds_its_member_by_namespace(serve, tmp_path):
    def adding(name, addend, *more):
        member = models.versioned(versions=[addend])
        return models.repository(tmp_path / name, member, *more)

    ends = ([Tensor(name, "INT32", (1,))] for name in "xy")
    far = step("versioned", "INPUT0=t", "OUTPUT0=y", more=f'model_namespace: "{tmp_path / "far"}"')
    both_homes = ensemble("both", *ends, copy("versioned", "x", "t"), far, max_batch_size=0)
    folders = adding("far", 10), adding("near", 1, both_homes)
    flags = ["--model-namespacing=true", *(f"--model-repository={path}" for path in folders)]
    reply = serve(flags=flags).infer("both", wire.inputs(x=np.array([100], np.int32)))
    assert reply.outputs() == {"y": [111]}


@pytest.mark.parametrize(("name", "datatype"), [("OUTPUT0", "FLOAT"), ("OTHER", "INT32")])
def test_a_member_is_reloaded_with_other_outputs_under_a_request(serve, gate, name, datatype):
    def casting(name, datatype):
        nodes = [models.node("Cast", "INPUT0", name, to=getattr(TensorProto, datatype))]
        output = Tensor(name, datatype.replace("FLOAT", "FP32"), (-1,))
        return models.onnx_model("right", nodes, INPUT, [output], max_batch_size=8)

    inner = ensemble("inner", INPUT, outputs("y"), copy("right", "INPUT0", "y"))
    steps = copy("left", "INPUT0", "t"), step("inner", "INPUT0=t", "y=y")
    outer = ensemble("outer", INPUT, outputs("y"), *steps)
    flags = ["--model-control-mode=explicit", "--load-model=*"]
    server = serve(gate.model("left"), casting("OUTPUT0", "INT32"), inner, outer, flags=flags)
    caller = gate.send(server, "outer", "a")
    left = gate.next()
    folder = server.log_path.parent / "models"
    shutil.rmtree(folder / "right")
    casting(name, datatype).write(folder)
    assert server.post("/v2/repository/models/right/load").status == 200
    left.answer()
    reply = caller.receive()
    assert reply.status == 503
    assert "'right' was reloaded, and no longer has the INT32 output 'OUTPUT0'" in reply.error
