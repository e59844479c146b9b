"""NVIDIA's perf_analyzer runs unchanged and can make sense of the server's statistics."""

import csv
import subprocess

import pytest

from harness import environment, models
from harness.waiting import PATIENCE_S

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
    command = environment.perf_analyzer_command(tmp_path / "libraries")
    server = serve(models.add_sub(config="dynamic_batching {}"))
    report = tmp_path / "report.csv"
    command += ["-m", "add_sub", "-b", "2", "--concurrency-range=4", f"--request-count={REQUESTS}"]
    command += ["-u", server.grpc_url if "grpc" in mode else server.http_url, "-f", str(report)]
    ended = subprocess.run(
        command + MODES[mode], capture_output=True, text=True, timeout=PATIENCE_S, check=False
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "Successful request count" in ended.stdout

    (row,) = csv.DictReader(report.read_text().splitlines())
    assert row["Concurrency"] == "4"
    server.wait_for_metric(2 * REQUESTS, "nv_inference_count")
    assert server.metric("nv_inference_request_failure") == 0
