"""Real Caffe2, from the last releases of PyTorch that have it: a download of 900 MB."""

from __future__ import annotations

import platform
from pathlib import Path

from scripts import libraries, pypi
from scripts.shell import DEPS, SetupError, provide, run, say


def interpreter() -> Path:
    """A Python that can import `caffe2`, which is set up on first use."""
    if platform.machine() != "x86_64":
        raise SetupError("Caffe2's wheel is for x86-64")
    base = libraries.conda_packages("python3.8", ["python=3.8"]) / "bin" / "python"
    folder = DEPS / "python" / "caffe2"
    python = folder / "bin" / "python"
    wanted = pypi.pins(pypi.REQUIREMENTS / "caffe2.txt")

    def fill() -> None:
        say(f"Setting up Caffe2: {' '.join(wanted)}")
        run([base, "-m", "venv", folder])
        run([python, "-m", "pip", "install", "--no-compile", "--no-cache-dir", *wanted])

    provide(folder, " ".join(wanted), fill)
    return python
