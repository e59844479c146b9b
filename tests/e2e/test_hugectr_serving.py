"""Requests to hugectr models: the reply's form, merged runs, bad offsets, and the shared engine."""

import numpy as np
import pytest

from harness import clients, hugectr, models, wire
from harness.ensembles import ensemble, step
from harness.hugectr import Export, assert_scores, body, scores_of
from harness.hugectr_networks import FAMILIES, pooled, table, tower

MOVIES = Export("movies", FAMILIES["movielens"])
TWO = Export("two", pooled(2, table(2, 3), table(1, 2, "mean")))
GATHERED = Export("gathered", pooled(2, table(2, 3), table(1, 2, "mean")))
UNBOUNDED = Export("unbounded", pooled(1, table(1, 2)))
UNBOUNDED.max_batch_size = 0
NAMES = ("DES", "CATCOLUMN", "ROWINDEX")
EXPLICIT = "--model-control-mode=explicit"


def wrapped(export):
    inputs = " ".join(f"{name}={name}" for name in NAMES)
    only = step(export.name, inputs, "OUTPUT0=OUTPUT0")
    return ensemble(
        f"{export.name}_ens", export.inputs(), [hugectr.OUTPUT], only, max_batch_size=64
    )


def gathering(count):
    """The model waits for this many requests, whatever their shapes."""
    model = GATHERED.model(
        config=f"dynamic_batching {{ preferred_batch_size: {count} "
        "max_queue_delay_microseconds: 600000000 }"
    )
    model.config = model.config.replace("dims: [-1]", "dims: [-1] allow_ragged_batch: true", 3)
    return model


def send(server, model, arrays):
    connection = server.connect()
    connection.send("POST", f"/v2/models/{model}/infer", body(arrays))
    return connection


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        MOVIES.model(config="instance_group { count: 1 kind: KIND_GPU gpus: [0] }"),
        wrapped(MOVIES),
        TWO.model(config="instance_group { count: 2 kind: KIND_CPU }"),
        wrapped(TWO),
        gathering(8),
        wrapped(GATHERED),
        UNBOUNDED.model(),
        flags=[EXPLICIT, "--load-model=*"],
    )


@pytest.mark.parametrize("kind", ["http", "grpc"])
def test_the_scores_are_flat_and_the_reply_counts_the_samples(server, kind):
    samples = MOVIES.draw(64)
    with clients.connect(server, kind) as client:
        result = client.infer("movies", MOVIES.arrays(samples))
        parameters = client.response(result)["parameters"]
    assert_scores(result.as_numpy("OUTPUT0"), MOVIES.scores(samples))
    assert result.as_numpy("OUTPUT0").shape == (64,)
    if kind == "http":
        assert parameters == {"NumSample": 64, "DeviceID": 0}
    else:
        assert parameters == {"NumSample": {"int64_param": "64"}, "DeviceID": {"int64_param": "0"}}


def test_a_gpu_model_runs_on_the_cpu(server):
    assert "model 'movies' asks for a GPU" in server.log
    MOVIES.check(server, MOVIES.draw(2))


@pytest.mark.parametrize("export", [MOVIES, TWO], ids=["movies", "two"])
def test_the_flat_scores_pass_through_an_ensemble(server, export):
    export.check(server, export.draw(64), f"{export.name}_ens")


@pytest.mark.parametrize("model", ["two", "two_ens"])
def test_no_samples_get_no_scores(server, model):
    arrays = {"DES": np.zeros((1, 0), "f4"), "CATCOLUMN": np.zeros((1, 0), "i8")}
    arrays["ROWINDEX"] = np.zeros((1, 2), "i4")
    assert hugectr.infer(server, model, arrays).shape == (0,)


def test_only_the_sizes_of_the_inputs_count(server):
    samples = TWO.draw(4, counts=(1,))
    arrays = {name: array.reshape(2, -1) for name, array in TWO.arrays(samples).items()}
    assert_scores(hugectr.infer(server, "two", arrays), TWO.scores(samples))


def test_without_a_batch_size_a_request_has_any_number_of_samples(server):
    for count in (3000, 2):
        samples = UNBOUNDED.draw(count)
        arrays = {name: array[0] for name, array in UNBOUNDED.arrays(samples).items()}
        assert_scores(hugectr.infer(server, "unbounded", arrays), UNBOUNDED.scores(samples))


GOOD = {"DES": [0] * 4, "CATCOLUMN": [5] * 7, "ROWINDEX": [0, 1, 3, 3, 4, 0, 1, 3]}


def spoilt(**changes):
    types = dict(zip(NAMES, ("f4", "i8", "i4"), strict=True))
    return {name: np.array([row], types[name]) for name, row in (GOOD | changes).items()}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ROWINDEX": [0, 3, 1, 3, 4, 0, 1, 3]}, "ROWINDEX[2] falls from 3 to 1, within table 0"),
        ({"ROWINDEX": [0, 1, 3, 3, 4, 0, -(2**31), 3]}, "ROWINDEX[6] falls from 0 to -2147483648"),
        ({"ROWINDEX": [1, 1, 3, 3, 4, 0, 1, 3]}, "ROWINDEX[0] is 1; expected 0"),
        ({"ROWINDEX": [0, 1, 3, 3, 4, 4, 5, 7]}, "ROWINDEX[5] is 4; expected 0, where table 1"),
        ({"ROWINDEX": [0, 1, 3, 3, 2**31 - 1, 0, 1, 3]}, "is 2147483647, but CATCOLUMN has only 7"),
        ({"ROWINDEX": [0, 1, 3, 3, 4, 0, 1, 4]}, "has only 3 keys left for table 1"),
        ({"ROWINDEX": [0, 1, 3, 3, 4, 0, 1]}, "ROWINDEX has 7 offsets; expected 3 for each sample"),
        ({"ROWINDEX": []}, "ROWINDEX has 0 offsets"),
        ({"ROWINDEX": [0] * 197}, "ROWINDEX has 65 samples, and max_batch_size is 64"),
        ({"CATCOLUMN": [5] * 8}, "CATCOLUMN has 8 keys, but ROWINDEX covers 7"),
        ({"CATCOLUMN": []}, "CATCOLUMN has only 0 keys"),
        ({"DES": [0] * 6}, "DES has 6 numbers; expected 2 for each of the 2 samples"),
    ],
)
def test_a_bad_request_is_told_why(server, changes, message):
    reply = server.infer("two", body(spoilt(**changes)))
    assert reply.status == 400
    assert message in reply.error
    TWO.check(server, TWO.draw(3))


