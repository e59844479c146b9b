"""A region that is unregistered, shrunk or rewritten while in use fails that request at worst."""

import concurrent.futures
import threading

import numpy as np
import pytest

from harness import models, shared, wire
from harness.gate import Gate
from harness.waiting import wait_until

WIDE = 8192
ROW = np.arange(1, WIDE + 1, dtype=np.float32).reshape(1, WIDE)

# A request of one row waits until another comes.
PAIRS = """
instance_group { kind: KIND_CPU count: 1 }
dynamic_batching { preferred_batch_size: [2] max_queue_delay_microseconds: 3600000000 }
"""


def doubling(name, **options):
    tensors = [[models.Tensor(each, "FP32", (-1,))] for each in ("INPUT0", "OUTPUT0")]
    nodes = [models.node("Add", "INPUT0 INPUT0", "OUTPUT0")]
    return models.onnx_model(name, nodes, *tensors, max_batch_size=2, **options)


def gathering():
    return models.onnx_model(
        "gather",
        [models.node("Gather", "table INPUT0", "OUTPUT0")],
        [models.Tensor("INPUT0", "INT64", (-1,))],
        [models.Tensor("OUTPUT0", "INT64", (-1,))],
        weights={"table": np.array([10, 20, 30], np.int64)},
    )


@pytest.fixture(scope="module")
def gate(serve_module):
    with Gate() as opened:
        yield opened


@pytest.fixture(scope="module")
def server(serve_module, gate):
    served = [doubling("pairs", config=PAIRS), doubling("double"), gathering()]
    return serve_module(*served, models.identity("BYTES"), gate.model("held"), flags=[shared.FLAG])


@pytest.fixture
def objects(server):
    with shared.Objects(server) as made:
        yield made


def send(server, model, inputs, outputs):
    connection = server.connect()
    connection.send("POST", f"/v2/models/{model}/infer", shared.body(inputs, outputs))
    return connection


def queue_row(server, source, target):
    connection = send(server, "pairs", {"INPUT0": source.tensor(ROW)}, {"OUTPUT0": target.range()})
    server.wait_for_pending("pairs", 1)
    return connection


def release_row(server, batched=True):
    """Sends a request that joins the queued one, or makes it run alone. It must not be harmed."""
    array = ROW + 7 if batched else np.ones((2, 3), np.float32)
    outputs = server.infer("pairs", wire.inputs(INPUT0=array)).outputs()
    assert outputs == {"OUTPUT0": (array * 2).ravel().tolist()}


def registered(server):
    return [entry["name"] for entry in server.http.get_system_shared_memory_status()]


@pytest.mark.parametrize("batched", [True, False], ids=["batched", "alone"])
@pytest.mark.parametrize("left", [0, 5000, ROW.nbytes - 1])
@pytest.mark.parametrize("victim", [0, 1], ids=["input", "output"])
def test_a_region_shrinks_under_a_request(server, objects, victim, left, batched):
    regions = source, target = objects.region(ROW), objects.region(size=ROW.nbytes)
    connection = queue_row(server, source, target)
    regions[victim].truncate(left)
    release_row(server, batched)
    reply = connection.receive()
    assert reply.status == 400
    assert f"region '{regions[victim].name}' has shrunk" in reply.error
    assert f"now has {left} bytes" in reply.error

    arguments = "double", {"INPUT0": source.tensor(ROW)}, {"OUTPUT0": target.range()}
    assert shared.infer(server, "http", *arguments).shows(400, "has shrunk")
    source.write((-ROW).tobytes())
    target.truncate(ROW.nbytes)
    assert shared.infer(server, "http", *arguments).status == 200
    assert target.read() == (ROW * -2).tobytes()


