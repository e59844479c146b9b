"""Ensembles for tests.

ensemble(
    "twice",
    [Tensor("x", "INT32", (16,))],
    [Tensor("y", "INT32", (16,))],
    step("add_sub", "INPUT0=x INPUT1=x", "OUTPUT0=y"),
)
"""

from . import environment
from .models import Model, Tensor, config_text


def step(model, inputs, outputs, version=-1, more=""):
    """Each map is words of the form MODELS_NAME=ENSEMBLES_NAME."""
    entries = [
        f'  {kind}_map {{ key: "{key}" value: "{value}" }}'
        for kind, pairs in (("input", inputs), ("output", outputs))
        for key, value in (pair.split("=") for pair in pairs.split())
    ]
    head = f'step {{ model_name: "{model}" model_version: {version} {more}'
    return "\n".join([head, *entries, "}"])


def ensemble(name, inputs, outputs, *steps, max_batch_size=8, config="", max_inflight_requests=0):
    lines = ['platform: "ensemble"', f"max_batch_size: {max_batch_size}", config]
    lines += [f"input {tensor.entry()}" for tensor in inputs]
    lines += [f"output {tensor.entry()}" for tensor in outputs]
    limit = [f"max_inflight_requests: {max_inflight_requests}"] * bool(max_inflight_requests)
    lines += ["ensemble_scheduling {", *limit, *steps, "}", ""]
    return Model(name, "\n".join(lines), {"1/.keep": b""})


def copy(model, source, target):
    """A step for a model whose tensors are INPUT0 and OUTPUT0."""
    return step(model, f"INPUT0={source}", f"OUTPUT0={target}")


def witness(name, optional=False):
    """A model of backends/witness.c, with INPUT0 and OUTPUT0, BYTES [1]."""
    inputs = [Tensor("INPUT0", "BYTES", (1,), "optional: true" * optional)]
    text = config_text("witness", 0, inputs, [Tensor("OUTPUT0", "BYTES", (1,))])
    library = environment.BUILD / "test-backends" / "witness" / "libtriton_witness.so"
    return Model(name, text, {"1/.keep": b"", library.name: library})
