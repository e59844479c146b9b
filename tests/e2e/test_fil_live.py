"""The fil backend beside XGBoost, LightGBM, scikit-learn and Treelite, on newly made forests."""

import os
import random
import shutil
import subprocess
import tarfile

import numpy as np
import pytest

import bench.forests
from bench.rig import Rig
from harness import environment, forests
from harness.models import Model
from scripts import pypi
from scripts.shell import SetupError

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

DECLARATIONS = """
#include <treelite/c_api.h>
#include "fil/reader/treelite_api.h"

#define SAME(a, b) __builtin_types_compatible_p(a, b)
#define MEMBER(name)                                                                       \\
    _Static_assert(offsetof(wk_tl_frame, name) == offsetof(TreelitePyBufferFrame, name) && \\
        SAME(typeof((wk_tl_frame){0}.name), typeof((TreelitePyBufferFrame){0}.name)), #name);
MEMBER(buf) MEMBER(format) MEMBER(itemsize) MEMBER(nitem)
_Static_assert(sizeof(wk_tl_frame) == sizeof(TreelitePyBufferFrame), "the size of a frame");

#define wk_tl_frame TreelitePyBufferFrame
#define CALL(result, name, parameters) \\
    _Static_assert(SAME(result parameters, typeof(Treelite##name)), #name);
WK_TL_CALLS(CALL)
"""


def test_our_declarations_match_the_makers_header(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler named cc")
    (wanted,) = pypi.pins(pypi.REQUIREMENTS / "treelite.txt")
    (tmp_path / "treelite").mkdir()
    with tarfile.open(pypi.source_archive(wanted)) as archive:
        header = next(name for name in archive.getnames() if name.endswith("treelite/c_api.h"))
        (tmp_path / "treelite" / "c_api.h").write_bytes(archive.extractfile(header).read())
    folders = [f"-isystem{tmp_path}", f"-I{environment.ROOT / 'backends'}"]
    command = ["cc", "-fsyntax-only", *folders, "-x", "c", "-"]
    subprocess.run(command, input=DECLARATIONS, text=True, check=True)


@pytest.mark.parametrize(("scale", "seed"), [(1, 0), (4, 1), (12, 2)])
def test_answers_are_the_libraries_own(serve, tmp_path, scale, seed):
    forests.make(tmp_path / "made", scale, seed)
    files = forests.files(tmp_path / "made")
    assert sorted(files) == sorted(forests.files())
    server = serve(*map(forests.with_every_output, files.values()), variables=forests.variables())
    for file in files.values():
        forests.check(server, file, rows_alone=70 * scale)


def test_a_file_with_changed_bytes_loads_or_is_refused(serve):
    chance, served = random.Random(0), []
    names = (
        "legacy_classes",
        "xgboost_binary",
        "xgboost_vectors",
        "lightgbm_zeros",
        "built_softmax",
    )
    for number in range(300):
        contents = bytearray(forests.files()[names[number % len(names)]].read_bytes())
        for _ in range(3):
            contents[chance.randrange(len(contents))] = chance.choice(b"\0\1\2\x7f\xff-019")
        served.append(Model(f"m{number}", 'backend: "fil"', {"1/xgboost.model": bytes(contents)}))
    server = serve(*served, flags=["--model-control-mode=explicit"], variables=forests.variables())
    loaded = 0
    for model in served:
        reply = server.post(f"/v2/repository/models/{model.name}/load")
        if reply.status != 200:  # only Treelite may crash, and not our own program
            assert "forest_reader" not in reply.json()["error"]
        else:
            width = server.get(f"/v2/models/{model.name}").json()["inputs"][0]["shape"][1]
            rows = np.resize(np.float32([np.nan, 3, -1, 0.2, 31]), (4, min(width, 1000)))
            assert width > 1000 or len(forests.predict(server, model.name, rows)) == len(rows)
            loaded += 1
    assert 0 < loaded < len(served)


def test_the_benchmark_holds_each_side_to_xgboosts_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None)
    rig = Rig(environment.BUILD, None, None, None, 0, 0, 0.01, tmp_path)
    trials = list(bench.forests.Prediction(1000).trials(rig))
    assert all(trial.run().value > 0 for trial in trials)
    file = bench.forests.trained(tmp_path) / "rows.npz"
    known = dict(np.load(file))
    known["answers"][-1] += 0.01
    np.savez(file, **known)
    with pytest.raises(SetupError, match="wrong answer from whelk"):
        trials[0].run()
