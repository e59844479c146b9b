"""What people's model.py files do besides using the API, and where those files lie."""

import json

import numpy as np
import pytest

from harness import models, probes, pymodels, wire

ODD_NAME = "my modèle"
STAND_IN = "raise ImportError('a copy for the editor')"
IMPORTER = """\
import os, sys
sys.path.insert(0, os.path.dirname(__file__))
"""
LONE = """
    @staticmethod
    def auto_complete_config(config):
        config.add_input({"name": "IN", "data_type": "TYPE_INT32", "dims": [-1]})
        config.add_output({"name": "OUT", "data_type": "TYPE_INT32", "dims": [-1]})
        return config

    def initialize(self, args):
        self.is_ready = True

    def execute(self, requests):
        import pickle, sibling
        from . import sibling as relative

        assert pickle.loads(pickle.dumps(self)).is_ready
        assert os.path.dirname(pb_utils.get_model_dir()) not in sys.path
        if given(requests[0])[0]:
            raise ValueError("a\\0b")
        return [answer(OUT=np.int32([sibling.NUMBER, relative.NUMBER]))]
"""


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("habits")
    lone = folder / "json.app"
    lone.mkdir()
    (lone / "lone.v2.py").write_text(pymodels.source(LONE))
    (lone / "sibling.py").write_text("NUMBER = 5")
    for name in ("beside_the_server", "helper"):
        (folder / f"{name}.py").write_text("PLACE = 'working directory'")
    model = probes.model(ODD_NAME, versions=(1, 2), config="version_policy { all {} }")
    for version in (1, 2):
        model.files[f"{version}/model.py"] = IMPORTER + model.files[f"{version}/model.py"]
        model.files[f"{version}/helper.py"] = f"PLACE = {version}"
        for name in ("triton_python_backend_utils", "c_python_backend_utils"):
            model.files[f"{version}/{name}.py"] = STAND_IN
    return serve_module(
        model,
        program="whelk",
        flags=[str(lone / "lone.v2.py")],
        variables={"PYTHONSAFEPATH": None},
        wrapper=["env", "-C", str(folder)],
    )


def value(server, code, version=1):
    return probes.value(server, code, model=f"my%20mod%C3%A8le/versions/{version}")


def ask_lone(server, number):
    return server.infer("lone.v2", {"inputs": [wire.tensor("IN", "INT32", [1], [number])]})


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_has_its_own_modules_and_whelks_api(server, version):
    code = "import helper; helper.PLACE, __name__, Tensor.__name__"
    assert value(server, code, version) == (version, f"{version}.model", "Tensor")


def test_modules_in_the_working_directory(server):
    assert value(server, "import beside_the_server as b; b.PLACE") == "working directory"


def test_a_sender_cannot_be_copied(server):
    code = """
        import copy
        try:
            copy.copy(request.get_response_sender())
        except TypeError as error:
            said = str(error)
        said
    """
    assert "cannot be copied" in value(server, code)


def test_a_lone_file_whatever_it_and_its_folder_are_called(server):
    assert list(ask_lone(server, 0).outputs()["OUT"]) == [5, 5]


def test_a_flag_named_is_ready_is_not_asked(server):
    assert server.http.is_model_ready("lone.v2")


def test_an_exception_with_a_nul_keeps_its_place(server):
    error = ask_lone(server, 1).error
    assert "ValueError: a\\x00b" in error
    assert "lone.v2.py(" in error


def test_inputs_stay_right_when_a_shape_that_has_repeated_changes(serve):
    inputs = [models.Tensor(name, "INT32", (-1, -1), "optional: true") for name in "AB"]
    body = """
        def execute(self, requests):
            self.kept = getattr(self, "kept", [])[-1:] + [requests[0].inputs()]
            seen = [{t.name(): t.as_numpy().tolist() for t in inputs} for inputs in self.kept]
            return [answer(OUT=np.array([json.dumps(seen)], object))]
    """
    server = serve(pymodels.model("reader", body, "BYTES", inputs=inputs))
    forms = [{"A": (2, 3)}, {"A": (3, 2)}, {"B": (3, 2)}, {"B": (3, 2), "A": (1, 1)}, {"B": (3, 2)}]
    sent = []
    for number, form in enumerate(form for form in forms for _ in range(20)):
        arrays = {name: np.full(shape, number).tolist() for name, shape in form.items()}
        tensors = [
            {"name": name, "datatype": "INT32", "shape": form[name], "data": data}
            for name, data in arrays.items()
        ]
        sent = [*sent[-1:], arrays]
        reply = server.infer("reader", {"inputs": tensors}).json()
        assert json.loads(reply["outputs"][0]["data"][0]) == sent
