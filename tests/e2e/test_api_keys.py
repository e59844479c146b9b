"""--api-keys: every route and method with every kind of key; model lists; reloads."""

import json
import re
import signal

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from grpc import StatusCode
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.grpc import service_pb2 as pb

from harness import ensembles, environment, models, pymodels, repeat, rpc, v1, wire
from harness.credentials import bearer, hang_up, key, write_keys
from harness.http2 import Connection
from harness.waiting import PATIENCE_S

ODD = 'odd "model", {x}'
GRANTS = {
    "infer": "infer *",
    "read": "read *",
    "manage": "manage * # a comment",
    "limited": "infer,manage mine,spare,chain,odd%20%22model%22%2C%20{x}",
}

# Who passes.
ALL = {None, "wrong", *GRANTS}
ANY = set(GRANTS)
INFER = {"infer", "limited"}
READ = {"read", "manage", "limited"}
MANAGE = {"manage", "limited"}
READ_SERVER = READ - {"limited"}
MANAGE_SERVER = MANAGE - {"limited"}

# By the patterns of the server's own tables, where @ is a model.
ROUTES = {
    "GET /v2/health/live": ALL,
    "GET /v2/health/ready": ALL,
    "GET /v2": ANY,
    "GET /v2/models/@#": ANY,
    "GET /v2/models/@#/ready": ANY,
    "GET /v2/models/@#/config": ANY,
    "POST /v2/models/@#/infer": INFER,
    "POST /v2/models/@#/generate": INFER,
    "POST /v2/models/@#/generate_stream": INFER,
    "GET /v2/models/stats": READ,
    "GET /v2/models/@#/stats": READ,
    "GET /v2/models/@/trace/setting": READ,
    "POST /v2/models/@/trace/setting": MANAGE,
    "GET /v2/trace/setting": READ_SERVER,
    "POST /v2/trace/setting": MANAGE_SERVER,
    "GET /v2/logging": READ_SERVER,
    "POST /v2/logging": MANAGE_SERVER,
    "GET /whelk/v1/status": READ,
    "GET /whelk/v1/activity": READ,
    **{f"GET /ui{file}": ALL for file in ("", "/", "/*")},
    **{
        f"POST /v2/repository{place}/{action}": passing
        for place in ("", "/*")
        for action, passing in (
            ("index", READ),
            ("models/@/load", MANAGE),
            ("models/@/unload", MANAGE),
        )
    },
    **{
        f"{method} /v2/{kind}sharedmemory{region}/{action}": passing
        for kind in ("system", "cuda")
        for region in ("", "/region/*")
        for method, action, passing in (
            ("GET", "status", READ_SERVER),
            ("POST", "register", MANAGE_SERVER),
            ("POST", "unregister", MANAGE_SERVER),
        )
    },
    "GET /api/health/live": ALL,
    "GET /api/health/ready": ALL,
    "POST /api/infer/@": INFER,
    "POST /api/infer/@/V": INFER,
    "GET /api/status": READ,
    "GET /api/status/": READ,
    "GET /api/status/@": ANY,
    "GET /api/repository/index": READ,
    "POST /api/modelcontrol/load/@": MANAGE,
    "POST /api/modelcontrol/unload/@": MANAGE,
    "GET /api/sharedmemorycontrol/status": READ_SERVER,
    "POST /api/sharedmemorycontrol/register/*/K/O/S": MANAGE_SERVER,
    "POST /api/sharedmemorycontrol/cudaregister/*/S/D": MANAGE_SERVER,
    "POST /api/sharedmemorycontrol/unregister/*": MANAGE_SERVER,
    "POST /api/sharedmemorycontrol/unregisterall": MANAGE_SERVER,
    "GET /metrics": READ,
}

