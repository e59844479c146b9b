"""What a Python model raises, at each stage of its life, and what it wrongly returns."""

import sys

import pytest

from harness import pymodels
from harness.live import Live
from harness.puppet import ASYNC, Puppet

RAISED = "ValueError: told to fail"
UNNEEDED = {
    "shm-default-byte-size": 1 << 20,
    "shm-growth-byte-size": 1 << 40,
    "shm-region-prefix-name": "mine",
    "shm_message_queue_size": 1000,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exceptions")


@pytest.fixture(scope="module")
def live(serve_module, folder):
    flags = [f"--backend-config=python,{key}={value}" for key, value in UNNEEDED.items()]
    return Live.start(serve_module, folder, flags=flags)


def placed(live, puppet):
    puppet.server = live.server
    live.put(puppet.model)
    return puppet


@pytest.fixture(scope="module")
def plain(live, folder):
    puppet = placed(live, Puppet(folder, "plain"))
    live.load("plain")
    return puppet


@pytest.fixture(scope="module")
def awaited(live, folder):
    puppet = placed(live, Puppet(folder, "awaited", ASYNC))
    live.load("awaited")
    return puppet


def failure(puppet, expression):
    """The error of a request, which is also logged and counted, and which the worker survives."""
    pid = puppet.value("os.getpid()")
    counts, logged = puppet.counts, len(puppet.server.log)
    reply = puppet.ask(expression)
    assert reply.status == 500
    assert list(puppet.counts - counts) == [0, 1]
    assert reply.error.startswith(f"Failed to process the request(s) for model '{puppet.name}_0")
    for line in reply.error.splitlines():
        assert line.replace("\\", "\\\\") in puppet.server.log[logged:]
    assert puppet.value("os.getpid()") == pid
    return reply.error


@pytest.mark.parametrize("kind", ["plain", "awaited"])
def test_an_exception_in_execute(kind, request):
    puppet = request.getfixturevalue(kind)
    error = failure(puppet, "fail()")
    assert RAISED in error
    assert f"{puppet.place()}: fail" in error
    assert "whelk_worker" not in error
    assert "asyncio" not in error


@pytest.mark.parametrize("kind", ["plain", "awaited"])
def test_sys_exit_in_execute_is_an_exception(kind, request):
    puppet = request.getfixturevalue(kind)
    error = failure(puppet, "sys.exit(3)")
    assert "SystemExit: 3" in error
    assert puppet.place("return eval(given") in error


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("answer(OUT=[1])", "Expected a list in the execute return, found type '<class"),
        ("(answer(OUT=[1]),)", "Expected a list in the execute return, found type '<class 'tuple"),
        ("[]", "InferenceRequest(s) size is:1, and InferenceResponse(s) size is:0"),
        ("[answer()] * 2", "InferenceRequest(s) size is:1, and InferenceResponse(s) size is:2"),
        ("[tensors(OUT=[1])]", "Expected an 'InferenceResponse' object in the execute function"),
        ("request.set_release_flags(2) or [answer()]", "Expected a None object in the execute"),
        ("__import__('absent')", f"No module named 'absent' (in the interpreter {sys.prefix}/"),
        ("exec('raise OSError(chr(0xDC80) + chr(233))')", "OSError: \\udc80é"),
    ],
)
def test_a_wrong_return(plain, expression, reason):
    assert reason in failure(plain, expression)


@pytest.mark.parametrize(
    ("expression", "status", "reason"),
    [
        ("None", 500, "execute() returned None for it"),
        ("[None]", 500, "execute() returned None for it"),
        ("request.set_release_flags(2) or [None]", 400, "not configured to handle"),
        (
            "[pb_utils.InferenceResponse(error=pb_utils.TritonError("
            "'no such', pb_utils.TritonError.NOT_FOUND))]",
            404,
            "no such",
        ),
    ],
)
def test_a_request_without_outputs_fails(plain, expression, status, reason):
    counts = plain.counts
    reply = plain.ask(expression)
    assert reason in reply.error
    assert reply.status == status
    assert list(plain.counts - counts) == [0, 1]


@pytest.mark.parametrize(
    ("expression", "reason"),
    [("fail()", RAISED), ("False", "returned False"), ("1", "must return a boolean")],
)
def test_is_ready_that_disagrees(plain, expression, reason):
    logged = len(plain.server.log)
    plain.at("is_ready", expression)
    assert [plain.is_ready, plain.is_ready] == [False, False]
    plain.at("is_ready", None)
    assert plain.is_ready
    log = plain.server.log[logged:]
    assert log.count(reason) == 1
    assert (plain.place() in log) == (reason == RAISED)


@pytest.mark.slow
def test_the_next_probe_takes_the_answer_of_a_slow_is_ready(plain):
    plain.at("is_ready", "hold('slow') == 0")
    assert not plain.is_ready
    assert "Timed out waiting for user-defined is_ready()" in plain.server.log
    plain.at("is_ready", None)
    probe = plain.server.connect()
    probe.send("GET", "/v2/models/plain/ready")
    plain.release("slow")
    assert probe.receive().status == 200


def test_is_ready_is_answered_during_execute(plain):
    held = plain.begin("hold('busy')")
    plain.reached("busy")
    assert plain.is_ready
    plain.release("busy")
    assert held.receive().status == 200


@pytest.mark.parametrize("stage", ["import", "auto_complete_config", "initialize"])
def test_an_exception_in_a_load(live, tmp_path, stage):
    puppet = placed(live, Puppet(tmp_path, f"at_{stage}"))
    puppet.at(stage, "fail()")
    error = live.try_load(puppet.name).error
    for text in (error, live.server.log, live.states(puppet.name)["1"]):
        assert RAISED in text
        assert puppet.place() in text
    assert not puppet.is_ready


@pytest.mark.parametrize(
    ("source", "reasons"),
    [
        ("\nimport absent", ["'absent'", f"interpreter {sys.prefix}/", "/1/model.py(2)"]),
        ("\n\ndef f(:", ["SyntaxError", "/1/model.py(3)"]),
        ("class Model: pass", ["/1/model.py' has no class named TritonPythonModel"]),
        ("import sys\nsys.exit('no key')", ["SystemExit: no key", "/1/model.py(2)"]),
    ],
)
def test_a_file_that_cannot_be_imported(live, source, reasons):
    model = pymodels.model("unfit")
    model.files["1/model.py"] = source
    live.put(model)
    error = live.try_load("unfit").error
    assert [reason for reason in reasons if reason not in error] == [], error


def test_a_missing_execute_and_an_exception_in_finalize(live, tmp_path):
    puppet = placed(live, Puppet(tmp_path, "idle", execute=""))
    live.load("idle")
    assert "/1/model.py does not implement `execute` method" in puppet.ask("1").error
    puppet.at("finalize", "fail()")
    live.unload("idle")
    live.wait_for_states("idle", {"1": "unloaded"})
    assert f"'idle_0' failed to finalize: {RAISED}" in live.server.log
    assert puppet.place() in live.server.log


def test_settings_for_tritons_shared_memory_are_explained(plain):
    for key in UNNEEDED:
        assert f"'{key}' has no effect: workers share anonymous memory" in plain.server.log
