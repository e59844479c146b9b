"""Python models that call, load and unload others: while loading, under limits, and at a stop."""

import json
import signal

import pytest

from harness import models, pymodels, rpc, wire
from harness.server import is_listening
from harness.waiting import wait_until

EXPLICIT = ["--model-control-mode=explicit", "--allow-model-upload=true"]

# A request's parameters say what to do: wait for the file `after`, load, unload, and then pass the
# input along `route`.
CALLER = """
    def initialize(self, args):
        self.name = args["model_name"]
        config = json.loads(args["model_config"])
        self.streams = pb_utils.using_decoupled_model_transaction_policy(config)
        self.orders = {key: value["string_value"] for key, value in config["parameters"].items()}
        self.control(self.orders)

    def call(self, callee, inputs, orders):
        request = pb_utils.InferenceRequest(
            model_name=callee,
            inputs=inputs,
            requested_output_names=["OUTPUT0"],
            parameters=orders,
            correlation_id=1,
            flags=3,  # a whole sequence
        )
        return request.exec()

    def control(self, orders):
        if "after" in orders:
            pb_utils.Logger.log_info(f"{self.name} waits")
            while not os.path.exists(orders["after"]):
                time.sleep(0.002)
        if "load" in orders:
            pb_utils.load_model(orders["load"])
            assert pb_utils.is_model_ready(orders["load"])
        if "unload" in orders:
            pb_utils.unload_model(orders["unload"])

    def respond(self, request):
        orders = json.loads(request.parameters())
        if "before_answer" in self.orders:
            orders["after"] = self.orders["before_answer"]
        self.control(orders)
        callee, _, rest = orders.get("route", self.orders.get("route", "")).partition(" ")
        if not callee:
            return answer(OUTPUT0=given(request, "INPUT0"))
        reply = self.call(callee, request.inputs(), {"route": rest})
        pb_utils.Logger.log_info(f"{self.name} passed it on: {reply.error()}")
        return pb_utils.InferenceResponse(reply.output_tensors(), error=reply.error())

    def stream(self, request, sender):
        sender.send(self.respond(request), FINAL)

    def execute(self, requests):
        if not self.streams:
            return [self.respond(request) for request in requests]
        for request in requests:
            sender = request.get_response_sender()
            threading.Thread(target=self.stream, args=(request, sender)).start()

    def finalize(self):
        if "load" in self.orders:
            pb_utils.unload_model(self.orders["load"])
        pb_utils.Logger.log_info(f"{self.name} has tidied up")
"""
SEAT = 'instance_group { rate_limiter { resources { name: "seat" count: 1 } } }'
WARMUP = """model_warmup { name: "w" batch_size: 1 inputs { key: "INPUT0" value {
    data_type: TYPE_INT32 dims: 1 zero_data: true } } }"""


def caller(name, config="", **orders):
    inputs, outputs = ([models.Tensor(port, "INT32", (-1,))] for port in ("INPUT0", "OUTPUT0"))
    lines = [config, *(pymodels.parameter(*order) for order in orders.items())]
    return pymodels.model(name, CALLER, inputs=inputs, outputs=outputs, config="\n".join(lines))


def message(**orders):
    parameters = {key: str(value) for key, value in orders.items()}
    return {"parameters": parameters, "inputs": [wire.tensor("INPUT0", "INT32", [1], [7])]}


def send(server, model, **orders):
    connection = server.connect()
    connection.send("POST", f"/v2/models/{model}/infer", message(**orders))
    return connection


def expect_seven(reply):
    assert reply.status == 200, reply
    assert reply.json()["outputs"][0]["data"] == [7]


def load(server, name):
    return server.post(f"/v2/repository/models/{name}/load")


def await_waits(server, name, count=1):
    wait_until(lambda: server.log.count(f"{name} waits") >= count, f"{name} to wait")


@pytest.fixture(scope="module")
def server(serve_module):
    """front loads copy, which is also among the first loads, with room for one load at a time."""
    return serve_module(
        caller("front", SEAT, load="copy"),
        caller("middle", "instance_group { count: 2 }"),
        caller("polite", WARMUP, route="front"),
        models.copier("copy", config=SEAT),
        models.copier("spare", config=SEAT + WARMUP),
        caller("selfish", load="selfish"),
        caller("hen", load="egg"),
        caller("egg", load="hen"),
        flags=[
            *EXPLICIT,
            *(f"--load-model={name}" for name in ("front", "middle", "copy")),
            "--model-load-thread-count=1",
            "--rate-limit=execution_count",
        ],
    )


