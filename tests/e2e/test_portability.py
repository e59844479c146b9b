"""The check that a release must pass, on small libraries with one fault each."""

import subprocess

import pytest

from scripts import libraries, portability

SOUND = "#include <stdio.h>\nint f(void) { return puts(__func__); }"
PAGE = 64 << 10


def problems(prefix, source, *flags):
    (prefix / "lib").mkdir(exist_ok=True)
    command = [*libraries.compiler(), "-shared", "-fPIC", "-o", prefix / "lib" / "libx.so"]
    command += ["-xc", "-", f"-Wl,-z,max-page-size={PAGE}", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return portability.problems(prefix, PAGE)


def test_a_sound_plug_in_passes(tmp_path):
    source = f"{SOUND}\nint TRITONBACKEND_F(void); int g(void) {{ return TRITONBACKEND_F(); }}"
    assert problems(tmp_path, source, "-Wl,-rpath,$ORIGIN") == []


@pytest.mark.parametrize(
    ("source", "flags", "problem"),
    [
        (SOUND, ["-Wl,-z,max-page-size=4096"], "does not load on a kernel with pages of 64 KiB"),
        (SOUND, ["-Wl,-rpath,/opt/lib"], "has the fixed run path /opt/lib"),
        ("int g(void); int f(void) { return g(); }", [], "uses g, which none of its libraries has"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, source, flags, problem):
    assert problems(tmp_path, source, *flags) == [f"lib/libx.so {problem}"]


def test_a_function_of_a_later_glibc_is_found(tmp_path):
    found = problems(tmp_path, "int gettid(void); int f(void) { return gettid(); }")
    on_an_older_glibc = ["lib/libx.so uses gettid, which none of its libraries has"]
    assert found in (["lib/libx.so needs GLIBC_2.30"], on_an_older_glibc)


def test_a_library_must_be_on_the_run_path(tmp_path):
    problems(tmp_path, SOUND)
    (tmp_path / "lib" / "libx.so").rename(tmp_path / "lib" / "liby.so")
    user = ["int f(void); int g(void) { return f(); }", f"-L{tmp_path}/lib", "-ly"]
    assert "lib/libx.so needs liby.so, which is not on its run path" in problems(tmp_path, *user)
    assert problems(tmp_path, *user, "-Wl,-rpath,$ORIGIN") == []


def test_the_objects_of_a_build_folder_are_passed_over(tmp_path):
    problems(tmp_path, SOUND)
    command = [*libraries.compiler(), "-c", "-xc", "-", "-o", tmp_path / "lib" / "x.c.o"]
    subprocess.run(command, input=SOUND, text=True, check=True)
    assert portability.problems(tmp_path, PAGE) == []


def test_an_empty_install_does_not_pass(tmp_path):
    assert portability.problems(tmp_path, PAGE) == [f"{tmp_path} holds no program and no library"]
