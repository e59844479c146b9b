"""The programs of examples/in_process, as its README runs them."""

import subprocess
import sys

import pytest

from harness import environment, gpu, models, tensorflow
from harness.server import check_sanitizers
from harness.waiting import PATIENCE_S
from scripts.peers.triton import Triton

FOLDER = environment.ROOT / "examples" / "in_process"


def run(name, *arguments, changes=None, build=environment.BUILD):
    variables = environment.variables(build) | {k: str(v) for k, v in (changes or {}).items()}
    command = [build / "examples" / name, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, env=variables, timeout=PATIENCE_S, check=False
    )
    check_sanitizers(done.stderr)
    return done


def test_the_short_program_takes_a_repository_or_a_model(tmp_path):
    file = tmp_path / "add_sub.onnx"
    subprocess.run([sys.executable, FOLDER / "add_sub.py", file], check=True)
    assert file.read_bytes() == (FOLDER / "models/add_sub/1/model.onnx").read_bytes()
    for path in FOLDER / "models", file:
        done = run("short", path)
        assert (done.returncode, done.stdout) == (0, "11 22 33\n"), done.stderr
    assert len((FOLDER / "short.c").read_text().splitlines()) < 40


def test_the_short_program_takes_a_saved_model():
    done = run("short", tensorflow.ADD_SUB, changes=tensorflow.variables())
    assert (done.returncode, done.stdout) == (0, "11 22 33\n"), done.stderr


def test_a_missing_path_is_named(tmp_path):
    done = run("short", tmp_path / "absent.onnx")
    assert done.returncode == 1
    assert f"{tmp_path}/absent.onnx" in done.stderr.splitlines()[-1]


@pytest.mark.gpu
@pytest.mark.parametrize("memory", ["CPU", "CPU_PINNED", "GPU"])
def test_each_callback_is_printed(tmp_path, memory):
    changes = gpu.variables(cuda_engine=False)
    if not gpu.IS_REAL:
        (tmp_path / "libcuda.so.1").symlink_to(gpu.DRIVER)
        changes |= {"LD_LIBRARY_PATH": tmp_path, "WHELK_CUDA_LIBRARY": ""}
    done = run("memory_types", "-m", memory, FOLDER / "models", changes=changes)
    assert done.stdout.splitlines() == [
        f"query OUTPUT0: it lies in CPU, and we prefer {memory}",
        f"allocate OUTPUT0: 64 bytes, proposed {memory}",
        f"query OUTPUT1: it lies in CPU, and we prefer {memory}",
        f"allocate OUTPUT1: 64 bytes, proposed {memory}",
        "response: flags 1",
        "release the request",
        f"OUTPUT0 is in {memory}: 11 22 33 ...",
        f"OUTPUT1 is in {memory}: 9 18 27 ...",
        *[f"release a buffer: 64 bytes of {memory}"] * 2,
    ], done.stderr


def test_on_triton_the_same_program_is_never_asked(tmp_path):
    triton = Triton(environment.triton_folder().parents[4])
    name, _, path = triton.library_path(tmp_path).partition("=")
    repository = models.repository(tmp_path / "models", models.add_sub(datatype="FP32"))
    build = environment.PLAIN_BUILD
    done = run(
        "memory_types", "-b", build / "backends", repository, changes={name: path}, build=build
    )
    assert "OUTPUT0 is in CPU: 11 22 33 ..." in done.stdout, done.stderr
    assert "allocate OUTPUT0" in done.stdout
    assert "query" not in done.stdout
