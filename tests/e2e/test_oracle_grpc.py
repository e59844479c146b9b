"""The same gRPC calls to whelk and to real Triton 2.51. See harness/oracle.py for the rule."""

import math

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2

from harness import models, oracle, rpc, samples, wire
from harness.oracle import Differs, reworded
from harness.waiting import PATIENCE_S

Code = grpc.StatusCode


def call(method, **fields):
    return method, getattr(service_pb2, f"{method}Request")(**fields)


def infer(model, *tensors, **fields):
    return "ModelInfer", rpc.request(model, *tensors, **fields)


def counting(name, shape=(2, 16), datatype="INT32"):
    data = np.arange(math.prod(shape), dtype=models.DTYPES[datatype]).tobytes()
    return wire.tensor(name, datatype, shape, data)


def sums(second=None, **fields):
    return infer("add_sub", counting("INPUT0"), second or counting("INPUT1"), **fields)


def echo(datatype, shape, data, model=None, **fields):
    tensor = wire.tensor("INPUT0", datatype, shape, data)
    return infer(model or f"identity_{datatype.lower()}", tensor, **fields)


def classify(count):
    wanted = {"name": "OUTPUT0", "parameters": rpc.parameters(classification=count)}
    return infer("classifier", counting("INPUT0", (2, 4), "FP32"), outputs=[wanted])


ARRAYS = {datatype: samples.extremes(datatype) for datatype in models.DTYPES}
SAME = {
    "live": call("ServerLive"),
    "ready": call("ServerReady"),
    "model ready": call("ModelReady", name="add_sub"),
    "version not ready": call("ModelReady", name="versioned", version="2"),
    "unknown model not ready": call("ModelReady", name="absent"),
    **{
        f"{model} {method}": call(method, name=model)
        for model in ("add_sub", "completed", "tuned", "versioned", "transpose", "absent")
        for method in ("ModelMetadata", "ModelConfig")
    },
    "one version's metadata": call("ModelMetadata", name="versioned", version="1"),
    "unknown version's config": call("ModelConfig", name="versioned", version="2"),
    "unused model's statistics": call("ModelStatistics", name="tuned"),
    "unknown model's statistics": call("ModelStatistics", name="absent"),
    "index": call("RepositoryIndex"),
    "index of ready models": call("RepositoryIndex", ready=True),
    "index of a named repository": call("RepositoryIndex", repository_name="mine"),
    "shared memory status": call("SystemSharedMemoryStatus"),
    "unregister shared memory": call("SystemSharedMemoryUnregister"),
    "inference": sums(id="r1"),
    "one output": sums(outputs=[{"name": "OUTPUT1"}]),
    "parameters": sums(parameters=rpc.parameters(priority=np.uint64(1), timeout=9, a="b", c=0.5)),
    "chosen version": echo("INT32", [1], bytes(4), "versioned", model_version="1"),
    "reshape": infer("transpose", counting("INPUT0", (1, 6), "FP32")),
    "optional input": infer("optional", counting("INPUT0", (2,), "FP32")),
    "empty tensor": echo("FP32", [0], b""),
    **{name: echo(name, array.shape, samples.raw(array)) for name, array in ARRAYS.items()},
    "typed INT8": echo("INT8", [2], {"int_contents": [-128, 127]}),
    "typed BYTES": echo("BYTES", [2], {"bytes_contents": [b"a", b""]}),
    "classification": classify(2),
    "classification as text": classify("2"),
    "unknown model": infer("absent"),
    "unknown version": sums(model_version="2"),
    "unknown output": sums(outputs=[{"name": "OUTPUT2"}]),
    "unknown input": sums(counting("INPUT2")),
    "missing input": infer("add_sub", counting("INPUT0"), id="r1"),
    "wrong type": sums(counting("INPUT1", datatype="INT64")),
    "too few bytes": echo("FP32", [3], bytes(8)),
    "too few values": echo("FP32", [3], {"fp32_contents": [1]}),
    "another type's list": echo("FP32", [1], {"int_contents": [1]}),
    "no data": echo("FP32", [1], None),
    "raw and typed": sums(wire.tensor("INPUT1", "INT32", [2, 16], {"int_contents": [0] * 32})),
    "negative dimension": echo("FP32", [-1], bytes(4)),
    "priority as text": sums(parameters=rpc.parameters(priority="high")),
    "negative priority": sums(parameters=rpc.parameters(priority=-1)),
    "timeout as text": sums(parameters=rpc.parameters(timeout="1")),
    "reserved parameter": sums(parameters=rpc.parameters(triton_mine=1)),
    "engine's error": echo("INT64", [1], {"int64_contents": [7]}, "lookup"),
    "load": call("RepositoryModelLoad", model_name="add_sub"),
}

DIFFERENT = {
    "number outside its type": (
        echo("INT8", [1], {"int_contents": [300]}),
        Differs(
            "a number is never cut", (Code.OK, 'contents: ","'), (Code.INVALID_ARGUMENT, "300")
        ),
    ),
    "version as a word": (
        call("ModelMetadata", name="add_sub", version="latest"),
        reworded(Code.INVALID_ARGUMENT, "version string 'latest'", " (details: stol)", ", version"),
    ),
    "wrong width": (
        sums(counting("INPUT1", (2, 5))),
        reworded(Code.INVALID_ARGUMENT, "Expected [-1,16], got [2,5]. ", "NOTE", "The first"),
    ),
    "unequal batches": (
        sums(counting("INPUT1", (1, 16))),
        reworded(
            Code.INVALID_ARGUMENT,
            "' batch size does not match other inputs for 'add_sub'",
            "",
            ": its first",
        ),
    ),
    "unsigned parameter": (
        sums(parameters=rpc.parameters(mine=np.uint64(1))),
        reworded(
            Code.INVALID_ARGUMENT,
            "expected int64_param, bool_param, ",
            "or string_param",
            "string_param or double_param",
        ),
    ),
}


@pytest.fixture(scope="module")
def servers(serve_module):
    return oracle.start(serve_module)


def ask(server, method, message):
    try:
        content = getattr(server.stub, method)(message, timeout=PATIENCE_S)
    except grpc.RpcError as error:
        return oracle.Answer(error.code(), error.details())
    return oracle.Answer(Code.OK, content=content)


@pytest.mark.parametrize("case", SAME)
def test_same(servers, case):
    oracle.compare(*(ask(server, *SAME[case]) for server in servers))


@pytest.mark.parametrize("case", DIFFERENT)
def test_different_on_purpose(servers, case):
    request, difference = DIFFERENT[case]
    oracle.compare(*(ask(server, *request) for server in servers), difference)


@pytest.mark.parametrize("case", ["inference", "classification", "missing input", "unknown model"])
def test_same_in_a_stream(servers, case):
    def ask_in_stream(server):
        with rpc.Stream(server) as stream:
            stream.send(SAME[case][1])
            (reply,) = stream.finish()
        return reply

    triton, whelk = map(ask_in_stream, servers)
    assert whelk.infer_response == triton.infer_response
    assert whelk.error_message.startswith(triton.error_message.rstrip(". "))
    assert bool(whelk.error_message) == bool(triton.error_message)


def test_standard_health_service(servers):
    request = health_pb2.HealthCheckRequest(service="anything")
    triton, whelk = (health_pb2_grpc.HealthStub(s.channel).Check(request) for s in servers)
    assert whelk == triton == health_pb2.HealthCheckResponse(status="SERVING")
