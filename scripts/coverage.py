"""`make coverage`: how many of the lines of src/ the tests run, by gcov."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from scripts import build, checks
from scripts.shell import ROOT, SetupError, say

LEAST_PERCENT = 90
WORST_FILES = 20
SOURCES = ROOT / "src"

Lines = dict[int, bool]  # whether each line that has code has run


class Tally(NamedTuple):
    run: int
    total: int

    @classmethod
    def of(cls, files: Iterable[Lines]) -> Tally:
        marks = [has_run for lines in files for has_run in lines.values()]
        return cls(sum(marks), len(marks))

    @property
    def missed(self) -> int:
        return self.total - self.run

    def row(self, name: object) -> str:
        tenths = 1000 * self.run // max(self.total, 1)  # rounded down, so that 89.99 is not 90
        return f"{name!s:<40}{self.total:>7}{self.missed:>8}{tenths / 10:>8.1f}%"


def read(folder: Path) -> dict[Path, Lines]:
    """Every file under src/ that was compiled, also if no program links it."""
    gcov = os.environ.get("GCOV") or "gcov"
    if not shutil.which(gcov):
        raise SetupError(f"there is no '{gcov}'. It comes with GCC; GCOV names another")
    notes = sorted(str(path) for path in folder.rglob("*.gcno"))
    if not notes:
        raise SetupError(f"{folder.name}/ has nothing to report on: run make coverage")
    command = [gcov, "--json-format", "--stdout", *notes]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SetupError(f"{gcov} failed; it must be the compiler's own:\n{done.stderr[-2000:]}")
    files: dict[Path, Lines] = defaultdict(dict)
    for unit in map(json.loads, done.stdout.splitlines()):
        for file in unit["files"]:
            path = (folder / file["file"]).resolve()
            if SOURCES in path.parents:
                lines = files[path.relative_to(ROOT)]
                for line in file["lines"]:
                    number = line["line_number"]
                    lines[number] = lines.get(number, False) or line["count"] > 0
    return files


def list_missed(files: dict[Path, Lines]) -> str:
    rows = []
    for path, lines in sorted(files.items()):
        text = (ROOT / path).read_text().splitlines()
        missed = sorted(number for number, has_run in lines.items() if not has_run)
        rows += [f"{path}:{number}: {''.join(text[number - 1 : number])}\n" for number in missed]
    return "".join(rows)


def report(files: dict[Path, Lines]) -> None:
    """Fails if too few lines have run."""
    print(f"{'':<40}{'Lines':>7}{'Missed':>8}{'Run':>9}")
    for folder in sorted({path.parent for path in files}):
        print(Tally.of(files[path] for path in files if path.parent == folder).row(f"{folder}/"))
    whole = Tally.of(files.values())
    print(whole.row("All of src/"))
    print("\nThe files with most missed lines")
    tallies = {path: Tally.of([lines]) for path, lines in files.items()}
    for path in sorted(tallies, key=lambda path: (-tallies[path].missed, path))[:WORST_FILES]:
        print(tallies[path].row(path))
    if not whole.total or 100 * whole.run < LEAST_PERCENT * whole.total:
        raise SetupError(f"the tests run under {LEAST_PERCENT}% of the lines of src/")


def measure(arguments: Sequence[str]) -> None:
    """With arguments for pytest, those tests add to the last run. --report runs none."""
    folder = build.COVERAGE.folder
    failure = None
    if not arguments:
        for counters in folder.rglob("*.gcda"):
            counters.unlink()
    if list(arguments) != ["--report"]:
        # Else gcov's complaints would be the last words of a server that may not write files.
        os.environ["GCOV_ERROR_FILE"] = str(folder / "gcov.log")
        build.build(build.COVERAGE, tests=True)
        try:
            checks.test(build.COVERAGE, arguments)
        except SetupError as error:
            failure = error
    files = read(folder)
    (folder / "missed.txt").write_text(list_missed(files))
    say(f"The missed lines are in {folder.name}/missed.txt")
    report(files)
    if failure:
        raise failure
