"""NVIDIA's tritonclient works unchanged: HTTP and gRPC, blocking, asyncio and streaming."""

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, models, samples

COUNTING = np.arange(32, dtype=np.int32).reshape(2, 16)
ADDENDS = {"INPUT0": COUNTING, "INPUT1": np.full_like(COUNTING, 3)}
SERVED = [
    models.add_sub(),
    models.add_sub("two words", config="dynamic_batching { preferred_batch_size: [2, 4] }"),
    models.classifier(max_batch_size=4),
    models.classifier("unbatched", "INT8", labels=["zero", "one"], classes=3),
    models.optional(),
    models.transpose(),
    models.versioned(config="version_policy { all {} }"),
    models.identity(dims=(-1, -1), name="matrix"),
    models.identity(dims=(), name="scalar", config=None),
    *(models.identity(datatype) for datatype in models.DTYPES),
]


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*SERVED, flags=["--id=shell"])


@pytest.fixture(scope="module", params=clients.KINDS)
def client(request, server):
    with clients.connect(server, request.param) as connected:
        yield connected


def test_health(client):
    assert client.call("is_server_live")
    assert client.call("is_server_ready")
    assert client.call("is_model_ready", "add_sub")
    assert client.call("is_model_ready", "add_sub", "1")
    assert not client.call("is_model_ready", "add_sub", "2")
    assert not client.call("is_model_ready", "absent")


def test_server_metadata(client):
    metadata = client.ask("get_server_metadata")
    assert metadata["name"] == "shell"
    assert metadata["version"]
    assert {"classification", "binary_tensor_data", "statistics"} <= set(metadata["extensions"])


def test_model_metadata(client):
    shape = ["-1", "16"] if client.is_grpc else [-1, 16]
    assert client.ask("get_model_metadata", "two words") == {
        "name": "two words",
        "versions": ["1"],
        "platform": "onnxruntime_onnx",
        "inputs": [{"name": f"INPUT{i}", "datatype": "INT32", "shape": shape} for i in (0, 1)],
        "outputs": [{"name": f"OUTPUT{i}", "datatype": "INT32", "shape": shape} for i in (0, 1)],
    }


def test_model_config(client):
    answer = client.ask("get_model_config", "two words")
    config = answer["config"] if client.is_grpc else answer
    assert (config["name"], config["backend"]) == ("two words", "onnxruntime")
    assert config["max_batch_size"] == 8
    assert config["dynamic_batching"]["preferred_batch_size"] == [2, 4]
    assert config["version_policy"] == {"latest": {"num_versions": 1}}
    assert [tensor["data_type"] for tensor in config["input"]] == ["TYPE_INT32"] * 2
    assert config["instance_group"][0]["kind"] == "KIND_CPU"


def test_repository_index(client):
    answer = client.ask("get_model_repository_index")
    entries = answer["models"] if client.is_grpc else answer
    assert {entry["name"] for entry in entries} == {model.name for model in SERVED}
    assert {entry["state"] for entry in entries} == {"READY"}
    assert [entry["version"] for entry in entries if entry["name"] == "versioned"] == list("123")


def test_statistics_list_every_ready_version(client):
    entries = client.ask("get_inference_statistics")["model_stats"]
    assert {entry["name"] for entry in entries} == {model.name for model in SERVED}
    (entry,) = client.ask("get_inference_statistics", "versioned", "2")["model_stats"]
    assert (entry["name"], entry["version"]) == ("versioned", "2")


def test_shared_memory_cleanup_succeeds(client):
    """NVIDIA's examples and perf_analyzer make these calls before anything else."""
    client.call("unregister_system_shared_memory")
    client.call("unregister_cuda_shared_memory")
    assert not client.ask("get_system_shared_memory_status")
    assert not client.ask("get_cuda_shared_memory_status")


@pytest.mark.parametrize("model", ["add_sub", "two words"])
def test_inference(client, model):
    result = client.infer(model, ADDENDS, request_id="r-1")
    np.testing.assert_array_equal(result.as_numpy("OUTPUT0"), COUNTING + 3, strict=True)
    np.testing.assert_array_equal(result.as_numpy("OUTPUT1"), COUNTING - 3, strict=True)
    response = client.response(result)
    assert (response["id"], response["model_name"], response["model_version"]) == (
        "r-1",
        model,
        "1",
    )


def test_only_the_requested_output_comes_back(client):
    result = client.infer("add_sub", ADDENDS, outputs=[client.api.InferRequestedOutput("OUTPUT1")])
    assert [output["name"] for output in client.response(result)["outputs"]] == ["OUTPUT1"]
    np.testing.assert_array_equal(result.as_numpy("OUTPUT1"), COUNTING - 3)


