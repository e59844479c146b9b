"""The TensorFlow backend, on the real engine, against TensorFlow's answers in Python."""

import re
import signal

import numpy as np
import pytest

from harness import environment, models, pymodels, sequences, tensorflow, wire
from harness.models import Model, Tensor
from harness.tensorflow import check, compile_c, graphdef, saved_model

ANSWERS = tensorflow.answers()
ONE_INSTANCE = "instance_group { count: 1 }"
SEES_LOG_LEVEL = """
    def execute(self, requests):
        names = {"TF_CPP_MIN_LOG_LEVEL", "WHELK_NOT_INHERITED"} & set(os.environ)
        return [answer(OUT=np.int32([len(names)])) for _ in requests]
"""
OPERATION = """
#include <tensorflow/c/tf_tensor.h>

/* The makers' ops.h is C++, and their kernels.h needs many more headers. */
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
TF_OpDefinitionBuilder *TF_NewOpDefinitionBuilder(const char *);
void TF_OpDefinitionBuilderAddInput(TF_OpDefinitionBuilder *, const char *);
void TF_OpDefinitionBuilderAddOutput(TF_OpDefinitionBuilder *, const char *);
void TF_ShapeInferenceContextSetUnknownShape(void *, TF_Status *);
void TF_OpDefinitionBuilderSetShapeInferenceFunction(TF_OpDefinitionBuilder *,
                                                     void (*)(void *, TF_Status *));
void TF_RegisterOpDefinition(TF_OpDefinitionBuilder *, TF_Status *);
typedef struct TF_OpKernelContext TF_OpKernelContext;
typedef struct TF_KernelBuilder TF_KernelBuilder;
void TF_GetInput(TF_OpKernelContext *, int, TF_Tensor **, TF_Status *);
TF_Tensor *TF_AllocateOutput(TF_OpKernelContext *, int, TF_DataType, const int64_t *, int, size_t,
                             TF_Status *);
TF_KernelBuilder *TF_NewKernelBuilder(const char *, const char *, void *,
                                      void (*)(void *, TF_OpKernelContext *), void *);
void TF_RegisterKernelBuilder(const char *, TF_KernelBuilder *, TF_Status *);

static void compute(void *kernel, TF_OpKernelContext *context) {
    TF_Status *status = TF_NewStatus();
    TF_Tensor *x = NULL;
    TF_GetInput(context, 0, &x, status);
    int64_t size = TF_Dim(x, 0);
    TF_Tensor *y = TF_AllocateOutput(context, 0, TF_INT32, &size, 1, size * 4, status);
    for (int64_t i = 0; i < size; i++)
        ((int *)TF_TensorData(y))[i] = -((int *)TF_TensorData(x))[i];
    TF_DeleteTensor(x);
    TF_DeleteTensor(y);
    TF_DeleteStatus(status);
}

__attribute__((constructor)) static void add(void) {
    TF_Status *status = TF_NewStatus();
    TF_OpDefinitionBuilder *op = TF_NewOpDefinitionBuilder("Negative");
    TF_OpDefinitionBuilderAddInput(op, "x: int32");
    TF_OpDefinitionBuilderAddOutput(op, "y: int32");
    TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
    TF_RegisterOpDefinition(op, status);
    TF_KernelBuilder *kernel = TF_NewKernelBuilder("Negative", "CPU", NULL, compute, NULL);
    TF_RegisterKernelBuilder("Negative", kernel, status);
    TF_DeleteStatus(status);
}
"""
DECLARATIONS = """
#include <tensorflow/c/c_api.h>
#include "tensorflow/tf_api.h"

#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define MEMBER(ours, theirs, name)                                                    \\
    _Static_assert(sizeof(ours) == sizeof(theirs) &&                                  \\
                   offsetof(ours, name) == offsetof(theirs, name) &&                  \\
                   SAME(typeof(((ours *)0)->name), typeof(((theirs *)0)->name)), #name);
MEMBER(wk_tf_buffer, TF_Buffer, data)
MEMBER(wk_tf_buffer, TF_Buffer, length)
MEMBER(wk_tf_buffer, TF_Buffer, data_deallocator)
MEMBER(wk_tf_output, TF_Output, oper)
MEMBER(wk_tf_output, TF_Output, index)
_Static_assert(sizeof(wk_tf_string) == sizeof(TF_TString), "the size of a string");
_Static_assert(WK_TF_OK == TF_OK && WK_TF_INVALID_ARGUMENT == TF_INVALID_ARGUMENT, "codes");
#define TYPE(ours, theirs, value) _Static_assert(TF_##theirs == value, #ours);
WK_TF_TYPES(TYPE)

#define wk_tf_buffer TF_Buffer
#define wk_tf_output TF_Output
#define wk_tf_string TF_TString
#define CALL(result, name, parameters) \\
    _Static_assert(SAME(result parameters, typeof(TF_##name)), #name);
WK_TF_CALLS(CALL)
"""


