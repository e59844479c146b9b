"""Starts each side on the server's CPU, and the load generator on the other."""

from __future__ import annotations

import contextlib
import filecmp
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from bench import models
from bench.calls import Traffic
from bench.models import parameter
from scripts import process
from scripts.peers.triton import LOOPBACK, Ports, Triton, free_ports, listen_flags
from scripts.shell import SetupError

WARMUP_SHARE = 0.25
CALIBRATION_SHARE = 0.3
LOG_TAIL = 2000
BATCHING = "dynamic_batching {}"

# Triton's defaults suit a large machine. On one core these are its best settings. Completing a
# config would turn dynamic batching on, which is tried separately.
TRITON_FLAGS = ("--http-thread-count=2", "--disable-auto-complete-config")
TRITON_INSTANCES = "instance_group { kind: KIND_CPU count: 1 }\n"


def triton_engine_threads(count: int) -> str:
    return parameter("intra_op_thread_count", count) + parameter("inter_op_thread_count", 1)


TRITON_ENGINE_THREADS = triton_engine_threads(1)

NGINX_CONFIG = """\
daemon off;
master_process off;
user root; # without a master no user is changed, but root must name one that exists
pid nginx.pid;
events {{ worker_connections 2048; }}
http {{
    access_log off;
    keepalive_requests 1000000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    default_type application/json;
    server {{ listen {address}; return 200 "{reply}"; }}
}}
"""


class Server(NamedTuple):
    process: subprocess.Popen[bytes]
    ports: Ports
    start_seconds: float


class Load(NamedTuple):
    calls_per_second: float
    p50_seconds: float
    p99_seconds: float
    server_busy: float  # the share of its CPU that the server used
    generator_busy: float
    # At a fixed rate:
    lag_p99_seconds: float  # of a call's start behind its time
    timely_per_second: float
    refused_per_second: float


