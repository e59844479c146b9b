"""Ranks documents by how close their meaning is to a question's."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException

MAX_BATCH_SIZE = 32
DOCUMENTS = (
    "Whelks are sea snails that hunt mussels and clams.",
    "Knead the dough, let it rise overnight, and bake it in a hot oven.",
    "The central bank raised interest rates to slow inflation.",
    "A flat bicycle tyre can be mended with a patch and some glue.",
    "Jupiter is the largest planet that orbits the Sun.",
    "The striker scored twice in the second half of the final.",
)


def embed(client: triton.InferenceServerClient, texts: Sequence[str]) -> NDArray[np.float32]:
    """A row for each text. Texts of like length go together, so that little is padding."""
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    replies = []
    for start in range(0, len(order), MAX_BATCH_SIZE):
        rows = [[texts[index].encode()] for index in order[start : start + MAX_BATCH_SIZE]]
        tensor = triton.InferInput("text", [len(rows), 1], "BYTES")
        tensor.set_data_from_numpy(np.array(rows, dtype=object))
        replies.append(client.infer("embed", [tensor]).as_numpy("embedding"))
    return np.asarray(np.concatenate(replies)[np.argsort(order)], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--documents", type=Path, help="a UTF-8 file with one on each line")
    parser.add_argument("--url", default="127.0.0.1:8000", help="the server's HTTP address")
    options = parser.parse_args()
    documents: Sequence[str] = DOCUMENTS
    if options.documents:
        try:
            lines = options.documents.read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            parser.error(f"--documents: {error}")
        documents = [line for line in lines if line.strip()]
        if not documents:
            parser.error(f"--documents: {options.documents} has no text")
    try:
        with triton.InferenceServerClient(options.url.removeprefix("http://")) as client:
            vectors = embed(client, [options.question, *documents])
    except UnicodeEncodeError:
        parser.error("the question is not UTF-8")
    except (InferenceServerException, OSError) as error:
        sys.exit(f"error: {options.url}: {error}")
    scores = vectors[1:] @ vectors[0]  # cosines, since every vector has length 1
    for index in np.argsort(-scores)[:3]:
        print(f"{scores[index]:5.2f}  {documents[index]}")


if __name__ == "__main__":
    main()
