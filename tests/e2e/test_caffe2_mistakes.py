"""NetDef files and configs that are wrong: each load fails, and says where and why."""

import itertools

import numpy as np
import pytest

from harness import models, netdefs
from harness.models import Model, Tensor
from harness.netdefs import Draft

IMAGE = (2, 4, 7, 6)
FILTER = (3, 4, 3, 3)
NET, INIT = "1/model.netdef", "1/init_model.netdef"
CASES = netdefs.load()
GOOD = CASES["net_residual_nchw"]
DATA = Tensor("gpu_0/data", "FP32", (3, 6, 6))
SOFTMAX = Tensor("gpu_0/softmax", "FP32", (5,))


@pytest.fixture(scope="module")
def load(serve_module, tmp_path_factory):
    """Loads a model into the one server, and gives the error, or "" if there is none."""
    folder = tmp_path_factory.mktemp("models")
    server = serve_module(flags=[f"--model-repository={folder}", "--model-control-mode=explicit"])
    numbers = itertools.count()

    def attempt(model):
        model.name = f"m{next(numbers)}"
        model.write(folder)
        reply = server.post(f"/v2/repository/models/{model.name}/load")
        return "" if reply.status == 200 else reply.error

    return attempt


def giving_y(case, varies=False):
    case.outputs = {"y": np.zeros(1, np.float32)}
    return case.model(varies=varies)


