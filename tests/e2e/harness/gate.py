"""The test's side of backends/gate.c, whose every execution waits to be told what to do.

server = serve(gate.model("held", "dynamic_batching {}"))
first = gate.send(server, "held", "a")
execution = gate.next()
assert execution.ids == ["a"]
execution.answer()
assert first.receive().status == 200
"""

import contextlib
import json
import socket
import tempfile
from pathlib import Path

from . import environment, wire
from .models import Model, Tensor, config_text
from .waiting import PATIENCE_S


class Execution:
    """One call of execute, which blocks until a method other than `respond` ends it."""

    def __init__(self, connection):
        self._connection = connection
        connection.settimeout(PATIENCE_S)
        with connection.makefile() as stream:
            self.instance, *self.ids = stream.readline().split()

    def answer(self):
        """Each request gets its input back as its output."""
        self._finish(b"a")

    def fail(self):
        """Each request gets the INTERNAL error "the gate failed this request"."""
        self._finish(b"f")

    def refuse(self):
        """execute itself returns "the gate refused this batch", so the server must answer."""
        self._finish(b"x")

    def answer_short(self):
        """Each output has one byte fewer than its shape needs."""
        self._finish(b"s")

    def respond(self):
        """For a decoupled model: each request gets a response that is not its last."""
        self._connection.sendall(b"r")

    def end(self):
        """For a decoupled model: each request gets the final flag alone."""
        self._finish(b"e")

    def detach(self):
        """execute returns and frees the instance. Another thread takes the further orders."""
        self._connection.sendall(b"d")

    def _finish(self, order):
        """Returns when the backend has responded, reported statistics and released the batch."""
        self._connection.sendall(order)
        assert self._connection.recv(1) == b""
        self._connection.close()


class Gate:
    """Closing it answers whatever is held, and lets all later executions through."""

    def __init__(self):
        self._resources = contextlib.ExitStack()
        # pytest's folders are too long for a socket's address.
        self._path = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / "gate"
        self._listener = self._resources.enter_context(socket.socket(socket.AF_UNIX))
        self._listener.bind(str(self._path))
        self._listener.listen()
        self._listener.settimeout(PATIENCE_S)

    def model(self, name, config="", *, max_batch_size=8, instances=1, optional_input=False):
        """A model with INPUT0 and OUTPUT0, INT32 [-1], and perhaps an INPUT1 that it ignores."""
        inputs = [Tensor("INPUT0", "INT32", (-1,))]
        if optional_input:
            inputs.append(Tensor("INPUT1", "INT32", (-1,), "optional: true"))
        path = json.dumps(str(self._path))
        lines = [
            f"instance_group {{ kind: KIND_CPU count: {instances} }}",
            f'parameters {{ key: "socket" value {{ string_value: {path} }} }}',
            config,
        ]
        outputs = [Tensor("OUTPUT0", "INT32", (-1,))]
        text = config_text("gate", max_batch_size, inputs, outputs, "\n".join(lines))
        library = environment.BUILD / "test-backends" / "gate" / "libtriton_gate.so"
        return Model(name, text, {"1/.keep": b"", library.name: library})

    @staticmethod
    def send(server, model, request_id, shape=(1, 1), **parameters):
        """Sends a request over HTTP and returns the Connection on which its reply will come."""
        rows, width = shape
        body = {
            "id": request_id,
            "parameters": parameters,
            "inputs": [wire.tensor("INPUT0", "INT32", [rows, width], list(range(rows * width)))],
        }
        connection = server.connect()
        connection.send("POST", f"/v2/models/{model}/infer", body)
        return connection

    def next(self):
        """Waits for the next execution of any of this gate's models."""
        return Execution(self._resources.enter_context(self._listener.accept()[0]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._resources.close()
