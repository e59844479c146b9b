"""Shared-memory objects of a test's own, and requests that name them.

with shared.Objects(server) as objects:
    source, target = objects.region(array), objects.region(size=array.nbytes)
    outcome = shared.infer(server, "grpc", "m", {"INPUT0": source.tensor(array)},
                           {"OUTPUT0": target.range()})
"""

import contextlib
import functools
import os
import uuid
from pathlib import Path

import grpc
from google.protobuf.json_format import MessageToDict
from tritonclient.utils import np_to_triton_dtype

from . import rpc
from .oracle import Answer
from .waiting import PATIENCE_S, wait_until

FLAG = "--allow-client-shm=true"
PROTOCOLS = ("http", "grpc", "stream")


class Region:
    """An object under /dev/shm. It is read and written as a file, so truncating it is safe here."""

    def __init__(self, content):
        self.name = f"whelk-test-{uuid.uuid4().hex}"
        self.key = f"/{self.name}"
        self.path = Path("/dev/shm") / self.name
        self.size = len(content)
        self.path.write_bytes(content)

    def read(self):
        return self.path.read_bytes()

    def write(self, content, offset=0):
        with self.path.open("r+b") as file:
            file.seek(offset)
            file.write(content)

    def truncate(self, size):
        os.truncate(self.path, size)

    def range(self, byte_size=None, offset=0, name=None):
        """A tensor's parameters."""
        return {
            "shared_memory_region": name or self.name,
            "shared_memory_offset": offset,
            "shared_memory_byte_size": self.size - offset if byte_size is None else byte_size,
        }

    def tensor(self, array, **options):
        """An input of that array's type and shape."""
        return describe(array) | {"parameters": self.range(**options)}


def describe(array):
    return {"datatype": np_to_triton_dtype(array.dtype), "shape": list(array.shape)}


class Objects:
    """Makes Regions, and at the end unregisters all and removes their objects."""

    def __init__(self, *servers):
        self._servers = servers
        self._made = contextlib.ExitStack()

    def object(self, content=b"", size=0):
        region = Region(
            bytes(content if isinstance(content, bytes) else content.data) + bytes(size)
        )
        self._made.callback(region.path.unlink, missing_ok=True)
        return region

    def region(self, content=b"", size=0):
        """An object that is registered whole, under its own name."""
        region = self.object(content, size)
        for server in self._servers:
            server.http.register_system_shared_memory(region.name, region.key, region.size)
        return region

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._made:
            for server in self._servers:
                if server.is_whelk:
                    server.http.unregister_system_shared_memory()
                else:
                    wait_until(functools.partial(_lets_go, server), "Triton to let go of regions")


def _lets_go(triton):
    """Triton refuses while a request holds a region, which it may for a while after the reply."""
    return triton.post("/v2/systemsharedmemory/unregister").status == 200


def body(inputs, outputs):
    """Inputs map names to descriptions, and outputs map names to parameters."""
    return {
        "inputs": [{"name": name, **tensor} for name, tensor in inputs.items()],
        "outputs": [{"name": name, "parameters": values} for name, values in outputs.items()],
    }


def message(model, inputs, outputs):
    """The same for gRPC, where the data of an input is bytes."""
    tensors = [
        {"name": name, "data": None, **tensor}
        | {"parameters": rpc.parameters(**tensor.get("parameters", {}))}
        for name, tensor in inputs.items()
    ]
    wanted = [
        {"name": name, "parameters": rpc.parameters(**values)} for name, values in outputs.items()
    ]
    return rpc.request(model, *tensors, outputs=wanted)


def infer(server, protocol, model, inputs, outputs):
    """Returns an Answer. On a stream its status is always None."""
    if protocol == "http":
        reply = server.infer(model, body(inputs, outputs))
        if reply.status != 200:
            return Answer(reply.status, reply.error)
        return Answer(200, content=reply.json(), headers={"type": reply.headers["Content-Type"]})
    request = message(model, inputs, outputs)
    if protocol == "stream":
        (reply,) = server.stub.ModelStreamInfer(iter([request]), timeout=PATIENCE_S)
        return Answer(None, reply.error_message or None, MessageToDict(reply.infer_response))
    try:
        response = server.stub.ModelInfer(request, timeout=PATIENCE_S)
    except grpc.RpcError as error:
        return Answer(error.code(), error.details())
    return Answer(grpc.StatusCode.OK, content=MessageToDict(response))
