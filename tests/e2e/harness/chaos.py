"""The callers of test_chaos.py. Each does what its own random numbers say, and writes down every
request with all that came back for it. They judge nothing but the framing."""

import contextlib
import itertools
import json
import random
import socket
import struct
import time
from dataclasses import dataclass, field

import grpc
import h2.errors
import numpy as np
from tritonclient.grpc import service_pb2

from . import errands, http2, rpc, sequences, v1, wire

WIDTH = 4
# What each model adds to its input. "teller" is decoupled, and sends each row by itself.
ADDS = {"batched": 1, "reloaded": 2, "blinking": 3, "slow": 0, "python": 5, "chain": 7, "teller": 9}
ORDINARY = [name for name in ADDS if name != "teller"]


@dataclass
class Request:
    id: str
    model: str
    values: np.ndarray
    expected: list  # the numbers of all its responses together
    stays: bool = True  # its caller waits for the reply, without a deadline
    may_time_out: bool = False
    numbers: list = field(default_factory=list)
    endings: list = field(default_factory=list)  # None for a success, or an error's text
    saw_signal: bool = False  # SIGTERM had been sent when its caller finished with it

    @property
    def parameters(self):
        return {"timeout": 500} if self.may_time_out else {}

    def tensor(self, data):
        return wire.tensor("INPUT0", "INT32", list(self.values.shape), data)

    def answer(self, data, is_final=True):
        assert not self.endings, f"a response after the last: {self}"
        self.numbers += np.frombuffer(data, np.int32).tolist() if isinstance(data, bytes) else data
        self.endings += [None] * is_final


