"""Tensors in system shared memory: registering, inference, and what real Triton answers."""

import os
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.utils.shared_memory as client_memory
from tritonclient.utils import InferenceServerException

from harness import clients, ensembles, models, oracle, repeat, rpc, shared, wire

SMALL = np.arange(16, dtype=np.int32).reshape(1, 16)
WIDE = 4096  # elements: enough for a tensor to be used in place


def served():
    return [
        models.add_sub(),
        models.add_sub("wide", "FP32", (WIDE,)),
        models.add_sub("cached", "FP32", (WIDE,), config="response_cache { enable: true }"),
        ensembles.ensemble(
            "chain",
            [models.Tensor(f"INPUT{i}", "FP32", (WIDE,)) for i in range(2)],
            [models.Tensor(f"OUTPUT{i}", "FP32", (WIDE,)) for i in range(2)],
            ensembles.step("wide", "INPUT0=INPUT0 INPUT1=INPUT1", "OUTPUT0=OUTPUT0"),
            ensembles.step("wide", "INPUT0=OUTPUT0 INPUT1=INPUT1", "OUTPUT0=OUTPUT1"),
        ),
        *(models.identity(datatype) for datatype in models.DTYPES),
    ]


@pytest.fixture(scope="module")
def server(serve_module):
    flags = [shared.FLAG, f"--cache-config=local,size={2**20}"]
    return serve_module(*served(), repeat.model(), flags=flags)


@pytest.fixture
def objects(server):
    with shared.Objects(server) as made:
        yield made


def registered(server):
    return [entry["name"] for entry in server.http.get_system_shared_memory_status()]


# Registering


def test_it_is_off_unless_allowed(serve, objects):
    closed = serve(models.add_sub())
    region = objects.object(SMALL)
    with pytest.raises(InferenceServerException, match="Client shared memory is disabled"):
        closed.grpc.register_system_shared_memory(region.name, region.key, region.size)
    answer = shared.infer(closed, "http", "add_sub", {"INPUT0": region.tensor(SMALL)}, {})
    assert answer.shows(404, "without --allow-client-shm")


def test_status_lists_regions_by_name(server, objects):
    region = objects.object(size=100)
    for name in ("b", 'a"\n', "ab", "a"):
        server.grpc.register_system_shared_memory(name, region.key, 90, offset=7)
    assert registered(server) == ["a", 'a"\n', "ab", "b"]
    assert server.http.get_system_shared_memory_status("ab") == [
        {"name": "ab", "key": region.key, "offset": 7, "byte_size": 90}
    ]
    server.grpc.unregister_system_shared_memory("a")
    server.grpc.unregister_system_shared_memory("never")
    assert registered(server) == ['a"\n', "ab", "b"]
    with pytest.raises(InferenceServerException, match="Unable to find system shared memory"):
        server.grpc.get_system_shared_memory_status("a")
    with pytest.raises(InferenceServerException, match="'b' already in manager"):
        server.grpc.register_system_shared_memory("b", region.key, 1)


