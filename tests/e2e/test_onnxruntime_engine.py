"""The ONNX Runtime backend: finding the engine, its settings, its threads and its memory."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import environment, models, wire
from harness.models import Tensor, node
from harness.waiting import wait_until

CPUS = sorted(os.sched_getaffinity(0))
ENGINE = environment.ENGINE_VARIABLE


def parameters(**values):
    return "\n".join(
        f'parameters {{ key: "{key}" value {{ string_value: "{text}" }} }}'
        for key, text in values.items()
    )


def settings(**values):
    return [f"--backend-config=onnxruntime,{key}={text}" for key, text in values.items()]


def check_add_sub(server, model="add_sub"):
    assert server.infer(model, wire.add_sub_request()).outputs()["OUTPUT0"] == list(range(1, 17))


def status_field(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s+(\d+)", status)[1])


def compile_library(path, source):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler named cc")
    command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return path


# Finding the engine


@pytest.fixture
def engineless(tmp_path):
    """Launcher options for a copy of the backend that has no engine anywhere near it."""
    folder = tmp_path / "install" / "backends" / "onnxruntime"
    folder.mkdir(parents=True)
    shutil.copy(environment.BUILD / "backends/onnxruntime/libtriton_onnxruntime.so", folder)
    variables = dict.fromkeys([ENGINE, "VIRTUAL_ENV", "CONDA_PREFIX", "LD_LIBRARY_PATH"])
    return {
        "flags": [f"--backend-directory={folder.parent}"],
        "variables": variables | {"PATH": tmp_path},
    }


def test_a_missing_engine_fails_the_load_and_says_how_to_install_it(serve, engineless):
    engineless["flags"].append("--exit-on-error=false")
    server = serve(models.add_sub(), **engineless)
    if found := re.search(r"using ONNX Runtime .*", server.log):
        pytest.skip(f"this system has an engine of its own: {found[0]}")
    (entry,) = server.post("/v2/repository/index").json()
    assert "ONNX Runtime was not found" in entry["reason"]
    assert "pip install" in entry["reason"]


def test_the_engine_is_found_in_the_active_python_environment(serve, engineless, tmp_path):
    wheel = tmp_path / "venv/lib/python3.12/site-packages/onnxruntime/capi"
    wheel.mkdir(parents=True)
    (wheel / environment.engine_library().name).symlink_to(environment.engine_library())
    engineless["variables"]["VIRTUAL_ENV"] = tmp_path / "venv"
    check_add_sub(serve(models.add_sub(), **engineless))


def test_the_setting_goes_before_the_variable_and_a_wrong_path_is_not_passed_over(serve):
    wrong = {ENGINE: "/no/such/engine.so"}
    flags = settings(library=environment.engine_library())
    check_add_sub(serve(models.add_sub(), flags=flags, variables=wrong))
    log = serve.failing(models.add_sub(), variables=wrong).log
    assert f"'/no/such/engine.so', which {ENGINE} names" in log


OLD_ENGINE = """
static const char *version(void) { return "1.9.0"; }
static const void *base[] = {0, version};
const void *OrtGetApiBase(void) { return base; }
"""


@pytest.mark.parametrize(
    ("source", "reason"),
    [("int other;", "is not ONNX Runtime"), (OLD_ENGINE, "1.9.0; expected 1.15 or later")],
    ids=["other", "old"],
)
def test_an_unsuitable_library_is_named(serve, tmp_path, source, reason):
    library = compile_library(tmp_path / "unsuitable.so", source)
    log = serve.failing(models.add_sub(), flags=settings(library=library)).log
    assert re.search(rf"unsuitable\.so' .*{reason}", log)


def test_the_engine_leaves_no_telemetry_files(serve, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    variables = {"HOME": home, "XDG_CACHE_HOME": None, "ORT_DISABLE_TELEMETRY": None, "CI": None}
    server = serve(models.add_sub(), variables=variables)
    check_add_sub(server)
    server.stop()
    assert list(home.iterdir()) == []


# Settings


def test_every_parameter_and_graph_level_of_triton_is_taken_without_a_warning(serve):
    configs = [
        parameters(execution_mode=1, intra_op_thread_count=1, inter_op_thread_count=1),
        parameters(execution_mode=0, intra_op_thread_count=0, inter_op_thread_count=0),
        parameters(enable_mem_arena=0, enable_mem_pattern="false"),
        parameters(**{"memory.enable_memory_arena_shrinkage": "cpu:0"}),
        parameters(**{"session.use_device_allocator_for_initializers": 1}),
        *(f"optimization {{ graph {{ level: {level} }} }}" for level in (-1, 0, 1, 2)),
    ]
    server = serve(*(models.add_sub(f"m{i}", config=text) for i, text in enumerate(configs)))
    for i in range(len(configs)):
        check_add_sub(server, f"m{i}")
    assert "no effect" not in server.log


def test_the_graph_level_reaches_the_engine(serve):
    """The engine reports a failure under the name of the operator that ran, fused or not."""
    tensors = [Tensor("x", "FP32", (-1, -1)), Tensor("w", "FP32", (-1, -1))]
    nodes = [node("Gemm", "x w", "product"), node("Relu", "product", "y")]
    operators = {-1: "running Gemm", 0: "running FusedGemm", 1: "running FusedGemm"}
    server = serve(
        *(
            models.onnx_model(
                f"level{level}",
                nodes,
                tensors,
                [Tensor("y", "FP32", (-1, -1))],
                config=f"optimization {{ graph {{ level: {level} }} }}",
            )
            for level in operators
        )
    )
    request = wire.inputs(x=np.ones((1, 2), np.float32), w=np.ones((3, 1), np.float32))
    for level, operator in operators.items():
        assert operator in server.infer(f"level{level}", request).json()["error"]


def test_whatever_has_no_effect_is_named(serve):
    config = parameters(intra_op_threads_count=1, gpu_mem_limit=1, inter_op_thread_count=2)
    config += parameters(**{"memory.enable_memory_arena_shrinkage": "cpu:0;gpu:0"})
    config += """optimization { graph { level: 7 } execution_accelerators {
        cpu_execution_accelerator { name: "dnnl" } } }"""
    server = serve(models.add_sub(config=config), flags=settings(libary="x"))
    check_add_sub(server)
    for warning in [
        "'intra_op_threads_count' has no effect; did you mean 'intra_op_thread_count'?",
        "'gpu_mem_limit' has no effect",
        "inter_op_thread_count has no effect unless execution_mode is 1",
        "'gpu:0' in memory.enable_memory_arena_shrinkage has no effect",
        "optimization.graph.level 7 has no effect",
        "cpu_execution_accelerator 'dnnl' has no effect",
        "setting 'libary' has no effect; did you mean 'library'?",
    ]:
        assert warning in server.log


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("execution_mode", "2", "a whole number from 0 to 1"),
        ("intra_op_thread_count", "many", "a whole number from -1 to 1024"),
        ("enable_mem_arena", "maybe", "true or false"),
    ],
)
def test_a_bad_parameter_is_named_with_what_was_expected(serve, key, text, expected):
    log = serve.failing(models.add_sub(config=parameters(**{key: text}))).log
    assert f"parameter '{key}': expected {expected}, got '{text}'" in log


def test_the_engines_warnings_go_to_the_servers_log(serve):
    server = serve(models.optional())
    assert re.search(r"(?m)^W.*ONNX Runtime.*Initializer OFFSET appears in graph", server.log)


REGISTRAR = """
#include <stdio.h>
void *RegisterCustomOps(void *options, const void *base)
{
    fputs("the operators are being registered\\n", stderr);
    return 0;
}
"""


def test_a_library_of_operators_is_found_in_the_models_folder(serve, tmp_path):
    model = models.add_sub(config='model_operations { op_library_filename: "libops.so" }')
    assert "op_library_filename 'libops.so'" in serve.failing(model).log
    model.files["libops.so"] = compile_library(tmp_path / "libops.so", REGISTRAR)
    server = serve(model)
    check_add_sub(server)
    assert "the operators are being registered" in server.log


# Threads and memory


def check_engine_threads(serve, configs, *, cpus, expected, flags=()):
    """Compares with a server in which every model runs on its caller's thread alone."""
    if len(CPUS) < cpus:
        pytest.skip(f"needs {cpus} CPUs")
    wrapper = ["taskset", "-c", ",".join(map(str, CPUS[:cpus]))]
    alone = settings(**{"enable-global-threadpool": 1, "intra_op_thread_count": 1})

    def start(these_flags):
        repository = (models.add_sub(f"m{i}", config=text) for i, text in enumerate(configs))
        server = serve(*repository, flags=these_flags, wrapper=wrapper)
        check_add_sub(server, "m0")
        return server

    server, baseline = start(flags), start(alone)
    # The threads that loaded the models may still be ending.
    wait_until(
        lambda: status_field(server, "Threads") - status_field(baseline, "Threads") == expected,
        f"{expected} threads of the engine",
    )


