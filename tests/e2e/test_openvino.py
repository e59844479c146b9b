"""The OpenVINO backend, and OpenVINO as the accelerator of ONNX models."""

import concurrent.futures
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as api

from harness import environment, models, openvino, shared, tensorflow, wire
from harness.models import Model, Tensor, node
from harness.openvino import WEIGHTS, accelerated, moved, stored
from harness.tensorflow import parameters
from harness.waiting import wait_until
from scripts import engines

DECLARATIONS = """
#include <openvino/c/openvino.h>
#include "openvino/ov_api.h"

#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define PLACE(ours, theirs, name)                                                     \\
    _Static_assert(sizeof(ours) == sizeof(theirs) &&                                  \\
                   offsetof(ours, name) == offsetof(theirs, name), #name);
#define MEMBER(ours, theirs, name) PLACE(ours, theirs, name)                          \\
    _Static_assert(SAME(typeof(((ours *)0)->name), typeof(((theirs *)0)->name)), #name);
MEMBER(wk_ov_version, ov_version_t, buildNumber)
MEMBER(wk_ov_version, ov_version_t, description)
MEMBER(wk_ov_shape, ov_shape_t, rank)
MEMBER(wk_ov_shape, ov_shape_t, dims)
MEMBER(wk_ov_range, ov_dimension_t, min)
MEMBER(wk_ov_range, ov_dimension_t, max)
PLACE(wk_ov_partial_shape, ov_partial_shape_t, rank)
PLACE(wk_ov_partial_shape, ov_partial_shape_t, dims)
_Static_assert(INVALID_C_PARAM == WK_OV_INVALID_C_PARAM, "a status");
_Static_assert(OK == 0 && SAME(ov_rank_t, ov_dimension_t), "success, and a rank");
#define TYPE(ours, theirs, value) _Static_assert(theirs == value, #ours);
WK_OV_TYPES(TYPE)

#define wk_ov_version ov_version_t
#define wk_ov_shape ov_shape_t
#define wk_ov_partial_shape ov_partial_shape_t
#define CALL(result, name, parameters) \\
    _Static_assert(SAME(result parameters, typeof(ov_##name)), #name);
WK_OV_CALLS(CALL)
_Static_assert(SAME(wk_ov_log_setter, typeof(ov_util_set_log_callback)), "the log");
"""
OLD_ENGINE = """
int ov_get_openvino_version(const char **version) { *version = "2024.6.0-17404"; return 0; }
void ov_version_free(void *version) {}
"""
RANDOM = np.random.default_rng(7)
TYPES = sorted(set(models.DTYPES) - {"FP64", "BYTES"})
FOUR_AT_ONCE = (
    "dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 3600000000 }"
)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def io(x, y, datatype="FP32", output="y", batch=0):
    inputs, outputs = [Tensor("x", datatype, x)], [Tensor(output, datatype, y)]
    return models.config_text("openvino", batch, inputs, outputs)


def with_file(model, name, content):
    """None removes the file."""
    model.files[name] = content
    model.files = {key: value for key, value in model.files.items() if value is not None}
    return model


def network(max_batch_size):
    """A small image classifier, whose tensors are large enough to be passed in place."""
    nodes = [
        node("Conv", "image filters", "edges", pads=[1] * 4),
        node("Relu", "edges", "features"),
        node("Flatten", "features", "flat"),
        node("MatMul", "flat dense", "logits"),
        node("Softmax", "logits", "scores"),
    ]
    rows = () if max_batch_size else (1,)
    generator = np.random.default_rng(1)
    return models.onnx_model(
        "network",
        nodes,
        [Tensor("image", "FP32", (*rows, 3, 12, 12))],
        [Tensor("features", "FP32", (*rows, 8, 12, 12)), Tensor("scores", "FP32", (*rows, 10))],
        weights={
            "filters": generator.standard_normal((8, 3, 3, 3), np.float32),
            "dense": generator.standard_normal((8 * 144, 10), np.float32) / 99,
        },
        max_batch_size=max_batch_size,
    )


def renamed(model, name, **changes):
    return Model(**{"name": name, "config": model.config, "files": dict(model.files)} | changes)


