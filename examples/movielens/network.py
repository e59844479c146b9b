"""The network of Merlin's MovieLens notebook, and its training, in NumPy.

A sample is two rows of one table, a user's and a film's. Their vectors, side by side, go through
two hidden layers to one logit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SLOTS, VECTOR = 2, 16
WIDTHS = (SLOTS * VECTOR, 128, 128, 1)

BATCH, RATE = 512, 2e-3
TABLE_DECAY = 5e-4  # most films have too few ratings to fix 16 numbers


class Layer(NamedTuple):
    weights: Array  # [inputs, outputs]
    bias: Array


class Network(NamedTuple):
    table: Array  # [keys, VECTOR]
    layers: list[Layer]

    def activations(self, keys: Array) -> list[Array]:
        """Each layer's input, then the scores. `keys` is [samples, SLOTS]."""
        values = [self.table[keys].reshape(len(keys), -1).astype(np.float32)]
        for weights, bias in self.layers[:-1]:
            values.append(np.maximum(values[-1] @ weights + bias, 0))
        logits = values[-1] @ self.layers[-1].weights + self.layers[-1].bias
        return [*values, 0.5 + 0.5 * np.tanh(logits / 2)]

    def scores(self, keys: Array) -> Array:
        return self.activations(keys)[-1].ravel()

    def parameters(self) -> list[Array]:
        return [self.table, *(part for layer in self.layers for part in layer)]

    def gradients(self, keys: Array, labels: Array) -> list[Array]:
        """Of the mean cross entropy and the table's decay, in the order of parameters()."""
        *inputs, scores = self.activations(keys)
        error = (scores - labels[:, None]) / len(keys)
        dense: list[Array] = []
        for layer, x in zip(reversed(self.layers), reversed(inputs)):
            dense[:0] = [x.T @ error, error.sum(axis=0)]
            error = error @ layer.weights.T
            if x is not inputs[0]:
                error *= x > 0
        table = TABLE_DECAY * self.table
        np.add.at(table, keys, error.reshape(-1, SLOTS, VECTOR))
        return [table, *dense]


def untrained(key_count: int, random: np.random.Generator) -> Network:
    def normal(spread: float, *shape: int) -> Array:
        return random.normal(0, spread, shape).astype(np.float32)

    layers = [
        Layer(normal((2 / inputs) ** 0.5, inputs, outputs), np.zeros(outputs, np.float32))
        for inputs, outputs in zip(WIDTHS, WIDTHS[1:])
    ]
    return Network(normal(0.01, key_count, VECTOR), layers)


class Adam:
    MEAN_KEPT, SQUARE_KEPT, EPSILON = 0.9, 0.999, 1e-7

    def __init__(self, network: Network) -> None:
        self.network = network
        self.moments = [(np.zeros_like(p), np.zeros_like(p)) for p in network.parameters()]
        self.steps = 0

    def step(self, keys: Array, labels: Array) -> None:
        self.steps += 1
        rate = RATE * (1 - self.SQUARE_KEPT**self.steps) ** 0.5 / (1 - self.MEAN_KEPT**self.steps)
        gradients = self.network.gradients(keys, labels)
        for values, slope, (mean, square) in zip(
            self.network.parameters(), gradients, self.moments
        ):
            mean[...] += (1 - self.MEAN_KEPT) * (slope - mean)
            square[...] += (1 - self.SQUARE_KEPT) * (slope * slope - square)
            values[...] -= rate * mean / (np.sqrt(square) + self.EPSILON)

    def epoch(self, keys: Array, labels: Array, random: np.random.Generator) -> None:
        order = random.permutation(len(keys))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            self.step(keys[batch], labels[batch])