# A method, its request by field number, and who passes.
V2 = "/inference.GRPCInferenceService/"
CALLS = [
    ("/grpc.health.v1.Health/Check", {}, ALL),
    (V2 + "ServerLive", {}, ALL),
    (V2 + "ServerReady", {}, ALL),
    (V2 + "ServerMetadata", {}, ANY),
    (V2 + "ModelReady", {1: "@"}, ANY),
    (V2 + "ModelMetadata", {1: "@"}, ANY),
    (V2 + "ModelConfig", {1: "@"}, ANY),
    (V2 + "ModelInfer", {1: "@"}, INFER),
    (V2 + "ModelStreamInfer", {1: "@"}, INFER),
    (V2 + "ModelStatistics", {}, READ),
    (V2 + "ModelStatistics", {1: "@"}, READ),
    (V2 + "RepositoryIndex", {}, READ),
    (V2 + "RepositoryModelLoad", {2: "@"}, MANAGE),
    (V2 + "RepositoryModelUnload", {2: "@"}, MANAGE),
    *(
        (f"{V2}{kind}SharedMemory{action}", {}, MANAGE_SERVER if "ter" in action else READ_SERVER)
        for kind in ("System", "Cuda")
        for action in ("Status", "Register", "Unregister")
    ),
    (V2 + "TraceSetting", {}, READ_SERVER),
    (V2 + "TraceSetting", {1: {1: "trace_rate", 2: {1: "7"}}}, MANAGE_SERVER),
    (V2 + "TraceSetting", {2: "@"}, READ),
    (V2 + "TraceSetting", {1: {1: "trace_rate", 2: {1: "7"}}, 2: "@"}, MANAGE),
    (V2 + "LogSettings", {}, READ_SERVER),
    (V2 + "LogSettings", {1: {1: "log_info", 2: {1: 1}}}, MANAGE_SERVER),
    (v1.SERVICE + "Health", {1: "live"}, ALL),
    (v1.SERVICE + "Health", {1: "ready"}, ALL),
    (v1.SERVICE + "Infer", {1: "@", 2: -1}, INFER),
    (v1.SERVICE + "StreamInfer", {1: "@", 2: -1}, INFER),
    (v1.SERVICE + "Status", {}, READ),
    (v1.SERVICE + "Status", {1: "@"}, ANY),
    (v1.SERVICE + "Repository", {1: 1}, READ),
    (v1.SERVICE + "ModelControl", {1: "@", 2: 0}, MANAGE),
    (v1.SERVICE + "ModelControl", {1: "@", 2: 1}, MANAGE),
    (v1.SERVICE + "SharedMemoryControl", {1: {1: "r", 2: {1: "/none"}, 4: 1}}, MANAGE_SERVER),
    (v1.SERVICE + "SharedMemoryControl", {1: {1: "r", 3: {1: "h"}, 4: 1}}, MANAGE_SERVER),
    (v1.SERVICE + "SharedMemoryControl", {2: {1: "r"}}, MANAGE_SERVER),
    (v1.SERVICE + "SharedMemoryControl", {3: {}}, MANAGE_SERVER),
    (v1.SERVICE + "SharedMemoryControl", {4: {}}, READ_SERVER),
]
DENIALS = {StatusCode.UNAUTHENTICATED: 401, StatusCode.PERMISSION_DENIED: 403}
BODY = wire.inputs(INPUT0=np.array([7], np.int32))


def message(model):
    return rpc.request(model, wire.tensor("INPUT0", "INT32", [1], {"int_contents": [7]}))


def metadata(name):
    return tuple(bearer(name).items())


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    keys = write_keys(tmp_path_factory.mktemp("keys") / "keys", **GRANTS)
    tensors = ([models.Tensor(name, "INT32", (-1,))] for name in ("INPUT0", "OUTPUT0"))
    step = ensembles.copy("theirs", "INPUT0", "OUTPUT0")
    server = serve_module(
        *map(models.copier, ("mine", "spare", "theirs", ODD)),
        ensembles.ensemble("chain", *tensors, step, max_batch_size=0),
        flags=[
            f"--api-keys={keys}",
            "--model-control-mode=explicit",
            "--load-model=*",
            "--allow-client-shm=true",
            "--log-verbose=2",
        ],
    )
    yield server
    server.stop()
    assert "sesame" not in server.log


def rows_in(file, pattern):
    """Every line of the file's table that starts a row must match, so that none is overlooked."""
    source = (environment.ROOT / "src" / "frontend" / file).read_text()
    table = re.search(r"(?:routes|methods)\[\] = \{\n(.*?)\n\};", source, re.DOTALL)[1]
    return [
        re.match(pattern, row).groups() for row in re.findall(r"^    \{(.*)", table, re.MULTILINE)
    ]


def test_the_tables_have_every_route_and_method():
    routes = {"GET /metrics"}
    for prefix, file in (("", "http_route.c"), ("/api/", "v1/http_route.c")):
        for path, methods in rows_in(file, r'"([^"]*)", ([A-Z |]+),'):
            routes |= {f"{method} {prefix}{path}" for method in methods.split(" | ")}
    assert routes == set(ROUTES)
    methods = {v1.SERVICE + name for (name,) in rows_in("v1/grpc.c", r'"(\w+)"')}
    for macro, name in rows_in("grpc_frontend.c", r'(METHOD|PATH)\("([^"]+)"'):
        methods.add(V2 + name if macro == "METHOD" else name)
    assert methods == {method for method, *_ in CALLS}


