"""What the Python backend runs for a model of this backend that no plan can serve."""

from whelk_nvtabular.fallback import TritonPythonModel

__all__ = ["TritonPythonModel"]
