"""Ensembles for tests.

ensemble(
    "twice",
    [Tensor("x", "INT32", (16,))],
    [Tensor("y", "INT32", (16,))],
    step("add_sub", "INPUT0=x INPUT1=x", "OUTPUT0=y"),
)
"""

from .models import Model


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
