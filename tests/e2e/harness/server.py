"""Starts whelk or real Triton on loopback, and fails the test unless whelk ends cleanly."""

import contextlib
import functools
import itertools
import os
import re
import signal
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import grpc
import pytest
import tritonclient.grpc
import tritonclient.http
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.grpc import service_pb2_grpc

from scripts.peers.triton import LOOPBACK, Ports, listen_flags

from . import environment, wire
from .models import repository
from .waiting import PATIENCE_S, wait_until

SERVICES = {"http": "HTTPService", "grpc": "GRPCInferenceService", "metrics": "Metrics Service"}
SANITIZER_REPORT = re.compile(
    r"(?:ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|Sanitizer: ?CHECK failed|: runtime error: "
)


def check_sanitizers(log):
    if SANITIZER_REPORT.search(log):
        pytest.fail(f"a sanitizer reported:\n{log}", pytrace=False)


def is_listening(port):
    with contextlib.suppress(ConnectionRefusedError), wire.Connection(port):
        return True
    return False


def reserved_ports():
    """For real Triton, which cannot report port 0. Each port is left in TIME_WAIT: for a minute the
    kernel gives it to no other test's server, but lets Triton bind it, with SO_REUSEADDR."""

    def reserve():
        with (
            socket.create_server((LOOPBACK, 0)) as listener,
            socket.create_connection(listener.getsockname()),
        ):
            listener.accept()[0].close()
            return listener.getsockname()[1]

    return Ports(*(reserve() for _ in Ports._fields))


@dataclass
class Exit:
    """A process that has ended, with its standard output and error together."""

    status: int
    log: str

    @property
    def last_line(self):
        return self.log.rstrip().splitlines()[-1]


class Server:
    """A running server. Its clients are made on first use and closed by stop()."""

    running: ClassVar[list] = []

    def __init__(self, command, log_path, variables, is_whelk):
        self.log_path = log_path
        self.is_whelk = is_whelk
        self.http_port = self.grpc_port = self.metrics_port = None
        self._clients = contextlib.ExitStack()
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables
            )
        Server.running.append(self)

    # Its life

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        """Returns the pattern's first match in the log."""

        def search():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, f"the server ended before it said {pattern!r}:\n{self.log}"
            return match

        return wait_until(search, f"{pattern!r} in {self.log_path}")

    def wait_for_ports(self, services=tuple(SERVICES)):
        for service in services:
            match = self.wait_for_log(rf"Started {SERVICES[service]} at \S+:(\d+)\D")
            setattr(self, f"{service}_port", int(match[1]))
            if not self.is_whelk:  # Triton says so a moment before it listens
                wait_until(functools.partial(is_listening, int(match[1])), f"its {service} port")

    def wait(self):
        """Waits for an exit that the test has brought about, and leaves the status to the test."""
        try:
            self.process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            pytest.fail(f"the server did not end in {PATIENCE_S} s:\n{self.log}", pytrace=False)
        finally:
            self.process.kill()
            self.process.wait()
            Server.running.remove(self)
            self._clients.close()
        check_sanitizers(self.log)
        return Exit(self.process.returncode, self.log)

    def stop(self):
        """Sends SIGTERM. whelk must exit with 0; Triton has crashes that are not ours to report."""
        if self not in Server.running:
            return
        self._clients.close()
        self.process.send_signal(signal.SIGTERM)
        ended = self.wait()
        if self.is_whelk and ended.status != 0:
            pytest.fail(f"the server ended with status {ended.status}:\n{ended.log}", pytrace=False)

    # What it holds

    def usage(self):
        process = Path(f"/proc/{self.process.pid}")
        pages = int((process / "statm").read_text().split()[1])
        return {
            "resident KiB": pages * os.sysconf("SC_PAGE_SIZE") // 1024,
            "threads": len(os.listdir(process / "task")),
            "files": len(os.listdir(process / "fd")),
        }

    def children(self):
        """The ids of the processes that it has started."""
        found = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == self.process.pid:
                    found.append(int(stat.parent.name))
        return found

    def wait_until_idle(self, prefix=""):
        """Waits for an instant at which all its threads sleep, or all whose names start so.

        A reply goes out before its request is released and freed. This waits for all such work,
        except what a timer or another process has yet to set off.
        """

        def sleepers():
            found = {}
            for task in Path(f"/proc/{self.process.pid}/task").iterdir():
                try:
                    status = (task / "status").read_text(errors="replace")
                except (FileNotFoundError, ProcessLookupError):
                    return None
                if status.startswith(f"Name:\t{prefix}"):
                    if "\nState:\tS" not in status:
                        return None
                    found[task.name] = re.findall(r"ctxt_switches:\s+(\d+)", status)
            return found

        # During one pass, a thread may wake one that has been looked at, and fall asleep.
        wait_until(lambda: (first := sleepers()) is not None and first == sleepers(), "idleness")

    # NVIDIA's clients

    @property
    def http_url(self):
        return f"{LOOPBACK}:{self.http_port}"

    @property
    def grpc_url(self):
        return f"{LOOPBACK}:{self.grpc_port}"

    @functools.cached_property
    def http(self):
        return self._clients.enter_context(tritonclient.http.InferenceServerClient(self.http_url))

    @functools.cached_property
    def grpc(self):
        return self._clients.enter_context(tritonclient.grpc.InferenceServerClient(self.grpc_url))

    @functools.cached_property
    def channel(self):
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        return self._clients.enter_context(grpc.insecure_channel(self.grpc_url, options))

    @functools.cached_property
    def stub(self):
        """The gRPC service itself, for messages that tritonclient would not send."""
        return service_pb2_grpc.GRPCInferenceServiceStub(self.channel)

    # Plain HTTP

    def connect(self):
        return self._clients.enter_context(wire.Connection(self.http_port))

    def request(self, method, path, body=None, headers=None):
        return wire.request(self.http_port, method, path, body, headers)

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def infer(self, model, body, headers=None):
        """`model` is NAME or NAME/versions/NUMBER."""
        return self.post(f"/v2/models/{model}/infer", body, headers)

    def statistics(self, model):
        (entry,) = self.get(f"/v2/models/{model}/stats").json()["model_stats"]
        return entry

    def metric_families(self):
        """The metrics as Prometheus's own parser reads them."""
        reply = wire.request(self.metrics_port, "GET", "/metrics")
        assert reply.status == 200, reply
        return list(text_string_to_metric_families(reply.body.decode()))

    def metric(self, name, **labels):
        """The sum of the series with this name and these labels. There must be at least one."""
        values = [
            sample.value
            for family in self.metric_families()
            for sample in family.samples
            # The parser adds "_total" to a counter's name.
            if sample.name in (name, f"{name}_total") and labels.items() <= sample.labels.items()
        ]
        assert values, f"there is no series {name} with the labels {labels}"
        return sum(values)

    def wait_for_metric(self, value, name, **labels):
        wait_until(lambda: self.metric(name, **labels) == value, f"{name} {labels} to be {value}")

    def wait_for_pending(self, model, count):
        """Waits until exactly `count` of the model's requests are queued and not yet running."""
        self.wait_for_metric(count, "nv_inference_pending_request_count", model=model)
        self.wait_until_idle("whelk-loop")  # a loop counts a request just before it queues it

    def wait_for_statistics(self, model, condition):
        """Returns the statistics once they meet the condition. They may trail the responses."""
        wait_until(lambda: condition(self.statistics(model)), f"the statistics of {model}")
        return self.statistics(model)


