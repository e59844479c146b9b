"""Morpheus's three workers: for text, for forests and for autoencoders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whelk.pipeline import tables
from whelk.pipeline.autoencoder import AutoEncoder
from whelk.pipeline.config import Config
from whelk.pipeline.conversion import convert
from whelk.pipeline.errors import InputError, PipelineError
from whelk.pipeline.messages import (
    MultiInferenceMessage,
    MultiResponseProbsMessage,
    ResponseMemory,
    ResponseMemoryProbs,
)
from whelk.pipeline.queues import ProducerConsumerQueue
from whelk.pipeline.remote import Port
from whelk.pipeline.tables import Array, Table
from whelk.pipeline.worker import Finish, TritonInferenceWorker


def _labelled(probs: Array, labels: Sequence[str]) -> dict[str, Array]:
    if len(set(labels)) != len(labels) or len(labels) != probs.shape[1]:
        raise PipelineError(f"class_labels: expected {probs.shape[1]} names, got {list(labels)}")
    return dict(zip(labels, probs.T))


def _typed(table: Table, name: str) -> Array:
    """A column in the type that its values share. A column of lists becomes a matrix."""
    values = tables.column(table, name)
    if values.dtype != object or not values.size or isinstance(values[0], (str, bytes)):
        return values
    try:
        return np.array([np.nan if value is None else value for value in values])
    except ValueError:
        raise InputError(f"column {name!r}: its rows differ in length") from None


class _Classifier(TritonInferenceWorker):
    """Its result is the output that is mapped to `probs`, or the model's only one."""

    def calc_output_dims(self, x: MultiInferenceMessage) -> tuple[int, ...]:
        any_size = self._c.feature_length or self._model.inputs[0].shape[-1]
        dims = self._outputs["probs"].shape[1:] or (1,)
        return (x.count, *(max(any_size, 0) if size == -1 else size for size in dims))

    def message_of(self, table: Table) -> MultiInferenceMessage:
        """Each input is the column of its name. Failing that, one input takes several columns."""
        first, *others = ports = self._model.inputs
        chosen = self._c.fil.feature_columns if self._c.fil else None
        tables.row_count(table)
        if others or (chosen is None and self._mapped(first) in table):
            required = (port for port in ports if port.name not in self._model.optional)
            tables.require(table, map(self._mapped, required))
            names = [name for name in map(self._mapped, ports) if name in table]
            return MultiInferenceMessage.of(table, **{name: _typed(table, name) for name in names})
        names = list(table if chosen is None else chosen)
        tables.require(table, names)
        if not names or first.shape[1:] not in ((len(names),), (-1,), ()):
            raise InputError(
                f"model {self._model_name!r} takes rows of the shape {list(first.shape[1:])}, but "
                f"there are {len(names)} columns: {names}. feature_columns chooses among them"
            )
        # One by one, since NumPy's common type for several columns can change their values.
        matrix = np.empty((tables.row_count(table), len(names)), first.dtype)
        for index, name in enumerate(names if len(matrix) else ()):
            values, force = _typed(table, name), self._force_convert_inputs
            if values.ndim != 1:
                raise InputError(f"column {name!r}: expected one value a row, got lists")
            matrix[:, index] = convert(values, first.dtype, force, f"column {name!r}")
        return MultiInferenceMessage.of(table, **{self._mapped(first): matrix})

    def columns_of(self, response: MultiResponseProbsMessage) -> dict[str, Array]:
        probs = response.probs
        if probs.ndim != 2:
            raise self._misfit(f"gives a row of the shape {list(probs.shape[1:])}, not columns")
        usual = ["score"] if probs.shape[1] == 1 else [f"score_{i}" for i in range(probs.shape[1])]
        return _labelled(probs, self._c.class_labels or usual)

    def merge(self, results: dict[str, Array], starts: Array) -> dict[str, Array]:
        return {"probs": np.maximum.reduceat(results["probs"], starts)}

    def _choose_outputs(self, offered: dict[str, Port]) -> dict[str, Port]:
        if "probs" not in offered and len(offered) != 1:
            names = [port.name for port in offered.values()]
            raise self._misfit(f"has the outputs {names}: map one to 'probs' in inout_mapping")
        port = offered.get("probs") or next(iter(offered.values()))
        if port.datatype == "BYTES":
            raise self._misfit(f"gives text in {port.name!r}, where scores are needed")
        return {"probs": port}

    def _begin(self, batch: MultiInferenceMessage) -> tuple[dict[str, Any], Finish]:
        return batch.inputs, self._finish

    def _finish(self, outputs: dict[str, Array]) -> ResponseMemory:
        probs = outputs["probs"].astype(np.float64)
        if self.needs_logits():
            with np.errstate(over="ignore"):
                probs = 1 / (1 + np.exp(-probs))
        return ResponseMemoryProbs(len(probs), probs)


