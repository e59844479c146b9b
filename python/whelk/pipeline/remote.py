"""A model on a server: its description, and calls of it with bounded retries."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Callable, NamedTuple, TypeVar

import numpy as np
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

from whelk.pipeline import cuda
from whelk.pipeline.config import Config
from whelk.pipeline.cuda import DeviceArray
from whelk.pipeline.errors import InferenceError, PipelineError
from whelk.pipeline.regions import Region, RegionPool
from whelk.pipeline.tables import Array

T = TypeVar("T")

_log = logging.getLogger("whelk.pipeline")
_ALIGNMENT = 256
_LONGEST_DELAY_S = 4
# The same request would get the same answer.
_FINAL = ("INVALID_ARGUMENT", "UNIMPLEMENTED", "PERMISSION_DENIED", "UNAUTHENTICATED")
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
    # gRPC's own pause grows to two minutes, in which calls fail though the server is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


class Port(NamedTuple):
    """An input or output. Its shape begins with the batch's dimension, and -1 is any size."""

    name: str
    datatype: str
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(triton_to_np_dtype(self.datatype))
        return dtype

    @property
    def row_bytes(self) -> int | None:
        if self.datatype == "BYTES" or -1 in self.shape[1:]:
            return None
        return self.dtype.itemsize * math.prod(self.shape[1:])


