"""TorchScript models, against PyTorch called directly."""

import os
import signal
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from tritonclient.grpc import InferRequestedOutput
from tritonclient.utils import InferenceServerException

from harness import sequences
from harness import torch_models as torch
from harness.models import Tensor
from harness.torch_models import WAITS_FOR_A_FULL_BATCH, infer, model, tensors
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

NET_TENSORS = (
    [Tensor("image", "FP32", (3, 8, 8))],
    [Tensor("scores", "FP32", (5,)), Tensor("rows", "INT64", (1,))],
)
EVERYTHING_TENSORS = (
    [
        Tensor("words", "BYTES", (-1,)),
        Tensor("offset", "INT32", (1,), "optional: true"),
        Tensor("grid", "INT32", (-1, -1)),
        Tensor("brain", "BF16", (-1,)),
        Tensor("half", "FP16", (-1,)),
        Tensor("flags", "BOOL", (-1,), "optional: true"),
    ],
    [
        Tensor("moved__0", "INT32", (-1, -1)),
        Tensor("words__1", "BYTES", (-1,)),
        Tensor("brain__2", "BF16", (-1,)),
        Tensor("half__3", "FP16", (-1,)),
        Tensor("flags__4", "BOOL", (-1,)),
        Tensor("mode__5", "BOOL", (2,)),
        Tensor("double__6", "FP32", (-1, -1)),
        Tensor("absent__7", "FP32", (-1,)),
    ],
)
GOOD_OUTPUTS = [tensor.name for tensor in EVERYTHING_TENSORS[1][:6]]
EVERYTHING = {
    "grid": np.arange(6, dtype=np.int32).reshape(2, 3),
    "words": np.array([b"", "mú".encode(), b"a\0b"], object),
    "brain": np.array([1.5, 7, -3e30], ml_dtypes.bfloat16),
    "half": np.array([0.25], np.float16),
    "flags": np.array([True, False]),
}
RAGGED = """
batch_input { kind: BATCH_ELEMENT_COUNT target_name: "counts" data_type: TYPE_INT32
              source_input: "flat" }
batch_output { kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "doubled" source_input: "flat" }
"""
START = sequences.control("START__2", "START", "int32_false_true: [0, 1]")
TOTAL = sequences.state("total__1", "next__1", "INT32", (1,), sequences.initial("INT32", (1,)))
BOTH_SLOTS = (
    f"direct {{ max_queue_delay_microseconds: {sequences.HOUR_US} minimum_slot_utilization: 1 }}"
)

# The names of Pair's inputs and outputs, and which of each is first in forward().
NAMINGS = {
    "by_argument": ("right left", "difference digits", "left", "difference"),
    "by_index": ("B__1 A__0", "digits__1 difference__0", "A__0", "difference__0"),
    "by_order": ("right other", "difference__1 digits", "right", "difference__1"),
}

