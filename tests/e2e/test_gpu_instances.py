"""Which devices instances are put on, ONNX Runtime's GPU providers, and the GPUs' metrics."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness import clients, gpu, models, pymodels, sequences
from harness.gpu import ON_CPU, ON_GPU, needs_double
from harness.models import Tensor, node
from harness.pymodels import parameter

pytestmark = pytest.mark.gpu

EXPLICIT = ["--model-control-mode=explicit"]
UUID = "GPU-a0a1a2a3-a4a5-a6a7-a8a9-aaabacadae0{}"
SAYS_ITS_DEVICE = """
def initialize(self, args):
    print("python on", args["model_instance_kind"], args["model_instance_device_id"], flush=True)

def execute(self, requests):
    return [answer(OUT=given(request)) for request in requests]
"""


def group(fields):
    return f"instance_group {{ {fields} }}"


def accelerator(name, **values):
    entries = "".join(f'parameters {{ key: "{k}" value: "{v}" }} ' for k, v in values.items())
    entry = f'gpu_execution_accelerator {{ name: "{name}" {entries}}}'
    return f"optimization {{ execution_accelerators {{ {entry} }} }}\n"


def placed(server, name):
    groups = server.get(f"/v2/models/{name}/config").json()["instance_group"]
    return [(entry["kind"], entry["count"], entry["gpus"]) for entry in groups]


def infer(server, name, arrays, **options):
    with clients.connect(server, "grpc") as client:
        result = client.infer(name, arrays, **options)
        return {each.name: result.as_numpy(each.name) for each in result.get_response().outputs}


def check_adds(server, name="add_sub", seed=0):
    a, b = np.random.default_rng(seed).integers(-99, 99, (2, 2, 16), dtype=np.int32)
    found = infer(server, name, {"INPUT0": a, "INPUT1": b})
    np.testing.assert_array_equal([found["OUTPUT0"], found["OUTPUT1"]], [a + b, a - b])


def options_in(log, provider):
    """Those that the engine's double was last given."""
    line = re.findall(rf"engine double: {provider} (.*)", log)[-1]
    return dict(pair.split("=") for pair in line.split())


PLACES = {
    "unasked": ("", [("KIND_GPU", 1, [0, 1])]),
    "cpu": (ON_CPU, [("KIND_CPU", 2, [])]),
    "second": (group("count: 2 gpus: 1"), [("KIND_GPU", 2, [1])]),
    "mixed": (ON_CPU + ON_GPU, [("KIND_CPU", 2, []), ("KIND_GPU", 1, [0])]),
    "partly": (group("kind: KIND_GPU gpus: [1, 5]"), [("KIND_GPU", 1, [1])]),
    "absent": (group("kind: KIND_GPU gpus: 7"), [("KIND_CPU", 2, [])]),
}


@needs_double
def test_groups_are_placed_as_in_triton(serve):
    served = [models.add_sub(name, config=config) for name, (config, _) in PLACES.items()]
    served += [pymodels.model("python", SAYS_ITS_DEVICE, config=group("kind: KIND_GPU"))]
    served += [pymodels.model("python_unasked", config=group("count: 1")), models.copier()]
    server = serve(*served, variables=gpu.variables(gpus=2))
    with ThreadPoolExecutor(4) as pool:
        for name, (_, expected) in PLACES.items():
            assert placed(server, name) == expected, name
            list(pool.map(check_adds, [server] * 8, [name] * 8, range(8)))
    assert placed(server, "copier") == placed(server, "python_unasked") == [("KIND_CPU", 1, [])]
    server.wait_for_log("python on GPU 0")
    server.wait_for_log("python on GPU 1")
    assert "model 'partly' asks for GPU 5, which this machine lacks" in server.log
    assert re.findall(r"model '(\w+)' asks for a GPU", server.log) == ["absent"]
    assert server.metric("whelk_model_gpu_fallback", model="absent") == 1
    assert server.metric("whelk_model_gpu_fallback", model="partly") == 0


def test_an_engine_without_cuda_leaves_models_on_the_cpu_and_says_why(serve):
    served = models.add_sub("unasked"), models.add_sub("asks", config=ON_GPU)
    server = serve(*served, variables=gpu.variables(cuda_engine=False))
    for model in served:
        assert placed(server, model.name) == [("KIND_CPU", 2, [])]
        check_adds(server, model.name)
    (warning,) = re.findall(r"model '\w+' asks for a GPU.*", server.log)
    assert warning.startswith("model 'asks'")
    assert "cannot use CUDA. Install onnxruntime-gpu" in warning

    ended = serve.failing(
        *served, flags=["--require-gpu"], variables=gpu.variables(cuda_engine=False)
    )
    assert "Install onnxruntime-gpu" in ended.log
    assert "successfully loaded 'unasked'" in ended.log


