"""whelk.pipeline's workers and stage, on whelk and on real Triton."""

import inspect
import json
import queue
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
import tritonclient.utils.shared_memory as shm

from harness import autoencoders, forests, models, shared
from harness.autoencoders import FOLDER, check, config
from harness.models import Tensor, node, onnx_model
from harness.waiting import PATIENCE_S
from whelk import pipeline
from whelk.pipeline import InputError, MultiInferenceMessage, PipelineError, TritonInferenceStage

SHM = Path("/dev/shm")

pytestmark = pytest.mark.filterwarnings("ignore:.*More would be faster")
with_and_without_memory = pytest.mark.parametrize("memory", [False, True], ids=["sent", "shared"])


def text_model():
    """Its logits are the ids that the mask leaves."""
    return onnx_model(
        "text",
        [node("Mul", "input_ids attention_mask", "kept"), node("Cast", "kept", "output", to=1)],
        [Tensor("input_ids", "INT64", (2,)), Tensor("attention_mask", "INT64", (2,))],
        [Tensor("output", "FP32", (2,))],
        max_batch_size=4,
    )


def forest():
    """It adds up its three features. Like FIL, it gives the shape [rows]."""
    return onnx_model(
        "forest",
        [node("ReduceSum", "input__0 axes", "output__0", keepdims=0)],
        [Tensor("input__0", "FP32", (-1, 3))],
        [Tensor("output__0", "FP32", (-1,))],
        weights={"axes": np.array([1])},
    )


def served():
    copies = [models.identity(kind, (2,), max_batch_size=4) for kind in ("FP32", "FP64")]
    any_width = models.identity("INT32", max_batch_size=4)
    return [autoencoders.model(), text_model(), forest(), models.add_sub(), any_width, *copies]


@pytest.fixture(scope="module")
def whelk(serve_module):
    return serve_module(*served(), flags=[shared.FLAG])


@pytest.fixture(scope="module", params=["whelk", "triton"])
def server(request, serve_module, whelk):
    return whelk if request.param == "whelk" else serve_module(*served(), program="triton")


def regions(server):
    return set(server.grpc.get_system_shared_memory_status().regions)


def numbered(count):
    return {"row": np.arange(count)}


def ids(*rows):
    return np.array([[row, 0, 1] for row in rows], np.uint32)


@with_and_without_memory
def test_scores_are_dfencoders(server, memory):
    events = autoencoders.events()
    scored = pipeline.score(
        events, "events", server.grpc_url, autoencoder=FOLDER, use_shared_memory=memory
    )
    check(scored)
    assert list(scored) == [*events, "reconstruct_loss", "zscore", "top_feature"]
    assert scored["top_feature"][0] == "bytes"


def test_a_data_frame_keeps_its_index_and_may_have_any_types(whelk):
    pd = pytest.importorskip("pandas", reason="a DataFrame needs pandas")
    frame = pd.read_csv(autoencoders.DATA / "events.csv", parse_dates=["at"])
    frame.index = frame.index[::-1] * 3
    zoned = frame.assign(at=frame["at"].dt.tz_localize("UTC").dt.tz_convert("Etc/GMT+5"))
    kinds = [frame, frame.convert_dtypes(), frame.astype({"service": "category", "port": float})]
    with TritonInferenceStage(config(), "events", whelk.grpc_url) as stage:
        for given in (*kinds, zoned):
            scored = stage.score(given)
            check(scored)
            pd.testing.assert_frame_equal(scored[given.columns], given)
            assert "zscore" not in given
        assert list(stage.score(frame[:0]).columns) == list(scored.columns)
        with pytest.raises(InputError, match="2 columns named 'port'"):
            stage.score(pd.concat([frame, frame[["port"]]], axis=1))
    whole = pd.DataFrame({"a": [1, 2], "b": np.float32([0.5, 1]), "c": [True, False]})
    assert list(pipeline.score(whole, "forest", whelk.grpc_url)["score"]) == [2.5, 3]


