"""The Makefile's set-up steps, and the install that it leaves in the build folder."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from harness import environment
from scripts.libraries import LIBRARIES
from scripts.peers.triton import LOOPBACK
from scripts.shell import provide

INSTALLED = ("bin/whelk", "lib/libtritonserver.so", "backends/onnxruntime/libtriton_onnxruntime.so")
MAKE_VARIABLES = ("DEPS", "JOBS", "MAKEFLAGS", "MAKELEVEL", "PREFIX", "WERROR")


def make(checkout, *arguments, **variables):
    kept = {name: value for name, value in os.environ.items() if name not in MAKE_VARIABLES}
    return subprocess.run(
        [shutil.which("make"), f"PYTHON='{sys.executable}'", *arguments],
        cwd=checkout,
        env=kept | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def fresh_checkout(folder):
    ignored = shutil.ignore_patterns(".*", "build", "build-*", "__pycache__")
    return shutil.copytree(environment.ROOT, folder, ignore=ignored)


def dynamic_entries(file, tag):
    listing = subprocess.check_output(["readelf", "-d", file], text=True)
    return re.findall(rf"\({tag}\).*\[(.*)\]", listing)


def test_a_step_runs_again_only_if_it_was_cut_short_or_its_recipe_changed(tmp_path):
    folder, runs = tmp_path / "step", []

    def interrupted():
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        provide(folder, "one", interrupted)
    for recipe in ("one", "one", "two", "two"):
        provide(folder, recipe, lambda recipe=recipe: runs.append(recipe))
    assert runs == ["one", "two"]
    assert not (folder / "half").exists()


@pytest.mark.parametrize("name", INSTALLED)
def test_the_build_needs_no_cpp_library_and_no_fixed_path(name):
    file = environment.BUILD / name
    if not (environment.BUILD / "configured-with.txt").exists():
        pytest.skip("this build was not made by the Makefile")
    assert not [needed for needed in dynamic_entries(file, "NEEDED") if "stdc++" in needed]
    (run_path,) = dynamic_entries(file, "R(?:UN)?PATH")
    assert all(entry.startswith("$ORIGIN") for entry in run_path.split(":")), run_path


@pytest.mark.parametrize("name", INSTALLED)
def test_the_build_brings_each_library_that_it_took_from_conda_forge(name):
    """The system's own copy, where there is one, would hide that one is missing."""
    record = environment.BUILD / "configured-with.txt"
    if not record.exists() or "CMAKE_FIND_ROOT_PATH" not in record.read_text():
        pytest.skip("this build does not use conda-forge's libraries")
    ours = tuple(f"lib{library.name}" for library in LIBRARIES)
    needed = [
        lib for lib in dynamic_entries(environment.BUILD / name, "NEEDED") if lib.startswith(ours)
    ]
    assert needed
    assert [lib for lib in needed if not (environment.BUILD / "lib" / lib).exists()] == []


def test_missing_system_packages_are_named_in_an_apt_line(tmp_path):
    nothing = tmp_path / "empty"
    nothing.mkdir()
    compiler = f"{shutil.which('cc')} -nostdinc"
    done = make(fresh_checkout(tmp_path / "whelk"), "DEPS=system", CC=compiler, PATH=str(nothing))
    assert done.returncode != 0
    assert re.search(r"sudo apt install cmake ninja-build .*libuv1-dev", done.stdout), done.stdout
    assert "cmocka" not in done.stdout


@pytest.mark.parametrize(
    ("folder", "arguments", "message"),
    [
        ("a:b", [], "misread the ':'"),
        ("whelk", ["DEPS=apt"], "DEPS: expected conda or system, got 'apt'"),
        ("whelk", ["CC=absent-cc"], "no C compiler named 'absent-cc'"),
        ("whelk", ["install"], "make install PREFIX="),
    ],
)
def test_a_mistake_is_named_before_anything_is_fetched(tmp_path, folder, arguments, message):
    checkout = fresh_checkout(tmp_path / folder)
    done = make(checkout, *arguments)
    assert done.returncode != 0
    assert message in done.stdout
    assert not (checkout / ".deps").exists()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_fresh_checkout_with_spaces_installs_and_can_be_moved(tmp_path):
    checkout = fresh_checkout(tmp_path / "my whelk")
    done = make(checkout, "install", f"PREFIX={tmp_path / 'installed'}")
    assert done.returncode == 0, done.stdout
    moved = [
        (tmp_path / "installed").rename(tmp_path / "a"),
        (checkout / "build").rename(tmp_path / "b"),
    ]
    shutil.rmtree(checkout)
    for prefix in moved:
        assert (prefix / "backends/onnxruntime/libonnxruntime.so").exists()
        assert (prefix / "include/triton/core/tritonserver.h").exists()
        for name in INSTALLED:
            assert "not found" not in subprocess.check_output(["ldd", prefix / name], text=True)
        assert "whelk" in subprocess.check_output([prefix / "bin/whelk", "--version"], text=True)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_system_libraries_stand_in_when_conda_forge_is_down(tmp_path):
    checkout = fresh_checkout(tmp_path / "whelk")
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        done = make(checkout, CONDA_CHANNEL_ALIAS=f"http://{LOOPBACK}:{closed.getsockname()[1]}/")
    assert "Using the system's libraries" in done.stdout
    if "sudo apt install" in done.stdout:
        pytest.skip("the system lacks some of the libraries")
    assert done.returncode == 0, done.stdout
    assert not list((checkout / "build/lib").glob("libuv*"))
    assert "whelk" in subprocess.check_output(
        [checkout / "build/bin/whelk", "--version"], text=True
    )
