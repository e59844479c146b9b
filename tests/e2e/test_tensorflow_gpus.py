"""What the TensorFlow backend tells the engine about devices and threads.

No GPU computes here. The server has the driver's test double, and a library around the engine
reports two GPUs and records each imported graph. Soft placement then runs it all on the CPU.
"""

import json
import re

import pytest

from harness import environment, models, tensorflow, wire
from harness.models import Tensor
from harness.tensorflow import check, compile_c, graphdef, saved_model

ANSWERS = tensorflow.answers()
DOUBLE = {"WHELK_CUDA_LIBRARY": environment.BUILD / "test-gpu/libgpu_double.so", "DOUBLE_GPUS": 2}
WRAPPER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <tensorflow/c/c_api.h>

int TF_DeviceListCount(const TF_DeviceList *list) { return 2; }

const char *TF_DeviceListName(const TF_DeviceList *list, int index, TF_Status *status) {
    return index ? "/job:localhost/replica:0/task:0/device:GPU:1"
                 : "/job:localhost/replica:0/task:0/device:GPU:0";
}

void TF_GraphImportGraphDef(TF_Graph *graph, const TF_Buffer *bytes,
                            const TF_ImportGraphDefOptions *options, TF_Status *status) {
    ((typeof(&TF_GraphImportGraphDef))dlsym(RTLD_NEXT, __func__))(graph, bytes, options, status);
    TF_Operation *node;
    for (size_t at = 0; (node = TF_GraphNextOperation(graph, &at));)
        fprintf(stderr, "node %s is on '%s'\\n", TF_OperationName(node), TF_OperationDevice(node));
}
"""


def on(place):
    return f"instance_group {{ count: 1 {place} }}"


SECOND = on("kind: KIND_GPU gpus: 1")
TUNED = """optimization { graph { level: 2 }
    execution_accelerators { gpu_execution_accelerator { name: "auto_mixed_precision" } } }"""
NODES = models.config_text(
    "tensorflow",
    8,
    [Tensor(name, "INT32", (16,)) for name in ("INPUT0", "INPUT1")],
    [Tensor(name, "INT32", (16,)) for name in ("OUTPUT0", "OUTPUT1")]
    + [Tensor("halves:1", "INT32", (8,))],
    SECOND,
)


def field(number, *parts):
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    assert len(data) < 128
    return bytes([number << 3 | 2, len(data)]) + data


def node(name, op, inputs="", int64_attributes=""):
    types = (field(5, field(1, key), field(2, b"\x30\x09")) for key in int64_attributes.split())
    return field(1, field(1, name), field(2, op), *(field(3, i) for i in inputs.split()), *types)


def with_graph(name, *nodes):
    tensors = [Tensor("x", "INT64", (1,))], [Tensor("y", "INT64", (1,))]
    model = graphdef(name, "", models.config_text("tensorflow", 0, *tensors, on("kind: KIND_CPU")))
    model.files["1/model.graphdef"] = node("x", "Placeholder", "", "dtype") + b"".join(nodes)
    return model


# TensorFlow does not mark these as stateful: the first has its table by reference.
WRITERS = [
    with_graph(
        "inserts",
        node("table", "MutableHashTable", "", "key_dtype value_dtype"),
        node("insert", "LookupTableInsert", "table x x", "Tin Tout"),
        node("y", "Identity", "x ^insert", "T"),
    ),
    with_graph(
        "overwrites", node("rows", "Shape", "x", "T"), node("y", "InplaceAdd", "x rows x", "T")
    ),
]
MODELS = [
    *WRITERS,
    saved_model("add_sub", config=on("kind: KIND_GPU gpus: 0") + TUNED, TF_NUM_INTER_THREADS=3),
    saved_model("score", "zoo.savedmodel", SECOND),
    saved_model("old", "old.savedmodel", SECOND, TF_USE_PER_SESSION_THREADS=1),
    saved_model("free", config=on("kind: KIND_MODEL")),
    graphdef("graphdef", "add_sub.graphdef", NODES),
]


@pytest.fixture(scope="module")
def running(serve_module, tmp_path_factory):
    """TensorFlow is in the process before ONNX Runtime."""
    variables = tensorflow.variables() | DOUBLE | {"TF_NUM_INTRAOP_THREADS": 3}
    folder = tmp_path_factory.mktemp("wrapper")
    # An empty library of the engine's name spares the linker from reading the real one.
    name = variables[tensorflow.VARIABLE].name
    compile_c("", "-shared", f"-Wl,-soname,{name}", "-o", folder / name)
    linking = ["-Wl,--no-as-needed", folder / name, "-ldl", f"-Wl,-rpath,{tensorflow.folder()}"]
    compile_c(WRAPPER, "-shared", "-fPIC", *linking, "-o", folder / "wrapper.so")
    return serve_module(
        *MODELS,
        models.add_sub("onnx"),
        flags=[
            "--log-verbose=1",
            "--model-control-mode=explicit",
            f"--backend-config=tensorflow,library={folder / 'wrapper.so'}",
            "--backend-config=tensorflow,gpu-memory-fraction=0.25",
            *(f"--load-model={model.name}" for model in MODELS),
        ],
        variables=variables,
    )


@pytest.mark.parametrize("model", ["add_sub", "score", "old", "graphdef"])
def test_variables_and_tables_are_restored_on_any_gpu(running, model):
    (group,) = running.get(f"/v2/models/{model}/config").json()["instance_group"]
    assert group["kind"] == "KIND_GPU"
    check(running, model, ANSWERS[model])


def test_nodes_go_to_the_instances_gpu_unless_they_ask_for_the_cpu(running):
    def places(name):
        return set(re.findall(rf"node {name} is on '(.*?)'", running.log))

    assert places("OUTPUT0") == {"", "/device:GPU:1"}  # the file says GPU 0; first on the CPU
    assert places("serving_default_word") == places("prices") == {"/device:GPU:1"}
    assert places("save/RestoreV2") == {"/device:CPU:0"}


def test_a_model_gets_the_inter_op_threads_that_it_asks_for(running):
    assert len(tensorflow.threads(running, "tf_Compute0")) == 3


def test_only_a_model_that_is_steady_may_run_on_a_loop(running):
    assert "model 'score' keeps no state, and runs on any thread" in running.log
    assert "model 'add_sub' keeps no state, and runs on its instances' threads" in running.log


def test_a_change_that_tensorflow_does_not_mark_counts_as_state(running):
    for model in WRITERS:
        assert f"model '{model.name}' keeps its own state" in running.log
    assert "model 'old' keeps no state" in running.log  # it reads a variable by reference


def test_onnx_runtime_works_after_it(running):
    assert running.post("/v2/repository/models/onnx/load").status == 200
    assert running.infer("onnx", wire.add_sub_request()).outputs()["OUTPUT0"] == list(range(1, 17))
    check(running, "score", ANSWERS["score"])


def test_an_engine_without_gpus_is_given_none(serve):
    required = saved_model("required", config=SECOND)
    flags = ["--require-gpu", "--exit-on-error=false"]
    server = serve(saved_model(), required, flags=flags, variables=tensorflow.variables() | DOUBLE)
    (group,) = server.get("/v2/models/add_sub/config").json()["instance_group"]
    assert group["kind"] == "KIND_CPU"
    assert not server.http.is_model_ready("required")
    assert "TensorFlow finds no GPU" in server.log


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_tensorflow_reads_our_options_as_they_are_meant(running):
    found = re.findall(r"model '(\w+)': ConfigProto (\w+)", running.log)
    read = json.loads(tensorflow.make("config", *(text for _, text in found)))
    sessions = {model.name: [] for model in MODELS}
    for (name, _), config in zip(found, read):
        sessions[name].append(config)
    common = {
        "intra_op_parallelism_threads": 3,
        "gpu_options": {"per_process_gpu_memory_fraction": 0.25},
        "allow_soft_placement": True,
    }
    usual = common | {"inter_op_parallelism_threads": -1}
    assert sessions["score"][0] == usual | {"device_count": {"GPU": 0}}
    assert usual | {"device_count": {"GPU": 2}} in sessions["score"]
    assert sessions["free"][-1] == usual
    assert sessions["old"][-1]["use_per_session_threads"]
    assert sessions["add_sub"][-1] == common | {
        "device_count": {"GPU": 1},
        "session_inter_op_thread_pool": [{"num_threads": 3, "global_name": "whelk_3"}],
        "graph_options": {
            "optimizer_options": {"global_jit_level": "ON_2"},
            "rewrite_options": {"auto_mixed_precision": "ON"},
        },
    }
