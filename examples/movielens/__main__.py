"""Trains a film recommender, serves it, asks it for a user's films, and serves on until Ctrl-C."""

from __future__ import annotations

import argparse
import hashlib
import sys
from pathlib import Path

from examples.quickstart.__main__ import DEFAULT_PORTS, LAST_PORT, choose_ports, show
from scripts import process, pypi
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import DEPS, ROOT, SetupError, provide, run, say

HERE = Path(__file__).resolve().parent
CACHE = DEPS / "movielens"


def prepare(python: Path, cache: Path) -> Path:
    """A folder with data/ and models/. It is made again when the example's files change."""
    folder = cache / "export"
    sources = sorted([*HERE.glob("*.py"), *HERE.glob("models/*/config.pbtxt")])
    recipe = hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()

    def fill() -> None:
        say("Training on the MovieLens ratings of GroupLens, University of Minnesota")
        # The matrices are too small to gain from threads.
        run([python, "-m", "examples.movielens.train", folder], {"OPENBLAS_NUM_THREADS": "1"})

    return provide(folder, recipe, fill)


def serve(programs: Path, folder: Path, python: Path, ports: Ports) -> None:
    models = folder / "models"
    # The workflow is compiled in the active environment, which has pyarrow.
    command: list[str | Path] = ["env", f"VIRTUAL_ENV={python.parent.parent}"]
    command += [programs / "whelk", "serve", models]
    command.append(f"--backend-config=hugectr,ps={models / 'ps.json'}")
    if ports != DEFAULT_PORTS:
        command += [f"--{service}-port={port}" for service, port in ports._asdict().items()]
    say("Starting the server")
    show(command)
    with process.child(command) as server:
        process.wait_until_served(server, ports.http, "/v2/models/movielens_ens/ready")
        ask: list[str | Path] = [python, HERE / "recommend.py", f"--data={folder / 'data'}"]
        ask += [f"--url={LOOPBACK}:{ports.grpc}", "--user=1"]
        print()
        say("Scoring every film for one user, and the held-out ratings")
        show(ask)
        run(ask)
        print()
        say(f"Serving HTTP on port {ports.http} and gRPC on {ports.grpc}. Ctrl-C stops it.")
        if server.wait() != 0:
            raise SetupError(f"the server ended with status {server.returncode}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make movielens ARGS=",
        description=__doc__,
        epilog="Example: make movielens ARGS=--no-serve",
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to run")
    parser.add_argument("--cache", type=Path, default=CACHE, help="where files are kept")
    parser.add_argument("--port", type=int, default=DEFAULT_PORTS.http, help="the first of three")
    parser.add_argument("--no-serve", action="store_true", help="only train and export")
    options = parser.parse_args()
    if not 0 < options.port < LAST_PORT - 1:
        parser.error(f"--port: expected 1 to {LAST_PORT - 2}, got {options.port}")
    process.interrupt_on_termination()
    try:
        python = pypi.environment("movielens")
        folder = prepare(python, options.cache.resolve())
        say(f"The model repository is {folder / 'models'}")
        if not options.no_serve:
            serve(options.build.resolve() / "bin", folder, python, choose_ports(options.port))
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        say("Stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
