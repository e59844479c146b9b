"""HugeCTR exports with random weights, and requests whose scores NumPy knows.

export = Export("dlrm", FAMILIES["dlrm"])
server = serve(export.model())
export.check(server, export.draw(8))
"""

import copy
import json
import zlib
from dataclasses import dataclass

import numpy as np
from tritonclient import grpc
from tritonclient.utils import np_to_triton_dtype

from . import hugectr_math, wire
from .models import Model, Tensor, config_text
from .waiting import PATIENCE_S

TOLERANCE = 1e-5
CONTAINER = "/model/models"  # where the machine that wrote an export had its repository
NETWORK_FILE = "1/network.json"
DENSE_FILE = "1/_dense_100.model"
MOMENTS_FILE = f"{DENSE_FILE}.ntp.json"


def sparse_file(table):
    return f"1/{table}_sparse_100.model"


@dataclass
class Table:
    layer: dict
    slots: int
    keys: list
    vectors: np.ndarray
    default: float = 0

    def pool(self, samples):
        averages = self.layer["sparse_embedding_hparam"]["combiner"] in ("mean", 1)
        slots = [slot for sample in samples for slot in sample]
        pooled = hugectr_math.pool(self.keys, self.vectors, averages, self.default, slots)
        return pooled.reshape(len(samples), self.slots, -1)

    def folder(self):
        files = {"key": np.array(self.keys, "<i8").tobytes(), "emb_vector": self.vectors.tobytes()}
        return files | ({"slot_id": self._slot_ids().tobytes()} if self._is_localized() else {})

    def records(self, key_type):
        columns = [np.array(self.keys, key_type), self._slot_ids(), self.vectors]
        if not self._is_localized():
            del columns[1]
        return np.hstack(
            [part.reshape(len(self.keys), -1).view("u1") for part in columns]
        ).tobytes()

    def _is_localized(self):
        return self.layer["type"].startswith("Localized")

    def _slot_ids(self):
        return (np.arange(len(self.keys)) % self.slots).astype("<u8")


@dataclass
class Samples:
    dense: np.ndarray
    keys: list  # keys[sample][table][slot] is a list


