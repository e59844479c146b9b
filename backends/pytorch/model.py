"""What the Python backend runs for a PyTorch model whose config says `runtime: "model.py"`."""

from whelk_torch.runtime import TritonPythonModel

__all__ = ["TritonPythonModel"]
