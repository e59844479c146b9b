"""Which interpreter runs a model that has no EXECUTION_ENV_PATH."""

import shlex
import shutil

import pytest

from harness import environment
from harness.pyenvs import conda_like, facts, script, virtualenv, witness

BACKEND = environment.BUILD / "backends/python"
OWN = BACKEND / "own-python"
INACTIVE = {"VIRTUAL_ENV": None, "CONDA_PREFIX": None, "PYTHONPATH": None}

needs_own = pytest.mark.skipif(not OWN.exists(), reason="this build was not made by the Makefile")


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    folder = tmp_path_factory.mktemp("places")
    virtualenv(folder / "venv")
    virtualenv(folder / "bare", numpy=False)
    conda_like(folder / "conda")
    (folder / "no-python/bin").mkdir(parents=True)
    script(folder / "old/bin/python3", "printf '3.7 y' >&3")  # what Python 3.7 answers
    script(folder / "broken/bin/python3", "echo no libpython here >&2; exit 127")
    return folder


def setting(places, path, **active):
    """PATH has the bin folders of the places in `path`."""
    folders = ":".join(f"{places / name}/bin" for name in path.split())
    return INACTIVE | {"PATH": folders} | {key: places / name for key, name in active.items()}


@pytest.mark.parametrize(
    ("path", "active", "chosen", "source"),
    [
        ("bare", {"VIRTUAL_ENV": "venv", "CONDA_PREFIX": "conda"}, "venv", "VIRTUAL_ENV"),
        ("conda venv", {"VIRTUAL_ENV": "venv", "CONDA_PREFIX": "conda"}, "conda", "CONDA_PREFIX"),
        ("no-python venv", {"CONDA_PREFIX": "no-python"}, "venv", "PATH"),
    ],
)
def test_the_active_environment_comes_first_and_then_path(
    serve, places, path, active, chosen, source
):
    server = serve(witness(), variables=setting(places, path, **active))
    interpreter = f"{places / chosen}/bin/python3"
    found = facts(server)
    assert found["interpreter"] == interpreter
    assert not [entry for entry in found["path"] if entry.startswith(str(OWN))]
    assert f"model 'witness' runs in {interpreter} (from {source})" in server.log
    assert interpreter in server.get("/whelk/v1/status").body.decode()


@needs_own
@pytest.mark.parametrize("path", ["bare", "old", "no-python"])
def test_whelks_own_comes_last(serve, places, path):
    server = serve(witness(), variables=setting(places, path))
    assert facts(server)["prefix"] == str(OWN)
    assert "(whelk's own)" in server.log
    assert ("passed over: " in server.log) == (path != "no-python")


def test_the_settings_name_the_first_and_the_last_choice(serve, places):
    for key, active in (("interpreter", {"VIRTUAL_ENV": "bare"}), ("own-interpreter", {})):
        flag = f"--backend-config=python,{key}={places}/conda/bin/python"
        server = serve(witness(), flags=[flag], variables=setting(places, "bare", **active))
        assert facts(server)["prefix"] == str(places / "conda")


def test_a_shim_on_path_is_asked_once_and_a_plain_interpreter_never(serve, places, tmp_path):
    real = shlex.quote(f"{places}/venv/bin/python3")
    script(tmp_path / "shim/bin/python3", f'exec {real} "$@"')
    flags = [f"--backend-config=python,own-interpreter={places}/broken/bin/python3"]
    (tmp_path / "sitecustomize.py").write_text("import os; os.write(2, b'Python starts\\n')")
    for path, models, starts in ((tmp_path / "shim", "ab", 3), (places / "venv", "a", 1)):
        variables = INACTIVE | {"PATH": path / "bin", "PYTHONPATH": tmp_path}
        server = serve(*map(witness, models), flags=flags, variables=variables)
        assert facts(server, "a")["prefix"] == str(places / "venv")
        assert server.log.count("Python starts") == starts


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("bare", "Python models need NumPy, and '{}/bin/python3' has none. Install it"),
        ("old", "'{}/bin/python3' is Python 3.7, and models need 3.8 or later"),
        ("broken", "the interpreter '{}/bin/python3' does not start: it exited with status 127"),
        ("deleted", "there is no bin/python3 in '{}'"),
    ],
)
def test_an_active_environment_that_is_unfit_is_named(serve, places, name, message):
    log = serve.failing(witness(), variables=setting(places, "venv", VIRTUAL_ENV=name)).log
    assert f"the default Python (from VIRTUAL_ENV): {message.format(places / name)}" in log
    assert "or name one in the model's EXECUTION_ENV_PATH" in log


def test_a_wrong_setting_is_named(serve):
    log = serve.failing(witness(), flags=["--backend-config=python,interpreter=pyhton"]).log
    assert "(from the setting 'interpreter'): there is no 'pyhton' on PATH" in log


@needs_own
def test_a_moved_backend_has_its_own_python_or_says_that_it_has_none(serve, places, tmp_path):
    moved = shutil.copytree(BACKEND, tmp_path / "backends/python", symlinks=True)
    (tmp_path / "lib").symlink_to(environment.BUILD / "lib")
    options = {
        "flags": [f"--backend-directory={moved.parent}"],
        "variables": setting(places, "no-python"),
    }
    server = serve(witness(), **options)
    found = facts(server)
    assert found["prefix"] == str(moved / OWN.name)
    assert not [entry for entry in found["path"] if entry.startswith(str(environment.ROOT))]
    server.stop()
    shutil.rmtree(moved / OWN.name)
    assert "this whelk has none of its own" in serve.failing(witness(), **options).log
