"""`make run`, with the real hub and with mock hubs that fail."""

import contextlib
import hashlib
import http.server
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from examples.quickstart import demos, hub, serving
from harness import environment
from harness.server import check_sanitizers
from harness.waiting import wait_until
from scripts.peers.triton import LOOPBACK

# The first run installs packages and downloads the model.
pytestmark = pytest.mark.timeout(600)

CONTENT = bytes(range(256)) * 20
FILE = hub.File("weights", len(CONTENT), hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def mock_hub(monkeypatch):
    """A hub that sends `content`, or only `limit` bytes of it, and notes each Range."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.ranges.append(self.headers["Range"])
            asked = server.honours_range and self.headers["Range"]
            body = server.content[int(re.search(r"\d+", asked)[0]) if asked else 0 :]
            self.send_response(206 if asked else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: server.limit])

    with http.server.HTTPServer((LOOPBACK, 0), Handler) as server:
        server.content, server.limit, server.ranges, server.honours_range = CONTENT, None, [], True
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://{LOOPBACK}:{server.server_port}")
        yield server
        server.shutdown()
        thread.join()


def quiet_port():
    """A free one below those that the kernel hands out. Any other test's socket could get one of
    those between the quickstart's look at it and the server's start."""
    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    ports = range(10_000, max(lowest - 100, 20_000))
    return next(filter(serving.is_free, random.SystemRandom().sample(ports, 100)))


@contextlib.contextmanager
def quickstart(port, *flags):
    """Runs it until it says that it is serving. Gives the process and what it has printed."""
    command = [sys.executable, "-m", "examples.quickstart", f"--build={environment.BUILD}"]
    # A shell starts its background jobs with SIGINT ignored, and the tests may be one.
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command, f"--port={port}", *flags],
        cwd=environment.ROOT,
        env=environment.variables(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output = ""
            while "Ctrl-C stops it" not in output:
                line = process.stdout.readline()
                assert line, output
                output += line
            yield process, output
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def best_class(output):
    """The first result that image_client printed."""
    return re.search(r"^ +\d+ \((.*)\) = ", output, re.MULTILINE)[1]


def best_class_by_curl(output):
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")
    line = re.search(r"^ +curl .*", output, re.MULTILINE)[0]
    reply = subprocess.run(line, shell=True, cwd="/", capture_output=True, check=True).stdout
    return json.loads(reply)["outputs"][0]["data"][0].split(":")[2]


def remaining_output(process):
    """Returns once no process holds the pipe, so only if the server has gone too."""
    output = process.stdout.read()
    check_sanitizers(output)
    return output


def test_resnet_recognizes_the_photo():
    try:
        demos.resnet()
    except hub.HubError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {error}")
    with quickstart(quiet_port()) as (process, output):
        assert best_class(output) == "espresso"
        assert best_class_by_curl(output) == "espresso"
        os.killpg(process.pid, signal.SIGINT)
        assert "Stopped" in remaining_output(process)
        assert process.wait() == 0


def test_a_cut_download_falls_back_to_digits_and_a_busy_port_is_passed_over(mock_hub, tmp_path):
    mock_hub.limit = 100
    with socket.create_server((LOOPBACK, quiet_port())) as busy:
        port = busy.getsockname()[1]
        with quickstart(port, f"--cache={tmp_path / 'with space'}") as (process, output):
            assert "hub cannot be reached (config.json was cut off after 100 of" in output
            assert re.search(r"Port \d+ is taken", output)
            assert f"{LOOPBACK}:{port}" not in output
            assert best_class(output) == "seven"
            assert best_class_by_curl(output) == "seven"
            process.terminate()
            assert "Stopped" in remaining_output(process)
            assert process.wait() == 0


def test_the_server_does_not_outlive_a_killed_quickstart(mock_hub, tmp_path):
    mock_hub.limit = 0
    with quickstart(quiet_port(), f"--cache={tmp_path}") as (process, output):
        port = int(re.search(r"Serving HTTP on port (\d+)", output)[1])
        process.kill()
        remaining_output(process)

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, port)) != 0

        wait_until(is_closed, "the server's port to close")


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_cut_download_resumes(mock_hub, tmp_path, honours_range):
    mock_hub.limit, mock_hub.honours_range = 1000, honours_range
    with pytest.raises(hub.HubError, match="cut off after 1,000 of 5,120"):
        hub.fetch("a/b", "main", FILE, tmp_path)
    assert not (tmp_path / FILE.name).exists()
    mock_hub.limit = None
    hub.fetch("a/b", "main", FILE, tmp_path)
    assert (tmp_path / FILE.name).read_bytes() == CONTENT
    assert mock_hub.ranges == [None, "bytes=1000-"]


def test_other_bytes_are_not_kept(mock_hub, tmp_path):
    mock_hub.content = CONTENT[::-1]
    with pytest.raises(hub.HubError, match="wrong checksum"):
        hub.fetch("a/b", "main", FILE, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "timed out")])
def test_a_hub_that_does_not_answer_is_reported(monkeypatch, tmp_path, listens, reason):
    monkeypatch.setattr(hub, "PATIENCE_S", 0.2)
    with socket.socket() as silent:
        silent.bind((LOOPBACK, 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("HF_ENDPOINT", f"http://{LOOPBACK}:{silent.getsockname()[1]}")
        with pytest.raises(hub.HubError, match=reason):
            hub.fetch("a/b", "main", FILE, tmp_path)
