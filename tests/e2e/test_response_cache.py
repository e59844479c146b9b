"""The response cache: what counts as the same request, and what the statistics say of it."""

import itertools

import numpy as np
import pytest

from harness import clients, ensembles, environment, models, repeat, shared, traces, wire
from harness.models import Tensor
from harness.oracle import without_timing
from harness.waiting import PATIENCE_S

CACHED = "response_cache { enable: true }"
FLAGS = ["--cache-config=local,size=100000"]
numbers = itertools.count()


def counts(server, model):
    statistics = server.statistics(model)["inference_stats"]
    return statistics["cache_hit"]["count"], statistics["cache_miss"]["count"]


def is_hit(server, model, body):
    before, _ = counts(server, model)
    assert server.infer(model, body).status == 200
    return counts(server, model)[0] > before


def fresh(*shape):
    """An array that no request has had."""
    return np.full(shape, next(numbers), np.int32)


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        models.copier("pair", dims=(-1, -1), pairs=2, config=CACHED),
        models.copier("twin", dims=(-1, -1), pairs=2, config=CACHED),
        models.copier("words", "BYTES", config=CACHED),
        models.copier("plain"),
        models.transpose(config=CACHED),
        models.classifier(config=CACHED),
        models.lookup(config=CACHED),
        models.versioned(config=CACHED + " version_policy { all {} }"),
        flags=[*FLAGS, "--metrics-config=summary_latencies=true"],
    )


def test_the_key_has_all_that_decides_the_answer(server):
    first, second = fresh(2, 3), fresh(2, 3)
    body = wire.inputs(INPUT0=first, INPUT1=second)
    different = [
        body,
        wire.inputs(INPUT0=second, INPUT1=first),
        wire.inputs(INPUT0=first.reshape(3, 2), INPUT1=second),
        body | {"outputs": [{"name": "OUTPUT0"}]},
        body | {"outputs": [{"name": "OUTPUT1"}]},
        *(body | {"parameters": {"a": value}} for value in (1, 2, "1", True, 1.5)),
        body | {"parameters": {"b": 1}},
        body | {"parameters": {"a": 1, "b": 2}},
        body | {"parameters": {"a": 2, "b": 1}},
    ]
    assert not any(is_hit(server, "pair", each) for each in different)
    assert all(is_hit(server, "pair", each) for each in different)
    assert not is_hit(server, "twin", body)


def test_order_id_and_encoding_are_no_part_of_the_key(server):
    arrays = {"INPUT0": fresh(1, 2), "INPUT1": fresh(1, 2)}
    assert not is_hit(server, "pair", wire.inputs(**arrays) | {"parameters": {"a": 1, "b": 2}})
    before, _ = counts(server, "pair")
    for kind in ("http", "grpc", "grpc_stream"):
        with clients.connect(server, kind) as client:
            result = client.infer(
                "pair",
                dict(reversed(arrays.items())),
                outputs=[client.api.InferRequestedOutput(f"OUTPUT{i}") for i in (1, 0)],
                parameters={"b": 2, "a": 1},
                request_id=kind,
            )
            assert client.response(result)["id"] == kind
            assert result.as_numpy("OUTPUT1").tolist() == arrays["INPUT1"].tolist()
    assert counts(server, "pair")[0] == before + 3


@pytest.mark.parametrize(
    ("model", "tensor", "more"),
    [
        ("words", ("BYTES", [3], ["a", "", "whelk"]), {}),
        ("words", ("BYTES", [0], []), {}),
        ("transpose", ("FP32", [1, 6], [1, 2, 3, 4, 5, 6]), {}),
        ("classifier", ("FP32", [4], [1, 4, 3, 2]), {"parameters": {"classification": 2}}),
    ],
)
def test_a_hit_is_the_answer_of_a_miss(server, model, tensor, more):
    body = {"inputs": [wire.tensor("INPUT0", *tensor)], "outputs": [{"name": "OUTPUT0"} | more]}
    hits, misses = counts(server, model)
    first, second = server.infer(model, body), server.infer(model, body)
    assert first.status == 200
    assert second.body == first.body
    assert counts(server, model) == (hits + 1, misses + 1)


def test_each_version_has_its_own_answers(server):
    body = wire.inputs(INPUT0=np.array([10], np.int32))
    for version in (1, 2, 1, 2):
        reply = server.infer(f"versioned/versions/{version}", body)
        assert reply.outputs() == {"OUTPUT0": [10 + version]}