def zoo(signature, config="", name=None):
    config = f"{config}\n{ONE_INSTANCE}"
    return saved_model(name or signature, "zoo.savedmodel", config, TF_SIGNATURE_DEF=signature)


def nodes(name, inputs, outputs, more="", source="add_sub.graphdef", batch=0, **parameters):
    config = models.config_text("tensorflow", batch, inputs, outputs, more)
    return graphdef(name, source, config, **parameters)


def ints(*names, dims=(16,), **options):
    return [Tensor(name, "INT32", dims, **options) for name in names]


def counter(name, **parameters):
    model = nodes(
        name,
        ints("step", dims=(1,)),
        ints("counted", dims=(1,)),
        TF_INIT_OPS_FILE="start.json",
        **parameters,
    )
    model.files["start.json"] = '{"init_ops": ["absent"]}'
    model.files["1/start.json"] = '{"init_ops": ["init"]}'
    return model


def with_file(model, path, content):
    model.files[path] = content
    return model


def without_variables(model):
    del model.files["1/model.savedmodel/variables/variables.index"]
    return model


def custom(name, library):
    more = f'model_operations {{ op_library_filename: "{library}" }}'
    return nodes(name, ints("x", dims=(-1,)), ints("y", dims=(-1,)), more, "custom.graphdef")