@pytest.mark.parametrize("cpus", [1, 2])
def test_all_models_share_one_pool_that_fits_the_affinity_mask(serve, cpus):
    check_engine_threads(
        serve, ["", "", "instance_group { count: 3 }"], cpus=cpus, expected=cpus - 1
    )


def test_a_model_with_a_thread_count_has_one_pool_for_all_its_instances(serve):
    config = parameters(intra_op_thread_count=3) + " instance_group { count: 4 }"
    check_engine_threads(serve, [config, ""], cpus=1, expected=2)


def test_the_global_pool_can_be_imposed_or_switched_off(serve):
    own = parameters(intra_op_thread_count=9)
    imposed = settings(**{"enable-global-threadpool": 1, "intra_op_thread_count": 4})
    check_engine_threads(serve, [own, own], cpus=1, expected=3, flags=imposed)
    off = settings(**{"enable-global-threadpool": 0})
    check_engine_threads(serve, ["", "", ""], cpus=2, expected=3, flags=off)


def test_a_slow_model_does_not_hold_up_a_fast_one(serve):
    server = serve(models.counter(), models.add_sub())
    slow = server.connect()
    slow.send("POST", "/v2/models/counter/infer", wire.inputs(INPUT0=np.array([1_500_000])))
    wait_until(lambda: server.metric("nv_inference_pending_request_count") == 0, "it to start")
    check_add_sub(server)
    assert server.statistics("counter")["execution_count"] == 0
    assert slow.receive().outputs() == {"OUTPUT0": [1_500_000]}


