"""Which models the event loop runs itself."""

import numpy as np

from harness import models, wire

QUICK_RUNS = 200


def count_to(steps):
    return wire.inputs(INPUT0=np.array([steps]))


def test_a_model_that_loops_cannot_stall_the_event_loop_however_quick_it_was(serve):
    server = serve(models.counter(), flags=["--http-thread-count=1"])
    connection = server.connect()
    for _ in range(QUICK_RUNS):
        reply = connection.request("POST", "/v2/models/counter/infer", count_to(1))
        assert reply.outputs() == {"OUTPUT0": [1]}

    connection.send("POST", "/v2/models/counter/infer", count_to(1_500_000))
    assert server.get("/v2/health/ready").status == 200
    assert server.statistics("counter")["execution_count"] == QUICK_RUNS
    assert connection.receive().outputs() == {"OUTPUT0": [1_500_000]}
