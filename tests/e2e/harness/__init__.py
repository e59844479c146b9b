"""What the end-to-end tests share.

    def test_sum(serve):
        server = serve(models.add_sub(), flags=["--id=mine"])
        assert server.get("/v2").json()["name"] == "mine"

environment  Where the build, the engine and real Triton are, and the variables that say so
server       Starts, watches and stops whelk or Triton (fixtures serve and serve_module)
models       ONNX models and their folders
pymodels     Python models, written as the body of their class
probes       A Python model that runs the code in each request
puppet       A Python model like it, which can also be held at any stage
hugectr      HugeCTR exports of hugectr_networks, and their scores by hugectr_math
samples      Awkward values of each data type
clients      NVIDIA's clients behind one face
wire, rpc    HTTP and gRPC with no inference client in between
http2        gRPC frame by frame, for what a real client would not do
gate         A backend whose executions the test holds and releases (fixture gate)
line         Named requests lined up for a gated model (fixture held)
gpu          A GPU, real or a double, and a program on the C API that uses it
v1           Triton 1's API by field number, and NVIDIA's client of it
netdefs      Small Caffe2 models, and real Caffe2's answers
tensorflow   That engine, stored models and its answers
images       Builds and runs the Dockerfile's images without Docker, as dockerfile reads it
kubernetes   Helm, and an API server on loopback
oracle       Compares whelk's replies with real Triton's
analyzer     Runs NVIDIA's perf_analyzer so that it misses no reply
waiting      Waits for a condition, so that no test has to sleep
live         A server whose repository a test changes while it runs
credentials  API keys and certificates, made as a test runs
memory       A server's memory, faults and wake-ups, and a cap of 2 GB
scarce       Fails a server's allocations; sweep does so to each of errands' requests
replay       Runs a fuzz target on many inputs, for the tests of properties
canned       An HTTP server with set replies, for what no real one would say

Each of the other modules serves one feature's tests, and opens by saying which.
"""

import pytest

pytest.register_assert_rewrite(
    *(f"harness.{name}" for name in ("gate", "gpu", "line", "oracle", "rpc", "server", "wire"))
)
