"""The program: its commands and flags, how it starts, and how it stops."""

import os
import re
import resource
import shutil
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from harness import models, tensorflow, wire
from harness.server import run
from harness.waiting import wait_until

TRITON_FLAGS = """
allow-client-shm allow-cpu-metrics allow-gpu-metrics allow-grpc allow-http allow-metrics
allow-sagemaker allow-vertex-ai backend-config backend-directory buffer-manager-thread-count
cache-config cache-directory cuda-memory-pool-byte-size cuda-virtual-address-size
disable-auto-complete-config enable-peer-access exit-on-error exit-timeout-secs grpc-address
grpc-header-forward-pattern grpc-http2-max-ping-strikes grpc-http2-max-pings-without-data
grpc-http2-min-recv-ping-interval-without-data grpc-infer-allocation-pool-size
grpc-infer-response-compression-level grpc-infer-thread-count grpc-keepalive-permit-without-calls
grpc-keepalive-time grpc-keepalive-timeout grpc-max-connection-age grpc-max-connection-age-grace
grpc-max-response-pool-size grpc-port grpc-restricted-protocol grpc-root-cert grpc-server-cert
grpc-server-key grpc-use-ssl grpc-use-ssl-mutual help host-policy http-address
http-header-forward-pattern http-max-input-size http-port http-restricted-api http-thread-count id
load-model log-error log-file log-format log-info log-verbose log-warning metrics-address
metrics-config metrics-interval-ms metrics-port min-supported-compute-capability model-config-name
model-control-mode model-load-gpu-limit model-load-retry-count model-load-thread-count
model-namespacing model-repository model-store pinned-memory-pool-byte-size rate-limit
rate-limit-resource repoagent-directory repository-poll-secs response-cache-byte-size
reuse-grpc-port reuse-http-port sagemaker-port sagemaker-safe-port-range sagemaker-thread-count
strict-model-config strict-readiness trace-config trace-count trace-file trace-level
trace-log-frequency trace-rate vertex-ai-default-model vertex-ai-port vertex-ai-thread-count
"""


def help_sections():
    """The flags that --help lists, under each heading."""
    sections = re.split(r"\n(\S.*):\n", run("tritonserver", "--help").stdout)
    return {
        heading: dict(re.findall(r"^  --([a-z0-9-]+)=?(.*)", text, re.MULTILINE))
        for heading, text in zip(sections[1::2], sections[2::2], strict=True)
    }


def is_ready(connection):
    return connection.request("GET", "/v2/health/ready").status == 200


def threads(server, prefix):
    server.wait_until_idle()  # a thread that has loaded models may still be ending
    tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
    return [task for task in tasks if (task / "comm").read_text().startswith(prefix)]


# Commands


def test_version_and_help():
    version = run("whelk", "--version").stdout
    assert re.fullmatch(r"whelk \d+\.\d+\.\d+\n", version)
    assert run("tritonserver", "--version").stdout == version
    assert "serve" in run("whelk", "--help").stdout
    assert "--model-repository=DIR" in run("whelk", "serve", "-h").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["whelk"], "Usage: whelk COMMAND"),
        (["whelk", "sevre"], "did you mean 'serve'?"),
        (["whelk", "--model-store=m"], "did you mean 'whelk serve --model-store=m'?"),
        (["whelk", "serve"], "whelk serve model.onnx"),
        (["whelk", "serve", "absent.onnx"], "cannot serve 'absent.onnx': No such file"),
        (["tritonserver"], "--model-repository must be specified"),
        (["tritonserver", "."], "Unexpected argument: ."),
    ],
)
def test_a_wrong_command_gets_a_hint(arguments, message):
    result = run(*arguments)
    assert result.returncode == 1
    assert message in result.stderr


def test_serves_files_and_folders_together(serve, tmp_path):
    file = tmp_path / "lone.onnx"
    file.write_bytes(models.add_sub().onnx)
    server = serve(flags=[file, models.repository(tmp_path / "models", models.add_sub())])
    for name in ("lone", "add_sub"):
        assert server.infer(name, wire.add_sub_request()).outputs()["OUTPUT0"][:2] == [1, 2]


def test_serves_a_saved_models_folder(serve, tmp_path):
    exported = shutil.copytree(tensorflow.ADD_SUB, tmp_path / "exported")
    flags = [tensorflow.ADD_SUB, f"{exported}/variables/.."]
    server = serve(flags=flags, variables=tensorflow.variables())
    for name in ("add_sub", "exported"):
        tensorflow.check(server, name, tensorflow.answers()["add_sub"])


@pytest.mark.parametrize(
    ("command", "address"), [(["whelk", "serve"], "127.0.0.1"), (["tritonserver"], "0.0.0.0")]
)
def test_the_default_address_depends_on_the_name(command, address, tmp_path):
    # The error for a busy port shows the address, and nothing has to listen beyond loopback.
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        result = run(*command, f"--model-store={tmp_path}", f"--grpc-port={port}")
    assert f"cannot listen on {address}:{port}" in result.stderr


