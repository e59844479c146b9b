"""Asks the server for a user's best unseen films, and measures its AUC on the held-out ratings."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tritonclient.grpc as triton
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException

MAX_BATCH_SIZE = 64
SHOWN = 10
DATA = Path(__file__).resolve().parents[2] / ".deps" / "movielens" / "export" / "data"


def score(client: triton.InferenceServerClient, pairs: pd.DataFrame) -> NDArray[Any]:
    """For each row, the chance that its user rates its film above 3."""
    columns = {name: pairs[[name]].to_numpy(np.int64) for name in ("userId", "movieId")}
    replies = []
    for start in range(0, len(pairs), MAX_BATCH_SIZE):
        inputs = []
        for name, column in columns.items():
            rows = column[start : start + MAX_BATCH_SIZE]
            inputs.append(triton.InferInput(name, rows.shape, "INT64").set_data_from_numpy(rows))
        replies.append(client.infer("movielens_ens", inputs).as_numpy("OUTPUT0"))
    return np.concatenate(replies)


def auc(scores: NDArray[Any], liked: NDArray[Any]) -> float:
    """The chance that a liked sample scores above another; a tie counts half."""
    others = np.sort(scores[~liked])
    below, not_above = (np.searchsorted(others, scores[liked], side) for side in ("left", "right"))
    return float((below + not_above).mean() / 2 / len(others))


def user_id(text: str) -> int:
    if not 0 <= int(text) <= np.iinfo(np.int64).max:
        raise ValueError
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--user", type=user_id, default=1, help="an id (default: 1)")
    parser.add_argument("--url", default="127.0.0.1:8001", help="the server's gRPC address")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the ratings")
    options = parser.parse_args()
    try:
        train, valid, films = (
            pd.read_parquet(options.data / f"{name}.parquet")
            for name in ("train", "valid", "films")
        )
    except OSError as error:
        parser.error(f"--data: {error}. `make movielens` writes the ratings")
    seen = train.loc[train["userId"] == options.user, "movieId"]
    films = films[~films["movieId"].isin(seen)].dropna().assign(userId=options.user)
    direct = [("grpc.enable_http_proxy", 0)]
    try:
        with triton.InferenceServerClient(options.url, channel_args=direct) as client:
            films["score"], held_out = score(client, films), score(client, valid)
    except InferenceServerException as error:
        sys.exit(f"error: {options.url}: {error}")
    print(f"For user {options.user}, with {len(seen)} ratings in the training:")
    for film in films.nlargest(SHOWN, "score").itertuples():
        print(f"  {film.score:.3f}  {film.title} ({film.year:.0f})")
    area = auc(held_out, valid["liked"].to_numpy())
    print(f"AUC on {len(valid):,} held-out ratings, for a rating above 3: {area:.3f}")


if __name__ == "__main__":
    main()
