"""fetch_models.sh run again, interrupted, and among a user's own files."""

import os
import subprocess

import pytest

from examples.walkthrough import placing, repository
from harness import environment

PREPROCESS = repository.Model("image_preprocess_nchw_3x224x224_inception")


def place(home, recipe, files):
    with placing.staging(home, recipe) as staged:
        for name, content in files.items():
            (staged / name).write_text(content)


def contents(home):
    files = (file for file in home.rglob("[!.]*") if file.is_file())
    return {str(file.relative_to(home)): file.read_text() for file in files}


def test_an_edited_config_is_kept_and_a_deleted_one_comes_back(tmp_path, capsys):
    def run():
        repository.make(tmp_path, tmp_path / "no downloads", (PREPROCESS,))
        return capsys.readouterr().out

    config = tmp_path / PREPROCESS.name / "config.pbtxt"
    assert "already" not in run()
    written = config.stat().st_mtime_ns
    assert "It is already there" in run()
    assert config.stat().st_mtime_ns == written  # or a server that is watching would reload it

    config.write_text("mine")
    assert f"Kept your own {config}" in run()
    assert config.read_text() == "mine"

    config.unlink()
    assert "Kept" not in run()
    assert config.read_text() == PREPROCESS.config.read_text()


def test_a_new_recipe_replaces_only_the_files_that_the_last_one_wrote(tmp_path):
    home = tmp_path / "model"
    place(home, "old", {"config.pbtxt": "old", "1/weights": "old"})
    (home / "config.pbtxt").write_text("mine")
    (home / "labels.txt").write_text("mine")
    assert not placing.is_current(home, "new")
    place(home, "new", {"config.pbtxt": "new", "labels.txt": "new", "1/weights": "new"})
    assert placing.is_current(home, "new")
    assert contents(home) == {"config.pbtxt": "mine", "labels.txt": "mine", "1/weights": "new"}
    assert placing.edited(home) == [home / "config.pbtxt", home / "labels.txt"]


@pytest.mark.parametrize("record", [None, "", "[]", '{"version": 2}'])
def test_a_model_with_no_usable_record_is_the_users(tmp_path, record):
    home = tmp_path / "model"
    home.mkdir()
    (home / "config.pbtxt").write_text("mine")
    if record is not None:
        (home / placing.RECORD).write_text(record)
    place(home, "new", {"config.pbtxt": "new", "1/weights": "new"})
    assert contents(home) == {"config.pbtxt": "mine", "1/weights": "new"}


def test_an_interrupted_model_does_not_appear(tmp_path):
    with pytest.raises(KeyboardInterrupt), placing.staging(tmp_path / "model", "new") as staged:
        (staged / "config.pbtxt").write_text("half")
        raise KeyboardInterrupt
    assert not os.listdir(tmp_path)


def test_what_a_killed_run_left_is_not_served_and_the_next_run_removes_it(serve, tmp_path):
    folder = tmp_path / "models"
    (folder / placing.STAGING / "1").mkdir(parents=True)
    (folder / placing.STAGING / "config.pbtxt").write_text("half")
    server = serve(flags=[f"--model-repository={folder}"])
    assert server.post("/v2/repository/index").json() == []
    repository.make(folder, tmp_path / "no downloads", (PREPROCESS,))
    assert os.listdir(folder) == [PREPROCESS.name]


def test_a_folder_that_cannot_be_made_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    command = [environment.ROOT / "examples" / "fetch_models.sh", "file/models"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{tmp_path / 'file'} is not a folder" in done.stderr