# Flags


def test_every_flag_of_triton_is_known():
    known = {flag for section in help_sections().values() for flag in section}
    assert len(set(TRITON_FLAGS.split())) == 91
    assert set(TRITON_FLAGS.split()) <= known


def test_the_manual_names_every_flag():
    docs = Path(__file__).parents[2] / "docs"
    manual = (docs / "serving.md").read_text() + (docs / "limits.md").read_text()
    flags = [flag for section in help_sections().values() for flag in section]
    assert [flag for flag in flags if f"`--{flag}`" not in manual] == []


def test_flags_take_each_of_their_forms(serve):
    server = serve(models.add_sub(), flags=["--id", "mine", "--log-form=iso8601"])
    assert server.get("/v2").json()["name"] == "mine"
    assert re.search(r"^\d{4}-\d\d-\d\dT.*Started HTTPService", server.log, re.MULTILINE)


def test_a_flag_without_effect_is_warned_about(serve):
    flags = help_sections()["Accepted with a warning"]
    values = {flag: "local,size=1" if flag == "cache-config" else "1" for flag in flags}
    server = serve(models.add_sub(), flags=[f"--{flag}={values[flag]}" for flag in flags])
    assert set(re.findall(r"--([a-z0-9-]+) has no effect", server.log)) == set(flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--http-prot=1"], "did you mean '--http-port'?"),
        (["--allow-g=true"], "ambiguous"),
        (["--http-port=70000"], "--http-port: expected 0 to 65535, got '70000'"),
        (["--exit-on-error=maybe"], "expected true or false, got 'maybe'"),
        (["--backend-config=onnxruntime"], "expected [BACKEND,]KEY=VALUE"),
        (["--host-policy=numa-node=0"], "expected NAME,KEY=VALUE"),
        (["--metrics-config=a,b=c"], "expected KEY=VALUE"),
        (["--rate-limit-resource=r:many"], "expected NAME:COUNT[:DEVICE]"),
        (["--http-header-forward-pattern=("], "--http-header-forward-pattern"),
        (["--load-model=add_sub"], "requires setting '--model-control-mode=explicit'"),
        (["--http-port=1", "--grpc-port=1"], "same address and port 127.0.0.1:1"),
        (["--grpc-use-ssl=true"], "needs --grpc-server-cert=FILE"),
        (["--grpc-use-ssl-mutual=false"], "needs --grpc-server-cert=FILE"),
        (["--cache-config=local,size=0"], "a number of bytes above 0"),
        (["--allow-sagemaker=true"], "no SageMaker"),
        (["--allow-vertex-ai=true"], "no Vertex AI"),
        (["--cache-config=redis,port=1"], "Redis"),
    ],
)
def test_a_bad_or_unsafe_flag_is_refused(serve, flags, message):
    assert message in serve.failing(models.add_sub(), flags=flags).last_line


def test_services_can_be_turned_off(serve):
    flags = ["--allow-grpc=false", "--allow-metrics=0", "--grpc-use-ssl=false"]
    server = serve(models.add_sub(), flags=flags, services=["http"])
    assert is_ready(server.connect())
    server.stop()
    assert re.findall(r"Started (.*) at", server.log) == ["HTTPService"]


def test_auto_complete_can_be_turned_off(serve):
    flags = ["--disable-auto-complete-config", "--strict-model-config=false"]
    assert "add_sub" in serve.failing(models.add_sub(config=None), flags=flags).last_line


def test_the_thread_count_sets_the_loops(serve):
    server = serve(models.add_sub(), flags=["--http-thread-count=1"])
    assert len(threads(server, "whelk-loop")) == 1
    server = serve(models.add_sub(), flags=["--http-thread-count=100000"])
    used = re.search(r"100000 threads were asked .* using (\d+)", server.log)[1]
    assert len(threads(server, "whelk-loop")) == int(used)


def test_the_descriptor_limit_is_raised(serve):
    server = serve(models.add_sub(), wrapper=["sh", "-c", 'ulimit -Sn 100 && exec "$@"', "sh"])
    soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    assert soft == hard


# Starting


@pytest.mark.parametrize("service", ["http", "grpc", "metrics"])
def test_a_busy_port_is_the_last_line_and_is_found_before_models_load(serve, service):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        ended = serve.failing(models.add_sub(), flags=[f"--{service}-port={port}"])
    assert f"127.0.0.1:{port}: Address already in use" in ended.last_line
    assert f"--{service}-port" in ended.last_line
    assert "add_sub" not in ended.log


def test_two_servers_can_share_a_port(serve):
    first = serve(models.add_sub(), flags=["--reuse-http-port=true"])
    flags = ["--reuse-http-port=true", f"--http-port={first.http_port}"]
    second = serve(models.add_sub(), flags=flags)
    first.stop()
    assert second.http_port == first.http_port
    assert is_ready(second.connect())