@pytest.mark.parametrize("model", ["gathered", "gathered_ens"])
@pytest.mark.parametrize(
    ("sizes", "runs"),
    [((1, 17, None, 64, 2, None, 5, 30), 1), ((64,) * 8, 2), ((None,) * 8, 0)],
    ids=["mixed", "too_many_for_one_run", "all_bad"],
)
def test_waiting_requests_share_a_run_and_a_bad_one_fails_alone(server, model, sizes, runs):
    before = server.statistics("gathered")["execution_count"]
    drawn = [size and GATHERED.draw(size) for size in sizes]
    faults = [spoilt(DES=[9] * 5), spoilt(ROWINDEX=[0, 1, 3, 3, 4, 0, 3, 1])]
    connections = [
        send(server, model, GATHERED.arrays(samples) if samples else faults[i % 2])
        for i, samples in enumerate(drawn)
    ]
    for connection, samples in zip(connections, drawn, strict=True):
        reply = connection.receive()
        if samples:
            assert_scores(scores_of(reply), GATHERED.scores(samples))
        else:
            assert reply.status == 400
    assert server.statistics("gathered")["execution_count"] == before + runs


def merges(server, model):
    config = server.get(f"/v2/models/{model}/config").json()
    return "dynamic_batching" in config and all(i["allow_ragged_batch"] for i in config["input"])


def test_a_config_without_a_scheduler_merges_requests_also_after_a_reload(server):
    config = server.get("/v2/models/two/config").body.decode()
    for parameters in ({}, {"config": config}, {}):
        assert merges(server, "two")
        drawn = [TWO.draw(size) for size in range(1, 13)]
        connections = [send(server, "two_ens", TWO.arrays(samples)) for samples in drawn]
        reply = server.post("/v2/repository/models/two/load", {"parameters": parameters})
        assert reply.status == 200, reply
        for connection, samples in zip(connections, drawn, strict=True):
            assert_scores(scores_of(connection.receive()), TWO.scores(samples))
    assert merges(server, "two")


def test_without_auto_complete_the_config_stays_as_it_is(serve):
    server = serve(TWO.model(), flags=["--disable-auto-complete-config"])
    assert not merges(server, "two")
    TWO.check(server, TWO.draw(3))


def test_the_response_cache_keeps_the_flat_scores(serve):
    model = TWO.model(config="response_cache { enable: true }")
    server = serve(model, flags=["--cache-config=local,size=1048576"])
    samples = TWO.draw(3)
    TWO.check(server, samples)
    TWO.check(server, samples)
    server.wait_for_statistics("two", lambda all: all["inference_stats"]["cache_hit"]["count"] == 1)


@pytest.mark.parametrize("order", [("movies", "identity_fp32"), ("identity_fp32", "movies")])
def test_it_shares_the_engine_with_the_onnxruntime_backend(serve, order):
    flags = [EXPLICIT, "--backend-config=onnxruntime,intra_op_thread_count=2"]
    server = serve(MOVIES.model(), models.identity(), flags=flags)

    def check(name):
        if name == "movies":
            MOVIES.check(server, MOVIES.draw(64))
        else:
            reply = server.infer(name, {"inputs": [wire.tensor("INPUT0", "FP32", [1], [3])]})
            assert reply.outputs() == {"OUTPUT0": [3]}

    for name in order:
        server.http.load_model(name)
        check(name)
    for leaving, staying in (order, order[::-1]):
        server.http.unload_model(leaving)
        server.wait_for_log(f"successfully unloaded '{leaving}'")
        check(staying)
        server.http.load_model(leaving)
        check(leaving)
    assert "no effect" not in server.log


@pytest.mark.parametrize("shares", [0, 1])
def test_small_and_large_networks_run_with_either_kind_of_pool(serve, shares):
    large = Export("large", [*pooled(0, table(2, 64)), *tower("flat0", "y", 600, 8)])
    flag = f"--backend-config=onnxruntime,enable-global-threadpool={shares}"
    server = serve(MOVIES.model(), large.model(), flags=[flag])
    for export in (MOVIES, large):
        export.check(server, export.draw(64))
    assert "no effect" not in server.log


def test_it_takes_the_engine_that_the_onnxruntime_backend_is_given(serve, tmp_path):
    flag = f"--backend-config=onnxruntime,library={tmp_path}/absent.so"
    assert f"{tmp_path}/absent.so" in serve.failing(TWO.model(), flags=[flag]).log


def test_it_serves_in_triton(serve):
    server = serve(MOVIES.model(), wrapped(MOVIES), program="triton")
    MOVIES.check(server, MOVIES.draw(64), "movies_ens")
