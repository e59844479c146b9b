"""The Makefile's targets: `python3 -m scripts TARGET [ARGUMENTS]`."""

from __future__ import annotations

import sys

if sys.hexversion < 0x03090000:
    sys.exit("error: the build needs Python 3.9 or later; name one, as in: make PYTHON=python3.12")

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from scripts import build, checks, coverage, fuzz, libraries, pypi, release
from scripts.shell import DEPS, ROOT, SetupError


def become(python: str | Path, module: str, arguments: list[str]) -> NoReturn:
    """Replaces this process, so that signals go straight to the one that owns the servers."""
    os.chdir(ROOT)
    os.execv(python, [str(python), "-m", module, *arguments])


def example(name: str, arguments: list[str]) -> None:
    found = [] if {"-h", "--help"} & set(arguments) else [f"--build={build.build()}"]
    become(sys.executable, f"examples.{name}", [*found, *arguments])


def bench(arguments: list[str]) -> None:
    found = [f"--build={build.build()}"]
    reason = pypi.why_no_triton()
    if reason:
        raise SetupError(f"the benchmarks need real Triton, and {reason}")
    found.append(f"--triton-env={pypi.environment('triton').parent.parent}")
    found.append(f"--pyarrow-python={pypi.environment('movielens')}")
    nginx = libraries.extra("nginx", "nginx=1.31")
    if nginx:
        found.append(f"--nginx={nginx / 'bin' / 'nginx'}")
    become(pypi.environment("bench"), "bench", [*found, *arguments])


def instructions(arguments: list[str]) -> None:
    found = [f"--build={build.build(tests=True)}"]
    valgrind = libraries.extra("valgrind", "valgrind=3.27")
    if valgrind:
        found.append(f"--valgrind={valgrind / 'bin' / 'valgrind'}")
    become(pypi.environment("test"), "bench.instructions", [*found, *arguments])


def remove(*folders: Path) -> None:
    for folder in folders:
        if folder.exists():
            shutil.rmtree(folder)


def show_help() -> None:
    print("Usage: make [TARGET] [VARIABLE=VALUE...]")
    print("Each target fetches what it needs into .deps/, without root.\n")
    for name, target in TARGETS.items():
        print(f"  make {name:<12} {target.summary}")
    print()
    for name, meaning in VARIABLES.items():
        print(f"  {name:<17} {meaning}")
    print("\nExamples:\n  make run ARGS=--port=9000\n  make install PREFIX=$HOME/whelk")


class Target(NamedTuple):
    summary: str
    action: Callable[[list[str]], object]


BUILDS = [*(variant.folder for variant in build.VARIANTS), fuzz.VARIANT.folder, release.DIST]
TARGETS = {
    "build": Target("Build into build/ (the default)", lambda _: build.build()),
    "run": Target("Serve a ResNet-50 and classify a photo with it", partial(example, "quickstart")),
    "embeddings": Target("Serve sentence embeddings and search", partial(example, "embeddings")),
    "movielens": Target("Train a film recommender and serve it", partial(example, "movielens")),
    "anomalies": Target("Stream events through an autoencoder", partial(example, "anomalies")),
    "walkthrough": Target(
        "Make the models of Triton 1.12's walk-through; ARGS=DIR", partial(example, "walkthrough")
    ),
    "test": Target("Unit and end-to-end tests", lambda args: checks.test(build.RELEASE, args)),
    "test-slow": Target("The tests that `make test` leaves out", checks.test_slow),
    "test-asan": Target("Tests under ASan and UBSan", lambda args: checks.test(build.ASAN, args)),
    "test-tsan": Target("Tests under TSan", lambda args: checks.test(build.TSAN, args)),
    "test-arm64": Target("Unit tests and an inference on arm64, under qemu", checks.test_arm64),
    "test-gpu": Target("The tests of GPU code, on a real GPU", checks.test_gpu),
    "fuzz": Target("Fuzz each parser; ARGS=--help lists the options", fuzz.fuzz),
    "coverage": Target("The share of the lines of src/ that the tests run", coverage.measure),
    "lint": Target("clang-format, clang-tidy, ruff and mypy", checks.lint),
    "format": Target("Format the C and the Python", lambda _: checks.reformat()),
    "bench": Target("Compare with Triton and others; ARGS=--help has the options", bench),
    "instructions": Target(
        "Check instructions per request; ARGS=--update stores them", instructions
    ),
    "arm64": Target("Cross-build into build-arm64/", lambda _: release.arm64()),
    "release": Target("Tarballs and wheels in dist/; ARGS=x86_64 or arm64", release.release),
    "install": Target("Copy the build to PREFIX", lambda _: build.install()),
    "clean": Target("Remove the builds", lambda _: remove(*BUILDS)),
    "distclean": Target("Remove the builds and .deps/", lambda _: remove(*BUILDS, DEPS)),
    "help": Target("Show this list", lambda _: show_help()),
}
VARIABLES = {
    "DEPS=system": "Use the system's C libraries from now on, until DEPS=conda",
    "ARGS='...'": "Options for the target, or for pytest if it runs tests",
    "JOBS=N": "Commands at once (default: one for each CPU)",
    "PREFIX=DIR": "Where make install puts whelk",
    "PYTHON=PATH": "The Python to use, 3.9 or later (default: python3)",
    "WERROR=1": "Treat compiler warnings as errors",
}


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] not in TARGETS:
        show_help()
        return 2
    try:
        TARGETS[arguments[0]].action(arguments[1:])
    except (SetupError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from the last finished step.")
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
