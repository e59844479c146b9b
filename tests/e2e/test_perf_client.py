"""perf_client against whelk and real Triton: what it sends, prints and leaves. Never how fast."""

import base64
import contextlib
import csv
import functools
import html
import itertools
import json
import os
import pty
import re
import resource
import signal
import struct
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import analyzer, canned, ensembles, environment, gpu, models, pymodels, sequences
from harness.models import Tensor
from harness.server import check_sanitizers, run
from harness.waiting import PATIENCE_S, wait_until

# Any three windows in a row that are not empty count as stable, however busy the machine is.
QUICK = ["-p", "15", "-s", "1e9", "-r", "2000"]
COLUMNS_1_12 = (
    "Concurrency,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,"
    "Server Compute,Client Recv,p50 latency,p90 latency,p95 latency,p99 latency"
)
WAYS = {"http": [], "grpc": ["-i", "grpc"], "stream": ["-i", "grpc", "--streaming"]}
ODD_NAME = "<b>&\"it's"
DELAY_US = 5000

RECORDER = """
    def execute(self, requests):
        with open(os.environ["RECORD"], "a") as record:
            for request in requests:
                seen = {each.name(): each.as_numpy().tolist() for each in request.inputs()}
                seen |= {"id": request.correlation_id(), "flags": request.flags()}
                seen |= json.loads(request.parameters())
                print(json.dumps(seen, default=bytes.decode), file=record)
        return [answer(OUT=given(request)) for request in requests]
"""


def shared_models():
    pair = [Tensor("x", "INT32", (16,))], [Tensor("y", "INT32", (16,))]
    return [
        models.add_sub(),
        models.add_sub("batched", config="dynamic_batching {}"),
        models.copier("copier", dims=(-1, 2)),
        models.lookup(),
        sequences.summer("summer"),
        ensembles.ensemble(
            "twice",
            *pair,
            ensembles.step("add_sub", "INPUT0=x INPUT1=x", "OUTPUT0=t"),
            ensembles.step("batched", "INPUT0=t INPUT1=x", "OUTPUT0=y"),
        ),
    ]


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return tmp_path_factory.mktemp("record") / "requests"


