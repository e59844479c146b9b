"""The log of a running server, and the API that changes it."""

import json
import re

import pytest
from tritonclient.utils import InferenceServerException

from harness import clients, models

LOGGING = "/v2/logging"
PREAMBLES = {
    "default": r"[IWE]\d{4} \d\d:\d\d:\d\d\.\d{6} \d+ [\w.]+:\d+\] ",
    "ISO8601": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ [IWE] \d+ [\w.]+:\d+\] ",
}
INITIAL = {
    "log_info": True,
    "log_warning": True,
    "log_error": True,
    "log_verbose_level": 0,
    "log_format": "default",
}


@pytest.fixture(scope="module")
def shared(serve_module):
    return serve_module(models.copier(), flags=["--model-control-mode=explicit"])


@pytest.fixture
def server(shared):
    yield shared
    assert shared.post(LOGGING, INITIAL).json() == INITIAL | {"log_file": ""}


def logged(server, action):
    """What the log gains during an action."""
    server.wait_until_idle()  # an unload is logged after its reply
    before = len(server.log)
    action()
    return server.log[before:]


def messages(text, log_format="default"):
    """The messages of a log in which each line is an entry, or is indented below one."""
    found = []
    for line in text.splitlines():
        if not line.startswith("  "):
            preamble = re.match(PREAMBLES[log_format], line)
            assert preamble, line
            found.append(json.loads(line[preamble.end() :]))
    return found


@pytest.mark.parametrize("kind", ["http", "grpc"])
def test_settings_act_at_once(server, kind):
    def change(**settings):
        client.call("update_log_settings", settings)
        assert settings.items() <= server.get(LOGGING).json().items()

    def load():
        client.call("load_model", "copier")

    def ask():
        client.call("is_server_live")

    with clients.connect(server, kind) as client:
        assert not logged(server, ask)
        change(log_verbose_level=1, log_format="ISO8601")
        (message,) = messages(logged(server, ask), "ISO8601")
        assert re.fullmatch("HTTP request: GET /v2/health/live|gRPC request: .*ServerLive", message)

        change(log_verbose_level=0, log_format="default")
        client.call("unload_model", "copier")
        assert any("copier" in message for message in messages(logged(server, load)))
        change(log_info=False)
        client.call("unload_model", "copier")
        assert not logged(server, load)

        with pytest.raises(InferenceServerException, match="log file location can not be updated"):
            change(log_file="elsewhere")


@pytest.mark.parametrize(
    "change",
    [
        {"log_info": "false"},
        {"log_error": 0},
        {"log_verbose_level": -1},
        {"log_verbose_level": "1"},
        {"log_format": "xml"},
        {"log_file": "elsewhere"},
    ],
    ids=str,
)
def test_a_bad_change_is_refused_whole(server, change):
    assert server.post(LOGGING, {"log_warning": False} | change).status >= 400
    assert server.get(LOGGING).json() == INITIAL | {"log_file": ""}


@pytest.mark.parametrize("log_format", PREAMBLES)
def test_a_callers_text_cannot_pass_for_an_entry(server, log_format):
    stamps = ("E0101 00:00:00.000000", "2030-01-01T00:00:00Z E")
    forged = "".join(f'\r\n{stamp} 1 a.c:1] "forged"\n\x1b[2J' for stamp in stamps)

    def provoke():
        server.infer("copier", {"id": forged, "inputs": [{"name": forged}]})
        for config in ({"name": forged}, {"backend": forged}, {forged: 1}):
            load = {"parameters": {"config": json.dumps(config)}}
            assert server.post("/v2/repository/models/copier/load", load).status != 200
        with pytest.raises(InferenceServerException):
            server.grpc.load_model(forged)

    assert server.post(LOGGING, {"log_verbose_level": 1, "log_format": log_format}).status == 200
    text = logged(server, provoke)
    assert "forged" in text
    assert "\x1b" not in text
    assert "forged" not in messages(text, log_format)


def entries(text):
    found = [json.loads(line) for line in text.splitlines()]
    for entry in found:
        assert list(entry) == ["time", "level", "source", "message"]
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", entry["time"])
        assert re.fullmatch(r"[\w.]+:\d+", entry["source"])
    return found


def test_json_can_be_chosen_while_serving(server):
    change = {"log_verbose_level": 1, "log_format": "json"}
    assert change.items() <= server.post(LOGGING, change).json().items()
    (entry,) = entries(logged(server, lambda: server.get('/a"b')))
    assert (entry["level"], entry["message"]) == ("debug", 'HTTP request: GET /a"b')


@pytest.mark.parametrize("more", [[], ["--log-error=false"]], ids=str)
def test_every_line_of_a_failed_start_is_json(serve, more):
    broken = models.Model("broken", 'backend: "identity"\nmax_batch_sise: 1', {"1/.keep": b""})
    ended = serve.failing(
        models.copier(),
        broken,
        flags=["--log-format=json", "--exit-on-error=true", *more],
        variables={"TRITON_SERVER_ESCAPE_LOG_MESSAGES": 0},
    )
    found = entries(ended.log)
    assert found[-1]["level"] == "error"
    assert "failed to load all models" in found[-1]["message"]
    assert any("\n" in entry["message"] and "copier" in entry["message"] for entry in found)


@pytest.mark.parametrize("flags", [["--log-format=json"], ["--log-format", "JSON"]], ids=str)
def test_a_mistake_before_the_flag_is_json_too(serve, flags):
    (entry,) = entries(serve.failing(flags=["--http-port=many", *flags]).log)
    assert "--http-port" in entry["message"]


def test_the_answers_are_tritons(server, serve):
    triton = serve(models.copier(), program="triton")
    for change in ({}, {"log_info": False, "log_verbose_level": 3}, {"log_format": "ISO8601"}):
        ours, theirs = server.post(LOGGING, change), triton.post(LOGGING, change)
        assert (ours.status, ours.body) == (theirs.status, theirs.body)
    assert server.grpc.get_log_settings() == triton.grpc.get_log_settings()
