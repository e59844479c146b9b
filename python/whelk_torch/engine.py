"""Imports PyTorch. That takes seconds, so whatever can be checked without it is checked first."""

from __future__ import annotations

import importlib
import shlex
import sys
from typing import Any

from whelk_worker.errors import ContractError

try:
    torch: Any = importlib.import_module("torch")
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ContractError(
        f"PyTorch is not installed for the Python at {sys.executable}. Install it with "
        f"`{shlex.quote(sys.executable)} -m pip install torch`, start the server in an environment "
        "that has it, or name one in the model's parameter EXECUTION_ENV_PATH"
    ) from None
