"""The library in a program of someone else's: its headers, its packages, and that process."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from tritonclient.utils import np_to_triton_dtype

from harness import environment, hugectr, models, netdefs, pictures, pymodels, tensorflow
from harness.hugectr_networks import pooled, table
from harness.models import Model, Tensor
from harness.server import check_sanitizers
from harness.waiting import PATIENCE_S

HEADERS = sorted((environment.ROOT / "include").rglob("*.h"))
CALLS_EACH = 4  # of api_host: two rounds of two servers

PROGRAM = """
#include <stdio.h>
#include <whelk/whelk.h>

int main(void)
{
    return puts(WHELK_Version()) < 0;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(robot C)
find_package(whelk 0.1 REQUIRED)
find_package(whelk REQUIRED)
add_executable(robot main.c)
target_link_libraries(robot whelk::tritonserver)
"""

plain_only = pytest.mark.skipif(
    bool(environment.SANITIZE), reason="no code of the library's runs: the plain build covers it"
)


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def tool(name):
    """That of the system, or else the one that made the build."""
    path = shutil.which(name) or shutil.which(name, path=environment.ROOT / ".deps/conda/bin")
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


@plain_only
@pytest.mark.parametrize(
    ("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++11")]
)
def test_each_header_compiles_alone(tmp_path, compiler, language, standard):
    sources = [tmp_path / f"{header.stem}.txt" for header in HEADERS]
    for source, header in zip(sources, HEADERS, strict=True):
        source.write_text(f'#include "{header}"\n#include "{header}"\n')
    strict = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    include = f"-I{environment.ROOT / 'include'}"
    assert len(sources) >= 5
    output_of(tool(compiler), f"-x{language}", f"-std={standard}", *strict, include, *sources)


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """An install of the library and the headers, which is no longer where it was made."""
    folder = tmp_path_factory.mktemp("install")
    first = folder / "first"
    output_of(tool("cmake"), "--install", environment.BUILD / "src/api", "--prefix", first)
    shutil.copytree(environment.BUILD / "include", first / "include")
    for needed in (environment.BUILD / "lib").glob("lib*.so*"):
        if not (first / "lib" / needed.name).exists():
            (first / "lib" / needed.name).symlink_to(needed)
    return first.rename(folder / "second")


def assert_runs_on(program, prefix):
    version = output_of(environment.program("whelk"), "--version")
    assert output_of(program) in version.split()
    (line,) = (line for line in output_of("ldd", program).splitlines() if "tritonserver" in line)
    assert os.path.realpath(line.split(" => ")[1].rpartition(" (")[0]).startswith(f"{prefix}/lib/")


@plain_only
def test_a_program_builds_by_pkg_config(tmp_path, moved):
    (tmp_path / "main.c").write_text(PROGRAM)
    line = f'"{tool("cc")}" main.c $("{tool("pkg-config")}" --cflags --libs whelk) -o robot'
    for prefix in (environment.BUILD, moved):
        if " " in str(prefix):  # which the shell would split
            continue
        variables = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        output_of("sh", "-c", line, cwd=tmp_path, env=variables)
        assert_runs_on(tmp_path / "robot", prefix)


@plain_only
def test_a_program_builds_by_cmake(tmp_path, moved):
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    built = tmp_path / "build"
    for prefix in (environment.BUILD, moved):
        where = ["-Uwhelk_DIR", f"-DCMAKE_PREFIX_PATH={prefix}"]
        output_of(tool("cmake"), "-S", tmp_path, "-B", built, *where)
        output_of(tool("cmake"), "--build", built)
        assert_runs_on(built / "robot", prefix)


def run_host(folder, requests, sigchld="default", variables=(), **streams):
    """Runs tests/unit/api/host.c on folder/models. A request is a model and its arrays."""
    words = []
    for model, arrays in requests.items():
        words.append(model)
        for name, array in arrays.items():
            array.tofile(folder / f"{model}.{name}")
            words += [name, np_to_triton_dtype(array.dtype), *array.shape, f"{model}.{name}"]
        words.append("--")
    program = environment.BUILD / "tests/unit/api/api_host"
    done = subprocess.run(
        [str(word) for word in (program, "models", sigchld, *words)],
        cwd=folder,
        env=environment.variables() | dict(variables),
        text=True,
        timeout=PATIENCE_S,
        check=False,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    )
    check_sanitizers(done.stderr or "")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return done


def answers(folder, model, dtype):
    return np.fromfile(folder / f"{model}.out", dtype).reshape(CALLS_EACH, -1)


def add_sub_arrays():
    first = np.arange(16, dtype=np.int32)[None]
    return {"INPUT0": first, "INPUT1": first * 2}


def write_mapped_table(folder):
    """A hugectr model with more vectors than are copied, nearly all of them holes."""
    rows, width = (1 << 18) + 1, 256
    export = hugectr.Export("large", pooled(0, table(1, width, "mean")), keys=[0, 77, rows - 1])
    files = export.model().write(folder) / hugectr.sparse_file(0)
    np.arange(rows, dtype="<i8").tofile(files / "key")
    (own,) = export.tables
    with (files / "emb_vector").open("wb") as file:
        for key, vector in zip(own.keys, own.vectors, strict=True):
            os.pwrite(file.fileno(), vector.tobytes(), key * vector.nbytes)
    slots = [[], [77], [0, rows - 1, 77], [rows + 5, 0]]
    return export, hugectr.Samples(np.zeros((len(slots), 0), "f4"), [[[slot]] for slot in slots])


def test_servers_come_and_go_and_leave_the_signals_and_standard_output_alone(tmp_path):
    folder = models.repository(tmp_path / "models", models.add_sub(), pymodels.add_sub("python"))
    export, samples = write_mapped_table(folder)
    sums = dict.fromkeys(("add_sub", "python"), add_sub_arrays())
    done = run_host(tmp_path, sums | {"large": export.arrays(samples)}, sigchld="ignored")
    assert "successfully loaded" in done.stderr
    for model in sums:
        assert (answers(tmp_path, model, np.int32) == np.arange(16) * 3).all()
    for scores in answers(tmp_path, "large", np.float32):
        hugectr.assert_scores(scores, export.scores(samples).ravel())


def test_caffe2_and_image_models_leave_the_signals_alone(tmp_path):
    net = netdefs.load()["fc_plain"]
    tensors = [Tensor("INPUT", "UINT8", (-1,))], [Tensor("OUTPUT", "UINT8", (2, 2, 3))]
    config = models.config_text("image_preprocess", 1, *tensors)
    red = Image.new("RGB", (8, 8), (200, 20, 10))
    files = {kind: pictures.saved(red, kind) for kind in ("JPEG", "PNG")}
    decoders = [Model(kind, config, {"1/.keep": b""}) for kind in files]
    models.repository(tmp_path / "models", net.model(), *decoders)
    images = {kind: {"INPUT": np.frombuffer(file, np.uint8)[None]} for kind, file in files.items()}
    run_host(tmp_path, {net.name: net.inputs} | images)
    assert abs(answers(tmp_path, net.name, np.float32) - net.outputs["y"].ravel()).max() < 1e-4
    for kind in files:
        assert abs(answers(tmp_path, kind, np.uint8).reshape(-1, 3) - [200, 20, 10]).max() <= 3


def test_tensorflow_leaves_the_signals_alone(tmp_path):
    variables = tensorflow.variables()
    sides = ([Tensor(f"{side}{i}", "FP32", (16,)) for i in (0, 1)] for side in ("INPUT", "OUTPUT"))
    config = models.config_text("tensorflow", 8, *sides) + 'platform: "tensorflow_savedmodel"'
    models.repository(tmp_path / "models", tensorflow.saved_model(config=config))
    arrays = {name: array.astype(np.float32) for name, array in add_sub_arrays().items()}
    run_host(tmp_path, {"add_sub": arrays}, variables=variables)
    assert (answers(tmp_path, "add_sub", np.float32) == np.arange(16) * 3).all()


def test_a_log_that_nobody_reads_does_not_end_the_program(tmp_path):
    models.repository(tmp_path / "models", models.copier())
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as broken:
        run_host(tmp_path, {}, stderr=broken)