class Caller:
    def __init__(self, server, seed, number, signalled):
        self.server = server
        self.random = random.Random(f"{seed}/{number}")
        self.requests = []
        self._signalled = signalled
        self._deck = []  # of visits; drawn one by one, a short run could lack a kind
        self._numbers = itertools.count(number * 10_000_000 + 1)

    def act(self):
        """One visit, on connections of its own."""
        if not self._deck:
            self._deck = [visit for visit, count in VISITS.items() for _ in range(count)]
            self.random.shuffle(self._deck)
        visit = self._deck.pop()
        first = len(self.requests)
        try:
            visit(self)
        except ConnectionError:
            if not self._signalled.is_set():
                raise
        for request in self.requests[first:]:
            request.saw_signal = self._signalled.is_set()

    def new(self, choices=ORDINARY, **options):
        number, model = next(self._numbers), self.random.choice(choices)
        rows = self.random.randint(1, 3)
        values = (number * 16 + np.arange(rows * WIDTH, dtype=np.int32)).reshape(rows, WIDTH)
        expected = (values + ADDS[model]).ravel().tolist()
        options.setdefault("may_time_out", model == "slow" and self.random.random() < 0.3)
        self.requests.append(Request(str(number), model, values, expected, **options))
        return self.requests[-1]

    def some(self, most):
        return range(self.random.randint(1, most))

    def dawdle(self):
        time.sleep(self.random.choice((0, 0, 0.001, 0.004)))

    def drop(self, connection):
        """Leaves with a FIN or a RST."""
        self.dawdle()
        if self.random.random() < 0.5:
            connection.socket.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
        connection.socket.close()

    # HTTP

    def send(self, connection, request):
        is_binary = self.random.random() < 0.5
        data = request.values.tobytes() if is_binary else request.values.ravel().tolist()
        parameters = request.parameters | {"binary_data_output": is_binary}
        message = {"id": request.id, "inputs": [request.tensor(data)], "parameters": parameters}
        connection.send("POST", f"/v2/models/{request.model}/infer", *wire.binary_body(message))

    @staticmethod
    def receive(connection, request, output="OUTPUT0"):
        reply = connection.receive()
        if reply.status != 200:
            request.endings.append(f"{reply.status} {reply.error}")
            return
        assert reply.json()["id"] == request.id
        request.answer(reply.outputs()[output])

    @contextlib.contextmanager
    def connected(self):
        with wire.Connection(self.server.http_port) as connection:
            yield connection
            with contextlib.suppress(OSError):  # the server may have closed first
                connection.socket.shutdown(socket.SHUT_WR)
            assert connection.socket.recv(1) == b"", "more came after the last reply"

    def http(self):
        with self.connected() as connection:
            for _ in self.some(6):
                request = self.new()
                self.send(connection, request)
                self.receive(connection, request)

    def http_and_leave(self):
        with wire.Connection(self.server.http_port) as connection:
            for _ in self.some(3):
                self.send(connection, self.new(stays=False))
            if self.random.random() < 0.5:
                connection.send("POST", "/v2/models/slow/infer", b"{", {"Content-Length": 99_999})
            self.drop(connection)

    def generate(self):
        stays = self.random.random() < 0.7
        request = self.new(["teller"], stays=stays)
        body = {"id": request.id, "INPUT0": request.values[0].tolist()}
        del request.expected[WIDTH:]
        with wire.Connection(self.server.http_port) as connection:
            connection.send("POST", "/v2/models/teller/generate_stream", body)
            if not stays:
                return self.drop(connection)
            text = connection.receive().body.decode()
        for event in filter(None, text.split("\n\n")):
            content = json.loads(event.removeprefix("data: "))
            if "error" in content:
                request.endings.append(content["error"])
            else:
                request.answer(content["OUTPUT0"], is_final=False)
        request.endings = request.endings or [None]

    def http_v1(self):
        request = self.new(may_time_out=False)
        header = (
            f"id: {request.id} batch_size: {len(request.values)} "
            'input { name: "INPUT0" } output { name: "OUTPUT0" }'
        )
        with self.connected() as connection:
            path, body = f"/api/infer/{request.model}", request.values.tobytes()
            reply = connection.request("POST", path, body, {"NV-InferRequest": header})
            if reply.status == 200:
                request.answer(reply.body[: len(body)])
            else:
                request.endings.append(" ".join(v1.outcome(reply)))

    def sequence(self):
        """Each step is on a connection of its own. Whatever happens, it ends what it began."""
        key, total = next(self._numbers), 0
        steps = ["start", *("" for _ in self.some(3)), "end"]
        leaves_at = self.random.choice([1, *[None] * 3])
        for at, flags in enumerate(steps):
            value = self.random.randrange(100)
            total += value
            request = Request(str(next(self._numbers)), "summer", np.int32(value), [total])
            self.requests.append(request)
            if at > (leaves_at or len(steps)):  # the step that it left may have counted or not
                request.expected = None
            body = sequences.step(key, flags, value) | {"id": request.id}
            with wire.Connection(self.server.http_port) as connection:
                connection.send("POST", "/v2/models/summer/infer", body)
                if at == leaves_at:
                    request.stays = False
                    self.drop(connection)
                    continue
                self.receive(connection, request, "y")
            if flags == "start" and request.endings != [None]:
                return

    # gRPC

    @staticmethod
    def framed(request, **parameters):
        message = rpc.request(
            request.model,
            request.tensor(request.values.tobytes()),
            id=request.id,
            parameters=rpc.parameters(**request.parameters, **parameters),
        )
        return http2.framed(message)

    def unary(self):
        """Calls side by side on one connection. Some are cancelled, and some have a deadline."""
        calls = []
        with errands.Channel(self.server) as channel:
            for _ in self.some(10):
                fate = self.random.choice(("cancel", "deadline", *["stay"] * 5))
                request = self.new(stays=fate == "stay")
                headers = {"grpc-timeout": f"{self.random.randint(1, 8000)}u"}
                headers = headers if fate == "deadline" else {}
                calls.append(
                    (request, fate, channel.start("ModelInfer", self.framed(request), headers))
                )
            self.dawdle()
            try:
                for _, fate, call in calls:
                    if fate == "cancel" and not call.ended and call.reset is None:
                        channel.h2.reset_stream(call.id, h2.errors.ErrorCodes.CANCEL)
                        channel.flush()
                for _, fate, call in calls:
                    if fate != "cancel":
                        channel.finished(call)
                channel.settle()
            finally:
                for request, _, call in calls:
                    self.note_call(request, call)

    @staticmethod
    def note_call(request, call):
        if not call.ended:
            return
        if call.code != grpc.StatusCode.OK:
            request.endings.append(f"{call.code.name} {call.details}")
        for _, data in call.messages:
            response = service_pb2.ModelInferResponse.FromString(data)
            assert response.id == request.id
            request.answer(rpc.outputs(response)["OUTPUT0"])

    def stream(self):
        fate = self.random.choice(("cancel", "leave", *["stay"] * 4))
        made = [self.new(list(ADDS), stays=fate == "stay") for _ in self.some(10)]
        data = b"".join(self.framed(each, triton_enable_empty_final_response=True) for each in made)
        with errands.Channel(self.server) as channel:
            call = channel.open("ModelStreamInfer")
            channel.send(call, data)
            if fate == "leave":
                return self.drop(channel)
            try:
                if fate == "cancel":
                    self.dawdle()
                    channel.h2.reset_stream(call.id, h2.errors.ErrorCodes.CANCEL)
                else:
                    channel.end(call)
                    channel.finished(call)
                channel.settle()
            finally:
                if call.ended:
                    self.note_stream({request.id: request for request in made}, call)

    def note_stream(self, requests, call):
        assert call.code == grpc.StatusCode.OK or self._signalled.is_set(), call.details
        for _, data in call.messages:
            reply = service_pb2.ModelStreamInferResponse.FromString(data)
            response = reply.infer_response
            if reply.error_message:
                requests[response.id].endings.append(reply.error_message)
            else:
                is_final = response.parameters["triton_final_response"].bool_param
                requests[response.id].answer(rpc.outputs(response).get("OUTPUT0", b""), is_final)


VISITS = {
    Caller.http: 4,
    Caller.http_and_leave: 2,
    Caller.generate: 1,
    Caller.http_v1: 1,
    Caller.sequence: 1,
    Caller.unary: 3,
    Caller.stream: 3,
}
