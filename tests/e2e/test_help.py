"""Each command's help fits a terminal, and has examples that the command accepts."""

import re
import shlex
import subprocess
import sys

import pytest

from harness import environment
from harness.server import run

WIDTH = 80
EXAMPLES = ["run", "embeddings", "movielens", "anomalies", "walkthrough"]


def examples_in(text):
    assert [line for line in text.splitlines() if len(line) > WIDTH] == []
    found = re.search(r"^Examples?:(.*?)(\n\n|\Z)", text, re.MULTILINE | re.DOTALL)
    assert found, text
    return [shlex.split(line.partition(" > ")[0]) for line in found[1].strip().splitlines()]


def test_every_command_has_examples_that_it_accepts(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "model.onnx").touch()
    overview = run("whelk", "--help").stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.MULTILINE)
    assert {"serve", "perf_client"} <= set(commands)
    examples = examples_in(overview)
    for command in commands:
        own = examples_in(run("whelk", command, "--help").stdout)
        assert all(command in words[:2] for words in own)
        examples += own
    for words in examples:
        # The flags before --help are read first, so a wrong one is still an error.
        result = run(*words, "--help", cwd=tmp_path)
        assert (result.returncode, result.stderr) == (0, ""), words


@pytest.mark.parametrize("command", ["serve", "tritonserver", "trtserver"])
def test_a_servers_main_flags_come_first_and_again_by_topic(command):
    opening, _, topics = run("whelk", command, "--help").stdout.partition("\nGeneral:\n")
    first = re.findall(r"^  --\S+", opening, re.MULTILINE)
    assert len(first) == 10
    assert set(first) < set(topics.splitlines())


@pytest.mark.parametrize("target", ["help", *EXAMPLES])
def test_make_and_the_examples_have_help(target):
    command = [sys.executable, "-m", "scripts", target, "--help"]
    variables = {"COLUMNS": str(WIDTH)}
    text = subprocess.check_output(command, cwd=environment.ROOT, env=variables, text=True)
    assert examples_in(text)
