"""whelk tune, with real models. tests/unit/tune has the search itself.

Runs have one CPU, so that the same configs are tried on any machine. A model of two instances
is then tried with one and with four. Which of two similar configs wins is never asserted.
"""

import contextlib
import json
import os
import pty
import random
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from harness import ensembles, environment, models, openvino, repeat, spy, wire
from harness.models import Model, Tensor, config_text
from harness.server import check_sanitizers
from harness.waiting import PATIENCE_S, wait_until

BRIEF = ("--window-ms=1", "--time-budget-secs=1000")
ONE_INSTANCE = "instance_group { count: 1 kind: KIND_CPU }"
# What tests/unit/tune/subject_test.c expects when every knob changes, which no run is sure to do.
EVERY_KNOB = """backend: 'onnxruntime' max_batch_size: 16
dynamic_batching { preferred_batch_size: [ 8 ] max_queue_delay_microseconds: 200 }
instance_group [ { count: 4 kind: KIND_CPU } ]
parameters { key: "intra_op_thread_count" value { string_value: "1" } }
optimization { execution_accelerators { cpu_execution_accelerator: [ { name: "openvino" } ] } }
"""


@contextlib.contextmanager
def start(*arguments, variables=None, stderr=subprocess.PIPE, cwd=None):
    cpu = random.choice(sorted(os.sched_getaffinity(0)))
    command = ["taskset", "-c", str(cpu), environment.program("whelk"), "tune", *BRIEF, *arguments]
    env = environment.variables() | {"TERM": "xterm"} | (variables or {})
    options = {"stdout": subprocess.PIPE, "stderr": stderr, "env": env, "cwd": cwd}
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def tune(*arguments, status=0, **options):
    with start(*arguments, **options) as process:
        stdout, stderr = process.communicate(timeout=PATIENCE_S)
    check_sanitizers(stderr)
    assert process.returncode == status, stderr
    return subprocess.CompletedProcess(arguments, status, stdout, stderr)


def row(result, number):
    return re.search(rf"^ +{number}  +[a-zA-Z].*", result.stderr, re.MULTILINE)[0]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def moody(folder, name="moody", **moods):
    lines = ["instance_group { count: 2 kind: KIND_CPU } # as ever"] + [
        f'parameters {{ key: "{key}" value {{ string_value: "{mood}" }} }}'
        for key, mood in moods.items()
    ]
    tensors = [Tensor("INPUT0", "FP32", (1,))], [Tensor("OUTPUT0", "FP32", (1,))]
    library = spy.library("moody")
    text = config_text("moody", 0, *tensors, "\n".join(lines))
    return Model(name, text, {"1/.keep": b"", library.name: library}).write(folder)


def test_the_winner_is_written_and_a_config_with_other_outputs_is_not(tmp_path):
    folder = moody(tmp_path, "a<b>&", with_2="slow", with_1="wrong")
    old = (folder / "config.pbtxt").read_text()
    result = tune(folder, "--write", "--chart", tmp_path / "chart.svg")
    assert "outputs differ: output 'OUTPUT0' has 1." in row(result, 2)
    assert re.search(r"Use #3: it has \S+ times the throughput, confirmed in", result.stderr)
    assert "\x1b" not in result.stderr and "\r" not in result.stderr
    assert result.stdout == old.replace("count: 2", "count: 4")
    assert (folder / "config.pbtxt").read_text() == result.stdout
    assert (folder / "config.pbtxt.bak").read_text() == old
    assert len(files(folder)) == 4
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    assert "a<b>&: throughput against latency" in chart.itertext()
    assert len(chart.findall(".//{*}polyline")) == 2


@pytest.mark.parametrize(
    ("mood", "reason"),
    [
        ("failing", r"left out: did not load: .*not today"),
        ("crashing", r"left out: did not answer: its process crashed \(Killed.*is crashing"),
    ],
)
def test_the_search_goes_on_after_a_fault(tmp_path, mood, reason):
    folder = moody(tmp_path, with_1=mood)
    before = files(tmp_path)
    result = tune(folder)
    assert re.search(reason, row(result, 2))
    assert re.search(r"moody +4 .* [µm]?s +\d+", row(result, 3))
    assert re.search(r"count: [24]", result.stdout) and "moody " not in result.stdout
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("mood", "when"), [("random", "asked again"), ("seeded", "after another load")]
)
def test_a_model_that_disagrees_with_itself_is_said_to(tmp_path, mood, when):
    result = tune(moody(tmp_path, with_1=mood, with_2=mood), "--max-configs=2", "--tolerance=0")
    assert f"the model is not deterministic: {when}: output 'OUTPUT0'" in result.stderr
    assert "outputs differ" not in result.stderr