def every_type():
    sides = [[Tensor(f"{side}_{t}", t, (-1,)) for t in TYPES] for side in ("in", "out")]
    nodes = [node("Concat", f"in_{t} in_{t}", f"out_{t}", axis=0) for t in TYPES]
    return models.onnx_model("types", nodes, *sides)


def odd_shapes():
    """A scalar on each side, and an output whose size follows from an input's values."""
    nodes = [node("Mul", "x factor", "scaled"), node("ReduceSum", "scaled", "sum", keepdims=0)]
    return models.onnx_model(
        "odd",
        [*nodes, node("NonZero", "x", "places")],
        [Tensor("x", "FP32", (-1,)), Tensor("factor", "FP32", ())],
        [Tensor("sum", "FP32", ()), Tensor("places", "INT64", (1, -1))],
        config=None,
    )


def ragged():
    config = """batch_input { kind: BATCH_ELEMENT_COUNT target_name: "counts"
        data_type: TYPE_FP32 source_input: "x" }"""
    model = models.onnx_model(
        "ragged",
        [
            node("Unsqueeze", "counts axis", "column"),
            node("ReduceSum", "x", "all"),
            node("Add", "column all", "y"),
        ],
        [Tensor("x", "FP32", (-1,)), Tensor("counts", "FP32", (-1,))],
        [Tensor("y", "FP32", (-1, 1))],
        weights={"axis": np.array([1])},
    )
    inputs = [Tensor("x", "FP32", (-1,), "allow_ragged_batch: true")]
    model.config = models.config_text("onnxruntime", 4, inputs, [Tensor("y", "FP32", (1,))], config)
    return model


def saved_model():
    files = tensorflow.saved_model().files
    files = {name.replace(".savedmodel", ".saved_model"): path for name, path in files.items()}
    return Model("saved_model", 'backend: "openvino"', files)


def unknown_operator():
    """One of ONNX Runtime's that OpenVINO lacks."""
    inputs, outputs = [Tensor("x", "FP32", (2, 2))], [Tensor("y", "FP32", ())]
    return models.onnx_model("det", [node("Det", "x", "y")], inputs, outputs, config=None)


