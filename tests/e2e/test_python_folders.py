"""EXECUTION_ENV_PATH as a folder, and what activating it does."""

import json

import pytest

from harness import pyenvs
from harness.live import Live
from harness.pyenvs import facts, script, virtualenv, witness


@pytest.fixture(scope="module")
def live(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    variables = {"PYTHONHOME": "/absent", "CONDA_PREFIX": "/absent", "LD_LIBRARY_PATH": None}
    return Live.start(serve_module, folder, variables=variables | {"KEPT": "a\nb=c"})


def loaded(live, name, place):
    live.put(witness(name, place))
    live.load(name)
    return facts(live.server, name)


def test_a_virtualenv_is_activated(live, tmp_path):
    root = virtualenv(tmp_path / "venv")
    with (root / "bin/activate").open("a") as activate:
        activate.write('export ADDED="$# $VIRTUAL_ENV"; exec 3>/dev/null; false\n')
    found = loaded(live, "venv", root)
    assert found["prefix"] == found["VIRTUAL_ENV"] == str(root)
    assert found["PATH"].startswith(f"{root}/bin:")
    assert found["LD_LIBRARY_PATH"] == f"{root}/lib"
    assert (found["ADDED"], found["KEPT"]) == (f"0 {root}", "a\nb=c")
    assert not {"PYTHONHOME", "CONDA_PREFIX"} & found.keys()
    packages = [entry for entry in found["path"] if entry.endswith("-packages")]
    assert packages == [str(root / pyenvs.PACKAGES)]


def test_a_conda_folder_gets_its_variables_and_its_packages_scripts(live, tmp_path):
    root = pyenvs.conda_like(tmp_path / "conda")
    (root / "conda-meta/state").write_text(json.dumps({"env_vars": {"ORDER": "state"}}))
    script(root / "etc/conda/activate.d/b c.sh", 'export ORDER="$ORDER b"')
    script(root / "etc/conda/activate.d/a.sh", 'export ORDER="$ORDER $CONDA_PREFIX"')
    script(root / "etc/conda/activate.d/a.csh", "exit 1")
    found = loaded(live, "conda", root)
    assert found["ORDER"] == f"state {root} b"
    assert found["PATH"].startswith(f"{root}/bin:")
    assert "VIRTUAL_ENV" not in found


def test_a_moved_virtualenv_whose_path_looks_like_code(live, tmp_path):
    root = virtualenv(tmp_path / "venv").rename(tmp_path / "a b'$(exit)`exit`*&")
    found = loaded(live, "odd", root)
    assert found["prefix"] == found["VIRTUAL_ENV"] == str(root)
    assert found["PATH"].startswith(f"{root}/bin:")


def test_a_path_with_a_colon_stays_out_of_lists(live, tmp_path):
    root = pyenvs.conda_like(tmp_path / "conda").rename(tmp_path / "a:b")
    found = loaded(live, "colon", root)
    assert found["prefix"] == str(root)
    assert "b/bin" not in found["PATH"].split(":")
    assert "LD_LIBRARY_PATH" not in found
    assert "PATH and LD_LIBRARY_PATH cannot name it" in live.server.log


def test_a_folder_in_the_models_own_needs_no_stub(live):
    model = witness("inner", "$$TRITON_MODEL_DIRECTORY/env")
    model.files["triton_python_backend_stub"] = "not a program"
    live.put(model)
    assert "Failed to get the canonical path" in live.try_load("inner").error
    root = virtualenv(live.repository / "inner/env")
    live.load("inner")
    assert facts(live.server, "inner")["prefix"] == str(root)
    assert live.server.log.count("triton_python_backend_stub is not needed") == 1


def refusal(live, place):
    live.put(witness("refused", place))
    return live.try_load("refused").error


def test_a_wrong_path_is_named(live, tmp_path):
    absent = f"EXECUTION_ENV_PATH: Failed to get the canonical path for {tmp_path}/absent. No such"
    assert absent in refusal(live, tmp_path / "absent")
    assert "starts with $$TRITON_MODEL_DIRECTORY" in refusal(live, "env.tar.gz")
    assert f"there is no bin/python3 in '{tmp_path}'" in refusal(live, tmp_path)
    root = virtualenv(tmp_path / "venv")
    assert "but it is a program" in refusal(live, root / "bin/python3")


def test_an_unfit_environment_is_named(live, tmp_path):
    root = virtualenv(tmp_path / "venv", numpy=False)
    python = root / "bin/python3"
    assert f"need NumPy, and '{python}' has none" in refusal(live, root)
    script(root / "bin/activate", "exit 3")
    assert f"cannot run '{root}/bin/activate': it exited with status 3" in refusal(live, root)
    script(root / "bin/activate", "")
    script(python, "").chmod(0o644)
    assert f"cannot run '{python}': Permission denied" in refusal(live, root)
    python.unlink()
    python.symlink_to("other")
    (root / "bin/other").symlink_to("/absent/python3.9")
    assert "is a link to '/absent/python3.9', which is missing" in refusal(live, root)