GOOD = [
    saved_model(),
    saved_model("score", "zoo.savedmodel"),
    zoo("types"),
    zoo("swap"),
    zoo("halve"),
    zoo("pick"),
    zoo(
        "shapeless", 'input { name: "x" dims: [-1, -1, -1] } output { name: "y" dims: [-1,-1,-1] }'
    ),
    zoo(
        "accumulate",
        sequences.batching(
            sequences.control("start", "START", "int32_false_true: [0, 1]"),
            sequences.state("total", "next", "INT32", [1], sequences.initial("INT32", [1])),
        )
        + ' output { name: "y" }',
    ),
    zoo(
        "sums",
        'input { name: "x" dims: [-1] allow_ragged_batch: true } max_batch_size: 2 '
        'batch_input { kind: BATCH_ACCUMULATED_ELEMENT_COUNT target_name: "ends" '
        'data_type: TYPE_INT32 source_input: "x" } '
        "dynamic_batching { max_queue_delay_microseconds: 3600000000 }",
    ),
    zoo("complex"),
    without_variables(zoo("serving_default", name="lost")),
    without_variables(zoo("pick", name="needs_none")),
    saved_model("old", "old.savedmodel"),
    saved_model("old_doubled", "old.savedmodel", TF_GRAPH_TAG="serve, doubled"),
    saved_model("rows_given", config='input { name: "INPUT0" dims: [-1, 16] }'),
    saved_model("folded", config='output { name: "OUTPUT1" dims: [4, 4] reshape { shape: 16 } }'),
    nodes(
        "graphdef",
        ints("INPUT0", "INPUT1"),
        ints("OUTPUT0", "OUTPUT1") + ints("halves:1", dims=(8,)),
        batch=8,
    ),
    nodes(
        "scaled",
        ints("INPUT0", "INPUT1") + ints("scale", dims=(1,), config="optional: true"),
        ints("OUTPUT0"),
        "optimization { graph { level: 1 } execution_accelerators {"
        ' gpu_execution_accelerator [{ name: "gpu_io" }, { name: "tensorrt" },'
        '  { name: "auto_mixed_precision" }] cpu_execution_accelerator { name: "openvino" } } }',
        batch=8,
        TF_NUM_INTRA_THREADS=1000,
        TF_NUM_INTER_THREADS=3,
        TF_SIGNATURE_DEF="any",
        TF_NUM_INTER_THREAD=1,
    ),
    counter("counter", MAX_SESSION_SHARE_COUNT=2, TF_USE_PER_SESSION_THREADS="true"),
    counter("counters"),
]
MISTAKES = [
    (saved_model("tag", TF_GRAPH_TAG="train"), "supplied tags: { train }.*TF_GRAPH_TAG"),
    (saved_model("key", TF_SIGNATURE_DEF="x"), "expected 'x' signature; it has 'serving_default'"),
    (saved_model("threads", TF_NUM_INTRA_THREADS=-1), "'TF_NUM_INTRA_THREADS': expected a whole"),
    (saved_model("no_ops", TF_INIT_OPS_FILE="a.json"), "TF_INIT_OPS_FILE 'a.json': .*No such"),
    (with_file(counter("bad_ops"), "1/start.json", '{"init_ops": [1]}'), 'expected {"init_ops"'),
    (with_file(counter("lost_op"), "1/start.json", '{"init_ops": ["x"]}'), "has no node 'x'"),
    (
        saved_model("type", config='input { name: "INPUT0" data_type: TYPE_INT32 }'),
        "expects datatype TYPE_INT32 for input 'INPUT0', model provides TYPE_FP32",
    ),
    (saved_model("dims", config='input { name: "INPUT0" dims: 15 }'), r"shape \[-1,16\]"),
    (zoo("shapeless", name="no_dims"), "gives no shape for tensor 'x'"),
    (
        with_file(
            saved_model("lfs"), "1/model.savedmodel/saved_model.pb", "version https://git-lfs"
        ),
        "Git LFS pointer",
    ),
    (
        Model("absent", 'platform: "tensorflow_savedmodel"', {"1/model.savedmodel": ""}),
        "unable to find the folder",
    ),
    (graphdef("bare", "add_sub.graphdef", ""), "GraphDef does not declare its inputs"),
    (nodes("node", ints("INPUT0"), ints("OUTPUT_0")), "'OUTPUT_0'.*did you mean 'OUTPUT0'"),
    (nodes("index", ints("INPUT0"), ints("halves:2")), "unexpected inference output 'halves:2'"),
    (with_file(nodes("cut", ints("a"), ints("b")), "1/model.graphdef", b"\n\x7fab"), "Invalid Gr"),
    (with_file(nodes("text", ints("a"), ints("b")), "1/model.graphdef", "node {}"), "a binary one"),
    (with_file(nodes("empty", ints("a"), ints("b")), "1/model.graphdef", ""), "empty network"),
    (custom("no_library", "libnone.so"), "op_library_filename 'libnone.so'"),
]


@pytest.fixture(scope="module")
def running(serve_module, tmp_path_factory):
    """ONNX Runtime is in the process before TensorFlow. Models load when a test asks for them."""
    variables = tensorflow.variables()
    library = tmp_path_factory.mktemp("operation") / "libnegative.so"
    framework = tensorflow.folder() / "libtensorflow_framework.so.2"
    compile_c(OPERATION, framework, "-shared", "-fPIC", "-o", library)
    return serve_module(
        models.add_sub("onnx"),
        with_file(custom("custom", library.name), library.name, library),
        pymodels.model("python", SEES_LOG_LEVEL),
        *GOOD,
        *(model for model, _ in MISTAKES),
        flags=["--model-control-mode=explicit", "--load-model=onnx"],
        variables=variables | {"TF_CPP_MIN_LOG_LEVEL": None},
    )


@pytest.fixture(scope="module")
def load(running):
    def with_models(*names):
        for name in names:
            if not running.http.is_model_ready(name):
                reply = running.post(f"/v2/repository/models/{name}/load")
                assert reply.status == 200, reply.error
        return running

    return with_models


def ask(server, model, **arrays):
    return server.infer(model, wire.inputs(**arrays)).outputs()


def int32(values):
    return np.array(values, np.int32)