# Each is served three times: on ONNX Runtime, as NAME_ov on the backend, and as NAME_acc.
COMPARED = {
    "fixed": (network(0), [{"image": floats(1, 3, 12, 12)} for _ in range(2)]),
    "batched": (network(8), [{"image": floats(rows, 3, 12, 12)} for rows in (1, 8, 3)]),
    "types": (
        every_type(),
        [{f"in_{t}": np.arange(n).astype(models.DTYPES[t]) for t in TYPES} for n in (2, 0, 100)],
    ),
    "odd": (
        odd_shapes(),
        [{"x": np.float32(x), "factor": np.float32([3])} for x in ([0, 2, 5], [0], [1e-40] * 9)],
    ),
    "ragged": (ragged(), [{"x": floats(1, size)} for size in (3, 5)]),
    "loop": (models.counter(), [{"INPUT0": np.array([5])}]),
}
GOOD = [
    *(renamed(model, name) for name, (model, _) in COMPARED.items()),
    *(moved(model, f"{name}_ov") for name, (model, _) in COMPARED.items()),
    *(accelerated(model, f"{name}_acc") for name, (model, _) in COMPARED.items()),
    stored("dense"),
    stored("any_rows", "dense_any_rows"),
    stored("layout", "dense_with_layout"),
    stored("layout_whole", "dense_with_layout", io((1, 4), (1, 3))),
    stored("rebatched", config=io((4,), (3,), batch=8) + FOUR_AT_ONCE),
    stored("loose", config=io((-1,), (3,), batch=2)),
    stored("padded", config=io((4,), (3,), batch=4), ENABLE_BATCH_PADDING="YES"),
    stored("skipping", config=io((4,), (3,), batch=4), SKIP_OV_DYNAMIC_BATCHSIZE="yes"),
    stored("four_rows", "four_rows", io((4,), (2, 2), batch=4)),
    stored("reshaped", config=io((-1, 4), (-1, 3)), RESHAPE_IO_LAYERS="yes"),
    stored("converted", config=io((1, 4), (1, 3), "INT32")),
    stored(
        "both_names",
        config=io((1, 4), (1, 3)) + f"output {Tensor('scores', 'FP32', (1, 3)).entry()}",
    ),
    stored("total", "running_total"),
    stored(
        "tuned",
        NUM_STREAMS=1,
        PERFORMANCE_HINT="latency",
        INFERENCE_NUM_THREADS=1,
        TARGET_DEVICE="cpu",
    ),
    stored("throughput", PERFORMANCE_HINT="THROUGHPUT", NUM_STREAMS="auto"),
    stored("hetero", TARGET_DEVICE="HETERO:CPU"),
    stored("bf16", HINT_BF16="YES"),
    stored(
        "idle",
        COMPILATION_NUM_THREADS=2,
        NUM_STREAM=1,
        RESHAPE_IO_LAYERS="true",
        ENABLE_BATCH_PADDING="YES",
    ),
    stored("parallel", "dense_any_rows", "instance_group { count: 3 }"),
    stored("replaced"),
    saved_model(),
    *(
        moved(models.add_sub(datatype=t, dims=(1,)), f"add_{t}")
        for t in ("INT64", "UINT32", "UINT64")
    ),
    accelerated(
        models.add_sub(),
        "settings",
        parameters(intra_op_thread_count=1, enable_mem_arena=0) + "instance_group { count: 1 }",
        PERFORMANCE_HINT="LATENCY",
        device_type="GPU",
    ),
]
# Each with what to send, what comes back, and why it stays on ONNX Runtime.
DECLINED = [
    (accelerated(models.identity("FP64"), "fp64"), {"INPUT0": np.array([0.1])}, [0.1], "is FP64"),
    (
        accelerated(models.identity("BYTES"), "text"),
        {"INPUT0": np.array(["a"], object)},
        ["a"],
        "is BYTES",
    ),
    (
        accelerated(models.optional(), "optional"),
        {"INPUT0": np.float32([1, 2])},
        [11, 22],
        "is optional",
    ),
    (accelerated(unknown_operator(), "det"), {"x": np.float32([[2, 0], [0, 3]])}, [6], "Det"),
    (
        accelerated(models.identity(), "bad_hint", PERFORMANCE_HINT="fast"),
        {"INPUT0": np.float32([2])},
        [2],
        "'PERFORMANCE_HINT' to be",
    ),
]
MISTAKES = [
    (stored("threads", INFERENCE_NUM_THREADS=-1), "'INFERENCE_NUM_THREADS' to be a non-negative"),
    (stored("streams", NUM_STREAMS="many"), "'NUM_STREAMS' to be either AUTO/NUMA.*got 'many'"),
    (stored("hint", PERFORMANCE_HINT="fast"), "to be LATENCY/THROUGHPUT.*got 'fast'"),
    (stored("precision", HINT_BF16="1"), "'HINT_BF16' to be YES"),
    (stored("device", TARGET_DEVICE="abacus"), "for the device 'ABACUS'.*not registered"),
    (stored("extension", CPU_EXTENSION_PATH="libnone.so"), "CPU_EXTENSION_PATH 'libnone.so'"),
    (with_file(stored("no_weights"), "1/model.bin", None), r"There is no '\S+/1/model.bin'"),
    (with_file(stored("lfs"), "1/model.xml", "version https://git-lfs"), "Git LFS pointer"),
    (with_file(stored("cut"), "1/model.bin", b"abcd"), r"cannot read '\S+/model.xml'"),
    (Model("absent", 'backend: "openvino"', {"1/a": ""}), r"unable to find '\S+/1/model.xml'"),
    (stored("name", config=io((1, 4), (1, 3), output="score")), "output 'score'.*mean 'scores'"),
    (stored("dims", config=io((1, 5), (1, 3))), r"the model expects 2 dimensions \(shape \[1,4\]"),
    (stored("shape", config=io((1, 5), (1, 3)), RESHAPE_IO_LAYERS="YES"), "as RESHAPE_IO_LAYERS"),
    (stored("rows", "four_rows", io((4,), (2, 2), batch=3)), "cannot take batches of 3"),
    (stored("wide", config=io((1, 4), (1, 3), "FP64")), "expects datatype TYPE_FP64 for input"),
    (moved(models.identity("FP64"), "double"), "computes it as FP32; ask for TYPE_FP32"),
    (moved(models.identity("BYTES"), "string"), "'INPUT0' is a string tensor"),
    (moved(unknown_operator(), "operator"), "cannot read.*Det"),
    (
        accelerated(
            models.add_sub(config='input { name: "x" data_type: TYPE_BOOL dims: 1 }'), "extra"
        ),
        "input 'x'",
    ),
]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    others = (case[0] for case in MISTAKES + DECLINED)
    return models.repository(tmp_path_factory.mktemp("models"), *GOOD, *others)