@pytest.mark.parametrize("route", ["copy", "middle copy"])
def test_a_callee_may_use_the_resources_of_those_who_wait_for_it(server, route):
    connections = [send(server, "front", route=route) for _ in range(4)]
    for connection in connections:
        expect_seven(connection.receive())


def test_a_call_that_waits_for_itself_fails(server):
    error = server.infer("front", message(route="middle front")).json()["error"]
    assert "the call from model 'middle' to 'front' would wait for ever" in error
    expect_seven(server.infer("front", message(route="middle")))


@pytest.mark.parametrize(("name", "last"), [("selfish", "selfish"), ("hen", "egg")])
def test_a_load_that_waits_for_itself_fails(server, name, last):
    assert (
        f"model '{last}' cannot load or unload '{name}' now" in load(server, name).json()["error"]
    )


def test_a_load_whose_warm_up_calls_the_waiting_loader_fails(server):
    error = server.infer("front", message(load="polite")).json()["error"]
    assert "the call from model 'polite' to 'front' would wait for ever" in error
    assert load(server, "polite").status == 200


def test_execute_loads_and_unloads(server):
    expect_seven(server.infer("front", message(load="spare", route="spare")))
    error = server.infer("middle", message(unload="spare", route="spare")).json()["error"]
    assert "spare" in error


def test_a_caller_that_is_unloaded_or_replaced_finishes(server, tmp_path):
    connection = send(server, "middle", after=tmp_path / "go", route="middle copy")
    await_waits(server, "middle")
    server.http.unload_model("middle")
    server.http.load_model("middle")
    (tmp_path / "go").touch()
    expect_seven(connection.receive())
    server.wait_for_log("successfully unloaded 'middle'")


def test_a_callee_that_is_replaced_or_unloaded_finishes_its_call(server, tmp_path):
    config = server.get("/v2/models/middle/config").json() | {"name": "inner"}
    files = {"file:1/model.py": caller("inner").files["1/model.py"].encode()}
    connections = []
    for count, cue in enumerate(("first", "second"), 1):
        config["parameters"] = {"before_answer": {"string_value": str(tmp_path / cue)}}
        server.http.load_model("inner", config=json.dumps(config), files=files)
        connections.append(send(server, "middle", route="inner"))
        await_waits(server, "inner", count)
    server.http.unload_model("inner")
    assert "inner" in server.infer("front", message(route="inner")).json()["error"]
    for connection, cue in zip(connections, ("first", "second"), strict=True):
        (tmp_path / cue).touch()
        expect_seven(connection.receive())
    wait_until(lambda: server.log.count("successfully unloaded 'inner'") == 2, "both to go")


def test_at_a_stop_callers_finish_first(serve, tmp_path):
    server = serve(
        caller("front", load="copy"),
        caller("stream", pymodels.DECOUPLED),
        models.copier("copy"),
        models.copier("late", config="sequence_batching {}"),
        flags=[*EXPLICIT, "--load-model=front", "--load-model=stream"],
    )
    waiting = send(server, "front", after=tmp_path / "first", load="late", route="late")
    with rpc.Stream(server) as stream:
        request = rpc.request("stream", wire.tensor("INPUT0", "INT32", [1], {"int_contents": [7]}))
        request.parameters["after"].string_param = str(tmp_path / "second")
        request.parameters["route"].string_param = "front copy"
        stream.send(request)
        await_waits(server, "front")
        await_waits(server, "stream")
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("Signal received")
        assert server.infer("copy", message()).status == 503
        (tmp_path / "first").touch()
        expect_seven(waiting.receive())

    # The stream's caller has gone, so only the library still knows of its request.
    wait_until(lambda: not is_listening(server.http_port), "the ports to close")
    (tmp_path / "second").touch()
    ended = server.wait()
    assert ended.status == 0
    assert "stream passed it on: None" in ended.log
    assert "front has tidied up" in ended.log
