"""What every worker does: it checks its model, and keeps a bounded number of requests in flight."""

from __future__ import annotations

import abc
import contextlib
import logging
import threading
import warnings
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable

import numpy as np

from whelk.pipeline import cuda
from whelk.pipeline.config import Config
from whelk.pipeline.conversion import convert
from whelk.pipeline.cuda import DeviceArray
from whelk.pipeline.errors import InferenceError, InputError, PipelineError
from whelk.pipeline.messages import (
    MultiInferenceMessage,
    MultiResponseProbsMessage,
    ResponseMemory,
    ResponseMemoryProbs,
)
from whelk.pipeline.queues import ProducerConsumerQueue
from whelk.pipeline.regions import finally_call
from whelk.pipeline.remote import Description, Port, RemoteModel, Request
from whelk.pipeline.tables import Array, Table

Callback = Callable[[ResponseMemory], object]
Finish = Callable[["dict[str, Array]"], ResponseMemory]

_log = logging.getLogger("whelk.pipeline")
_ROWS_WITHOUT_LIMIT = 1024
_NOT_RUNNING = "the worker has stopped, or has not started: call init()"


class _Outcome(Future):  # type: ignore[type-arg]
    """A Future that takes its error off a list once somebody has looked at it."""

    def __init__(self, unseen: list[BaseException]) -> None:
        super().__init__()
        self._unseen = unseen
        self.set_running_or_notify_cancel()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        if error:
            with contextlib.suppress(ValueError):
                self._unseen.remove(error)
        return error

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()


