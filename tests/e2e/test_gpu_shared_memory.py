"""CUDA shared memory through NVIDIA's clients, with the test's own process as the exporter."""

import base64
import json

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, serialize_byte_tensor

from harness import gpu, models
from harness.gpu import ON_CPU, ON_GPU, Buffer, needs_double
from harness.models import Tensor, node
from harness.shared import Objects
from harness.waiting import wait_until

pytestmark = [pytest.mark.gpu, gpu.needs_ipc]

MODULES = {"http": tritonclient.http, "grpc": tritonclient.grpc}
SHARING = ["--allow-client-shm=true"]


@pytest.fixture(scope="module")
def server(serve_module):
    served = [
        models.add_sub(f"{datatype}_{place}", datatype, config=group)
        for datatype in ("FP32", "INT32")
        for place, group in (("cpu", ON_CPU), ("gpu", ON_GPU))
    ]
    served.append(models.identity("BYTES", name="text", config=ON_GPU))
    ports = ([Tensor(name, "FP32", (16,))] for name in ("IN", "HOST_OUT"))
    nodes = [node("Neg", "IN", "HOST_OUT")]
    served.append(models.onnx_model("on_host", nodes, *ports, config=ON_GPU))
    return serve_module(*served, flags=SHARING, variables=gpu.variables())


@pytest.fixture(params=MODULES)
def protocol(request):
    return request.param


@pytest.fixture
def memory(server, protocol):
    """256 bytes, registered as "gpu"."""
    with Buffer(256) as buffer:
        register(getattr(server, protocol), "gpu", buffer)
        yield buffer
        getattr(server, protocol).unregister_cuda_shared_memory()


def register(client, name, buffer, device=0, size=None, handle=None):
    encoded = base64.b64encode(handle or buffer.handle)
    client.register_cuda_shared_memory(name, encoded, device, size or buffer.size)


def infer(server, protocol, model, datatype, shape, inputs, outputs):
    """Each tensor is a region's name, a size and an offset."""
    module = MODULES[protocol]
    given = [module.InferInput(f"INPUT{i}", shape, datatype) for i in range(len(inputs))]
    wanted = [module.InferRequestedOutput(f"OUTPUT{i}") for i in range(len(outputs))]
    for tensor, place in zip(given + wanted, inputs + outputs):
        if place:
            tensor.set_shared_memory(*place)
    return getattr(server, protocol).infer(model, given, outputs=wanted)


def quarters(*numbers):
    return [("gpu", 64, 64 * number) for number in numbers]


def operands(memory, datatype="FP32"):
    a, b = (np.arange(16, dtype=models.DTYPES[datatype]) * factor for factor in (7, 2))
    memory.write(a.tobytes() + b.tobytes())
    return a, b


@pytest.mark.parametrize("datatype", ["FP32", "INT32"])
@pytest.mark.parametrize("place", ["cpu", "gpu"])
@pytest.mark.parametrize("outputs", [(2, 3), (1, 0)], ids=["apart", "over the inputs"])
def test_inputs_and_outputs(server, protocol, memory, datatype, place, outputs):
    a, b = operands(memory, datatype)
    model = f"{datatype}_{place}"
    infer(server, protocol, model, datatype, [1, 16], quarters(0, 1), quarters(*outputs))
    found = np.frombuffer(memory.read(), a.dtype).reshape(4, 16)
    np.testing.assert_array_equal(found[list(outputs)], [a + b, a - b])


def test_beside_system_memory_and_the_reply(server, protocol, memory):
    a, b = operands(memory)
    with Objects(server) as objects:
        region = objects.region(size=64)
        outputs = [(region.name, 64), None]
        result = infer(server, protocol, "FP32_gpu", "FP32", [1, 16], quarters(0, 1), outputs)
        assert region.read() == (a + b).tobytes()
        np.testing.assert_array_equal(result.as_numpy("OUTPUT1"), [a - b])


def test_strings_and_misaligned_numbers(server, protocol, memory):
    text = serialize_byte_tensor(np.array([b"one", b"", b"th\0ree"], object)).item()
    memory.write(text)
    infer(server, protocol, "text", "BYTES", [3], [("gpu", len(text))], [("gpu", 100, 101)])
    assert memory.read()[101:][: len(text)] == text

    a = np.arange(16, dtype=np.float32)
    memory.write(a.tobytes(), 1)
    infer(server, protocol, "FP32_gpu", "FP32", [1, 16], [("gpu", 64, 1)] * 2, [("gpu", 64, 131)])
    assert memory.read()[131:195] == (a + a).tobytes()