@pytest.fixture(scope="module")
def running(serve_module, repository):
    """Models load when a test asks for them. Its home is beside the repository."""
    home = repository.with_name("openvino_home")
    home.mkdir()
    flags = [f"--model-repository={repository}", "--model-control-mode=explicit", "--log-verbose=1"]
    flags.append(shared.FLAG)
    variables = {"HOME": home, "XDG_CACHE_HOME": None, "CI": None}
    server = serve_module(flags=flags, variables=openvino.variables() | variables)
    yield server
    server.stop()
    assert list(home.iterdir()) == [], "the engine left telemetry or a cache"


@pytest.fixture(scope="module")
def load(running):
    def with_models(*names):
        for name in names:
            if not running.http.is_model_ready(name):
                reply = running.post(f"/v2/repository/models/{name}/load")
                assert reply.status == 200, reply.error
        return running

    return with_models


def infer(server, model, arrays, wanted=None):
    inputs = []
    for name, array in arrays.items():
        datatype = next(key for key, dtype in models.DTYPES.items() if dtype == array.dtype)
        inputs.append(api.InferInput(name, array.shape, datatype).set_data_from_numpy(array))
    outputs = wanted and [api.InferRequestedOutput(name) for name in wanted]
    result = server.http.infer(model, inputs, outputs=outputs)
    return {o["name"]: result.as_numpy(o["name"]) for o in result.get_response()["outputs"]}


def engine_of(server, model):
    entries = server.get("/whelk/v1/status").json()["models"]
    return next(entry["engine"] for entry in entries if entry["name"] == model)


def check_same(found, expected):
    """The tolerance is far below what BF16 or FP16 would need."""
    assert list(found) == list(expected)
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_allclose(found[name].astype(float), array.astype(float), 1e-5, 1e-5)


def check_dense(server, model, rows=1, output="y"):
    x = floats(rows, 4)
    check_same(infer(server, model, {"x": x}), {output: x @ WEIGHTS})


def compile_c(source, *options):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler named cc")
    subprocess.run(["cc", "-x", "c", "-", *options], input=source, text=True, check=True)


def test_our_declarations_match_the_makers_header():
    headers = [f"-isystem{openvino.folder() / 'include'}", f"-I{environment.ROOT / 'backends'}"]
    compile_c(DECLARATIONS, "-fsyntax-only", *headers)


# Answers


@pytest.mark.parametrize("way", ["ov", "acc"])
@pytest.mark.parametrize("name", COMPARED)
def test_answers_are_onnx_runtimes(load, name, way):
    server = load(name, f"{name}_{way}")
    assert engine_of(server, f"{name}_{way}").startswith("OpenVINO 20")
    for arrays in COMPARED[name][1]:
        check_same(infer(server, f"{name}_{way}", arrays), infer(server, name, arrays))


