"""What ships is built with the flags of cmake/hardening.cmake, as its files show."""

import json
import platform
import re
import subprocess

import pytest

from harness import environment
from scripts import libraries

BUILD = environment.BUILD
PROGRAM, LIBRARY = BUILD / "bin/whelk", BUILD / "lib/libtritonserver.so"
FILES = [PROGRAM, LIBRARY, *sorted(BUILD.glob("backends/*/libtriton_*.so"))]
X86 = platform.machine() == "x86_64"


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_no_table_is_writable_and_no_stack_executable(file):
    text = output("readelf", "--wide", "--file-header", "--segments", "--dynamic", file)
    assert re.search(r"Type: +DYN", text)
    assert "GNU_RELRO" in text
    assert "BIND_NOW" in text
    assert re.search(r"GNU_STACK.* RW  ", text)
    assert "TEXTREL" not in text


@pytest.mark.parametrize("file", [PROGRAM, LIBRARY], ids=lambda file: file.name)
def test_stacks_and_copies_are_checked(file):
    imports = output("nm", "--dynamic", "--undefined-only", file)
    assert "__stack_chk_fail" in imports
    assert ("snprintf_chk" in imports) == (not environment.SANITIZE)


def test_an_indirect_call_must_land_at_a_functions_start():
    code = output("objdump", "--disassemble=TRITONSERVER_ServerNew", LIBRARY)
    first = code.partition("<TRITONSERVER_ServerNew>:\n")[2].splitlines()[0]
    assert re.search("endbr64" if X86 else "bti|paciasp", first)


def test_a_packagers_own_flags_win(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(a LANGUAGES C)\n"
        f'include("{environment.ROOT}/cmake/options.cmake")\nadd_executable(a a.c)\n'
    )
    own = "-D_FORTIFY_SOURCE=1 -fno-stack-protector"
    output(
        *(libraries.tool("cmake"), "-GNinja", f"-S{tmp_path}", f"-B{tmp_path}/build"),
        f"-DCMAKE_MAKE_PROGRAM={libraries.tool('ninja')}",
        f"-DCMAKE_C_FLAGS={own}",
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-z,lazy",
    )
    (entry,) = json.loads((tmp_path / "build/compile_commands.json").read_text())
    assert re.findall(r"\S*(?:FORTIFY|stack-protector)\S*", entry["command"]) == own.split()
    assert "-fstack-clash-protection" in entry["command"]
    keywords = re.findall(r"-z,(\w+)", (tmp_path / "build/build.ninja").read_text())
    assert sorted(keywords) == ["lazy", "noexecstack", "relro"]
