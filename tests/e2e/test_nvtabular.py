"""The nvtabular backend's answers, against those that NVTabular itself gave."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import environment, workflows
from harness.models import Model
from harness.workflows import DATA, VERSIONS, Case, Shelf, infer, parameter

UNCOMPILED = ("lambda", "combo")
CASES = [
    Case(version, folder.name)
    for version in VERSIONS
    for folder in sorted((DATA / version).iterdir())
    if folder.name not in UNCOMPILED
]
MOVIELENS = DATA / "movielens"
PACKED = {"DES": np.float32([[]]), "CATCOLUMN": np.int64([[]]), "ROWINDEX": np.int32([[]])}


def movielens():
    folder = MOVIELENS / "models" / "movielens_nvt"
    return Model("movielens_nvt", None, workflows.files_under(folder, ""))


def packing(version):
    """As each release says which columns are which: in a file, or by parameters and tags."""
    config = parameter("output_model", "hugectr") + parameter("cats", '["word", "small"]')
    model = Case(version, "criteo").model(f"packed_{version}", config=config, outputs=PACKED)
    model.config = model.config.replace("dims: [-1, 1]", "dims: [-1, -1]")
    if version == "0.7.1":
        kinds = {"cats": ["word", "small"], "conts": ["f32", "f64"]}
        model.files["1/workflow/column_types.json"] = json.dumps(kinds)
    return model


def for_pytorch():
    outputs = {"codes": np.int64([[]]), "numbers": np.float32([[]])}
    config = parameter("output_model", "pytorch")
    model = Case("0.7.1", "criteo").model("for_pytorch", config=config, outputs=outputs)
    model.config = model.config.replace("dims: [-1, 1]", "dims: [-1, -1]")
    groups = {"codes": {"columns": ["small", "word"]}, "numbers": {"columns": ["f64", "f32"]}}
    model.files["1/workflow/column_types.json"] = json.dumps(groups)
    return model


def from_gpu(cudf):
    model = Case("23.8", "hash_bucket").model(f"cudf_{cudf}")
    versions = {"nvtabular": "23.08.00", "cudf": cudf}
    model.files["1/workflow/metadata.json"] = json.dumps({"versions": versions})
    return model


@pytest.fixture(scope="module")
def having(serve_module, tmp_path_factory):
    """Returns the server, with a model loaded. Runs share plans, since compiling costs most."""
    cache = environment.PLAIN_BUILD / "test-plans"
    shelf = Shelf(serve_module, tmp_path_factory.mktemp("shelf"), cache=cache)

    def load(model):
        message = shelf.load(model)
        assert shelf.is_loaded, message
        return shelf.server

    return load


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_plan_equals_nvtabulars_transform(having, case):
    case.check(having(case.model()))


def test_the_notebooks_export_is_packed_for_hugectr(having):
    server = having(movielens())
    recorded = json.loads((MOVIELENS / "expected.json").read_text())
    inputs = {name: np.int64(each["values"])[:, None] for name, each in recorded["inputs"].items()}
    users, movies = (np.array(recorded["outputs"][name]["values"]) for name in inputs)
    for kind in ("grpc", "http"):
        answer = infer(server, "movielens_nvt", inputs, kind)
        assert answer["DES"].shape == (1, 0)
        assert answer["CATCOLUMN"].tolist() == [np.c_[users, movies + 301].ravel().tolist()]
        assert answer["ROWINDEX"].tolist() == [list(range(129))]
        assert answer["CATCOLUMN"][0, -2:].tolist() == [0, 301]
    assert server.statistics("movielens_nvt")["inference_count"] == 128


def test_a_wide_input_is_read_by_its_first_column(having):
    server = having(movielens())
    narrow = {"userId": np.int64([[4], [9]]), "movieId": np.int64([[7], [14]])}
    wide = {"userId": np.int64([[4, 1, 2], [9, 3, 5]]), "movieId": np.int64([[7], [14]])}
    one, other = (infer(server, "movielens_nvt", each)["CATCOLUMN"] for each in (narrow, wide))
    assert one.tolist() == other.tolist()
    with pytest.raises(InferenceServerException, match="each row needs a value"):
        infer(server, "movielens_nvt", narrow | {"userId": np.zeros((2, 0), np.int64)})


@pytest.mark.parametrize(("version", "words"), [("0.7.1", 8), ("23.8", 10)])
def test_dense_columns_are_packed_too(having, version, words):
    server = having(packing(version))
    case = Case(version, "criteo")
    answer, columns = infer(server, f"packed_{version}", case.inputs), case.outputs
    assert answer["CATCOLUMN"].tolist() == [
        np.c_[columns["word"], columns["small"] + words].ravel().tolist()
    ]
    np.testing.assert_allclose(answer["DES"], [np.c_[columns["f32"], columns["f64"]].ravel()], 1e-6)
    assert answer["ROWINDEX"].tolist() == [list(range(27))]


def test_columns_are_grouped_for_pytorch(having):
    server = having(for_pytorch())
    case = Case("0.7.1", "criteo")
    answer, columns = infer(server, "for_pytorch", case.inputs), case.outputs
    assert answer["codes"].tolist() == np.c_[columns["small"], columns["word"]].tolist()
    np.testing.assert_allclose(answer["numbers"], np.c_[columns["f64"], columns["f32"]], 1e-6)


@pytest.mark.parametrize(("cudf", "dtype"), [("21.10.00", np.int32), ("23.04.00", np.uint32)])
def test_a_workflow_from_a_gpu_hashes_as_cudf_does(having, cudf, dtype):
    server = having(from_gpu(cudf))
    inputs = {name: each[:3] for name, each in Case("23.8", "hash_bucket").inputs.items()}
    inputs["id"] = np.int64([10, 120, 30])
    inputs["holey"] = np.array([b"", b"test", b"Hello, world!"], object)
    answer = infer(server, f"cudf_{cudf}", inputs)
    documented = np.array([-1930516747, 422619251, -941520876])  # for Series.hash_values
    assert answer["id"].tolist() == (documented.astype(dtype).astype(int) % 1000).tolist()
    murmur = np.array([0, 0xBA6BD213, 0xC0363E43]) + 0x9E3779B9  # MurmurHash3's known values
    assert answer["holey"].tolist() == (murmur.astype(dtype).astype(int) % (2**31 - 1)).tolist()


def test_the_log_warns_of_the_hash_of_pandas_and_of_a_moved_table(having):
    having(Case("23.8", "hash_bucket").model())
    having(from_gpu("23.04.00"))
    server = having(Case("23.8", "join_file").model())
    assert "'hash_bucket_23.8': the workflow was fitted without a GPU" in server.log
    assert "'cudf_23.04.00': the workflow was fitted without" not in server.log
    assert "join_file_23.8/1/workflow/films.parquet' is used" in server.log


@pytest.mark.parametrize("name", ["categorify", "numbers", "join_lists", "join_repeats"])
def test_a_request_may_have_no_rows(having, name):
    case = Case("23.8", name)
    server = having(case.model())
    inputs = {key: each[: key.endswith("__offsets")] for key, each in case.inputs.items()}
    for key, array in infer(server, case.name, inputs).items():
        assert array.tolist() == [0] * key.endswith("__offsets")


def test_large_and_small_requests_may_mix(having):
    case = Case("23.8", "categorify_limits")
    server = having(case.model())

    def ask(times):
        inputs = {name: np.tile(each, times) for name, each in case.inputs.items()}
        for name, array in infer(server, case.name, inputs).items():
            assert (array == np.tile(case.outputs[name], times)).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, [1, 3000, 2, 40, 5000, 1, 7, 300]))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("word", lambda each: each[:5], "input 'word' has 5 rows, but '.*' has 13"),
        ("seen__offsets", lambda each: each[[0, -1]], "'seen__offsets' has 1 rows, but"),
        ("seen__offsets", lambda each: each * 2, "end at 38, but 'seen__values' has 19 values"),
        ("seen__values", lambda each: each[:2], "end at 19, but 'seen__values' has 2 values"),
        ("seen__offsets", lambda each: each[[0, 3, 1, -1]], "start at 0 and never fall"),
        ("seen__offsets", lambda each: each - 1, "start at 0 and never fall"),
        ("seen__offsets", lambda each: each[:0], "one more than there are rows"),
    ],
)
def test_a_bad_request_fails_alone(having, name, change, message):
    case = Case("23.8", "categorify")
    server = having(case.model())
    with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT.*{message}"):
        infer(server, case.name, case.inputs | {name: change(case.inputs[name])})
    case.check(server)
