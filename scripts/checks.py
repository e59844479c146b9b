"""The tests and the linters."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts import build, engines, fuzz, libraries, pypi, release
from scripts.shell import ROOT, SetupError, jobs, run, say

C_FOLDERS = ("agents", "backends", "bench", "examples", "include", "src", "tests")

# The analyzer gives up on a function after 225,000 steps, and those that it cannot finish take
# nearly all of its time. With this budget the whole of CI fits in its limit.
QUICK_ANALYSIS = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=40000")

# What a sanitizer's --quick leaves out. These spend their time in real Triton, in Python or in
# set-up, and other files run the same C.
LITTLE_C = (
    "anomalies",
    "bench",
    "console_browser",
    "deploy",
    "embeddings",
    "hardening",
    "manual",
    "movielens",
    "nvtabular_loading",
    "oracle_*",
    "package",
    "perf_analyzer",
    "pipeline_*",
    "python_default",
    "pytorch_mistakes",
    "quickstart",
    "setup",
)

# These run under only one of the two. The first try inputs, one at a time; the second, how threads
# and processes meet.
FOR_ASAN = (
    "*_mistakes",
    "*_properties",
    "bad_requests",
    "caffe2",
    "check_command",
    "config",
    "config_formats",
    "fil",
    "help",
    "http1",
    "hugectr_files",
    "hugectr_networks",
    "image_client",
    "image_preprocess",
    "infer_command",
    "limits",
    "nvtabular*",
    "onnxruntime",
    "python_archives",
    "repositories",
    "s3_credentials",
    "serve",
    "status_command",
    "tensor_encodings",
    "tune_command",
    "walkthrough*",
)
FOR_TSAN = ("isolation", "onnxruntime_engine", "perf_client", "polling", "python_control")


def _pytorch() -> dict[str, str]:
    """Tells the tests of an environment with PyTorch: the build without MKL, a 200 MB download."""
    prefix = libraries.extra("pytorch", *engines.PYTORCH)
    return {"WHELK_PYTORCH_ENV": str(prefix)} if prefix else {}


def _pytest(
    variant: build.Variant, arguments: Sequence[str], more: Mapping[str, str] | None = None
) -> None:
    env = {"WHELK_BUILD": str(variant.folder), "WHELK_SANITIZE": variant.sanitize, **(more or {})}
    reason = pypi.why_no_triton()
    if reason:
        say(f"The tests that need real Triton will be skipped: {reason}")
    else:
        env["WHELK_TRITON_ENV"] = str(pypi.environment("triton").parent.parent)
    python = pypi.environment("test")
    say("Running the end-to-end tests")
    run([python, "-m", "pytest", *arguments], env)


def test(variant: build.Variant, arguments: Sequence[str]) -> None:
    """Runs the unit tests, then pytest; or pytest alone, when there are arguments for it."""
    left_out = []
    if variant.sanitize and list(arguments) == ["--quick"]:
        names = [*LITTLE_C, *(FOR_ASAN if variant is build.TSAN else FOR_TSAN)]
        arguments, left_out = [], [f"--ignore-glob=*/test_{name}.py" for name in names]
    if variant.sanitize:
        build.build(tests=True)  # Real Triton cannot load a sanitized backend, and gets this one.
    folder = build.build(variant, tests=True)
    if not arguments:
        say("Running the unit tests")
        ctest = [libraries.tool("ctest"), "--test-dir", str(folder), f"-j{jobs()}"]
        run([*ctest, "--output-on-failure", "--no-tests=error"])
        engines.tensorflow()  # a longer download than one test has time for
        engines.openvino()
    # A file's tests share servers, so they stay together. Much of their time is spent waiting.
    workers = [] if arguments else [f"--numprocesses={jobs() + 1}", "--dist=loadfile"]
    _pytest(variant, ["-m", "not slow", *workers, *left_out, *arguments])


def test_slow(arguments: Sequence[str]) -> None:
    """Runs the slow tests; then, without arguments, the soak of reloads under each sanitizer."""
    build.build(tests=True)
    _pytest(build.RELEASE, ["-m", "slow", *arguments], _pytorch())
    for variant in () if arguments else (build.ASAN, build.TSAN):
        build.build(variant, tests=True)
        _pytest(variant, ["-m", "slow", "tests/e2e/test_reload_soak.py"])
    if not arguments:
        fuzz.fuzz(["--seconds=15"])


def test_gpu(arguments: Sequence[str]) -> None:
    """Runs the tests that otherwise get the driver's double, with NVIDIA's driver and engine."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise SetupError(f"make test-gpu needs a GPU and NVIDIA's driver: {error}") from None
    build.build(tests=True)
    engines.tensorflow()
    engine = os.environ.get("WHELK_ONNXRUNTIME_LIBRARY")  # a Jetson has a build of its own
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if not engine:
        packages = next(pypi.environment("gpu").parents[1].glob("lib/*/site-packages"))
        engine = str(next(packages.glob("onnxruntime/capi/libonnxruntime.so*")))
        folders += map(str, packages.glob("nvidia/*/lib"))
    real = {
        "WHELK_TEST_GPU": "real",
        "WHELK_TEST_GPU_ENGINE": engine,
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
    }
    _pytest(build.RELEASE, ["-m", "gpu and not slow", *arguments], real)


