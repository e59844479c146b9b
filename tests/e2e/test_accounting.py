"""Metrics and statistics count every request exactly once, and agree with each other."""

import concurrent.futures
import time

import pytest

from harness import clients, models, rpc, wire
from harness.line import MODEL

REASONS = ("REJECTED", "CANCELED", "BACKEND", "OTHER")
STAGES = ("queue", "compute_input", "compute_infer", "compute_output")


def failures(server):
    return {
        reason: server.metric("nv_inference_request_failure", reason=reason) for reason in REASONS
    }


def test_series_start_at_zero_with_their_labels(serve):
    tags = r'metric_tags { key: "team" value: "a \"b\"\\\n" }'
    server = serve(
        models.versioned(versions=(1, 2), config=f"version_policy {{ all {{}} }} {tags}")
    )
    series = [
        (sample.labels, sample.value)
        for family in server.metric_families()
        for sample in family.samples
        if family.name == "nv_inference_request_success"
    ]
    assert sorted(series, key=lambda entry: entry[0]["version"]) == [
        ({"_team": 'a "b"\\\n', "model": "versioned", "version": version}, 0) for version in "12"
    ]
    assert failures(server) == dict.fromkeys(REASONS, 0)
    assert server.metric("nv_model_load_duration_secs", version="1") > 0


def test_batches_rows_and_requests(held):
    line = held("dynamic_batching {}")
    server, start_ms = line.server, int(time.time() * 1000)
    line.occupy(shape=(2, 1))
    for name, rows in {"a": 3, "b": 4, "c": 2}.items():
        line.queue(name, shape=(rows, 1))
    assert line.drain() == [["a", "b"], ["c"]]

    assert server.metric("nv_inference_request_success", model=MODEL, version="1") == 4
    assert server.metric("nv_inference_count") == 11
    assert server.metric("nv_inference_exec_count") == 3
    assert line.pending == 0
    found = server.statistics(MODEL)
    assert (found["inference_count"], found["execution_count"]) == (11, 3)
    assert start_ms - 1 <= found["last_inference"] <= time.time() * 1000 + 1
    assert [(s["batch_size"], s["compute_infer"]["count"]) for s in found["batch_stats"]] == [
        (2, 2),
        (7, 1),
    ]
    durations = found["inference_stats"]
    assert {durations[name]["count"] for name in ("success", *STAGES)} == {4}
    assert durations["fail"] == {"count": 0, "ns": 0}
    assert 0 < sum(durations[stage]["ns"] for stage in STAGES) <= durations["success"]["ns"]
    for stage in STAGES:
        microseconds = server.metric(f"nv_inference_{stage}_duration_us")
        assert microseconds == pytest.approx(durations[stage]["ns"] / 1000, abs=4)


def test_each_failure_has_its_reason(held):
    line = held("""dynamic_batching { default_queue_policy { max_queue_size: 1
        default_timeout_microseconds: 3600000000 allow_timeout_override: true } }""")
    line.run("failed").fail()
    line.run("refused").refuse()
    line.occupy()
    line.send("late", timeout=1)
    assert line.reply("late").status == 503
    queued = line.queue("gone")
    line.send("extra")
    assert line.reply("extra").status == 503
    queued.close()
    line.server.wait_for_metric(1, "nv_inference_request_failure", reason="CANCELED")
    assert line.pending == 0
    line.release()

    assert failures(line.server) == {"REJECTED": 2, "CANCELED": 1, "BACKEND": 2, "OTHER": 0}
    durations = line.server.statistics(MODEL)["inference_stats"]
    assert (durations["success"]["count"], durations["fail"]["count"]) == (1, 5)
    assert line.server.metric("nv_inference_count") == 1


def test_a_request_that_fails_validation_is_not_counted(held):
    line = held()
    before = line.server.statistics(MODEL)
    line.send("too large", shape=(9, 1))
    assert line.reply("too large").status == 400
    assert line.server.statistics(MODEL) == before
    assert failures(line.server) == dict.fromkeys(REASONS, 0)
    assert line.pending == 0


@pytest.mark.parametrize("config", ["", "dynamic_batching {}"], ids=["default", "dynamic"])
def test_nothing_is_lost_between_threads_and_protocols(serve, config):
    server = serve(models.add_sub(config=config))
    callers, calls, stub = 4, 150, server.stub
    tensors = [wire.tensor(f"INPUT{i}", "INT32", [3, 16], bytes(3 * 64)) for i in (0, 1)]

    def caller(_):
        with wire.Connection(server.http_port) as connection:
            for _ in range(calls):
                body = wire.add_sub_request(rows=2)
                assert connection.request("POST", "/v2/models/add_sub/infer", body).status == 200
                stub.ModelInfer(rpc.request("add_sub", *tensors))

    with concurrent.futures.ThreadPoolExecutor(callers) as pool:
        list(pool.map(caller, range(callers)))

    # A backend reports its statistics after it has responded.
    requests, rows = callers * calls * 2, callers * calls * 5
    server.wait_for_metric(requests, "nv_inference_request_success")
    server.wait_for_metric(rows, "nv_inference_count")
    found = server.wait_for_statistics(
        "add_sub",
        lambda found: (
            sum(s["batch_size"] * s["compute_infer"]["count"] for s in found["batch_stats"]) == rows
        ),
    )
    assert found["inference_count"] == rows
    assert found["execution_count"] == server.metric("nv_inference_exec_count")
    assert found["execution_count"] <= requests if config else found["execution_count"] == requests
    with clients.connect(server, "grpc") as client:
        (entry,) = client.ask("get_inference_statistics", "add_sub")["model_stats"]
    assert int(entry["inference_stats"]["success"]["count"]) == requests
    assert int(entry["inference_stats"]["queue"]["ns"]) == found["inference_stats"]["queue"]["ns"]


def test_chosen_buckets_and_quantiles_give_each_series_once(serve):
    config = """model_metrics { metric_control {
        metric_identifier { family: "nv_inference_first_response_histogram_ms" }
        histogram_options { buckets: [0, 1e9, inf] } } }"""
    settings = [
        "histogram_latencies=true",
        "summary_latencies=true",
        "summary_quantiles=0.5:0.1,0.9:0.1,0.50:0.2",
    ]
    server = serve(models.add_sub(config=config), flags=[f"--metrics-config={s}" for s in settings])
    assert server.infer("add_sub", wire.add_sub_request()).status == 200
    samples = [sample for family in server.metric_families() for sample in family.samples]
    first = [each for each in samples if each.name.endswith("histogram_ms_bucket")]
    buckets = [(each.labels["le"], each.value) for each in first]
    assert buckets == [("0", 0), ("1000000000", 1), ("+Inf", 1)]
    queue = [each for each in samples if each.name == "nv_inference_queue_summary_us"]
    assert [each.labels["quantile"] for each in queue] == ["0.5", "0.9"]