class Launcher:
    """Starts servers with their files under one folder, and stops them all at the end.

    Each method takes:
      models     Models for a new repository. With none, `flags` must name what to serve.
      flags      Put last, so they override the loopback addresses and free ports.
      program    "whelk" (whelk serve), "tritonserver" (whelk by that name) or "triton" (NVIDIA's).
      variables  Changes to the environment; None removes a variable.
      wrapper    A command that executes the server in its own place, such as taskset.
    """

    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count(1)
        self._servers = contextlib.ExitStack()

    def __call__(self, *models, services=tuple(SERVICES), **options):
        """Returns a Server that listens on `services`."""
        server = self.spawn(*models, **options)
        server.wait_for_ports(services)
        return server

    def failing(self, *models, **options):
        """Runs a server that must refuse to start, with status 1, and returns its Exit."""
        server = self.spawn(*models, **options)
        started = re.compile("|".join(f"Started {name} at" for name in SERVICES.values()))
        wait_until(
            lambda: (
                server.process.poll() is not None
                or len(started.findall(server.log)) == len(SERVICES)
            ),
            "the server to give up",
        )
        assert server.process.poll() is not None, f"the server started:\n{server.log}"
        ended = server.wait()
        assert ended.status == 1, ended.log
        return ended

    def spawn(self, *models, flags=(), program=None, variables=None, wrapper=()):
        """Returns a Server at once, before it listens."""
        program = program or environment.DEFAULT_PROGRAM
        folder = self._folder / f"{program}-{next(self._numbers)}"
        folder.mkdir()
        is_whelk = program != "triton"
        if is_whelk:
            command = [environment.program(program), *["serve"] * (program == "whelk")]
            command += listen_flags(Ports(0, 0, 0))
        else:
            command = environment.triton_command(folder / "backends") + listen_flags(
                reserved_ports()
            )
        if models:
            command.append(f"--model-repository={repository(folder / 'models', *models)}")
        build = environment.BUILD if is_whelk else environment.PLAIN_BUILD
        merged = environment.variables(build) | (variables or {})
        server = Server(
            [str(word) for word in (*wrapper, *command, *flags)],
            folder / "server.log",
            {name: str(value) for name, value in merged.items() if value is not None},
            is_whelk,
        )
        self._servers.callback(server.stop)
        return server

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._servers.close()


def run(program, *arguments, **options):
    """Runs the program by one of its names to its end. Returns a CompletedProcess, with text."""
    options.setdefault("env", environment.variables())
    command = [str(word) for word in (environment.program(program), *arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_S, check=False, **options
    )
    check_sanitizers(result.stderr)
    return result