# The file, its inputs and outputs, more config, and the message.
MISTAKES = {
    "too_few": (
        ("pair", tensors("left"), tensors("y"), ""),
        "configuration expects 1 inputs, model provides 2: forward(left, right)",
    ),
    "twice": (
        ("pair", tensors("a__0 b__0"), tensors("y"), ""),
        "the inputs 'a__0' and 'b__0' are both for argument 0",
    ),
    "beyond": (
        ("pair", tensors("a__0 b__2"), tensors("y"), ""),
        "input 'b__2' is for argument 2, counted from 0, but the model takes 2",
    ),
    "unsigned": (
        ("pair", tensors("left right", "UINT32"), tensors("y"), ""),
        "unsupported datatype TYPE_UINT32 for input 'left' for model 'unsigned'",
    ),
    "text": (
        ("pair", tensors("left right", "BYTES"), tensors("y"), ""),
        "input 'left' is TYPE_STRING, but the argument 'left' of forward() is Tensor",
    ),
    "table_of_text": (
        ("pair", tensors("left right"), tensors("y", "BYTES", (2, 2)), ""),
        "only supports 1 dimensional List of String as output for 'y'",
    ),
    "number": (
        ("counted", tensors("x times"), tensors("y"), ""),
        "An input of type 'int' was detected in the model",
    ),
    "state": (
        ("summer", tensors("x__0"), tensors("y"), sequences.batching(START, TOTAL)),
        "with state but not all inputs and outputs follow the <name>__<index> naming convention",
    ),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return torch.make(tmp_path_factory.mktemp("made"), "scripts")


def mistaken(files, name):
    file, inputs, outputs, config = MISTAKES[name][0]
    return model(name, files / f"{file}.pt", inputs, outputs, config=config)


@pytest.fixture(scope="module")
def errors(files):
    return torch.binding_errors([mistaken(files, name) for name in MISTAKES])


@pytest.fixture(scope="module")
def server(serve_module, files):
    one = tensors("x", dims=(1,))
    each_row = {"dims": (1,), "reshape": ()}
    models = [
        model("net", files / "net.pt", *NET_TENSORS, batch=4, config=WAITS_FOR_A_FULL_BATCH),
        model("everything", files / "everything.pt", *EVERYTHING_TENSORS),
        model(
            "tuned",
            files / "everything.pt",
            *EVERYTHING_TENSORS,
            config="instance_group { kind: KIND_MODEL }",
            INFERENCE_MODE="false",
            DISABLE_OPTIMIZED_EXECUTION="true",
            DISABLE_CUDNN="true",
            ENABLE_CACHE_CLEANING="true",
            ENABLE_JIT_EXECUTOR="false",
            ENABLE_JIT_PROFILING="false",
            ENABLE_TENSOR_FUSER="false",
            INTRA_OP_THREAD_COUNT="3",
            INTER_OP_THREAD_COUNT="5",
        ),
        model(
            "keyed",
            files / "keyed.pt",
            [Tensor("a", "INT32", (-1,)), Tensor("b", "INT32", (-1,), "optional: true")],
            tensors("total negated"),
        ),
        model(
            "ragged",
            files / "ragged.pt",
            [
                Tensor("flat", "FP32", (-1,), "allow_ragged_batch: true"),
                Tensor("names", "BYTES", **each_row),
            ],
            [
                Tensor("doubled", "FP32", (-1,)),
                Tensor("sums", "FP32", **each_row),
                Tensor("upper", "BYTES", **each_row),
            ],
            batch=2,
            config=RAGGED + WAITS_FOR_A_FULL_BATCH,
        ),
        model(
            "summer",
            files / "summer.pt",
            tensors("x__0", dims=(1,)),
            tensors("y__0", dims=(1,)),
            batch=2,
            config=sequences.batching(START, TOTAL),
        ),
        model(
            "slots",
            files / "slots.pt",
            one,
            tensors("y", dims=(1,)),
            batch=2,
            config=sequences.batching(BOTH_SLOTS),
        ),
        model("training", files / "training.pt", tensors("x", "FP32"), tensors("y", "FP32")),
    ]
    for name, (inputs, outputs, _, _) in NAMINGS.items():
        models.append(model(name, files / "pair.pt", tensors(inputs), tensors(outputs)))
    models.append(mistaken(files, "too_few"))
    return serve_module(*models, flags=[*torch.EXPLICIT, "--log-verbose=1"])


@pytest.fixture(scope="module")
def net(server, files):
    torch.load(server, "net")
    return torch.reference(files, "net")


@pytest.fixture(scope="module")
def everything(server):
    torch.load(server, "everything")
    return lambda *arguments, **changes: ask(server, "everything", *arguments, **changes)


def ask(server, name, outputs=GOOD_OUTPUTS, **changes):
    arrays = {key: value for key, value in (EVERYTHING | changes).items() if value is not None}
    return infer(server, name, arrays, outputs=list(map(InferRequestedOutput, outputs)))


def ints(*values):
    return np.array(values, np.int32)


def test_three_requests_share_one_forward_and_match_pytorch(server, net):
    before = server.statistics("net")["execution_count"]
    found = torch.joined(torch.in_parts(server, "net", {"image": net["image"]}))
    torch.assert_close(found["scores"], net["scores"])
    assert found["rows"].tolist() == [[4]] * 4
    assert server.statistics("net")["execution_count"] == before + 1


def test_a_request_that_raises_fails_alone_with_the_models_traceback(server, net):
    image = net["image"].copy()
    image[3] = 2000
    *good, bad = torch.in_parts(server, "net", {"image": image})
    torch.assert_close(torch.joined(good)["scores"], net["scores"][:3])
    assert "PyTorch execute failure" in bad.message()
    assert "whelk_torch" not in bad.message()
    for text in (bad.message(), server.log):
        assert "torch_maker.py" in text
        assert "ValueError: too bright" in text
    assert server.statistics("net")["inference_stats"]["fail"]["count"] == 1


def test_each_type_crosses_both_ways(everything):
    found = everything()
    assert found["moved__0"].tolist() == (EVERYTHING["grid"] * 3).T.tolist()  # not contiguous
    assert found["words__1"].tolist() == [b"!", "mú!".encode(), b"a\0b!"]
    assert found["brain__2"].tolist() == (EVERYTHING["brain"][::-2].astype(float) * 2).tolist()
    assert found["half__3"].tolist() == [0.5]
    assert found["flags__4"].tolist() == [False, True]
    assert found["mode__5"].tolist() == [True, False]


def test_empty_and_large_tensors(everything):
    grid = np.arange(3_000_000, dtype=np.int32).reshape(1000, -1)
    found = everything(grid=grid, words=np.array([], object), half=np.array([], np.float16))
    np.testing.assert_array_equal(found["moved__0"], grid.T * 3)
    assert found["words__1"].shape == found["half__3"].shape == (0,)


def test_optional_inputs(everything):
    assert everything(offset=ints(100))["moved__0"][0].tolist() == [100, 109]
    with pytest.raises(InferenceServerException, match="input 'flags' was left out, but its arg"):
        everything(flags=None)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("double__6", "datatype TYPE_FP32 for output 'double__6', model provides TYPE_FP64"),
        ("absent__7", "an output index which doesn't exist. This model has 7 outputs"),
    ],
)
def test_an_output_that_is_not_as_configured(everything, output, message):
    with pytest.raises(InferenceServerException, match=message) as raised:
        everything([output])
    assert raised.value.status() == "StatusCode.INVALID_ARGUMENT"