def test_an_output_that_the_engine_makes_on_the_host(server, protocol, memory):
    a, _ = operands(memory)
    module = MODULES[protocol]
    given, wanted = module.InferInput("IN", [16], "FP32"), module.InferRequestedOutput("HOST_OUT")
    given.set_shared_memory("gpu", 64, 0)
    with Buffer(64) as other:
        register(getattr(server, protocol), "other", other)
        wanted.set_shared_memory("other", 64)
        getattr(server, protocol).infer("on_host", [given], outputs=[wanted])
        assert other.read() == (-a).tobytes()
        getattr(server, protocol).unregister_cuda_shared_memory("other")


def test_each_kind_lists_and_unregisters_its_own(server, memory):
    with Objects(server) as objects:
        region = objects.region(size=64)
        entry = {"name": "gpu", "device_id": 0, "byte_size": 256}
        assert server.http.get_cuda_shared_memory_status() == [entry]
        listed = server.grpc.get_cuda_shared_memory_status("gpu").regions["gpu"]
        assert {key: getattr(listed, key) for key in entry} == entry
        assert list(server.grpc.get_system_shared_memory_status().regions) == [region.name]
        with pytest.raises(InferenceServerException, match="Unable to find system shared memory"):
            server.http.get_system_shared_memory_status("gpu")
        with pytest.raises(InferenceServerException, match="already in manager"):
            register(server.http, region.name, memory)

        server.grpc.unregister_system_shared_memory()
        assert server.http.get_cuda_shared_memory_status() == [entry]
        server.grpc.unregister_cuda_shared_memory("gpu")
        assert server.http.get_cuda_shared_memory_status() == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 1 << 30}, "exceeds the allocation's"),
        ({"device": 63}, "there is no GPU 63: the last is GPU 0"),
        ({"handle": b"short"}, "must be the 64 bytes of a cudaIpcMemHandle_t, got 5"),
        ({"handle": bytes(64)}, "It must be a live allocation of another process"),
    ],
)
def test_a_bad_region_is_refused(server, protocol, memory, options, message):
    with pytest.raises(InferenceServerException, match=message) as caught:
        register(getattr(server, protocol), "bad", memory, **options)
    assert caught.value.status() in ("400", "StatusCode.INVALID_ARGUMENT")
    assert [region["name"] for region in server.http.get_cuda_shared_memory_status()] == ["gpu"]


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([("gpu", 64, 200)] * 2, [], "Invalid offset \\+ byte size"),
        ([("gpu", 61, 1)] * 2, [], "input byte size mismatch"),
        (quarters(0, 1), [("gpu", 60, 128)], "should be at least 64 bytes"),
    ],
)
def test_a_bad_range_writes_nothing(server, protocol, memory, inputs, outputs, message):
    operands(memory)
    before = memory.read()
    with pytest.raises(InferenceServerException, match=message):
        infer(server, protocol, "FP32_gpu", "FP32", [1, 16], inputs, outputs)
    assert memory.read() == before


@needs_double
def test_unregistering_closes_the_handle(server, memory):
    assert memory.mappings_in(server.process) == 1
    server.http.unregister_cuda_shared_memory("gpu")
    assert memory.mappings_in(server.process) == 0


def test_registering_needs_the_flag(serve):
    server = serve(models.add_sub(config=ON_CPU), variables=gpu.variables(cuda_engine=False))
    with Buffer(64) as buffer, pytest.raises(InferenceServerException, match="allow-client-shm"):
        register(server.http, "gpu", buffer)


@needs_double
def test_a_jetson_is_told_that_it_has_no_ipc(serve):
    server = serve(models.add_sub(), flags=SHARING, variables=gpu.variables(integrated=True))
    with Buffer(64) as buffer, pytest.raises(InferenceServerException, match="has no CUDA IPC"):
        register(server.grpc, "gpu", buffer)


def test_a_trace_holds_the_values_of_tensors_on_the_gpu(serve, tmp_path):
    file = tmp_path / "trace.json"
    tracing = [
        f"--trace-config={key}" for key in ("level=TENSORS", "rate=1", f"triton,file={file}")
    ]
    model = models.add_sub(datatype="FP32", config=ON_GPU)
    server = serve(model, flags=SHARING + tracing, variables=gpu.variables())
    with Buffer(256) as memory:
        register(server.http, "gpu", memory)
        a, b = operands(memory)
        infer(server, "http", "add_sub", "FP32", [1, 16], quarters(0, 1), quarters(2, 3))
        server.stop()
    wait_until(file.exists, "the trace")
    tensors = [event["tensor"] for event in json.loads(file.read_text()) if "tensor" in event]
    found = {tensor["name"]: list(map(float, tensor["data"].split(","))) for tensor in tensors}
    assert (found["INPUT1"], found["OUTPUT0"]) == (b.tolist(), (a + b).tolist())
