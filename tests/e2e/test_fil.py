"""The fil backend, on the real Treelite, against the answers of each forest's own library."""

import fcntl
import os
import select
import subprocess

import numpy as np
import pytest

from harness import environment, forests, models
from harness.forests import FEATURES, config, model, predict
from harness.models import Model
from harness.waiting import PATIENCE_S
from scripts import engines

FILES = forests.files()
BINARY, CLASSES, TARGETS = (FILES[f"xgboost_{name}"] for name in ("binary", "classes", "targets"))
PROBABILITIES = {"is_classifier": "true", "predict_proba": "true"}
TUNED = {"algo": "ALGO_AUTO", "storage_type": "AUTO", "blocks_per_sm": 0, "chunk_size": 4}
RESHAPED = 'output { name: "output__0" data_type: TYPE_FP32 dims: 1 reshape { shape: [] } }'
MARGINS = forests.stump(
    task_and_averaging=(2, 0), num_class=[2], base_scores=[-5, -3.5], class_id=[0]
)


def checkpoint(name, contents, *arguments, **options):
    return Model(name, config(*arguments, **options), {"1/checkpoint.tl": contents})


MODELS = [
    *map(forests.with_every_output, FILES.values()),
    model("above", BINARY, is_classifier="true", threshold=".6"),
    model("older", BINARY, output_class="true", more="instance_group { kind: KIND_GPU }", **TUNED),
    model("both", BINARY, [2], threshold="0.5", **PROBABILITIES),
    model("positive", BINARY, [1], **PROBABILITIES),
    model("class", CLASSES, is_classifier="true"),
    model("chances", CLASSES, [1, 3, 1], **PROBABILITIES),
    model("ova", FILES["lightgbm_ova"], [3], **PROBABILITIES),
    model("labels", TARGETS, [2], is_classifier="true", threshold="1e-1"),
    model("open", CLASSES, [-1], inputs=[-1]),
    model("table", CLASSES, [3], inputs=[-1, FEATURES], batch=0),
    model("one_row", CLASSES, [3], batch=0),
    model("column", BINARY, None, more=RESHAPED),
    model("batched", CLASSES, [3], [3, FEATURES + 1], more="dynamic_batching {}"),
    checkpoint("margins", MARGINS, [2], **PROBABILITIES),
    checkpoint("best_margin", MARGINS, is_classifier="true"),
    checkpoint("equal", forests.stump(), is_classifier="true", threshold="1"),
    Model("bare", None, {"1/model.txt": FILES["lightgbm_classes"]}),
    Model("misnamed", config([3], model_type="xgboost"), {"1/xgboost.model": CLASSES}),
    Model(
        "named",
        config(more='default_model_filename: "forest.bst"'),
        {"1/forest.bst": FILES["legacy_binary"]},
    ),
    Model(
        "chosen",
        config([3], model_type="xgboost_ubj"),
        {"1/xgboost.ubj": CLASSES, "1/xgboost.json": BINARY, "1/xgboost.model": BINARY},
    ),
    Model(
        "extended",
        config(xgboost_allow_unknown_field="true"),
        {"1/xgboost.json": BINARY.read_text().replace('"learner":{', '"learner":{"new":1,')},
    ),
]


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(*MODELS, variables=forests.variables())


def known(file):
    answers = forests.answers(file)
    return answers["rows"], answers["own"]


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", FILES)
def test_answers_are_the_libraries_own(server, name):
    forests.check(server, FILES[name])


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("above", BINARY, lambda p: p[:, 0] > 0.6),
        ("older", BINARY, lambda p: p[:, 0] > 0.5),
        ("both", BINARY, lambda p: np.hstack([1 - p, p])),
        ("positive", BINARY, lambda p: p[:, 0]),
        ("column", BINARY, lambda p: p),
        ("extended", BINARY, lambda p: p[:, 0]),
        ("named", FILES["legacy_binary"], lambda p: p[:, 0]),
        ("class", CLASSES, lambda p: p.argmax(axis=1)),
        ("labels", TARGETS, lambda p: p > 0.1),
        ("ova", FILES["lightgbm_ova"], lambda p: p),
        *[
            (name, CLASSES, lambda p: p)
            for name in ("chances", "open", "table", "misnamed", "chosen")
        ],
    ],
)
def test_the_config_chooses_the_answer_and_its_shape(server, name, file, expected):
    rows, own = known(file)
    wanted = np.float32(expected(own))
    assert wanted.min() < wanted.max()
    assert_close(predict(server, name, rows), wanted)


def test_a_reply_lacks_the_dims_of_1_that_the_metadata_has(server):
    assert server.get("/v2/models/above").json()["outputs"][0]["shape"] == [-1, 1]
    assert predict(server, "above", known(BINARY)[0][:1]).shape == (1,)


def test_without_batching_the_input_may_be_one_row_or_none(server):
    rows, own = known(CLASSES)
    assert_close(predict(server, "one_row", rows[5]), own[5])
    assert predict(server, "table", rows[:0]).shape == (0, 3)