@with_and_without_memory
def test_the_worker_as_morpheus_drives_it(server, memory):
    events, features = autoencoders.events(), pipeline.AutoEncoder.load(FOLDER)
    inputs = features.input(features.targets(events))
    c = pipeline.Config(feature_length=inputs.shape[1], ae=pipeline.ConfigAutoEncoder(FOLDER))
    worker = pipeline.TritonInferenceAE(
        pipeline.ProducerConsumerQueue(), c, "events", server.grpc_url, False, memory
    )
    with pytest.warns(UserWarning, match="at most 64 rows at once, and model_max_batch_size is 8"):
        worker.init()
    meta = pipeline.MessageMeta(events)
    tensors = pipeline.InferenceMemoryAE(30, inputs[20:50], ids(*range(30)))
    message = MultiInferenceMessage(meta, 20, 30, tensors, 0, 30)
    response = worker.build_output_message(message)
    assert worker.calc_output_dims(message) == response.probs.shape == (30, 2)
    assert (response.meta, response.mess_offset, response.offset) == (meta, 20, 0)
    for start in range(0, 30, 8):
        batch = message.get_slice(start, min(start + 8, 30))
        worker.process(batch, lambda out, at=start: np.copyto(response.probs[at:][:8], out.probs))
        batch.input[...] = np.nan  # process() has taken its copy
    # Morpheus sends a run that is longer than model_max_batch_size whole.
    assert worker.process(MultiInferenceMessage.of(response.get_meta()), id).result().count == 30
    with pytest.raises(InputError, match="1 to 64 rows, and this one has 150"):
        worker.process(MultiInferenceMessage.of(events), print)
    worker.stop()
    expected = autoencoders.answers()["reconstruct_loss"][20:50]
    np.testing.assert_allclose(response.probs[:, 0], expected, atol=1e-5, rtol=0)
    assert not regions(server)


@pytest.mark.parametrize("kind", ["dict", "DataFrame"])
def test_a_later_stage_writes_the_scores_into_the_table(whelk, kind):
    table = {"row": np.arange(4)}
    if kind == "DataFrame":
        table = pytest.importorskip("pandas", reason="not installed").DataFrame(table, [7, 7, 2, 1])
    memory = pipeline.InferenceMemoryFIL(3, np.zeros((3, 3), np.float32), ids(0, 1, 2))
    memory.input__0 = np.float32([[1, 0, 0], [2, 0, 0], [3, 0, 0]])
    with pytest.raises(InputError, match="expected 3 rows"):
        memory.input__0 = np.zeros((2, 3))
    message = pipeline.MultiInferenceFILMessage(pipeline.MessageMeta(table), 1, 3, memory, 0, 3)
    with TritonInferenceStage(config("FIL"), "forest", whelk.grpc_url) as stage:
        response = stage.process(message)
    for part in (response.get_slice(0, 1), response.get_slice(1, 3)):
        part.set_meta("score", part.probs[:, 0].tolist())
        part.set_meta(["is_high"], part.probs > 1)
    part.set_meta("row", 0.5)
    np.testing.assert_array_equal(table["score"], [np.nan, 1, 2, 3])
    assert list(table["is_high"]) == [None, False, True, True]
    assert response.get_meta_list("row") == [1, 0.5, 0.5]
    with pytest.raises(InputError, match=r"expected the shape \[2\], got \[3\]"):
        part.set_meta("score", [1, 2, 3])


def test_the_workers_have_morpheus_signature_and_defaults():
    facts = {
        "AE": ({}, False, False),
        "FIL": ({"output__0": "probs"}, False, True),
        "NLP": ({"attention_mask": "input_mask", "output": "probs"}, True, True),
    }
    for mode, expected in facts.items():
        kind = getattr(pipeline, f"TritonInference{mode}")
        parameters = inspect.signature(kind).parameters
        assert " ".join(parameters) == (
            "inf_queue c model_name server_url force_convert_inputs use_shared_memory inout_mapping"
        )
        assert [each.default for each in parameters.values()][4:] == [False, False, None]
        assert (
            kind.default_inout_mapping(),
            kind.needs_logits(),
            kind.supports_cpp_node(),
        ) == expected