class Description(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    optional: frozenset[str]
    max_batch_size: int


@dataclass
class Request:
    """It holds a copy of its inputs, so the caller may reuse the arrays."""

    inputs: dict[str, Any] = field(default_factory=dict)  # tritonclient's
    outputs: Sequence[Port] = ()
    region: Region | None = None
    # The size and offset of each tensor that is in the region.
    input_places: dict[str, tuple[int, int]] = field(default_factory=dict)
    output_places: dict[str, tuple[int, int]] = field(default_factory=dict)
    has_used_region: bool = False


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class RemoteModel:
    """Any thread may call it."""

    def __init__(self, name: str, url: str, c: Config, use_shared_memory: bool) -> None:
        if "://" in url and not url.startswith(("unix:", "dns:")):
            raise PipelineError(f"server_url: expected the gRPC port as HOST:PORT, got {url!r}")
        self._name, self._url, self._c = name, url, c
        self._is_interrupted = False
        # Closing the first ends its calls at once. The second can then still free the regions.
        self._client = triton.InferenceServerClient(url, channel_args=_CHANNEL)
        self._control = triton.InferenceServerClient(url, channel_args=_CHANNEL)
        self._regions = RegionPool(self._control, c.timeout_s) if use_shared_memory else None

    def describe(self) -> Description:
        return self._persist(self._describe, threading.Event())

    def _describe(self) -> Description:
        client, patience = self._client, {"client_timeout": self._c.timeout_s}
        # The server's own readiness is not asked: another model's failure would deny it.
        if not client.is_model_ready(self._name, **patience):
            client.get_model_metadata(self._name, **patience)  # its error says why
            raise InferenceServerException("the model is not ready", "StatusCode.UNAVAILABLE")
        metadata = client.get_model_metadata(self._name, **patience)
        config = client.get_model_config(self._name, **patience).config
        inputs, outputs = (
            [Port(tensor.name, tensor.datatype, tuple(tensor.shape)) for tensor in tensors]
            for tensors in (metadata.inputs, metadata.outputs)
        )
        optional = frozenset(entry.name for entry in config.input if entry.optional)
        return Description(inputs, outputs, optional, config.max_batch_size)

    def prepare(
        self,
        inputs: Mapping[Port, Array | DeviceArray],
        outputs: Sequence[Port],
        gpu: int | None,
    ) -> Request:
        """Text, and outputs whose size is not known beforehand, travel in the messages."""
        request, end = Request(outputs=outputs), 0
        for port, tensor in inputs.items():
            entry = triton.InferInput(port.name, list(tensor.shape), port.datatype)
            request.inputs[port.name] = entry
            if self._regions and port.datatype != "BYTES" and tensor.nbytes:
                request.input_places[port.name] = (tensor.nbytes, end)
                end += _aligned(tensor.nbytes)
            else:
                entry.set_data_from_numpy(cuda.on_host(tensor))
        if self._regions and all(port.row_bytes for port in outputs):
            rows = next(iter(inputs.values())).shape[0]
            for port in outputs:
                size = rows * (port.row_bytes or 0)
                request.output_places[port.name] = (size, end)
                end += _aligned(size)
        if self._regions and end:
            # Sizes are powers of two, so that growing batches replace a region only a few times.
            request.region = self._regions.borrow(1 << (end - 1).bit_length(), gpu)
            try:
                for port, tensor in inputs.items():
                    if port.name in request.input_places:
                        request.region.write(request.input_places[port.name][1], tensor)
            except BaseException:
                self._regions.give_back(request.region)
                raise
        return request

    def infer(self, request: Request, abandoned: threading.Event) -> dict[str, Array]:
        """Takes the request. Once `abandoned` is set, no more attempts are made."""
        try:
            outputs = self._persist(lambda: self._attempt(request), abandoned)
        finally:
            if self._regions and request.region:
                if request.has_used_region:
                    self._regions.retire(request.region)
                else:
                    self._regions.give_back(request.region)
        if self._regions:
            self._regions.free_retired()
        return outputs

    def _attempt(self, request: Request) -> dict[str, Array]:
        wanted = {port.name: triton.InferRequestedOutput(port.name) for port in request.outputs}
        region = self._registered_region(request)
        if region:
            for name, place in request.input_places.items():
                request.inputs[name].set_shared_memory(region.name, *place)
            for name, place in request.output_places.items():
                wanted[name].set_shared_memory(region.name, *place)
        request.has_used_region = True
        result = self._client.infer(
            self._name,
            list(request.inputs.values()),
            outputs=list(wanted.values()),
            client_timeout=self._c.timeout_s,
        )
        request.has_used_region = False
        outputs = {}
        for port in request.outputs:
            entry = result.get_output(port.name)
            if entry is None or entry.datatype != port.datatype:
                raise InferenceError(f"{self._where} gave no {port.datatype} output {port.name!r}")
            if region and request.output_places:
                size, offset = request.output_places[port.name]
                values = region.read(offset, size).view(port.dtype)
                outputs[port.name] = values[: math.prod(entry.shape)].reshape(entry.shape)
            else:
                outputs[port.name] = result.as_numpy(port.name)
        return outputs

    def _registered_region(self, request: Request) -> Region | None:
        if not self._regions or not request.region:
            return None
        if request.has_used_region:
            used = request.region
            request.region = self._regions.borrow(used.size, used.gpu)
            request.region.is_registered = request.has_used_region = False
            try:
                for size, offset in request.input_places.values():
                    request.region.write(offset, used.read(offset, size))
            finally:
                self._regions.retire(used)
        self._regions.register(request.region)
        return request.region

    @property
    def _where(self) -> str:
        return f"model {self._name!r} at {self._url}"

    def _persist(self, call: Callable[[], T], abandoned: threading.Event) -> T:
        attempts, delay_s = 0, self._c.retry_delay_s
        while not self._is_interrupted and not abandoned.is_set():
            attempts += 1
            try:
                return call()
            except InferenceServerException as error:
                status = (error.status() or "UNKNOWN").rpartition(".")[2]
                problem = f"{error.message()} ({status})"
                # A server that has restarted has forgotten the regions.
                is_final = status in _FINAL and "Unable to find" not in problem
                if is_final or attempts > self._c.retries:
                    tries = f" {attempts} times" if attempts > 1 else ""
                    raise InferenceError(
                        f"{self._where} failed{tries}: {problem}", status
                    ) from None
            except ValueError:  # gRPC's answer to a call on a closed channel
                if self._is_interrupted:
                    break
                raise
            if not self._is_interrupted:
                _log.warning("%s failed, and is tried again: %s", self._where, problem)
                abandoned.wait(delay_s)
                delay_s = min(2 * delay_s, _LONGEST_DELAY_S)
        raise InferenceError(f"the call of {self._where} was stopped", "CANCELLED")

    def interrupt(self) -> None:
        """Ends the calls that are under way, and refuses more."""
        self._is_interrupted = True
        self._client.close()

    def close(self) -> None:
        """Call it when no request is under way."""
        self.interrupt()
        if self._regions:
            self._regions.close()
        self._control.close()