def test_margins_and_ties(server):
    rows = np.float32([[0] * FEATURES, [1] * FEATURES])  # whose leaves are 1 and 2
    chances = np.exp([[-4, -3.5], [-3, -3.5]])
    assert_close(predict(server, "margins", rows), chances / chances.sum(axis=1, keepdims=True))
    assert predict(server, "best_margin", rows).tolist() == [1, 0]
    assert predict(server, "equal", rows).tolist() == [0, 1]


def test_requests_in_one_batch_get_their_own_rows(server):
    answers = forests.answers(CLASSES)
    rows, api = answers["rows"], pytest.importorskip("tritonclient.http")
    parts = [slice(0, 1), slice(1, 6), slice(6, 9)] * 4
    with api.InferenceServerClient(server.http_url, concurrency=len(parts)) as client:
        inputs = [api.InferInput("input__0", rows[part].shape, "FP32") for part in parts]
        calls = [
            client.async_infer("batched", [tensor.set_data_from_numpy(rows[part])])
            for tensor, part in zip(inputs, parts)
        ]
        for call, part in zip(calls, parts):
            result = call.get_result()
            assert_close(result.as_numpy("output__0"), answers["own"][part])
            shap = answers["shap"][part].reshape(-1, 3, FEATURES + 1)
            assert_close(result.as_numpy("treeshap_output"), shap)


def test_a_row_of_another_width_is_refused(server):
    reply = forests.send(server, "open", np.zeros((6, 5), np.float32))
    assert reply.status == 400
    assert "takes 6 features, but a row of 'input__0' has 5" in reply.json()["error"]


def test_a_config_is_completed_from_the_file(server):
    completed = server.get("/v2/models/bare/config").json()
    assert [tensor["dims"] for tensor in completed["input"] + completed["output"]] == [[6], [3]]
    rows, own = known(FILES["lightgbm_classes"])
    assert_close(predict(server, "bare", rows[:4]), own[:4])


def test_one_file_is_served_by_its_name(serve):
    server = serve(flags=[CLASSES], variables=forests.variables())
    rows, own = known(CLASSES)
    assert_close(predict(server, CLASSES.stem, rows[:4]), own[:4])


def test_what_has_no_effect_is_reported(server):
    unused = "these parameters have no effect:"
    assert f"'older': {unused} 'algo', 'blocks_per_sm', 'chunk_size', 'storage_type'" in server.log
    assert f"'both': {unused} 'threshold'" in server.log
    assert f"'above': {unused}" not in server.log
    assert "'misnamed': model_type is xgboost, but the file is xgboost_ubj" in server.log
    (group,) = server.get("/v2/models/older/config").json()["instance_group"]
    assert group["kind"] == "KIND_CPU"


def test_it_answers_the_same_in_triton(serve):
    files = [CLASSES, FILES["lightgbm_zeros"], FILES["built_sigmoid"]]
    served = map(forests.with_every_output, files)
    triton = serve(*served, program="triton", variables=forests.variables())
    for file in files:
        forests.check(triton, file)


def test_an_installed_treelite_is_found_beside_the_backend(serve, tmp_path):
    folder = tmp_path / "prefix" / "backends" / "fil"
    folder.mkdir(parents=True)
    for name in ("libtriton_fil.so", "forest_reader"):
        (folder / name).symlink_to(environment.BUILD / "backends" / "fil" / name)
    (tmp_path / "prefix" / "lib").symlink_to(environment.BUILD / "lib")
    flags = [f"--backend-directory={folder.parent}", "--model-control-mode=explicit"]
    flags.append(f"--model-repository={models.repository(tmp_path / 'models', MODELS[0])}")
    server = serve(flags=flags, variables={forests.VARIABLE: None, "CONDA_PREFIX": None})
    load = f"/v2/repository/models/{MODELS[0].name}/load"
    error = server.post(load).json()["error"]
    assert "Treelite was not found" in error
    assert "`pip install treelite`" in error
    assert "`python3 -m scripts.engines treelite PREFIX`" in error
    engines.install_treelite(tmp_path / "prefix")
    assert server.post(load).status == 200
    forests.check(server, FILES[MODELS[0].name])


def test_the_reader_keeps_no_descriptor_of_the_program_that_started_it(tmp_path):
    os.mkfifo(tmp_path / "library")  # the reader stays in the call that opens it
    ours, theirs = os.pipe()
    inherited = fcntl.fcntl(theirs, fcntl.F_DUPFD_CLOEXEC, 10)
    command = [environment.BUILD / "backends/fil/forest_reader", BINARY, "", "", ""]
    with subprocess.Popen([*command, tmp_path / "library", ""], pass_fds=[inherited]) as reader:
        try:
            os.close(theirs)
            os.close(inherited)
            assert select.select([ours], [], [], PATIENCE_S)[0]
            assert reader.poll() is None
        finally:
            reader.kill()
            os.close(ours)
