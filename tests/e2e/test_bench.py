"""The benchmarks run, and notice a wrong answer. No test here looks at a speed."""

import contextlib
import dataclasses
import http.server
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from bench import (
    callgrind,
    calls,
    chart,
    instructions,
    merlin,
    recommender,
    record,
    report,
    walkthrough,
)
from bench.measures import Figure
from bench.rig import BATCHING, Rig, Server
from bench.workloads import USUAL, WORKLOADS
from harness import environment, wire, workflows
from scripts import process
from scripts.peers.triton import Ports
from scripts.shell import SetupError

SHAPES = {"json": (4, 1), "binary": (4, 1), "grpc": (2, 4)}
NEED_THE_HUB = ("resnet", "netdef", "minilm", "together")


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
        assert rig.load(server, traffic, SHAPES[encoding], "--calls=21").calls_per_second > 0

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


@pytest.mark.parametrize("encoding", ["binary", "grpc"])
def test_large_requests_arrive_whole_and_as_often_as_asked(rig, encoding):
    with rig.whelk("image") as server:
        traffic = calls.ENCODINGS[encoding](server.ports, rig.model("image"))
        rig.load(server, traffic, SHAPES[encoding], "--calls=21")
        (statistics,) = calls.get_json(server.ports, "/v2/models/image/stats")["model_stats"]
    assert statistics["inference_count"] == len(traffic.exchanges) + 21
    if encoding == "binary":
        first = traffic.exchanges[0]
        with rig.sink(first.reply) as sink:
            load = rig.load(sink, calls.Traffic("http", [first]), (4, 1), "--calls=21")
            assert load.calls_per_second > 0


@contextlib.contextmanager
def scripted(answer):
    """A server whose status for the n-th request is answer(n), and the load for it."""
    numbers = iter(range(1000))

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            status = answer(next(numbers))
            self.wfile.write(b"HTTP/1.1 %d X\r\nContent-Length: 2\r\n\r\nok" % status)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.handle_request, daemon=True)
        thread.start()
        traffic = calls.Traffic("http", [calls.Exchange(b"GET / HTTP/1.1\r\n\r\n", b"ok")])
        yield Server(SimpleNamespace(pid=os.getpid()), Ports(server.server_port, 0, 0), 0), traffic
        thread.join()


def test_an_open_loop_counts_a_stall_in_every_call_that_it_delays(rig):
    def stall_once(number):
        time.sleep(0.25 if number == 0 else 0)
        return 200

    # The stalled call is in the warm-up, and all ten measured ones are due within 125 ms.
    with scripted(stall_once) as (server, traffic):
        load = rig.load(server, traffic, (1, 1), "--rate=100", "--goal-us=100000")
    assert load.calls_per_second == pytest.approx(100)
    assert min(load.p50_seconds, load.lag_p99_seconds) > 0.125
    assert load.timely_per_second == 0


def test_a_refusal_is_no_answer_and_is_taken_only_with_a_goal(rig):
    with scripted(lambda number: 503 if number % 5 == 0 else 200) as (server, traffic):
        load = rig.load(server, traffic, (1, 1), "--rate=100", "--goal-us=100000000")
    assert (load.timely_per_second, load.refused_per_second) == pytest.approx((80, 20))
    for status, flags in ((503, []), (500, ["--goal-us=1000"])):
        with (
            scripted(lambda _, status=status: status) as (server, traffic),
            pytest.raises(SetupError, match=f"wrong reply: HTTP/1.1 {status}"),
        ):
            rig.load(server, traffic, (1, 1), "--rate=100", *flags)


@pytest.mark.parametrize("row", ["two-threads", "two-threads-turns"])
def test_two_threads_in_process_get_their_own_answers(rig, row):
    if rig.server_cpu == rig.load_cpu:
        pytest.skip("two threads need two CPUs")
    ours, *_ = WORKLOADS[row].measure.trials(dataclasses.replace(rig, seconds=0.01))
    assert min(ours.run().details.values()) > 0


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
        assert rig.load(server, traffic, SHAPES["json"], "--calls=21").calls_per_second > 0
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
        assert rig.load(server, traffic, SHAPES["grpc"], "--calls=21").calls_per_second > 0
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