def check_row(attempt, passing, names_a_model):
    """`attempt(name, model)` gives 401, 403, or None for a request that got past the check."""
    for name in ALL:
        expected = None if name in passing else 403 if name in GRANTS else 401
        assert attempt(name, "spare") == expected, name
    if names_a_model:
        assert [attempt("limited", model) for model in ("theirs", "absent", "spar")] == [403] * 3


@pytest.mark.parametrize("route", ROUTES)
def test_route(server, route):
    method, pattern = route.split()

    def attempt(name, model):
        path = re.sub("[VOSD]", "1", re.sub(r"[*K]", "none", pattern))
        path = path.replace("@", model).replace("#", "/versions/1")
        port = server.metrics_port if path == "/metrics" else server.http_port
        reply = wire.request(port, method, path, None, bearer(name))
        assert reply.status != 405
        assert "Not Found" not in f"{reply.body}" and "no route" not in f"{reply.headers}"
        assert "sesame" not in f"{reply.headers}{reply.body}"
        assert ("WWW-Authenticate" in reply.headers) == (reply.status == 401)
        return reply.status if reply.status in (401, 403) else None

    check_row(attempt, ROUTES[route], "@" in pattern)


@pytest.mark.parametrize(("method", "fields", "passing"), CALLS)
def test_method(server, method, fields, passing):
    def attempt(name, model):
        request = v1.encode({n: model if value == "@" else value for n, value in fields.items()})
        call = server.channel.stream_stream(method)(iter([request]), PATIENCE_S, metadata(name))
        try:
            replies = b"".join(call)
        except grpc.RpcError as error:
            assert "sesame" not in error.details() and "unknown method" not in error.details()
            return DENIALS.get(error.code())
        # A stream goes on after a request for another key's model, and refuses only that one.
        assert b"API key" not in replies or "Stream" in method
        return 403 if b"the API key is not for the model" in replies else None

    check_row(attempt, passing, "@" in fields.values())


def test_nvidias_clients_send_a_key(server):
    for api, client in ((tritonclient.http, server.http), (tritonclient.grpc, server.grpc)):
        tensor = api.InferInput("INPUT0", [1], "INT32").set_data_from_numpy(np.array([7], np.int32))
        assert client.infer("mine", [tensor], headers=bearer("infer")).as_numpy("OUTPUT0") == [7]
        with pytest.raises(api.InferenceServerException, match="needs an API key"):
            client.infer("mine", [tensor])


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (f"bearer   {key('read')}", 200),
        (key("read"), 401),
        (f"Basic {key('read')}", 401),
        (f"Bearer {key('read')[:-1]}", 401),
        (f"Bearer {key('read')}0", 401),
        (f"Bearer {key('read').upper()}", 401),
        ("Bearer", 401),
        ("", 401),
    ],
)
def test_forms_of_the_header(server, value, status):
    assert server.get("/v2", {"Authorization": value}).status == status


def test_a_name_is_decoded_before_it_is_checked(server):
    assert server.get("/v2/models/m%69ne", bearer("limited")).status == 200
    assert server.get("/v2/models/mine%00", bearer("limited")).status == 403


def test_a_refusal_comes_before_the_body(server):
    for name, path, status in [
        (None, "/v2/models/mine/infer", 401),
        ("limited", "/v2/models/theirs/infer", 403),
        ("limited", "/api/infer/theirs", 403),
        ("read", "/v2/logging", 403),
    ]:
        reply = server.post(path, None, {"Content-Length": 10**6, **bearer(name)})
        assert reply.status == status
    assert server.get("/v2/health/live", {"Content-Length": 10**6}).status == 413
    with Connection(server) as connection:
        call = connection.open("ModelInfer")
        connection.flush()
        assert connection.finished(call).code == StatusCode.UNAUTHENTICATED
    for probe in (V2 + "ServerLive", v1.SERVICE + "Health"):
        code, _ = rpc.failure(server.channel.unary_unary(probe), v1.encode({9: bytes(5000)}))
        assert code == StatusCode.RESOURCE_EXHAUSTED


