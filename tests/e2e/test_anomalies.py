"""examples/anomalies, whose real data are slow to set up, and the benchmark of the stage."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from bench import pipeline as bench
from bench.rig import Rig
from harness import autoencoders, environment
from scripts.shell import SetupError


def run(*arguments):
    variables = environment.variables() | {"PYTHONPATH": str(environment.ROOT / "python")}
    command = [sys.executable, "-m", *map(str, arguments)]
    options = {"cwd": environment.ROOT, "env": variables, "capture_output": True, "text": True}
    return subprocess.run(command, check=False, **options)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_example_finds_the_malignant_biopsies(tmp_path):
    example = ["examples.anomalies", f"--build={environment.BUILD}", f"--cache={tmp_path}"]
    as_csv = run(*example)
    assert as_csv.returncode == 0, as_csv.stderr
    assert "Scoring: 100%" in as_csv.stderr
    assert "The 10 most anomalous of 476 rows" in as_csv.stdout
    assert float(re.search(r"AUC: (\S+), with 241 known", as_csv.stdout)[1]) >= 0.85

    as_json = run(*example, f"--events={tmp_path}/export/events.jsonl", "--shared-memory")
    assert as_json.stdout.partition("The 10")[2] == as_csv.stdout.partition("The 10")[2]

    wrong = run(*example, f"--events={autoencoders.DATA / 'events.csv'}")
    assert wrong.returncode == 1
    assert "events.csv has no column 'thickness'" in wrong.stderr.splitlines()[-1]


def test_the_benchmark_checks_its_scores(tmp_path, monkeypatch):
    if not (environment.BUILD / "backends/onnxruntime/libonnxruntime.so").exists():
        pytest.skip("this build was not made by the Makefile, so it has no engine of its own")
    for name, value in environment.variables().items():
        monkeypatch.setenv(name, value)
    cpus = sorted(os.sched_getaffinity(0))
    rig = Rig(environment.BUILD, None, None, None, cpus[0], cpus[-1], 0.1, tmp_path)
    assert bench.stream(rig, bench.WHELK, 10_000, use_shared_memory=True).events_per_second > 0

    tables = bench.samples(tmp_path / "pipeline-whelk" / bench.MODEL)
    tables[1]["expected"] = np.roll(tables[1]["expected"], 1)
    monkeypatch.setattr(bench, "samples", lambda _: tables)
    with pytest.raises(SetupError, match="wrong answer for table 1"):
        bench.stream(rig, bench.WHELK, 10_000, use_shared_memory=False)
