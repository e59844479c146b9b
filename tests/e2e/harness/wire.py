"""HTTP with no inference client in between, and the KServe v2 bodies that travel over it."""

import http.client
import json
import socket
import struct
from dataclasses import dataclass

import numpy as np
from tritonclient.utils import np_to_triton_dtype

from .waiting import PATIENCE_S

HEADER_LENGTH = "Inference-Header-Content-Length"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage  # looked up in any case
    body: bytes

    def json(self):
        """The body, or the JSON part of one that ends in binary tensors."""
        return json.loads(self.body[: self._json_size])

    @property
    def binary(self):
        return self.body[self._json_size :]

    @property
    def error(self):
        """The message of an error, whose body must hold nothing else."""
        assert self.headers["Content-Type"] == "application/json", self
        body = self.json()
        assert list(body) == ["error"], body
        return body["error"]

    def outputs(self):
        """A successful inference's outputs by name: a flat list, or bytes for a binary one."""
        assert self.status == 200, self.body
        result, rest = {}, self.binary
        for output in self.json()["outputs"]:
            if "data" in output:
                result[output["name"]] = output["data"]
            else:
                size = output["parameters"]["binary_data_size"]
                assert size <= len(rest), f"{output} has only {len(rest)} bytes"
                result[output["name"]], rest = rest[:size], rest[size:]
        assert not rest, f"{len(rest)} bytes belong to no output"
        return result

    @property
    def _json_size(self):
        return int(self.headers.get(HEADER_LENGTH, len(self.body)))


class Connection:
    """One kept-alive connection. It never reconnects, so a test sees when the server closes it."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._method = None

    def send(self, method, path, body=None, headers=None):
        """Sends a request and does not wait. A body that is not bytes or text is sent as JSON."""
        fields = {"Host": "127.0.0.1"}
        if body is not None or method == "POST":
            body = encode(b"" if body is None else body)
            fields["Content-Length"] = len(body)
        fields |= headers or {}
        lines = [f"{method} {path} HTTP/1.1", *(f"{k}: {v}" for k, v in fields.items()), "", ""]
        self._method = method
        self.socket.sendall("\r\n".join(lines).encode() + (body or b""))

    def receive(self):
        """Reads one reply. It may read past it, so it does not suit pipelined requests."""
        with http.client.HTTPResponse(self.socket, method=self._method) as response:
            response.begin()
            return Reply(response.status, response.headers, response.read())

    def request(self, method, path, body=None, headers=None):
        self.send(method, path, body, headers)
        return self.receive()

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def request(port, method, path, body=None, headers=None):
    """One request on a connection of its own."""
    with Connection(port) as connection:
        return connection.request(method, path, body, headers)


def exchange(port, data):
    """Sends any bytes and returns all that comes back until the server closes the connection."""
    with Connection(port) as connection, connection.socket.makefile("rb") as stream:
        connection.socket.sendall(data)
        return stream.read()


def encode(body):
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()


def tensor(name, datatype, shape, data):
    """An entry of "inputs", right or wrong. Data that is bytes is for binary_body."""
    return {"name": name, "datatype": datatype, "shape": shape, "data": data}


def inputs(**arrays):
    """A request that carries these numeric arrays in JSON."""
    return {
        "inputs": [
            tensor(name, np_to_triton_dtype(array.dtype), list(array.shape), array.ravel().tolist())
            for name, array in arrays.items()
        ]
    }


def binary_body(message, extra=b""):
    """Moves each input whose data is bytes behind the JSON. Returns the body and its headers."""
    entries, blobs = [], []
    for entry in message["inputs"]:
        entries.append(dict(entry))
        if isinstance(entry.get("data"), bytes):
            blobs.append(entries[-1].pop("data"))
            entries[-1].setdefault("parameters", {"binary_data_size": len(blobs[-1])})
    head = encode(message | {"inputs": entries})
    return b"".join([head, *blobs, extra]), {HEADER_LENGTH: len(head)}


def prefixed(*strings):
    """The binary form of a BYTES tensor."""
    return b"".join(struct.pack("<I", len(string)) + string for string in strings)


def add_sub_request(rows=1):
    """A good request for models.add_sub(). OUTPUT0 counts up from 1 and OUTPUT1 from -1."""
    counting = np.arange(rows * 16, dtype=np.int32).reshape(rows, 16)
    return inputs(INPUT0=counting, INPUT1=np.ones_like(counting))
