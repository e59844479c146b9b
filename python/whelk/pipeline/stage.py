"""Cuts messages into mini-batches, keeps several in flight, and merges their results in order."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Callable, NamedTuple, TypeVar

import numpy as np

from whelk.pipeline import tables
from whelk.pipeline.config import Config, ConfigAutoEncoder, ConfigFIL, PipelineModes
from whelk.pipeline.errors import InputError, PipelineError
from whelk.pipeline.messages import (
    MultiInferenceMessage,
    MultiResponseProbsMessage,
    ResponseMemory,
    ResponseMemoryProbs,
)
from whelk.pipeline.queues import Closed, ProducerConsumerQueue
from whelk.pipeline.readahead import ReadAhead
from whelk.pipeline.tables import Array, Table
from whelk.pipeline.worker import TritonInferenceWorker
from whelk.pipeline.workers import TritonInferenceAE, TritonInferenceFIL, TritonInferenceNLP

T = TypeVar("T")

_WORKERS: dict[PipelineModes, type[TritonInferenceWorker]] = {
    PipelineModes.NLP: TritonInferenceNLP,
    PipelineModes.FIL: TritonInferenceFIL,
    PipelineModes.AE: TritonInferenceAE,
}


class _Part(NamedTuple):
    """A mini-batch under way. An empty message has one part, with no result."""

    message: MultiInferenceMessage
    table_rows: Array
    result: Future[ResponseMemory] | None
    is_last: bool


class TritonInferenceStage:
    """Runs the worker that `c.mode` names, whose arguments these are, in a `with` block or from
    start() to stop(). It can be used again after an error, and by several threads."""

    def __init__(
        self,
        c: Config,
        model_name: str,
        server_url: str,
        force_convert_inputs: bool = False,
        use_shared_memory: bool = False,
        inout_mapping: Mapping[str, str] | None = None,
    ) -> None:
        if c.mode not in _WORKERS:
            raise PipelineError(f"Config.mode: expected AE, FIL or NLP, got {c.mode!r}")
        c.check()
        options = (force_convert_inputs, use_shared_memory, inout_mapping)
        self.workers = [
            _WORKERS[c.mode](ProducerConsumerQueue(), c, model_name, server_url, *options)
            for _ in range(c.num_threads)
        ]
        self._most_waiting = c.num_threads * c.max_in_flight

    def supports_cpp_node(self) -> bool:
        return self.workers[0].supports_cpp_node()

    def start(self) -> TritonInferenceStage:
        with contextlib.ExitStack() as undo:
            undo.callback(self.stop)
            for worker in self.workers:
                worker.init()
            undo.pop_all()
        return self

    def stop(self) -> None:
        """Cuts off what nobody has collected, and frees the shared memory."""
        with contextlib.ExitStack() as stops:
            for worker in self.workers:
                stops.callback(worker.stop, wait=False)

    def __enter__(self) -> TritonInferenceStage:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def process(self, message: MultiInferenceMessage) -> MultiResponseProbsMessage:
        (response,) = self.run([message])
        return response

    def run(
        self, messages: Iterable[MultiInferenceMessage]
    ) -> Generator[MultiResponseProbsMessage, None, None]:
        """Yields a response for each message, in order. An error is raised in its message's turn.

        Another thread reads `messages`, a few mini-batches ahead at most, so a response does not
        wait for a slow source's next message. If `messages` is a generator, what was read and not
        delivered comes first in the next stream of it.
        """
        return self._stream(messages, lambda message: message, lambda response: response)

    def score(self, table: Table) -> Table:
        """A DataFrame, or a dict of columns, with the scores as further columns."""
        (scored,) = self.score_all([table])
        return scored

    def score_all(self, source: Iterable[Table]) -> Generator[Table, None, None]:
        """score() for a stream of tables, in the manner of run()."""
        return self._stream(source, self.workers[0].message_of, self._scored)

    def _scored(self, response: MultiResponseProbsMessage) -> Table:
        table, columns = response.meta.df, self.workers[0].columns_of(response)
        taken = [name for name in columns if name in table]
        if taken:
            raise InputError(f"the scores would replace the table's columns {taken}")
        return tables.with_columns(table, columns)

    def _stream(
        self,
        source: Iterable[Any],
        message_of: Callable[[Any], MultiInferenceMessage],
        result_of: Callable[[MultiResponseProbsMessage], T],
    ) -> Generator[T, None, None]:
        parts: ProducerConsumerQueue[_Part | BaseException]
        parts = ProducerConsumerQueue(self._most_waiting)
        items, abandoned = ReadAhead(source), threading.Event()
        arguments = (map(message_of, items), parts, abandoned)
        results: list[ResponseMemory] = []
        try:
            threading.Thread(None, self._feed, "whelk.pipeline", arguments, daemon=True).start()
            while True:
                try:
                    part = parts.get()
                except Closed:
                    return
                if isinstance(part, BaseException):
                    raise part
                if part.result:
                    results.append(part.result.result())
                if part.is_last:
                    result = result_of(self._merge(part.message, part.table_rows, results))
                    results = []
                    items.delivered()
                    yield result
        except BaseException as error:
            items.failed(error)
            raise
        finally:
            items.close()
            abandoned.set()
            parts.close()

    def _feed(
        self,
        messages: Iterable[MultiInferenceMessage],
        parts: ProducerConsumerQueue[_Part | BaseException],
        abandoned: threading.Event,
    ) -> None:
        workers = itertools.cycle(self.workers)
        try:
            size = self.workers[0].batch_size
            if not size:
                raise PipelineError("the stage has not started: use `with`, or call start()")
            for message in messages:
                rows = message.table_rows()
                if not message.count:
                    parts.put(_Part(message, rows, None, True))
                for start in range(0, message.count, size):
                    stop = min(start + size, message.count)
                    result = next(workers).submit(message.get_slice(start, stop, rows), abandoned)
                    parts.put(_Part(message, rows, result, stop == message.count))
        except BaseException as error:
            with contextlib.suppress(Closed):
                parts.put(error)
        finally:
            parts.close()

    def _merge(
        self, message: MultiInferenceMessage, rows: Array, results: list[ResponseMemory]
    ) -> MultiResponseProbsMessage:
        if not results:
            return self.workers[0].build_output_message(message)
        tensors = {
            name: np.concatenate([result.tensors[name] for result in results])
            for name in results[0].tensors
        }
        count = message.mess_count
        if message.count != count:
            tensors = self.workers[0].merge(tensors, np.flatnonzero(np.diff(rows, prepend=-1)))
        memory = ResponseMemoryProbs(count, **tensors)
        return MultiResponseProbsMessage(message.meta, message.mess_offset, count, memory, 0, count)


def score(
    table: Table,
    model_name: str,
    server_url: str,
    *,
    autoencoder: str | os.PathLike[str] | None = None,
    feature_columns: Sequence[str] | None = None,
    force_convert_inputs: bool = False,
    use_shared_memory: bool = False,
    inout_mapping: Mapping[str, str] | None = None,
    **settings: Any,
) -> Table:
    """Connects, and returns a DataFrame or a dict of columns with the scores as further columns.

    `autoencoder` is an exported autoencoder's folder. Without it the model is taken for a forest,
    whose input is `feature_columns`. `settings` are those of Config; sizes are the model's own.
    """
    if autoencoder and feature_columns is not None:
        raise PipelineError("feature_columns has no effect: an autoencoder names its own columns")
    usual: dict[str, Any] = {
        "mode": PipelineModes.AE if autoencoder else PipelineModes.FIL,
        "feature_length": None,
        "model_max_batch_size": None,
        "ae": ConfigAutoEncoder(autoencoder),
        "fil": ConfigFIL(None if feature_columns is None else list(feature_columns)),
    }
    c = Config(**{**usual, **settings})
    options = (force_convert_inputs, use_shared_memory, inout_mapping)
    with TritonInferenceStage(c, model_name, server_url, *options) as stage:
        return stage.score(table)
