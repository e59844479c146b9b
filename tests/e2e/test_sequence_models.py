"""What an ONNX model gets from the sequence batcher: control inputs, slots and implicit state."""

import concurrent.futures

import numpy as np
import pytest
from onnx import TensorProto

from harness import clients, sequences, wire
from harness.models import Tensor, node
from harness.sequences import NO_START, Steps, batching, initial, marks, state, summer, witness

ID_TYPES = {"UINT64": 2**64 - 1, "INT64": 2**40, "UINT32": 2**32 - 1, "INT32": 5, "BYTES": "é 1"}
OLDEST = "oldest { max_candidate_sequences: 6 }"
PAIRS = f"direct {{ minimum_slot_utilization: 0.5 max_queue_delay_microseconds: {10**10} }}"
FROM_FILE = 'data_file: "first"'
WARM_UP = """model_warmup { name: "bare" batch_size: 2
    inputs { key: "x" value { data_type: TYPE_INT32 dims: 1 zero_data: true } } %s }"""
OWN_START = 'inputs { key: "START" value { data_type: TYPE_INT32 dims: 1 zero_data: true } }'


def with_file(model, content):
    model.files["initial_state/first"] = content
    return model


def history(name, *lines, datatype="INT32", more_state=None, returns_state=False):
    """y is the first state, and then every x of the sequence so far."""
    to = TensorProto.STRING if datatype == "BYTES" else TensorProto.INT32
    config_type = datatype.replace("BYTES", "STRING")
    more_state = initial(config_type, (0,)) if more_state is None else more_state
    return sequences.model(
        name,
        [
            node("Cast", "x", "item", to=to),
            node("Concat", "past item", "present", axis=1),
            node("Identity", "present", "y"),
        ],
        [Tensor("x", "INT32", (1,)), Tensor("past", datatype, (-1,))],
        [Tensor("y", datatype, (-1,)), Tensor("present", datatype, (-1,))],
        ["past"] + ["present"] * (not returns_state),
        batching(state("past", "present", config_type, (-1,), more_state), *lines),
        max_batch_size=4,
    )


def ragged():
    """y is -x, and `counts` has the element counts of the whole batch."""
    made = sequences.model(
        "ragged",
        [
            node("Neg", "x", "y"),
            node("Shape", "sizes", "rows"),
            node("Concat", "rows rows", "square", axis=0),
            node("Expand", "sizes square", "counts"),
        ],
        [Tensor("x", "INT32", (-1,)), Tensor("sizes", "INT32", (-1,))],
        [Tensor("y", "INT32", (-1,)), Tensor("counts", "INT32", (-1, -1))],
        (),
        "",
        max_batch_size=0,
    )
    made.config = f"""backend: "onnxruntime" max_batch_size: 4 instance_group {{ count: 1 }}
        input {Tensor("x", "INT32", (-1,), "allow_ragged_batch: true").entry()}
        output [{Tensor("y", "INT32", (-1,)).entry()}, {Tensor("counts", "INT32", (-1,)).entry()}]
        batch_input {{ kind: BATCH_ELEMENT_COUNT target_name: "sizes" data_type: TYPE_INT32
            source_input: "x" }}
        batch_output {{ kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y" source_input: "x" }}
        {batching(PAIRS)}"""
    return made


def completed():
    made = summer("completed")
    made.config = batching(state("sum", "next", "INT32", (1,), initial("INT32", (1,))))
    return made


def served_by_both():
    return [
        *(witness(f"id_{kind}", kind) for kind in ID_TYPES),
        summer("direct", instances=2),
        summer("oldest", OLDEST, instances=2),
        summer("unbatched", max_batch_size=0, instances=3),
        summer(
            "in_place", more_state=initial("INT32", (1,)) + " use_same_buffer_for_input_output: 1"
        ),
        with_file(summer("from_file", more_state=initial("INT32", (1,), FROM_FILE)), b"\x64\0\0\0"),
        history("returned", more_state=initial("INT32", (1,)), returns_state=True),
        ragged(),
    ]


@pytest.fixture(scope="module")
def whelk(serve_module):
    grows = initial("INT32", (0,)) + " use_same_buffer_for_input_output: 1 use_growable_memory: 1"
    strings = initial("STRING", (2,), FROM_FILE)
    return serve_module(
        *served_by_both(),
        history("history"),
        history("history_oldest", OLDEST),
        history("history_growable", more_state=grows),
        history("unset", more_state=""),
        with_file(
            history("strings", datatype="BYTES", more_state=strings), wire.prefixed(b"a", b"")
        ),
        with_file(history("not_strings", datatype="BYTES", more_state=strings), b"\x64\0\0\0"),
        summer("warm", config=WARM_UP % ""),
        witness("warm_controls", config=WARM_UP % OWN_START),
        completed(),
    )