def test_an_error_is_not_kept(server):
    for _ in range(2):
        assert (
            "out of data bounds" in server.infer("lookup", wire.inputs(INPUT0=np.array([9]))).error
        )
    server.wait_for_metric(2, "nv_inference_request_failure", model="lookup", reason="BACKEND")
    assert counts(server, "lookup") == (0, 0)


def test_an_answer_too_large_for_the_cache_is_served_and_reported_once(server):
    body = wire.inputs(INPUT0=fresh(200, 200), INPUT1=fresh(1, 1))
    assert not any(is_hit(server, "twin", body) for _ in range(2))
    assert server.log.count("does not fit the response cache of 100000") == 1


def test_only_a_model_that_asks_is_cached_and_has_the_metrics(server):
    body = wire.inputs(INPUT0=fresh(1))
    assert not any(is_hit(server, "plain", body) for _ in range(2))
    families = [each for each in server.metric_families() if "per_model" in each.name]
    assert len(families) == 6
    for family in families:
        labelled = {sample.labels["model"] for sample in family.samples}
        assert "pair" in labelled
        assert "plain" not in labelled


def test_a_model_that_asks_for_a_missing_cache_is_told(serve):
    server = serve(models.copier(config=CACHED))
    assert "response_cache has no effect: it needs --cache-config" in server.log


def test_a_hit_waits_its_turn_where_order_is_kept(held):
    line = held(CACHED + " dynamic_batching { preserve_ordering: true }", flags=FLAGS)
    body = wire.inputs(INPUT0=np.array([[0]], np.int32))
    line.occupy()  # whose input is the same
    line.release()
    execution = line.run("slow")
    with line.server.connect() as connection:
        connection.send("POST", "/v2/models/held/infer", body)
        line.server.wait_for_metric(1, "nv_cache_num_hits_per_model", model="held")
        connection.socket.settimeout(0.1)
        with pytest.raises(TimeoutError):
            connection.socket.recv(1)
        connection.socket.settimeout(None)
        execution.answer()
        assert connection.receive().outputs() == {"OUTPUT0": [0]}


def test_the_statistics_and_metrics_are_tritons(serve):
    def observe(program, *flags):
        server = serve(models.add_sub(config=CACHED), flags=[*FLAGS, *flags], program=program)
        for rows in (2, 2, 3, 2):
            assert server.infer("add_sub", wire.add_sub_request(rows)).status == 200
        server.wait_for_metric(4, "nv_inference_request_success")
        server.wait_for_metric(2, "nv_cache_num_misses_per_model")
        server.wait_for_metric(2, "nv_cache_num_hits_per_model")
        server.wait_for_metric(4, "nv_cache_num_lookups")
        server.wait_for_metric(2, "nv_cache_num_entries")
        statistics = server.wait_for_statistics("add_sub", lambda s: s["execution_count"] == 2)
        names = {each.name for each in server.metric_families() if "cache" in each.name}
        return without_timing(statistics), names

    caches = environment.triton_folder() / "caches"
    assert observe("whelk") == observe("triton", f"--cache-directory={caches}")


def test_a_reload_forgets_the_answers_of_the_model_and_of_its_ensembles(serve, tmp_path):
    chain = models.Model(
        "chain",
        f"""platform: "ensemble" {CACHED}
        input {{ name: "INPUT0" data_type: TYPE_INT32 dims: 1 }}
        output {{ name: "OUTPUT0" data_type: TYPE_INT32 dims: 1 }}
        ensemble_scheduling {{ step {{ model_name: "versioned" model_version: -1
          input_map {{ key: "INPUT0" value: "INPUT0" }}
          output_map {{ key: "OUTPUT0" value: "OUTPUT0" }} }} }}""",
        {"1/.keep": b""},
    )
    folder = models.repository(tmp_path / "r", models.versioned(versions=[1], config=CACHED), chain)
    control = [f"--model-repository={folder}", "--model-control-mode=explicit", "--load-model=*"]
    server = serve(flags=FLAGS + control)
    body = wire.inputs(INPUT0=np.array([10], np.int32))
    assert not is_hit(server, "versioned", body)
    assert not is_hit(server, "chain", body)
    assert is_hit(server, "chain", body)
    assert counts(server, "versioned") == (1, 1)

    adding_five = models.versioned(versions=[5]).files["5/model.onnx"]
    (folder / "versioned/1/model.onnx").write_bytes(adding_five)
    assert server.post("/v2/repository/models/versioned/load").status == 200
    for model in ("chain", "versioned"):
        assert server.infer(model, body).outputs() == {"OUTPUT0": [15]}


