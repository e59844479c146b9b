"""Trains a classifier of scikit-learn's 8x8 digits: digits.py IMAGE OUTPUT.

Writes to IMAGE a seven that was kept out of the training.
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from examples.quickstart import classifier

LABELS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TRAINED_ON = 1500
FULL_INK = 16


def main(image: Path, output: Path) -> None:
    digits = load_digits()
    pixels = (digits.images * 255 / FULL_INK).round().astype(np.uint8)
    features = classifier.inception(pixels).reshape(len(pixels), -1)
    seen, unseen = slice(TRAINED_ON), slice(TRAINED_ON, None)
    fitted = LogisticRegression(max_iter=1000).fit(features[seen], digits.target[seen])
    accuracy = fitted.score(features[unseen], digits.target[unseen])
    print(f"    It is right about {accuracy:.0%} of {len(pixels[unseen])} other digits.")

    seven = pixels[unseen][digits.target[unseen] == LABELS.index("seven")][0]
    Image.fromarray(seven).save(image)
    graph = classifier.Graph()
    head = (graph.constant(part.astype(np.float32)) for part in (fitted.coef_, fitted.intercept_))
    logits = graph.add("Gemm", graph.add("Flatten", classifier.INPUT), *head, transB=1)
    classifier.write(output, "digits", graph, logits, LABELS, seven[np.newaxis])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