@pytest.fixture(scope="module", params=["whelk", "triton"])
def server(request, serve_module):
    """Holds whelk and real Triton, both with our backend, to the same answers."""
    if request.param == "whelk":
        return request.getfixturevalue("whelk")
    return serve_module(*served_by_both(), program="triton")


# Controls and slots


@pytest.mark.parametrize(("kind", "sequence"), ID_TYPES.items())
def test_controls_have_the_configs_values(server, kind, sequence):
    steps = Steps(server, f"id_{kind}")
    for flags, start, end in [
        ("start", 7, 0.5),
        ("", -3, 0.5),
        ("end", -3, 2.5),
        ("start end", 7, 2.5),
    ]:
        seen = steps(sequence, flags)
        controls = [seen[name] for name in ("start", "end", "ready", "id")]
        assert controls == [[start], [end], [True], [sequence]]


def test_a_sequence_keeps_its_row_and_the_gaps_are_not_ready(server):
    before = server.statistics("id_INT32")
    with Steps(server, "id_INT32") as steps:
        assert [steps(sequence, "start")["row"] for sequence in (1, 2, 3)] == [[0], [1], [2]]
        steps(1, "end")
        seen = steps(3)
        assert (seen["row"], seen["ready_rows"]) == ([2], [1])
        assert steps(4, "start")["row"] == [0]
    after = server.wait_for_statistics(
        "id_INT32", lambda now: now["execution_count"] >= before["execution_count"] + 9
    )
    assert after["inference_count"] == before["inference_count"] + 9


def test_a_gap_holds_zeros(whelk):
    with Steps(whelk, "id_BYTES") as steps:
        steps("a", "start", 50)
        assert steps("b", "start", 9)["x_sum"] == [9]


def test_ragged_inputs_of_two_sequences_share_a_batch(server):
    values = {1: [1, 2, 3], 2: [4]}
    with concurrent.futures.ThreadPoolExecutor() as pool:
        seen = list(
            pool.map(lambda at: Steps(server, "ragged")(at, "start end", values[at]), values)
        )
    assert [each["y"] for each in seen] == [[-1, -2, -3], [-4]]
    assert sorted(seen[0]["counts"]) == [1, 3]


# Bad requests


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({}, "must specify a non-zero or non-empty correlation ID"),
        (marks(0, "start"), "must specify a non-zero or non-empty correlation ID"),
        (marks("", "start"), "must specify a non-zero or non-empty correlation ID"),
        (marks(77), f"for sequence 77 to model 'direct' {NO_START}"),
        (marks("lost", "end"), f"for sequence lost to model 'direct' {NO_START}"),
    ],
)
def test_a_request_outside_any_sequence_is_refused(server, parameters, words):
    reply = server.infer("direct", sequences.step(1) | {"parameters": parameters})
    assert reply.status == 400
    assert words in reply.error


def test_a_refused_request_leaves_its_sequence_as_it_was(whelk):
    with Steps(whelk, "direct") as steps:
        steps(1, "start", 5)
        two_rows = steps.reply(1, "", [[1], [2]])
        assert "must specify batch-size 1 due to requirements of sequence batcher" in two_rows.error
        assert "it has 0 rows" in steps.reply(1, "", np.zeros((0, 1))).error
        assert "out of data bounds" in steps.reply(1, "", 100).error
        assert steps(1, "", 2) == {"y": [7]}


@pytest.mark.parametrize(
    ("kind", "sequence", "words"),
    [
        ("UINT64", "a", "'ID' data-type is 'BYTES', but model 'id_UINT64' expects 'UINT64'"),
        ("BYTES", 1, "expects 'BYTES': send sequence_id as a string"),
        ("INT32", 2**32 + 1, "sequence_id 4294967297 does not fit the INT32 control 'ID'"),
    ],
)
def test_an_id_that_the_control_cannot_hold_is_refused(whelk, kind, sequence, words):
    reply = Steps(whelk, f"id_{kind}").reply(sequence, "start")
    assert reply.status == 400
    assert words in reply.error


# State