class TritonInferenceNLP(_Classifier):
    """For a model that gives logits. `probs` is the sigmoid of each."""

    @classmethod
    def default_inout_mapping(cls) -> dict[str, str]:
        return {"attention_mask": "input_mask", "output": "probs"}

    @classmethod
    def needs_logits(cls) -> bool:
        return True


class TritonInferenceFIL(_Classifier):
    """For a forest, or any model whose output is the score itself."""

    @classmethod
    def default_inout_mapping(cls) -> dict[str, str]:
        return {"output__0": "probs"}


class TritonInferenceAE(TritonInferenceWorker):
    """Scores table rows by how badly the autoencoder at `c.ae.autoencoder_path` restores them.

    Its results are `probs`, each row's loss and z-score; `feature_losses`, in the order of
    `autoencoder.feature_names`; and `top_feature`, the name of the greatest of those.
    A message without the tensor `input` gets it from its table.
    """

    def __init__(
        self,
        inf_queue: ProducerConsumerQueue[Any] | None,
        c: Config,
        model_name: str,
        server_url: str,
        force_convert_inputs: bool = False,
        use_shared_memory: bool = False,
        inout_mapping: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(
            inf_queue,
            c,
            model_name,
            server_url,
            force_convert_inputs,
            use_shared_memory,
            inout_mapping,
        )
        if not c.ae or not c.ae.autoencoder_path:
            raise PipelineError("set Config.ae to ConfigAutoEncoder(autoencoder_path=...)")
        self.autoencoder = AutoEncoder.load(c.ae.autoencoder_path)
        self._feature_names = np.array(self.autoencoder.feature_names, object)

    @classmethod
    def supports_cpp_node(cls) -> bool:
        return False

    def calc_output_dims(self, x: MultiInferenceMessage) -> tuple[int, ...]:
        return (x.count, 2)

    def message_of(self, table: Table) -> MultiInferenceMessage:
        message = MultiInferenceMessage.of(table)
        tables.require(table, self.autoencoder.columns)
        return message

    def columns_of(self, response: MultiResponseProbsMessage) -> dict[str, Array]:
        scores = _labelled(response.probs, self._c.class_labels or ["reconstruct_loss", "zscore"])
        top = response.get_output("top_feature")[:, 0] if response.count else np.empty(0, object)
        return {**scores, "top_feature": top}

    def merge(self, results: dict[str, Array], starts: Array) -> dict[str, Array]:
        """Takes the row with the greatest loss whole, so that its parts still agree."""
        losses = results["probs"][:, 0]
        ends = np.append(starts[1:], len(losses))
        runs = np.repeat(np.arange(len(starts)), ends - starts)
        worst = np.lexsort((losses, runs))[ends - 1]
        return {name: values[worst] for name, values in results.items()}

    def _choose_outputs(self, offered: dict[str, Port]) -> dict[str, Port]:
        path = self._c.ae.autoencoder_path if self._c.ae else ""
        ports = {**offered, **{self._mapped(port): port for port in self._model.inputs}}
        widths = self.autoencoder.output_widths
        for name, width in {"input": self.autoencoder.input_width, **widths}.items():
            if name not in ports:
                raise self._misfit(f"has no tensor {name!r}, which {path} needs, in {list(ports)}")
            if ports[name].shape[1:] not in ((width,), (-1,)):
                shape = list(ports[name].shape[1:])
                raise self._misfit(f"has the shape {shape} for {name!r}, but {path} has [{width}]")
        return {name: offered[name] for name in widths}

    def _begin(self, batch: MultiInferenceMessage) -> tuple[dict[str, Any], Finish]:
        targets = self.autoencoder.targets(batch.get_meta(), batch.mess_offset)
        if batch.count != batch.mess_count:
            targets = targets.take(batch.table_rows())
        tensors = batch.inputs
        if "input" not in tensors:
            tensors["input"] = self.autoencoder.input(targets)

        def finish(outputs: dict[str, Array]) -> ResponseMemory:
            losses = self.autoencoder.losses(targets, outputs)
            loss = losses.mean(axis=1)
            return ResponseMemoryProbs(
                len(loss),
                np.column_stack([loss, self.autoencoder.zscore(loss)]),
                feature_losses=losses,
                top_feature=self._feature_names[losses.argmax(axis=1), np.newaxis],
            )

        return tensors, finish