def configured(inputs=(DATA,), outputs=(SOFTMAX,), max_batch_size=8):
    return Model("", netdefs.config(inputs, outputs, max_batch_size), GOOD.model().files)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({INIT: None}, "init_model.netdef', the net that makes the weights"),
        ({NET: None}, "model.netdef' for model instance"),
        ({NET: b""}, "'model.netdef' has no operators"),
        ({INIT: b""}, "made by the 0 operators of 'init_model.netdef': 'w1', 'w10', 'w11', 'w12'"),
        ({INIT: GOOD.init[:-1]}, "'init_model.netdef' as a NetDef: it is cut short or damaged"),
        ({NET: GOOD.net[:100]}, "after 1 operators, at byte"),
        ({NET: GOOD.init, INIT: GOOD.net}, "'init_model.netdef' has the layers: swap them"),
        ({INIT: "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"}, "git lfs pull"),
        (
            {NET: 'name: "a"\nop {\n  type: "Relu"\n}\n'},
            "it is text, and the binary form is needed",
        ),
        ({NET: models.add_sub().onnx}, "it begins as an ONNX model does"),
        ({NET: b"\x12\x02\x0a\x05"}, "operator 1 is damaged"),
        ({NET: b"\x12\x00"}, "operator 1 has no type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file(load, files, message):
    model = configured()
    model.files = {name: data for name, data in (model.files | files).items() if data is not None}
    assert message in load(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"inputs": [Tensor("gpu0/data", "FP32", (3, 6, 6))]},
            "input 'gpu0/data', allowed inputs are: 'gpu_0/data'; did you mean 'gpu_0/data'?",
        ),
        ({"inputs": [DATA, Tensor("a", "FP32", (1,))]}, "unexpected inference input 'a'"),
        ({"inputs": [Tensor("w1", "FP32", (1,))]}, "of 'init_model.netdef': 'gpu_0/data'"),
        ({"outputs": [Tensor("gpu_0/sofmax", "FP32", (5,))]}, "did you mean 'gpu_0/softmax'?"),
        ({"outputs": [Tensor("gpu_0/softmax", "FP32", (6,))]}, "(shape [-1,5])"),
        ({"outputs": [Tensor("gpu_0/softmax", "FP64", (5,))]}, "model provides TYPE_FP32"),
        ({"outputs": [Tensor("w2", "FP32", (8,))]}, "for the model to support batching"),
        (
            {"inputs": [Tensor("gpu_0/data", "UINT8", (3, 6, 6))]},
            "is UINT8, and it takes only FP32",
        ),
        ({"inputs": [Tensor("gpu_0/data", "FP32", (6, 6, 3))]}, "not fit the input [-1,6,6,3]"),
        ({"inputs": [Tensor("gpu_0/data", "FP32", (3, 9, 9))]}, "gives 72 values a row"),
        ({"inputs": [Tensor("gpu_0/data", "FP32", (3, 2**30, 2**30))]}, "is too large"),
        ({"inputs": [Tensor("gpu_0/data", "FP32", (1,) * 8)]}, "has 9 dimensions"),
        ({"inputs": [Tensor("gpu_0/data", "FP32", (3, 6, 6), "optional: true")]}, "is optional"),
        ({"inputs": [], "outputs": []}, "must give its inputs and outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_config_that_does_not_fit(load, options, message):
    assert message in load(configured(**options))


def test_the_config_that_those_differ_from_loads(load):
    assert load(configured()) == ""


@pytest.mark.parametrize(
    ("kind", "weights", "arguments", "message"),
    [
        ("Relu", [], {"alpha": 0.1}, "argument 'alpha' is not supported"),
        ("Relu", [(1,)], {}, "it has 2 inputs, and takes at most 1"),
        ("Conv", [], {"kernel": 3}, "it has 1 inputs, and takes at least 2"),
        ("Conv", [FILTER], {}, "argument 'kernel' is missing"),
        ("Conv", [(0, 4, 3, 3)], {"kernel": 3}, "the shape [0,4,3,3], and so no values"),
        ("Conv", [FILTER], {"kernel": 3.0}, "argument 'kernel': expected an integer"),
        ("Conv", [FILTER], {"kernel": 2}, "the filter's shape [3,4,3,3] does not fit"),
        ("Conv", [FILTER], {"kernel": 3, "group": 2}, "kernel [3,3] and group 2"),
        ("Conv", [FILTER, (4,)], {"kernel": 3}, "'w2' has the shape [4], expected [3]"),
        ("Conv", [FILTER], {"kernel": 3, "stride": 0}, "argument 'stride': expected 1 to"),
        ("Conv", [FILTER], {"kernel": 3, "pad_t": 1}, "argument 'pad_l' is missing"),
        ("Conv", [FILTER], {"kernel": 3, "pads": [1, 1]}, "has 2 values, and the input needs 4"),
        ("Conv", [FILTER], {"kernel": 3, "kernels": [3, 2]}, "give the kernel two values"),
        ("Conv", [FILTER], {"kernel": 3, "dilation": 3}, "spans 7, and the padded input only 6"),
        ("Conv", [FILTER], {"kernel": 3, "pad": 1, "legacy_pad": 2}, "excludes other pads"),
        ("Conv", [FILTER], {"kernel": 3, "legacy_pad": 4}, "expected 0 to 3, got 4"),
        ("Conv", [FILTER], {"kernel": 3, "order": "CHWN"}, "expected NCHW or NHWC, got 'CHWN'"),
        ("Conv", [FILTER], {"kernel": 3, "activation": "Relu"}, "argument 'activation' is not"),
        ("MaxPool", [], {"kernel": 2, "count_include_pad": 1}, "argument 'count_include_pad'"),
        ("MaxPool", [], {"kernel": 2, "dilation": 2}, "a pool has no dilation"),
        ("MaxPool", [], {"kernel": 2, "pad": 2}, "a window may hold only padding"),
        ("MaxPool", [], {"global_pooling": 1, "stride": 2}, "global_pooling excludes"),
        ("SpatialBN", [(4,)] * 4, {}, "export the net with is_test=1"),
        ("SpatialBN", [(3,)] * 4, {"is_test": 1}, "'w1' has the shape [3], expected [4]"),
        ("Dropout", [], {"is_test": 0}, "export the net with is_test=1"),
        ("FC", [(3, 5), (3,)], {}, "gives 168 values a row, and the weights [3,5] take 5"),
        ("Softmax", [], {"axis": 4}, "there is no axis 4 among 4"),
        ("LRN", [], {"size": 2, "alpha": 1.0, "beta": 1.0}, "it needs an odd size"),
        ("Clip", [], {"min": 0}, "argument 'min': expected a float"),
        ("Add", [(4,)], {}, "the shape [4] of 'w1' does not fit the shape [2,4,7,6] of 'x'"),
        ("Add", [(4,)], {"axis": 1}, "an axis needs broadcast=1"),
        ("Mul", [(4,)], {"broadcast": 1, "axis": 2}, "of 'x' at axis 2"),
        ("Sum", [(6,)], {}, "the shape [6] of 'w1' does not fit"),
        ("Concat", [(2, 1, 7, 5)], {}, "the shape [2,1,7,5] of 'w1' does not fit"),
        ("ChannelShuffle", [], {"group": 3}, "that 3 groups can share"),
    ],
)
def test_a_wrong_operator(load, kind, weights, arguments, message):
    error = load(giving_y(netdefs.single("wrong", kind, IMAGE, *weights, **arguments)))
    assert f"operator 1 ({kind}) of 'model.netdef', which makes 'y': " in error
    assert message in error


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (
            "GivenTensorFill",
            {"shape": [3], "values": [1.0]},
            "takes 3 FP32 values, and 1 are given",
        ),
        ("GivenTensorFill", {"shape": [1], "values": [1]}, "takes 1 FP32 values, and 0 are given"),
        ("GivenTensorFill", {"shape": [-1]}, "argument 'shape': expected 0 to"),
        ("GivenTensorFill", {"shape": [1] * 9}, "a list of at most 8 integers"),
        ("GivenTensorFill", {"shape": [2**31 - 1] * 3}, "is too large"),
        ("GivenTensorByteStringToUInt8Fill", {"shape": [1], "values": "a"}, "list of one string"),
        ("ConstantFill", {"shape": [2**15] * 2}, "the model's constants exceed 2 GiB"),
        ("ConstantFill", {"shape": [1], "dtype": 12}, "dtype 12 is not supported"),
        ("ConstantFill", {"shape": [1], "dtype": 6, "value": 256}, "expected 0 to 255, got 256"),
    ],
)
def test_a_wrong_fill(load, kind, arguments, message):
    draft = Draft("wrong")
    draft.add("Add", [draft.input((1,)), draft.init.add(kind, [], "w", **arguments)], "y")
    error = load(giving_y(draft.case()))
    assert f"operator 1 ({kind}) of 'init_model.netdef', which makes 'w': " in error
    assert message in error


def test_all_unsupported_types_are_named_at_once(load):
    draft = Draft("strange")
    draft.init.add("XavierFill", [], "w", shape=[1])
    draft.input((1,), "y")
    for kind in ("Relu", "RoIAlign", "Int8Conv", "RoIAlign", "RoIAlign"):
        draft.add(kind, ["y"], "y")
    assert (
        "unsupported operators: XavierFill (operator 1 of 'init_model.netdef'), "
        "RoIAlign (operator 2 of 'model.netdef', and 2 more), "
        "Int8Conv (operator 3 of 'model.netdef'); the supported ones are Add, "
    ) in load(giving_y(draft.case()))


def test_a_second_output_is_not_computed(load):
    case = netdefs.single("mask", "Dropout", (2,), outputs=["z", "y"], is_test=1)
    assert "'y' is a further output of Dropout" in load(giving_y(case))


@pytest.mark.parametrize(
    ("name", "message"),
    [("conv_same_sparse", "needs fixed dims"), ("shuffle", "needs a fixed count of channels")],
)
def test_what_needs_fixed_dims_says_so(load, name, message):
    assert message in load(CASES[name].model(varies=True))
