"""What whelk lacks is refused or reported in words, as docs/compatibility.md says."""

import grpc
import pytest
from tritonclient.grpc import service_pb2

from harness import models, rpc, wire

ROUTES = [
    ("POST", "/v2/models/add_sub/generate"),
    ("POST", "/v2/models/add_sub/generate_stream"),
    ("POST", "/v2/systemsharedmemory/region/mine/register"),
    ("POST", "/v2/cudasharedmemory/region/mine/register"),
    ("GET", "/v2/trace/setting"),
    ("GET", "/v2/logging"),
]
METHODS = ["SystemSharedMemoryRegister", "CudaSharedMemoryRegister", "TraceSetting", "LogSettings"]
ENSEMBLE = """
platform: "ensemble"
input { name: "IN" data_type: TYPE_FP32 dims: -1 }
output { name: "OUT" data_type: TYPE_FP32 dims: -1 }
ensemble_scheduling { step { model_name: "identity_fp32" model_version: -1
  input_map { key: "INPUT0" value: "IN" } output_map { key: "OUTPUT0" value: "OUT" } } }
"""


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.add_sub(config="response_cache { enable: true }"))


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_route(server, method, path):
    reply = server.request(method, path, {} if method == "POST" else None)
    assert reply.status == 501
    assert reply.error


@pytest.mark.parametrize("method", METHODS)
def test_method(server, method):
    message = getattr(service_pb2, f"{method}Request")()
    code, details = rpc.failure(getattr(server.stub, method), message)
    assert code == grpc.StatusCode.UNIMPLEMENTED
    assert details


def test_a_tensor_in_shared_memory(server):
    body = wire.add_sub_request()
    del body["inputs"][0]["data"]
    body["inputs"][0]["parameters"] = {
        "shared_memory_region": "mine",
        "shared_memory_byte_size": 64,
    }
    reply = server.infer("add_sub", body)
    assert reply.status != 200
    assert "mine" in reply.error


def test_a_setting_without_effect_is_reported(server):
    assert [
        line for line in server.log.splitlines() if line[:1] == "W" and "response_cache" in line
    ]


def test_ensemble(serve):
    ended = serve.failing(models.identity(), models.Model("chain", ENSEMBLE, {"1/.keep": b""}))
    assert "chain" in ended.last_line
    assert "ensemble" in ended.last_line


def test_sequences(serve):
    ended = serve.failing(models.add_sub(config="sequence_batching {}"))
    assert "sequence" in ended.last_line


def test_explicit_model_control(serve):
    ended = serve.failing(models.add_sub(), flags=["--model-control-mode=explicit"])
    assert "mode 'explicit' is not supported" in ended.last_line


def test_polling_serves_what_was_there_at_start(serve):
    flags = ["--model-control-mode=poll", "--repository-poll-secs=1"]
    server = serve(models.add_sub(), flags=flags)
    server.wait_for_log("polling is not supported")
    assert server.infer("add_sub", wire.add_sub_request()).status == 200