@needs_double
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"DOUBLE_GPUS": "0"}, "NVIDIA's driver says: no device (CUDA error 100)"),
        ({"WHELK_CUDA_LIBRARY": "/absent.so"}, "WHELK_CUDA_LIBRARY names a library that does not"),
        ({"WHELK_CUDA_LIBRARY": "libm.so.6"}, "NVIDIA's driver lacks cuInit"),
    ],
)
def test_the_warning_says_why_there_is_no_gpu(serve, changes, cause):
    flags = ["--pinned-memory-pool-byte-size=8589934592"]
    server = serve(models.add_sub(config=ON_GPU), flags=flags, variables=gpu.variables() | changes)
    assert f"The cause: {cause}" in server.log
    assert f"the pinned memory pool has no effect: there is no GPU: {cause}" in server.log
    assert server.metric("nv_pinned_memory_pool_total_bytes") == 0


@needs_double
def test_old_gpus_are_left_out(serve):
    flags = ["--min-supported-compute-capability=8.7"]
    server = serve(models.add_sub(), flags=flags, variables=gpu.variables(gpus=2))
    assert placed(server, "add_sub") == [("KIND_GPU", 1, [0])]


def test_a_model_moves_to_a_gpu_while_it_serves(serve, tmp_path):
    model = models.add_sub(config=ON_CPU)
    flags = [*EXPLICIT, f"--model-repository={models.repository(tmp_path / 'models', model)}"]
    server = serve(flags=[*flags, "--load-model=add_sub"], variables=gpu.variables())
    (tmp_path / "models/add_sub/config.pbtxt").write_text(model.config.replace(ON_CPU, ON_GPU))
    server.http.load_model("add_sub")
    assert placed(server, "add_sub") == [("KIND_GPU", 1, [0])]
    check_adds(server)


def test_outputs_of_unknown_shape_and_strings_on_a_gpu(serve):
    nonzero = models.onnx_model(
        "nonzero",
        [node("NonZero", "IN", "WHERE"), node("Neg", "IN", "NEGATED")],
        [Tensor("IN", "FP32", (4,))],
        [Tensor("NEGATED", "FP32", (4,)), Tensor("WHERE", "INT64", (1, -1))],
        config=ON_GPU,
    )
    text = models.identity("BYTES", name="text", config=ON_GPU)
    server = serve(nonzero, text, variables=gpu.variables())
    for values, where in ([0, 3, 0, 1], [1, 3]), ([0, 0, 0, 0], []):
        found = infer(server, "nonzero", {"IN": np.float32(values)})
        assert found["WHERE"].tolist() == [where]
        assert found["NEGATED"].tolist() == [-value for value in values]
    words = np.array([b"a", b"\0b"], object)
    assert infer(server, "text", {"INPUT0": words})["OUTPUT0"].tolist() == words.tolist()


def test_sequences_and_warm_up_on_a_gpu(serve):
    zeros = "data_type: TYPE_INT32 dims: 1 zero_data: true"
    warm_up = (
        f'model_warmup {{ name: "w" batch_size: 1 inputs {{ key: "x" value {{ {zeros} }} }} }}'
    )
    served = sequences.summer("sum", config=warm_up), sequences.witness("witness")
    for model in served:
        model.config = model.config.replace("KIND_CPU", "KIND_GPU")
    server = serve(*served, variables=gpu.variables())
    assert placed(server, "sum") == [("KIND_GPU", 1, [0])]
    with sequences.Steps(server, "sum") as step:
        found = [step(1, "start", 5), step(2, "start", 30), step(1, "", 2), step(2, "end", 1)]
    assert [each["y"] for each in found] == [[5], [30], [7], [31]]
    with sequences.Steps(server, "witness") as step:
        seen = step(9, "start", 4)
    assert [seen[name] for name in ("start", "end", "id", "x_sum")] == [[7], [0.5], [9], [4]]


def test_a_model_that_outgrows_its_declared_shape_on_a_gpu(serve):
    """It declares two rows, and gives one for each element that is not 0."""
    nodes = [node("NonZero", "IN", "where"), node("Transpose", "where", "OUT")]
    ports = [Tensor("IN", "FP32", (4096,))], [Tensor("OUT", "INT64", (2, 1))]
    server = serve(models.onnx_model("m", nodes, *ports, config=ON_GPU), variables=gpu.variables())
    for count in 2, 4096, 1:
        found = infer(server, "m", {"IN": np.float32(np.arange(4096) < count)})
        assert found["OUT"].tolist() == [[index] for index in range(count)]
    server.wait_for_log("gave an output whose shape is not the declared one")


