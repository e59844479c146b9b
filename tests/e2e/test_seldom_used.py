"""Flags, warnings and messages that the tests of the main features do not reach."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from harness import environment, models, wire
from harness.live import ZERO, adder
from harness.server import check_sanitizers, run
from harness.waiting import PATIENCE_S

CACHED = "response_cache { enable: true }"


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    flags = ["--metrics-interval-ms=2.5", "--response-cache-byte-size=100000"]
    flags += [f"--trace-file={tmp_path_factory.mktemp('traces')}", "--trace-level=TIMESTAMPS"]
    served = models.add_sub(), adder("cached", 1, config=CACHED)
    return serve_module(*served, flags=[*flags, "--trace-rate=0"])


def test_trace_settings_that_trace_nothing_say_so(server):
    assert "nothing is traced: the trace rate is 0" in server.log
    assert "is a folder: name a file in it" in server.log


def test_the_older_flag_for_the_cache_makes_one(server):
    assert [server.infer("cached", ZERO).outputs() for _ in range(2)] == [{"OUTPUT0": [1]}] * 2
    server.wait_for_metric(1, "nv_cache_num_hits_per_model", model="cached")


def test_an_interval_that_is_no_number_is_refused(serve):
    ended = serve.failing(models.copier(), flags=["--metrics-interval-ms=2.x"])
    assert re.search("--metrics-interval-ms.*a number of milliseconds.*2.x", ended.last_line)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("sequence_id", True, "an unsigned integer or a string, found true"),
        (
            "sequence_id",
            1.5,
            "an unsigned integer or a string, found the floating-point number 1.5",
        ),
        ("sequence_start", "yes", 'true or false, found the string "yes"'),
        ("own", 2**63, f"an integer that fits INT64, found {2**63}"),
    ],
)
def test_a_wrong_parameter_is_named_with_its_value(server, name, value, cause):
    reply = server.infer("add_sub", wire.add_sub_request() | {"parameters": {name: value}})
    assert reply.status == 400
    assert f"'{name}': expected {cause}" in reply.error


def test_check_reports_a_flag_without_effect(tmp_path):
    folder = models.repository(tmp_path, models.copier())
    done = run("whelk", "check", folder, "--grpc-http2-max-ping-strikes=3")
    assert done.returncode == 0
    assert re.search("--grpc-http2-max-ping-strikes.*no effect", done.stdout)


def test_perf_client_shows_progress_on_a_terminal_and_not_in_its_results(server):
    ours, theirs = pty.openpty()
    command = [environment.program("perf_client"), "-m", "add_sub", "-u", server.http_url]
    command += ["-p", "500", "-s", "1e9", "--request-rate-range=100"]
    options = {"stdout": subprocess.PIPE, "stderr": theirs, "env": environment.variables()}
    with subprocess.Popen(command, text=True, **options) as client:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while part := terminal.read(4096):  # it ends with EIO
                shown += part
        results = client.communicate(timeout=PATIENCE_S)[0]
    check_sanitizers(shown.decode())
    assert client.returncode == 0, shown
    assert re.search(rb"\r  \[[#.]+\] window \d+ of at most \d+, \d+ infer/sec\x1b\[K", shown)
    assert "infer/sec" in results
    assert "\x1b" not in results
