"""Large tensors use the same pages from one request to the next. An idle server returns them."""

import resource
import time

import pytest
from grpc import StatusCode

from harness import ensembles, memory, models, rpc, v1, wire
from harness.http2 import Connection, framed
from harness.waiting import PATIENCE_S, wait_until

MIB = 2**20
MODEL = "copier"


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(models.copier(datatype="UINT8"), flags=["--http-thread-count=1"])


def tensor(data):
    return wire.tensor("INPUT0", "UINT8", [len(data)], data)


def over_http(server, data):
    message = {"inputs": [tensor(data)], "parameters": {"binary_data_output": True}}
    return server.infer(MODEL, *wire.binary_body(message)).outputs()["OUTPUT0"]


def over_grpc(server, data):
    response = server.stub.ModelInfer(rpc.request(MODEL, tensor(data)), timeout=PATIENCE_S)
    return response.raw_output_contents[0]


def over_v1(server, data):
    header = (
        f'batch_size: 1 input {{ name: "INPUT0" dims: {len(data)} }} output {{ name: "OUTPUT0" }}'
    )
    return v1.infer(server, MODEL, header, data).body[: len(data)]


def echoes(send, server, size):
    data = (bytes(range(251)) * (size // 251 + 1))[:size]
    return send(server, data) == data


@pytest.mark.parametrize("send", [over_http, over_grpc, over_v1])
def test_a_body_is_whole_however_its_room_has_grown(server, send):
    for size in (2049, 32_500, 32_700, 65_300, 65_500, 200_000, 602_112, 70_000, 1_500_001):
        assert echoes(send, server, size), size


def test_heads_may_grow_and_shrink_between_large_bodies(server):
    data = bytes(range(250)) * 200
    body, headers = wire.binary_body(
        {"inputs": [tensor(data)], "parameters": {"binary_data_output": True}}
    )
    connection = server.connect()
    for padding in (1, 1, 255, 512, 3000, 1, 30_000, 1):
        fields = headers | {"Padding": "x" * padding}
        reply = connection.request("POST", f"/v2/models/{MODEL}/infer", body, fields)
        assert reply.outputs() == {"OUTPUT0": data}


@memory.plain_build
@pytest.mark.parametrize("send", [over_http, over_grpc, over_v1])
def test_steady_requests_cause_no_page_faults(server, send):
    def is_free_of_faults():
        before = memory.faults(server)
        assert all(echoes(send, server, 602_112) for _ in range(8))
        return memory.faults(server) == before

    wait_until(is_free_of_faults, "eight requests without a page fault")


@memory.plain_build
def test_batches_and_ensembles_recycle_their_tensors_and_return_them(serve):
    """Above 4 MiB a batch has no scratch of its own. On demand, the heap keeps nothing large."""
    size = 3 * MIB
    pairs = "dynamic_batching { preferred_batch_size: 2 max_queue_delay_microseconds: 600000000 }"
    ends = ([models.Tensor(name, "UINT8", (-1,))] for name in ("INPUT0", "OUTPUT0"))
    steps = ensembles.copy("pair", "INPUT0", "middle"), ensembles.copy("pair", "middle", "OUTPUT0")
    server = serve(
        models.identity("UINT8", name="pair", max_batch_size=2, config=pairs),
        ensembles.ensemble("chain", *ends, *steps, max_batch_size=2),
        flags=["--model-control-mode=on-demand"],
    )
    data = bytes(range(256)) * (size // 256)
    inputs = [wire.tensor("INPUT0", "UINT8", [1, size], data)]
    request = wire.binary_body({"inputs": inputs, "parameters": {"binary_data_output": True}})
    callers = [server.connect() for _ in range(2)]

    def has_few_faults():
        before = memory.faults(server)
        for caller in callers:
            caller.send("POST", "/v2/models/chain/infer", *request)
        assert all(caller.receive().outputs() == {"OUTPUT0": data} for caller in callers)
        return memory.faults(server) - before < 100  # a tensor has 768 pages

    wait_until(has_few_faults, "a batch without page faults")
    # Two each are inputs, outputs, tensors between the steps, and the batch's input.
    at_most = memory.size(server, "VmHWM") - 7 * size
    wait_until(lambda: memory.size(server) < at_most, "the memory to go back")


@memory.plain_build
def test_an_idle_server_returns_the_memory_and_then_sleeps(serve):
    server = serve(models.copier(datatype="UINT8"))
    with Connection(server) as resting:
        live = framed(b"")
        assert resting.call("ServerLive", live, {"kept": "in-the-table"}).code == StatusCode.OK
        stream = resting.open("ModelStreamInfer")
        request = framed(rpc.request(MODEL, tensor(b"whelk")))
        resting.send(stream, request[:9])
        before = memory.size(server)
        assert echoes(over_http, server, 12 * MIB)
        assert memory.size(server, "VmHWM") > before + 20 * MIB
        wait_until(lambda: memory.size(server) < before + 2 * MIB, "the memory to go back")

        def stays_asleep():
            switches = memory.switches(server)
            time.sleep(1.1)
            return memory.switches(server) == switches

        wait_until(stays_asleep, "a second without a wake-up")

        # By now this connection's state has been packed away.
        resting.send(stream, request[9:])
        resting.end(stream)
        assert resting.finished(stream).code == StatusCode.OK
        assert stream.body.endswith(b"whelk")
        assert resting.call("ServerLive", live, {"kept": "in-the-table"}).code == StatusCode.OK


@memory.plain_build
def test_a_claimed_size_takes_neither_memory_nor_address_space(server):
    before = {field: memory.size(server, field) for field in ("VmRSS", "VmData")}
    claim = 500 * MIB
    with Connection(server) as connection:
        callers = [server.connect() for _ in range(20)]
        for caller in callers:
            headers = {wire.HEADER_LENGTH: 2, "Content-Length": claim}
            caller.send("POST", f"/v2/models/{MODEL}/infer", b"{}", headers)
            connection.send(connection.open("ModelInfer"), claim.to_bytes(5, "big") + b"\n")
        connection.settle()
        assert server.get("/v2").status == 200
        for field, size in before.items():
            assert memory.size(server, field) < size + 8 * MIB
        for caller in callers:
            caller.close()


@pytest.mark.slow
@memory.plain_build
@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("has_asked", [False, True])
def test_ten_thousand_idle_connections_cost_under_50_mb(serve, protocol, has_asked):
    count = 10_000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < count + 500:
        pytest.skip(f"a process may open only {most} files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = serve(models.copier(datatype="UINT8"), wrapper=memory.CAPPED)
    message = framed(rpc.request(MODEL, tensor(b"whelk")))
    metadata = {"user-agent": "grpc-python/1.71.0 grpc-c/46.0.0 (linux; chttp2)"}
    metadata |= {"grpc-accept-encoding": "identity, deflate, gzip"}

    def ask(connection):
        if protocol == "grpc":
            assert connection.call("ModelInfer", message, metadata).body.endswith(b"whelk")
        else:
            reply = connection.request(
                "POST", f"/v2/models/{MODEL}/infer", {"inputs": [tensor([7])]}
            )
            assert reply.outputs() == {"OUTPUT0": [7]}

    before, connections = memory.size(server), []
    try:
        for _ in range(count):
            connections.append(Connection(server) if protocol == "grpc" else server.connect())
            if has_asked:
                ask(connections[-1])
        assert server.get("/v2").status == 200
        wait_until(lambda: memory.size(server) - before < 50e6, "the connections to be packed")
        for connection in connections[::100]:
            ask(connection)
    finally:
        for connection in connections:
            connection.socket.close()
