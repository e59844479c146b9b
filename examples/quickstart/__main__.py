"""Serves an image classifier, classifies one picture through it, and serves on until Ctrl-C."""

from __future__ import annotations

import argparse
import os
import shlex
import socket
import sys
from pathlib import Path

from examples.quickstart import demos, hub
from scripts import process
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import ROOT, SetupError, run, say

DEFAULT_PORTS = Ports(8000, 8001, 8002)
LAST_PORT = 65535


def choose_demo(cache: Path) -> demos.Demo:
    try:
        return demos.resnet(cache)
    except hub.HubError as error:
        say(f"The Hugging Face hub cannot be reached ({error}).")
        print("    Using a small model trained on the spot, in place of ResNet-50.", flush=True)
        return demos.digits(cache)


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


def curl_command(demo: demos.Demo, ports: Ports) -> list[str | Path]:
    proxied = any(os.environ.get(name) for name in ("http_proxy", "all_proxy", "ALL_PROXY"))
    direct = ["--noproxy", LOOPBACK] if proxied else []
    url = f"{LOOPBACK}:{ports.http}/v2/models/{demo.model}/infer"
    return ["curl", *direct, url, "-d", f"@{demo.folder / 'request.json'}"]


def serve(programs: Path, demo: demos.Demo, ports: Ports) -> None:
    command: list[str | Path] = [programs / "whelk", "serve", demo.folder / "models"]
    if ports != DEFAULT_PORTS:
        command += [f"--{service}-port={port}" for service, port in ports._asdict().items()]
    say("Starting the server")
    show(command)
    with process.child(command) as server:
        process.wait_until_served(server, ports.http, f"/v2/models/{demo.model}/ready")
        classify: list[str | Path] = [programs / "image_client", "-u", f"{LOOPBACK}:{ports.http}"]
        classify += ["-m", demo.model, "-s", "INCEPTION", "-c", "3", demo.image]
        print()
        say(f"Classifying {demo.subject}")
        show(classify)
        run(classify)
        print()
        say("Try it yourself, in another terminal:")
        show(curl_command(demo, ports))
        say(f"Serving HTTP on port {ports.http} and gRPC on {ports.grpc}. Ctrl-C stops it.")
        if server.wait() != 0:
            raise SetupError(f"the server ended with status {server.returncode}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make run ARGS=", description=__doc__, epilog="Example: make run ARGS=--port=9000"
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to run")
    parser.add_argument("--cache", type=Path, default=demos.CACHE, help="where models are kept")
    parser.add_argument("--port", type=int, default=DEFAULT_PORTS.http, help="the first of three")
    options = parser.parse_args()
    if not 0 < options.port < LAST_PORT - 1:
        parser.error(f"--port: expected 1 to {LAST_PORT - 2}, got {options.port}")
    process.interrupt_on_termination()
    try:
        demo = choose_demo(options.cache.resolve())
        serve(options.build.resolve() / "bin", demo, choose_ports(options.port))
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        say("Stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
