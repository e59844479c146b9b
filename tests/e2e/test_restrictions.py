"""--http-restricted-api and --grpc-restricted-protocol, with a secret of its own for each group."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2

from harness import models, rpc, wire

REGIONS = [f"{kind}SharedMemory" for kind in ("System", "Cuda")]
# Each group's routes and methods.
GROUPS = {
    "health": (
        ["GET /v2/health/live", "GET /v2/health/ready", "GET /v2/models/add_sub/ready"],
        ["ServerLive", "ServerReady", "ModelReady"],
    ),
    "metadata": (["GET /v2", "GET /v2/models/add_sub"], ["ServerMetadata", "ModelMetadata"]),
    "inference": (
        [f"POST /v2/models/add_sub/{route}" for route in ("infer", "generate", "generate_stream")],
        ["ModelInfer"],
    ),
    "shared-memory": (
        [
            f"{method} /v2/{kind.lower()}/region/r/{action}"
            for kind in REGIONS
            for method, action in (("GET", "status"), ("POST", "register"), ("POST", "unregister"))
        ],
        [kind + action for kind in REGIONS for action in ("Status", "Register", "Unregister")],
    ),
    "model-config": (["GET /v2/models/add_sub/config"], ["ModelConfig"]),
    "model-repository": (
        [
            "POST /v2/repository/index",
            "POST /v2/repository/models/add_sub/load",
            "POST /v2/repository/models/add_sub/unload",
            "GET /whelk/v1/status",
        ],
        ["RepositoryIndex", "RepositoryModelLoad", "RepositoryModelUnload"],
    ),
    "statistics": (["GET /v2/models/stats", "GET /v2/models/add_sub/stats"], ["ModelStatistics"]),
    "trace": (
        ["GET /v2/trace/setting", "POST /v2/models/add_sub/trace/setting"],
        ["TraceSetting"],
    ),
    "logging": (["GET /v2/logging", "POST /v2/logging"], ["LogSettings"]),
}
FLAGS = ("--http-restricted-api", "--grpc-restricted-protocol")
NAME = "triton-grpc-protocol-key"
REFUSED = grpc.StatusCode.UNAVAILABLE, f"This protocol is restricted, expecting header '{NAME}'"


def secret(group):
    return f"sesame:{group}="


def wrong_secrets(group):
    return [secret(other) for other in GROUPS if other != group] + ["", secret(group)[:-1]]


@pytest.fixture(scope="module")
def server(serve_module):
    flags = [f"{flag}={group}:key={secret(group)}" for flag in FLAGS for group in GROUPS]
    server = serve_module(models.add_sub(), flags=[*flags, "--log-verbose=2"])
    yield server
    server.stop()
    assert "sesame" not in server.log


def outcome(method, message, *metadata):
    try:
        method(message, metadata=metadata)
    except grpc.RpcError as error:
        return error.code(), error.details()
    return grpc.StatusCode.OK, ""


@pytest.mark.parametrize("group", GROUPS)
def test_routes(server, group):
    connection = server.connect()
    for route in GROUPS[group][0]:
        for headers in [{}, *({"key": wrong} for wrong in wrong_secrets(group))]:
            reply = connection.request(*route.split(), headers=headers)
            assert reply.status == 403, route
            assert reply.error == "This API is restricted, expecting header 'key'"
        assert connection.request(*route.split(), headers={"KEY": secret(group)}).status != 403


@pytest.mark.parametrize("group", GROUPS)
def test_methods(server, group):
    for name in GROUPS[group][1]:
        call = getattr(server.stub, name), getattr(service_pb2, f"{name}Request")()
        assert outcome(*call) == outcome(*call, ("key", secret(group))) == REFUSED
        assert outcome(*call, (NAME, "guess"), (NAME, secret(group))) == REFUSED
        for wrong in wrong_secrets(group):
            assert outcome(*call, (NAME, wrong)) == REFUSED
        assert outcome(*call, (NAME, secret(group))) != REFUSED


def test_every_method_is_in_a_group():
    (service,) = service_pb2.DESCRIPTOR.services_by_name.values()
    listed = {name for _, names in GROUPS.values() for name in names}
    assert listed | {"ModelStreamInfer"} == set(service.methods_by_name)


def test_a_stream(server):
    tensors = [wire.tensor(name, "INT32", [1, 16], bytes(64)) for name in ("INPUT0", "INPUT1")]
    with rpc.Stream(server) as stream:
        assert (stream.call.code(), stream.call.details()) == REFUSED
    with rpc.Stream(server, [(NAME, secret("inference"))]) as stream:
        stream.send(rpc.request("add_sub", *tensors))
        assert rpc.outputs(stream.receive().infer_response)["OUTPUT0"] == bytes(64)


def test_the_standard_health_service(server):
    call = health_pb2_grpc.HealthStub(server.channel).Check, health_pb2.HealthCheckRequest()
    assert outcome(*call) == REFUSED
    assert outcome(*call, (NAME, secret("health")))[0] == grpc.StatusCode.OK


def test_a_refused_request_changes_nothing(server):
    assert server.post("/v2/logging", {"log_error": False}).status == 403
    assert server.get("/v2/logging", {"key": secret("logging")}).json()["log_error"]


def test_a_flag_covers_only_its_groups_on_its_port(serve):
    flags = [f"{FLAGS[0]}=metadata,statistics:Key=a", f"{FLAGS[1]}=health:Key=a"]
    server = serve(models.add_sub(), flags=flags)
    assert server.get("/v2").status == server.get("/v2/models/stats").status == 403
    assert server.http.is_server_live()
    assert server.grpc.get_server_metadata().name
    assert server.grpc.is_server_live(headers={NAME: "a"})
    assert server.metric("nv_inference_count") == 0


@pytest.mark.parametrize(("flag", "noun"), [(FLAGS[0], "api"), (FLAGS[1], "protocol")])
def test_a_wrong_flag_is_refused_without_its_secret(serve, flag, noun):
    ended = serve.failing(models.add_sub(), flags=[f"{flag}=helth:key=sesame"])
    assert f"{flag}: unknown restricted {noun} 'helth'" in ended.last_line
    assert "sesame" not in ended.log