def test_lists_hold_only_the_keys_models(server):
    def answers(name):
        for method, path in [
            ("GET", "/v2/models/stats"),
            ("POST", "/v2/repository/index"),
            ("GET", "/whelk/v1/status"),
            ("GET", "/api/repository/index"),
        ]:
            yield server.request(method, path, None, bearer(name)).body
        yield wire.request(server.metrics_port, "GET", "/metrics", None, bearer(name)).body
        for method in ("ModelStatistics", "RepositoryIndex"):
            yield server.channel.unary_unary(V2 + method)(b"", PATIENCE_S, metadata(name))
        yield v1.call(server, "Repository", {1: 1}, metadata(name))

    for whole, part in zip(answers("read"), answers("limited"), strict=True):
        assert b"theirs" in whole and b"mine" in part and b"odd" in part and b"theirs" not in part
    status = server.get("/api/status?format=json", bearer("limited")).json()
    assert set(status["modelStatus"]) - {"spare"} == {"mine", "chain", ODD}
    assert "statusStats" not in status


def test_limited_metrics_are_a_valid_page(server):
    page = wire.request(server.metrics_port, "GET", "/metrics", None, bearer("limited")).body
    families = list(text_string_to_metric_families(page.decode()))
    assert all(family.samples and family.type != "unknown" for family in families)
    seen = {sample.labels["model"] for family in families for sample in family.samples}
    assert seen - {"spare"} == {"mine", "chain", ODD}


def test_a_status_for_inference_has_no_statistics(server):
    assert server.infer("mine", BODY, bearer("infer")).status == 200
    assert b"infer_stats" in server.get("/api/status/mine", bearer("read")).body
    assert b"infer_stats" not in server.get("/api/status/mine", bearer("infer")).body


def test_an_ensembles_key_runs_its_steps(server):
    assert server.infer("chain", BODY, bearer("limited")).outputs() == {"OUTPUT0": [7]}


def test_a_limited_key_cannot_reach_other_models_indirectly(server):
    shared = {"shared_memory_region": "r", "shared_memory_byte_size": 4}
    for path, body in [
        ("/v2/repository/models/spare/load", {"parameters": {"config": "{}"}}),
        ("/v2/repository/models/chain/unload", {"parameters": {"unload_dependents": True}}),
        ("/v2/models/mine/infer", BODY | {"outputs": [{"name": "OUTPUT0", "parameters": shared}]}),
    ]:
        reply = server.post(path, body, bearer("limited"))
        assert reply.status == 403 and "limited to some models" in reply.error
    request = pb.ModelInferRequest(model_name="mine")
    request.inputs.add(
        name="INPUT0", datatype="INT32", shape=[1], parameters=rpc.parameters(**shared)
    )
    code, _ = rpc.failure(server.stub.ModelInfer, request, metadata=metadata("limited"))
    assert code == StatusCode.PERMISSION_DENIED


def test_on_demand_loads_nothing_for_a_refusal_or_a_list(serve, tmp_path):
    keys = write_keys(tmp_path / "keys", user="infer mine", admin="manage *")
    flags = [f"--api-keys={keys}", "--model-control-mode=on-demand"]
    server = serve(models.copier("mine"), models.copier("theirs"), flags=flags)
    assert server.infer("mine", BODY, bearer("user")).status == 200
    assert server.post("/v2/repository/models/mine/unload", None, bearer("admin")).status == 200
    code, _ = rpc.failure(server.stub.ModelInfer, message("theirs"), metadata=metadata("user"))
    assert code == StatusCode.PERMISSION_DENIED
    assert b'"mine"' in server.get("/api/status", bearer("admin")).body
    assert server.post("/v2/repository/index", {"ready": True}, bearer("admin")).json() == []


def test_a_key_is_not_forwarded(serve, tmp_path):
    keys = write_keys(tmp_path / "keys", user="infer *")
    flags = [f"--{port}-header-forward-pattern=^(auth|x-).*" for port in ("http", "grpc")]
    body = """
    def execute(self, requests):
        error = pb_utils.TritonError(requests[0].parameters())
        return [pb_utils.InferenceResponse(error=error)]
    """
    server = serve(pymodels.model("told", body), flags=[f"--api-keys={keys}", *flags])
    headers = bearer("user") | {"x-tag": "1"}
    over_http = server.infer("told", wire.inputs(IN=np.array([7], np.int32)), headers).error
    request = rpc.request("told", wire.tensor("IN", "INT32", [1], bytes(4)))
    _, over_grpc = rpc.failure(server.stub.ModelInfer, request, metadata=tuple(headers.items()))
    assert json.loads(over_http) == json.loads(over_grpc) == {"x-tag": "1"}


