"""Runs in the environment that has PyTorch: `torch_maker.py FOLDER NAME...` writes those models.

Beside a model goes NAME.npz, with inputs and with what PyTorch itself makes of them.
"""

# ruff: noqa: UP006, UP035 (TorchScript reads the annotations)
import sys
from pathlib import Path
from typing import Dict, List, Optional

import numpy as np
import torch
from torch import Tensor, nn

FOLDER = Path(sys.argv[1])


class Net(nn.Module):
    """Also tells how many rows it was called with. It refuses a row that starts above 1000."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5)
        )

    def forward(self, image: Tensor):
        if bool((image[:, 0, 0, 0] > 1000).any()):
            raise ValueError("too bright")
        return self.layers(image).softmax(1), torch.full((image.size(0), 1), image.size(0))


class Pair(nn.Module):
    def forward(self, left: Tensor, right: Tensor):
        return left - right, left * 10 + right


class Everything(nn.Module):
    def forward(
        self,
        grid: Tensor,
        words: List[str],
        brain: Tensor,
        half: Tensor,
        flags: Tensor,
        offset: Optional[Tensor] = None,
        scale: int = 3,
    ):
        moved = grid * scale if offset is None else grid * scale + offset
        shouted = [word + "!" for word in words]
        fresh = grid + 1
        mode = torch.tensor([fresh.is_inference(), torch.is_grad_enabled()])
        return moved.t(), shouted, brain.flip(0)[::2] * 2, half + half, ~flags, mode, grid.double()


class Keyed(nn.Module):
    def forward(self, given: Dict[str, Tensor]):
        total = given["a"] + given["b"] if "b" in given else given["a"]
        return {"negated": -total, "total": total}


class Ragged(nn.Module):
    def forward(self, flat: Tensor, counts: Tensor, names: List[str]):
        doubled = flat * 2
        sums = torch.stack([part.sum() for part in flat.split([int(n) for n in counts])])
        return doubled, sums, [name.upper() for name in names]


class Summer(nn.Module):
    def forward(self, x: Tensor, total: Tensor, start: Tensor):
        total = total * (1 - start) + x
        return [total * 1, total]


class Slots(nn.Module):
    """Keeps a sum for each row. It refuses a negative value."""

    def __init__(self):
        super().__init__()
        self.register_buffer("sums", torch.zeros(2, 1, dtype=torch.int32))

    def forward(self, x: Tensor):
        if bool((x < 0).any()):
            raise ValueError("negative")
        self.sums[: x.size(0)] += x
        return self.sums[: x.size(0)].clone()


class Counted(nn.Module):
    def forward(self, x: Tensor, times: int):
        return x * times


class Tree(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x, more, factor=2, *, shift):
        scores = self.linear(x * factor - more["mask"]) + shift
        return {"scores": scores, "extra": (x.sum(1), torch.full_like(shift, 0) + x.shape[0])}


def keep(name, **tensors):
    np.savez(FOLDER / f"{name}.npz", **{key: t.detach().numpy() for key, t in tensors.items()})


def scripts():
    for kind in (Pair, Everything, Keyed, Ragged, Summer, Slots, Counted):
        torch.jit.script(kind()).save(FOLDER / f"{kind.__name__.lower()}.pt")
    net = Net()
    net(torch.randn(16, 3, 8, 8))  # gives the normalization something to remember
    image = torch.randn(4, 3, 8, 8)
    torch.jit.script(net.eval()).save(FOLDER / "net.pt")
    torch.save(net.state_dict(), FOLDER / "weights.pt")
    keep("net", image=image, scores=net(image)[0])
    dropout = nn.Sequential(nn.Dropout())
    torch.jit.script(dropout).save(FOLDER / "training.pt")
    x = torch.randn(2, 4)
    linear = nn.Linear(4, 3)
    torch.jit.trace(linear, x).save(FOLDER / "traced.pt")
    keep("traced", x=x, y=linear(x))


def _export_tree(name, factor):
    tree = Tree().eval()
    x, mask, shift = torch.randn(4, 4), torch.randn(4, 4), torch.randn(4, 1)
    arguments = (x, {"mask": mask}, *factor)
    rows = {0: torch.export.Dim("rows", max=16)}
    shapes = {"x": rows, "more": {"mask": rows}, "shift": rows}
    shapes |= {"factor": None} if factor else {}
    result = tree(*arguments, shift=shift)
    keep(name, x=x, mask=mask, shift=shift, scores=result["scores"], sums=result["extra"][0])
    return torch.export.export(tree, arguments, {"shift": shift}, dynamic_shapes=shapes)


def exported():
    torch.export.save(_export_tree("tree", [5]), FOLDER / "tree.pt2")
    fixed = torch.export.export(Pair(), (torch.ones(2, 3), torch.tensor(1.0)))
    torch.export.save(fixed, FOLDER / "fixed.pt2")


def compiled():
    program = _export_tree("compiled", [])
    torch._inductor.aoti_compile_and_package(program, package_path=str(FOLDER / "compiled.pt2"))


torch.manual_seed(0)
for maker in sys.argv[2:]:
    {"scripts": scripts, "exported": exported, "compiled": compiled}[maker]()
