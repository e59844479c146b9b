"""What ensembles answer. These tests also hold for Triton (WHELK_TEST_SERVER=triton)."""

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, models, wire
from harness.ensembles import copy, ensemble, step, witness
from harness.models import Tensor

A = np.arange(32, dtype=np.int32).reshape(2, 16)
B = A * A
LONG = 400


def ints(*names):
    return [Tensor(name, "INT32", (16,)) for name in names]


def floats(dims, *names, **options):
    return [Tensor(name, "FP32", dims, **options) for name in names]


def served():
    yield models.add_sub()
    yield ensemble(
        "chain",
        ints("a", "b"),
        ints("x", "y"),
        step("add_sub", "INPUT0=s2 INPUT1=d2", "OUTPUT0=x OUTPUT1=y"),
        step("add_sub", "INPUT0=a INPUT1=b", "OUTPUT0=s1 OUTPUT1=d1"),
        step("add_sub", "INPUT0=s1 INPUT1=d1", "OUTPUT0=s2 OUTPUT1=d2"),
    )
    yield ensemble(
        "outer",
        ints("a", "b"),
        ints("middle", "z"),
        step("chain", "a=a b=b", "x=middle"),
        step("chain", "a=middle b=middle", "x=z"),
    )
    yield from (models.add_sub(name) for name in ("trunk", "left", "right", "first", "second"))
    yield ensemble(
        "tree",
        ints("a", "b"),
        ints("l", "r"),
        step("trunk", "INPUT0=a INPUT1=b", "OUTPUT0=s OUTPUT1=d"),
        step("left", "INPUT0=s INPUT1=a", "OUTPUT0=l"),
        step("right", "INPUT0=d INPUT1=b", "OUTPUT1=r"),
    )
    yield ensemble(
        "counted",
        ints("a", "b"),
        ints("x"),
        step("first", "INPUT0=a INPUT1=b", "OUTPUT0=s"),
        step("second", "INPUT0=s INPUT1=b", "OUTPUT0=x"),
    )
    yield ensemble("around", ints("a", "b"), ints("x"), step("counted", "a=a b=b", "x=x"))

    yield models.identity("FP32", (6,), "rows", max_batch_size=8)
    yield models.identity("FP32", (6,), "one_row")
    yield models.identity("FP32", (-1, 6), "matrix")
    for name, middle, batch in (("whole", "matrix", 8), ("squeezed", "one_row", 1)):
        steps = copy("rows", "x", "p"), copy(middle, "p", "q"), copy("rows", "q", "y")
        yield ensemble(name, floats((6,), "x"), floats((6,), "y"), *steps, max_batch_size=batch)
    yield ensemble(
        "unbatched", floats((6,), "x"), floats((6,), "y"), copy("rows", "x", "y"), max_batch_size=0
    )
    yield models.transpose()
    yield ensemble(
        "reshaped",
        floats((3, 2), "x", reshape=(6,)),
        floats((1, 6), "y", reshape=(6,)),
        copy("transpose", "x", "y"),
    )

    for datatype in ("BYTES", "FP32"):
        yield (member := models.identity(datatype))
        ends = ([Tensor(name, datatype, (-1,))] for name in "xy")
        steps = copy(member.name, "x", "t"), copy(member.name, "t", "y")
        yield ensemble(f"twice_{datatype}", *ends, *steps, max_batch_size=0)

    yield models.optional()
    x, y = floats((2,), "x"), floats((2,), "y")
    offset = floats((2,), "offset", config="optional: true")
    shift = step("optional", "INPUT0=x OFFSET=offset", "OUTPUT0=y")
    yield ensemble("maybe", x + offset, y, shift, max_batch_size=0)
    yield ensemble("never", x, y, copy("optional", "x", "y"), max_batch_size=0)

    yield models.classifier(max_batch_size=8)
    x, y = floats((4,), "x"), floats((4,), "y")
    yield ensemble("inherits", x, y, copy("classifier", "x", "y"))
    yield ensemble("inherits_twice", x, y, step("inherits", "x=x", "y=y"))
    y = floats((4,), "y", config='label_filename: "own.txt"')
    own = ensemble("overrides", x, y, copy("classifier", "x", "y"))
    own.files["own.txt"] = "a\nb\nc\nd\n"
    yield own

    yield models.versioned(config="version_policy { all {} }")
    x, y = ([Tensor(name, "INT32", (1,))] for name in "xy")
    steps = step("versioned", "INPUT0=x", "OUTPUT0=t", version=1), copy("versioned", "t", "y")
    yield ensemble("versions", x, y, *steps, max_batch_size=0)
    names = ["x", *(f"t{index}" for index in range(1, LONG)), "y"]
    steps = (copy("versioned", *pair) for pair in zip(names, names[1:]))
    yield ensemble("long", x, y, *steps, max_batch_size=0)

    yield models.lookup()
    x, y = ([Tensor(name, "INT64", (1,))] for name in "xy")
    yield ensemble(
        "fails", x, y, copy("lookup", "x", "t"), copy("lookup", "t", "y"), max_batch_size=0
    )

    yield from (witness("front"), witness("back"), witness("lenient", optional=True))
    x, y = ([Tensor(name, "BYTES", (1,))] for name in "xy")
    steps = copy("front", "x", "t"), copy("lenient", "t", "u"), copy("back", "u", "y")
    yield ensemble("witnesses", x, y, *steps, max_batch_size=0)


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*served())


