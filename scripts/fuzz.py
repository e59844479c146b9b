"""`make fuzz`: builds the targets of tests/fuzz with libFuzzer, ASan and UBSan, and runs them."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from scripts import build, fuzz_corpus, libraries, pypi
from scripts.shell import ROOT, SetupError, jobs, run, say

VARIANT = build.Variant(ROOT / "build-fuzz", "address,undefined,fuzzer-no-link")
SOURCES = ROOT / "tests" / "fuzz"
WORK = VARIANT.folder / "runs"
LIMITS = ("-max_len=8192", "-timeout=25", "-rss_limit_mb=2048")
# The default quarantine of freed memory makes a fuzzer spend its time on page faults.
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "quarantine_size_mb=16", "UBSAN_OPTIONS": "print_stacktrace=1"}
SHOWN_LINES = 60
VOCABULARY = {
    "client_reply": "src/client/http.c src/client/inference_json.c src/net/client_reply.c",
    "config": "build-fuzz/proto/model_config.pb-c.c src/config/*.c",
    "files": "src/client/npy_read.c backends/python/host/tar.c",
    "grpc_api": "src/frontend/**/*.c src/base/tensor.c",
    "grpc_framing": "src/net/grpc_*.c",
    "http1": "src/net/http1_parser.c",
    "http_api": "src/frontend/**/*.c src/base/tensor.c",
    "hugectr": "backends/hugectr/*.c",
    "netdef": "backends/caffe2/*.c",
    "tensor_json": "src/frontend/json_*.c src/base/tensor.c",
    "v1_header": "src/frontend/v1/header.c",
}


def targets() -> list[str]:
    return sorted(file.stem.removesuffix("_fuzz") for file in SOURCES.glob("*_fuzz.c"))


def _clang() -> dict[str, str]:
    """The environment that makes CMake choose a Clang with libFuzzer."""
    if os.environ.get("FUZZ_CC"):
        return {"CC": os.environ["FUZZ_CC"]}
    prefix = libraries.extra("fuzz", "clang-14=14.0.6", "compiler-rt=14.0.6", "llvm-tools=14.0.6")
    if prefix:
        # libFuzzer is C++, and the system may have no libstdc++ to link.
        return {
            "CC": shlex.quote(str(prefix / "bin" / "clang")),
            "LDFLAGS": shlex.quote(f"-L{prefix / 'lib'}"),
        }
    if not shutil.which("clang"):
        raise SetupError("fuzzing needs Clang: sudo apt install clang libclang-rt-dev")
    return {"CC": "clang"}


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def compile_targets(names: Sequence[str]) -> None:
    with _environment(_clang()):
        build.configure(VARIANT, tests=True)
        build.place_libraries(VARIANT, VARIANT.folder, tests=False)
        say(f"Building {VARIANT.folder.name}/")
        build.compile_targets(VARIANT, [f"{name}_fuzz" for name in names])


def _unpack(inputs: Iterable[bytes], folder: Path) -> None:
    """With the names that libFuzzer would give them."""
    folder.mkdir(parents=True, exist_ok=True)
    for data in inputs:
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


def _words(name: str) -> Path:
    """A dictionary of the short string literals in the code that reads the input."""
    files = (file for pattern in VOCABULARY.get(name, "").split() for file in ROOT.glob(pattern))
    found = {word for file in files for word in re.findall(r'"[\w/:;=.-]{3,40}"', file.read_text())}
    path = WORK / name / "words.txt"
    path.write_text(
        "\n".join(['"@@@@"', *sorted(w for w in found if not w.endswith('.h"'))]) + "\n"
    )
    return path


def _libfuzzer(name: str, log: Path, *arguments: str | Path) -> bool:
    program = VARIANT.folder / "tests" / "fuzz" / f"{name}_fuzz"
    command = [program, *LIMITS, f"-artifact_prefix={WORK / name}/", *arguments]
    with log.open("w") as output:
        words = [str(word) for word in command]
        env = {**SANITIZER_OPTIONS, **os.environ}
        return subprocess.call(words, stdout=output, stderr=output, env=env) == 0


def _merge(name: str) -> int:
    """Keeps the smallest inputs that between them reach every edge that any has reached."""
    work = WORK / name
    merged = work / "merged"
    shutil.rmtree(merged, ignore_errors=True)
    merged.mkdir()
    log = work / "merge.log"
    if not _libfuzzer(name, log, "-merge=1", "-use_counters=0", merged, work / "inputs"):
        raise SetupError(f"the corpus of {name} could not be merged; see {log}")
    # Error messages name scratch files, and libFuzzer copies text that it sees compared.
    inputs = (file.read_bytes() for file in merged.iterdir())
    kept = sorted(data for data in inputs if os.fsencode(ROOT) not in data)
    fuzz_corpus.write(SOURCES / "corpus" / f"{name}.gz", kept)
    return len(kept)


def _fuzz(name: str, seconds: int, keep: bool) -> bool:
    work = WORK / name
    for corpus in (SOURCES / "corpus" / f"{name}.gz", WORK / f"{name}.seeds.gz"):
        _unpack(fuzz_corpus.read(corpus) if corpus.exists() else (), work / "inputs")
    _unpack((file.read_bytes() for file in SOURCES.glob(f"regressions/{name}/*")), work / "inputs")
    log = work / "fuzz.log"
    passed = _libfuzzer(
        name, log, f"-max_total_time={seconds}", f"-dict={_words(name)}", work / "inputs"
    )
    text = log.read_text(errors="replace")
    last = re.search(r"#(\d+)\s+DONE\s+cov: (\d+) .* exec/s: (\d+)", text)
    if not passed or not last:
        report = [line for line in text.splitlines() if not re.match(r"#\d+\t|\tNEW_FUNC", line)]
        print("\n".join([f"{name} FAILED; see {log}", *report[-SHOWN_LINES:]]), flush=True)
        return False
    runs, edges, rate = map(int, last.groups())
    kept = f", {_merge(name)} inputs kept" if keep else ""
    print(f"{name:<16} clean: {runs:,} runs, {rate:,} a second, {edges:,} edges{kept}", flush=True)
    return True


def fuzz(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TARGET", help=f"of {', '.join(targets())}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (default: 60)")
    parser.add_argument("--keep", action="store_true", help="merge finds into tests/fuzz/corpus/")
    options = parser.parse_args(arguments)
    names = options.names or targets()
    if unknown := sorted(set(names) - set(targets())):
        parser.error(f"there is no target {unknown[0]}; choose from {', '.join(targets())}")
    if options.seconds < 1:
        parser.error(f"--seconds: expected a positive number, got {options.seconds}")

    compile_targets(names)
    WORK.mkdir(exist_ok=True)
    path = os.pathsep.join([str(ROOT), str(ROOT / "tests" / "e2e")])
    run([pypi.environment("test"), SOURCES / "seeds.py", WORK], {"PYTHONPATH": path})
    say(f"Fuzzing each target for {options.seconds} s")
    with ThreadPoolExecutor(jobs()) as pool:
        results = list(pool.map(lambda name: _fuzz(name, options.seconds, options.keep), names))
    if failed := [name for name, passed in zip(names, results) if not passed]:
        raise SetupError(
            f"fuzzing found a fault in {', '.join(failed)}. Once it is fixed, keep its input as "
            "tests/fuzz/regressions/TARGET/NAME."
        )
