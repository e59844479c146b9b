"""Runs a fuzz target of tests/fuzz on many inputs at once, for the tests of properties."""

import subprocess
import tempfile
from pathlib import Path

from scripts import fuzz_corpus

from . import environment


def shown(target, inputs, every_split=False):
    """What the target made of each input. It holds them to its own properties too."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder) / "inputs.gz"
        fuzz_corpus.write(corpus, inputs)
        program = environment.BUILD / "tests" / "fuzz" / f"{target}_fuzz"
        done = subprocess.run(
            [program, "--show", *["--every-split"] * every_split, corpus],
            env=environment.variables(),
            capture_output=True,
            text=True,
            check=False,
        )
    assert done.returncode == 0, done.stderr
    results = [bytes.fromhex(line) for line in done.stdout.splitlines()]
    assert len(results) == len(inputs)
    return results
