"""Loading a workflow: the cache of plans, bad files, and which backend gets the model."""

import hashlib
import os
import pickle
import re
import subprocess
import tarfile
import zlib

import numpy as np
import pytest

from harness import pyenvs, workflows
from harness.workflows import Case, Shelf, infer, parameter
from scripts import pypi

CASE = Case("23.8", "categorify_limits")
PICKLE = "1/workflow/workflow.pkl"
WORDS = "1/workflow/categories/unique.word.parquet"
HEADER_SIZE = 48
STOCK_MODULE = parameter("python_module", "nvtabular.inference.triton.model")
USERS_CODE = """
import numpy as np
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def initialize(self, args):
        self.ready = True

    def execute(self, requests):
        tensor = pb_utils.Tensor("id", np.int32([{answer} * self.ready]))
        return [pb_utils.InferenceResponse([tensor]) for _ in requests]
"""


@pytest.fixture(scope="module")
def shelf(serve_module, tmp_path_factory):
    return Shelf(serve_module, tmp_path_factory.mktemp("shelf"))


@pytest.fixture(scope="module")
def sound_plan(shelf):
    before = set(shelf.cache.glob("*"))
    assert "compiled in" in shelf.load(CASE.model())
    (path,) = set(shelf.cache.glob("*")) - before
    return path, path.read_bytes()


# ---- The cache ----


def test_a_cached_plan_needs_no_python(serve, tmp_path, shelf, sound_plan):
    other = Shelf(serve, tmp_path, cache=shelf.cache, python=tmp_path / "absent")
    assert "read from the cache" in other.load(CASE.model("moved"))
    CASE.check(other.server, "moved")
    assert not other.server.log.count("runs in")
    assert "needs Python" in other.refusal(
        Case("0.7.1", "rename").model(backend="python", config=STOCK_MODULE)
    )


def test_a_change_to_a_file_or_the_config_is_compiled(shelf, sound_plan):
    model = CASE.model()
    model.files[WORDS] = Case("23.8", "categorify").model().files[WORDS]
    assert "compiled in" in shelf.load(model)
    everyone = Case("23.8", "categorify").outputs["word"]
    assert infer(shelf.server, model.name, CASE.inputs)["word"].tolist() == everyone.tolist()
    model.config = model.config.replace("TYPE_INT32", "TYPE_INT16")
    assert "compiled in" in shelf.load(model)


def with_program(data, old, new):
    """A plan that is wrong though its checksum is right."""
    assert old in data
    body = data[HEADER_SIZE:].replace(old, new, 1)
    return data[:12] + zlib.crc32(body).to_bytes(4, "little") + data[16:HEADER_SIZE] + body