@pytest.fixture(scope="module")
def server(serve_module, record):
    inputs = [
        Tensor("IN", "INT32", (-1,)),
        Tensor("TEXT", "BYTES", (2,)),
        Tensor("MAYBE", "FP32", (-1,), "optional: true"),
    ]
    delay = pymodels.parameter("execute_delay_ms", DELAY_US // 1000)
    return serve_module(
        *shared_models(),
        *(models.identity(datatype, (3,)) for datatype in ("BOOL", "FP16", "FP64", "UINT8")),
        models.add_sub(ODD_NAME),
        models.add_sub("cached", config="response_cache { enable: true }"),
        models.versioned(config="version_policy { all {} }"),
        models.copier("slow", dims=(1,), config=delay),
        models.copier("stream", dims=(1,), config=pymodels.DECOUPLED),
        sequences.witness("named", "BYTES"),
        pymodels.model("recorder", RECORDER, inputs=inputs, batch=4),
        pymodels.model("story", RECORDER, batch=4, config=sequences.batching("oldest {}")),
        flags=[
            "--allow-client-shm=true",
            "--cache-config=local,size=1048576",
            "--http-header-forward-pattern=x-team",
        ],
        variables={"RECORD": record},
    )


@pytest.fixture(scope="module")
def triton(serve_module):
    return serve_module(*shared_models(), program="triton")


@pytest.fixture(params=["server", "triton"])
def either(request):
    return request.getfixturevalue(request.param)


def address(server, flags):
    return ["-u", server.grpc_url if "grpc" in flags else server.http_url]


def perf(server, model, *flags, status=0, program=("perf_client",), **options):
    ended = run(*program, "-m", model, *address(server, flags), *QUICK, *flags, **options)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended


@contextlib.contextmanager
def running(server, model, *flags, stderr=subprocess.PIPE):
    command = [environment.program("perf_client"), "-m", model, *address(server, flags), *QUICK]
    with subprocess.Popen(
        [*command, *flags],
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env=environment.variables(),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    assert any(text in line for line in process.stdout), f"it ended before it said {text!r}"


def finish(process):
    out, err = process.communicate(timeout=PATIENCE_S)
    check_sanitizers(err)
    return out, err


def form(text):
    """With each number as N."""
    return re.sub(r"(?<![p\d.])\d+(\.\d+)?", "N", text)


def levels(ended):
    return re.findall(r"^(?:Concurrency|Request Rate): ([\d.]+),", ended.stdout, re.MULTILINE)


def rows(path):
    return [
        {name: float(value) for name, value in row.items()}
        for row in csv.DictReader(path.read_text().splitlines())
    ]


def regions(server):
    return server.get("/v2/systemsharedmemory/status").json()


@pytest.fixture
def sent(server, record):
    """Runs perf_client, and returns the requests that the model saw."""

    def go(model, *flags):
        record.write_text("")
        perf(server, model, *flags)
        return [json.loads(line) for line in record.read_text().splitlines()]

    return go


def data_file(folder, *entries, name="data.json"):
    (folder / name).write_text(json.dumps({"data": entries}))
    return folder / name


# The report


LEVEL_1_12 = """\
Request concurrency: N
  Client: \n\
    Request count: N
    Throughput: N infer/sec
    Avg latency: N usec (standard deviation N usec)
    p50 latency: N usec
    p90 latency: N usec
    p95 latency: N usec
    p99 latency: N usec
    Avg HTTP time: N usec (send/recv N usec + response wait N usec)
  Server: \n\
    Request count: N
    Avg request latency: N usec (overhead N usec + queue N usec + compute N usec)

"""


def test_a_sweep_prints_and_writes_what_1_12_did(either, tmp_path):
    path = tmp_path / "perf.csv"
    ended = perf(either, "add_sub", "--concurrency-range", "1:4", "-f", path)
    assert levels(ended) == ["1", "2", "3", "4"]
    assert form(ended.stdout).startswith(
        "*** Measurement Settings ***\n  Batch size: N\n  Measurement window: N msec\n"
        "  Latency limit: N msec\n  Concurrency limit: N concurrent requests\n"
        "  Using synchronous calls for inference\n  Stabilizing using average latency\n\n"
    )
    # The server's statistics may show nothing for a window this short.
    assert LEVEL_1_12 in form(ended.stdout)
    assert path.read_text().splitlines()[0] == COLUMNS_1_12
    throughputs = [row["Inferences/Second"] for row in rows(path)]
    assert throughputs == sorted(throughputs)
    assert sorted(row["Concurrency"] for row in rows(path)) == [1, 2, 3, 4]
    assert (tmp_path / "perf.html").exists()
    assert "\r" not in ended.stderr


def test_todays_style_has_the_lines_and_columns_of_perf_analyzer(server, serve, tmp_path):
    _, theirs = analyzer.run(serve, tmp_path, "--request-count=20", "-f", "theirs.csv")
    ours = perf(server, "add_sub", "-f", "ours.csv", program=("whelk", "perf"), cwd=tmp_path)

    def report(text):
        lines = form(text[text.index("Request concurrency") :]).splitlines()
        return [line for line in lines if line and "WARNING" not in line]

    assert report(ours.stdout) == report(theirs)
    assert list(rows(tmp_path / "ours.csv")[0]) == list(rows(tmp_path / "theirs.csv")[0])
    assert "Execution count" in perf(server, "add_sub", "--output-style=current").stdout


def test_the_figures_are_those_of_the_requests(server, tmp_path):
    path = tmp_path / "slow.csv"
    flags = ["--concurrency-range=2", "--percentile=75", "-v", "-f", path, "-p", "40"]
    ended = perf(server, "slow", *flags, "--output-style=current")
    (row,) = rows(path)
    assert row["Server Compute Infer"] >= DELAY_US
    assert DELAY_US <= row["p50 latency"] <= row["p75 latency"] <= row["p99 latency"]
    assert "Pass [3]" in ended.stdout
    assert "Avg latency" not in ended.stdout
    assert "Inferences/Second vs. Client p75 Batch Latency" in ended.stdout
    assert ended.stdout.endswith(f"latency {row['p75 latency']:.0f} usec\n")


def test_an_ensemble_shows_its_models(either, tmp_path):
    ended = perf(either, "twice", "-b", "2", "-f", tmp_path / "perf.csv")
    assert "Composing models: \n  add_sub, version: 1\n" in ended.stdout
    assert "\n  batched, version: 1\n" in ended.stdout
    names = {"perf.csv", "perf.html", "add_sub_v1.perf.csv", "batched_v1.perf.csv"}
    assert {path.name for path in tmp_path.iterdir()} == names
    assert rows(tmp_path / "batched_v1.perf.csv")[0]["Concurrency"] == 1
    assert "<h2>Composing models</h2>" in (tmp_path / "perf.html").read_text()


def test_a_cache_is_pointed_out(server, tmp_path):
    ended = perf(server, "cached", "-f", tmp_path / "perf.csv", "--output-style=current")
    assert "has a response cache" in ended.stderr
    assert "Cache hit count" in ended.stdout
    assert "Server Cache Hit" in rows(tmp_path / "perf.csv")[0]


def test_the_page_stands_alone_and_keeps_names_as_text(server, tmp_path):
    flags = ["--concurrency-range=1:3", "-H", "x-key: hush", "--html", tmp_path / "page"]
    perf(server, ODD_NAME, *flags)
    page = (tmp_path / "page").read_text()
    assert html.unescape(re.search("<h1>([^<]*)</h1>", page)[1]) == ODD_NAME
    assert ODD_NAME not in page
    assert "x-key" in page and "hush" not in page
    assert not re.search(r"<script|src=|href=|url\(|@import", page)
    curve, stack = map(ElementTree.fromstring, re.findall("<svg.*?</svg>", page, re.DOTALL))
    assert len(curve.findall("g[@class='judged']/circle")) == 3
    assert len({bar.get("y") for bar in stack.findall("rect")}) == 3


def test_the_page_can_be_left_out(server, tmp_path):
    perf(server, "add_sub", "-f", "perf.csv", "--no-html", cwd=tmp_path)
    assert COLUMNS_1_12 in perf(server, "add_sub", "-f", "/dev/stdout", cwd=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["perf.csv"]


def test_only_an_earlier_report_is_replaced_unasked(server, tmp_path):
    page = tmp_path / "index.html"
    page.write_text("mine")
    assert (
        "'index.html' is not a report"
        in perf(server, "add_sub", "-f", "index.csv", cwd=tmp_path).stderr
    )
    assert page.read_text() == "mine"
    perf(server, "add_sub", "--html", page)
    perf(server, "batched", "-f", "index.csv", cwd=tmp_path)
    assert "<h1>batched</h1>" in page.read_text()


def test_a_terminal_shows_progress(server):
    ours, theirs = pty.openpty()
    with running(server, "slow", "-p", "60000", stderr=theirs), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        while b"infer/sec" not in shown:
            shown += terminal.read(256)
    assert re.match(rb"\r  \[[#.]{16}\] warming up, \d+ infer/sec", shown)


# The load


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("memory", ["none", "system"])
def test_each_way_to_send(either, way, memory):
    before = either.statistics("batched")
    flags = ["-b", "3", "--concurrency-range=20", "--max-threads=2", "--shared-memory", memory]
    ended = perf(either, "batched", *WAYS[way], *flags)
    assert levels(ended) == ["20"]
    assert "limit" not in ended.stdout
    assert ("Avg HTTP time" if way == "http" else "Avg gRPC time") in ended.stdout
    after = either.statistics("batched")
    assert after["inference_count"] >= before["inference_count"] + 3 * 20
    assert after["inference_stats"]["fail"] == before["inference_stats"]["fail"]
    assert regions(either) == []


@pytest.mark.parametrize("way", WAYS)
def test_the_concurrency_is_what_the_server_holds(serve, gate, way):
    held = serve(gate.model("held"))
    flags = ["--shape=INPUT0:1", "--concurrency-range=37", "--max-threads=2", "-p", "60000"]
    with running(held, "held", *WAYS[way], *flags):
        for _ in range(2):
            execution = gate.next()
            held.wait_for_pending("held", 36)
            execution.answer()


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--concurrency-range 2:7:2", ["2", "4", "6"]),
        ("-t 3", ["3"]),
        ("-t 2 -d -c 3", ["2", "3"]),
        ("--concurrency-range 1:0 -l 1", ["1"]),
        ("--concurrency-range 1:3 --binary-search -l 100000", ["1", "3"]),
    ],
)
def test_ranges(server, flags, expected):
    ended = perf(server, "slow", *flags.split())
    assert levels(ended) == expected
    assert ("went over the set limit of 1 msec" in ended.stderr) == flags.endswith("-l 1")


def test_an_unstable_level_is_reported_and_ends_the_sweep(server):
    flags = ["--concurrency-range=1:3", "-s", "0", "-r", "3", "-p", "100"]

    def with_a_request(style):
        """A model that is starved for all three windows leaves nothing to judge."""
        arguments = ["-m", "slow", "-u", server.http_url, *flags, "--output-style", style]
        ended = run("perf_client", *arguments)
        return None if "No valid requests recorded" in ended.stderr else ended

    for style, status in (("1.12", 0), ("current", 2)):
        ended = wait_until(functools.partial(with_a_request, style), "a window with a request")
        assert ended.returncode == status, ended.stdout + ended.stderr
        assert levels(ended) == ["1"]
        assert "Failed to obtain stable measurement within 3 measurement windows" in ended.stderr


@pytest.mark.parametrize("flags", ["", "--request-distribution=poisson -i grpc --max-threads=2"])
def test_a_rate(either, tmp_path, flags):
    path = tmp_path / "perf.csv"
    ended = perf(either, "add_sub", "--request-rate-range=400.5", *flags.split(), "-f", path)
    assert "Request Rate: 400.5 inference requests per seconds\n" in ended.stdout
    assert f"Using {'poisson' if flags else 'uniform'} distribution" in ended.stdout
    assert rows(path)[0]["Request Rate"] == 400.5


def test_intervals(server, tmp_path):
    (tmp_path / "intervals").write_text("1000\n0\n\n5000\r\n")
    assert levels(perf(server, "add_sub", "--request-intervals", tmp_path / "intervals")) == ["500"]


def test_a_rate_that_cannot_be_kept_counts_the_wait_and_says_so(server, tmp_path):
    flags = ["--request-rate-range=100000:200000", "--max-in-flight=1", "-p", "40"]

    def with_four_requests():
        """The first of the last window may have been sent at any time in the one before."""
        ended = perf(server, "slow", *flags, "-f", tmp_path / "perf.csv")
        return ended if int(re.search(r"Request count: (\d+)", ended.stdout)[1]) >= 4 else None

    ended = wait_until(with_four_requests, "a last window with four requests")
    assert "Could not keep the rate of 100000 requests per second" in ended.stderr
    assert "Delayed Request Count" in ended.stdout
    (row,) = rows(tmp_path / "perf.csv")
    # The last window starts after two others, and its requests were all due at the very start.
    assert min(row["p50 latency"], row["Client Send"]) > 70_000
    assert row["Server Queue"] < row["Client Send"]


@pytest.mark.parametrize("way", WAYS)
def test_sequences_run(either, way):
    ended = perf(either, "summer", *WAYS[way], "--concurrency-range=3", "--sequence-length=3")
    assert re.search(r"Sequence count: \d+ \([\d.]+ seq/sec\)", ended.stdout)
    assert "Using asynchronous calls" in ended.stdout


def by_sequence(requests):
    ordered = sorted(requests, key=lambda seen: seen["id"])
    return [list(group) for _, group in itertools.groupby(ordered, lambda seen: seen["id"])]


def test_every_sequence_starts_and_ends(sent):
    told = by_sequence(sent("story", "--shape=IN:1", "--concurrency-range=2:3"))
    assert len(told) >= 5
    for sequence in told:
        assert [seen["flags"] for seen in sequence] == [1, *[0] * (len(sequence) - 2), 2]
        assert len(sequence) <= 24
    assert sum(len(sequence) < 16 for sequence in told) <= 5  # those that a level's end cut short


def test_each_run_has_sequence_ids_of_its_own(sent):
    first, second = ({seen["id"] for seen in sent("story", "--shape=IN:1")} for _ in range(2))
    assert first.isdisjoint(second)
    assert all(0 < number < 2**31 for number in first | second)


def test_streams_of_data_are_sequences(sent, tmp_path):
    streams = [[1, 2, 3], [4, 5], [6]]
    path = data_file(tmp_path, *([{"IN": [n]} for n in stream] for stream in streams))
    flags = ["--request-rate-range=900", "--num-of-sequences=3", "--shared-memory=system"]
    told = by_sequence(sent("story", "--shape=IN:1", "--input-data", path, *flags))
    values = [[seen["IN"][0][0] for seen in sequence] for sequence in told]
    assert len(values) >= 3
    assert all(seen == whole[: len(seen)] for seen, whole in zip(values, itertools.cycle(streams)))
    assert sum(seen not in streams for seen in values) <= 3
    assert all(sequence[-1]["flags"] & 2 for sequence in told)


def test_other_models(server):
    perf(server, "named")
    for datatype in ("bool", "fp16", "fp64", "uint8"):
        perf(server, f"identity_{datatype}")
    perf(server, "versioned", "-x", "2")
    counts = [server.statistics(f"versioned/versions/{n}")["inference_count"] for n in (1, 2, 3)]
    assert counts[1] > 0 == counts[0] == counts[2]


# The data


def test_made_up_data(sent):
    flags = ["--shape", "IN:50", "--string-length=7", "-b", "2", "-H", "x-team: shore"]
    seen = sent("recorder", *flags)[0]
    assert [len(row) for row in seen["IN"]] == [50, 50]
    assert len(set(seen["IN"][0])) > 10
    assert [len(text) for text in seen["TEXT"][1]] == [7, 7]
    assert seen["x-team"] == "shore"
    assert "MAYBE" not in seen

    seen = sent("recorder", "--shape=IN:2", "--shape=MAYBE:1", "-z", "--string-data=é")[0]
    assert (seen["IN"], seen["TEXT"], seen["MAYBE"]) == ([[0, 0]], [["é", "é"]], [[0.0]])


@pytest.mark.parametrize("flags", ["", "--shared-memory=system", "-i grpc --shared-memory=system"])
def test_json_data_is_sent_in_turn(sent, tmp_path, flags):
    def b64(raw):
        return {"b64": base64.b64encode(raw).decode()}

    first = data_file(
        tmp_path,
        {"IN": [1, 2], "TEXT": ["a", "b"]},
        {"TEXT": b64(b"\1\0\0\0c\0\0\0\0"), "IN": {"content": [3], "shape": [1]}},
    )
    step = {"IN": {"shape": [3], "content": b64(struct.pack("<3i", 4, 5, -6))}, "TEXT": ["", "d"]}
    second = data_file(tmp_path, step | {"MAYBE": {"content": [], "shape": [0]}}, name="more")
    paths = ["--input-data", first, "--input-data", second]
    seen = sent("recorder", "--shape=IN:2", *paths, *flags.split())
    expected = [
        ([[1, 2]], [["a", "b"]], None),
        ([[3]], [["c", ""]], None),
        ([[4, 5, -6]], [["", "d"]], [[]]),
    ]
    for each, wanted in zip(seen, itertools.cycle(expected)):
        assert (each["IN"], each["TEXT"], each.get("MAYBE")) == wanted
    assert len(seen) >= 3


def test_a_batch_takes_steps_in_turn(sent, tmp_path):
    path = data_file(tmp_path, *({"IN": [n], "TEXT": ["a", "b" * n]} for n in (1, 2, 3)))
    seen = sent("recorder", "--shape=IN:1", "--input-data", path, "-b", "2")
    assert [each["IN"] for each in seen[:3]] == [[[1], [2]], [[3], [1]], [[1], [2]]]
    assert seen[1]["TEXT"] == [["a", "bbb"], ["a", "b"]]


def test_a_folder_of_data(sent, tmp_path):
    (tmp_path / "IN").write_bytes(struct.pack("<2i", 7, 8))
    (tmp_path / "TEXT").write_text("one\ntwo words\n")
    seen = sent("recorder", "--shape=IN:2", "--data-directory", tmp_path)[0]
    assert (seen["IN"], seen["TEXT"]) == ([[7, 8]], [["one", "two words"]])


def test_requests_in_flight_do_not_share_a_place_for_outputs(serve, gate):
    held = serve(gate.model("held"), flags=["--allow-client-shm=true"])
    flags = ["--shape=INPUT0:1", "--shared-memory=system", "--output-shared-memory-size=1024"]
    with running(held, "held", *flags, "--concurrency-range=5", "-p", "60000"):
        gate.next()
        assert regions(held)[0]["byte_size"] >= 5 * 1024


def test_room_for_outputs_in_shared_memory(either):
    flags = ["--shape=INPUT0:100,2", "--shared-memory=system", "--output-shared-memory-size"]
    assert "no effect" not in perf(either, "copier", *flags, "800").stderr
    assert (
        "--output-shared-memory-size gives" in perf(either, "copier", *flags, "8", status=1).stderr
    )
    assert regions(either) == []


def test_cuda_shared_memory(serve, tmp_path):
    record, driver = tmp_path / "record", gpu.variables(cuda_engine=False)
    model = pymodels.model("recorder", RECORDER, batch=4, config=gpu.ON_CPU)
    served = serve(model, flags=["--allow-client-shm=true"], variables=driver | {"RECORD": record})
    path = data_file(tmp_path, {"IN": [1, 2]}, {"IN": [3, 4]})
    flags = ["--shared-memory=cuda", "--shape=IN:2", "--input-data", path]
    for way in WAYS.values():
        record.write_text("")
        perf(served, "recorder", *way, *flags, env=environment.variables() | driver)
        seen = [json.loads(line)["IN"] for line in record.read_text().splitlines()]
        assert seen[:3] == [[[1, 2]], [[3, 4]], [[1, 2]]]
        assert served.get("/v2/cudasharedmemory/status").json() == []


# What goes wrong


@pytest.mark.parametrize(
    "model, flags, words",
    [
        ("absent", "", "cannot get the config of model 'absent'"),
        ("copier", "", "variable shape [-1,2]; give the one to send, as in --shape INPUT0:16,2"),
        ("copier", "--shape INPUT0:3,3", "expects shape [-1,2], got [3,3]"),
        ("copier", "--shape INPUT0:9999999999,2", "would take over"),
        ("copier", "--shape X:3", "no input 'X'; it has 'INPUT0'"),
        ("copier", "--shape INPUT0:-1", "--shape: expected NAME:SIZE"),
        ("stream", "", "is decoupled"),
        ("summer", "-b 2", "-b must be 1"),
        ("add_sub", "-b 9", "max_batch_size is 8"),
        ("add_sub", "--shared-memory cuda", "--shared-memory cuda: there is no GPU"),
        ("add_sub", "--streaming", "add -i grpc"),
        ("add_sub", "--concurrency-range 1:0", "latency threshold"),
        ("add_sub", "--concurrency-range 1:4:0", "expected START[:END[:STEP]]"),
        ("add_sub", "--concurrency-range 1.5", "whole numbers"),
        ("add_sub", "--concurrency-range 1:2:3:4", "expected START[:END[:STEP]]"),
        ("add_sub", "--request-rate-range nan", "expected START[:END[:STEP]]"),
        ("add_sub", "--request-rate-range 5 -t 2", "choose one of"),
        ("add_sub", "--concurrency-range 1:4 --binary-search", "--binary-search needs"),
        ("add_sub", "--request-intervals /dev/null", "no interval above 0"),
        ("add_sub", "--percentile 100", "--percentile: expected"),
        ("add_sub", "-a --sync", "exclude each other"),
        ("add_sub", "-z --input-data .", "choose one of random, zero, and files"),
        ("add_sub", "--input-data .", "./INPUT0"),
        ("add_sub", "-f absent/perf.csv", "cannot write 'absent/perf.csv'"),
    ],
)
def test_refusals_come_before_any_load(server, tmp_path, model, flags, words):
    ended = perf(server, model, *flags.split(), status=1, cwd=tmp_path)
    assert words in ended.stderr
    assert ended.stdout == ""


def test_flags_without_effect_say_so(server):
    flags = "-a -c 4 --num-of-sequences=2 --sequence-length=3 --string-data=x --string-length=1"
    flags += " --request-distribution=poisson --output-shared-memory-size=9 --max-in-flight=2"
    assert perf(server, "add_sub", *flags.split()).stderr.count("has no effect") == 9
    assert "no effect" not in perf(server, "add_sub", "--request-rate-range=900", "--sync").stderr


@pytest.mark.parametrize("way", WAYS)
def test_a_failed_request_ends_the_run(either, tmp_path, way):
    (tmp_path / "perf.csv").write_text("kept")
    path = data_file(tmp_path, {"INPUT0": [1]}, {"INPUT0": [7]})
    flags = ["--input-data", path, "-f", tmp_path / "perf.csv"]
    ended = perf(either, "lookup", *WAYS[way], *flags, status=1)
    assert re.search("a request failed at concurrency 1: .*out of data bounds", ended.stderr)
    assert (tmp_path / "perf.csv").read_text() == "kept"


def test_no_server():
    with canned.refusal() as url:
        ended = run("perf_client", "-m", "add_sub", "-u", url)
    assert ended.returncode == 1
    assert "is the server running" in ended.stderr


def test_a_server_without_statistics():
    replies = {"/v2/models/m/config": {"name": "m"}, "/v2/models/m/infer": {}}
    with canned.replies(replies) as url:
        ended = run("perf_client", "-m", "m", "-u", url, *QUICK, "-p", "100")
    assert ended.returncode == 0, ended.stderr
    assert "cannot get the statistics of model 'm'" in ended.stderr
    assert "Throughput" in ended.stdout and "Server:" not in ended.stdout


def test_a_region_that_triton_still_uses_is_unregistered_a_moment_later():
    in_use = {"error": "Cannot unregister shared memory region 'r', it is currently in use."}
    answers = [(500, in_use, {}), (500, in_use, {}), {}]

    class Replies(dict):
        def get(self, path, absent):
            if path.endswith("/unregister"):
                return answers.pop(0)
            return {} if path.endswith("/register") else super().get(path, absent)

    config = {"name": "m", "input": [{"name": "x", "data_type": "TYPE_INT32", "dims": [1]}]}
    with canned.replies(Replies({"/v2/models/m/config": config, "/v2/models/m/infer": {}})) as url:
        ended = run("perf_client", "-m", "m", "-u", url, "--shared-memory=system", *QUICK)
    assert (ended.returncode, answers) == (0, []), ended.stderr


def test_too_few_descriptors(server):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    ended = perf(server, "slow", "--concurrency-range=100", status=1, preexec_fn=limit)
    assert "raise the limit with ulimit -n" in ended.stderr


def test_a_window_without_a_reply(serve, gate):
    held = serve(gate.model("held"))
    with running(held, "held", "--shape=INPUT0:1", "-r", "3") as process:
        execution = gate.next()
        assert "No valid requests recorded within time interval" in process.stderr.readline()
        execution.answer()
        finish(process)
    assert process.returncode == 1


def test_ctrl_c_keeps_the_results_so_far_and_unregisters(server, tmp_path):
    flags = ["--concurrency-range=1:60000", "--shared-memory=system", "-f", tmp_path / "perf.csv"]
    with running(server, "add_sub", *flags) as process:
        read_until(process, "Request concurrency: 3")
        (region,) = regions(server)
        assert not Path("/dev/shm", region["key"].lstrip("/")).exists()
        process.send_signal(signal.SIGINT)
        out, err = finish(process)
    assert process.returncode == 0, err
    assert "interrupted" in err
    assert "Concurrency: 2, throughput" in out
    assert len(rows(tmp_path / "perf.csv")) >= 2
    assert regions(server) == []


def test_a_server_that_goes_away_leaves_the_results_so_far(serve, tmp_path):
    brief = serve(models.copier(dims=(1,)))
    flags = ["--concurrency-range=1:60000", "-f", tmp_path / "perf.csv"]
    with running(brief, "copier", *flags) as process:
        read_until(process, "Request concurrency: 2")
        assert rows(tmp_path / "perf.csv")
        brief.stop()
        _, err = finish(process)
    assert process.returncode == 1
    assert "error: " in err
    assert rows(tmp_path / "perf.csv")