@dataclass(frozen=True)
class Rig:
    build: Path
    triton_env: Path
    triton_backends: Path
    nginx_program: Path | None
    server_cpu: int
    load_cpu: int
    seconds: float
    scratch: Path
    pyarrow_python: Path = Path(sys.executable)  # compiles workflows
    shares_load_cpu: bool = False  # the server has that CPU as well as its own
    # Closed when a row ends.
    row: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def briefly(self) -> Rig:
        return replace(self, seconds=self.seconds * CALIBRATION_SHARE)

    def with_both_cpus(self) -> Rig:
        return replace(self, shares_load_cpu=True)

    @contextlib.contextmanager
    def on_cpus(self) -> Iterator[None]:
        """Moves this process, and so those that it starts meanwhile, to the server's CPUs."""
        before = os.sched_getaffinity(0)
        shared = [self.load_cpu] if self.shares_load_cpu else []
        os.sched_setaffinity(0, {self.server_cpu, *shared})
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)

    def model(self, name: str) -> models.Model:
        return models.load(name, self.scratch)

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @contextlib.contextmanager
    def serve(self, command: Sequence[str | Path], ports: Ports, path: str) -> Iterator[Server]:
        log = self.folder() / "log"
        with contextlib.ExitStack() as stack:
            output = stack.enter_context(log.open("wb"))
            if self.shares_load_cpu:
                with self.on_cpus():
                    server = stack.enter_context(process.child(command, None, output))
            else:
                server = stack.enter_context(process.child(command, self.server_cpu, output))
            started = time.perf_counter()
            try:
                process.wait_until_served(server, ports.http, path)
                yield Server(server, ports, time.perf_counter() - started)
            except SetupError as error:
                text = log.read_text(errors="replace")
                errors = re.findall(r"^E\d{4} .*\n", text[:-LOG_TAIL], re.MULTILINE)
                tail = "".join(errors)[:LOG_TAIL] + text[-LOG_TAIL:]
                raise SetupError(f"from the log of {command[0]}:\n{tail}\n{error}") from None
            finally:
                # Triton takes a second or two to stop, which would be most of a turn. Only a server
                # with workers has anything to clean up.
                if not process.descendants(server.pid):
                    server.kill()

    def serving(
        self, command: Sequence[str | Path], repository: Path
    ) -> contextlib.AbstractContextManager[Server]:
        ports = free_ports()
        command = [*command, f"--model-repository={repository}", *listen_flags(ports)]
        return self.serve(command, ports, "/v2/health/ready")

    @contextlib.contextmanager
    def _serve_models(
        self, command: Sequence[str | Path], names: Sequence[str], settings: str
    ) -> Iterator[Server]:
        repository = self.folder()
        for name in names:
            self.model(name).write_repository(repository, settings)
        with self.serving(command, repository) as server:
            if self._are_python(names):
                self._check_interpreter(server)
            else:
                self.check_engine(server)
            yield server

    def _are_python(self, names: Sequence[str]) -> bool:
        return all(self.model(name).is_python for name in names)

    def _check_interpreter(self, server: Server) -> None:
        pids = process.descendants(server.process.pid)
        if not any(f"{self.triton_env}/" in Path(f"/proc/{pid}/maps").read_text() for pid in pids):
            raise SetupError(f"both sides must run the Python and NumPy of {self.triton_env}")

    def check_engine(self, server: Server) -> None:
        ours = self.build / "backends" / "onnxruntime" / "libonnxruntime.so"
        maps = Path(f"/proc/{server.process.pid}/maps").read_text()
        loaded = set(re.findall(r"/.*/libonnxruntime\.so.*", maps))
        if not loaded or not all(filecmp.cmp(file, ours, shallow=False) for file in loaded):
            raise SetupError(f"both sides must run {ours}, but this one has {sorted(loaded)}")

    def whelk_command(self, with_python: bool) -> list[str]:
        command = [str(self.build / "bin" / "whelk"), "serve"]
        return ["env", *Triton(self.triton_env).activation(), *command] if with_python else command

    def triton_command(self, with_python: bool) -> list[str]:
        triton, backends = Triton(self.triton_env), self.triton_backends
        if with_python:
            command = triton.server_command_with_python(backends, self.folder() / "backends")
        else:
            command = triton.server_command(backends)
        return [*command, *TRITON_FLAGS]

    def whelk(
        self, *names: str, batching: bool = False
    ) -> contextlib.AbstractContextManager[Server]:
        command = self.whelk_command(self._are_python(names))
        return self._serve_models(command, names, BATCHING if batching else "")

    def triton(
        self, *names: str, batching: bool = False
    ) -> contextlib.AbstractContextManager[Server]:
        settings = TRITON_INSTANCES + (f"{BATCHING}\n" if batching else "")
        if not self._are_python(names):
            settings += TRITON_ENGINE_THREADS
        return self._serve_models(self.triton_command(self._are_python(names)), names, settings)

    def nginx(self, reply: bytes) -> contextlib.AbstractContextManager[Server]:
        """Answers every request with `reply`, which is JSON."""
        folder, ports = self.folder(), free_ports()
        quoted = reply.decode().replace("\\", "\\\\").replace('"', '\\"')
        config = folder / "nginx.conf"
        config.write_text(NGINX_CONFIG.format(address=f"{LOOPBACK}:{ports.http}", reply=quoted))
        command = [str(self.nginx_program), "-p", str(folder), "-c", str(config), "-e", "stderr"]
        return self.serve(command, ports, "/")

    def sink(self, reply: bytes) -> contextlib.AbstractContextManager[Server]:
        """Only has the kernel copy each request, and answers with `reply`."""
        file, ports = self.folder() / "reply", free_ports()
        file.write_bytes(reply)
        return self.serve([self.build / "bench" / "sink", str(ports.http), file], ports, "/")

    @contextlib.contextmanager
    def loading(
        self, server: Server, traffic: Traffic, shape: tuple[int, int], seconds: float, *flags: str
    ) -> Iterator[Callable[[], Load]]:
        """Starts load of `shape`, connections by streams. Gives a function that awaits its end.

        The flags are those of bench/load.
        """
        folder, files = self.folder(), []
        for index, exchange in enumerate(traffic.exchanges):
            for part, content in exchange._asdict().items():
                files.append(folder / f"{part}{index}")
                files[-1].write_bytes(content)
        times_ms = [max(1, round(1000 * seconds * share)) for share in (WARMUP_SHARE, 1)]
        numbers = map(str, [getattr(server.ports, traffic.protocol), *shape, *times_ms])
        command = [self.build / "bench" / "load", *flags, traffic.protocol, *numbers, *files]
        started, used = time.perf_counter(), process.cpu_seconds(server.process)

        def finish() -> Load:
            output, problem = generator.communicate()
            if generator.returncode != 0:
                raise SetupError(f"under load: {problem.decode(errors='replace').strip()}")
            busy = (process.cpu_seconds(server.process) - used) / (time.perf_counter() - started)
            result = json.loads(output)
            per_second = 1e9 / result["elapsed_ns"]
            return Load(
                calls_per_second=result["calls"] * per_second,
                p50_seconds=result["p50_ns"] / 1e9,
                p99_seconds=result["p99_ns"] / 1e9,
                server_busy=busy,
                generator_busy=result["busy"],
                lag_p99_seconds=result["lag_p99_ns"] / 1e9,
                timely_per_second=result["timely"] * per_second,
                refused_per_second=result["refused"] * per_second,
            )

        with process.child(list(map(str, command)), self.load_cpu, subprocess.PIPE) as generator:
            yield finish
        shutil.rmtree(folder)

    def load(
        self, server: Server, traffic: Traffic, shape: tuple[int, int] = (1, 1), *flags: str
    ) -> Load:
        with self.loading(server, traffic, shape, self.seconds, *flags) as finish:
            return finish()
