"""Serves sentence embeddings, runs one search through them, and serves on until Ctrl-C."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from examples.embeddings import repository
from examples.quickstart import hub
from examples.quickstart.__main__ import DEFAULT_PORTS, LAST_PORT, choose_ports, show
from scripts import process, pypi
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import ROOT, SetupError, run, say

QUESTION = "How do I make bread?"
REQUEST = {"inputs": [{"name": "text", "shape": [1, 1], "datatype": "BYTES", "data": ["Hello"]}]}


def curl_command(ports: Ports) -> list[str | Path]:
    url = f"{LOOPBACK}:{ports.http}/v2/models/embed/infer"
    return ["curl", "--noproxy", LOOPBACK, url, "-d", json.dumps(REQUEST)]


def serve(programs: Path, models: Path, python: Path, ports: Ports) -> None:
    # Python models run in the active environment.
    command: list[str | Path] = ["env", f"VIRTUAL_ENV={python.parent.parent}"]
    command += [programs / "whelk", "serve", models]
    if ports != DEFAULT_PORTS:
        command += [f"--{service}-port={port}" for service, port in ports._asdict().items()]
    say("Starting the server")
    show(command)
    with process.child(command) as server:
        process.wait_until_served(server, ports.http, "/v2/models/embed/ready")
        search: list[str | Path] = [python, repository.HERE / "search.py", QUESTION]
        search.append(f"--url={LOOPBACK}:{ports.http}")
        print()
        say("Searching six sentences")
        show(search)
        run(search)
        print()
        say("Try it yourself, in another terminal:")
        show(curl_command(ports))
        say(f"Serving HTTP on port {ports.http} and gRPC on {ports.grpc}. Ctrl-C stops it.")
        if server.wait() != 0:
            raise SetupError(f"the server ended with status {server.returncode}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make embeddings ARGS=",
        description=__doc__,
        epilog="Example: make embeddings ARGS=--port=9000",
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to run")
    parser.add_argument("--cache", type=Path, default=repository.CACHE, help="where files are kept")
    parser.add_argument("--port", type=int, default=DEFAULT_PORTS.http, help="the first of three")
    parser.add_argument("--no-serve", action="store_true", help="only make the repository")
    options = parser.parse_args()
    if not 0 < options.port < LAST_PORT - 1:
        parser.error(f"--port: expected 1 to {LAST_PORT - 2}, got {options.port}")
    process.interrupt_on_termination()
    try:
        models = repository.prepare(options.cache.resolve())
        say(f"The model repository is {models}")
        if not options.no_serve:
            python = pypi.environment("embeddings")
            serve(options.build.resolve() / "bin", models, python, choose_ports(options.port))
    except hub.HubError as error:
        print(f"error: cannot fetch {repository.MINILM}: {error}", file=sys.stderr)
        print("The same command resumes the download. HF_ENDPOINT names a mirror.", file=sys.stderr)
        return 1
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        say("Stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
