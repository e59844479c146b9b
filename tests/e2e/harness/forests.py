"""Treelite's library, the stored forests of data/fil, and their libraries' answers."""

import functools
import struct
import subprocess

import numpy as np

from scripts import engines, pypi

from . import environment, wire
from .models import Model

VARIABLE = "WHELK_TREELITE_LIBRARY"
DATA = environment.HARNESS.parent / "data" / "fil"
FEATURES = 6
# By extension: the model_type, and the file's usual name.
FORMATS = {
    ".model": ("xgboost", "xgboost.model"),
    ".json": ("xgboost_json", "xgboost.json"),
    ".ubj": ("xgboost_ubj", "xgboost.ubj"),
    ".txt": ("lightgbm", "model.txt"),
    ".tl": ("treelite_checkpoint", "checkpoint.tl"),
}


@functools.cache
def variables():
    """What a server needs in its environment to find Treelite, which is fetched on first use."""
    return {VARIABLE: engines.treelite() / engines.TREELITE_LIBRARY}


def make(folder, scale, seed):
    """Trains new forests with the libraries themselves, a large download."""
    for which, name in (("legacy", "forests_legacy"), ("current", "forests")):
        command = [pypi.environment(name), "-I", environment.HARNESS / "forest_maker.py", which]
        subprocess.run([*command, folder, str(scale), str(seed)], check=True)


def files(folder=DATA):
    return {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in FORMATS}


def answers(file):
    return dict(np.load(file.with_suffix(".npz")))


def config(dims=(1,), shap=None, inputs=(FEATURES,), batch=4096, more="", **parameters):
    def tensor(name, sizes):
        return f'{{ name: "{name}" data_type: TYPE_FP32 dims: {list(sizes)} }}'

    lines = [f'backend: "fil" max_batch_size: {batch}', f"input {tensor('input__0', inputs)}"]
    lines += [f"output {tensor('output__0', dims)}"] if dims else []
    lines += [f"output {tensor('treeshap_output', shap)}"] if shap else []
    lines += [
        f'parameters {{ key: "{key}" value {{ string_value: "{text}" }} }}'
        for key, text in parameters.items()
    ]
    return "\n".join([*lines, more])


def model(name, file, *arguments, **options):
    model_type, usual = FORMATS[file.suffix]
    text = config(*arguments, **{"model_type": model_type} | options)
    return Model(name, text, {f"1/{usual}": file})


def with_every_output(file):
    known = answers(file)
    width = known.get("own", known.get("treelite")).shape[1]
    shap = [known["shap"].shape[1]] if "shap" in known else None
    return model(file.stem, file, [width], shap, is_classifier="false")


def send(server, name, rows, output="output__0"):
    message = {
        "inputs": [wire.tensor("input__0", "FP32", list(rows.shape), rows.tobytes())],
        "outputs": [{"name": output, "parameters": {"binary_data": True}}],
    }
    return server.infer(name, *wire.binary_body(message))


def predict(server, name, rows, output="output__0"):
    """The output, in the shape that the reply gives it."""
    reply = send(server, name, rows, output)
    values = np.frombuffer(reply.outputs()[output], np.float32)
    return values.reshape(reply.json()["outputs"][0]["shape"])


def check(server, file, rows_alone=20):
    """Fails unless the model of with_every_output() answers as the libraries did."""
    known = answers(file)
    rows = known["rows"]
    ours = predict(server, file.stem, rows).reshape(len(rows), -1)
    if "own" in known:
        np.testing.assert_allclose(ours, known["own"], rtol=1e-5, atol=2e-6)
    if "treelite" in known:  # the sums are the same, but another C library's exp() may not be
        exact = "identity" in file.stem or "hinge" in file.stem
        np.testing.assert_allclose(ours, known["treelite"], rtol=0 if exact else 3e-7)
    # Fewer than eight rows take another path through the forest.
    for first in range(0, rows_alone, 7):
        few = predict(server, file.stem, rows[first : first + 7])
        np.testing.assert_array_equal(few.reshape(len(few), -1), ours[first : first + 7])
    if "shap" in known:
        shap = predict(server, file.stem, rows[: len(known["shap"])], "treeshap_output")
        np.testing.assert_allclose(shap, known["shap"], rtol=1e-4, atol=1e-5)


# The fields of a checkpoint of Treelite 4, in order, for one tree: 1 if x[0] < 0.5, and else 2.
# A list is an array, and the letter is the type in the struct module.
STUMP = {
    "release": ("3i", (4, 3, 0)),
    "types": ("2B", (2, 2)),
    "num_tree": ("Q", (1,)),
    "num_feature": ("i", (FEATURES,)),
    "task_and_averaging": ("2B", (1, 0)),
    "num_target": ("i", (1,)),
    "num_class": ("i", [1]),
    "leaf_vector_shape": ("i", [1, 1]),
    "target_id": ("i", [0]),
    "class_id": ("i", [0]),
    "postprocessor": ("B", list(b"identity")),
    "alpha_and_ratio": ("2f", (1, 1)),
    "base_scores": ("d", [0]),
    "attributes": ("B", list(b"{}")),
    "model_extensions": ("i", (0,)),
    "num_nodes": ("i", (3,)),
    "has_categorical_split": ("B", (0,)),
    "node_type": ("b", [1, 0, 0]),
    "cleft": ("i", [1, -1, -1]),
    "cright": ("i", [2, -1, -1]),
    "split_index": ("i", [0, -1, -1]),
    "default_left": ("B", [0, 0, 0]),
    "leaf_value": ("f", [0, 1, 2]),
    "threshold": ("f", [0.5, 0, 0]),
    "cmp": ("b", [2, 0, 0]),
    "category_list_right_child": ("B", [0, 0, 0]),
    "leaf_vector": ("f", []),
    "leaf_vector_begin": ("Q", [0, 0, 0]),
    "leaf_vector_end": ("Q", [0, 0, 0]),
    "category_list": ("I", []),
    "category_list_begin": ("Q", [0, 0, 0]),
    "category_list_end": ("Q", [0, 0, 0]),
    "statistics": ("6Q", (0,) * 6),
    "tree_extensions": ("2i", (0, 0)),
}


def stump(**changes):
    assert set(changes) <= set(STUMP)
    fields = ((code, changes.get(name, values)) for name, (code, values) in STUMP.items())
    return b"".join(
        struct.pack(f"<Q{len(values)}{code}", len(values), *values)
        if isinstance(values, list)
        else struct.pack(f"<{code}", *values)
        for code, values in fields
    )