class Export:
    """A test may change any field before it calls model().

    keys     Those of each table; by default a few hundred small ones, out of order.
    records  Each sparse file is v3.0's one file of records, and not a folder.
    """

    def __init__(self, name, layers, *, keys=None, long_keys=True, records=False):
        self.name = name
        self.network = {"layers": copy.deepcopy(layers)}
        self.key_type = np.int64 if long_keys else np.uint32
        self.records = records
        self.max_batch_size = 64
        self._rng = np.random.default_rng(zlib.crc32(name.encode()))
        self.weights = hugectr_math.Weights(self._rng)
        data, *rest = self.network["layers"]
        self._dense = data["dense"]
        self._layers = [layer for layer in rest if "sparse_embedding_hparam" not in layer]
        slots = {entry["top"]: entry["slot_num"] for entry in data["sparse"]}
        self.tables = []
        for layer in rest[: len(rest) - len(self._layers)]:
            own = keys or (self._rng.permutation(300) + 5).tolist()
            shape = len(own), layer["sparse_embedding_hparam"]["embedding_vec_size"]
            vectors = self._rng.normal(0, 0.1, shape).astype("<f4")
            self.tables.append(Table(layer, slots[layer["bottom"]], own, vectors))
        self.scores(self.draw(1))  # draws the weights

    # Its files

    def paths(self, root=CONTAINER):
        """Its entry in a ps.json."""
        folder = f"{root}/{self.name}"
        return {
            "model": self.name,
            "sparse_files": [f"{folder}/{sparse_file(i)}" for i in range(len(self.tables))],
            "dense_file": f"{folder}/{DENSE_FILE}",
            "network_file": f"{folder}/{NETWORK_FILE}",
        }

    def model(self, parameters=None, config=""):
        """Unless `parameters` are given, its own name its files, and it needs no ps.json."""
        if parameters is None:
            paths = self.paths()
            parameters = {
                "config": paths["network_file"],
                "dense_file": paths["dense_file"],
                "sparse_files": ",".join(paths["sparse_files"]),
            }
        lines = [
            f'parameters {{ key: "{key}" value {{ string_value: {json.dumps(str(value))} }} }}'
            for key, value in parameters.items()
        ]
        text = config_text(
            "hugectr", self.max_batch_size, self.inputs(), [OUTPUT], "\n".join([*lines, config])
        )
        return Model(self.name, text, self.files())

    def inputs(self):
        types = {"DES": np.float32, "CATCOLUMN": self.key_type, "ROWINDEX": np.int32}
        return [Tensor(name, np_to_triton_dtype(dtype), (-1,)) for name, dtype in types.items()]

    def files(self):
        files = {
            NETWORK_FILE: json.dumps(self.network),
            DENSE_FILE: b"".join(array.tobytes() for array in self.weights.arrays),
        }
        if self.weights.moments:
            layers = [
                {"type": "BatchNorm", "mean": mean.tolist(), "var": variance.tolist()}
                for mean, variance in self.weights.moments
            ]
            files[MOMENTS_FILE] = json.dumps({"layers": layers})
        for i, table in enumerate(self.tables):
            if self.records:
                files[sparse_file(i)] = table.records(self.key_type)
            else:
                files |= {f"{sparse_file(i)}/{name}": data for name, data in table.folder().items()}
        return files

    # Its requests

    def draw(self, count, counts=(0, 1, 1, 2, 3), strangers=(0, 4, 305, 2**31 + 7)):
        """Each slot has one of `counts` keys, and about one key in eight is of `strangers`."""
        rng = self._rng

        def key(table):
            among = strangers if strangers and rng.random() < 1 / 8 else table.keys
            return among[rng.integers(len(among))]

        def slots(table):
            return [[key(table) for _ in range(size)] for size in rng.choice(counts, table.slots)]

        dense = rng.uniform(-0.5, 0.5, (count, self._dense["dense_dim"])).astype(np.float32)
        return Samples(dense, [[slots(table) for table in self.tables] for _ in range(count)])

    def arrays(self, samples):
        keys = [
            key for sample in samples.keys for slots in sample for slot in slots for key in slot
        ]
        offsets = [
            np.cumsum([0, *(len(slot) for sample in samples.keys for slot in sample[i])])
            for i in range(len(self.tables))
        ]
        return {
            "DES": samples.dense.reshape(1, -1),
            "CATCOLUMN": np.array([keys], self.key_type),
            "ROWINDEX": np.concatenate(offsets).astype(np.int32)[None],
        }

    def scores(self, samples):
        tensors = {
            table.layer["top"]: table.pool([sample[i] for sample in samples.keys])
            for i, table in enumerate(self.tables)
        }
        tensors[self._dense["top"]] = samples.dense.astype(np.float64)
        return hugectr_math.forward(self._layers, self.weights, tensors)

    def check(self, server, samples, model=None):
        found = infer(server, model or self.name, self.arrays(samples))
        assert_scores(found, self.scores(samples))


OUTPUT = Tensor("OUTPUT0", "FP32", (-1,))


def ps_json(path, *entries, **more):
    """Writes the file, and returns the flag that names it."""
    path.write_text(json.dumps({"models": list(entries), **more}))
    return f"--backend-config=hugectr,ps={path}"


def body(arrays):
    """A request in JSON."""
    tensors = [
        wire.tensor(
            name, np_to_triton_dtype(array.dtype), list(array.shape), array.ravel().tolist()
        )
        for name, array in arrays.items()
    ]
    return {"inputs": tensors}


def scores_of(reply):
    assert reply.status == 200, reply
    return np.array(reply.json()["outputs"][0]["data"])


def infer(server, model, arrays):
    inputs = [
        grpc.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in arrays.items()
    ]
    return server.grpc.infer(model, inputs, client_timeout=PATIENCE_S).as_numpy(OUTPUT.name)


def assert_scores(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=TOLERANCE)
