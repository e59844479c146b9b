"""What whelk lacks is refused or reported in words, as docs/compatibility.md says."""

import re

import grpc
import pytest
from tritonclient.grpc import service_pb2

from harness import models, rpc

WITHOUT_EFFECT = {
    "response_cache": "response_cache { enable: true }",
    "rate_limiter": "instance_group { rate_limiter { priority: 2 } }",
    "optimization.cuda": "optimization { cuda { graphs: true } }",
    "priority_queue_policy": "dynamic_batching { priority_queue_policy { key: 1 value {} } }",
    "whelk.inlined": 'parameters { key: "whelk.inlined" value { string_value: "false" } }',
}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.add_sub(config="\n".join(WITHOUT_EFFECT.values())))


def test_cuda_shared_memory(server):
    reply = server.post("/v2/cudasharedmemory/region/mine/register", {})
    assert reply.status == 501
    assert "GPU" in reply.error
    message = service_pb2.CudaSharedMemoryRegisterRequest()
    code, details = rpc.failure(server.stub.CudaSharedMemoryRegister, message)
    assert code == grpc.StatusCode.UNIMPLEMENTED
    assert "GPU" in details


@pytest.mark.parametrize("setting", WITHOUT_EFFECT)
def test_a_setting_without_effect_is_reported(server, setting):
    assert re.search(rf"^W.*{setting}.* has no effect", server.log, re.MULTILINE)


@pytest.mark.parametrize("scheme", ["gs", "as"])
def test_cloud_storage_other_than_s3(serve, scheme):
    ended = serve.failing(flags=[f"--model-repository={scheme}://bucket/models"])
    assert f"'{scheme}://bucket/models': {scheme}:// file-system not supported" in ended.last_line
