"""The benchmarks run, and notice a wrong answer. No test here looks at a speed."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from bench import calls, chart, merlin, recommender, report, walkthrough
from bench.measures import Figure
from bench.rig import BATCHING, Rig
from bench.workloads import USUAL, WORKLOADS
from harness import environment, wire, workflows
from scripts import process
from scripts.shell import SetupError

SHAPES = {"json": (4, 1), "binary": (4, 1), "grpc": (2, 4)}
NEED_THE_HUB = ("resnet", "netdef")


@pytest.fixture
def rig(tmp_path, monkeypatch):
    if not (environment.BUILD / "backends/onnxruntime/libonnxruntime.so").exists():
        pytest.skip("this build was not made by the Makefile, so it has no engine of its own")
    for name, value in environment.variables().items():
        monkeypatch.setenv(name, value)
    cpus = sorted(os.sched_getaffinity(0))
    return Rig(environment.BUILD, None, None, None, cpus[0], cpus[-1], 0.1, tmp_path)


@pytest.mark.parametrize("encoding", SHAPES)
def test_the_load_generator_accepts_right_replies_only(rig, encoding):
    with rig.whelk("mlp") as server:
        traffic = calls.ENCODINGS[encoding](server.ports, rig.model("mlp"))
        assert len({exchange.reply for exchange in traffic.exchanges}) == len(traffic.exchanges)
        assert rig.load(server, traffic, SHAPES[encoding]).calls_per_second > 0

        first, *others = traffic.exchanges
        for wrong in (others[0].reply, first.reply + b"!", first.reply[:-1]):
            spoilt = traffic._replace(exchanges=[*others, first._replace(reply=wrong)])
            with pytest.raises(SetupError, match="wrong reply"):
                dataclasses.replace(rig, seconds=60).load(server, spoilt, SHAPES[encoding])


@pytest.mark.parametrize("encoding", SHAPES)
def test_a_wrong_answer_is_noticed_before_the_load(rig, encoding):
    model = rig.model("add_sub")
    crossed = model._replace(samples=[model.samples[0]._replace(outputs=model.samples[1].outputs)])
    with (
        rig.whelk("add_sub") as server,
        pytest.raises(SetupError, match="wrong answer for OUTPUT0"),
    ):
        calls.ENCODINGS[encoding](server.ports, crossed)


def test_the_ensemble_runs_three_steps_for_each_checked_answer(rig):
    model = rig.model("add_sub_chain")
    with rig.whelk(model.name) as server:
        calls.ENCODINGS["json"](server.ports, model)
        statistics = wire.request(server.ports.http, "GET", "/v2/models/add_sub/stats").json()
        assert statistics["model_stats"][0]["inference_count"] == 3 * len(model.samples)
        with pytest.raises(SetupError, match="wrong answer for OUTPUT0"):
            calls.ENCODINGS["json"](server.ports, model._replace(samples=model.member.samples))


def test_the_python_model_runs_in_the_peers_environment_and_its_time_is_counted(rig):
    rig = dataclasses.replace(rig, triton_env=Path(sys.prefix))
    with rig.whelk("add_sub_python") as server:
        traffic = calls.ENCODINGS["json"](server.ports, rig.model("add_sub_python"))
        assert rig.load(server, traffic, SHAPES["json"]).calls_per_second > 0
        (worker,) = process.descendants(server.process.pid)
        of_worker = process.cpu_seconds(SimpleNamespace(pid=worker))
        assert process.cpu_seconds(server.process) > of_worker > 0


def test_the_recommender_gives_numpys_answers_in_any_batch(rig):
    rig, scale = dataclasses.replace(rig, pyarrow_python=workflows.interpreter()), 0.001
    model = recommender.load(scale, rig.scratch).model()
    with merlin.unloaded(rig, scale, rig.scratch / "plans", BATCHING) as server:
        merlin.load_models(server)
        traffic = calls.ENCODINGS["grpc"](server.ports, model)
        assert len({exchange.reply for exchange in traffic.exchanges}) == len(model.samples)
        assert rig.load(server, traffic, SHAPES["grpc"]).calls_per_second > 0
    assert any((rig.scratch / "plans").iterdir())


def test_preprocessing_is_held_to_pillows_own_tensors(rig, monkeypatch):
    ours, _ = WORKLOADS["photos"].measure.trials(rig)
    assert ours.run().value > 0
    photo = walkthrough.photos(None)[0]
    brighter = photo._replace(outputs={"OUTPUT": photo.outputs["OUTPUT"] + 2 * walkthrough.LEVEL})
    monkeypatch.setattr(walkthrough, "photos", lambda _: [brighter])
    with pytest.raises(SetupError, match="wrong answer for OUTPUT"):
        ours.run()


@pytest.mark.parametrize(("value", "verdict"), [(499, "met"), (501, "MISSED")])
def test_a_row_without_peers_is_held_to_its_limit(value, verdict):
    result = report.Result(
        WORKLOADS["merlin-cached"], [report.Series("whelk", "", [Figure(value)])]
    )
    assert f"under 500: {verdict}" in report.table([result])


def test_a_row_without_triton_is_charted_against_its_own_peer():
    ours, peer = (report.Series(s, "", [Figure(v)]) for s, v in (("whelk", 500), ("Pillow", 200)))
    for sides, label in (([ours, peer], ">500 (2.5x)<"), ([ours], ">500<")):
        assert label in chart.svg([report.Result(WORKLOADS["photos"], sides)], [])


def test_a_peer_is_credited_with_its_best_median():
    def series(side, setting, *values, busy=1.0):
        return report.Series(side, setting, [Figure(value, busy) for value in values])

    sides = [
        series("whelk", "", 500, 900, 600, busy=0.5),
        series("Triton", "plain", 100, 100, 400),
        series("Triton", "batching", 120, 110, 130),
    ]
    table = " ".join(report.table([report.Result(WORKLOADS["json"], sides)]).split())
    assert "600 (500 to 900) | Triton, batching | 120 (110 to 130) | 5.00x" in table
    assert "at least 6x: MISSED" in table
    assert "nginx | not run" in table
    assert "whelk had only 50% of its CPU" in table


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_row_runs(tmp_path):
    environment.triton_command()  # skips if there is no Triton
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the benchmarks need two CPUs")
    flags = [f"--build={environment.BUILD}", f"--triton-env={os.environ['WHELK_TRITON_ENV']}"]
    flags += [f"--output={tmp_path}", "--rounds=1", "--seconds=0.2"]
    flags.append(f"--pyarrow-python={workflows.interpreter()}")
    subprocess.run([sys.executable, "-m", "bench", *flags], cwd=environment.ROOT, check=True)
    table = (tmp_path / "results.md").read_text()
    assert all(WORKLOADS[name].title in table for name in USUAL if name not in NEED_THE_HUB)
    assert WORKLOADS["grpc"].title in "".join(
        ElementTree.parse(tmp_path / "chart.svg").getroot().itertext()
    )
