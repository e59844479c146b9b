"""HugeCTR's networks in NumPy and float64, written from HugeCTR's sources and not from the backend.

As in HugeCTR, a tensor's first axis need not be the samples: Reshape may fold slots into it.
"""

import functools
import itertools

import numpy as np


class Weights:
    """Hands out weights in the order of the dense file. What it lacks, it draws at random."""

    def __init__(self, rng=None, arrays=()):
        self.arrays = [np.array(array, np.float32) for array in arrays]
        self.moments = []  # the mean and variance of each BatchNorm
        self._rng = rng
        self.rewind()

    def rewind(self):
        self._array_numbers = itertools.count()
        self._moment_numbers = itertools.count()

    def take(self, *shape, spread=0.3):
        number = next(self._array_numbers)
        if number == len(self.arrays):
            self.arrays.append(self._rng.normal(0, spread, shape).astype(np.float32))
        return self.arrays[number].astype(np.float64).reshape(shape)

    def matrix(self, rows, columns):
        return self.take(rows, columns, spread=rows**-0.5)

    def take_moments(self, width):
        number = next(self._moment_numbers)
        if number == len(self.moments):
            self.moments.append(self._rng.uniform([[-1], [0.5]], [[1], [2]], (2, width)).round(6))
        return self.moments[number]


def listed(value):
    return value if isinstance(value, list) else [value]


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def connect(weights, x, width, activation="None", uses_bias=True):
    y = x @ weights.matrix(x.shape[-1], width) + weights.take(width) * uses_bias
    return {"Relu": np.maximum(y, 0), "None": y}[activation]


def inner_product(layer, weights, x):
    return connect(weights, x, layer["fc_param"]["num_output"])


def fused_inner_product(layer, weights, x, *_):
    return connect(weights, x, layer["fc_param"]["num_output"], layer.get("activation", "Relu"))


def mlp(layer, weights, x, *_):
    given = layer["mlp_param"]
    widths = given["num_outputs"]
    activations = given.get("activations") or [given.get("activation", "Relu")] * len(widths)
    biases = given.get("biases") or [given.get("use_bias", True)] * len(widths)
    for stage in zip(widths, activations, biases, strict=True):
        x = connect(weights, x, *stage)
    return x


def elu(layer, _, x):
    return np.where(x < 0, layer["elu_param"]["alpha"] * np.expm1(x), x)


def reshape(layer, _, x):
    if "selected" in layer:
        return x[:, layer["selected"]].reshape(len(x), -1)
    steps = [layer["time_step"]] if layer.get("time_step") else []
    return x.reshape(-1, *steps, layer["leading_dim"])


def batch_norm(layer, weights, x):
    width = x.shape[1]
    gamma, beta = weights.take(width, spread=1), weights.take(width)
    mean, variance = weights.take_moments(width)
    return gamma * (x - mean) / np.sqrt(variance + layer["bn_param"]["eps"]) + beta


def layer_norm(layer, weights, x):
    gamma, beta = weights.take(x.shape[-1], spread=1), weights.take(x.shape[-1])
    deviation = np.sqrt(x.var(-1, keepdims=True) + layer["ln_param"]["eps"])
    return gamma * (x - x.mean(-1, keepdims=True)) / deviation + beta


def multi_cross(layer, weights, first):
    width = first.shape[1]
    rank = layer["mc_param"].get("projection_dim", 0)
    x = first
    for _ in range(layer["mc_param"]["num_layers"]):
        if rank:
            mixed = x @ weights.matrix(width, rank) @ weights.matrix(rank, width)
            x = first * (mixed + weights.take(width)) + x
        else:
            x = first * (x @ weights.matrix(width, 1)) + weights.take(width) + x
    return x


def fm_order2(layer, _, x):
    """As the sum over pairs of fields, which the usual difference of squares equals."""
    fields = x.reshape(len(x), -1, layer["out_dim"]).swapaxes(0, 1)
    return sum((a * b for a, b in itertools.combinations(fields, 2)), np.zeros_like(fields[0]))


def weight_multiply(layer, weights, x):
    return (x[:, :, None] * weights.take(*layer["weight_dims"])).reshape(len(x), -1)


def interaction(_layer, _weights, dense, table):
    rows = [dense, *table.swapaxes(0, 1)]
    products = [(rows[i] * rows[j]).sum(1) for j in range(1, len(rows)) for i in range(j)]
    return np.column_stack([dense, *products, np.zeros(len(dense))])


def product(_layer, _weights, *factors):
    return functools.reduce(np.multiply, factors)


LAYERS = {
    "InnerProduct": inner_product,
    "FusedInnerProduct": fused_inner_product,
    "MLP": mlp,
    "ReLU": lambda _layer, _, x: np.maximum(x, 0),
    "Sigmoid": lambda _layer, _, x: sigmoid(x),
    "Softmax": lambda _layer, _, x: softmax(x),
    "ELU": elu,
    "Dropout": lambda _layer, _, x: x,
    "Cast": lambda _layer, _, x: x,
    "Reshape": reshape,
    "Concat": lambda layer, _, *parts: np.concatenate(parts, layer.get("axis", -1)),
    "Slice": lambda layer, _, x: [x[..., begin:end] for begin, end in layer["ranges"]],
    "Add": lambda _layer, _, *terms: sum(terms),
    "Sub": lambda _layer, _, x, y: x - y,
    "ElementwiseMultiply": product,
    "DotProduct": product,
    "ReduceSum": lambda layer, _, x: x.sum(layer["axis"], keepdims=True),
    "ReduceMean": lambda layer, _, x: x.mean(layer["axis"], keepdims=True),
    "BatchNorm": batch_norm,
    "LayerNorm": layer_norm,
    "MultiCross": multi_cross,
    "FmOrder2": fm_order2,
    "WeightMultiply": weight_multiply,
    "Interaction": interaction,
    "BinaryCrossEntropyLoss": lambda _layer, _, x, _label: sigmoid(x),
    "MultiCrossEntropyLoss": lambda _layer, _, x, _label: sigmoid(x),
    "CrossEntropyLoss": lambda _layer, _, x, _label: softmax(x),
}


def forward(layers, weights, tensors):
    """The last layer's result, flat. `tensors` has the dense features and the pooled tables."""
    tensors = dict(tensors)
    weights.rewind()
    for layer in layers:
        bottoms = [tensors.get(name) for name in listed(layer["bottom"])]  # labels are None
        results = listed(LAYERS[layer["type"]](layer, weights, *bottoms))
        tensors |= zip(listed(layer["top"]), results, strict=False)
    return results[0].reshape(-1)


def pool(keys, vectors, averages, default, slots):
    """A vector for each of `slots`, which are lists of keys. A repeated key has its first row."""
    rows = {key: row for row, key in reversed(list(enumerate(keys)))}
    result = np.zeros((len(slots), vectors.shape[1]))
    for i, slot in enumerate(slots):
        for key in slot:
            result[i] += vectors[rows[key]] if key in rows else default
        if averages and slot:
            result[i] /= len(slot)
    return result
