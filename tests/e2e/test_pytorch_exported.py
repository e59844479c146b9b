"""Programs from torch.export and AOTInductor's packages, against PyTorch called directly."""

import os
import shutil

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness import torch_models as torch
from harness.models import Tensor
from harness.server import run
from harness.torch_models import WAITS_FOR_A_FULL_BATCH, infer, model, tensors

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

TRITONS_NAMES = (
    [
        Tensor("KWARGS[shift]", "FP32", (1,)),
        Tensor("ARGS[1][mask]", "FP32", (4,)),
        Tensor("INPUT__0", "FP32", (4,)),
    ],
    [
        Tensor("OUTPUT__2", "FP32", (1,)),
        Tensor("RESULT[extra][0]", "FP32", (1,), reshape=()),
        Tensor("RESULT[scores]", "FP32", (3,)),
    ],
)
PAIR = [Tensor("left", "FP32", (2, 3)), Tensor("right", "FP32", (1,))]

# The file, its inputs, its output, max_batch_size, and the message.
MISTAKES = {
    "unknown": (
        ("tree", TRITONS_NAMES[0], Tensor("RESULT[score]", "FP32", (3,)), 4),
        "it has no output 'RESULT[score]'. Its outputs are: scores or OUTPUT__0 or RESULT[scores],",
    ),
    "too_few": (
        ("tree", TRITONS_NAMES[0][:2], Tensor("scores", "FP32", (3,)), 4),
        "configuration expects 2 inputs, model provides 3: x, mask, shift",
    ),
    "too_many_rows": (
        ("tree", TRITONS_NAMES[0], Tensor("scores", "FP32", (3,)), 17),
        "max_batch_size is 17, but input 'KWARGS[shift]' was exported for at most 16 rows",
    ),
    "fixed_rows": (
        ("fixed", [Tensor("left", "FP32", (3,)), PAIR[1]], Tensor("OUTPUT__0", "FP32", (3,)), 4),
        "max_batch_size is 4, but input 'left' was exported for exactly 2 rows",
    ),
    "wrong_type": (
        ("fixed", PAIR, Tensor("OUTPUT__0", "FP16", (2, 3)), 0),
        "expects datatype TYPE_FP16 for output 'OUTPUT__0', model provides TYPE_FP32",
    ),
    "wrong_shape": (
        ("fixed", PAIR, Tensor("OUTPUT__0", "FP32", (3, 2)), 0),
        "expects shape [3, 2] for output 'OUTPUT__0', model provides [2, 3]",
    ),
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return torch.make(tmp_path_factory.mktemp("made"), "exported")


@pytest.fixture(scope="module")
def server(serve_module, files):
    models = [
        model("tree", files / "tree.pt2", *TRITONS_NAMES, batch=4, config=WAITS_FOR_A_FULL_BATCH),
        model("fixed", files / "fixed.pt2", [], []),
    ]
    return serve_module(*models, flags=torch.EXPLICIT)


@pytest.fixture(scope="module")
def errors(files):
    return torch.binding_errors(
        model(name, files / f"{file}.pt2", inputs, [output], batch=batch)
        for name, ((file, inputs, output, batch), _) in MISTAKES.items()
    )


def check_one_batch(server, name, expected):
    arrays = {
        "INPUT__0": expected["x"],
        "ARGS[1][mask]": expected["mask"],
        "KWARGS[shift]": expected["shift"],
    }
    found = torch.joined(torch.in_parts(server, name, arrays))
    torch.assert_close(found["RESULT[scores]"], expected["scores"])
    torch.assert_close(found["RESULT[extra][0]"], expected["sums"][:, None])
    assert found["OUTPUT__2"].tolist() == [[4]] * 4  # the rows that forward() saw


def test_a_program_takes_tritons_names_and_a_whole_batch(server, files):
    torch.load(server, "tree")
    check_one_batch(server, "tree", torch.reference(files, "tree"))


def test_a_lone_file_needs_no_config(serve, files):
    prefix = torch.prefix()
    activated = {
        "PATH": f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "CONDA_PREFIX": prefix,
        "VIRTUAL_ENV": None,
    }
    flags = [files / "tree.pt2", "--backend-config=default-max-batch-size=8"]
    server = serve(flags=flags, variables=activated)
    config = server.get("/v2/models/tree/config").json()
    assert (config["max_batch_size"], "dynamic_batching" in config) == (8, True)
    listed = {entry["name"]: entry["dims"] for entry in config["input"] + config["output"]}
    assert listed == {
        "x": [4],
        "mask": [4],
        "shift": [1],
        "scores": [3],
        "OUTPUT__1": [1],
        "OUTPUT__2": [1],
    }
    assert "PyTorch 2." in run("whelk", "status", server.http_url).stdout
    expected = torch.reference(files, "tree")
    found = infer(server, "tree", {name: expected[name][:1] for name in ("x", "mask", "shift")})
    torch.assert_close(found["scores"], expected["scores"][:1])


def test_fixed_shapes_and_a_scalar_complete_to_no_batching(server):
    torch.load(server, "fixed")
    assert server.get("/v2/models/fixed/config").json()["max_batch_size"] == 0
    left = np.arange(6, dtype=np.float32).reshape(2, 3)
    found = infer(server, "fixed", {"left": left, "right": np.array([2], np.float32)})
    torch.assert_close(found["OUTPUT__0"], left - 2)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_config_that_does_not_fit_the_program(errors, name):
    assert MISTAKES[name][1] in errors[name]


@pytest.mark.skipif(not shutil.which("g++"), reason="AOTInductor compiles with g++")
def test_a_compiled_package(serve, tmp_path):
    torch.make(tmp_path, "compiled")
    inputs = [*TRITONS_NAMES[0][:2], *tensors("INPUT__0", "FP32")]
    config = f'platform: "torch_aoti" {WAITS_FOR_A_FULL_BATCH}'
    package = model(
        "package", tmp_path / "compiled.pt2", inputs, TRITONS_NAMES[1], batch=4, config=config
    )
    unpacked = tmp_path / "unpacked"
    unpacked.mkdir()
    server = serve(package, variables={"TMPDIR": unpacked})
    expected = torch.reference(tmp_path, "compiled")
    check_one_batch(server, "package", expected)

    arrays = {"ARGS[1][mask]": expected["mask"], "KWARGS[shift]": expected["shift"]}
    with pytest.raises(InferenceServerException, match="PyTorch execute failure"):
        infer(server, "package", arrays | {"INPUT__0": expected["x"][:, :2].copy()})
    server.stop()
    assert not list(unpacked.rglob("*wrapper.so"))
