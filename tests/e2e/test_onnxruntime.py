"""The ONNX Runtime backend: what it makes of a model's file and config, and what it computes."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness import models, sequences, wire
from harness.models import Model, Tensor, node

FLOAT = TensorProto.FLOAT


def value(name, shape, element_type=FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


def optional_value(name, shape):
    tensor_type = helper.make_tensor_type_proto(FLOAT, shape)
    return helper.make_value_info(name, helper.make_optional_type_proto(tensor_type))


def bare(name, nodes, inputs, outputs, weights=None, config=None):
    """A model whose graph is declared apart from its config, which it may lack."""
    initializers = [numpy_helper.from_array(array, key) for key, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, name, inputs, outputs, initializers)
    content = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    return Model(name, config, {"1/model.onnx": content.SerializeToString()})


def negate(name, shape, config=None):
    return bare(name, [node("Neg", "x", "y")], [value("x", shape)], [value("y", shape)], {}, config)


def config_of(max_batch_size, inputs, outputs, more=""):
    return models.config_text("onnxruntime", max_batch_size, inputs, outputs, more)


def fp32(name, *dims, **options):
    return Tensor(name, "FP32", dims, **options)


def floats(**lists):
    return wire.inputs(**{name: np.array(data, np.float32) for name, data in lists.items()})


def shapes(reply):
    return {output["name"]: output["shape"] for output in reply.json()["outputs"]}


def full_batches(rows):
    """Holds requests back until they have this many rows."""
    delay = "max_queue_delay_microseconds: 50000000"
    return f"dynamic_batching {{ preferred_batch_size: {rows} {delay} }}"


def as_one_batch(server, model, *requests):
    """Queues bodies, or (body, headers) pairs, in this order. The last must complete the batch."""
    connections = []
    for request in requests:
        if connections:
            server.wait_for_pending(model, len(connections))
        connections.append(server.connect())
        body, headers = request if isinstance(request, tuple) else (request, None)
        connections[-1].send("POST", f"/v2/models/{model}/infer", body, headers)
    return [connection.receive() for connection in connections]


# Auto-complete

UNCONFIGURED = [
    negate("batching", ["n", 2, "m"]),
    negate("one_value_a_row", ["n"]),
    negate("fixed_batch", [1, 2]),
    negate("scalar", []),
    negate("own_batch_size", ["n", 2], "max_batch_size: 9"),
    negate("batch_of_one", [1, 2], "max_batch_size: 1"),
    negate("inputs_given", ["n", "m"], f"input {fp32('x', 2).entry()}"),
    bare(
        "weights_as_inputs",
        [node("Add", "x bias", "y")],
        [value("x", ["n", 2]), value("bias", [2])],
        [value("y", ["n", 2])],
        {"bias": np.array([10, 20], np.float32)},
    ),
    bare(
        "with_sequence",
        [node("Neg", "x", "y"), node("SequenceConstruct", "x x", "both")],
        [value("x", ["n", 2])],
        [value("y", ["n", 2]), helper.make_tensor_sequence_value_info("both", FLOAT, None)],
    ),
    bare(
        "optional_type",
        [node("OptionalHasElement", "maybe", "given"), node("Neg", "x", "y")],
        [value("x", [2]), optional_value("maybe", [2])],
        [value("y", [2]), value("given", [], TensorProto.BOOL)],
    ),
    bare(
        "optional_output",
        [node("Identity", "maybe", "same"), node("Neg", "x", "y")],
        [value("x", [2]), optional_value("maybe", [2])],
        [value("y", [2]), optional_value("same", [2])],
    ),
]


@pytest.fixture(scope="module")
def unconfigured(serve_module):
    return serve_module(*UNCONFIGURED)


@pytest.mark.parametrize(
    ("model", "max_batch_size", "dims", "shape"),
    [
        ("batching", 4, [2, -1], [3, 2, 5]),
        ("one_value_a_row", 4, [1], [3, 1]),
        ("fixed_batch", 0, [1, 2], [1, 2]),
        ("scalar", 0, [1], [1]),
        ("own_batch_size", 9, [2], [9, 2]),
        ("batch_of_one", 1, [2], [1, 2]),
        ("inputs_given", 4, [2], [1, 2]),
    ],
)
def test_a_config_is_completed_from_the_graph(unconfigured, model, max_batch_size, dims, shape):
    config = unconfigured.get(f"/v2/models/{model}/config").json()
    assert config["max_batch_size"] == max_batch_size
    assert ("dynamic_batching" in config) == (max_batch_size > 1)
    assert [(i["name"], i["data_type"], i["dims"]) for i in config["input"]] == [
        ("x", "TYPE_FP32", dims)
    ]
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    reply = unconfigured.infer(model, floats(x=x))
    assert reply.outputs() == {"y": (-x).ravel().tolist()}
    assert shapes(reply) == {"y": shape}


def test_a_weight_listed_as_an_input_stays_hidden(unconfigured):
    metadata = unconfigured.get("/v2/models/weights_as_inputs").json()
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 2]}]
    assert unconfigured.infer("weights_as_inputs", floats(x=[[1, 2]])).outputs() == {"y": [11, 22]}


def test_an_output_that_is_no_tensor_is_left_out_with_a_warning(unconfigured):
    assert unconfigured.infer("with_sequence", floats(x=[[1, 2]])).outputs() == {"y": [-1, -2]}
    assert "output 'both' is a sequence" in unconfigured.log


def test_an_input_of_optional_type_may_be_left_out(unconfigured):
    for request, given in [(floats(x=[1, 2]), False), (floats(x=[1, 2], maybe=[3, 4]), True)]:
        assert unconfigured.infer("optional_type", request).outputs()["given"] == [given]


def test_an_optional_output_without_a_value_is_left_out(unconfigured):
    reply = unconfigured.infer("optional_output", floats(x=[1, 2], maybe=[3, 4]))
    assert reply.outputs() == {"same": [3, 4], "y": [-1, -2]}
    assert unconfigured.infer("optional_output", floats(x=[1, 2])).outputs() == {"y": [-1, -2]}


@pytest.mark.parametrize(("size", "dims"), [(16, [2]), (0, [-1, 2])])
def test_the_default_batch_size_is_a_backend_setting(serve, size, dims):
    flag = f"--backend-config=onnxruntime,default-max-batch-size={size}"
    config = serve(negate("m", ["n", 2]), flags=[flag]).get("/v2/models/m/config").json()
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (size, dims)


# Configs that do not fit their graph

X, Y = fp32("x", 2), fp32("y", 2)
MISMATCHES = {
    "input_name": (
        negate("input_name", ["n", 2], config_of(4, [fp32("X", 2)], [Y])),
        "unexpected inference input 'X', allowed inputs are: x",
    ),
    "output_name": (
        negate("output_name", ["n", 2], config_of(4, [X], [fp32("z", 2)])),
        "unexpected inference output 'z', allowed outputs are: y",
    ),
    "type": (
        negate("type", ["n", 2], config_of(4, [Tensor("x", "BYTES", (2,))], [Y])),
        "configuration expects datatype TYPE_STRING for input 'x', model provides TYPE_FP32",
    ),
    "dims": (
        negate("dims", ["n", 2], config_of(4, [X], [fp32("y", 3)])),
        "tensor 'y': the model expects 2 dimensions (shape [-1,2]) but the model configuration "
        "specifies 2 dimensions (an initial batch dimension because max_batch_size > 0 followed "
        "by the explicit tensor shape, making complete shape [-1,3])",
    ),
    "rank": (
        negate("rank", [1, 2], config_of(0, [X], [Y])),
        "tensor 'x': the model expects 2 dimensions (shape [1,2]) but the model configuration "
        "specifies 1 dimensions (shape [2])",
    ),
    "batch_twice": (
        negate("batch_twice", ["n", 2], config_of(4, [Tensor("x", "FP32", (-1, 2))], [Y])),
        "shape [-1,-1,2]); leave the batch dimension out of dims, or set max_batch_size to 0",
    ),
    "batch_nowhere": (
        negate("batch_nowhere", ["n", 2], config_of(0, [X], [Y])),
        "(shape [2]); set max_batch_size above 0, or begin dims with -1",
    ),
    "batch": (
        negate("batch", [1, 2], config_of(4, [X], [Y])),
        "the first dimension must be -1; but shape expected by the model is [1,2]",
    ),
    "autofill": (
        negate("autofill", [1, 2], "max_batch_size: 4"),
        "non-zero max_batch_size is specified: tensor 'x' has shape [1,2]",
    ),
    "scalar": (
        negate("scalar", [], config_of(0, [X], [Y])),
        "scalar tensor 'x', should only provide 1",
    ),
    "missing": (
        bare(
            "missing",
            [node("Add", "x w", "y")],
            [value("x", [2]), value("w", [2])],
            [value("y", [2])],
            config=config_of(0, [X], [Y]),
        ),
        "configuration expects 1 inputs, model provides 2; the configuration lacks 'w'",
    ),
    "optional": (
        negate("optional", [2], config_of(0, [fp32("x", 2, config="optional: true")], [Y])),
        "input 'x' is optional in the configuration, but the model requires it",
    ),
    "ragged": (
        negate(
            "ragged", ["n", 2], config_of(4, [fp32("x", 2, config="allow_ragged_batch: true")], [Y])
        ),
        "shape [-1] for ragged input 'x', model provides [-1,2]",
    ),
    "sequence": (
        bare(
            "sequence",
            [node("SequenceLength", "x", "y")],
            [helper.make_tensor_sequence_value_info("x", FLOAT, None)],
            [value("y", [], TensorProto.INT64)],
        ),
        "input 'x' is a sequence, which cannot be served",
    ),
    "garbage": (
        Model("garbage", None, {"1/model.onnx": b"\xff" * 100}),
        "garbage/1/model.onnx",
    ),
    "empty": (Model("empty", None, {"1/model.onnx": b""}), "The file is empty"),
    "pointer": (
        Model("pointer", None, {"1/model.onnx": "version https://git-lfs.example/spec/v1\n"}),
        "git lfs pull",
    ),
    "absent": (
        Model("absent", config_of(0, [X], [Y]), {"1/other.onnx": b""}),
        "absent/1/model.onnx' for model instance 'absent'",
    ),
}


@pytest.fixture(scope="module")
def reasons(serve_module):
    refused = [model for model, _ in MISMATCHES.values()]
    server = serve_module(*refused, flags=["--exit-on-error=false"])
    return {entry["name"]: entry["reason"] for entry in server.post("/v2/repository/index").json()}


@pytest.mark.parametrize("name", MISMATCHES)
def test_a_refused_model_says_what_is_wrong(reasons, name):
    assert MISMATCHES[name][1] in reasons[name]


# Files


def test_the_model_may_be_a_folder_with_external_data_or_have_another_name(serve, tmp_path):
    bias = np.arange(1024, dtype=np.float32)
    sides = [fp32("x", 1024)], [fp32("y", 1024)]
    model = models.onnx_model("folder", [node("Add", "x b", "y")], *sides, weights={"b": bias})
    renamed = Model(
        "renamed", model.config + 'default_model_filename: "a.bin"', {"1/a.bin": model.onnx}
    )
    onnx.save(
        onnx.load_from_string(model.onnx),
        tmp_path / "model.onnx",
        save_as_external_data=True,
        location="weights",
    )
    model.files = {f"1/model.onnx/{name}": tmp_path / name for name in ("model.onnx", "weights")}
    server = serve(model, renamed)
    for name in ("folder", "renamed"):
        assert server.infer(name, floats(x=bias)).outputs() == {"y": (2 * bias).tolist()}


# Tensors


def lying(name, max_batch_size):
    """Declares that y has the two columns of x, but keeps only as many as the largest value."""
    nodes = [
        node("ReduceMax", "x", "top", keepdims=0),
        node("Cast", "top", "count", to=TensorProto.INT64),
        node("Unsqueeze", "count zero", "end"),
        node("Slice", "x zero end last", "y"),
    ]
    weights = {"zero": np.array([0]), "last": np.array([-1])}
    return models.onnx_model(name, nodes, [X], [Y], weights=weights, max_batch_size=max_batch_size)


@pytest.fixture(scope="module")
def server(serve_module):
    two_outputs = models.onnx_model(
        "two_outputs",
        [node("Gather", "table x", "found"), node("Neg", "x", "negated")],
        [Tensor("x", "INT64", (1,))],
        [Tensor("negated", "INT64", (1,)), Tensor("found", "INT64", (1,))],
        weights={"table": np.array([10, 20])},
    )
    return serve_module(
        *(models.identity(datatype) for datatype in models.DTYPES),
        models.onnx_model("echo", [], [X], [X]),
        two_outputs,
        lying("lying", 0),
        lying("lying_rows", 4),
        models.add_sub("wide", dims=(100_000,), max_batch_size=16),
        models.optional(),
        models.transpose(),
        bare(
            "scaled",
            [node("Mul", "x factor", "y")],
            [value("x", ["n", 2]), value("factor", [])],
            [value("y", ["n", 2])],
            config=config_of(4, [X, fp32("factor", 1)], [Y], full_batches(2)),
        ),
        bare(
            "doubling",
            [node("Concat", "x x", "y", axis=0)],
            [value("x", ["n", 2])],
            [value("y", ["m", "k"])],
            config=config_of(4, [X], [Y]),
        ),
        models.add_sub("batched", config=full_batches(4)),
        models.identity("BYTES", (2,), "batched_strings", max_batch_size=4, config=full_batches(3)),
        models.lookup("batched_lookup", max_batch_size=4, config=full_batches(3)),
    )


def echoed(server, datatype, count, data):
    request = {
        "inputs": [wire.tensor("INPUT0", datatype, [count], data)],
        "parameters": {"binary_data_output": True},
    }
    reply = server.infer(f"identity_{datatype.lower()}", *wire.binary_body(request))
    assert reply.status == 200, reply
    assert shapes(reply) == {"OUTPUT0": [count]}
    return reply.binary


@pytest.mark.parametrize("datatype", models.DTYPES)
def test_every_type_survives_at_every_size(server, datatype):
    for count in (3, 0, 5000, 3):
        if datatype == "BYTES":
            data = wire.prefixed(*(b"\0\xffab"[: i % 5] for i in range(count)))
        else:
            data = (np.arange(count) % 100).astype(models.DTYPES[datatype]).tobytes()
        assert echoed(server, datatype, count, data) == data


def test_an_output_that_is_an_input_is_returned(server):
    for x in ([1, 2], [3, 4]):
        assert server.infer("echo", floats(x=x)).outputs() == {"x": x}


@pytest.mark.parametrize("padding", range(4))
def test_large_tensors_are_right_at_any_alignment(server, padding):
    for rows in (1, 12, 1):
        a = np.arange(rows * 100_000, dtype=np.int32).reshape(rows, -1) + padding
        request = {
            "id": "x" * padding,
            "inputs": [
                wire.tensor("INPUT1", "INT32", list(a.shape), (2 * a).tobytes()),
                wire.tensor("INPUT0", "INT32", list(a.shape), a.tobytes()),
            ],
            "parameters": {"binary_data_output": True},
        }
        outputs = server.infer("wide", *wire.binary_body(request)).outputs()
        assert outputs == {"OUTPUT0": (3 * a).tobytes(), "OUTPUT1": (-a).tobytes()}


def test_an_input_overrides_its_initializer_for_one_request(server):
    given = floats(INPUT0=[1, 2], OFFSET=[1, 1])
    assert server.infer("optional", given).outputs() == {"OUTPUT0": [2, 3]}
    assert server.infer("optional", floats(INPUT0=[1, 2])).outputs() == {"OUTPUT0": [11, 22]}


def test_the_engine_sees_reshaped_tensors(server):
    reply = server.infer("transpose", floats(INPUT0=[range(6)]))
    assert reply.outputs() == {"OUTPUT0": [0, 3, 1, 4, 2, 5]}
    assert shapes(reply) == {"OUTPUT0": [1, 6]}


def test_a_graph_without_shapes_takes_those_of_its_config(serve):
    model = negate("shapeless", None, config_of(0, [fp32("x", -1, 2)], [fp32("y", -1, 2)]))
    server = serve(model, flags=["--exit-on-error=false"])
    if int(server.wait_for_log(r"using ONNX Runtime 1\.(\d+)")[1]) < 24:
        pytest.skip("before 1.24 the engine reports such a tensor as a scalar")
    assert server.infer("shapeless", floats(x=[[1, 2]])).outputs() == {"y": [-1, -2]}


def test_outputs_are_listed_by_name_and_only_those_asked_for(server):
    request = wire.inputs(x=np.array([1]))
    assert list(server.infer("two_outputs", request).outputs().items()) == [
        ("found", [20]),
        ("negated", [-1]),
    ]
    request["outputs"] = [{"name": "negated"}]
    assert server.infer("two_outputs", request).outputs() == {"negated": [-1]}


def test_a_model_that_breaks_its_declared_shape_is_still_served(server):
    for x, y in [([2, 2], [2, 2]), ([1, 0], [1]), ([2, 1], [2, 1])]:
        assert server.infer("lying", floats(x=x)).outputs() == {"y": y}
        assert server.infer("lying_rows", floats(x=[x])).outputs() == {"y": y}


def test_an_output_with_the_wrong_rows_is_an_error(server):
    reply = server.infer("doubling", floats(x=[[1, 2], [3, 4]]))
    assert reply.status == 500
    assert "output 'y' the shape [4,2]; expected [-1,2] with 2 rows" in reply.json()["error"]


# Batches


def test_a_batch_runs_once_and_is_counted_before_its_replies(server):
    requests = [wire.add_sub_request(1), wire.add_sub_request(2), wire.add_sub_request(1)]
    requests[2]["inputs"].reverse()
    requests[2]["outputs"] = [{"name": "OUTPUT1"}]
    first, second, third = as_one_batch(server, "batched", *requests)
    statistics = server.statistics("batched")
    assert (statistics["execution_count"], statistics["inference_count"]) == (1, 4)
    assert first.outputs() == {"OUTPUT0": list(range(1, 17)), "OUTPUT1": list(range(-1, 15))}
    assert second.outputs() == {"OUTPUT0": list(range(1, 33)), "OUTPUT1": list(range(-1, 31))}
    assert third.outputs() == {"OUTPUT1": list(range(-1, 15))}


def test_strings_are_divided_among_a_batch(server):
    texts = [["", "limpet"], ["a", "", "razor clam", "é"]]
    requests = [{"inputs": [wire.tensor("INPUT0", "BYTES", [len(t) // 2, 2], t)]} for t in texts]
    replies = as_one_batch(server, "batched_strings", *requests)
    assert [reply.outputs()["OUTPUT0"] for reply in replies] == texts


def test_a_request_that_fails_in_the_engine_fails_alone(server):
    requests = [wire.inputs(INPUT0=np.array([[index]])) for index in (0, 99, 2)]
    first, bad, last = as_one_batch(server, "batched_lookup", *requests)
    assert (first.outputs(), last.outputs()) == ({"OUTPUT0": [10]}, {"OUTPUT0": [30]})
    assert bad.status == 400
    assert "onnx runtime error" in bad.json()["error"]
    counts = server.statistics("batched_lookup")["inference_stats"]
    assert (counts["success"]["count"], counts["fail"]["count"]) == (2, 1)
    assert "out of data bounds" not in server.log


def test_each_request_of_a_batch_keeps_its_own_scalar(server):
    requests = [floats(x=[[1, 2]], factor=[[factor]]) for factor in (2, 3)]
    replies = as_one_batch(server, "scaled", *requests)
    assert [reply.outputs()["y"] for reply in replies] == [[2, 4], [3, 6]]
    reply = server.infer("scaled", floats(x=[[1, 2], [3, 4]], factor=[[2], [3]]))
    assert "input 'factor' is a scalar in the model" in reply.json()["error"]


def ragged(kind, datatype):
    """y is -x. Each row of `told` holds the batch input's shape, and then its values."""
    config = config_of(
        3,
        [fp32("x", -1, 2, config="allow_ragged_batch: true"), fp32("row", 1)],
        [fp32("y", -1, 2), fp32("told", -1)],
        f"""batch_input {{ kind: BATCH_{kind} target_name: "b" data_type: TYPE_{datatype}
                source_input: "x" }}
            batch_output {{ kind: BATCH_SCATTER_WITH_INPUT_SHAPE target_name: "y"
                source_input: "x" }}
            {full_batches(3)}""",
    )
    nodes = [
        node("Neg", "x", "y"),
        node("Shape", "b", "shape"),
        node("Cast", "shape", "head", to=FLOAT),
        node("Reshape", "b flat", "values"),
        node("Cast", "values", "tail", to=FLOAT),
        node("Concat", "head tail", "all", axis=0),
        node("Add", "row all", "told"),
    ]
    b = value(
        "b",
        [None] * (1 + (kind == "ITEM_SHAPE")),
        FLOAT if datatype == "FP32" else TensorProto.INT32,
    )
    inputs = [value("x", [None]), value("row", [None, 1]), b]
    outputs = [value("y", [None]), value("told", [None, None])]
    return bare(f"{kind}_{datatype}", nodes, inputs, outputs, {"flat": np.array([-1])}, config)