def test_a_wider_tolerance_admits_a_difference(tmp_path):
    result = tune(moody(tmp_path, with_1="wrong"), "--max-configs=2", "--tolerance=1000")
    assert "differ" not in result.stderr and "left out" not in row(result, 2)


def test_the_budget_ends_a_load_that_hangs(tmp_path):
    result = tune(moody(tmp_path, with_2="hanging"), "-t", "1", status=1)
    assert "before anything was measured; raise --time-budget-secs" in result.stderr
    assert result.stdout == ""


def test_a_missed_goal_shows_in_the_status(tmp_path):
    folder = moody(tmp_path, with_2="slow")
    result = tune(folder, "--latency-goal-ms=0.5", "--max-configs=1", "--write", status=2)
    assert "the goal of 500 µs is not met" in result.stderr and "is not changed" in result.stderr
    assert result.stdout == (folder / "config.pbtxt").read_text()


def test_an_interruption_gives_the_best_so_far_and_writes_nothing(tmp_path):
    folder = moody(tmp_path, with_1="slow", with_4="hanging")
    text = (folder / "config.pbtxt").read_text()
    (folder / "config.pbtxt").write_text(text.replace("count: 2", "count: 1"))
    before = files(tmp_path)
    with start(folder, "--write", "--verbose") as process:
        hanging = next(filter(None, (re.match(r"moody (\d+) is hang", x) for x in process.stderr)))
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
        assert process.stdout.read() == text
        assert process.wait() == 130
    check_sanitizers(rest)
    assert "Interrupted: #2 is the best so far, and is not confirmed" in rest
    assert files(tmp_path) == before
    assert not Path(f"/proc/{hanging[1]}").exists()


def test_a_terminal_gets_a_line_of_progress(tmp_path):
    ours, theirs = pty.openpty()
    shown = bytearray()

    def has_progress():
        shown.extend(os.read(ours, 4096))
        return re.search(rb"\r\[-+\] \d+ of 1000 s, trying #2\x1b\[K", shown)

    with start(moody(tmp_path, with_1="hanging"), stderr=theirs) as process:
        os.close(theirs)
        wait_until(has_progress, "the line of progress")
        process.terminate()
        assert process.wait(PATIENCE_S) == 130
    os.close(ours)


def test_a_bare_file_gets_a_whole_config_that_serves(tmp_path, serve):
    model = models.add_sub(config=None)
    (tmp_path / "add_sub.onnx").write_bytes(model.onnx)
    absent = {"WHELK_OPENVINO_LIBRARY": str(tmp_path / "absent")}
    result = tune("add_sub.onnx", "--max-configs=2", "-b2", cwd=tmp_path, variables=absent)
    assert re.search(r"ONNX Runtime +2 +- +4 .* present", row(result, 1))
    assert re.search(r"OpenVINO .* left out: OpenVINO did not run it: \w", row(result, 2))
    assert "Keep the present config" in result.stderr
    model.config = result.stdout
    assert serve(model).infer("add_sub", wire.add_sub_request(4)).status == 200


def test_openvino_is_tried_and_agrees(tmp_path):
    folder = models.add_sub(datatype="FP32", config=ONE_INSTANCE).write(tmp_path)
    result = tune(folder, "--max-configs=2", variables=openvino.variables())
    assert re.search(r"OpenVINO +1 .* [µm]?s +\d+", row(result, 2))


@pytest.mark.slow
def test_a_tuned_config_loads_in_triton_too(tmp_path, serve):
    """Real runs, on a model that gains much from batches: with a config, and without one."""
    weights = {"W": np.random.default_rng(0).standard_normal((2048, 2048), np.float32)}
    tensors = [Tensor("X", "FP32", (2048,))], [Tensor("Y", "FP32", (2048,))]
    nodes = [models.node("MatMul", "X W", "Y")]
    tuned = []
    for name, config in ("written", ONE_INSTANCE), ("completed", None):
        model = models.onnx_model(
            name, nodes, *tensors, weights=weights, max_batch_size=2, config=config
        )
        folder = model.write(tmp_path / "before")
        result = tune(folder, "--window-ms=20", "--max-configs=5", variables=openvino.variables())
        tuned.append(Model(name, result.stdout, model.files))
    tuned.append(Model("every_knob", EVERY_KNOB, model.files))
    request = wire.inputs(X=np.ones((2, 2048), np.float32))
    for program in "whelk", "triton":
        server = serve(*tuned, program=program, variables=openvino.variables())
        assert [server.infer(model.name, request).status for model in tuned] == [200] * 3


