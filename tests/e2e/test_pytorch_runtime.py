"""PyTorch models with `runtime: "model.py"`, against PyTorch called directly."""

import numpy as np
import pytest

from harness import torch_models as torch
from harness.models import Tensor
from harness.pymodels import line_of
from harness.torch_models import WAITS_FOR_A_FULL_BATCH, infer, model, tensors

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

RUNTIME = 'runtime: "model.py" '
NET_TENSORS = (
    [Tensor("image", "FP32", (3, 8, 8))],
    [Tensor("scores", "FP32", (5,)), Tensor("rows", "INT64", (1,))],
)
NET = """\
import torch
from torch.nn import BatchNorm2d, Conv2d, Flatten, Linear, ReLU, Sequential

from limits import BRIGHTEST


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = Sequential(Conv2d(3, 4, 3), BatchNorm2d(4), ReLU(), Flatten(), Linear(144, 5))

    def forward(self, image):
        if (image[:, 0, 0, 0] > BRIGHTEST).any():
            raise ValueError("too bright")
        return self.layers(image).softmax(1), torch.full((len(image), 1), len(image))
"""
WITNESS = """\
import torch


class Witness(torch.nn.Module):
    def forward(self, words, x=torch.tensor([9])):
        facts = [torch.compiler.is_compiling(), torch.get_num_threads()]
        return [[word.upper() for word in words], x + 1, torch.tensor(facts)]
"""
THRIFTY = """\
import torch


class Thrifty(torch.nn.Module):
    room = torch.zeros(4, 1, dtype=torch.int64)

    def forward(self, x):
        if len(x) == 4:
            raise ValueError("one at a time")
        return self.room[: len(x)].copy_(x)
"""
UNCOMPILED = {"TORCH_COMPILE_OPTIONAL_PARAMETERS": r"{\"disable\": true}"}


def batched(name, files):
    config = RUNTIME + WAITS_FOR_A_FULL_BATCH
    options = UNCOMPILED if name == "net" else {}
    return model(name, files, *NET_TENSORS, batch=4, config=config, **options)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return torch.make(tmp_path_factory.mktemp("made"), "scripts")


@pytest.fixture(scope="module")
def net(files):
    sources = {"1/model.py": NET, "1/limits.py": "BRIGHTEST = 1000"}
    return batched("net", sources | {"1/model.pt": files / "weights.pt"})


@pytest.fixture(scope="module")
def server(serve_module, files, net):
    witness = model(
        "witness",
        {"1/model.py": WITNESS},
        [Tensor("words", "BYTES", (-1,)), Tensor("x", "INT64", (1,), "optional: true")],
        [Tensor("upper", "BYTES", (-1,)), *tensors("y facts", "INT64")],
        config=RUNTIME,
        NUM_THREADS="3",
        TORCH_COMPILE_OPTIONAL_PARAMETERS=r"{\"backend\": \"eager\"}",
    )
    empty = model(
        "empty", {"1/model.py": "from torch.nn import Linear"}, *NET_TENSORS, config=RUNTIME
    )
    script = batched("script", files / "net.pt")
    thrifty = model(
        "thrifty",
        {"1/model.py": THRIFTY},
        tensors("x", "INT64", (1,)),
        tensors("y", "INT64", (1,)),
        batch=4,
        config=RUNTIME + WAITS_FOR_A_FULL_BATCH,
        **UNCOMPILED,
    )
    return serve_module(net, script, witness, empty, thrifty, flags=torch.EXPLICIT)


@pytest.mark.parametrize("name", ["net", "script"])
def test_three_requests_share_one_forward_and_match_pytorch(server, files, name):
    torch.load(server, name)
    expected = torch.reference(files, "net")
    found = torch.joined(torch.in_parts(server, name, {"image": expected["image"]}))
    torch.assert_close(found["scores"], expected["scores"])
    assert found["rows"].tolist() == [[4]] * 4


def test_a_request_that_raises_fails_alone_with_its_line(server, files, net):
    torch.load(server, "net")
    expected = torch.reference(files, "net")
    expected["image"][3] = 2000
    *good, bad = torch.in_parts(server, "net", {"image": expected["image"]})
    torch.assert_close(torch.joined(good)["scores"], expected["scores"][:3])
    for text in (bad.message(), server.log):
        assert "ValueError: too bright" in text
        assert f"1/model.py({line_of(net, 'too bright')}): forward" in text
    assert not list(server.log_path.parent.rglob("__pycache__"))


def test_a_module_that_reuses_its_output_gives_each_request_its_own(server):
    torch.load(server, "thrifty")
    rows = np.arange(4).reshape(4, 1)
    found = torch.joined(torch.in_parts(server, "thrifty", {"x": rows}))
    assert found["y"].tolist() == rows.tolist()


def test_a_class_is_compiled_and_takes_strings_and_defaults(server):
    torch.load(server, "witness")
    words = {"words": np.array(["é".encode(), b"b"], object)}
    found = infer(server, "witness", words)
    assert found["upper"].tolist() == ["É".encode(), b"B"]
    assert (found["y"].tolist(), found["facts"].tolist()) == ([10], [1, 3])
    assert infer(server, "witness", words | {"x": np.array([1])})["y"].tolist() == [2]


def test_a_file_without_a_class_of_its_own(server):
    assert "Cannot find a subclass of torch.nn.Module" in torch.refusal(server, "empty")
