"""Finds real Triton and perf_analyzer in a virtual environment and says how to run them.

Triton comes from NVIDIA's `nvidia-pytriton` wheel and perf_analyzer from its `tritonclient` 2.51.0
wheel. That Triton has no ONNX backend, so the caller names a folder of backends.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

LOOPBACK = "127.0.0.1"

# What perf_analyzer links, and the longer name that each has in the pytriton wheel.
PERF_ANALYZER_LIBRARIES = {
    "libb64.so.0d": "libb64-*.so.0d",
    "libcudart.so.12": "libcudart-*.so.12*",
}


class TritonMissingError(Exception):
    """The environment lacks a program or a library. The message says which."""


class Ports(NamedTuple):
    http: int
    grpc: int
    metrics: int


def free_ports() -> Ports:
    """Three loopback ports that were free a moment ago, since Triton cannot report port 0."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in Ports._fields]
        return Ports(*(held.getsockname()[1] for held in sockets))


def listen_flags(ports: Ports) -> list[str]:
    """The flags that put Triton, or whelk, on these loopback ports."""
    flags = []
    for service, port in ports._asdict().items():
        flags += [f"--{service}-address={LOOPBACK}", f"--{service}-port={port}"]
    return flags


def _put_first(variable: str, *folders: Path | str) -> str:
    """An assignment for `env` that adds folders to a search path."""
    entries = filter(None, [*map(str, folders), os.environ.get(variable)])
    return f"{variable}={os.pathsep.join(entries)}"


@dataclass(frozen=True)
class Triton:
    """A virtual environment with nvidia-pytriton. Methods raise TritonMissingError."""

    environment: Path

    def server_command(self, backends: Path, flags: Sequence[str] = ()) -> list[str]:
        """The server's command line; `backends` holds NAME/libtriton_NAME.so.

        Stop the server with SIGTERM, or it leaves files in /dev/shm.
        """
        program = self._package_file("pytriton/tritonserver/bin/tritonserver")
        return [str(program), f"--backend-directory={backends}", *flags]

    def activation(self) -> list[str]:
        """The assignments with which `env` activates the environment."""
        return [f"VIRTUAL_ENV={self.environment}", _put_first("PATH", self.environment / "bin")]

    def server_command_with_python(self, backends: Path, scratch: Path) -> list[str]:
        """As server_command, but with Triton's own Python backend, which runs this environment's
        interpreter. Makes the folder `scratch`, of links to that backend and to the others."""
        theirs = self._package_file("pytriton/tritonserver/backends/python")
        version = theirs.parents[4].name.removeprefix("python")
        stub = self._package_file(f"pytriton/tritonserver/python_backend_stubs/{version}/*_stub")
        (scratch / "python").mkdir(parents=True)
        for file in (*theirs.iterdir(), stub):
            link = scratch / "python" / file.name
            link.unlink(missing_ok=True)
            link.symlink_to(file)
        for backend in backends.iterdir():
            if backend.name not in ("python", "pytorch"):
                (scratch / backend.name).symlink_to(backend)
        libraries = (self._package_file("nvidia_pytriton.libs"), sysconfig.get_config_var("LIBDIR"))
        return [
            "env",
            *self.activation(),
            _put_first("LD_LIBRARY_PATH", *libraries),
            *self.server_command(scratch),
        ]

    def library_path(self, scratch: Path) -> str:
        """The assignment with which a program that links libtritonserver.so gets Triton's."""
        library = self._package_file("nvidia_pytriton.libs/libtritonserver-*.so")
        (scratch / "libtritonserver.so").symlink_to(library)
        return _put_first("LD_LIBRARY_PATH", scratch, library.parent)

    def perf_analyzer_command(self, scratch: Path, flags: Sequence[str] = ()) -> list[str]:
        """perf_analyzer's command line. Puts links to the libraries it needs into `scratch`."""
        program = self.environment / "bin" / "perf_analyzer"
        if not program.is_file():
            raise TritonMissingError(f"{program} is missing: install tritonclient==2.51.0 there")
        scratch.mkdir(parents=True, exist_ok=True)
        for name, pattern in PERF_ANALYZER_LIBRARIES.items():
            link = scratch / name
            link.unlink(missing_ok=True)
            link.symlink_to(self._package_file(f"nvidia_pytriton.libs/{pattern}"))
        return ["env", _put_first("LD_LIBRARY_PATH", scratch), str(program), *flags]

    def _package_file(self, pattern: str) -> Path:
        for path in sorted(self.environment.glob(f"lib/python*/site-packages/{pattern}")):
            return path.resolve()
        raise TritonMissingError(
            f"{self.environment} has no {pattern}: install nvidia-pytriton there"
        )
