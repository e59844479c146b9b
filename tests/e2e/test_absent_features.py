"""What whelk lacks is refused or reported in words, as docs/compatibility.md says."""

import re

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
WITHOUT_EFFECT = {
    "response_cache": "response_cache { enable: true }",
    "rate_limiter": "instance_group { rate_limiter { priority: 2 } }",
    "optimization.cuda": "optimization { cuda { graphs: true } }",
    "priority_queue_policy": "dynamic_batching { priority_queue_policy { key: 1 value {} } }",
    "whelk.inlined": 'parameters { key: "whelk.inlined" value { string_value: "false" } }',
    "model_warmup": """model_warmup { name: "zeros" batch_size: 1
        inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 16 zero_data: true } }
        inputs { key: "INPUT1" value { data_type: TYPE_INT32 dims: 16 zero_data: true } } }""",
}
ENSEMBLE = """
platform: "ensemble"
input { name: "IN" data_type: TYPE_FP32 dims: -1 }
output { name: "OUT" data_type: TYPE_FP32 dims: -1 }
ensemble_scheduling { step { model_name: "identity_fp32" model_version: -1
  input_map { key: "INPUT0" value: "IN" } output_map { key: "OUTPUT0" value: "OUT" } } }
"""


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.add_sub(config="\n".join(WITHOUT_EFFECT.values())))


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


@pytest.mark.parametrize("setting", WITHOUT_EFFECT)
def test_a_setting_without_effect_is_reported(server, setting):
    assert re.search(rf"^W.*{setting}.* has no effect", server.log, re.MULTILINE)


def test_repository_agents(serve):
    agents = 'model_repository_agents { agents { name: "checksum" } }'
    assert "repository agents" in serve.failing(models.add_sub(config=agents)).last_line


def test_cloud_storage(serve):
    ended = serve.failing(flags=["--model-repository=s3://bucket/models"])
    assert "'s3://bucket/models': whelk reads local folders only" in ended.last_line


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
    assert "--model-control-mode=poll has no effect" in server.log
    assert "--repository-poll-secs has no effect" in server.log
    assert server.infer("add_sub", wire.add_sub_request()).status == 200