def test_an_output_that_is_not_wanted_does_not_go_where_the_last_one_went(load):
    server = load("fixed", "fixed_ov")
    first, second = COMPARED["fixed"][1]
    features = infer(server, "fixed", first)["features"]
    with shared.Objects(server) as objects:
        source, target = objects.region(first["image"]), objects.region(size=features.nbytes)
        inputs = {"image": source.tensor(first["image"])}
        for _ in range(2):
            shared.infer(server, "http", "fixed_ov", inputs, {"features": target.range()})
            found = infer(server, "fixed_ov", second, ["scores"])
            check_same(found, infer(server, "fixed", second, ["scores"]))
            kept = np.frombuffer(target.read(), np.float32).reshape(features.shape)
            np.testing.assert_allclose(kept, features, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("datatype", "lowest"), [("INT64", -(2**31)), ("UINT32", 0), ("UINT64", 0)]
)
def test_an_integer_that_the_engine_would_cut_is_refused(load, datatype, lowest):
    server = load(f"add_{datatype}")

    def add(value):
        sides = [np.array([[x]], models.DTYPES[datatype]) for x in (value, 0)]
        return server.infer(f"add_{datatype}", wire.inputs(INPUT0=sides[0], INPUT1=sides[1]))

    for value in (lowest, 2**31 - 1):
        assert add(value).outputs()["OUTPUT0"] == [value]
    for value in (2**31, lowest - 1 if lowest else np.iinfo(models.DTYPES[datatype]).max):
        reply = add(value)
        assert reply.status == 400
        assert "input 'INPUT0' has a value outside the range of INT32" in reply.error


def test_a_model_keeps_its_state_between_runs(load):
    server = load("total")
    totals = [infer(server, "total", {"x": np.float32([x])})["y"][0] for x in (1, 2, 4)]
    assert totals == [1, 3, 7]


@pytest.mark.skipif(
    "address" in environment.SANITIZE,
    reason="the engine first tries the folder as a file, with a malloc that ASan will not let fail",
)
def test_it_reads_a_saved_model(load):
    a, b = floats(2, 16), floats(2, 16)
    found = infer(load("saved_model"), "saved_model", {"INPUT0": a, "INPUT1": b})
    check_same(found, {"OUTPUT0": a + b, "OUTPUT1": a - b})


# Configs


@pytest.mark.parametrize(
    ("model", "batch", "dims", "rows"),
    [("dense", 0, [1, 4], 1), ("any_rows", 0, [-1, 4], 9), ("layout", 4, [4], 3)],
)
def test_only_a_layout_turns_batching_on(load, model, batch, dims, rows):
    server = load(model)
    config = server.get(f"/v2/models/{model}/config").json()
    assert (config["backend"], config["max_batch_size"]) == ("openvino", batch)
    assert ("dynamic_batching" in config) == (batch > 0)
    assert config["input"][0]["dims"] == dims
    check_dense(server, model, rows, "scores")


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        ("layout_whole", [1]),
        ("loose", [2, 1]),
        ("padded", [3, 4, 1]),
        ("skipping", [2]),
        ("reshaped", [5, 1]),
    ],
)
def test_the_model_takes_its_configs_shapes(load, model, sizes):
    for rows in sizes:
        check_dense(load(model), model, rows)


def test_a_shape_that_only_the_engine_can_refuse_is_the_callers_mistake(load):
    reply = load("loose").infer("loose", wire.inputs(x=floats(1, 5)))
    assert (reply.status, "tensor 'x'" in reply.error) == (400, True)
    check_dense(load("loose"), "loose")


def test_a_model_with_a_fixed_batch_is_padded_unasked(load):
    server, x = load("four_rows"), floats(3, 4)
    check_same(infer(server, "four_rows", {"x": x}), {"y": -x.reshape(3, 2, 2)})
    assert "'four_rows' cannot vary its batch size, so batches are padded to 4" in server.log


def test_requests_share_a_run_and_each_gets_its_own_rows(load):
    server, rows = load("rebatched"), floats(4, 1, 4)
    connections = [server.connect() for _ in rows]
    for connection, x in zip(connections, rows, strict=True):
        connection.send("POST", "/v2/models/rebatched/infer", wire.inputs(x=x))
    for connection, x in zip(connections, rows, strict=True):
        np.testing.assert_allclose([connection.receive().outputs()["y"]], x @ WEIGHTS, 1e-5, 1e-5)
    assert server.statistics("rebatched")["execution_count"] == 1


