"""Trains the benchmark's forest, or times one side on it and prints the rows per second.

    forest_sides.py train FOLDER
    forest_sides.py SIDE FOLDER BUILD ROWS WARMUP_SECONDS SECONDS

The two C APIs are each called once for a batch, through ctypes, with arguments made beforehand.
"""

from __future__ import annotations

import ctypes
import functools
import json
import sys
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

TREES, DEPTH, FEATURES = 200, 8, 32
TRAINING_ROWS, TIMED_ROWS = 20_000, 8_000
MISSING_SHARE = 0.05
FP32 = 11  # TRITONSERVER_TYPE_FP32
CONFIG = f"""\
backend: "fil"
max_batch_size: 32768
input {{ name: "input__0" data_type: TYPE_FP32 dims: {FEATURES} }}
output {{ name: "output__0" data_type: TYPE_FP32 dims: 1 }}
"""
MODEL = "models/forest/1/xgboost.ubj"

Rows = NDArray[np.float32]


class Call(NamedTuple):
    run: Callable[[], Any]
    answer: Callable[[Any], Rows]  # from what `run` has just returned


class Input(ctypes.Structure):
    """WHELK_Input."""

    _fields_ = (
        ("name", c_char_p),
        ("datatype", c_int),
        ("shape", ctypes.POINTER(c_int64)),
        ("rank", c_uint32),
        ("data", c_void_p),
        ("byte_size", c_size_t),
        ("memory_type", c_int),
        ("memory_type_id", c_int64),
    )


class Output(ctypes.Structure):
    """WHELK_Output."""

    _fields_ = (
        ("name", c_char_p),
        ("data", c_void_p),
        ("capacity", c_size_t),
        ("memory_type", c_int),
        ("memory_type_id", c_int64),
        ("datatype", c_int),
        ("shape", c_int64 * 16),
        ("rank", c_uint32),
        ("byte_size", c_size_t),
    )


def train(folder: Path) -> None:
    import xgboost

    random = np.random.default_rng(0)
    rows = random.normal(size=(TRAINING_ROWS + TIMED_ROWS, FEATURES)).astype(np.float32)
    signal = np.tanh(rows @ random.normal(size=(FEATURES, 8)) / 3).sum(axis=1)
    labels = signal + rows[:, 0] * rows[:, 1] + random.normal(size=len(rows)) > 0
    rows[random.random(rows.shape) < MISSING_SHARE] = np.nan
    options = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": 0.1, "nthread": 1}
    data = xgboost.DMatrix(rows[:TRAINING_ROWS], labels[:TRAINING_ROWS])
    booster = xgboost.train(options, data, TREES)
    (folder / MODEL).parent.mkdir(parents=True)
    booster.save_model(folder / MODEL)
    (folder / "models/forest/config.pbtxt").write_text(CONFIG)
    timed = rows[TRAINING_ROWS:]
    np.savez(folder / "rows.npz", rows=timed, answers=booster.predict(xgboost.DMatrix(timed)))


def whelk(folder: Path, build: Path, batches: list[Rows]) -> list[Call]:
    library = ctypes.CDLL(str(build / "lib" / "libtritonserver.so"), ctypes.RTLD_GLOBAL)
    library.WHELK_ServerOpen.restype = library.WHELK_Infer.restype = c_void_p
    library.TRITONSERVER_ErrorMessage.restype = c_char_p
    server, scores = c_void_p(), np.zeros(len(batches[0]), np.float32)
    output = byref(Output(b"output__0", scores.ctypes.data, scores.nbytes))

    def answer(error: int | None) -> Rows:
        if error:
            sys.exit(library.TRITONSERVER_ErrorMessage(c_void_p(error)).decode())
        return scores

    def call(rows: Rows) -> Call:
        shape = (c_int64 * 2)(*rows.shape)
        tensor = byref(Input(b"input__0", FP32, shape, 2, rows.ctypes.data, rows.nbytes))
        arguments = (server, b"forest", c_int64(-1), tensor, c_size_t(1), output, c_size_t(1))
        return Call(functools.partial(library.WHELK_Infer, *arguments), answer)

    answer(library.WHELK_ServerOpen(byref(server), bytes(folder / "models")))
    return [call(rows) for rows in batches]


def _booster(folder: Path) -> Any:
    import xgboost

    booster = xgboost.Booster(model_file=folder / MODEL)
    booster.set_param({"nthread": 1})
    return booster


def c_api(folder: Path, _: Path, batches: list[Rows]) -> list[Call]:
    """XGBoosterPredictFromDense, which is XGBoost's way to predict without building a DMatrix."""
    import xgboost

    library, booster = xgboost.core._LIB, _booster(folder)
    options = {"type": 0, "training": False, "iteration_begin": 0, "iteration_end": 0}
    settings = json.dumps({**options, "strict_shape": False, "missing": np.nan, "cache_id": 0})
    proxy = c_void_p()  # used again, or XGBoost would make one for each call
    library.XGProxyDMatrixCreate(byref(proxy))
    scores = ctypes.POINTER(ctypes.c_float)()
    results = (byref(c_void_p()), byref(c_uint64()), byref(scores))

    def answer(status: int, _kept: Any = booster) -> Rows:
        if status:
            sys.exit(library.XGBGetLastError().decode())
        return np.ctypeslib.as_array(scores, (len(batches[0]),))

    def call(rows: Rows) -> Call:
        array = {"data": [rows.ctypes.data, True], "shape": rows.shape, "typestr": "<f4"}
        described = json.dumps({**array, "version": 3}).encode()
        arguments = (booster.handle, described, settings.encode(), proxy, *results)
        return Call(functools.partial(library.XGBoosterPredictFromDense, *arguments), answer)

    return [call(rows) for rows in batches]


def python(folder: Path, _: Path, batches: list[Rows]) -> list[Call]:
    predict = functools.partial(_booster(folder).inplace_predict, validate_features=False)
    return [Call(functools.partial(predict, rows), np.asarray) for rows in batches]


SIDES = {"whelk": whelk, "c_api": c_api, "python": python}


def calls_per_second(calls: list[Call], seconds: float) -> float:
    runs = [call.run for call in calls]
    count, started = 0, time.perf_counter()
    while not count or time.perf_counter() - started < seconds:
        for run in runs:
            run()
        count += len(runs)
    return count / (time.perf_counter() - started)


def measure(side: str, folder: Path, build: Path, size: int, times: list[float]) -> float:
    """Every batch's answer is checked before the timing, and again after it."""
    known = np.load(folder / "rows.npz")
    batches = list(known["rows"].reshape(-1, size, FEATURES))
    calls = SIDES[side](folder, build, batches)

    def check() -> None:
        answers = np.concatenate([call.answer(call.run()).copy() for call in calls])
        if not np.allclose(answers, known["answers"], rtol=1e-5, atol=1e-6):
            sys.exit(f"wrong answer from {side}")

    check()
    rates = [calls_per_second(calls, seconds) for seconds in times]
    check()
    return size * rates[-1]


def main(action: str, folder: str, build: str = "", size: str = "", *times: str) -> None:
    if action == "train":
        train(Path(folder))
    else:
        print(measure(action, Path(folder), Path(build), int(size), [*map(float, times)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