DAMAGE = {
    "it is cut short": lambda data: b"",
    "its size is not": lambda data: data[:-1],
    "its checksum is wrong": lambda data: data[:60] + bytes([data[60] ^ 1]) + data[61:],
    "it is not a plan": lambda data: b"#" * len(data),
    "it has format 9, not 1": lambda data: data[:8] + b"\x09" + data[9:],
    "it was compiled from something else": lambda data: data[:16] + bytes(16) + data[32:],
    "it has a malformed step": lambda data: with_program(data, b'"find_text"', b'"find_tent"'),
    "another user could have written it": lambda data: data,
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_an_unsound_plan_is_replaced(shelf, sound_plan, reason):
    path, data = sound_plan
    path.write_bytes(DAMAGE[reason](data))
    path.chmod(0o666 if "another user" in reason else 0o600)
    assert f"is passed over: {reason}" in shelf.load(CASE.model())
    CASE.check(shelf.server)
    assert path.read_bytes() == data


def test_a_cache_that_cannot_be_written_is_only_slower(serve, tmp_path):
    (tmp_path / "file").touch()
    blocked = Shelf(serve, tmp_path, cache=tmp_path / "file" / "cache")
    assert "cannot keep its plan" in blocked.load(CASE.model())
    CASE.check(blocked.server)


def test_plans_go_to_the_users_cache_and_old_ones_are_removed(serve, tmp_path):
    folder = tmp_path / "whelk" / "nvtabular"
    folder.mkdir(parents=True)
    unused, foreign = folder / f"{'a' * 32}.plan", folder / "holiday.plan"
    for path in (unused, foreign):
        path.touch()
        os.utime(path, (0, 0))
    serve(CASE.model(), flags=workflows.flags()[1:], variables={"XDG_CACHE_HOME": tmp_path})
    assert foreign.exists()
    assert not unused.exists()
    assert len(list(folder.iterdir())) == 2


# ---- Bad files ----


def test_nothing_in_a_pickle_is_run(shelf, tmp_path):
    marker = tmp_path / "marker"
    opens = b"cbuiltins\nopen\n(V%s\nVw\ntR0" % bytes(marker)
    makes = b"(V%s\nios\nmkdir\n0" % bytes(marker)
    imports = b"cthis\ns\n0"  # which prints when it is imported
    pickle.loads(opens + b"N.")
    marker.unlink()

    model = CASE.model("hostile")
    data = model.files[PICKLE].read_bytes()
    model.files[PICKLE] = data[:2] + opens + makes + imports + data[2:]
    assert "Zen of Python" not in shelf.load(model)
    CASE.check(shelf.server, "hostile")
    assert not marker.exists()


ADD_PICKLED_TYPE = """
import sys, pyarrow as pa, pyarrow.parquet as pq
source, target, pickled = sys.argv[1:]
table = pq.ParquetFile(source).read()
notes = {"ARROW:extension:name": "arrow.py_extension_type", "ARROW:extension:metadata": pickled}
field = pa.field("extra", pa.int64(), metadata=notes)
pq.write_table(table.append_column(field, pa.array(range(len(table)))), target)
"""


def test_a_pickle_in_a_parquet_file_is_not_run(shelf, tmp_path):
    """pyarrow before 14.0.1 would run it; WHELK_PYARROW_PYTHON can choose such a one."""
    marker, words = tmp_path / "marker", tmp_path / "words.parquet"
    model = CASE.model("pickled_type")
    arguments = [model.files[WORDS], words, f"cos\nmkdir\n(V{marker}\ntR."]
    subprocess.run([workflows.interpreter(), "-c", ADD_PICKLED_TYPE, *arguments], check=True)
    model.files[WORDS] = words
    log = shelf.load(model)
    assert not marker.exists()
    assert "compiled in" in log
    CASE.check(shelf.server, model.name)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        (PICKLE, 900, "workflow.pkl', a pickle of 900 bytes"),
        (WORDS, 100, "the operator Categorify on 'word': cannot read .*word.parquet' .100 bytes"),
        (WORDS, None, "cannot read .*unique.word.parquet"),
        ("1/workflow/metadata.json", 10, "metadata.json' is not JSON"),
    ],
)
def test_a_damaged_workflow_names_its_file(shelf, name, size, message):
    model = CASE.model("damaged")
    whole = model.files.pop(name).read_bytes()
    if size:
        model.files[name] = whole[:size]
    assert re.search(message, shelf.refusal(model))


def test_a_config_that_does_not_fit_the_workflow_is_refused(shelf):
    model = CASE.model("unfit")
    model.config = model.config.replace('input { name: "word"', 'input { name: "term"')
    assert re.search("reads 'word', but the config's inputs are: .*term", shelf.refusal(model))
    model = CASE.model("unfit", outputs={"score": np.float32([])})
    assert "needs 'score', but the workflow's outputs are: " in shelf.refusal(model)


def test_a_missing_pyarrow_is_named(serve, tmp_path):
    python = pyenvs.virtualenv(tmp_path / "bare") / "bin" / "python"
    bare = Shelf(serve, tmp_path, python=python)
    message = bare.refusal(CASE.model(config=STOCK_MODULE))
    assert f"{python} -m pip install pyarrow" in message


