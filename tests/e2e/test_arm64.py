"""The arm64 build under qemu, on glibc 2.28 and a processor with no optional instructions."""

import subprocess

import numpy as np
import pytest
import tritonclient.grpc

from harness import models, wire
from harness.server import Server
from scripts import libraries, release
from scripts.peers.triton import Ports, listen_flags
from scripts.shell import jobs
from scripts.toolchains import ARM64

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]


@pytest.fixture(scope="module")
def build():
    return release.arm64(tests=True)


def test_the_unit_tests_pass(build):
    ctest = [libraries.tool("ctest"), "--test-dir", build, f"-j{jobs()}"]
    subprocess.run([*ctest, "--output-on-failure", "--no-tests=error"], check=True)


def test_onnx_runtime_answers_on_both_protocols(build, tmp_path):
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=(64, 8)), random.normal(size=(3, 64))
    dense = models.onnx_model(
        "dense",
        [models.node("MatMul", "IN W", "SUMS"), models.node("Tanh", "SUMS", "OUT")],
        [models.Tensor("IN", "FP32", (64,))],
        [models.Tensor("OUT", "FP32", (8,))],
        weights={"W": weights.astype(np.float32)},
        max_batch_size=4,
    )
    repository = models.repository(tmp_path / "models", dense)
    command = [*ARM64.runner(), build / "bin" / "whelk", "serve", repository]
    server = Server([*command, *listen_flags(Ports(0, 0, 0))], tmp_path / "log", {}, True)
    try:
        server.wait_for_ports()
        by_http = server.infer("dense", wire.inputs(IN=rows.astype(np.float32))).outputs()["OUT"]
        tensor = tritonclient.grpc.InferInput("IN", rows.shape, "FP32")
        tensor.set_data_from_numpy(rows.astype(np.float32))
        by_grpc = server.grpc.infer("dense", [tensor]).as_numpy("OUT")
    finally:
        server.stop()
    np.testing.assert_allclose(by_grpc, np.tanh(rows @ weights), atol=1e-5)
    np.testing.assert_array_equal(np.float32(by_http), by_grpc.ravel())
