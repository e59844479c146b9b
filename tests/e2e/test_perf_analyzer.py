"""NVIDIA's perf_analyzer runs unchanged and can make sense of the server's statistics."""

import csv

import pytest

from harness import analyzer

REQUESTS = 200
MODES = {
    "http": ["-i", "http"],
    "http_json": ["-i", "http", "--input-tensor-format=json", "--output-tensor-format=json"],
    "http_async": ["-i", "http", "--async"],
    "grpc": ["-i", "grpc"],
    "grpc_async": ["-i", "grpc", "--async"],
    "grpc_stream": ["-i", "grpc", "--streaming"],
}


@pytest.mark.parametrize("mode", MODES)
def test_a_fixed_number_of_requests(serve, tmp_path, mode):
    report = tmp_path / "report.csv"
    flags = ["-b", "2", f"--request-count={REQUESTS}", "-f", report, *MODES[mode]]
    server, printed = analyzer.run(serve, tmp_path, *flags, concurrency=4)
    assert "Successful request count" in printed

    (row,) = csv.DictReader(report.read_text().splitlines())
    assert row["Concurrency"] == "4"
    server.wait_for_metric(2 * REQUESTS + 1, "nv_inference_count")  # with the harness's row
    assert server.metric("nv_inference_request_failure") == 0
