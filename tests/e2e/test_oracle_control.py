"""Loads, settings, generate and forwarded headers on whelk and on real Triton 2.51.

See harness/oracle.py for the rule. JSON is compared as a value, whatever the order of its members.
"""

import dataclasses
import json
from pathlib import Path

import grpc
import pytest
from tritonclient.grpc import service_pb2

from harness import environment, models, oracle, repeat, rpc, wire
from harness.gate import Gate
from harness.oracle import Differs
from harness.waiting import PATIENCE_S

Code = grpc.StatusCode
FORWARDED = "^my-|^(timeout|user-agent|host|te|content-type|grpc-.*)$"


def for_triton(model):
    """The model with a backend from the plain build, since Triton has no sanitizer's runtime."""
    files = dict(model.files)
    for name, source in files.items():
        if isinstance(source, Path):
            files[name] = environment.PLAIN_BUILD / source.relative_to(environment.BUILD)
            if not files[name].exists():
                pytest.skip(f"Triton cannot load a sanitized backend, and {files[name]} is missing")
    return dataclasses.replace(model, files=files)


@pytest.fixture(scope="module")
def servers(serve_module, tmp_path_factory):
    with Gate() as gate:
        echo = gate.model("echo")  # with its gate closed, it answers at once
    served = [models.add_sub(), models.identity("BYTES"), repeat.model(), echo]
    trace_file = tmp_path_factory.mktemp("traces") / "trace.json"
    flags = [
        "--model-control-mode=explicit",
        "--load-model=*",
        f"--trace-config=triton,file={trace_file}",
        f"--http-header-forward-pattern={FORWARDED}",
        f"--grpc-header-forward-pattern={FORWARDED}",
        "--http-restricted-api=statistics:key=value",
        "--grpc-restricted-protocol=statistics:key=value",
    ]
    return oracle.Pair(
        serve_module(*map(for_triton, served), flags=flags, program="triton"),
        serve_module(*served, flags=[*flags, "--allow-client-shm=true"], program="tritonserver"),
    )


def get(path, headers=None):
    return "GET", path, None, headers


def post(path, body=None, headers=None):
    return "POST", path, body, headers


def call(method, metadata=(), **fields):
    return method, getattr(service_pb2, f"{method}Request")(**fields), metadata


def control(action, **parameters):
    return post(f"/v2/repository/models/add_sub/{action}", {"parameters": parameters})


def control_call(method, **parameters):
    return call(f"RepositoryModel{method}", model_name="add_sub", parameters=parameters)


def register(body, region="/region/mine"):
    return post(f"/v2/systemsharedmemory{region}/register", body)


def trace_call(model="", **settings):
    values = {name: {"value": value} for name, value in settings.items()}
    return call("TraceSetting", model_name=model, settings=values)


def generate(model, body, headers=None):
    return post(f"/v2/models/{model}/generate", body, headers)


def stream(model, body):
    return post(f"/v2/models/{model}/generate_stream", body)


def echo_over_http(headers):
    body = {"inputs": [wire.tensor("INPUT0", "INT32", [1, 1], [7])]}
    return post("/v2/models/echo/infer", body, headers)


def echo_over_grpc(method, *metadata):
    return method, rpc.request("echo", wire.tensor("INPUT0", "INT32", [1, 1], bytes(4))), metadata


def callers_mistake(triton, whelk):
    return Differs("a caller's mistake is a 400", (500, triton), (400, whelk))


