"""Triton 1's API keeps the server's rules: secrets, limits, queue policies, traces and draining.
Also model control, and trtserver's flags."""

import signal
import struct

import grpc
import pytest

from harness import models, traces, v1, wire
from harness.line import MODEL
from harness.server import run
from harness.waiting import wait_until

GROUPS = [
    "health",
    "metadata",
    "inference",
    "shared-memory",
    "model-config",
    "model-repository",
    "statistics",
]
HEADER = 'batch_size: 1 input { name: "INPUT0" dims: 1 } output { name: "OUTPUT0" }'
SEVEN = struct.pack("<i", 7)
OWN_STATUS = {"metadata", "model-config"}
REGIONS = "sharedmemorycontrol/"


def message(model, **fields):
    meta = {1: 1, 2: {1: "INPUT0", 2: 1}, 3: {1: "OUTPUT0"}, 5: fields.get("id", 0)}
    return {
        1: model,
        2: -1,
        3: meta | {7: fields.get("priority", 0), 8: fields.get("timeout", 0)},
        4: SEVEN,
    }


def headers(groups):
    return {f"{group}-key": "secret" for group in groups} | {"NV-InferRequest": HEADER}


def metadata(groups):
    return [(f"triton-grpc-protocol-{group}-key", "secret") for group in groups]


@pytest.fixture(scope="module")
def guarded(serve_module):
    flags = [
        f"--{flag}={group}:{group}-key=secret"
        for group in GROUPS
        for flag in ("http-restricted-api", "grpc-restricted-protocol")
    ]
    flags += [
        "--model-control-mode=explicit",
        "--load-model=versioned",
        "--http-max-body-size=4096",
    ]
    broken = models.Model("broken", models.add_sub().config, {"1/model.onnx": b"junk"})
    return serve_module(models.versioned(), models.add_sub(), broken, flags=flags)


