"""What the examples that serve until Ctrl-C share: their options, their ports and the server."""

from __future__ import annotations

import argparse
import contextlib
import shlex
import socket
from collections.abc import Iterator
from pathlib import Path

from scripts import process
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import ROOT, SetupError, run, say

DEFAULT_PORTS = Ports(8000, 8001, 8002)
LAST_PORT = 65535


def new_parser(
    target: str, purpose: str, cache: Path, kept: str, example: str
) -> argparse.ArgumentParser:
    command = f"make {target} ARGS="
    parser = argparse.ArgumentParser(
        command, description=purpose, epilog=f"Example: {command}{example}"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to run")
    parser.add_argument("--cache", type=Path, default=cache, help=f"where {kept} are kept")
    parser.add_argument("--port", type=int, default=DEFAULT_PORTS.http, help="the first of three")
    return parser


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    options = parser.parse_args()
    if not 0 < options.port < LAST_PORT - 1:
        parser.error(f"--port: expected 1 to {LAST_PORT - 2}, got {options.port}")
    return options


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def choose_ports(wanted: int) -> Ports:
    """The first three free ports in a row."""
    for first in range(wanted, LAST_PORT - 1):
        ports = Ports(first, first + 1, first + 2)
        if all(map(is_free, ports)):
            if first != wanted:
                say(f"Port {first - 1} is taken, so the server will use {first} to {first + 2}.")
            return ports
    raise SetupError(f"--port: there are no three free ports in a row from {wanted} on")


def show(command: list[str | Path]) -> None:
    """Prints a command that can be pasted into a shell in any folder."""
    print(f"\n    {shlex.join(map(str, command))}\n", flush=True)


def demonstrate(title: str, command: list[str | Path]) -> None:
    print()
    say(title)
    show(command)
    run(command)
    print()


@contextlib.contextmanager
def server(command: list[str | Path], ports: Ports, model: str) -> Iterator[None]:
    """Runs the block once the model is ready, and then waits for the server to end."""
    if ports != DEFAULT_PORTS:
        command = command + [f"--{name}-port={port}" for name, port in ports._asdict().items()]
    say("Starting the server")
    show(command)
    with process.child(command) as child:
        process.wait_until_served(child, ports.http, f"/v2/models/{model}/ready")
        yield
        say(f"Serving HTTP on port {ports.http} and gRPC on {ports.grpc}. Ctrl-C stops it.")
        if child.wait() != 0:
            raise SetupError(f"the server ended with status {child.returncode}")