@with_and_without_memory
def test_a_row_gets_the_maximum_of_its_run_however_it_is_cut(server, memory):
    runs = [0, 0, 1, 1, 1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4]  # one is longer than two mini-batches
    tokens = np.random.default_rng(0).integers(-9, 0, (len(runs), 2))
    tokens[6, 0], tokens[14, 1] = 3, 2
    best = np.array([tokens[np.equal(runs, row)].max(axis=0) for row in range(5)])
    text = pipeline.InferenceMemoryNLP(16, tokens, np.ones_like(tokens, np.uint32), ids(*runs))
    message = MultiInferenceMessage(pipeline.MessageMeta(numbered(9)), 3, 5, text, 0, 16)
    with TritonInferenceStage(config("NLP"), "text", server.grpc_url, False, memory) as stage:
        response = stage.process(message)
    np.testing.assert_allclose(response.probs, 1 / (1 + np.exp(-best)))
    assert list(response.get_meta("row")) == [3, 4, 5, 6, 7]

    plain = MultiInferenceMessage.of(numbered(5), INPUT0=tokens, seq_ids=ids(*runs) + 70)
    with TritonInferenceStage(config("FIL"), "identity_int32", server.grpc_url, 0, memory) as stage:
        assert stage.process(plain).probs.tolist() == best.tolist()  # negative ones too


def test_a_table_of_tokens_is_one_call(whelk):
    table = {"input_ids": [[0, 3], [-2, 5]], "input_mask": [[1, 0], [1, 1]]}
    scored = pipeline.score(table, "text", whelk.grpc_url, mode="NLP")
    np.testing.assert_allclose(scored["score_0"], [0.5, 0.11920292])
    np.testing.assert_allclose(scored["score_1"], [0.5, 0.99330715])


def test_a_forest_on_the_fil_backend(serve):
    file = next(file for file in forests.files().values() if "own" in forests.answers(file))
    known, model = forests.answers(file), forests.with_every_output(file)
    url = serve(model, flags=[shared.FLAG], variables=forests.variables()).grpc_url
    for memory in (False, True):
        table = {f"x{number}": column for number, column in enumerate(known["rows"].T)}
        scored = pipeline.score(table, model.name, url, use_shared_memory=memory)
        scores = np.column_stack([scored[name] for name in scored if name not in table])
        np.testing.assert_allclose(scores, known["own"], rtol=1e-5, atol=2e-6)


def test_an_autoencoders_run_is_judged_by_its_worst_row(whelk):
    events, features = autoencoders.events(), pipeline.AutoEncoder.load(FOLDER)
    two = {name: values[10:12] for name, values in events.items()}
    inputs = features.input(features.targets(two))[[0, 0, 0, 1]]
    inputs[1] += 30
    with TritonInferenceStage(config(), "events", whelk.grpc_url) as stage:
        merged = stage.process(MultiInferenceMessage.of(two, input=inputs, seq_ids=ids(0, 0, 0, 1)))
        alone = stage.process(MultiInferenceMessage.of(two, input=inputs[[1, 3]]))
    np.testing.assert_allclose(merged.probs, alone.probs, rtol=1e-5)
    np.testing.assert_allclose(merged.feature_losses.mean(axis=1), merged.probs[:, 0])
    assert merged.top_feature.tolist() == alone.top_feature.tolist()


@with_and_without_memory
def test_a_long_stream_keeps_its_order(whelk, memory):
    sizes = [0, 1, 7, 1030, 0, 2]  # Morpheus hangs after 1000 mini-batches
    tables = [dict.fromkeys("abc", np.arange(size) + 2000 * n) for n, size in enumerate(sizes)]
    c = config("FIL", model_max_batch_size=1 if memory else 5, num_threads=2)
    with TritonInferenceStage(c, "forest", whelk.grpc_url, use_shared_memory=memory) as stage:
        scores = [list(scored["score"]) for scored in stage.score_all(tables)]
        assert len(regions(whelk)) <= 2 * c.max_in_flight
    assert scores == [list(3 * table["a"]) for table in tables]


def test_a_result_does_not_wait_for_the_next_message(whelk):
    source = pipeline.ProducerConsumerQueue()
    with TritonInferenceStage(config("FIL"), "forest", whelk.grpc_url) as stage:
        results = stage.score_all(iter(source.get, None))
        for value in (1, 2):
            source.put(dict.fromkeys("abc", (value,)))
            assert list(next(results)["score"]) == [3 * value]
        source.put(None)
        assert not list(results)


def test_only_the_workers_own_regions_are_freed(server):
    name = f"another_client_{server.process.pid}"
    theirs = shm.create_shared_memory_region(name, f"/{name}", 64)
    try:
        server.grpc.register_system_shared_memory(name, f"/{name}", 64)
        with TritonInferenceStage(config(), "events", server.grpc_url, False, True) as stage:
            stage.score(autoencoders.events())
            ours = regions(server) - {name}
            assert ours
            assert all((SHM / each).stat().st_mode & 0o777 == 0o600 for each in ours)
        assert regions(server) == {name}
        assert not any((SHM / each).exists() for each in ours)
    finally:
        server.grpc.unregister_system_shared_memory(name)
        shm.destroy_shared_memory_region(theirs)


