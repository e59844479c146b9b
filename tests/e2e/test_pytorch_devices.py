"""PyTorch models on a server that has a GPU. The tests' PyTorch is a build for the CPU."""

import numpy as np
import pytest

from harness import gpu
from harness import torch_models as torch
from harness.models import Tensor

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

# Makes that build claim CUDA, and say what goes to which GPU.
PRETENDS = """
import sys
if "whelk" in " ".join(sys.orig_argv):
    import torch

    def on_cpu(what, device):
        if not str(device).startswith("cuda"):
            return device
        print(what, "goes to", device, flush=True)
        return "cpu"

    load, to = torch.jit.load, torch.Tensor.to
    torch.cuda.is_available = lambda: True
    torch.cuda.set_device = lambda device: on_cpu("the worker", device)
    torch.jit.load = lambda path, map_location: load(path, on_cpu("the model", map_location))
    torch.Tensor.to = lambda self, device: to(self, on_cpu("an input", device))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = torch.make(tmp_path_factory.mktemp("torch"), "scripts") / "pair.pt"
    inputs = [Tensor(name, "INT32", (-1,)) for name in ("left", "right")]
    outputs = [Tensor("OUTPUT__0", "INT32", (-1,))]
    return torch.model("pair", file, inputs, outputs, config="instance_group { gpus: 1 }")


def check(server, kind):
    found = torch.infer(server, "pair", {"left": np.int32([5, 7]), "right": np.int32([1, 2])})
    assert found["OUTPUT__0"].tolist() == [4, 5]
    assert server.get("/v2/models/pair/config").json()["instance_group"][0]["kind"] == kind


def test_a_build_without_cuda_runs_on_the_cpu_and_says_so(serve, model):
    server = serve(model, variables=gpu.variables(gpus=2))
    check(server, "KIND_CPU")
    assert "cannot use CUDA; install a build that can" in server.log


def test_the_model_and_its_inputs_go_to_the_instances_gpu(serve, model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(PRETENDS)
    server = serve(model, variables=gpu.variables(gpus=2) | {"PYTHONPATH": tmp_path})
    check(server, "KIND_GPU")
    for what in "the worker", "the model", "an input":
        server.wait_for_log(f"{what} goes to cuda:1")
