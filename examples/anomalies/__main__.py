"""Trains an autoencoder, serves it, streams events through it, and shows the most unusual ones.
Any other arguments go to stream.py, such as --events=FILE, --top=N and --shared-memory."""

from __future__ import annotations

import argparse
import hashlib
import os
import sys
from pathlib import Path

from scripts import pypi
from scripts.shell import DEPS, ROOT, SetupError, provide, run, say

HERE = Path(__file__).resolve().parent


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="make anomalies ARGS=",
        description=__doc__,
        epilog="Example: make anomalies ARGS=--top=30",
        allow_abbrev=False,
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to run")
    parser.add_argument("--cache", type=Path, default=DEPS / "anomalies", help="for its files")
    options, others = parser.parse_known_args()
    folder = options.cache.resolve() / "export"
    variables = {"PYTHONPATH": str(ROOT / "python"), "OPENBLAS_NUM_THREADS": "1"}
    sources = [HERE / "train.py", *sorted((ROOT / "python" / "whelk" / "pipeline").glob("*.py"))]
    try:
        python = pypi.environment("anomalies")

        def fill() -> None:
            say("Training on the breast biopsies of William H. Wolberg, University of Wisconsin")
            run([python, HERE / "train.py", folder], variables)

        provide(folder, hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest(), fill)
        say(f"The model repository and the events are in {folder}")
        command = [python, HERE / "stream.py", folder / "models" / "biopsies"]
        command += [f"--program={options.build.resolve() / 'bin' / 'whelk'}"]
        command += [f"--events={folder / 'events.csv'}", *others]
        sys.stdout.flush()
        os.execve(python, [str(word) for word in command], {**os.environ, **variables})
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
