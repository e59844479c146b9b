"""How both protocols carry loads, unloads and settings. A gated warm-up holds a load."""

import base64
import json
import re
import signal
import socket

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from harness import models, rpc, wire
from harness.waiting import wait_until

Code = grpc.StatusCode
EXPLICIT = ["--model-control-mode=explicit", "--load-model=add_sub"]
WARM_UP = """model_warmup { name: "held" batch_size: 1
    inputs { key: "INPUT0" value { data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""
CHAIN = """
platform: "ensemble"
input { name: "IN" data_type: TYPE_FP32 dims: -1 }
output { name: "OUT" data_type: TYPE_FP32 dims: -1 }
ensemble_scheduling { step { model_name: "identity_fp32" model_version: -1
  input_map { key: "INPUT0" value: "IN" } output_map { key: "OUTPUT0" value: "OUT" } } }
"""
LOG_DEFAULTS = {
    "log_info": True,
    "log_warning": True,
    "log_error": True,
    "log_verbose_level": 0,
    "log_format": "default",
}


@pytest.fixture(scope="module")
def server(serve_module):
    chain = models.Model("chain", CHAIN, {"1/.keep": b""})
    flags = [*EXPLICIT, "--http-max-input-size=100000", "--allow-model-upload=true"]
    return serve_module(models.add_sub(), models.identity(), chain, flags=flags)


@pytest.fixture(params=["http", "grpc"])
def client(request, server):
    return getattr(server, request.param)


def is_ready(server, model):
    return server.get(f"/v2/models/{model}/ready").status == 200


# Arguments


def test_a_config_and_files_are_uploaded(server, client):
    name = f"uploaded to {type(client).__module__.split('.')[1]}"
    labels = "\n".join(["a\u00ff?>"] * 3 + ["last"]).encode()
    config = {
        "backend": "onnxruntime",
        "output": [
            {
                "name": "OUTPUT0",
                "data_type": "TYPE_FP32",
                "dims": [-1],
                "label_filename": "labels.txt",
            }
        ],
    }
    files = {"file:1/model.onnx": models.identity(max_batch_size=4).onnx}
    client.load_model(name, config=json.dumps(config), files=files | {"file:labels.txt": labels})
    body = wire.inputs(INPUT0=np.arange(4, dtype=np.float32)[None])
    body["outputs"] = [{"name": "OUTPUT0", "parameters": {"classification": 2}}]
    reply = server.infer(name.replace(" ", "%20"), body)
    assert reply.outputs() == {"OUTPUT0": ["3.000000:3:last", "2.000000:2:a\u00ff?>"]}


def test_base64_may_come_in_lines(server):
    lines = base64.encodebytes(models.add_sub().onnx).decode()
    parameters = {"config": '{"backend": "onnxruntime"}', "file:1/model.onnx": lines}
    reply = server.post("/v2/repository/models/lines/load", {"parameters": parameters})
    assert (reply.status, reply.body) == (200, b"")
    assert server.infer("lines", wire.add_sub_request()).status == 200


@pytest.mark.parametrize("dependents", [False, True])
def test_unload_dependents(server, client, dependents):
    client.load_model("chain")
    client.unload_model("chain", unload_dependents=dependents)
    assert not is_ready(server, "chain")
    assert is_ready(server, "identity_fp32") != dependents
    client.unload_model("identity_fp32")


@pytest.mark.parametrize(
    ("action", "body", "words"),
    [
        ("load", "{", "failed to parse the request JSON"),
        ("load", [], "expected an object"),
        ("load", {"parameters": []}, "Unable to parse 'parameters'"),
        ("load", {"config": "{}"}, "'config' belongs inside \"parameters\""),
        ("load", {"parameters": {"config": {}}}, "a string that holds the config's JSON"),
        ("load", {"parameters": {"config": "{}\0x"}}, "NUL"),
        ("load", {"parameters": {"confg": "{}"}}, "unrecognized load parameter 'confg'"),
        ("load", {"parameters": {"file:1/m": "not*base64"}}, "'file:1/m': expected base64"),
        ("load", {"parameters": {"file:1/m\0x": ""}}, "NUL"),
        ("load", {"parameters": {f"file:{i}": "" for i in range(4097)}}, "at most 4096 files"),
        ("load", {"parameters": {"file:1/m": "A" * 100_000}}, "--http-max-input-size"),
        ("unload", {"parameters": {"unload_dependents": "yes"}}, "expected true or false"),
        ("unload", {"parameters": {"unload_dependants": True}}, "takes 'unload_dependents'"),
        ("unload", {"unload_dependents": True}, "belongs inside"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_body_changes_nothing(server, action, body, words):
    reply = server.post(f"/v2/repository/models/add_sub/{action}", body)
    assert reply.status == 400
    assert words in reply.error
    assert is_ready(server, "add_sub")


def test_a_name_is_not_cut_at_a_nul(server):
    assert "NUL" in server.post("/v2/repository/models/add_sub%00x/unload").error
    message = service_pb2.RepositoryModelUnloadRequest(model_name="add_sub\0x")
    assert "NUL" in rpc.failure(server.stub.RepositoryModelUnload, message)[1]
    assert is_ready(server, "add_sub")


def test_the_status_route(server):
    status = server.get("/whelk/v1/status").json()
    assert status["control_mode"] == "explicit"
    assert {"name": "add_sub", "state": "READY"}.items() <= status["models"][0].items()


def test_cuda_shared_memory_has_no_regions(server, client):
    with pytest.raises(InferenceServerException, match="'mine', GPUs not supported"):
        client.register_cuda_shared_memory("mine", base64.b64encode(bytes(64)), 0, 64)
    with pytest.raises(InferenceServerException, match=r"Unable to find cuda .* 'mine'"):
        client.get_cuda_shared_memory_status("mine")
    client.unregister_cuda_shared_memory("mine")
    assert server.get("/v2/cudasharedmemory/status").json() == []


# The log's settings


def test_log_settings_act_at_once(server, client):
    changes = {"log_format": "ISO8601", "log_verbose_level": 1, "log_warning": False}
    client.update_log_settings(changes)
    assert server.http.get_log_settings() == {"log_file": ""} | LOG_DEFAULTS | changes
    over_grpc = server.grpc.get_log_settings().settings
    assert over_grpc["log_format"].string_param == "ISO8601"
    assert over_grpc["log_verbose_level"].uint32_param == 1
    assert over_grpc["log_warning"].WhichOneof("parameter_choice") == "bool_param"

    before = len(server.log)
    client.load_model("identity_fp32")
    assert re.search(r"^\d{4}-\d\d-\d\dT.* I .*identity_fp32", server.log[before:], re.MULTILINE)
    client.update_log_settings(LOG_DEFAULTS)
    client.unload_model("identity_fp32")


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        ({"log_file": "other.log"}, 501, "can not be updated"),
        ({"log_info": 0}, 400, "expect boolean for 'log_info'"),
        ({"log_verbose_level": "1"}, 400, "an integer from 0"),
        ({"log_verbose_level": 2**31}, 400, "an integer from 0"),
        ({"log_verbose_level": -1}, 400, "found -1"),
        ({"log_format": "iso"}, 400, "expected default, ISO8601 or json"),
        ({"log_warnings": False}, 400, "did you mean 'log_warning'?"),
        ({"level": 1}, 400, "choose from log_info, log_warning"),
    ],
)
def test_one_wrong_log_setting_stops_them_all(server, change, status, words):
    reply = server.post("/v2/logging", {"log_error": False} | change)
    assert reply.status == status
    assert words in reply.error
    assert server.http.get_log_settings() == {"log_file": ""} | LOG_DEFAULTS


# Loads in progress


@pytest.fixture
def slow(serve, gate):
    """A server with one event loop, and a model "slow" whose load waits at the gate."""
    flags = [*EXPLICIT, "--http-thread-count=1"]
    return serve(models.add_sub(), models.identity(), gate.model("slow", WARM_UP), flags=flags)


def load_over_http(server, action="load"):
    connection = server.connect()
    connection.send("POST", f"/v2/repository/models/slow/{action}")
    return connection


def load_over_grpc(server):
    message = service_pb2.RepositoryModelLoadRequest(model_name="slow")
    return server.stub.RepositoryModelLoad.future(message)


def test_a_load_delays_nothing_else(slow, gate):
    first = load_over_http(slow)
    warm_up = gate.next()
    repeats = [load_over_grpc(slow) for _ in range(100)]

    slow.grpc.load_model("identity_fp32")
    slow.http.unload_model("identity_fp32")
    assert slow.infer("add_sub", wire.add_sub_request()).status == 200
    states = {entry["name"]: entry.get("state") for entry in slow.http.get_model_repository_index()}
    assert states["slow"] == "LOADING"
    assert slow.get("/whelk/v1/status").status == slow.get("/v2/logging").status == 200
    assert not any(call.done() for call in repeats)

    warm_up.answer()
    assert first.receive().status == 200
    assert {call.code() for call in repeats} == {Code.OK}


def test_a_load_outlives_its_callers(slow, gate):
    call = load_over_grpc(slow)
    warm_up = gate.next()
    assert call.cancel()
    load_over_http(slow).close()
    assert slow.grpc.is_server_live()
    warm_up.answer()
    wait_until(lambda: is_ready(slow, "slow"), "the load to end")


@pytest.mark.parametrize("caller", ["waits", "has gone"])
def test_a_shutdown_waits_for_a_load_and_begins_no_other(slow, gate, caller):
    first = load_over_http(slow)
    warm_up = gate.next()
    second = load_over_http(slow, "unload")
    if caller == "has gone":
        first.close()
        second.close()
    assert slow.get("/v2/health/live").status == 200  # the one loop has now seen all of that

    slow.process.send_signal(signal.SIGTERM)
    slow.wait_for_log("Signal received")
    if caller == "waits":
        assert "takes no new load" in slow.post("/v2/repository/models/add_sub/load").error
    warm_up.answer()
    if caller == "waits":
        assert first.receive().status == 200
        assert "takes no new unload" in second.receive().error
    assert slow.wait().status == 0


@pytest.mark.parametrize("path", ["/v2/repository/index", "/v2/logging"])
def test_a_caller_who_has_finished_sending_is_answered(server, path):
    """As netcat does. Corked, the request and the end of the input arrive together."""
    with server.connect() as connection:
        connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        connection.send("POST", path)
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.receive().status == 200
        assert connection.socket.recv(1) == b""


def test_the_delay_hook_holds_grpc_replies_other_than_inference(serve):
    variables = {"TRITONSERVER_SERVER_DELAY_GRPC_RESPONSE_SEC": 1}
    server = serve(models.add_sub(), variables=variables)
    names = ("ServerLive", "RepositoryIndex")
    calls = [(getattr(server.stub, it), getattr(service_pb2, f"{it}Request")()) for it in names]
    patient = [method.future(message) for method, message in calls]
    hasty = [method.future(message, timeout=0.5) for method, message in calls]
    assert {call.code() for call in hasty} == {Code.DEADLINE_EXCEEDED}
    assert patient[0].result().live
    assert [model.name for model in patient[1].result().models] == ["add_sub"]