def test_our_declarations_match_the_makers_header():
    compile_c(DECLARATIONS, "-fsyntax-only", f"-I{environment.ROOT / 'backends'}")


@pytest.mark.parametrize("case", ANSWERS)
def test_answers_are_tensorflows(load, case):
    model = "add_sub" if case == "denormals" else case
    check(load(model), model, ANSWERS[case])


def test_onnx_runtime_works_beside_it(load):
    server = load("add_sub")
    assert server.infer("onnx", wire.add_sub_request()).outputs()["OUTPUT0"] == list(range(1, 17))


# Configs


def shapes(config):
    return {entry["name"]: entry["dims"] for entry in config["input"] + config["output"]}


def test_a_saved_model_needs_no_config(load):
    config = load("score").get("/v2/models/score/config").json()
    assert (config["platform"], config["max_batch_size"]) == ("tensorflow_savedmodel", 4)
    assert "dynamic_batching" in config
    assert shapes(config) == {"word": [1], "x": [3], "id": [1], "score": [2]}
    assert config["input"][0]["reshape"] == {"shape": []}
    assert config["input"][0]["data_type"] == "TYPE_STRING"


def test_given_dims_decide_whether_it_batches(load):
    config = load("rows_given").get("/v2/models/rows_given/config").json()
    assert config["max_batch_size"] == 0
    assert shapes(config) == {n: [-1, 16] for n in ("INPUT0", "INPUT1", "OUTPUT0", "OUTPUT1")}


def test_listed_outputs_are_the_only_ones_and_may_be_reshaped(load):
    case = ANSWERS["add_sub"]
    folded = case["outputs"]["OUTPUT1"] | {"shape": [3, 4, 4]}
    check(load("folded"), "folded", case | {"outputs": {"OUTPUT1": folded}})


def test_an_output_of_a_foreign_type_is_left_out(load):
    server = load("complex")
    assert ask(server, "complex", x=np.float32([[2]])) == {"y": [-2]}
    assert "output 'z' is of a type that the protocol lacks" in server.log


def test_without_the_usual_signature_another_is_named(load):
    assert "model 'old' has no signature 'serving_default', so 'predict' is used" in load("old").log


@pytest.mark.parametrize(("model", "message"), MISTAKES, ids=[model.name for model, _ in MISTAKES])
def test_a_mistake_is_named(running, model, message):
    assert re.search(message, running.post(f"/v2/repository/models/{model.name}/load").error, re.S)


def test_variables_that_were_left_behind_are_reported_at_load(load):
    log = load("lost", "needs_none", "score").log
    assert re.findall(r"model '(\w+)' uses variables, but there is no", log) == ["lost"]


def test_settings_with_no_effect_are_reported(load):
    log = load("add_sub", "scaled").log
    for words in (
        "gpu_execution_accelerator 'gpu_io' has no effect",
        "gpu_execution_accelerator 'tensorrt' has no effect",
        "cpu_execution_accelerator 'openvino' has no effect",
        "auto_mixed_precision has no effect on the CPU",
        "optimization.graph.level has no effect on the CPU",
        "TF_NUM_INTRA_THREADS has no effect",
        "TF_GRAPH_TAG and TF_SIGNATURE_DEF have no effect on a GraphDef",
        "parameter 'TF_NUM_INTER_THREAD' has no effect; did you mean 'TF_NUM_INTER_THREADS'?",
    ):
        assert f"model 'scaled': {words}" in log


# Tensors


def test_a_scalar_is_passed_as_one(load):
    assert ask(load("halve"), "halve", n=int32([1000])) == {"steps": [9]}


def test_a_placeholder_with_a_default_is_optional(load):
    server, ones = load("add_sub", "scaled"), np.ones((1, 16), np.int32)
    assert ask(server, "scaled", INPUT0=ones, INPUT1=ones) == {"OUTPUT0": [2] * 16}
    answer = ask(server, "scaled", INPUT0=ones, INPUT1=ones, scale=int32([[5]]))
    assert answer == {"OUTPUT0": [10] * 16}