@pytest.mark.parametrize("datatype", models.DTYPES)
def test_every_type_comes_back_unchanged(client, datatype):
    values = samples.extremes(datatype)
    output = client.infer(f"identity_{datatype.lower()}", {"INPUT0": values}).as_numpy("OUTPUT0")
    assert (output.dtype, output.shape) == (values.dtype, values.shape)
    assert samples.raw(output) == samples.raw(values)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1), (1000, 2001)], ids=str)
def test_empty_and_large_tensors(client, shape):
    values = np.random.default_rng(1).random(shape, np.float32)
    output = client.infer("matrix", {"INPUT0": values}).as_numpy("OUTPUT0")
    np.testing.assert_array_equal(output, values, strict=True)


def test_many_strings(client):
    values = np.array(
        [b"%d" % i * (i % 7) for i in range(3000)] + [bytes(range(256)) * 999], object
    )
    output = client.infer("identity_bytes", {"INPUT0": values}).as_numpy("OUTPUT0")
    assert output.tolist() == values.tolist()


@pytest.mark.parametrize("shape", [(1,), ()], ids=str)
def test_scalar(client, shape):
    """As in Triton, the config shows a scalar as [1]. whelk also takes it as what it is."""
    result = client.infer("scalar", {"INPUT0": np.full(shape, 2.5, np.float32)})
    assert result.as_numpy("OUTPUT0").tolist() == [2.5]


@pytest.mark.parametrize(("asked", "ran"), [("", 3), ("1", 1), ("2", 2), ("3", 3)])
def test_versions(client, asked, ran):
    result = client.infer("versioned", {"INPUT0": np.array([100], np.int32)}, model_version=asked)
    assert result.as_numpy("OUTPUT0").tolist() == [100 + ran]
    assert client.response(result)["model_version"] == str(ran)


def classify(client, model, scores, count):
    wanted = client.api.InferRequestedOutput("OUTPUT0", class_count=count)
    return client.infer(model, {"INPUT0": scores}, outputs=[wanted]).as_numpy("OUTPUT0").tolist()


def test_classification_ranks_each_row(client):
    scores = np.array([[0.1, 0.7, -1, 0.2], [3, 1, 2, 40]], np.float32)
    assert classify(client, "classifier", scores, 2) == [
        [b"0.700000:1:whelk", b"0.200000:3:razor clam"],
        [b"40.000000:3:razor clam", b"3.000000:0:limpet"],
    ]


def test_classification_with_more_classes_than_labels_or_elements(client):
    scores = np.array([-5, 7, 100], np.int8)
    assert classify(client, "unbatched", scores, 10) == [b"100:2", b"7:1:one", b"-5:0:zero"]


def test_reshape_is_hidden_from_the_client(client):
    rows = np.arange(12, dtype=np.float32).reshape(2, 6)
    output = client.infer("transpose", {"INPUT0": rows}).as_numpy("OUTPUT0")
    assert output.tolist() == [[0, 3, 1, 4, 2, 5], [6, 9, 7, 10, 8, 11]]


def test_optional_input(client):
    given = {"INPUT0": np.array([1, 2], np.float32)}
    assert client.infer("optional", given).as_numpy("OUTPUT0").tolist() == [11, 22]
    given["OFFSET"] = np.array([100, 200], np.float32)
    assert client.infer("optional", given).as_numpy("OUTPUT0").tolist() == [101, 202]


def test_parameters_that_the_model_does_not_use(client):
    parameters = {"text": "a", "number": -1, "switch": True, "fraction": 0.5}
    result = client.infer("add_sub", ADDENDS, priority=2, timeout=10**9, parameters=parameters)
    np.testing.assert_array_equal(result.as_numpy("OUTPUT0"), COUNTING + 3)


@pytest.mark.parametrize(
    ("model", "arrays", "words"),
    [
        ("absent", ADDENDS, "Request for unknown model: 'absent' is not found"),
        ("add_sub", {"INPUT0": COUNTING}, "expected 2 inputs but got 1 inputs for model 'add_sub'"),
    ],
    ids=["unknown model", "missing input"],
)
def test_an_error_is_raised_and_the_client_goes_on(client, model, arrays, words):
    with pytest.raises(InferenceServerException, match=words):
        client.infer(model, arrays)
    np.testing.assert_array_equal(
        client.infer("add_sub", ADDENDS).as_numpy("OUTPUT1"), COUNTING - 3
    )


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
@pytest.mark.parametrize("kind", ["http", "grpc", "http_aio", "grpc_aio"])
def test_compression(server, kind, algorithm):
    values = np.tile(np.arange(500, dtype=np.float32), (400, 1))
    names = ["request_compression_algorithm", "response_compression_algorithm"]
    with clients.connect(server, kind) as client:
        options = dict.fromkeys(["compression_algorithm"] if client.is_grpc else names, algorithm)
        output = client.infer("matrix", {"INPUT0": values}, **options).as_numpy("OUTPUT0")
    np.testing.assert_array_equal(output, values)