@pytest.mark.parametrize(
    ("verb", "path", "method", "request_", "groups"),
    [
        ("GET", "health/live", "Health", {1: "live"}, {"health"}),
        ("GET", "health/ready", "Health", {1: "ready"}, {"health"}),
        ("GET", "status", "Status", {}, OWN_STATUS | {"model-repository"}),
        ("GET", "status/", "Status", {1: ""}, OWN_STATUS | {"model-repository"}),
        ("GET", "status/versioned", "Status", {1: "versioned"}, OWN_STATUS),
        ("POST", "infer/versioned", "Infer", message("versioned"), {"inference"}),
        ("POST", "infer/versioned/3", "Infer", message("versioned") | {2: 3}, {"inference"}),
        (
            "POST",
            "modelcontrol/load/absent",
            "ModelControl",
            {1: "absent", 2: 1},
            {"model-repository"},
        ),
        ("POST", "modelcontrol/unload/absent", "ModelControl", {1: "absent"}, {"model-repository"}),
        ("GET", "repository/index", "Repository", {1: 1}, {"model-repository"}),
        ("GET", REGIONS + "status", "SharedMemoryControl", {4: {}}, {"shared-memory"}),
        (
            "POST",
            REGIONS + "register/r//absent/0/8",
            "SharedMemoryControl",
            {1: {1: "r", 2: {}}},
            {"shared-memory"},
        ),
        (
            "POST",
            REGIONS + "cudaregister/r/8/0",
            "SharedMemoryControl",
            {1: {1: "r", 3: {}}},
            {"shared-memory"},
        ),
        ("POST", REGIONS + "unregister/r", "SharedMemoryControl", {2: {1: "r"}}, {"shared-memory"}),
        ("POST", REGIONS + "unregisterall", "SharedMemoryControl", {3: {}}, {"shared-memory"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_route_needs_its_secrets_and_no_others(guarded, verb, path, method, request_, groups):
    for missing in groups:
        others = set(GROUPS) - {missing}
        reply = guarded.request(
            verb, f"/api/{path}", None, headers(others) | {f"{missing}-key": "guess"}
        )
        assert (reply.status, reply.body) == (403, b"")
        assert v1.outcome(reply) == (
            "UNAVAILABLE",
            f"This API is restricted, expecting header '{missing}-key'",
        )
        response = v1.call(guarded, method, request_, metadata(others))
        assert list(v1.decode(response)) == [1]
        assert (
            f"restricted, expecting header 'triton-grpc-protocol-{missing}-key'"
            in v1.outcome(response)[1]
        )
    reply = guarded.request(
        verb, f"/api/{path}", SEVEN if "infer" in path else None, headers(groups)
    )
    for outcome in (
        v1.outcome(reply),
        v1.outcome(v1.call(guarded, method, request_, metadata(groups))),
    ):
        assert "restricted" not in outcome[1]
        assert outcome[0] == "SUCCESS" or "absent" in path or "cuda" in path


def test_a_stream_needs_the_secret(guarded):
    with pytest.raises(grpc.RpcError, match="restricted"):
        list(v1.stream(guarded, [message("versioned")]))
    (response,) = v1.stream(guarded, [message("versioned")], metadata(["inference"]))
    assert v1.at(response, 3) == struct.pack("<i", 10)


def test_a_models_status_tells_only_what_the_caller_may_know(guarded):
    def status(model, *more):
        return guarded.get(f"/api/status/{model}", headers([*OWN_STATUS, *more]))

    assert guarded.post("/api/infer/versioned", SEVEN, headers(["inference"])).status == 200
    wait_until(lambda: b"infer_stats" in status("versioned", "statistics").body, "the statistics")
    assert b"MODEL_READY" in status("versioned").body
    assert b"_count" not in status("versioned").body

    assert guarded.post("/api/modelcontrol/load/broken", None, headers(GROUPS)).status == 400
    assert b"ready_state_reason" in status("broken", "model-repository").body
    assert v1.outcome(status("broken")) == (
        "INVALID_ARG",
        "no status available for unknown model 'broken'",
    )


def test_shared_memory_needs_its_flag_and_bodies_have_their_limit(guarded):
    reply = guarded.post(f"/api/{REGIONS}register/r//absent/0/8", None, headers(GROUPS))
    assert "--allow-client-shm" in v1.outcome(reply)[1]
    response = v1.call(
        guarded, "SharedMemoryControl", {1: {1: "r", 2: {1: "/absent"}, 4: 8}}, metadata(GROUPS)
    )
    assert "--allow-client-shm" in v1.outcome(response)[1]
    assert guarded.post("/api/infer/versioned", bytes(4097), headers(GROUPS)).status == 413


def test_model_control(guarded):
    def state():
        status = guarded.get("/api/status/add_sub?format=json", headers(GROUPS)).json()
        return status["modelStatus"]["add_sub"]["versionStatus"]["1"]["readyState"]

    def over_http(load):
        return guarded.post(
            f"/api/modelcontrol/{'load' if load else 'unload'}/add_sub", None, headers(GROUPS)
        )

    def over_grpc(load):
        return v1.call(guarded, "ModelControl", {1: "add_sub", 2: int(load)}, metadata(GROUPS))

    assert guarded.get("/api/status/add_sub", headers(GROUPS)).status == 400
    assert b'"add_sub"' in guarded.get("/api/repository/index", headers(GROUPS)).body
    for control in (over_http, over_grpc):
        assert v1.outcome(control(True)) == ("SUCCESS", "")
        assert state() == "MODEL_READY"
        assert v1.outcome(control(False)) == ("SUCCESS", "")
        wait_until(lambda: state() == "MODEL_UNAVAILABLE", "the unload")


def send(line, fields):
    """Queues a request over HTTP, and returns its connection."""
    before, connection = line.pending, line.server.connect()
    connection.send("POST", f"/api/infer/{MODEL}", SEVEN, {"NV-InferRequest": f"{HEADER} {fields}"})
    line.wait_for_pending(before + 1)
    return connection


def test_priority_timeout_gone_callers_and_draining(held, gate):
    policy = "priority_levels: 2 default_priority_level: 2 default_queue_policy "
    policy += "{ default_timeout_microseconds: 3600000000 allow_timeout_override: true }"
    line = held(f"dynamic_batching {{ {policy} }}", max_batch_size=1)
    server = line.server
    line.occupy()
    expired = v1.infer(server, MODEL, f"{HEADER} timeout_microseconds: 1000", SEVEN)
    for reply in (expired, v1.call(server, "Infer", message(MODEL, timeout=1000))):
        assert v1.outcome(reply)[0] == "UNAVAILABLE"
        assert "timeout expired" in v1.outcome(reply)[1]
    line.wait_for_pending(0)
    send(line, "id: 9").close()
    line.wait_for_pending(0)

    ordinary, urgent = send(line, "id: 1"), send(line, "id: 2 priority: 1")
    responses = v1.stream(server, [message(MODEL, id=3), message(MODEL, id=4, priority=1)])
    line.wait_for_pending(4)

    server.process.send_signal(signal.SIGTERM)
    wait_until(lambda: server.get("/api/health/ready").status == 400, "the server to turn unready")
    assert server.get("/api/health/live").status == 200
    assert b"ready_state: SERVER_EXITING" in server.get("/api/status").body
    for reply in (
        v1.infer(server, MODEL, HEADER, SEVEN),
        server.post(f"/api/modelcontrol/load/{MODEL}"),
    ):
        assert v1.outcome(reply)[0] == "UNAVAILABLE"
        assert "shutting down" in v1.outcome(reply)[1]

    line.release()
    for name in "2413":
        execution = gate.next()
        assert execution.ids == [name]
        execution.answer()
    assert ordinary.receive().body[:4] == urgent.receive().body[:4] == SEVEN
    assert [v1.at(next(responses), 2, 5) for _ in range(2)] == [3, 4]
    assert server.wait().status == 0


def test_trtservers_old_flags(serve, tmp_path):
    path = tmp_path / "trace.json"
    flags = ["--allow-model-control=true", "--load-model=versioned", "--http-health-port=0"]
    flags += ["--trace-level=MIN", "--trace-rate=1", f"--trace-file={path}", "--id=mine"]
    unused = ["--api-version=1", "--grpc-stream-infer-thread-count=4", "--tf-add-vgpu=0;2;1000"]
    flags += [*unused, "--tf-allow-soft-placement=false", "--tf-gpu-memory-fraction=0.5"]
    server = serve(models.versioned(), program="trtserver", flags=flags)
    for flag in unused:
        assert f"{flag.partition('=')[0]} has no effect" in server.log
    assert server.get("/whelk/v1/status").json()["control_mode"] == "explicit"

    port = int(server.wait_for_log(r"Started HTTP Health Service at \S+:(\d+)\D")[1])
    assert (
        'server_id: "mine"' in wire.request(port, "GET", "/api/health/ready").headers["NV-Status"]
    )
    for route, status in [("/v2/health/live", 200), ("/api/status", 400), ("/v2", 400)]:
        assert wire.request(port, "GET", route).status == status

    assert v1.infer(server, "versioned", f"{HEADER} id: 1", SEVEN).status == 200
    v1.call(server, "Infer", message("versioned", id=2))
    list(v1.stream(server, [message("versioned", id=3)]))
    server.stop()
    for request_id, mark in [
        ("1", "HTTP_SEND_END"),
        ("2", "GRPC_SEND_END"),
        ("3", "GRPC_SEND_END"),
    ]:
        assert {"COMPUTE_START", mark} <= set(traces.wait_for(path, request_id)[0].events)


@pytest.mark.parametrize(
    ("flags", "mode"),
    [
        ([], "poll"),
        (["--allow-poll-model-repository=false"], "none"),
        (["--allow-model-control=false"], "poll"),
        (["--allow-model-control=true", "--model-control-mode=none"], "none"),
    ],
)
def test_trtservers_control_mode(serve, flags, mode):
    server = serve(models.copier(), program="trtserver", flags=flags)
    assert server.get("/whelk/v1/status").json()["control_mode"] == mode
    assert ("have no effect" in server.log) == (len(flags) == 2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--allow-model-control=1", "--allow-poll-model-repository=1"], "can not be both set"),
        (["--tf-gpu-memory-fraction=2"], "from 0 to 1"),
        (["--api-version=3"], "1 to 2"),
        (["--http-health-port=8001"], "same address and port"),
    ],
)
def test_trtserver_refuses(tmp_path, flags, words):
    ended = run("trtserver", f"--model-repository={tmp_path / 'absent'}", *flags)
    assert ended.returncode == 1
    assert words in ended.stderr


def test_a_port_of_minus_one_is_not_opened(serve):
    flags = ["--http-port=-1", "--metrics-port", "-1", "--http-health-port=0"]
    server = serve(models.copier(), program="trtserver", flags=flags, services=["grpc"])
    port = int(server.wait_for_log(r"Started HTTP Health Service at \S+:(\d+)\D")[1])
    assert wire.request(port, "GET", "/api/health/live").status == 200
    assert v1.outcome(v1.call(server, "Status", {})) == ("SUCCESS", "")
    server.stop()
    assert "Started HTTPService" not in server.log
    assert "Started Metrics" not in server.log
    assert "0 to 65535" in run("tritonserver", "--grpc-port=-1").stderr


def test_trtserver_needs_configs(serve):
    assert "config.pbtxt" in serve.failing(models.add_sub(config=None), program="trtserver").log


def test_the_old_flags_are_trtservers_alone():
    assert "Default: inference:0" in run("trtserver", "--help").stdout
    today = run("tritonserver", "--help").stdout
    assert "--allow-vertex-ai" in today
    assert "1.12" not in today
    assert "unrecognized option" in run("tritonserver", "--api-version=1").stderr