def test_inputs_are_converted_where_no_value_changes(whelk):
    def score(model, values, force=False):
        options = {"force_convert_inputs": force}
        scored = pipeline.score({"INPUT0": values}, model, whelk.grpc_url, **options)
        return [scored["score_0"][0], scored["score_1"][0]]

    assert score("identity_fp64", np.float32([[0.5, 3]])) == [0.5, 3]
    assert score("identity_fp64", np.int64([[2**53, -7]])) == [2**53, -7]
    with pytest.raises(InputError, match=r"float64 to float32 can change.*force_convert_inputs"):
        score("identity_fp32", np.float64([[0.1, 3]]))
    assert score("identity_fp32", np.float64([[0.1, 3]]), force=True) == [np.float32(0.1), 3]
    with pytest.raises(InputError, match=f"would change {2**53 + 1}.*force_convert_inputs"):
        score("identity_fp64", np.int64([[2**53 + 1, 0]]))


def test_inout_mapping_goes_from_the_models_names_to_the_pipelines(whelk):
    table = {"left": np.full((3, 16), 5), "INPUT1": np.full((3, 16), 2)}
    mapping = {"INPUT0": "left", "OUTPUT1": "probs"}
    labels = list("abcdefghijklmnop")
    scored = pipeline.score(
        table, "add_sub", whelk.grpc_url, inout_mapping=mapping, class_labels=labels
    )
    assert list(scored["p"]) == [3, 3, 3]


def changed(name, row, value):
    events = autoencoders.events()
    events[name] = events[name].astype(object)
    events[name][row] = value
    return events


def without(*names):
    return {name: values for name, values in autoencoders.events().items() if name not in names}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: without("load", "port"), "no column 'load', 'port'. Its columns are ['at',"),
        (lambda: changed("bytes", 70, "many"), "column 'bytes', row 70: expected a number, got 'm"),
        (lambda: changed("load", 3, np.inf), "column 'load', row 3: expected a number within"),
        (lambda: changed("at", 9, "1/2/2024"), "column 'at', row 9: expected a time such as"),
        (lambda: changed("encrypted", 1, "maybe"), "row 1: expected true or false, got 'maybe'"),
        (lambda: changed("port", 2, [22]), "column 'port', row 2: expected one value"),
        (
            lambda: without() | {"zscore": range(150)},
            "would replace the table's columns ['zscore']",
        ),
        (lambda: without() | {"more": [1]}, "the columns differ in length"),
        (lambda: [1, 2], "expected a DataFrame or a dict of columns, got list"),
    ],
)
def test_a_bad_table_is_named_after_the_good_ones_are_delivered(whelk, make, words):
    with TritonInferenceStage(config(), "events", whelk.grpc_url) as stage:
        results = stage.score_all([autoencoders.events(), make()])
        check(next(results))
        with pytest.raises(InputError) as raised:
            next(results)
        assert words in str(raised.value)
        check(stage.score(autoencoders.events()))


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"input__0": np.ones((3, 4))}, "'forest': expected rows of the shape [3], got [4]"),
        ({"x": np.ones((3, 3))}, "no tensor 'input__0' for input 'input__0' of model 'forest'"),
        ({"input__0": np.ones((2, 3))}, "expected 3 rows, got the shape [2, 3]"),
        ({"input__0": np.full((3, 3), "a")}, "expected float32, got <U1"),
        ({"seq_ids": ids(0, 1, 0)}, "0 follows 1 in tensor row 2"),
        ({"seq_ids": ids(0, 2, 2)}, "2 follows 0 in tensor row 1"),
        ({"seq_ids": ids(0, 0, 1)}, "seq_ids name 2 table rows, but the message has 3"),
    ],
)
def test_a_bad_message_is_named(whelk, tensors, words):
    stage = TritonInferenceStage(config("FIL"), "forest", whelk.grpc_url)
    with stage, pytest.raises(InputError) as raised:
        stage.process(MultiInferenceMessage.of(numbered(3), **tensors))
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("forest", {"feature_length": 256}, "3 values a row in 'input__0', but feature_length is"),
        ("text", {"model_max_batch_size": 8}, "at most 4 rows at once, and model_max_batch_size"),
        ("forest", {}, "rows of the shape [3], but there are 1 columns: ['row']"),
        ("forest", {"feature_columns": ["a", "row", "b"]}, "the table has no column 'a', 'b'"),
        ("forest", {"autoencoder": FOLDER}, "model 'forest' has no tensor 'input', which"),
        ("forest", {"inout_mapping": {"probs": "x"}}, "no tensor 'probs', a key of inout_mapping"),
        ("add_sub", {}, "has the outputs ['OUTPUT0', 'OUTPUT1']: map one to 'probs'"),
        ("absent", {"retries": 0}, "unknown model: 'absent'"),
        ("forest", {"max_in_flight": 0}, "Config.max_in_flight: expected at least 1, got 0"),
    ],
)
def test_a_setting_that_does_not_fit_the_model_is_named(whelk, model, options, words):
    with pytest.raises(PipelineError) as raised:
        pipeline.score(numbered(3), model, whelk.grpc_url, **options)
    assert words in str(raised.value)


