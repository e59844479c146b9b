"""Hatchling's build hook: adds the compiled parts to the wheel. See scripts/release.py."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit(
                "error: whelk has no editable install, since its programs are compiled. Run make, "
                "and put build/bin on PATH and python/ on PYTHONPATH"
            )
        layout = Path(os.environ.get("WHELK_WHEEL_LAYOUT") or self._compile())
        build_data["pure_python"] = False
        build_data["tag"] = (layout / "tag").read_text()
        build_data["force_include"][str(layout / "package")] = "whelk"
        for launcher in (layout / "scripts").iterdir():
            build_data["shared_scripts"][str(launcher)] = launcher.name

    def _compile(self) -> str:
        self._scratch = tempfile.TemporaryDirectory()  # lasts until the wheel is written
        # pip's isolation works through PYTHONPATH, and would hide pip itself from the set-up.
        variables = {**os.environ, "PYTHONPATH": ""}
        command = [sys.executable, "-m", "scripts.release", self._scratch.name]
        if subprocess.call(command, cwd=self.root, env=variables) != 0:
            sys.exit("error: whelk could not be built; the reason is above")
        return self._scratch.name