def test_tensors_are_converted_to_the_configs_types(load):
    found = infer(load("converted"), "converted", {"x": np.int32([[0, 8, 0, 0]])})
    check_same(found, {"y": np.int32([[3, 4, 5]])})


def test_a_tensor_has_all_its_names(load):
    x = floats(1, 4)
    found = infer(load("both_names"), "both_names", {"x": x})
    check_same(found, {"scores": x @ WEIGHTS, "y": x @ WEIGHTS})


def test_parameters_reach_the_engine(load):
    server = load("tuned", "throughput", "hetero", "bf16")
    for model in ("tuned", "throughput", "hetero"):
        check_dense(server, model, output="scores")
    assert re.search(
        "'tuned' runs on .* precision as in its file, streams 1, threads 1\\b", server.log
    )
    assert re.search("'hetero' runs on .* device HETERO:CPU", server.log)
    assert not re.search("'tuned'.*no effect", server.log)
    assert re.search("'bf16' runs on .* precision bf16|'HINT_BF16' has no effect", server.log)


def test_whatever_has_no_effect_is_named(load):
    log = load("idle").log
    for warning in [
        "'COMPILATION_NUM_THREADS' has no effect on the CPU",
        "'NUM_STREAM' has no effect; did you mean 'NUM_STREAMS'?",
        "'RESHAPE_IO_LAYERS' has no effect; expected YES or NO, got 'true'",
        "have no effect without a max_batch_size",
    ]:
        assert re.search(f"model 'idle': .*{re.escape(warning)}", log)


@pytest.mark.parametrize(("model", "reason"), MISTAKES, ids=[model.name for model, _ in MISTAKES])
def test_a_mistake_fails_the_load_and_is_named(running, model, reason):
    if model.name == "lfs" and environment.SANITIZE:
        pytest.skip("the engine tries all its readers, and one leaks from a library that it closes")
    reply = running.post(f"/v2/repository/models/{model.name}/load")
    assert reply.status != 200
    assert re.search(reason, reply.error)
    assert "Exception from" not in reply.error


# The accelerator


@pytest.mark.parametrize("name", ["odd", "batched"])
def test_the_accelerator_changes_nothing_else_in_the_config(load, name):
    server = load(name, f"{name}_acc")
    plain, fast = (server.get(f"/v2/models/{n}/config").json() for n in (name, f"{name}_acc"))
    for config in (plain, fast):
        del config["name"], config["instance_group"][0]["name"]
        config["optimization"].pop("execution_accelerators", None)
    assert fast == plain


@pytest.mark.parametrize("case", DECLINED, ids=[case[0].name for case in DECLINED])
def test_a_model_that_openvino_cannot_take_runs_on_onnx_runtime(load, case):
    model, arrays, expected, reason = case
    server = load(model.name)
    assert list(server.infer(model.name, wire.inputs(**arrays)).outputs().values()) == [expected]
    assert engine_of(server, model.name).startswith("ONNX Runtime")
    assert re.search(f"'{model.name}': .*'openvino' has no effect; .*{reason}", server.log)


def test_the_accelerator_takes_the_thread_count_and_names_what_it_leaves(load):
    log = load("settings").log
    assert re.search("'settings' runs on OpenVINO .* streams 1, threads 1\\b", log)
    unused = re.findall("model 'settings': (.*) has no effect", log)
    assert sorted(unused) == ["parameter 'device_type'", "parameter 'enable_mem_arena'"]


# Threads and files


def test_only_a_model_without_loops_may_run_on_any_thread(load):
    log = load("dense", "fixed_ov", "loop_ov", "parallel").log
    rules = dict(re.findall(r"model '(\w+)' runs on (any thread|its instances' threads)", log))
    assert rules["dense"] == rules["fixed_ov"] == "any thread"
    assert rules["loop_ov"] == rules["parallel"] == "its instances' threads"