def test_what_is_left_of_a_region_still_serves(server, objects):
    source, target = objects.region(ROW, size=ROW.nbytes), objects.region(size=ROW.nbytes)
    doomed = send(server, "pairs", {"INPUT0": source.tensor(ROW, offset=ROW.nbytes)}, {})
    server.wait_for_pending("pairs", 1)
    source.truncate(ROW.nbytes)
    inputs = {"INPUT0": source.tensor(ROW, byte_size=ROW.nbytes)}
    assert shared.infer(server, "http", "pairs", inputs, {"OUTPUT0": target.range()}).status == 200
    assert target.read() == (ROW * 2).tobytes()
    assert "has shrunk" in doomed.receive().error


def test_an_unregistered_region_stays_until_its_last_request_ends(server, objects):
    source, target = objects.region(ROW), objects.region(size=ROW.nbytes)
    objects.region(size=1)
    connection = queue_row(server, source, target)
    server.grpc.unregister_system_shared_memory()
    source.path.unlink()
    assert registered(server) == sorted([source.name, target.name])
    release_row(server)
    assert connection.receive().status == 200
    assert registered(server) == []
    assert target.read() == (ROW * 2).tobytes()


def test_a_name_can_be_registered_anew_while_its_old_region_is_in_use(server, objects):
    source, target = objects.region(ROW), objects.region(size=ROW.nbytes)
    successor = objects.object(size=ROW.nbytes)
    connection = queue_row(server, source, target)
    server.http.unregister_system_shared_memory(target.name)
    server.http.register_system_shared_memory(target.name, successor.key, successor.size)
    release_row(server)
    assert connection.receive().status == 200
    assert (target.read(), successor.read()) == ((ROW * 2).tobytes(), bytes(ROW.nbytes))
    assert server.http.get_system_shared_memory_status(target.name)[0]["key"] == successor.key


def test_a_running_request_keeps_its_memory_after_its_caller_has_gone(server, objects, gate):
    data = np.arange(4, dtype=np.int32).reshape(1, 4)
    source, target = objects.region(data), objects.region(size=data.nbytes)
    connection = send(server, "held", {"INPUT0": source.tensor(data)}, {"OUTPUT0": target.range()})
    execution = gate.next()
    connection.close()
    server.http.unregister_system_shared_memory()
    execution.answer()
    wait_until(lambda: registered(server) == [], "the regions to go")


def test_indices_are_copied_when_the_request_arrives(server, objects, gate):
    data = np.arange(WIDE, dtype=np.int32).reshape(1, WIDE)
    source = objects.region(data)
    connection = send(server, "held", {"INPUT0": source.tensor(data)}, {})
    execution = gate.next()
    source.truncate(0)
    execution.answer()
    assert connection.receive().outputs() == {"OUTPUT0": data[0].tolist()}


def test_bulk_data_is_read_where_it_lies(server, objects):
    source, target = objects.region(ROW), objects.region(size=ROW.nbytes)
    connection = queue_row(server, source, target)
    source.write((ROW * 3).tobytes())
    release_row(server)
    assert connection.receive().status == 200
    assert target.read() == (ROW * 6).tobytes()


@pytest.mark.parametrize(
    ("model", "datatype", "good", "expected"),
    [
        ("gather", "INT64", np.ones(WIDE, np.int64).tobytes(), np.full(WIDE, 20).tobytes()),
        ("identity_bytes", "BYTES", wire.prefixed(*[b"four"] * WIDE), None),
    ],
    ids=["indices", "lengths"],
)
def test_a_region_is_rewritten_and_truncated_without_pause(
    server, objects, model, datatype, good, expected
):
    source, target = objects.region(good), objects.region(size=len(good))
    inputs = {"INPUT0": {"datatype": datatype, "shape": [WIDE], "parameters": source.range()}}
    arguments = model, inputs, {"OUTPUT0": target.range()}
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            source.write(b"\x7f" * len(good))
            source.write(good)
            for region in (source, target):
                region.truncate(0)
                region.write(good)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            statuses = {shared.infer(server, "http", *arguments).status for _ in range(150)}
        finally:
            stop.set()
        churning.result()
    assert statuses <= {200, 400, 500, 503}
    assert shared.infer(server, "http", *arguments).status == 200
    assert target.read() == (expected or good)