def test_empty_tensors_pass_and_impossible_ones_fail_alone(load):
    server = load("shapeless")

    def send(*shape):
        return server.infer("shapeless", {"inputs": [wire.tensor("x", "FP32", shape, [])]})

    assert send(2**40, 2**40, 0).status == 400  # the engine would end the process
    assert send(2, 0, 3).json()["outputs"][0]["shape"] == [2, 0, 3]


def test_a_variable_does_not_keep_a_requests_memory(load):
    """TensorFlow assigns a tensor to a variable by sharing its memory."""
    server, before = load("swap"), np.zeros(512, np.float32)
    for step in range(1, 5):
        x = np.full(512, step, np.float32)
        assert ask(server, "swap", x=x) == {"before": before.tolist()}
        before = x


def test_ragged_requests_share_a_run_with_a_batch_input(load):
    server = load("sums")
    connections = [server.connect() for _ in range(2)]
    for connection in connections:
        connection.send("POST", "/v2/models/sums/infer", wire.inputs(x=int32([[1, 2, 4]])))
    totals = [connection.receive().outputs()["sum"] for connection in connections]
    assert sorted(totals) == [[7], [14]]


def test_a_sequence_has_its_controls_and_its_state(load):
    server = load("accumulate")
    steps = [(1, "start", 1), (2, "start", 5), (1, "", 2), (2, "end", 1), (1, "end", 3)]
    replies = [server.infer("accumulate", sequences.step(*step)) for step in steps]
    assert [reply.outputs()["y"] for reply in replies] == [[101], [105], [103], [106], [106]]


def test_a_failed_run_tells_its_caller_and_not_the_log(load):
    server = load("pick")
    assert ask(server, "pick", i=int32([[2]])) == {"y": [30]}
    before = server.log
    reply = server.infer("pick", wire.inputs(i=int32([[7]])))
    assert (reply.status, "7 is not in [0, 3)" in reply.error) == (400, True)
    assert ask(server, "pick", i=int32([[0]])) == {"y": [10]}
    assert server.log == before


def test_a_python_model_does_not_inherit_the_engines_log_level(load):
    assert ask(load("add_sub", "python"), "python", IN=int32([1])) == {"OUT": [0]}


# Sessions


def test_init_ops_run_and_instances_share_a_session(load):
    server = load("counter")
    counts = [ask(server, "counter", step=int32([1]))["counted"] for _ in range(4)]
    assert counts == [[41], [42], [43], [44]]


def test_a_reload_starts_afresh(load):
    server = load("counters")
    for _ in range(2):
        assert ask(server, "counters", step=int32([2])) == {"counted": [42]}
        assert server.post("/v2/repository/models/counters/unload").status == 200
        assert server.post("/v2/repository/models/counters/load").status == 200


def test_a_library_adds_operations(load):
    assert ask(load("custom"), "custom", x=int32([1, -2, 3])) == {"y": [-1, 2, -3]}


def test_the_engine_leaves_signals_alone(load):
    server = load("score")
    check(server, "score", ANSWERS["score"])
    stopping = 1 << (signal.SIGINT - 1) | 1 << (signal.SIGTERM - 1)
    threads = tensorflow.threads(server)
    assert threads
    for task in threads:
        masks = dict(re.findall(r"(Sig\w+):\s+(\w+)", (task / "status").read_text()))
        assert int(masks["SigBlk"], 16) & stopping == stopping
        assert not int(masks["SigCgt"], 16) & (stopping | 1 << (signal.SIGABRT - 1))


def test_a_missing_engine_names_its_installer(serve, tmp_path):
    ended = serve.failing(saved_model(), variables={tensorflow.VARIABLE: tmp_path})
    assert "cannot open TensorFlow at" in ended.log
    assert "`pip install tensorflow" in ended.log
    assert "`python3 -m scripts.engines tensorflow PREFIX`" in ended.log


def test_another_library_is_not_taken_for_the_engine(serve):
    flags = [f"--backend-config=tensorflow,library={environment.BUILD}/lib/libtritonserver.so"]
    assert "it has no TF_Version" in serve.failing(saved_model(), flags=flags).log


def test_a_memory_fraction_must_be_one(serve):
    flags = ["--backend-config=tensorflow,gpu-memory-fraction=half"]
    assert "a fraction such as 0.5, got 'half'" in serve.failing(saved_model(), flags=flags).log
