"""Serves an exported autoencoder, streams a file through it, and shows the most unusual rows."""

from __future__ import annotations

import argparse
import contextlib
import heapq
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm  # type: ignore[import-untyped]

import whelk
from whelk import pipeline
from whelk.pipeline.features import Binary
from whelk.pipeline.tables import Array, Table
from whelk.pipeline.values import BadCell

LABEL = "anomaly"


def scored_tables(options: argparse.Namespace, url: str) -> Iterator[Table]:
    features = pipeline.AutoEncoder.load(options.model)
    c = pipeline.Config(
        mode=pipeline.PipelineModes.AE,
        feature_length=features.input_width,
        model_max_batch_size=None,
        ae=pipeline.ConfigAutoEncoder(options.model),
    )
    name, shares = options.model.resolve().name, options.shared_memory
    stage = pipeline.TritonInferenceStage(c, name, url, use_shared_memory=shares)
    size = options.events.stat().st_size or None
    with options.events.open("rb") as file, stage:
        form = {"decimal": options.decimal, "encoding": options.encoding}
        form["time_formats"] = dict(given.partition("=")[::2] for given in options.time_format)
        events = pipeline.read_events(file, features.columns, features.number_columns, **form)
        with tqdm(desc="Scoring", total=size, unit="B", unit_scale=True) as bar:
            for table in stage.score_all(events):
                bar.update(file.tell() - bar.n if size else 0)
                yield table


def auc(scores: Array, is_anomaly: Array) -> float:
    """The chance that an anomaly scores above a normal row. A tie counts half."""
    normal = np.sort(scores[~is_anomaly])
    below = [np.searchsorted(normal, scores[is_anomaly], side) for side in ("left", "right")]
    return float(np.mean(below) / len(normal))


def show(rows: Sequence[dict[str, Any]]) -> None:
    def text(value: object) -> str:
        """Control characters are escaped, so that a file cannot steer the terminal."""
        return f"{value:.4g}" if isinstance(value, float) else repr(str(value))[1:-1]

    lines = [[*map(text, rows[0])], *([text(row.get(key)) for key in rows[0]] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print(" ".join(cell.rjust(width) for cell, width in zip(line, widths)))


def report(tables: Iterator[Table], top: int) -> None:
    worst: list[dict[str, Any]] = []
    count, scores, labels = 0, [], []
    for table in tables:
        losses = table["reconstruct_loss"]
        worst += [{key: table[key][at] for key in table} for at in np.argsort(-losses)[:top]]
        worst = heapq.nlargest(top, worst, key=lambda row: row["reconstruct_loss"])
        if LABEL in table:
            try:
                labels.append(Binary(LABEL).encode(table[LABEL]))
            except BadCell as error:
                place = f"column {LABEL!r}, row {count + error.row}"
                raise pipeline.InputError(f"{place}: {error}") from None
            scores.append(losses)
        count += len(losses)
    print(f"The {len(worst)} most anomalous of {count} rows:")
    if worst:
        show(worst)
    is_anomaly = np.concatenate([np.empty(0, bool), *labels])
    if 0 < is_anomaly.sum() < len(is_anomaly):
        figure = auc(np.concatenate(scores), is_anomaly)
        print(f"AUC: {figure:.4f}, with {is_anomaly.sum()} known anomalies")
    else:
        print(f"There is no AUC without a column {LABEL!r} that is both true and false")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the autoencoder's folder")
    parser.add_argument("--events", type=Path, required=True, help="CSV or JSON lines")
    parser.add_argument("--top", type=int, default=10, help="how many rows to show")
    parser.add_argument("--decimal", choices=".,", help="where the file's numbers do not show it")
    parser.add_argument("--encoding", help="of a file that is not UTF-8 and has no mark")
    parser.add_argument(
        "--time-format",
        action="append",
        default=[],
        metavar="COLUMN=FORMAT",
        help="strptime's, for times such as 3/5/2024",
    )
    parser.add_argument("--shared-memory", action="store_true", help="pass the tensors in it")
    parser.add_argument("--url", help="the gRPC port of a server that has the model already")
    parser.add_argument("--program", help="another whelk than the installed one")
    options = parser.parse_args()
    if options.top < 0:
        parser.error(f"--top: expected at least 0, got {options.top}")
    try:
        with contextlib.ExitStack() as stack:
            flags = ["--allow-client-shm=true"] if options.shared_memory else []
            repository = options.model.resolve().parent
            server = whelk.Server(repository, flags=flags, program=options.program)
            url = options.url or stack.enter_context(server).grpc_url
            report(scored_tables(options, url), options.top)
    except (pipeline.PipelineError, whelk.ServerError, OSError, LookupError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