def test_an_ensemble_whose_member_changes_under_it_keeps_no_answer(serve, gate, tmp_path):
    ports = [Tensor("INPUT0", "INT32", (1,))], [Tensor("OUTPUT0", "INT32", (1,))]
    inner = [ensembles.copy("versioned", "INPUT0", "OUTPUT0")]
    outer = [ensembles.copy("held", "INPUT0", "x"), ensembles.copy("inner", "x", "OUTPUT0")]
    folder = models.repository(
        tmp_path / "r",
        gate.model("held", max_batch_size=0),
        models.versioned(versions=[1], config="version_policy { all {} }"),
        ensembles.ensemble("inner", *ports, *inner, max_batch_size=0),
        ensembles.ensemble("outer", *ports, *outer, max_batch_size=0, config=CACHED),
    )
    control = [f"--model-repository={folder}", "--model-control-mode=explicit", "--load-model=*"]
    server = serve(flags=FLAGS + control)
    with server.connect() as connection:
        connection.send("POST", "/v2/models/outer/infer", traces.message(values=[10]))
        execution = gate.next()
        (folder / "versioned/2").mkdir()
        adding_two = models.versioned().files["2/model.onnx"]
        (folder / "versioned/2/model.onnx").write_bytes(adding_two)
        assert server.post("/v2/repository/models/versioned/load").status == 200
        execution.answer()
        assert connection.receive().outputs() == {"OUTPUT0": [12]}
    # It was asked of version 1, and would be given again once version 2 is taken back.
    assert server.metric("nv_cache_num_entries") == 0


def test_an_ensemble_with_a_decoupled_member_cannot_use_the_cache(serve):
    ports = [Tensor("IN", "INT32", (-1,))], [Tensor("OUT", "INT32", (1,))]
    step = ensembles.step("repeat", "IN=IN", "OUT=OUT")
    stream = ensembles.ensemble("stream", *ports, step, max_batch_size=0, config=CACHED)
    ended = serve.failing(repeat.model(), stream, flags=FLAGS)
    assert "Response Cache does not currently support model stream" in ended.last_line
    assert "its member 'repeat' is decoupled" in ended.last_line


def test_an_answer_passes_through_shared_memory_and_into_a_trace(serve, tmp_path):
    path = tmp_path / "trace"
    tracing = traces.flags(f"triton,file={path}", "level=TIMESTAMPS", "level=TENSORS", "rate=1")
    model = models.copier(datatype="FP32", config=CACHED)
    server = serve(model, flags=[*FLAGS, shared.FLAG, *tracing])
    array = np.arange(2000, dtype=np.float32)  # large enough to be used in place
    with shared.Objects(server) as objects:
        for protocol in shared.PROTOCOLS:
            source, target = objects.region(array), objects.region(size=array.nbytes)
            tensors = {"INPUT0": source.tensor(array)}, {"OUTPUT0": target.range()}
            assert not shared.infer(server, protocol, "copier", *tensors).error
            assert target.read() == array.tobytes()
            target.write(bytes(array.nbytes))
    assert counts(server, "copier") == (2, 1)
    server.stop()
    found = traces.read(path)
    assert ["COMPUTE_START" in trace.events for trace in found] == [True, False, False]
    assert all(len(trace.tensors) == 2 and trace.tensors == found[0].tensors for trace in found)


def test_the_copies_of_inputs_are_bounded(held, gate):
    server = held(CACHED, flags=[*FLAGS, shared.FLAG], optional_input=True).server
    ballast = np.zeros((1, 33 << 18), np.int32)  # two pass 64 MiB
    with shared.Objects(server) as objects:
        region = objects.region(ballast)

        def ask(value):
            small = np.array([[value]], np.int32)
            inputs = {
                "INPUT0": objects.region(small).tensor(small),
                "INPUT1": region.tensor(ballast),
            }
            message = shared.message("held", inputs, {})
            return server.stub.ModelInfer.future(message, timeout=PATIENCE_S)

        kept = ask(1)
        gate.next().answer()
        kept.result()
        calls = [ask(2)]
        execution = gate.next()
        assert ask(1).result() == kept.result()  # a hit needs no copy
        calls.append(ask(3))
        server.wait_for_pending("held", 1)
        execution.answer()
        gate.next().answer()
        assert [call.result().raw_output_contents[0][0] for call in calls] == [2, 3]
    assert server.metric("nv_cache_num_entries") == 2
    assert counts(server, "held") == (1, 3)
    assert server.log.count("are not stored in the response cache") == 1
