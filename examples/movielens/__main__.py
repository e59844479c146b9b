"""Trains a film recommender, serves it, asks it for a user's films, and serves on until Ctrl-C."""

from __future__ import annotations

import hashlib
import sys
from pathlib import Path

from examples.quickstart import serving
from scripts import process, pypi
from scripts.peers.triton import LOOPBACK, Ports
from scripts.shell import DEPS, SetupError, provide, run, say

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
    with serving.server(command, ports, "movielens_ens"):
        ask: list[str | Path] = [python, HERE / "recommend.py", f"--data={folder / 'data'}"]
        ask += [f"--url={LOOPBACK}:{ports.grpc}", "--user=1"]
        serving.demonstrate("Scoring every film for one user, and the held-out ratings", ask)


def main() -> int:
    parser = serving.new_parser("movielens", __doc__, CACHE, "files", "--no-serve")
    parser.add_argument("--no-serve", action="store_true", help="only train and export")
    options = serving.parse_options(parser)
    process.interrupt_on_termination()
    try:
        python = pypi.environment("movielens")
        folder = prepare(python, options.cache.resolve())
        say(f"The model repository is {folder / 'models'}")
        if not options.no_serve:
            ports = serving.choose_ports(options.port)
            serve(options.build.resolve() / "bin", folder, python, ports)
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        say("Stopped.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
