"""Merlin's MovieLens ensemble with made-up weights, and the leanest like of it that Triton runs.

The weights are small integers over powers of two, so a score does not depend on its batch.
"""

from __future__ import annotations

import functools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from bench.models import MAX_BATCH, SAMPLES, Model, Sample
from examples.movielens import export, workflow
from examples.movielens.network import VECTOR, WIDTHS, Array, Layer, Network
from examples.quickstart.classifier import Graph, batch_of

ENSEMBLE = export.MODELS[-1]
SIZES = {"userId": 162_542, "movieId": 56_586}  # of MovieLens-25M, with the row for unknown ids
WEIGHT_UNIT = np.float32(1 / 8)
ID_SPREAD = 2  # ids are drawn from a range this many times their number
# The export's limit is one request. Triton's models can take several at once.
PEER_MAX_BATCH = 16 * MAX_BATCH

PEER_IDS = """\
input { name: "userId" data_type: TYPE_INT64 dims: 1 }
input { name: "movieId" data_type: TYPE_INT64 dims: 1 }
"""
PEER_VECTORS = f'{{ name: "vectors" data_type: TYPE_FP32 dims: {WIDTHS[0]} }}\n'
PEER_SCORES = 'output { name: "OUTPUT0" data_type: TYPE_FP32 dims: 1 }\n'
PEER_STEPS = """\
ensemble_scheduling {
  step { model_name: "lookup" model_version: -1
    input_map { key: "userId" value: "userId" } input_map { key: "movieId" value: "movieId" }
    output_map { key: "vectors" value: "vectors" } }
  step { model_name: "dense" model_version: -1
    input_map { key: "vectors" value: "vectors" } output_map { key: "OUTPUT0" value: "OUTPUT0" } }
}
"""


class Recommender(NamedTuple):
    folder: Path  # its export
    vocabularies: workflow.Workflow
    network: Network
    samples: list[Sample]

    def model(self, shape: tuple[int, ...] = (-1,)) -> Model:
        """The requests, and NumPy's answers in the shape that a side gives them."""
        samples = [
            Sample(inputs, {name: scores.reshape(shape) for name, scores in outputs.items()})
            for inputs, outputs in self.samples
        ]
        return Model(ENSEMBLE, self.folder, samples)

    def write_export(self, repository: Path, settings: str) -> None:
        """With `settings` in the HugeCTR model's config. The other files are links."""
        shutil.copytree(self.folder, repository, copy_function=_link_unless_config)
        with (repository / "movielens" / "config.pbtxt").open("a") as config:
            config.write(settings)

    def write_equivalent(self, repository: Path, of_lookup: str, of_dense: str) -> None:
        """A Python model with a row for every id up to the greatest, then the dense layers."""
        configs = {
            "lookup": f'backend: "python"\n{PEER_IDS}output {PEER_VECTORS}{of_lookup}',
            "dense": f'backend: "onnxruntime"\ninput {PEER_VECTORS}{PEER_SCORES}{of_dense}',
            ENSEMBLE: f'platform: "ensemble"\n{PEER_IDS}{PEER_SCORES}{PEER_STEPS}',
        }
        for name, text in configs.items():
            (repository / name / "1").mkdir(parents=True)
            config = f"max_batch_size: {PEER_MAX_BATCH}\n{text}"
            (repository / name / "config.pbtxt").write_text(config)
        lookup = repository / "lookup" / "1"
        shutil.copy(Path(__file__).with_name("lookup_model.py"), lookup / "model.py")
        firsts = workflow.first_keys(self.vocabularies)
        for (name, vocabulary), first in zip(self.vocabularies.items(), firsts):
            keys = np.full(vocabulary.values.max() + 2, first)  # both ends are unknown ids
            keys[vocabulary.values] += np.arange(1, vocabulary.size)
            np.save(lookup / name, self.network.table[keys].astype(np.float32))
        onnx.save(_dense_graph(self.network), repository / "dense" / "1" / "model.onnx")


def _link_unless_config(source: str, target: str) -> None:
    if source.endswith(".pbtxt"):
        shutil.copy(source, target)
    else:
        Path(target).symlink_to(source)


def _dense_graph(network: Network) -> onnx.ModelProto:
    graph, x = Graph(), "vectors"
    for layer in network.layers:
        x = graph.add("Gemm", x, *map(graph.constant, layer))
        is_last = layer is network.layers[-1]
        x = graph.add("Sigmoid", x, output="OUTPUT0") if is_last else graph.add("Relu", x)
    return graph.model([batch_of("vectors", [WIDTHS[0]])], [batch_of("OUTPUT0", [1])])


def _network(key_count: int, random: np.random.Generator) -> Network:
    def weights(*shape: int) -> Array:
        return random.integers(-1, 2, shape).astype(np.float32) * WEIGHT_UNIT

    layers = [
        Layer(weights(rows, width), weights(width)) for rows, width in zip(WIDTHS, WIDTHS[1:])
    ]
    return Network(random.integers(-2, 3, (key_count, VECTOR), np.int8), layers)


@functools.cache
def load(scale: float, scratch: Path) -> Recommender:
    """Writes the export, with `scale` times the users and films of MovieLens-25M, in `scratch`."""
    random = np.random.default_rng(0)
    vocabularies, columns = {}, {}
    for name, size in SIZES.items():
        count = round(scale * size) - 1
        values = 1 + random.permutation(ID_SPREAD * count)[:count]
        vocabularies[name] = workflow.Vocabulary(values, np.arange(count, 0, -1))
        columns[name] = random.choice(values, SAMPLES * MAX_BATCH)
        unknown = random.choice(len(columns[name]), 2, replace=False)
        columns[name][unknown] = -1, ID_SPREAD * count + 1
    network = _network(sum(vocabulary.size for vocabulary in vocabularies.values()), random)
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "models"
    export.write(folder, vocabularies, network)

    scores = network.scores(workflow.keys(vocabularies, columns))
    samples = [
        Sample({name: ids[rows, None] for name, ids in columns.items()}, {"OUTPUT0": scores[rows]})
        for rows in np.arange(len(scores)).reshape(SAMPLES, MAX_BATCH)
    ]
    return Recommender(folder, vocabularies, network, samples)