@pytest.fixture(scope="module")
def client(server):
    with clients.connect(server, "http") as connected:
        yield connected


def successes(server, model):
    return server.statistics(model)["inference_stats"]["success"]["count"]


@pytest.mark.parametrize("kind", ["http", "grpc", "grpc_stream"])
def test_steps_run_in_the_order_of_their_tensors(server, kind):
    with clients.connect(server, kind) as client:
        result = client.infer("chain", {"a": A, "b": B}, request_id="mine")
        np.testing.assert_array_equal(result.as_numpy("x"), 2 * (A + B))
        np.testing.assert_array_equal(result.as_numpy("y"), 2 * (A - B))
        response = client.response(result)
        assert (response["id"], response["model_name"]) == ("mine", "chain")


def test_nested_with_an_output_that_a_step_reads_too(client):
    result = client.infer("outer", {"a": A, "b": B})
    np.testing.assert_array_equal(result.as_numpy("middle"), 2 * (A + B))
    np.testing.assert_array_equal(result.as_numpy("z"), 8 * (A + B))


def test_only_the_steps_of_the_wanted_outputs_run(server, client):
    def ask(*names):
        wanted = [client.api.InferRequestedOutput(name) for name in names]
        result = client.infer("tree", {"a": A, "b": B}, outputs=wanted)
        assert sorted(output["name"] for output in result.get_response()["outputs"]) == [*names]
        return result

    np.testing.assert_array_equal(ask("l").as_numpy("l"), 2 * A + B)
    assert [successes(server, name) for name in ("trunk", "left", "right")] == [1, 1, 0]
    np.testing.assert_array_equal(ask("r").as_numpy("r"), A - 2 * B)
    ask("l", "r")
    assert [successes(server, name) for name in ("trunk", "left", "right")] == [3, 2, 2]


