"""All 2^32 floats through the JSON printer and reader; tests/unit/frontend/every_float.c has the
checks, and `make test` runs it on a sample."""

import subprocess

import pytest

from harness import environment


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_every_float_prints_shortest_and_reads_back():
    program = environment.BUILD / "tests" / "unit" / "frontend" / "every_float"
    result = subprocess.run([program], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == f"{2**32} floats are right\n"
