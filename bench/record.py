"""Keeps a run's figures as JSON, so that tables and charts can be drawn without measuring again.

    {"version": 1, "rows": {"json": {"caption": ["..."], "series": [
      {"side": "whelk", "setting": "batching", "figures": [
        {"value": 61983.0, "server_busy": 0.99, "generator_busy": 0.8, "details": {}}]}]}}}

Titles, units and targets are not kept: they come from bench/workloads.py when the file is read.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.measures import WHELK, Figure
from bench.report import Result, Series
from bench.workloads import WORKLOADS
from scripts.shell import SetupError

VERSION = 1


class Row(NamedTuple):
    result: Result
    caption: Sequence[str]  # the conditions that it was measured under


def write(file: Path, rows: Mapping[str, Row]) -> None:
    def plain(series: Series) -> dict[str, Any]:
        figures = [{**f._asdict(), "details": dict(f.details)} for f in series.figures]
        return {**series._asdict(), "figures": figures}

    content = {
        name: {"caption": row.caption, "series": [plain(series) for series in row.result.series]}
        for name, row in rows.items()
    }
    file.write_text(json.dumps({"version": VERSION, "rows": content}, indent=1) + "\n")


def _row(name: str, stored: Any) -> Row:
    if name not in WORKLOADS:
        raise ValueError(f"there is no row '{name}'")
    series = [
        Series(one["side"], one["setting"], [Figure(**figure) for figure in one["figures"]])
        for one in stored["series"]
    ]
    result = Result(WORKLOADS[name], series)
    if WHELK not in result.best():
        raise ValueError(f"the row '{name}' has no figure of {WHELK}")
    return Row(result, stored["caption"])


def read(files: Sequence[Path]) -> dict[str, Row]:
    """In the order of the workloads. A row that several files have is the last one's."""
    rows: dict[str, Row] = {}
    for file in files:
        try:
            content = json.loads(file.read_text())
            if content["version"] != VERSION:
                raise ValueError(f"expected version {VERSION}, got {content['version']}")
            rows |= {name: _row(name, stored) for name, stored in content["rows"].items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise SetupError(f"{file} is not a run's results.json: {problem}") from None
    return {name: rows[name] for name in WORKLOADS if name in rows}
