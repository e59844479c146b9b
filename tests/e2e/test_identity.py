"""The identity backend, in whelk and in real Triton."""

import numpy as np
import pytest

from harness import clients, models, wire
from harness.models import Model, Tensor


def parameter(key, value):
    return f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}'


def custom(name, inputs, outputs, more="", max_batch_size=0):
    config = models.config_text("identity", max_batch_size, inputs, outputs, more)
    return Model(name, config, {"1/.keep": b""})


@pytest.fixture(scope="module", params=["whelk", "triton"])
def server(request, serve_module):
    needed = Tensor("INPUT0", "INT32", (2,))
    optional = Tensor("INPUT1", "BYTES", (-1, 2), "optional: true")
    outputs = [Tensor("OUTPUT1", "BYTES", (-1, 2)), Tensor("OUTPUT0", "INT32", (2,))]
    return serve_module(
        models.copier("words", "BYTES", (-1, -1), pairs=2),
        models.copier("counted", max_batch_size=4, config=parameter("execute_delay_ms", 30)),
        custom("optional", [needed, optional], outputs, max_batch_size=4),
        program=request.param,
    )


@pytest.mark.parametrize("kind", ["http", "grpc"])
def test_each_input_comes_back(server, kind):
    words = np.array([[b"", b"\0whelk"]], object)
    with clients.connect(server, kind) as client:
        result = client.infer("words", {"INPUT0": words, "INPUT1": np.empty((0, 3), object)})
    assert result.as_numpy("OUTPUT0").tolist() == words.tolist()
    assert result.as_numpy("OUTPUT1").shape == (0, 3)


def test_an_optional_input_that_is_left_out_gives_zeros(server):
    reply = server.infer("optional", wire.inputs(INPUT0=np.ones((3, 2), np.int32)))
    assert reply.outputs() == {"OUTPUT0": [1] * 6, "OUTPUT1": [""] * 6}


def test_it_delays_and_reports_statistics_and_a_metric_of_its_own(server):
    assert server.infer("counted", wire.inputs(INPUT0=np.ones((3, 5), np.int32))).status == 200
    statistics = server.wait_for_statistics("counted", lambda seen: seen["execution_count"] == 1)
    assert statistics["inference_count"] == 3
    assert statistics["inference_stats"]["compute_infer"]["ns"] >= 30_000_000
    assert server.metric("input_byte_size_counter", model="counted", version="1") == 60


def test_a_config_that_it_cannot_serve_names_the_cause(serve):
    one = Tensor("INPUT0", "INT32", (1,))
    same = [Tensor("OUTPUT0", "INT32", (1,))]
    cases = {
        "output 'OUTPUT1' has no input to copy": ([one], [Tensor("OUTPUT1", "INT32", (1,))]),
        "is TYPE_INT32, but its copy 'OUTPUT0' is": ([one], [Tensor("OUTPUT0", "FP32", (1,))]),
        "differ in shape": ([one], [Tensor("OUTPUT0", "INT32", (2,))]),
        "2 inputs and 1 outputs": ([one, Tensor("INPUT1", "INT32", (1,))], same),
        "execute_delay_ms: expected 0 to": ([one], same, parameter("execute_delay_ms", "soon")),
        "parameter 'delay' has no effect": ([one], same, parameter("delay", 1)),
    }
    log = serve.failing(*(custom(f"m{i}", *case) for i, case in enumerate(cases.values()))).log
    assert [cause for cause in cases if cause not in log] == []