@needs_double
def test_the_providers_get_the_configs_options(serve):
    tensorrt = accelerator(
        "tensorrt",
        precision_mode="FP16",
        max_workspace_size_bytes=1 << 30,
        trt_engine_cache_enable="True",
        trt_cuda_graph_enable="false",
    )
    cuda = parameter("cudnn_conv_algo_search", 1) + parameter("gpu_mem_limit", 4096)
    model = models.add_sub(config=group("gpus: 1") + tensorrt + cuda)
    server = serve(model, variables=gpu.variables(gpus=2))
    check_adds(server)
    assert options_in(server.log, "tensorrt") == {
        "device_id": "1",
        "trt_fp16_enable": "1",
        "trt_max_workspace_size": str(1 << 30),
        "trt_engine_cache_enable": "1",
    }
    expected = {"device_id": "1", "cudnn_conv_algo_search": "HEURISTIC", "gpu_mem_limit": "4096"}
    assert options_in(server.log, "cuda") == expected
    assert "has no effect" not in server.log


def test_a_cuda_graph_is_not_captured(serve):
    model = models.add_sub(config=ON_GPU + accelerator("cuda", enable_cuda_graph=1))
    server = serve(model, variables=gpu.variables())
    for seed in range(5):
        check_adds(server, seed=seed)
    assert "'enable_cuda_graph' has no effect" in server.log
    assert gpu.IS_REAL or options_in(server.log, "cuda") == {"device_id": "0"}


def test_a_wrong_accelerator_is_named(serve):
    mistakes = {
        "precision": (accelerator("tensorrt", precision_mode="FP8"), "precision mode 'FP8'"),
        "option": (accelerator("cuda", unknown=1), "the CUDA provider: .*Unknown provider option"),
        "device": (accelerator("cuda", device_id=3), "the instance group chooses the GPU"),
    }
    served = [models.add_sub(name, config=ON_GPU + text) for name, (text, _) in mistakes.items()]
    served.append(models.add_sub("other", config=ON_GPU + accelerator("gpu_io")))
    served.append(models.add_sub("idle", config=ON_CPU + parameter("gpu_mem_limit", 1)))
    server = serve(*served, flags=EXPLICIT, variables=gpu.variables())
    for name, (_, message) in mistakes.items():
        assert re.search(message, server.post(f"/v2/repository/models/{name}/load").json()["error"])
    server.http.load_model("other")
    server.http.load_model("idle")
    assert "'gpu_io' has no effect; expected tensorrt or cuda" in server.log
    assert "'gpu_mem_limit' has no effect; it needs an instance on a GPU" in server.log


def test_metrics(serve):
    flags = ["--pinned-memory-pool-byte-size=1000000"]
    server = serve(models.add_sub(), flags=flags, variables=gpu.variables())
    check_adds(server)
    assert server.metric("nv_pinned_memory_pool_total_bytes") == 1000000
    server.wait_for_metric(0, "nv_pinned_memory_pool_used_bytes")
    assert server.metric("nv_gpu_memory_total_bytes") > server.metric("nv_gpu_memory_used_bytes")

    quiet = serve(models.add_sub(), flags=["--allow-gpu-metrics=false"], variables=gpu.variables())
    assert not [family for family in quiet.metric_families() if "nv_gpu_" in family.name]


@needs_double
def test_each_gpu_has_the_metrics_that_its_driver_knows(serve):
    server = serve(models.copier(), variables=gpu.variables(gpus=2))
    first, second = ({"gpu_uuid": UUID.format(number)} for number in (0, 1))
    assert server.metric("nv_energy_consumption_total", **first) == 0
    assert server.metric("nv_energy_consumption_total", **first) == 2
    assert server.metric("nv_gpu_utilization", **first) == 0.25
    assert server.metric("nv_gpu_utilization", **second) == 0.5
    assert server.metric("nv_gpu_power_usage", **second) == 12.5
    assert server.metric("nv_gpu_power_limit", **first) == 70
    assert server.metric("nv_gpu_power_limit") == 70  # the second does not say


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--cuda-memory-pool-byte-size=64", "expected GPU:BYTES, got '64'"),
        ("--cuda-memory-pool-byte-size=99:64", "got 99; the last may be 63"),
        ("--model-load-gpu-limit=0:", "expected GPU:SHARE"),
        ("--model-load-gpu-limit=0:1.5", "range [0.0, 1.0]"),
        ("--min-supported-compute-capability=new", "a number such as 7.5"),
    ],
)
def test_a_malformed_flag_is_named(serve, flag, message):
    assert message in serve.failing(models.add_sub(), flags=[flag]).log
