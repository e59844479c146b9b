"""whelk.Server, and the package's layout as pip leaves it. test_release.py runs pip itself."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tritonclient.grpc

import whelk
from harness import environment, models, pymodels, wire
from harness.server import check_sanitizers
from harness.waiting import wait_until
from scripts.process import descendants

LAUNCHER = environment.BUILD / "src" / "launcher" / "launcher"


def helper(*arguments, **options):
    defaults = {"program": environment.program("whelk"), "env": environment.variables()}
    return whelk.Server(*arguments, **defaults | options)


def port(url):
    return int(url.rpartition(":")[2])


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def repository(tmp_path):
    return models.repository(tmp_path / "models", models.copier())


def test_two_servers_answer_on_ports_of_their_own_and_are_gone_afterwards(tmp_path, repository):
    file = tmp_path / "sums.onnx"
    file.write_bytes(models.add_sub().onnx)
    with helper(file) as first, helper(repository, flags=["--id=second"]) as second:
        pids = [first.pid, second.pid]
        reply = wire.request(
            port(first.http_url), "POST", "/v2/models/sums/infer", wire.add_sub_request()
        )
        assert reply.outputs()["OUTPUT0"] == list(range(1, 17))
        with tritonclient.grpc.InferenceServerClient(second.grpc_url) as client:
            assert client.get_server_metadata().name == "second"
        assert b"sums" in wire.request(port(first.metrics_url), "GET", "/metrics").body
    assert not [pid for pid in pids if os.path.exists(f"/proc/{pid}")]
    assert "Signal received" in first.log
    with pytest.raises(whelk.ServerError, match="not running"):
        _ = first.http_url
    first.stop()


def test_a_failure_to_start_has_the_servers_own_words(tmp_path, repository):
    broken = tmp_path / "broken.onnx"
    broken.write_text("not a model")
    before = set(descendants(os.getpid()))
    for server, words in [
        (helper(broken), "did not start: .*broken"),
        (helper(repository, flags=["--http-port=70000"]), "did not start: --http-port: expected"),
        (helper(repository, program=tmp_path / "absent"), "absent: No such file"),
    ]:
        with pytest.raises(whelk.ServerError, match=words) as raised:
            server.start()
        check_sanitizers(raised.value.log)
        assert server.pid is None
    assert set(descendants(os.getpid())) <= before


def test_a_start_that_takes_too_long_is_ended(tmp_path):
    silent = tmp_path / "silent"
    silent.write_text("#!/bin/sh\nexec sleep 600\n")
    silent.chmod(0o755)
    before = set(descendants(os.getpid()))
    with pytest.raises(whelk.ServerError, match="start_timeout_s"):
        helper(program=silent, start_timeout_s=0.01).start()
    assert set(descendants(os.getpid())) <= before


@pytest.mark.parametrize("flag", ["--log-file=x", "--log-i=0", "--allow-grpc"])
def test_flags_that_would_hide_a_port_are_refused(flag):
    with pytest.raises(ValueError, match="cannot be changed"):
        whelk.Server(flags=[flag])


def test_a_crash_is_reported_but_hides_no_other_exception(repository):
    with pytest.raises(whelk.ServerError, match="status -9"), helper(repository) as server:
        os.kill(server.pid, signal.SIGKILL)
    with pytest.raises(KeyError), helper(repository) as server:
        os.kill(server.pid, signal.SIGKILL)
        raise KeyError


def test_a_server_outlives_the_thread_that_started_it(repository):
    server = helper(repository)
    thread = threading.Thread(target=server.start)
    thread.start()
    thread.join()
    try:
        wait_until(lambda: not os.path.exists(f"/proc/self/task/{thread.native_id}"), "its end")
        assert wire.request(port(server.http_url), "GET", "/v2/health/ready").status == 200
    finally:
        server.stop()


def test_a_killed_interpreter_takes_the_server_and_its_workers_along(tmp_path):
    repository = models.repository(tmp_path / "models", pymodels.model("echo"))
    code = "import sys, whelk; print(whelk.Server(sys.argv[1]).start().pid, flush=True); input()"
    variables = environment.variables() | {"PYTHONPATH": str(whelk.PREFIX.parent)}
    variables["PATH"] = f"{environment.BUILD / 'bin'}:{variables['PATH']}"
    command = [sys.executable, "-c", code, repository]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, **pipes) as owner:
        pid = int(owner.stdout.readline())
        family = [pid, *descendants(pid)]
        owner.kill()
    assert len(family) > 1
    wait_until(lambda: all(map(is_gone, family)), "the server and its worker to end")


@pytest.mark.parametrize("packages", ["lib/python3.11/site-packages", "."])
def test_the_launcher_runs_the_package_under_each_name(tmp_path, packages):
    prefix = tmp_path / "an [env]"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(LAUNCHER, prefix / "bin" / "tritonserver")
    (tmp_path / "tritonserver").symlink_to(prefix / "bin" / "tritonserver")  # as pipx does
    command = [tmp_path / "tritonserver", "--help"]
    alone = subprocess.run(command, capture_output=True, text=True, check=False)
    assert alone.returncode == 127
    assert f"whelk-server is not under '{prefix}/'" in alone.stderr

    (prefix / packages / "whelk" / "bin").mkdir(parents=True)
    (prefix / packages / "whelk" / "bin" / "whelk").symlink_to(environment.program("whelk"))
    assert subprocess.check_output(command, text=True).startswith("Usage: tritonserver")


def test_python_models_run_where_pip_installed_whelk_whatever_is_active(tmp_path, serve):
    prefix = tmp_path / "env"
    backend = prefix / "lib/python3.99/site-packages/whelk/backends/python"
    without_numpy = shutil.ignore_patterns("own-python")
    shutil.copytree(environment.BUILD / "backends" / "python", backend, ignore=without_numpy)
    (backend.parent.parent / "lib").symlink_to(environment.BUILD / "lib")
    interpreter = prefix / "bin" / "python3.99"
    interpreter.parent.mkdir()
    interpreter.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    interpreter.chmod(0o755)
    server = serve(pymodels.model("echo"), flags=[f"--backend-directory={backend.parent}"])
    assert f"runs in {interpreter} (where pip installed whelk)" in server.log
