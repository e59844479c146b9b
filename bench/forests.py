"""The fil backend beside XGBoost's own predictor. Both run in forest_sides.py, with no socket."""

from __future__ import annotations

import functools
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.measures import WHELK, Figure, Trial
from bench.rig import WARMUP_SHARE, Rig
from scripts import engines, pypi
from scripts.shell import SetupError

XGBOOST = "XGBoost"


def _run(*arguments: object) -> str:
    """In the environment that has XGBoost."""
    script = Path(__file__).with_name("forest_sides.py")
    command = [str(word) for word in (pypi.environment("forests"), "-I", script, *arguments)]
    library = engines.treelite() / engines.TREELITE_LIBRARY
    variables = {**os.environ, "WHELK_TREELITE_LIBRARY": str(library), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SetupError(f"{script.name} failed:\n{done.stderr[-2000:]}")
    return done.stdout


@functools.cache
def trained(scratch: Path) -> Path:
    _run("train", scratch / "forest")
    return scratch / "forest"


@dataclass(frozen=True)
class Prediction:
    rows: int
    unit = "rows/s"
    more_is_better = True

    def _time(self, rig: Rig, side: str) -> Figure:
        folder, times = trained(rig.scratch), (rig.seconds * WARMUP_SHARE, rig.seconds)
        with rig.on_cpus():
            return Figure(float(_run(side, folder, rig.build, self.rows, *times).split()[-1]))

    def trials(self, rig: Rig) -> Iterator[Trial]:
        yield Trial(WHELK, lambda: self._time(rig, "whelk"))
        yield Trial(XGBOOST, lambda: self._time(rig, "c_api"), "C API")
        yield Trial(XGBOOST, lambda: self._time(rig, "python"), "inplace_predict")