SAME = {
    "load": control("load"),
    "load by gRPC": control_call("Load"),
    "unload of an unknown model": post("/v2/repository/models/absent/unload"),
    "load from a named repository": post("/v2/repository/mine/models/add_sub/load"),
    "unload from a named repository": call("RepositoryModelUnload", repository_name="mine"),
    "GET of load": get("/v2/repository/models/add_sub/load"),
    "config as bytes": control_call("Load", config={"bytes_param": b"{}"}),
    "file as text": control_call("Load", **{"file:1/model.onnx": {"string_param": "a"}}),
    "unknown load parameter": control_call("Load", mine={"bool_param": True}),
    "dependents as text": control_call("Unload", unload_dependents={"string_param": "yes"}),
    "register without a key": register({"byte_size": 1}),
    "register without a size": register({"key": "/mine"}),
    "register without a name": register({"key": "/mine", "byte_size": 1}, region=""),
    "unknown region": get("/v2/systemsharedmemory/region/mine/status"),
    "unknown region by gRPC": call("SystemSharedMemoryStatus", name="mine"),
    "unknown CUDA region": get("/v2/cudasharedmemory/region/mine/status"),
    "unregister an unknown region": post("/v2/systemsharedmemory/region/mine/unregister"),
    "unregister CUDA regions": call("CudaSharedMemoryUnregister"),
    "log settings": get("/v2/logging"),
    "log settings by gRPC": call("LogSettings"),
    "log change": post("/v2/logging", {"log_verbose_level": 0, "log_file": None}),
    "log change by gRPC": call("LogSettings", settings={"log_info": {"bool_param": True}}),
    "log file": post("/v2/logging", {"log_file": "other.log"}),
    "log file by gRPC": call("LogSettings", settings={"log_file": {"string_param": "other.log"}}),
    **{
        f"{name} of no type": call("LogSettings", settings={name: {}})
        for name in ("log_info", "log_verbose_level")
    },
    "unknown log format": call("LogSettings", settings={"log_format": {"string_param": "iso"}}),
    "trace settings": get("/v2/trace/setting"),
    "trace settings by gRPC": trace_call(),
    "trace change": post("/v2/models/add_sub/trace/setting", {"trace_rate": "7"}),
    "trace change by gRPC": trace_call("add_sub", trace_rate=[], trace_level=["OFF"]),
    "trace file": trace_call(trace_file=["other.json"]),
    "two trace rates": trace_call(trace_rate=["1", "2"]),
    "trace of an unknown model": get("/v2/models/absent/trace/setting"),
    "trace of an unknown model by gRPC": trace_call("absent"),
    "restricted": get("/v2/models/stats", {"key": "guess"}),
    "restricted before the method is checked": post("/v2/models/stats"),
    "restricted by gRPC": call("ModelStatistics", [("key", "value")]),
    "generate": generate("add_sub", {"id": "r", "INPUT0": [1] * 32, "INPUT1": [2] * 32}),
    "generate text": generate("identity_bytes", {"INPUT0": 'a "b"\n\u00e9'}),
    "generate with parameters": generate("echo", {"INPUT0": 1, "a": "b", "parameters": {"c": 2}}),
    "generate from a decoupled model": generate("repeat", {"IN": [4]}),
    "generate from an unknown model": generate("absent", {}),
    "generate with a wrong count": generate("add_sub", {"INPUT0": [1] * 15}),
    "generate with a missing input": generate("add_sub", {"INPUT0": [1] * 16}),
    "generate with an object": generate("echo", {"parameters": {"a": {}}}),
    "generate compressed": generate("echo", {"INPUT0": 1}, {"Content-Encoding": "gzip"}),
    "generate forwards nothing": generate("echo", {"INPUT0": 1}, {"My-Header": "a"}),
    "generate with no load report": generate(
        "echo", {"INPUT0": 1}, {"endpoint-load-metrics-format": "text"}
    ),
    "stream": stream("repeat", {"IN": [4, 5, 6], "id": "r"}),
    "stream of one": stream("identity_bytes", {"INPUT0": ["a", "b"]}),
    "stream that fails later": stream("repeat", {"IN": [4, 5, 6], "fail_at": 1, "go_on": True}),
    "stream that is refused": stream("add_sub", {}),
    "forwarded headers": echo_over_http({"my-a": "1", "My-B": "2, 3", "not-my-c": "3"}),
    **{
        f"metadata forwarded by {method}": echo_over_grpc(method, ("my-a", "1"), ("other", "2"))
        for method in ("ModelInfer", "ModelStreamInfer")
    },
}

DIFFERENT = {
    "unknown load parameter": (
        control("load", mine="a"),
        callers_mistake("unexpected error", "unrecognized load parameter 'mine'"),
    ),
    "size as text": (
        register({"key": "/mine", "byte_size": "1"}),
        callers_mistake("non-unsigned-integer", "Unable to parse 'byte_size'"),
    ),
    "unknown log format": (
        post("/v2/logging", {"log_format": "iso"}),
        Differs("a caller's mistake is a 400", (503, "got: iso"), (400, "got: iso")),
    ),
    "unknown log setting": (
        post("/v2/logging", {"log_warn": True}),
        Differs("nothing is dropped in silence", (200, "log_info"), (400, "'log_warn'")),
    ),
    "number for text": (
        generate("identity_bytes", {"INPUT0": 1}),
        callers_mistake("non-string as string", "non-string as string"),
    ),
    "two responses for generate": (
        generate("repeat", {"IN": [4, 5]}),
        Differs("an error has an error's status", (200, "exactly 1"), (500, "exactly 1")),
    ),
    "generate with a priority": (
        generate("echo", {"INPUT0": 1, "priority": "high"}),
        Differs("it means what it does in infer", (200, "high"), (400, "an unsigned integer")),
    ),
    "reserved header": (
        echo_over_http({"timeout": "1"}),
        Differs("later releases of Triton refuse it", (200, "timeout"), (400, "is reserved")),
    ),
}


def ask_over_http(server, request):
    reply = server.request(*request)
    headers = {name: reply.headers[name] for name in ("Content-Type", "endpoint-load-metrics")}
    if headers["Content-Type"].startswith("text/event-stream"):
        events = reply.body.removesuffix(b"\n\n").split(b"\n\n")
        content = [json.loads(event.removeprefix(b"data: ")) for event in events]
    elif reply.status == 200:
        content = reply.body and reply.json()
    else:
        # Triton labels some of its JSON errors as text. whelk labels none of them so.
        return oracle.Answer(
            reply.status, reply.error if server.is_whelk else reply.json()["error"]
        )
    return oracle.Answer(reply.status, content=content, headers=headers)


def ask(server, request):
    if request[0] in ("GET", "POST"):
        return ask_over_http(server, request)
    name, message, metadata = request
    method = getattr(server.stub, name)
    try:
        if name == "ModelStreamInfer":
            content = list(method(iter([message]), metadata=metadata, timeout=PATIENCE_S))
        else:
            content = method(message, metadata=metadata, timeout=PATIENCE_S)
    except grpc.RpcError as error:
        return oracle.Answer(error.code(), error.details())
    return oracle.Answer(Code.OK, content=content)


@pytest.mark.parametrize("case", SAME)
def test_same(servers, case):
    oracle.compare(*(ask(server, SAME[case]) for server in servers))


@pytest.mark.parametrize("case", DIFFERENT)
def test_different_on_purpose(servers, case):
    request, difference = DIFFERENT[case]
    oracle.compare(*(ask(server, request) for server in servers), difference)
