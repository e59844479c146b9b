"""Repositories as people and their tools leave them. No mistake in one passes in silence."""

import os
import shutil
import subprocess

import pytest

from harness import models


@pytest.fixture
def unprivileged():
    """A wrapper under which file modes bind the server, even if it is root."""
    if os.geteuid() != 0:
        return []
    wrapper = ["setpriv", "--inh-caps=-all", "--bounding-set=-dac_override,-dac_read_search"]
    if not shutil.which("setpriv") or subprocess.run([*wrapper, "true"], check=False).returncode:
        pytest.skip("root reads every file, and setpriv cannot take that right away")
    return wrapper


@pytest.mark.parametrize("link", ["other", "m/config.pbtxt", "m/2", "m/1/model.onnx"])
def test_a_broken_link_is_named_with_its_target(serve, tmp_path, link):
    repository = models.repository(tmp_path / "models", models.add_sub("m", config=None))
    (repository / link).unlink(missing_ok=True)
    (repository / link).symlink_to("../not/mounted")
    last_line = serve.failing(flags=[repository]).last_line
    assert f"'{repository / link}': it is a symbolic link to '../not/mounted'" in last_line


def test_a_broken_link_to_the_chosen_config_is_not_passed_over(serve, tmp_path):
    repository = models.repository(tmp_path / "models", models.add_sub("m"))
    (repository / "m/configs").mkdir()
    (repository / "m/configs/big.pbtxt").symlink_to("gone")
    ended = serve.failing(flags=[repository, "--model-config-name=big"])
    assert "big.pbtxt': it is a symbolic link to 'gone'" in ended.last_line


@pytest.mark.parametrize("config", [None, ""], ids=["no config", "config"])
@pytest.mark.parametrize(
    ("path", "mode"), [(".", 0o600), ("m", 0), ("m/1", 0), ("m/1", 0o600), ("m/1/model.onnx", 0)]
)
def test_a_missing_permission_is_named(serve, tmp_path, unprivileged, config, path, mode):
    repository = models.repository(tmp_path / "models", models.add_sub("m", config=config))
    (repository / path).chmod(mode)
    try:
        last_line = serve.failing(flags=[repository], wrapper=unprivileged).last_line
    finally:
        (repository / path).chmod(0o700)
    assert f"cannot read '{repository / path}" in last_line
    assert "Permission denied" in last_line


def warnings(server):
    return [line for line in server.log.splitlines() if line.startswith("W")]


@pytest.mark.parametrize(
    "name", ["config.pbtxt.txt", "Config.pbtxt", "config.pbtx", "config.txt", "1/config.pbtxt"]
)
def test_a_config_that_is_not_read_is_pointed_out(serve, name):
    model = models.add_sub("m", config=None)
    model.files[name] = "max_batch_size: 64"
    (warning,) = warnings(serve(model))
    assert f"m/{name}' is not read" in warning
    assert "m/config.pbtxt'" in warning


def test_other_files_are_not_taken_for_a_config(serve):
    exported, edited = models.add_sub("exported", config=None), models.add_sub("edited")
    exported.files |= {"config.json": "{}", "1/config.json": "{}", "configs/big.pbtxt": ""}
    edited.files["config.pbtxt.bak"] = ""
    assert warnings(serve(exported, edited)) == []


@pytest.mark.parametrize("config", [None, ""], ids=["no config", "config"])
def test_a_models_folder_given_as_the_repository(serve, tmp_path, config):
    repository = models.repository(tmp_path / "models", models.add_sub(config=config))
    last_line = serve.failing(flags=[f"--model-repository={repository}/add_sub/"]).last_line
    assert f"'{repository}/add_sub' looks like one model's folder" in last_line
    assert "the folder above it" in last_line


def test_a_model_may_be_named_by_a_number(serve):
    assert serve(models.add_sub("7")).get("/v2/models/7/ready").status == 200


@pytest.mark.parametrize("second", ["b/model.onnx", "a/model.ONNX"])
def test_two_files_with_one_stem(serve, tmp_path, second):
    paths = [tmp_path / "a/model.onnx", tmp_path / second]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(models.add_sub().onnx)
    last_line = serve.failing(flags=paths).last_line
    assert f"'{paths[0]}' and '{paths[1]}'" in last_line
    assert "rename or link one" in last_line


def test_a_backend_called_onnx(serve, tmp_path):
    backends = tmp_path / "backends"
    for path in ("onnxruntime/libtriton_onnxruntime.so", "notes/README"):
        (backends / path).parent.mkdir(parents=True)
        (backends / path).touch()
    model = models.add_sub()
    model.config = 'backend: "onnx"'
    last_line = serve.failing(model, flags=[f"--backend-directory={backends}"]).last_line
    assert "for backend 'onnx'." in last_line
    assert last_line.endswith("Installed backends: onnxruntime. Did you mean 'onnxruntime'?")


def test_a_single_file_for_an_absent_backend_gets_advice_that_fits(serve, tmp_path):
    (tmp_path / "net.plan").write_bytes(b"PK")
    last_line = serve.failing(flags=[tmp_path / "net.plan"]).last_line
    assert "Serve the ONNX model that the plan was built from" in last_line
    assert "version folder" not in last_line


@pytest.mark.parametrize(
    ("text", "count"), [("", 0), ("a,b,c", 1), ("name\na\nb\nc\n", 4), ("a\nb\nc\n\n", None)]
)
def test_labels_that_do_not_fit_the_classes_get_a_warning(serve, text, count):
    model = models.classifier(classes=3)
    model.files["labels.txt"] = text
    found = warnings(serve(model))
    assert len(found) == (count is not None)
    assert all(f"has 3 classes, but 'labels.txt' names {count};" in line for line in found)
