"""What the workers of libtriton_pytorch.so run."""

from whelk_torch.backend import TritonPythonModel

__all__ = ["TritonPythonModel"]