@pytest.mark.parametrize(
    ("offset", "size"), [(0, 65), (1, 64), (64, 1), (65, 0), (2**64 - 1, 2), (2, 2**64 - 1)]
)
def test_a_region_must_lie_within_its_object(server, objects, offset, size):
    region = objects.object(size=64)
    with pytest.raises(InferenceServerException, match=r"invalid args.*the 64 bytes of"):
        server.grpc.register_system_shared_memory("r", region.key, size, offset)
    assert registered(server) == []


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ("", "invalid shm key"),
        ("///", "invalid shm key"),
        ("/a/b", "not a path"),
        ("/a\0b", "no NUL"),
        ("/" * 2000 + "a", "at most 1024 bytes"),
        ("//triton_python_backend_shm_region_1", "reserved prefix"),
        ("/whelk-test-absent", "create it first"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_a_bad_key_is_explained(server, key, words):
    reply = server.post("/v2/systemsharedmemory/region/r/register", {"key": key, "byte_size": 1})
    assert reply.status == 400
    assert words in reply.error


def test_a_key_must_name_memory(server, objects, tmp_path):
    pipe, link = objects.object(), objects.object()
    pipe.path.unlink()
    os.mkfifo(pipe.path)
    link.path.unlink()
    (tmp_path / "file").write_bytes(b"private")
    link.path.symlink_to(tmp_path / "file")
    for region, words in ((pipe, "not a shared-memory object"), (link, "Unable to open")):
        with pytest.raises(InferenceServerException, match=words):
            server.grpc.register_system_shared_memory("r", region.key, 1)


def test_regions_leave_descriptors_for_connections(serve):
    server = serve(models.add_sub(), flags=[shared.FLAG], wrapper=["prlimit", "--nofile=200:200"])
    with shared.Objects(server) as objects:
        region = objects.object(size=8)
        for _ in range(2):
            for number in range(50):
                server.grpc.register_system_shared_memory(str(number), region.key, 8)
            with pytest.raises(InferenceServerException, match="50 regions are registered"):
                server.grpc.register_system_shared_memory("more", region.key, 8)
            server.grpc.unregister_system_shared_memory()
        assert region.name not in Path(f"/proc/{server.process.pid}/maps").read_text()


# Inference


@pytest.mark.parametrize("kind", clients.KINDS)
def test_with_nvidias_clients(server, objects, kind):
    key = objects.object(size=256).key
    memory = client_memory.create_shared_memory_region("all", key, 256)
    client_memory.set_shared_memory_region(memory, [SMALL, SMALL * 3])
    with clients.connect(server, kind) as client:
        client.call("register_system_shared_memory", "all", key, 256)
        inputs = [client.api.InferInput(f"INPUT{i}", [1, 16], "INT32") for i in range(2)]
        outputs = [client.api.InferRequestedOutput(f"OUTPUT{i}") for i in range(2)]
        for place, tensor in enumerate(inputs + outputs):
            tensor.set_shared_memory("all", 64, offset=64 * place)
        client.call("infer", "add_sub", inputs, outputs=outputs)
    results = client_memory.get_contents_as_numpy(memory, np.int32, [2, 16], offset=128).tolist()
    client_memory.destroy_shared_memory_region(memory)
    assert results == [(SMALL[0] * 4).tolist(), (SMALL[0] * -2).tolist()]


@pytest.mark.parametrize("offset", [0, 3], ids=["aligned", "misaligned"])
@pytest.mark.parametrize("count", [0, 5, 3 * WIDE])
def test_every_type_and_size_comes_back_and_nothing_else_is_written(server, objects, count, offset):
    for datatype, dtype in models.DTYPES.items():
        if datatype == "BYTES":
            data = wire.prefixed(*(b"x" * (i % 4) for i in range(count)))
        else:
            data = (np.arange(count) % 97).astype(dtype).tobytes()
        source = objects.region(bytes(offset) + data)
        target = objects.region(b"\xee" * (offset + len(data) + 9))
        tensor = {"datatype": datatype, "shape": [count], "parameters": source.range(offset=offset)}
        model = f"identity_{datatype.lower()}"
        outputs = {"OUTPUT0": target.range(offset=offset)}
        answer = shared.infer(server, "http", model, {"INPUT0": tensor}, outputs)
        assert answer.error is None
        assert answer.content["outputs"] == [
            {"name": "OUTPUT0", "datatype": datatype, "shape": [count]}
        ]
        assert target.read() == b"\xee" * offset + data + b"\xee" * 9, datatype


def test_a_region_may_start_anywhere_in_its_object(server, objects):
    region = objects.object(bytes(5001) + SMALL.tobytes())
    server.http.register_system_shared_memory("tail", region.key, 64, offset=5001)
    tensor = region.tensor(SMALL[0], byte_size=64, name="tail")
    answer = shared.infer(server, "http", "identity_int32", {"INPUT0": tensor}, {})
    assert answer.content["outputs"][0]["data"] == SMALL[0].tolist()


def test_raw_entries_are_for_the_inputs_outside_shared_memory(server, objects):
    region = objects.region(SMALL)
    inputs = {
        "INPUT0": region.tensor(SMALL),
        "INPUT1": shared.describe(SMALL) | {"data": (SMALL * 2).tobytes()},
    }
    request = shared.message("add_sub", inputs, {"OUTPUT0": {}, "OUTPUT1": region.range()})
    outputs = rpc.outputs(server.stub.ModelInfer(request))
    assert outputs == {"OUTPUT0": (SMALL * 3).tobytes(), "OUTPUT1": b""}
    assert region.read() == (-SMALL).tobytes()

    request.raw_input_contents.append(SMALL.tobytes())
    code, details = rpc.failure(server.stub.ModelInfer, request)
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert "not in shared memory" in details


@pytest.mark.parametrize("alias", [False, True], ids=["one region", "two regions"])
def test_outputs_may_overwrite_the_inputs(server, objects, alias):
    left = np.arange(WIDE, dtype=np.float32).reshape(1, WIDE)
    right = left * 5
    first, second = objects.region(left), objects.region(right)
    outputs = {"OUTPUT0": first.range(), "OUTPUT1": second.range()}
    for name, region in zip(outputs, (first, second), strict=True) if alias else ():
        server.http.register_system_shared_memory(name, region.key, region.size)
        outputs[name] = region.range(name=name)
    inputs = {"INPUT0": first.tensor(left), "INPUT1": second.tensor(right)}
    assert shared.infer(server, "grpc", "wide", inputs, outputs).error is None
    assert first.read() == (left + right).tobytes()
    assert second.read() == (left - right).tobytes()


@pytest.mark.parametrize(("model", "factor"), [("cached", -1), ("chain", 5)])
def test_through_the_cache_and_an_ensemble(server, objects, model, factor):
    row = np.arange(WIDE, dtype=np.float32).reshape(1, WIDE)
    regions = left, right, first, second = [objects.region(size=row.nbytes) for _ in range(4)]
    inputs = {"INPUT0": left.tensor(row), "INPUT1": right.tensor(row)}
    outputs = {"OUTPUT0": first.range(), "OUTPUT1": second.range()}
    for scale in (1, 2, 1):
        for region, times in zip(regions, (1, 2, 0, 0), strict=True):
            region.write((row * scale * times + 0.0).tobytes())
        assert shared.infer(server, "grpc", model, inputs, outputs).error is None
        assert first.read() == (row * scale * 3).tobytes()
        assert second.read() == (row * scale * factor + 0.0).tobytes()
    assert server.statistics(model)["inference_stats"]["cache_hit"]["count"] == (model == "cached")


@pytest.mark.parametrize("protocol", shared.PROTOCOLS)
def test_an_output_that_does_not_fit_writes_nothing(server, objects, protocol):
    data = np.ones(WIDE, np.float32)
    source, target = objects.region(data), objects.region(size=data.nbytes)
    outputs = {"OUTPUT0": target.range(data.nbytes - 1)}
    answer = shared.infer(
        server, protocol, "identity_fp32", {"INPUT0": source.tensor(data)}, outputs
    )
    assert answer.status in (400, grpc.StatusCode.INVALID_ARGUMENT, None)
    assert "output 'OUTPUT0' (16383 bytes) should be at least 16384 bytes" in answer.error
    assert target.read() == bytes(data.nbytes)


def test_lengths_of_bytes_cannot_reach_past_their_range(server, objects):
    region = objects.region(wire.prefixed(b"public and secret"))
    tensor = {"datatype": "BYTES", "shape": [1], "parameters": region.range(10)}
    answer = shared.infer(server, "http", "identity_bytes", {"INPUT0": tensor}, {})
    assert answer.status == 400
    assert "secret" not in answer.error


@pytest.mark.parametrize(
    ("protocol", "change", "words"),
    [
        ("http", {"shared_memory_offset": 32, "shared_memory_byte_size": 2**64 - 32}, "overflow"),
        ("http", {"shared_memory_offset": 2**64 - 32}, "Invalid offset for"),
        ("http", {"shared_memory_offset": -1}, "Unable to parse 'shared_memory_offset'"),
        ("http", {"shared_memory_byte_size": None}, "'shared_memory_byte_size' of input"),
        ("grpc", {"shared_memory_offset": -1}, "expected >= 0. Found -1"),
        ("grpc", {"shared_memory_byte_size": -1}, "expected >= 0. Found -1"),
        ("grpc", {"shared_memory_byte_size": 2**63 - 1}, "has 64 bytes"),
    ],
)
def test_a_bad_range_is_explained(server, objects, protocol, change, words):
    tensor = objects.region(SMALL).tensor(SMALL[0])
    merged = tensor["parameters"] | change
    tensor["parameters"] = {key: value for key, value in merged.items() if value is not None}
    answer = shared.infer(server, protocol, "identity_int32", {"INPUT0": tensor}, {})
    assert answer.status in (400, grpc.StatusCode.INVALID_ARGUMENT)
    assert words in answer.error


def test_each_response_of_a_decoupled_model_goes_to_the_region(server, objects):
    values = np.array([4, 5, 6], np.int32)
    source, target = objects.region(values), objects.region(size=4)
    outputs = {"OUT": target.range(), "IDX": {}}
    request = shared.message("repeat", {"IN": source.tensor(values)}, outputs)
    replies = server.stub.ModelStreamInfer(iter([request]))
    assert [rpc.outputs(reply.infer_response) for reply in replies] == [
        {"OUT": b"", "IDX": np.uint32(index).tobytes()} for index in range(3)
    ]
    assert target.read() == values[2].tobytes()


# Beside real Triton


@pytest.fixture(scope="module")
def triton(serve_module):
    return serve_module(models.add_sub(), program="triton")


def without(key):
    return lambda whole: {name: value for name, value in whole.items() if name != key}


def having(**changes):
    return lambda whole: whole | changes


# What becomes of the parameters of INPUT0 and of OUTPUT0. OUTPUT1 is always classified.
CASES = {
    "success": (having(), having()),
    "no offset": (without("shared_memory_offset"), without("shared_memory_offset")),
    "unknown region": (having(shared_memory_region="absent"), having()),
    "offset at the end": (having(), having(shared_memory_offset=64)),
    "past the end": (having(), having(shared_memory_offset=1)),
    "input too short": (having(shared_memory_byte_size=60), having()),
    "classified": (having(), having(classification=2)),
}
HTTP_CASES = {"binary": (having(), having(binary_data=True))}
GRPC_CASES = {
    "no size": (without("shared_memory_byte_size"), having()),
    "no region": (having(), without("shared_memory_region")),
}


@pytest.mark.parametrize("protocol", shared.PROTOCOLS)
def test_answers_are_tritons(server, triton, protocol):
    cases = CASES | (HTTP_CASES if protocol == "http" else GRPC_CASES)
    with shared.Objects(server, triton) as objects:
        left, right, target = objects.region(SMALL), objects.region(-SMALL), objects.region(size=64)
        for name, (change_input, change_output) in cases.items():
            inputs = {
                "INPUT0": shared.describe(SMALL) | {"parameters": change_input(left.range())},
                "INPUT1": right.tensor(-SMALL),
            }
            outputs = {"OUTPUT0": change_output(target.range()), "OUTPUT1": {"classification": 2}}
            theirs, ours = (
                shared.infer(each, protocol, "add_sub", inputs, outputs)
                for each in (triton, server)
            )
            assert (ours.error is None) == (name in ("success", "no offset")), name
            oracle.compare(theirs, ours)