class TritonInferenceWorker(abc.ABC):
    """Sends mini-batches to one model of whelk or Triton, over gRPC.

    inf_queue             Kept, as in Morpheus, and not used.
    c                     The settings.
    server_url            HOST:PORT.
    force_convert_inputs  Also make the conversions that can change a value.
    use_shared_memory     For a server on this machine: CUDA IPC for GPU arrays, else /dev/shm.
    inout_mapping         From the model's names to the pipeline's, beside the defaults.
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
        c.check()
        self._inf_queue, self._c = inf_queue, c
        self._model_name, self._server_url = model_name, server_url
        self._force_convert_inputs = force_convert_inputs
        self._use_shared_memory = use_shared_memory
        self._inout_mapping = {**self.default_inout_mapping(), **(inout_mapping or {})}
        self._own_names = list(inout_mapping or {})
        self._description: Description | None = None
        self._outputs: dict[str, Port] = {}  # those asked for, by the pipeline's names
        self.batch_size = 0  # the tensor rows of a stage's mini-batch, once init() has run
        self._row_limit = 0  # the model's own, if it has one
        self._slots = threading.Semaphore(c.max_in_flight)
        self._lock = threading.Lock()  # nothing is submitted once _running is None
        self._running: tuple[RemoteModel, ThreadPoolExecutor] | None = None
        self._this_thread = threading.local()
        self._unseen: list[BaseException] = []

    @classmethod
    def default_inout_mapping(cls) -> dict[str, str]:
        return {}

    @classmethod
    def needs_logits(cls) -> bool:
        return False

    @classmethod
    def supports_cpp_node(cls) -> bool:
        """Morpheus's answer. Here every worker runs in Python."""
        return True

    def init(self) -> None:
        """Connects, and checks the model against the settings."""
        if self._running:
            return
        model = RemoteModel(self._model_name, self._server_url, self._c, self._use_shared_memory)
        try:
            self._description = model.describe()
            self._check_model()
            self._row_limit = self._find_row_limit()
            self.batch_size = self._choose_batch_size()
            self._outputs = self._choose_outputs(
                {self._mapped(port): port for port in self._model.outputs}
            )
        except BaseException:
            model.close()
            raise
        # Without this, the server would keep the regions of a worker that was never stopped.
        self._close = finally_call(self, model.close)
        self._running = model, ThreadPoolExecutor(self._c.max_in_flight, "whelk.pipeline")

    def process(self, batch: MultiInferenceMessage, cb: Callback) -> Future[ResponseMemory]:
        """Sends a mini-batch, after waiting until fewer than `c.max_in_flight` are under way.

        `cb` gets a row of results for each tensor row, once, on another thread. If the request or
        `cb` fails, the Future has the exception. Unless it is read there, the next process() or
        stop() raises it.
        """
        self._raise_unseen()
        return self._submit(batch, cb, threading.Event(), self._unseen)

    def submit(
        self, batch: MultiInferenceMessage, abandoned: threading.Event
    ) -> Future[ResponseMemory]:
        """process() for a caller that reads each Future, or sets `abandoned` to end the retries."""
        return self._submit(batch, None, abandoned, [])

    def stop(self, wait: bool = True) -> None:
        """Lets the requests finish, or cuts them off, and frees this worker's shared memory."""
        if getattr(self._this_thread, "is_ours", False):
            raise PipelineError("stop() waits for the callbacks, so a callback cannot call it")
        with self._lock:
            running, self._running = self._running, None
        if running:
            (model, threads), close = running, self._close
            try:
                if wait:
                    threads.shutdown()
            finally:
                model.interrupt()
                threads.shutdown()
                close()
        self._raise_unseen()

    @abc.abstractmethod
    def calc_output_dims(self, x: MultiInferenceMessage) -> tuple[int, ...]:
        """The shape of the `probs` that this message's tensor rows give."""

    def build_output_message(self, x: MultiInferenceMessage) -> MultiResponseProbsMessage:
        """A response to `x` that holds zeros."""
        rows = x.mess_count
        memory = ResponseMemoryProbs(rows, np.zeros((rows, *self.calc_output_dims(x)[1:])))
        return MultiResponseProbsMessage(x.meta, x.mess_offset, rows, memory, 0, rows)

    @abc.abstractmethod
    def message_of(self, table: Table) -> MultiInferenceMessage:
        """The message that scores each row of a table."""

    @abc.abstractmethod
    def columns_of(self, response: MultiResponseProbsMessage) -> dict[str, Array]:
        """The columns that a scored table gains."""

    @abc.abstractmethod
    def merge(self, results: dict[str, Array], starts: Array) -> dict[str, Array]:
        """Makes one row of each run of tensor rows. The runs begin at `starts`."""

    @abc.abstractmethod
    def _choose_outputs(self, offered: dict[str, Port]) -> dict[str, Port]:
        """Both are by the pipeline's names."""

    @abc.abstractmethod
    def _begin(self, batch: MultiInferenceMessage) -> tuple[dict[str, Any], Finish]:
        """The batch's tensors, and what makes its results of the model's outputs."""

    @property
    def _model(self) -> Description:
        if not self._description:
            raise PipelineError("the worker does not know its model yet: call init()")
        return self._description

    def _mapped(self, port: Port) -> str:
        return self._inout_mapping.get(port.name, port.name)

    def _misfit(self, problem: str) -> PipelineError:
        return PipelineError(f"model {self._model_name!r} {problem}")

    def _check_model(self) -> None:
        names = [port.name for port in self._model.inputs + self._model.outputs]
        for name in self._own_names:
            if name not in names:
                raise self._misfit(f"has no tensor {name!r}, a key of inout_mapping, only {names}")
        if not self._model.inputs:
            raise self._misfit("has no input")
        first, length = self._model.inputs[0], self._c.feature_length
        width = first.shape[-1] if len(first.shape) > 1 else 1
        if length is not None and width not in (-1, length):
            raise self._misfit(
                f"takes {width} values a row in {first.name!r}, but feature_length is {length}"
            )

    def _find_row_limit(self) -> int:
        limit = self._model.max_batch_size
        for port in () if limit else self._model.inputs:
            if port.shape[:1] == (1,):
                limit = 1
            elif port.shape[:1] != (-1,):
                raise self._misfit(
                    f"has no dimension for rows: its max_batch_size is 0, and the shape of "
                    f"{port.name!r} is {list(port.shape)}"
                )
        return limit

    def _choose_batch_size(self) -> int:
        limit, wanted = self._row_limit, self._c.model_max_batch_size
        if wanted and limit and wanted != limit:
            sizes = f"takes at most {limit} rows at once, and model_max_batch_size is {wanted}"
            if wanted > limit:
                raise self._misfit(sizes)
            warnings.warn(f"{self._misfit(sizes)}. More would be faster", stacklevel=3)
        return wanted or limit or _ROWS_WITHOUT_LIMIT

    def _fit(self, port: Port, given: Any) -> Array | DeviceArray:
        what = f"input {port.name!r} of model {self._model_name!r}"
        tensor = DeviceArray.of(given) if cuda.is_on_gpu(given) else np.asarray(given)
        if len(tensor.shape) == 1 and len(port.shape) == 2:
            tensor = cuda.on_host(tensor)[:, np.newaxis]
        elif len(port.shape) == 1 and tensor.shape[1:] == (1,):
            tensor = cuda.on_host(tensor)[:, 0]
        expected, got = list(port.shape[1:]), list(tensor.shape[1:])
        if len(expected) != len(got) or any(a not in (-1, b) for a, b in zip(expected, got)):
            raise InputError(f"{what}: expected rows of the shape {expected}, got {got}")
        if tensor.dtype == port.dtype:
            return tensor
        return convert(cuda.on_host(tensor), port.dtype, self._force_convert_inputs, what)

    def _inputs(self, tensors: Mapping[str, Any]) -> dict[Port, Array | DeviceArray]:
        inputs = {}
        for port in self._model.inputs:
            name = self._mapped(port)
            if name in tensors:
                inputs[port] = self._fit(port, tensors[name])
            elif port.name not in self._model.optional or self._model.inputs == [port]:
                raise InputError(
                    f"the message has no tensor {name!r} for input {port.name!r} of model "
                    f"{self._model_name!r}, only {list(tensors)}. inout_mapping pairs other names"
                )
        return inputs

    def _submit(
        self,
        batch: MultiInferenceMessage,
        cb: Callback | None,
        abandoned: threading.Event,
        unseen: list[BaseException],
    ) -> Future[ResponseMemory]:
        if not self._running:
            raise PipelineError(_NOT_RUNNING)
        if not 0 < batch.count <= (self._row_limit or batch.count):
            rows = f"1 to {self._row_limit} rows" if self._row_limit else "at least 1 row"
            raise InputError(
                f"a mini-batch has {rows}, and this one has {batch.count}. "
                "TritonInferenceStage takes messages of any size"
            )
        tensors, finish = self._begin(batch)
        inputs = self._inputs(tensors)
        used = (tensors[self._mapped(port)] for port in inputs)
        gpu = next((DeviceArray.of(each).gpu for each in used if cuda.is_on_gpu(each)), None)
        outcome = _Outcome(unseen)
        # A callback that waited for a slot might wait for its own.
        has_slot = not getattr(self._this_thread, "is_ours", False) and self._slots.acquire()

        def run(model: RemoteModel, request: Request) -> None:
            self._this_thread.is_ours = True
            try:
                memory = finish(self._by_row(model.infer(request, abandoned), batch.count))
                if cb:
                    cb(memory)
            except BaseException as error:
                if cb:
                    _log.error("a mini-batch of %d rows failed: %s", batch.count, error)
                unseen.append(error)
                outcome.set_exception(error)
            else:
                outcome.set_result(memory)
            finally:
                if has_slot:
                    self._slots.release()

        try:
            with self._lock:
                if not self._running:
                    raise PipelineError(_NOT_RUNNING)
                model, threads = self._running
                threads.submit(run, model, model.prepare(inputs, [*self._outputs.values()], gpu))
        except BaseException:
            if has_slot:
                self._slots.release()
            raise
        return outcome

    def _by_row(self, given: dict[str, Array], count: int) -> dict[str, Array]:
        outputs = {}
        for name, port in self._outputs.items():
            values = given[port.name]
            if values.shape[:1] != (count,):
                shape = f"the shape {list(values.shape)} for {count} rows"
                raise InferenceError(f"model {self._model_name!r} gave {port.name!r} {shape}")
            outputs[name] = values[:, np.newaxis] if values.ndim == 1 else values
        return outputs

    def _raise_unseen(self) -> None:
        errors = self._unseen[:]
        if errors:
            self._unseen.clear()
            raise errors[0]