def test_the_grpc_calls_of_morpheus_own_worker(server):
    client = server.grpc
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("text")
    client.unregister_system_shared_memory()
    client.unregister_cuda_shared_memory()
    metadata = client.get_model_metadata("text", as_json=True)
    assert metadata["inputs"][0] == {"name": "input_ids", "datatype": "INT64", "shape": ["-1", "2"]}
    assert client.get_model_config("text", as_json=True)["config"]["max_batch_size"] == 4


def test_the_http_calls_of_morpheus_own_stage(server):
    for path in ("health/live", "health/ready", "models/text/ready"):
        assert server.get(f"/v2/{path}").status == 200
    assert server.get("/v2/models/text").json()["outputs"][0]["shape"] == [-1, 2]
    assert server.get("/v2/models/text/config").json()["max_batch_size"] == 4
    entry = {"datatype": "INT64", "shape": [1, 2], "parameters": {"binary_data_size": 16}}
    head = {
        "inputs": [{"name": name, **entry} for name in ("input_ids", "attention_mask")],
        "outputs": [{"name": "output", "parameters": {"binary_data": True}}],
    }
    text = json.dumps(head).encode()
    length = {"Inference-Header-Content-Length": str(len(text))}
    reply = server.infer("text", text + np.int64([7, 8, 1, 0]).tobytes(), length)
    assert reply.body.endswith(np.float32([7, 0]).tobytes())


def test_http1_at_the_grpc_port_gets_no_reply(whelk):
    """Morpheus moves on to the HTTP port only after a failure of the transport."""
    with socket.create_connection(("127.0.0.1", whelk.grpc_port), PATIENCE_S) as peer:
        peer.sendall(b"GET /v2/health/live HTTP/1.1\r\nHost: localhost:8001\r\n\r\n")
        assert peer.recv(1) == b""


def test_closing_a_queue_wakes_those_who_wait_and_loses_nothing():
    items, outcomes = pipeline.ProducerConsumerQueue(maxsize=1), []
    with pytest.raises(queue.Empty):
        items.get_nowait()
    items.put("kept")
    with pytest.raises(queue.Full):
        items.put("late", timeout=0)

    def put():
        with pytest.raises(pipeline.Closed):
            items.put("refused")
        outcomes.append("woken")

    producer = threading.Thread(target=put)
    producer.start()
    items.close()
    producer.join()
    assert (items.get(), outcomes) == ("kept", ["woken"])
    items.task_done()
    items.join()
    with pytest.raises(pipeline.Closed):
        items.get()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_live_dfencoder(serve, tmp_path):
    """Every activation and scaler, and models that lack a kind of column."""
    autoencoders.make(tmp_path, "all")
    answers = json.loads((tmp_path / "answers.json").read_text())
    events = autoencoders.events(tmp_path)
    for program in ("whelk", "triton"):
        flags = [f"--model-repository={tmp_path / 'models'}", *[shared.FLAG] * (program == "whelk")]
        url = serve(flags=flags, program=program).grpc_url
        for name, expected in answers.items():
            for memory in (False, True):
                options = {"autoencoder": tmp_path / "models" / name, "use_shared_memory": memory}
                print(program, name, options)
                check(pipeline.score(events, name, url, **options), expected)
    untrained, constant = json.loads((tmp_path / "refusals.json").read_text())
    assert "on which fit() has run" in untrained
    assert "column 'still'" in constant and "Leave a constant" in constant