def test_a_goal_in_the_config_is_the_default_and_its_refusals_are_no_failure(tmp_path):
    config = """dynamic_batching {}
    parameters { key: "whelk.latency_goal_ms" value { string_value: "2.5" } }
    parameters { key: "execute_delay_ms" value { string_value: "5" } }"""
    folder = models.copier(dims=(1,), max_batch_size=8, config=config).write(tmp_path)
    result = tune(folder, "--max-configs=1", status=2)
    assert "with a p99 of at most 2.5 ms" in result.stderr and "over the goal" in row(result, 1)


def test_inputs_are_made_to_fit_or_asked_for(tmp_path):
    result = tune(models.lookup().write(tmp_path), "--max-configs=1")
    assert "the model refuses random integers, so they are 0 or 1" in result.stderr
    folder = models.copier(max_batch_size=2).write(tmp_path)
    assert "as in --shape INPUT0:16" in tune(folder, status=1).stderr
    assert "max_batch_size is 2" in tune(folder, "-b3", status=1).stderr
    tune(".", "--shape=INPUT0:5", "--max-configs=1", cwd=folder)


def test_a_decoupled_model_is_tuned_with_real_data(tmp_path):
    steps = [{"IN": {"content": [4, 5, 6][:n], "shape": [n]}} for n in (3, 1)]
    (tmp_path / "data.json").write_text(json.dumps({"data": steps}))
    folder = repeat.model().write(tmp_path)
    result = tune(folder, "--input-data", tmp_path / "data.json", "--max-configs=2")
    assert re.search(r"repeat +2 .* [µm]?s +\d+", row(result, 2))


def test_a_full_queue_limits_the_load_and_is_no_failure(tmp_path):
    config = """dynamic_batching { default_queue_policy { max_queue_size: 1 } }
    parameters { key: "execute_delay_ms" value { string_value: "2" } }"""
    folder = models.copier(dims=(1,), max_batch_size=8, config=config).write(tmp_path)
    assert re.search(r" [1-4]  present", row(tune(folder, "--max-configs=1"), 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name one model's folder or file"),
        ("m/nothing", "cannot tune 'm/nothing': No such file"),
        ("m", "it has no version, such as '1', and no config.pbtxt; try whelk tune m/copier"),
        ("m/copier/1", "try whelk tune m/copier\n"),
        ("m/copier/config.pbtxt", "is a config; name the model's folder"),
        ("m/pair", "each with a share of the goal: whelk tune m/copier\n"),
        ("m/talk", "compare configs with whelk perf -m talk"),
        ("m/typo", "config.pbtxt:1:1: unknown field 'bakend'"),
        ("a.onnx --write", "as in models/a/1/model.onnx"),
        ("a.onnx", "the present config: did not load"),
        ("m/copier -l 5ms", "--latency-goal-ms: expected a number from 0.001"),
        ("m/copier --chart a.png", "--chart: expected a name that ends in .svg"),
        ("m/copier --chart no/a.svg", "--chart: cannot write 'no/a.svg'"),
    ],
)
def test_a_mistake_is_named_with_what_to_do(tmp_path, arguments, message):
    steps = [ensembles.copy("copier", "A", "B"), ensembles.copy("copier", "B", "C")]
    models.repository(
        tmp_path / "m",
        models.copier(),
        models.copier("talk", config="sequence_batching {}"),
        ensembles.ensemble("pair", [], [], *steps),
        Model("typo", "bakend: 'x'"),
    )
    (tmp_path / "a.onnx").write_text("no model")
    result = tune(*arguments.split(), cwd=tmp_path, status=1)
    assert message in result.stderr and result.stdout == ""


def test_the_help_has_an_example():
    assert "whelk tune models/resnet --latency-goal-ms" in tune("--help").stdout
