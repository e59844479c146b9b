"""What the end-to-end tests share.

    def test_sum(serve):
        server = serve(models.add_sub(), flags=["--id=mine"])
        assert server.get("/v2").json()["name"] == "mine"

| Module      | Its job                                                                  |
|-------------|--------------------------------------------------------------------------|
| environment | Where the build, the engine and real Triton are, and the variables for it |
| server      | Starts, watches and stops whelk or Triton (fixtures serve, serve_module) |
| models      | ONNX models and their folders                                            |
| wire        | HTTP with no client library in between, and KServe v2 bodies             |
| gate        | A backend whose executions the test holds and releases (fixture gate)    |
| waiting     | Waits for a condition, so that no test sleeps                            |
"""

import pytest

pytest.register_assert_rewrite("harness.gate", "harness.server", "harness.wire")
