"""Backends that are a model.py, which the python backend's library runs under their own names."""

import json

import pytest

from harness import environment, pymodels, wire
from harness.models import Model, Tensor, config_text

BACKEND = """
    def initialize(self, args):
        self.about = {"backend": NAME, "folder": pb_utils.get_model_dir()}

    def execute(self, requests):
        return [answer(OUT=np.array([json.dumps(self.about)], object)) for _ in requests]
"""


def model(name, backend, config="", files=None):
    tensors = [Tensor("IN", "INT32", (-1,))], [Tensor("OUT", "BYTES", (1,))]
    return Model(name, config_text(backend, 0, *tensors, config), files or {"1/.keep": ""})


def backend_folder(folder, *names):
    for name in names:
        (folder / name).mkdir(parents=True)
        source = pymodels.source(BACKEND.replace("NAME", repr(name)))
        (folder / name / "model.py").write_text(source)
    return folder


def ask(server, name):
    reply = server.infer(name, {"inputs": [wire.tensor("IN", "INT32", [1], [7])]})
    assert reply.status == 200, reply
    return reply.json()["outputs"][0]["data"][0]


def load(server, name):
    return server.post(f"/v2/repository/models/{name}/load")


@pytest.fixture(scope="module")
def backends(tmp_path_factory):
    folder = backend_folder(tmp_path_factory.mktemp("backends"), "first", "pytorch", "packed")
    (folder / "python").symlink_to(environment.BUILD / "backends" / "python")
    (folder / "pytorch" / "libtriton_pytorch.so").write_text("no library")
    (folder / "packed" / "pb_exec_env_model.py.tar.gz").write_text("no archive")
    return folder


@pytest.fixture(scope="module")
def server(serve_module, backends):
    return serve_module(
        pymodels.model("plain"),
        model("a", "first"),
        model("code", "pytorch", files={"1/model.py": ""}),
        model("asked", "pytorch", 'runtime: "model.py"', {"1/model.pt": ""}),
        model("script", "pytorch", files={"1/model.pt": "", "1/model.py": ""}),
        model("absent", "firts"),
        model("misled", "other", 'runtime: "model.py"', {"1/model.py": ""}),
        model("enclosed", "packed"),
        flags=[
            f"--backend-directory={backends}",
            "--model-control-mode=explicit",
            "--backend-config=python,colour=sand",
            "--backend-config=first,flavour=salt",
        ],
    )


def test_backends_share_the_library_and_outlive_each_others_models(server):
    for name in ("plain", "a", "code"):
        server.http.load_model(name)
    assert ask(server, "plain") == 7
    server.http.unload_model("plain")
    server.wait_for_log("successfully unloaded 'plain'")
    about = json.loads(ask(server, "a"))
    assert about["backend"] == "first"
    assert about["folder"].endswith("/models/a/1")
    assert json.loads(ask(server, "code"))["backend"] == "pytorch"
    config = server.http.get_model_config("a")
    assert (config["backend"], config["runtime"]) == ("first", "model.py")


def test_a_backend_gets_pythons_settings_and_its_own(server):
    server.http.load_model("a")
    server.http.load_model("code")
    server.wait_for_log(r"'first'.*colour")
    server.wait_for_log(r"'first'.*flavour")
    server.wait_for_log(r"'pytorch'.*colour")
    assert server.log.count("flavour") == 1


def test_pytorch_keeps_its_library_for_a_model_pt_unless_the_config_asks(server):
    server.http.load_model("asked")
    assert json.loads(ask(server, "asked"))["backend"] == "pytorch"
    assert "libtriton_pytorch.so" in load(server, "script").json()["error"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent", "Installed backends: first, packed, python, pytorch. Did you mean 'first'?"),
        ("misled", "/other has no model.py. For a model that is itself Python code"),
        ("enclosed", "packed/pb_exec_env_model.py.tar.gz"),
    ],
)
def test_a_load_that_fails_says_why(server, name, words):
    assert words in load(server, name).json()["error"]


def test_without_the_python_backend(serve, tmp_path):
    backends = backend_folder(tmp_path / "backends", "first")
    ended = serve.failing(model("a", "first"), flags=[f"--backend-directory={backends}"])
    assert f"is written in Python, so it needs {backends}/python" in ended.last_line
