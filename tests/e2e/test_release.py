"""Installs whelk as a user would: a wheel and a git URL with pip, and a tarball."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from harness import environment, models, pymodels, wire
from harness.server import Server
from scripts import portability, pypi, release
from scripts.peers.triton import Ports, listen_flags
from scripts.toolchains import ARM64, X86_64

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

TOOLCHAINS = {toolchain.machine: toolchain for toolchain in (X86_64, ARM64)}
NAMES = {variant.toolchain.machine: name for name, variant in release.ARCHITECTURES.items()}
NO_PYTHON = {"PATH": "/nowhere"}

USES_THE_HELPER = """
import sys, urllib.request, whelk
with whelk.Server(sys.argv[1]) as server:
    print(urllib.request.urlopen(f"http://{server.http_url}/v2/models/echo/ready").status)
    print(server.log)
"""
EMBEDS = """
#include <stdio.h>
#include <whelk/whelk.h>
int main(void) { return puts(WHELK_Version()) < 0; }
"""


@pytest.fixture(scope="module")
def released():
    """Gives a machine's file with the given ending, and makes its release on first use."""
    made = {}

    def find(machine, ending):
        if machine not in made:
            made[machine] = release.release([NAMES[machine]])
        (file,) = (file for file in made[machine] if file.name.endswith(ending))
        return file

    return find


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def check_serves(command, folder):
    (folder / "model.onnx").write_bytes(models.add_sub().onnx)
    command = [*command, "serve", folder / "model.onnx", *listen_flags(Ports(0, 0, 0))]
    server = Server(command, folder / "log", NO_PYTHON, is_whelk=True)
    try:
        server.wait_for_ports()
        outputs = server.infer("model", wire.add_sub_request()).outputs()
    finally:
        server.stop()
    assert outputs == {"OUTPUT0": list(range(1, 17)), "OUTPUT1": list(range(-1, 15))}


def pip_install(requirement, folder):
    """Into an empty virtualenv, which is never activated."""
    subprocess.run([sys.executable, "-m", "venv", folder / "my env"], check=True)
    programs = folder / "my env" / "bin"
    pip = [programs / "python", "-m", "pip", "install", "--no-compile", requirement]
    subprocess.run(pip, cwd=folder, check=True)
    return programs


def check_installed(programs, folder):
    check_serves([programs / "whelk"], folder)
    for name in os.listdir(environment.BUILD / "bin"):
        assert portability.is_elf(programs / name), f"{name} would start Python"
    assert output(programs / "tritonserver", "--help").startswith("Usage: tritonserver")

    repository = models.repository(folder / "models", pymodels.model("echo"))
    python = programs / "python"
    said = output(python, "-c", USES_THE_HELPER, repository, env=NO_PYTHON, cwd=folder)
    assert said.startswith("200\n")
    assert f"runs in {programs}/python3 (where pip installed whelk)" in said

    prefix = output(python, "-c", "import whelk; print(whelk.PREFIX, end='')", cwd=folder)
    assert os.path.exists(f"{prefix}/py.typed")
    flags = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltritonserver"]
    output("cc", "-xc", "-", "-o", folder / "embeds", *flags, input=EMBEDS)
    assert output(folder / "embeds") == f"{release.version()}\n"


def test_the_wheel_serves_from_an_empty_virtualenv_and_uninstalls(released, tmp_path):
    programs = pip_install(released(platform.machine(), ".whl"), tmp_path)
    check_installed(programs, tmp_path)
    output(programs / "python", "-m", "pip", "uninstall", "--yes", "whelk-server")
    assert not list(programs.parent.rglob("*whelk*"))


def test_a_git_url_serves_from_an_empty_virtualenv(tmp_path):
    """pip builds the last commit, in a folder that it then deletes."""
    if not shutil.which("git") or not (environment.ROOT / ".git").exists():
        pytest.skip("this needs git, and a checkout of it")
    check_installed(pip_install(f"git+{environment.ROOT.as_uri()}", tmp_path), tmp_path)


@pytest.mark.parametrize("machine", TOOLCHAINS)
def test_the_wheel_is_manylinux_and_small(released, machine):
    wheel = released(machine, ".whl")
    assert wheel.name.endswith(f"-py3-none-manylinux_2_28_{machine}.whl")
    assert wheel.stat().st_size < 10e6
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert not [name for name in names if "libonnxruntime" in name]
    assert {"whelk/lib/pkgconfig/whelk.pc", "whelk/lib/cmake/whelk/whelk-config.cmake"} <= names
    audit = json.loads(
        output(pypi.environment("release"), "-m", "auditwheel", "show", "--json", wheel)
    )
    kind, major, minor, judged = audit["overall_tag"].split("_", 3)
    assert (kind, judged) == ("manylinux", machine)
    assert (int(major), int(minor)) <= (2, 28)


@pytest.mark.parametrize("machine", TOOLCHAINS)
def test_the_tarball_serves_when_moved_with_no_python_on_glibc_2_28(released, machine, tmp_path):
    with tarfile.open(released(machine, ".tar.gz")) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    moved = unpacked.rename(tmp_path / "some where")
    assert list((moved / "share" / "licenses" / "libuv").iterdir())
    check_serves([*TOOLCHAINS[machine].runner(), moved / "bin" / "whelk"], tmp_path)
    if machine == platform.machine():
        check_serves([moved / "bin" / "whelk"], tmp_path)