def test_instances_share_their_weights(serve):
    table = np.arange(8 << 20, dtype=np.int64)

    def resident_kb(instances):
        model = models.onnx_model(
            "table",
            [node("Gather", "table x", "y")],
            [Tensor("x", "INT64", (1,))],
            [Tensor("y", "INT64", (1,))],
            weights={"table": table},
            config=f"instance_group {{ count: {instances} }}",
        )
        server = serve(model)
        for x in range(2 * instances):
            assert server.infer("table", wire.inputs(x=np.array([x]))).outputs() == {"y": [x]}
        resident = status_field(server, "VmRSS")
        server.stop()
        return resident

    assert resident_kb(4) - resident_kb(1) < table.nbytes / 1024 / 2


def on_two_cpus():
    if len(CPUS) < 2:
        pytest.skip("needs 2 CPUs")
    return ["taskset", "-c", ",".join(map(str, CPUS[:2]))]


def test_on_two_cpus_the_shared_thread_rests_while_two_long_runs_go_on(serve):
    """The server's clean exit shows that the thread was let go again."""
    server = serve(models.counter(), flags=["--log-verbose=1"], wrapper=on_two_cpus())
    connections = {count: server.connect() for count in (10_000, 10_001)}

    def has_rested():
        for count, connection in connections.items():
            body = wire.inputs(INPUT0=np.array([count]))
            connection.send("POST", "/v2/models/counter/infer", body)
        for count, connection in connections.items():
            assert connection.receive().outputs() == {"OUTPUT0": [count]}
        return "shared thread rests" in server.log

    wait_until(has_rested, "two runs to overlap")


def test_each_loops_session_has_the_model_that_was_loaded_and_not_its_file(serve):
    flags = ["--model-control-mode=explicit", "--load-model=versioned", "--http-thread-count=2"]
    server = serve(models.versioned(versions=[1]), flags=flags, wrapper=on_two_cpus())
    other = models.versioned(versions=[7]).files["7/model.onnx"]
    (server.log_path.parent / "models/versioned/1/model.onnx").write_bytes(other)
    connections = [server.connect() for _ in range(2)]
    for x in range(400):
        for connection in connections:
            body = wire.inputs(INPUT0=np.array([x], np.int32))
            connection.send("POST", "/v2/models/versioned/infer", body)
        for connection in connections:
            assert connection.receive().outputs() == {"OUTPUT0": [x + 1]}
