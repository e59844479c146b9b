"""Writes a workflow and a network as the repository that `export_hugectr_ensemble` makes."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from examples.movielens import workflow as workflows
from examples.movielens.network import SLOTS, VECTOR, WIDTHS, Array, Network

CONFIGS = Path(__file__).resolve().parent / "models"
MODELS = ("movielens_nvt", "movielens", "movielens_ens")  # in the order of their loads
# Merlin's container has the repository at /model/models, and its exports say so.
CONTAINER_FOLDER = "/model/models/movielens/1"
NETWORK, DENSE, SPARSE = "movielens.json", "_dense_1900.model", "0_sparse_1900.model"
CHUNK_ROWS = 1 << 18


def _description() -> dict[str, Any]:
    layers: list[dict[str, Any]] = []

    def add(kind: str, top: str, **settings: Any) -> None:
        bottom = layers[-1]["top"] if layers else "ids"
        layers.append({"type": kind, "bottom": bottom, "top": top, **settings})

    table = {"embedding_vec_size": VECTOR, "combiner": "sum"}
    add("LocalizedSlotSparseEmbeddingHash", "vectors", sparse_embedding_hparam=table)
    add("Reshape", "flat", leading_dim=WIDTHS[0])
    for number, width in enumerate(WIDTHS[1:-1], start=1):
        add("InnerProduct", f"fc{number}", fc_param={"num_output": width})
        add("ReLU", f"relu{number}")
    add("InnerProduct", "logit", fc_param={"num_output": WIDTHS[-1]})
    add("BinaryCrossEntropyLoss", "loss", bottom=["logit", "label"])
    ids = {"top": "ids", "type": "LocalizedSlot", "slot_num": SLOTS, "nnz_per_slot": [1] * SLOTS}
    data = {
        "type": "Data",
        "label": {"top": "label", "label_dim": 1},
        "dense": {"top": "dense", "dense_dim": 0},
        "sparse": [{**ids, "is_fixed_length": True}],
    }
    return {"layers": [data, *layers]}


def _write_table(folder: Path, table: Array, first_keys: Array) -> None:
    """HugeCTR dumps a hash table, so its keys are in no order. Nor are these."""
    folder.mkdir()
    keys = np.random.default_rng(0).permutation(len(table))
    keys.astype("<i8").tofile(folder / "key")
    np.searchsorted(first_keys[1:], keys, side="right").astype("<u8").tofile(folder / "slot_id")
    with (folder / "emb_vector").open("wb") as file:
        for start in range(0, len(keys), CHUNK_ROWS):
            table[keys[start : start + CHUNK_ROWS]].astype("<f4").tofile(file)


def write_network(repository: Path, network: Network, first_keys: Array) -> None:
    """What HugeCTR's training leaves, and the ps.json that names it."""
    folder = repository / "movielens" / "1"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NETWORK).write_text(json.dumps(_description(), indent=2))
    dense = (part.astype("<f4").tobytes() for layer in network.layers for part in layer)
    (folder / DENSE).write_bytes(b"".join(dense))
    _write_table(folder / SPARSE, network.table, first_keys)
    entry = {
        "model": "movielens",
        "sparse_files": [f"{CONTAINER_FOLDER}/{SPARSE}"],
        "dense_file": f"{CONTAINER_FOLDER}/{DENSE}",
        "network_file": f"{CONTAINER_FOLDER}/{NETWORK}",
    }
    settings = {"supportlonglong": True, "models": [entry]}
    (repository / "ps.json").write_text(json.dumps(settings, indent=2))


def write(repository: Path, workflow: workflows.Workflow, network: Network) -> None:
    shutil.copytree(CONFIGS, repository)
    workflows.save(workflow, repository / "movielens_nvt" / "1" / "workflow")
    write_network(repository, network, workflows.first_keys(workflow))
    (repository / "movielens_ens" / "1").mkdir()
