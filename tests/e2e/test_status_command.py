"""whelk status, against whelk, real Triton, and servers that are neither."""

import json
import re

import pytest

from harness import canned, models
from harness.server import run

STATUS = "/whelk/v1/status"


def status(url, *flags):
    return run("whelk", "status", url, *flags)


def rows(result):
    """The table's cells, by the first of each row."""
    table = result.stdout.split("\n\n")[1].splitlines()
    return {cells[0]: cells[1:] for cells in (re.split(r"  +", line) for line in table)}


def test_it_shows_engines_devices_and_errors(serve):
    server = serve(
        models.add_sub(config="instance_group { kind: KIND_GPU count: 3 }"),
        models.add_sub("broken", config='input { name: "extra" data_type: TYPE_FP32 dims: 1 }'),
        flags=["--exit-on-error=false"],
    )
    result = status(server.http_url)
    assert (result.returncode, result.stderr) == (2, "")
    assert re.match(r"whelk [\d.]+ is not ready \(model control: none\)\n", result.stdout)
    version, state, backend, engine, instances, _, memory = rows(result)["add_sub"]
    assert re.fullmatch(r"\d+\.\d MiB", memory)
    assert (version, state, backend) == ("1", "READY", "onnxruntime")
    assert re.fullmatch(r"ONNX Runtime 1\.[\d.]+", engine)
    assert instances == "3 on CPU (asked for a GPU)"
    assert rows(result)["broken"] == ["1", "UNAVAILABLE"]
    assert re.search(r"'broken' version 1 failed to load:\n    .*input 'extra'", result.stdout)
    assert json.loads(status(server.http_url, "--json").stdout) == server.get(STATUS).json()

    assert "not its metrics port" in status(f"127.0.0.1:{server.metrics_port}").stderr
    assert "gRPC port" in status(server.grpc_url).stderr


def test_a_failed_reload_and_a_restricted_api(serve):
    flags = ["--model-control-mode=explicit", "--load-model=add_sub"]
    flags.append("--http-restricted-api=model-repository:key=open sesame")
    server = serve(models.add_sub(), models.add_sub("idle"), flags=flags)
    refused = status(server.http_url)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "-H NAME:VALUE" in refused.stderr

    body = {"parameters": {"config": json.dumps({"backend": "absent"})}}
    reply = server.post("/v2/repository/models/add_sub/load", body, {"key": "open sesame"})
    assert reply.status != 200
    result = run("whelk", "status", "-u", server.http_url, "-H", "key: open sesame")
    assert result.returncode == 0
    assert rows(result)["idle"] == ["not loaded"]
    assert "'add_sub' version 1 still serves, but its latest load failed:" in result.stdout


def test_an_unloaded_model_is_no_trouble(serve):
    server = serve(models.add_sub(), flags=["--model-control-mode=explicit", "--load-model=*"])
    assert server.post("/v2/repository/models/add_sub/unload").status == 200
    server.wait_for_log("successfully unloaded")
    result = status(server.http_url)
    assert (result.returncode, rows(result)["add_sub"]) == (0, ["1", "unloaded"])
    assert "not ready" not in result.stdout


def test_triton_gives_its_index(serve):
    triton = serve(models.add_sub(), program="triton")
    result = status(triton.http_url)
    assert result.returncode == 0
    assert "this is its repository index" in result.stderr
    assert re.match(r"triton [\d.]+ is ready\n", result.stdout)
    assert rows(result) == {"MODEL": ["VERSION", "STATE"], "add_sub": ["1", "READY"]}
    described = json.loads(status(triton.http_url, "--json").stdout)
    assert described["source"] == "index"
    assert described["models"] == triton.post("/v2/repository/index").json()


def test_a_servers_text_stays_text():
    text = "\x1b]0;x\x07\r\0\x7f\x9b\u202e"
    keys = ("name", "namespace", "version", "state", "backend", "engine")
    model = dict.fromkeys(keys, text + "\nforged") | {"load_error": text + "\nforged"}
    odd = [7, {"name": [], "instances": [None, {"count": "2", "device": text}]}]
    sent = {"whelk_version": text, "control_mode": text, "ready": True, "models": [model, *odd]}
    with canned.replies({STATUS: sent}) as url:
        table, described = status(url), status(url, "--json")
    with canned.replies({STATUS: (500, {"error": "\x1b[2J\nforged"}, {})}) as url:
        failed = status(url)
    assert (table.returncode, json.loads(described.stdout), failed.returncode) == (0, sent, 1)
    for line in (table.stdout + described.stdout + failed.stderr).split("\n"):
        assert line.isprintable()
        assert not line.startswith("forged")


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ({}, "no index: /v2/repository/index: the server answered with HTTP status 404"),
        ({STATUS: b"<html>"}, "not a list of models"),
        ({"/v2/repository/index": {}}, "not a list of models"),
    ],
)
def test_other_servers_are_told_apart(replies, message):
    with canned.replies(replies) as url:
        result = status(url)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_mistakes():
    with canned.refusal() as url:
        for flags, message in [
            ([], "refused"),
            (["-u", url], "give one server's address"),
            (["-Hkey"], "expected NAME:VALUE"),
            (["--jsno"], "did you mean '--json'"),
        ]:
            result = status(url, *flags)
            assert (result.returncode, message in result.stderr) == (1, True), result.stderr
        assert status(url, "--help").stdout.startswith("Usage: whelk status")