@pytest.mark.parametrize(
    ("model", "shape"),
    [("whole", (3, 6)), ("whole", (1, 6)), ("squeezed", (1, 6)), ("unbatched", (6,))],
)
def test_members_with_and_without_a_batch(client, model, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    np.testing.assert_array_equal(client.infer(model, {"x": x}).as_numpy("y"), x, strict=True)


def test_the_ensemble_and_its_member_both_reshape(client):
    x = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
    wanted = x.reshape(2, 2, 3).transpose(0, 2, 1).reshape(2, 1, 6)
    np.testing.assert_array_equal(
        client.infer("reshaped", {"x": x}).as_numpy("y"), wanted, strict=True
    )


def test_bytes(client):
    x = np.array([b"", b"whelk", b"\0\xff" * 999], np.object_)
    assert client.infer("twice_BYTES", {"x": x}).as_numpy("y").tolist() == x.tolist()


@pytest.mark.parametrize("count", [0, 1, 128, 129, 300_000])
def test_tensors_of_any_size(client, count):
    x = np.arange(count, dtype=np.float32)
    np.testing.assert_array_equal(
        client.infer("twice_FP32", {"x": x}).as_numpy("y"), x, strict=True
    )


def test_optional_inputs(client):
    x = np.array([1, 2], np.float32)
    assert client.infer("maybe", {"x": x, "offset": x}).as_numpy("y").tolist() == [2, 4]
    assert client.infer("maybe", {"x": x}).as_numpy("y").tolist() == [11, 22]
    assert client.infer("never", {"x": x}).as_numpy("y").tolist() == [11, 22]


@pytest.mark.parametrize(
    ("model", "label"), [("inherits", "cockle"), ("inherits_twice", "cockle"), ("overrides", "c")]
)
def test_labels(client, model, label):
    wanted = [client.api.InferRequestedOutput("y", class_count=1)]
    result = client.infer(model, {"x": np.array([[1, 2, 9, 3]], np.float32)}, outputs=wanted)
    assert result.as_numpy("y").tolist() == [[f"9.000000:2:{label}".encode()]]


def test_a_step_names_a_version_or_takes_the_latest(client):
    assert client.infer("versions", {"x": np.array([100], np.int32)}).as_numpy("y") == [104]


def test_a_long_chain(client):
    assert client.infer("long", {"x": np.array([0], np.int32)}).as_numpy("y") == [3 * LONG]


@pytest.mark.parametrize("sequence", [0, 7, "seven"])
def test_the_response_gives_the_place_in_the_sequence(client, sequence):
    result = client.infer(
        "chain", {"a": A, "b": B}, sequence_id=sequence, sequence_start=bool(sequence)
    )
    wanted = {"sequence_id": sequence, "sequence_start": bool(sequence), "sequence_end": False}
    assert result.get_response()["parameters"] == wanted


def ask_witnesses(server, parameters):
    tensors = [wire.tensor("x", "BYTES", [1], [""])]
    return server.infer("witnesses", {"inputs": tensors, "parameters": parameters})


@pytest.mark.parametrize(
    ("parameters", "seen", "place"),
    [
        ({}, "0 0 0", (0, False, False)),
        (
            {"sequence_id": 5, "sequence_end": True, "timeout": 9000000},
            "5 2 9000000",
            (5, False, True),
        ),
        ({"sequence_id": "s", "sequence_start": True}, "s 1 0", ("s", True, False)),
        ({"front.sequence_id": 8, "front.sequence_start": True}, "8 1 0", (8, True, False)),
        (
            {"sequence_id": 5, "sequence_start": True, "front.sequence_id": 8},
            "8 0 0",
            (8, False, False),
        ),
        ({"sequence_id": 5, "lenient.sequence_end": True}, "5 2 0", (5, False, True)),
        ({"sequence_id": 5, "back.sequence_id": 6}, "5 0 0", (6, False, False)),
    ],
)
def test_a_step_gets_the_callers_sequence_or_one_set_upstream(server, parameters, seen, place):
    reply = ask_witnesses(server, parameters)
    assert reply.outputs() == {"y": [seen]}
    names = "sequence_id", "sequence_start", "sequence_end"
    assert reply.json()["parameters"] == dict(zip(names, place))


def test_a_step_sets_a_sequence_id_that_is_text(server):
    if not server.is_whelk:
        pytest.skip("Triton reads the characters of such an id as a pointer")
    reply = ask_witnesses(server, {"sequence_id": 5, "front.sequence_id": "new"})
    assert reply.outputs() == {"y": ["new 0 0"]}
    assert reply.json()["parameters"]["sequence_id"] == "new"


@pytest.mark.parametrize("name", ["sequence_id", "sequence_start", "sequence_end"])
def test_a_step_sets_a_sequence_parameter_of_the_wrong_type(server, name):
    reply = ask_witnesses(server, {f"front.{name}": True if name == "sequence_id" else 1})
    assert reply.status == 400 and f"parameter '{name}' to be" in reply.json()["error"]


def test_the_last_steps_response_parameters_reach_the_caller(server):
    if not server.is_whelk:
        pytest.skip("Triton drops them")
    parameters = ask_witnesses(server, {"front.inner": 1, "back.outer": "kept"}).json()[
        "parameters"
    ]
    assert parameters["outer"] == "kept" and "inner" not in parameters


def test_a_step_leaves_out_an_output(server):
    assert ask_witnesses(server, {"front.omit": True}).outputs() == {"y": ["0 0 0"]}
    assert ask_witnesses(server, {"back.omit": True}).outputs() == {}
    reply = ask_witnesses(server, {"lenient.omit": True})
    assert reply.status == 400
    assert reply.json()["error"].startswith("in ensemble 'witnesses', ")
    assert "expected 1 inputs but got 0 inputs for model 'back'" in reply.json()["error"]


def test_a_step_ends_without_a_response(server):
    reply = ask_witnesses(server, {"front.mute": True})
    assert (
        reply.status == 400 and "unexpected deadlock, at least one output" in reply.json()["error"]
    )


def test_statistics_sum_the_steps(server, client):
    client.infer("around", {"a": A, "b": B})
    counted, around, *steps = (
        server.wait_for_statistics(name, lambda entry: entry["execution_count"] == 1)
        for name in ("counted", "around", "first", "second")
    )
    for entry in (counted, around):
        assert entry["inference_count"] == 2
        assert [batch["batch_size"] for batch in entry["batch_stats"]] == [2]
        for phase in ("compute_input", "compute_infer", "compute_output"):
            total = sum(member["inference_stats"][phase]["ns"] for member in steps)
            assert entry["inference_stats"][phase] == {"count": 1, "ns": total}
    whole = counted["inference_stats"]["success"]["ns"]
    assert whole >= max(member["inference_stats"]["compute_infer"]["ns"] for member in steps)
    assert server.metric("nv_inference_pending_request_count", model="counted") == 0


def test_an_error_names_the_step(server, client):
    with pytest.raises(InferenceServerException) as caught:
        client.infer("fails", {"x": np.array([1], np.int64)})
    message = caught.value.message()
    assert message.startswith("in ensemble 'fails', ") and "idx=20" in message
    if server.is_whelk:
        assert message.endswith("(step 1, model 'lookup')")
        entry = server.statistics("fails")["inference_stats"]
        assert (entry["success"]["count"], entry["fail"]["count"]) == (0, 1)


def test_a_batch_that_a_member_cannot_take(server):
    reply = server.infer("squeezed", wire.inputs(x=np.zeros((2, 6), np.float32)))
    assert reply.status == 400 and "batch-size must be <= 1 for 'squeezed'" in reply.error


def test_metadata_and_config(server):
    assert server.get("/v2/models/chain").json()["platform"] == "ensemble"
    config = server.get("/v2/models/chain/config").json()
    assert config["model_transaction_policy"] == {"decoupled": False}
    assert config["instance_group"] == []
    assert len(config["ensemble_scheduling"]["step"]) == 3