def test_arm64(arguments: Sequence[str]) -> None:
    """Those of the slow tests that need only the cross-build."""
    release.arm64(tests=True)
    run([pypi.environment("test"), "-m", "pytest", "tests/e2e/test_arm64.py", *arguments])


def _c_files() -> list[Path]:
    files = (file for folder in C_FOLDERS for file in (ROOT / folder).rglob("*.[ch]"))
    return sorted(file.relative_to(ROOT) for file in files)


def _find_clang_tidy() -> str:
    """Version 14, since others judge differently. Its wheel lacks the compiler's own headers."""
    prefix = libraries.extra("clang", "clang-tools=14.0.6", "clang-14=14.0.6")
    program = str(prefix / "bin" / "clang-tidy") if prefix else shutil.which("clang-tidy-14")
    if not program:
        raise SetupError("clang-tidy 14 is missing: sudo apt install clang-tidy-14")
    return program


def _clang_tidy(compiler_flags: Sequence[str]) -> None:
    program = _find_clang_tidy()
    build.configure(build.RELEASE, tests=True)
    folder = build.RELEASE.folder
    commands = json.loads((folder / "compile_commands.json").read_text())
    compiled = {Path(command["file"]) for command in commands}
    generated = [str(file.relative_to(folder)) for file in compiled if folder in file.parents]
    if generated:
        build.compile_targets(build.RELEASE, generated)  # for the headers that come with them

    def passes(file: Path) -> bool:
        flags = ["-Wno-ignored-optimization-argument", *compiler_flags]  # GCC's own
        extra = [f"--extra-arg={flag}" for flag in flags]
        command = [program, "--quiet", *extra, "-p", str(folder), str(file)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
        return done.returncode == 0

    files = [file for file in _c_files() if ROOT / file in compiled]
    say(f"clang-tidy on {len(files)} files")
    with ThreadPoolExecutor(jobs()) as pool:
        failed = [str(file) for file, passed in zip(files, pool.map(passes, files)) if not passed]
    if failed:
        raise SetupError(f"clang-tidy has findings in {' '.join(failed)}")


def lint(arguments: Sequence[str]) -> None:
    """Runs every linter, also after one has failed."""
    if set(arguments) - {"--quick"}:
        raise SetupError(f"lint has only the option --quick, and got {' '.join(arguments)}")
    tools = pypi.environment("lint").parent
    commands: dict[str, list[str | Path]] = {
        "clang-format": [tools / "clang-format", "--dry-run", "--Werror", *_c_files()],
        "ruff format": [tools / "ruff", "format", "--check"],
        "ruff check": [tools / "ruff", "check"],
        "mypy": [tools / "mypy"],
    }
    failures = []
    for name, command in commands.items():
        say(name)
        if subprocess.call([os.fspath(word) for word in command], cwd=ROOT) != 0:
            failures.append(f"{name} has findings")
    try:
        _clang_tidy(QUICK_ANALYSIS if arguments else ())
    except SetupError as error:
        failures.append(str(error))
    if failures:
        raise SetupError("; ".join(failures))


def reformat() -> None:
    tools = pypi.environment("lint").parent
    run([tools / "clang-format", "-i", *_c_files()])
    run([tools / "ruff", "check", "--select=I", "--fix"])
    run([tools / "ruff", "format"])