def test_instances_run_at_once_and_then_leave_the_cpus_as_they_were(load):
    server = load("parallel")

    def call(seed):
        with wire.Connection(server.http_port) as connection:
            for rows in range(1, 12):
                x = np.random.default_rng([seed, rows]).random((rows, 4), np.float32)
                reply = connection.request("POST", "/v2/models/parallel/infer", wire.inputs(x=x))
                np.testing.assert_allclose(reply.outputs()["scores"], (x @ WEIGHTS).ravel(), 1e-5)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(4)))
    threads = list(Path(f"/proc/{server.process.pid}/task").iterdir())

    def states():
        return {re.search(r"State:\s+(\w)", (t / "status").read_text())[1] for t in threads}

    wait_until(lambda: states() == {"S"}, "every thread to sleep")
    assert all(os.sched_getaffinity(int(t.name)) == os.sched_getaffinity(0) for t in threads)


def test_a_models_files_can_be_written_over_while_it_serves(load, repository):
    server = load("replaced")
    assert "/replaced/" not in Path(f"/proc/{server.process.pid}/maps").read_text()
    (repository / "replaced/1/model.bin").write_bytes((2 * WEIGHTS).tobytes())
    check_dense(server, "replaced", output="scores")
    assert server.post("/v2/repository/models/replaced/load").status == 200
    x = floats(1, 4)
    check_same(infer(server, "replaced", {"x": x}), {"scores": x @ (2 * WEIGHTS)})


# Finding the engine


def test_without_the_engine_the_log_says_how_to_get_it_and_then_it_is_found(serve, tmp_path):
    for name in ("openvino", "onnxruntime"):
        (tmp_path / "backends" / name).mkdir(parents=True)
        library = f"backends/{name}/libtriton_{name}.so"
        shutil.copy(environment.BUILD / library, tmp_path / library)
    hidden = dict.fromkeys([openvino.VARIABLE, "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH"])
    server = serve(
        stored("dense"),
        *(accelerated(models.add_sub(), name) for name in ("before", "after")),
        flags=[f"--backend-directory={tmp_path / 'backends'}", "--model-control-mode=explicit"],
        variables=openvino.variables()
        | hidden
        | {"PATH": tmp_path, environment.ENGINE_VARIABLE: environment.engine_library()},
    )
    refusal = server.post("/v2/repository/models/dense/load")
    if refusal.status == 200:
        pytest.skip("this system has an engine of its own")
    advice = "OpenVINO was not found.*`pip install --upgrade openvino`.*scripts.engines openvino"
    assert re.search(advice, refusal.error)
    server.http.load_model("before")
    assert re.search(f"'openvino' has no effect; ONNX Runtime runs .*{advice}", server.log)

    engines.install_openvino(tmp_path)
    for name in ("dense", "after"):
        server.http.load_model(name)
    check_dense(server, "dense", output="scores")
    for name, engine in {"before": "ONNX Runtime", "after": "OpenVINO"}.items():
        assert server.infer(name, wire.add_sub_request()).outputs()["OUTPUT0"] == [*range(1, 17)]
        assert engine_of(server, name).startswith(engine)


@pytest.mark.parametrize(
    ("source", "reason"),
    [("int other;", "is not OpenVINO's C library"), (OLD_ENGINE, "2024.6.0; expected 2025.3 or")],
    ids=["other", "old"],
)
def test_an_unsuitable_library_is_named_by_both(serve, tmp_path, source, reason):
    compile_c(source, "-shared", "-fPIC", "-o", tmp_path / "unsuitable.so")
    flags = [f"--backend-config=openvino,library={tmp_path / 'unsuitable.so'}"]
    log = serve.failing(stored("dense"), accelerated(models.add_sub(), "onnx"), flags=flags).log
    for model in ("dense", "onnx"):
        assert re.search(rf"'{model}'.*unsuitable\.so' .*{reason}", log)
    assert "setting" not in log


def test_both_work_inside_triton(serve):
    model, (arrays, *_) = COMPARED["batched"]
    server = serve(
        stored("layout", "dense_with_layout"),
        model,
        accelerated(model, "fast"),
        program="triton",
        variables=openvino.variables(),
    )
    check_dense(server, "layout", 3, "scores")
    check_same(infer(server, "fast", arrays), infer(server, model.name, arrays))
    assert "model 'fast' runs on OpenVINO" in server.log