# For requests whose x is [2,1,2] and [1,3,2]: the shape, then the values.
BATCH_INPUTS = {
    "ELEMENT_COUNT": [2, 4, 6],
    "ACCUMULATED_ELEMENT_COUNT": [2, 4, 10],
    "ACCUMULATED_ELEMENT_COUNT_WITH_ZERO": [3, 0, 4, 10],
    "MAX_ELEMENT_COUNT_AS_SHAPE": [6, 0, 0, 0, 0, 0, 0],
    "ITEM_SHAPE": [3, 2, 1, 2, 1, 2, 3, 2],
    "ITEM_SHAPE_FLATTEN": [6, 1, 2, 1, 2, 3, 2],
}


@pytest.fixture(scope="module")
def ragged_server(serve_module):
    return serve_module(*(ragged(kind, t) for kind in BATCH_INPUTS for t in ("INT32", "FP32")))


@pytest.mark.parametrize("datatype", ["INT32", "FP32"])
@pytest.mark.parametrize("kind", BATCH_INPUTS)
def test_a_ragged_batch_is_described_and_divided(ragged_server, kind, datatype):
    short, long = as_one_batch(
        ragged_server,
        f"{kind}_{datatype}",
        floats(x=[[[1, 2]], [[3, 4]]], row=[[0], [0]]),
        floats(x=[[[5, 6], [7, 8], [9, 10]]], row=[[0]]),
    )
    assert short.outputs() == {"y": [-1, -2, -3, -4], "told": BATCH_INPUTS[kind] * 2}
    assert long.outputs() == {"y": [-5, -6, -7, -8, -9, -10], "told": BATCH_INPUTS[kind]}
    assert (shapes(short)["y"], shapes(long)["y"]) == ([2, 1, 2], [1, 3, 2])


# The same backend in real Triton

CONTROL = sequences.batching(sequences.control("START", "START", "fp32_false_true: [0, 1]"))


def test_tritons_sequence_controls_arrive_as_inputs(serve):
    model = bare(
        "m",
        [node("Add", "x START", "y")],
        [value("x", ["n", 2]), value("START", ["n", 1])],
        [value("y", ["n", 2])],
        config=f"max_batch_size: 2 instance_group {{ count: 1 }} {CONTROL}",
    )
    triton = serve(model, program="triton")
    # The second sequence has the second slot, so Triton fills the first with a request of its own.
    for sequence, flags, y in [
        (1, "start", [2, 3]),
        (2, "start", [2, 3]),
        (2, "", [1, 2]),
        (2, "end", [1, 2]),
        (1, "end", [1, 2]),
    ]:
        body = floats(x=[[1, 2]]) | {"parameters": sequences.marks(sequence, flags)}
        assert triton.infer("m", body).outputs() == {"y": y}


def test_a_control_that_the_graph_lacks_is_refused(serve):
    model = negate("m", ["n", 2], config_of(4, [X], [Y], CONTROL))
    assert "control 'START', but model does not provide that input" in serve.failing(model).log