def result_of(row, **sides):
    series = [
        report.Series(*name.partition("_")[::2], [Figure(value) for value in values])
        for name, values in sides.items()
    ]
    return report.Result(WORKLOADS[row], series)


@pytest.mark.parametrize(
    ("row", "ours", "verdict"),
    [
        ("resnet", 85, "BEHIND MLServer"),
        ("resnet", 95, "No row is behind MLServer"),
        ("memory", 115, "BEHIND MLServer"),
        ("memory", 105, "No row is behind MLServer"),
        ("overload", 89, "at least 90: MISSED"),
        ("overload", 91, "at least 90: met"),
    ],
)
def test_whelk_is_held_to_its_rivals_and_to_a_floor(row, ours, verdict):
    assert verdict in report.table([result_of(row, whelk=[ours], MLServer=[90, 100, 110])])


def test_a_generator_at_its_limit_is_reported():
    series = report.Series("whelk", "", [Figure(500, server_busy=1, generator_busy=0.97)])
    assert "the load generator used 97%" in report.table(
        [report.Result(WORKLOADS["mlp"], [series])]
    )


def test_only_what_has_clearly_lost_is_left_out_of_later_rounds():
    tritons = {"Triton_a": [100, 120], "Triton_b": [80, 101], "Triton_c": [80, 99]}
    result = result_of("grpc", whelk=[900, 1000], MLServer=[10, 20], **tritons)
    assert [series.setting for series in result.contenders()] == ["", "", "a", "b"]
    assert [side for side in result.best() if result.has_no_chance(side)] == ["MLServer"]


def test_results_are_drawn_again_from_several_runs(tmp_path):
    detailed = report.Series("whelk", "batching", [Figure(1, 0.5, 0.25, {"late/s": 2})])
    old = {
        "grpc": result_of("grpc", whelk=[1]),
        "json": report.Result(WORKLOADS["json"], [detailed]),
    }
    new = {"grpc": result_of("grpc", whelk=[2, 3])}
    files = [tmp_path / "old.json", tmp_path / "new.json"]
    for file, results in zip(files, (old, new)):
        record.write(file, {row: record.Row(found, [file.stem]) for row, found in results.items()})
    assert list(record.read(files).items()) == [
        ("json", record.Row(old["json"], ["old"])),
        ("grpc", record.Row(new["grpc"], ["new"])),
    ]
    for text, problem in (
        ('{"version": 2}', "expected version 1, got 2"),
        ("{}", "lacks 'version'"),
    ):
        files[0].write_text(text)
        with pytest.raises(SetupError, match=f"old.json is not .*{problem}"):
            record.read(files)


def test_an_object_is_not_charged_with_the_instructions_of_what_it_calls():
    dump = "events: Ir\nob=a\nfn=f\n1 5\ncob=b\ncfn=g\ncalls=1 9\n2 70\n3 2\nob=b\nfn=g\n9 70\n"
    assert callgrind.by_object(dump) == {"a": 7, "b": 70}


def test_instructions_are_held_to_the_stored_figures_of_their_compiler():
    stored = instructions.read(instructions.STORED)
    assert tuple(stored.per_request) == callgrind.PATHS

    def found(factor):
        count = round(factor * stored.per_request["grpc"])
        return stored._replace(per_request={**stored.per_request, "grpc": count})

    instructions.judge(stored, found(1.02), strict=True)
    for factor in (1.04, 0.96):
        with pytest.raises(SetupError, match=r"^grpc went from .*--update"):
            instructions.judge(stored, found(factor), strict=False)
    other = found(2)._replace(build="Clang 19")
    instructions.judge(stored, other, strict=False)
    with pytest.raises(SetupError, match="this build is Clang 19"):
        instructions.judge(stored, other, strict=True)


@pytest.mark.slow
@pytest.mark.timeout(1200)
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
