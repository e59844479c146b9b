"""Fixtures that start servers and hold each one to a clean exit. See harness/__init__.py."""

import pytest

from harness.gate import Gate
from harness.line import MODEL, Line
from harness.server import Launcher, Server

LOG_TAIL_LINES = 40


@pytest.fixture
def serve(tmp_path):
    """A Launcher whose servers stop when the test ends."""
    with Launcher(tmp_path) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def serve_module(tmp_path_factory):
    """A Launcher whose servers stop after the file's last test."""
    with Launcher(tmp_path_factory.mktemp("servers")) as launcher:
        yield launcher


@pytest.fixture
def gate(serve):
    """A Gate. It depends on `serve` so that it opens before the servers have to drain."""
    with Gate() as opened:
        yield opened


@pytest.fixture
def held(serve, gate):
    """Starts a server with one gated model and returns its Line. Takes Gate.model's options."""

    def start(config="", flags=(), **options):
        return Line(serve(gate.model(MODEL, config, **options), flags=flags), gate)

    return start


@pytest.fixture(autouse=True)
def shared_servers_survive():
    """Blames a shared server's crash on the test that caused it."""
    healthy = [server for server in Server.running if server.process.poll() is None]
    yield
    for server in healthy:
        if server in Server.running and server.process.poll() is not None:
            server.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for server in Server.running:
            tail = server.log.splitlines()[-LOG_TAIL_LINES:]
            report.sections.append((f"end of {server.log_path}", "\n".join(tail)))
    return report