@pytest.mark.parametrize("name", ["direct", "oldest", "unbatched", "in_place"])
def test_each_sequence_has_its_own_state(server, name):
    with Steps(server, name, batched=name != "unbatched") as steps:
        assert [steps(each, "start", 3)["y"] for each in (7, "7", 8)] == [[3]] * 3
        assert [steps(each, "", x)["y"] for each, x in [(8, 1), (7, 2), ("7", 4)]] == [
            [4],
            [5],
            [7],
        ]
        assert steps(7, "start", 1) == {"y": [1]}
        assert steps(8, "end", 6) == {"y": [10]}
        assert NO_START in steps.reply(8).error
    assert f"sequence 7 for model '{name}' has a conflict" in server.log


def test_a_state_starts_from_its_file(server):
    for _ in range(2):
        steps = Steps(server, "from_file")
        assert [steps(1, flags, 2)["y"] for flags in ("start", "end")] == [[102], [104]]


def test_a_state_is_an_output_only_if_the_config_lists_it(server):
    with Steps(server, "returned") as steps:
        assert steps(1, "start", 5) == {"present": [0, 5], "y": [0, 5]}
        assert steps(1, "", 6, outputs=[{"name": "y"}]) == {"y": [0, 5, 6]}
        assert steps(1, "", 7, outputs=[{"name": "present"}]) == {"present": [0, 5, 6, 7]}
    reply = Steps(server, "direct").reply(1, "start end", outputs=[{"name": "next"}])
    assert "unexpected inference output 'next'" in reply.error


@pytest.mark.parametrize(
    ("name", "first"), [("unset", [0]), ("strings", ["a", ""]), ("not_strings", ["", ""])]
)
def test_first_states(whelk, name, first):
    steps = Steps(whelk, name)
    steps(1, "start", 4)
    assert steps(1, "end", 5)["y"] == [*first, *map(type(first[0]), (4, 5))]
    assert "not_strings/initial_state/first' has no effect" in whelk.log


@pytest.mark.parametrize("name", ["history", "history_oldest", "history_growable"])
def test_more_callers_than_slots_with_states_of_unequal_shapes(whelk, name):
    def converse(caller):
        with clients.connect(whelk, ("grpc_stream", "grpc")[caller % 2]) as client:
            for length in (3 + caller, 1):
                said = [100 * caller + i for i in range(length)]
                for i, value in enumerate(said):
                    flags = "start" * (i == 0) + "end" * (i == length - 1)
                    x = {"x": np.array([[value]], np.int32)}
                    result = client.infer(name, x, **marks(caller + 1, flags))
                    assert result.as_numpy("y").tolist() == [said[: i + 1]]

    with concurrent.futures.ThreadPoolExecutor(9) as pool:
        list(pool.map(converse, range(9)))
    whelk.wait_for_pending(name, 0)


def test_warm_up_gets_the_controls_and_states_that_its_sample_lacks(whelk):
    for name in ("warm", "warm_controls"):
        assert whelk.statistics(name)["execution_count"] == 0
    assert Steps(whelk, "warm")(1, "start end", 3) == {"y": [3]}


def test_a_completed_config_does_not_ask_callers_for_the_state(whelk):
    assert [each["name"] for each in whelk.get("/v2/models/completed").json()["inputs"]] == ["x"]
    steps = Steps(whelk, "completed")
    assert [steps(1, flags, 2)["y"] for flags in ("start", "end")] == [[2], [4]]


def test_states_that_cannot_work_fail_the_load(serve):
    from_file = initial("INT32", (1,), FROM_FILE)
    misnamed, mistyped = summer("misnamed"), summer("mistyped", more_state=" ")
    misnamed.config = misnamed.config.replace('"next"', '"nxet"')
    mistyped.config = mistyped.config.replace(
        '"next" data_type: TYPE_INT32', '"y" data_type: TYPE_FP32'
    )
    log = serve.failing(
        summer("no_file", more_state=from_file),
        with_file(summer("short_file", more_state=from_file), b"\1\2"),
        history("huge", more_state=initial("INT32", (2**62,))),
        misnamed,
        mistyped,
    ).log
    for words in (
        "state 'sum' of model 'no_file'",
        "no_file/initial_state/first",
        "expects 4 bytes, but the data provided from",
        "is too large for any memory",
        "did you mean 'next'? (it is named in sequence_batching.state)",
        "'y' is TYPE_INT32 as an output but TYPE_FP32 as a state",
    ):
        assert words in log