def test_parameters_reach_pytorch(server):
    torch.load(server, "tuned")
    assert ask(server, "tuned")["mode__5"].tolist() == [False, False]
    assert (
        "'tuned_0_0' has 3 intra-op and 5 inter-op threads. Inference Mode is disabled. Optimized "
        "execution is disabled. Tensor fuser is disabled. cuDNN is disabled."
    ) in server.log
    assert "model 'tuned': parameter" not in server.log


@pytest.mark.parametrize("name", NAMINGS)
def test_names_decide_the_places(server, name):
    inputs, outputs, first_input, first_output = NAMINGS[name]
    torch.load(server, name)
    found = infer(
        server, name, {key: ints(7 if key == first_input else 2) for key in inputs.split()}
    )
    expected = {key: [5 if key == first_output else 72] for key in outputs.split()}
    assert {key: array.tolist() for key, array in found.items()} == expected
    warning = f"model '{name}': input 'right' is passed as argument 0 of forward(left, right)"
    assert (warning in server.log) == (name == "by_order")


def test_dictionaries_in_and_out(server):
    torch.load(server, "keyed")
    found = infer(server, "keyed", {"a": ints(1), "b": ints(2)})
    assert (found["total"].tolist(), found["negated"].tolist()) == ([3], [-3])
    assert infer(server, "keyed", {"a": ints(1)})["total"].tolist() == [1]


def test_ragged_batches_and_a_string_in_each_row(server):
    def call(name, *flat):
        arrays = {"flat": np.array([flat], np.float32), "names": np.array([[name]], object)}
        return lambda: {key: a.tolist() for key, a in infer(server, "ragged", arrays).items()}

    torch.load(server, "ragged")
    assert torch.at_once(call(b"ab", 1, 2, 3), call(b"c", 10)) == [
        {"doubled": [[2, 4, 6]], "sums": [[6]], "upper": [[b"AB"]]},
        {"doubled": [[20]], "sums": [[10]], "upper": [[b"C"]]},
    ]


def test_sequences_with_controls_and_implicit_state(server):
    def step(sequence, flags, value):
        marks = sequences.marks(sequence, flags)
        return infer(server, "summer", {"x__0": ints([value])}, **marks)["y__0"].item()

    torch.load(server, "summer")
    steps = [(1, "start", 5), (2, "start", 100), (1, "", 6), (2, "end", 1), (1, "end", 7)]
    assert [step(*each) for each in steps] == [5, 100, 11, 101, 18]


def test_a_failure_does_not_move_a_sequence_into_anothers_row(server):
    def steps(flags, *values):
        return torch.at_once(
            *(
                lambda n=n, value=value: infer(
                    server, "slots", {"x": ints([value])}, **sequences.marks(n, flags)
                )["y"].item()
                for n, value in enumerate(values, 1)
            )
        )

    torch.load(server, "slots")
    assert steps("start", 1, 100) == [1, 100]
    for values in ((-1, 7), (7, -1)):
        assert all("negative" in str(outcome) for outcome in steps("", *values))
    assert steps("end", 1, 1) == [2, 101]


def test_a_model_saved_for_training_gets_a_warning(server):
    torch.load(server, "training")
    assert "model 'training' was saved with its Dropout in training mode" in server.log


@pytest.mark.parametrize("name", MISTAKES)
def test_a_config_that_does_not_fit_the_model(errors, name):
    assert MISTAKES[name][1] in errors[name]


def test_such_a_config_fails_the_load(server):
    assert MISTAKES["too_few"][1] in torch.refusal(server, "too_few")


def test_a_traced_model_on_one_cpu_comes_back_after_its_worker_is_killed(serve, files):
    expected = torch.reference(files, "traced")
    traced = model(
        "traced",
        files / "traced.pt",
        tensors("x", "FP32", (4,)),
        tensors("y", "FP32", (3,)),
        batch=2,
    )
    server = serve(
        traced,
        flags=["--log-verbose=1"],
        variables={"OMP_NUM_THREADS": None},
        wrapper=["taskset", "-c", min(os.sched_getaffinity(0))],
    )
    assert "has 1 intra-op and 1 inter-op threads" in server.log
    torch.assert_close(infer(server, "traced", {"x": expected["x"]})["y"], expected["y"])

    lists = Path(f"/proc/{server.process.pid}/task").glob("*/children")
    (worker,) = [int(word) for file in lists for word in file.read_text().split()]
    os.kill(worker, signal.SIGKILL)
    server.wait_for_log("was ended by signal 9")
    wait_until(lambda: server.get("/v2/models/traced/ready").status == 200, "the restart")
    torch.assert_close(infer(server, "traced", {"x": expected["x"]})["y"], expected["y"])