def test_a_revoked_key_stops_working_on_what_is_open(serve, gate, tmp_path):
    keys = write_keys(tmp_path / "keys", old="infer *", kept="infer *")
    endless = gate.model(
        "endless", "model_transaction_policy { decoupled: true }", max_batch_size=0, instances=2
    )
    server = serve(models.copier(), endless, flags=[f"--api-keys={keys}"])
    connection, slow, events = (server.connect() for _ in range(3))
    assert connection.request("POST", "/v2/models/copier/infer", BODY, bearer("old")).status == 200
    body = wire.encode(BODY)
    headers = {"Content-Length": len(body), "Expect": "100-continue", **bearer("old")}
    slow.send("POST", "/v2/models/copier/infer", None, headers)
    assert b"100 Continue" in slow.socket.recv(100)
    events.send("POST", "/v2/models/endless/generate_stream", {"INPUT0": [7]}, bearer("old"))
    generating = gate.next()
    generating.respond()
    assert b"200 OK" in events.socket.recv(20)

    with (
        rpc.Stream(server, metadata("old")) as idle,
        rpc.Stream(server, metadata("old")) as flowing,
        rpc.Stream(server, metadata("kept")) as kept,
    ):
        for stream in (idle, kept):
            stream.send(message("copier"))
            assert repeat.value(stream.receive(), "OUTPUT0") == 7
        flowing.send(message("endless"))
        streaming = gate.next()

        write_keys(keys, new="infer *", kept="infer *")
        assert "API keys in" in hang_up(server)
        idle.send(message("copier"))
        streaming.respond()
        for stream in (idle, flowing):
            with pytest.raises(grpc.RpcError) as caught:
                stream.receive()
            assert caught.value.code() == StatusCode.UNAUTHENTICATED
        kept.send(message("copier"))
        assert repeat.value(kept.receive(), "OUTPUT0") == 7

    generating.respond()
    text = b""
    while not text.endswith(b"\r\n0\r\n\r\n"):
        text += events.socket.recv(1000)
    assert text.count(b"OUTPUT0") == 1 and b"not one of this server's" in text
    streaming.end()
    generating.end()
    slow.socket.sendall(body)
    assert slow.receive().status == 401
    assert connection.request("POST", "/v2/models/copier/infer", BODY, bearer("old")).status == 401
    assert connection.request("POST", "/v2/models/copier/infer", BODY, bearer("new")).status == 200


def test_a_bad_file_is_refused_and_the_old_keys_stay(serve, tmp_path):
    keys = write_keys(tmp_path / "keys", user="read *")
    server = serve(models.copier(), flags=[f"--api-keys={keys}"])
    good = key("new")
    for text, reason in [
        ("", "must start with 'whelk-api-keys 1'"),
        (f"{good} read *", "line 1: the file must start"),
        ("whelk-api-keys 2", "reads only version 1"),
        *(
            (f"# keys\r\nwhelk-api-keys 1\r\n\r\n{line}", reason)
            for line, reason in [
                (f"read {good} *", "line 4: the line must start with a key of 16 to 512"),
                (f"{good}! read *", "only letters, digits"),
                (good, "followed by its roles"),
                (f"{good} read,admin *", "followed by its roles"),
                (f"{good} read", "or by * for all"),
                (f"{good} read a*", "whole names"),
                (f"{good} read a,,b", "whole names"),
                (f"{good} read a%00", "holds a NUL"),
                (f"{good} read a, b", "a further word"),
                (f"{good} read * name=a b", "a further word"),
                (f"{good} read * name=", "1 to 64 bytes"),
                (f"{good} read * name=x{good}", "must not hold the key"),
                (f"{good} read *\n{good} infer *", "lines 4 and 5 have the same key"),
            ]
        ),
    ]:
        keys.write_text(text)
        said = hang_up(server)
        assert "keeping the old API keys" in said and reason in said
        assert server.get("/v2", bearer("user")).status == 200
        assert server.get("/v2", bearer("new")).status == 401
    assert "same key" in serve.failing(models.copier(), flags=[f"--api-keys={keys}"]).last_line
    keys.unlink()
    assert "No such file" in hang_up(server)
    write_keys(keys).chmod(0o644)
    assert "open to every user" in hang_up(server)
    assert server.get("/v2", bearer("user")).status == 401
    assert "sesame" not in server.log


def test_sighup_ends_a_server_with_nothing_to_reload(serve):
    server = serve(models.copier(), wrapper=["env", "--default-signal=HUP"])
    server.process.send_signal(signal.SIGHUP)
    assert server.wait().status == -signal.SIGHUP