# ---- Which backend ----


def answer_of(shelf, model):
    return infer(shelf.server, model.name, CASE.inputs)["id"].tolist()


@pytest.mark.parametrize("backend", ["python", "nvtabular"])
def test_a_users_file_is_run(shelf, backend):
    model = CASE.model(f"edited_{backend}", backend, STOCK_MODULE)
    code = model.files["1/model.py"] = USERS_CODE.format(answer=41)
    digest = hashlib.sha256(code.encode()).hexdigest()
    log = shelf.load(model)
    assert "runs on the Python backend" in log
    assert f"model.py' is not NVTabular's stock file (its SHA-256 is {digest})" in log
    assert answer_of(shelf, model) == [41]


def test_the_config_can_insist_on_python(shelf):
    model = CASE.model("insistent", config='runtime: "model.py"\n' + STOCK_MODULE)
    message = shelf.refusal(model)
    assert "No module named 'nvtabular'" in message
    assert "not compiled" not in message


def test_a_users_module_is_run(shelf):
    model = CASE.model("own_module", config=parameter("python_module", "shop_features"))
    model.files["1/shop_features.py"] = USERS_CODE.format(answer=42)
    assert "its python_module 'shop_features' is not one of NVTabular's" in shelf.load(model)
    assert answer_of(shelf, model) == [42]
    assert "has no effect" not in shelf.server.log
    assert not list(shelf.models.rglob("__pycache__"))


def test_a_users_module_inside_nvtabular_is_run_and_asked_if_it_is_ready(shelf):
    module = "nvtabular.inference.triton.shop"
    model = CASE.model("inner_module", config=parameter("python_module", module))
    model.files["1/model.py"] = USERS_CODE.format(answer=41)
    model.files[f"1/{module.replace('.', '/')}.py"] = (
        USERS_CODE.format(answer=43).replace(
            "        tensor =", "        self.calls = 1\n        tensor ="
        )
        + "\n    def is_ready(self):\n        return not hasattr(self, 'calls')\n"
    )
    shelf.load(model)
    assert shelf.server.http.is_model_ready(model.name)
    assert answer_of(shelf, model) == [43]
    assert not shelf.server.http.is_model_ready(model.name)


@pytest.mark.parametrize(
    ("version", "name", "reason"),
    [
        ("0.7.1", "lambda", "LambdaOp on 'f64' cannot be compiled"),
        ("23.8", "lambda", "UDF on 'f64' cannot be compiled"),
        ("0.7.1", "combo", "with encode_type='combo'"),
        ("23.8", "combo", "with encode_type='combo'"),
    ],
)
def test_an_operator_that_cannot_be_compiled_is_named(shelf, version, name, reason):
    """No NVTabular is installed, so Python cannot serve it either."""
    message = shelf.refusal(Case(version, name).model(config=STOCK_MODULE))
    assert "No module named 'nvtabular'" in message
    assert re.search(f"runs on the Python backend.*{reason}", shelf.server.log)
    assert reason in message


@pytest.mark.slow
def test_the_stock_file_gets_the_plan(shelf):
    with tarfile.open(pypi.source_archive("nvtabular==0.7.1")) as archive:
        stock = archive.extractfile("nvtabular-0.7.1/nvtabular/inference/triton/model.py").read()
    model = CASE.model("stock", "python")
    model.files["1/model.py"] = stock
    assert "runs as a plan" in shelf.load(model)
    CASE.check(shelf.server, "stock")

    lambdas = Case("0.7.1", "lambda").model("stock_lambda", "python")
    lambdas.files["1/model.py"] = stock
    assert re.search("No module named.*LambdaOp on 'f64'", shelf.refusal(lambdas), re.DOTALL)

    model.name, model.files["1/model.py"] = "stock_edited", stock + b"\n"
    assert "is not NVTabular's stock file" in shelf.refusal(model)
