"""One gated model on a server of its own, and the named requests that a test lines up for it."""

import math
import select

from . import rpc, wire

MODEL = "held"


class Line:
    def __init__(self, server, gate):
        self.server = server
        self._gate = gate
        self._callers = {}  # request id: its connection and the data that it sent
        self._occupant = None

    def send(self, name, shape=(1, 1), optional_input=False, **parameters):
        """Sends a request over HTTP with data of its own, and returns its connection."""
        first = 100 * len(self._callers)
        data = list(range(first, first + math.prod(shape)))
        names = ["INPUT0", "INPUT1"] if optional_input else ["INPUT0"]
        tensors = [wire.tensor(each, "INT32", list(shape), data) for each in names]
        connection = self.server.connect()
        body = {"id": name, "parameters": parameters, "inputs": tensors}
        connection.send("POST", f"/v2/models/{MODEL}/infer", body)
        self._callers[name] = connection, data
        return connection

    @staticmethod
    def message(name, model=MODEL, **parameters):
        """A request for gRPC, whose input is the number 7."""
        tensor = wire.tensor("INPUT0", "INT32", [1, 1], {"int_contents": [7]})
        return rpc.request(model, tensor, id=name, parameters=rpc.parameters(**parameters))

    @property
    def pending(self):
        return int(self.server.metric("nv_inference_pending_request_count", model=MODEL))

    def wait_for_pending(self, count):
        self.server.wait_for_pending(MODEL, count)

    def queue(self, name, **options):
        """Sends a request and waits until it is queued, so that the order of arrival is known."""
        before = self.pending
        connection = self.send(name, **options)
        self.wait_for_pending(before + 1)
        return connection

    def run(self, name, **options):
        """Sends a request that must run by itself, and returns its Execution."""
        self.send(name, **options)
        execution = self._gate.next()
        assert execution.ids == [name]
        return execution

    def occupy(self, **options):
        """Keeps an instance busy until release() or drain()."""
        self._occupant = self.run("occupant", **options)

    def release(self):
        self._occupant.answer()
        self.expect_answer("occupant")

    def drain(self):
        """Releases the instance, answers all that is queued, and returns the ids of each batch."""
        waiting, batches = self.pending, []
        self.release()
        while waiting > 0:
            execution = self._gate.next()
            execution.answer()
            batches.append(execution.ids)
            waiting -= len(execution.ids)
            for name in execution.ids:
                self.expect_answer(name)
        return batches

    def reply(self, name):
        return self._callers[name][0].receive()

    def expect_answer(self, name):
        reply = self.reply(name)
        assert reply.outputs() == {"OUTPUT0": self._callers[name][1]}
        assert reply.json()["id"] == name

    def is_unanswered(self, name):
        """Whether nothing arrives within a moment. A slow machine cannot make this false."""
        return not select.select([self._callers[name][0].socket], [], [], 0.1)[0]