def test_a_broken_model_is_the_last_line_whatever_the_log_does(serve, tmp_path):
    broken = models.add_sub("broken")
    broken.files["1/model.onnx"] = b"not a model"
    log = tmp_path / "file.log"
    for flags in ([], ["--log-error=false"], [f"--log-file={log}"]):
        assert "broken" in serve.failing(models.add_sub(), broken, flags=flags).last_line
    assert "broken" in log.read_text().splitlines()[-1]


def test_idle_loops_never_wake(serve):
    server = serve(models.add_sub())
    connection = server.connect()
    assert is_ready(connection)

    def switches():
        texts = [(task / "status").read_text() for task in threads(server, "whelk-loop")]
        return [re.findall(r"ctxt_switches:\s+(\d+)", text) for text in texts]

    def stays_asleep():
        before = switches()
        time.sleep(1.1)
        return before and switches() == before

    wait_until(stays_asleep, "a second without a wake-up")


# Stopping


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_idle_connections_do_not_hold_up_the_exit(serve, number):
    server = serve(models.add_sub(), flags=["--exit-timeout-secs=0"])
    assert is_ready(server.connect())
    assert server.grpc.is_server_ready()
    server.process.send_signal(number)
    assert server.wait().status == 0


def test_a_signal_turns_the_server_unready_and_accepted_work_is_finished(serve, gate):
    server = serve(gate.model("held"), models.add_sub())
    idle = server.connect()
    assert is_ready(idle)
    running = gate.send(server, "held", "running")
    execution = gate.next()
    queued = gate.send(server, "held", "queued")
    server.wait_for_pending("held", 1)

    server.process.send_signal(signal.SIGTERM)
    server.wait_for_log("Signal received")
    server.process.send_signal(signal.SIGTERM)
    assert not is_ready(idle)
    assert server.get("/v2/health/live").status == 200
    assert not server.grpc.is_server_ready()
    assert server.infer("add_sub", wire.add_sub_request()).status == 503

    execution.answer()
    gate.next().answer()
    for connection in (running, queued):
        reply = connection.receive()
        assert reply.outputs() == {"OUTPUT0": [0]}
        assert reply.headers["Connection"] == "close"
    assert server.wait().status == 0


def test_a_large_reply_is_written_out_before_the_exit(serve):
    server = serve(models.identity("UINT8"))
    data = bytes(range(256)) * (1 << 17)
    message = {
        "inputs": [wire.tensor("INPUT0", "UINT8", [len(data)], data)],
        "parameters": {"binary_data_output": True},
    }
    connection = server.connect()
    connection.send("POST", "/v2/models/identity_uint8/infer", *wire.binary_body(message))
    assert connection.socket.recv(1, socket.MSG_PEEK) == b"H"
    server.process.send_signal(signal.SIGTERM)
    server.wait_for_log("Signal received")
    assert connection.receive().binary == data
    assert server.wait().status == 0


def test_work_whose_caller_has_gone_ends_before_the_exit(serve, gate):
    server = serve(gate.model("held"))
    connection = gate.send(server, "held", "a")
    execution = gate.next()
    connection.close()
    server.process.send_signal(signal.SIGTERM)
    server.wait_for_log("Signal received")
    execution.answer()
    assert server.wait().status == 0


@pytest.mark.parametrize("caller_waits", [True, False])
def test_the_exit_timeout_ends_a_server_whose_model_hangs(serve, gate, caller_waits):
    server = serve(gate.model("held"), flags=["--exit-timeout-secs=1"])
    connection = gate.send(server, "held", "a")
    gate.next()
    if not caller_waits:
        connection.close()
    server.process.send_signal(signal.SIGTERM)
    ended = server.wait()
    assert ended.status == 1
    assert "Exit timeout expired" in ended.last_line


def test_no_load_begins_after_a_signal(serve, tmp_path):
    waiting = [models.add_sub(f"waiting{i}") for i in range(20)]
    repository = models.repository(tmp_path / "all", models.add_sub("slow", config=None), *waiting)
    os.mkfifo(repository / "slow/config.pbtxt")
    server = serve.spawn(flags=[repository, "--model-load-thread-count=1"])
    with (repository / "slow/config.pbtxt").open("w"):  # holds the first load until it closes
        server.process.send_signal(signal.SIGTERM)
        server.wait_until_idle()  # the signal has woken the thread that notes it
    ended = server.wait()
    assert ended.status == 0
    assert "loading: waiting9" not in ended.log


def test_a_signal_during_loading_ends_cleanly(serve):
    # The signal stays pending across exec, so it is there before the first model loads.
    signalled = (
        "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]);"
        "os.kill(os.getpid(), signal.SIGTERM); os.execv(sys.argv[1], sys.argv[1:])"
    )
    ended = serve.spawn(models.add_sub(), wrapper=[sys.executable, "-c", signalled]).wait()
    assert ended.status == 0
    assert "Signal received" in ended.log
