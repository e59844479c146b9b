"""Triton 1's API, spoken directly over HTTP and gRPC."""

import re
import struct

import numpy as np
import pytest

from harness import ensembles, models, repeat, sequences, shared, v1, wire
from harness.models import Tensor
from harness.waiting import wait_until

BOTH = 'input { name: "INPUT0" } input { name: "INPUT1" }'
SUM = 'output { name: "OUTPUT0" }'
A = np.arange(32, dtype=np.int32)
B = np.full(32, 5, np.int32)
LABELS = ("cat", 'say "hi"', "émeu", "dog")
BINARY = "?format=binary"


@pytest.fixture(scope="module")
def server(serve_module):
    labelled = ensembles.ensemble(
        "chain",
        [Tensor("IN", "FP32", (4,))],
        [Tensor("OUT", "FP32", (4,))],
        ensembles.step("classifier", "INPUT0=IN", "OUTPUT0=OUT"),
    )
    return serve_module(
        models.add_sub(config="dynamic_batching { priority_levels: 2 default_priority_level: 1 }"),
        models.identity("BYTES", max_batch_size=8),
        models.identity("FP32", (-1, 2)),
        models.identity("BOOL", (2,)),
        models.classifier(labels=LABELS, max_batch_size=8),
        models.classifier("wide", labels=[f"label {i}" for i in range(1000)], max_batch_size=8),
        models.lookup(
            "counted", max_batch_size=8, versions=(1, 2), config="version_policy { all {} }"
        ),
        models.versioned(config="version_policy { all {} }"),
        models.transpose(),
        sequences.summer("summer"),
        repeat.model(),
        labelled,
        program="trtserver",
    )


def status(server, model=""):
    return server.get(f"/api/status/{model}?format=json").json()


def test_health(server):
    for mode in ("live", "ready"):
        reply = server.get(f"/api/health/{mode}")
        assert (reply.status, reply.body, v1.outcome(reply)) == (200, b"", ("SUCCESS", ""))
        assert v1.at(v1.call(server, "Health", {1: mode}), 2) == 1
    assert 'server_id: "inference:0"' in reply.headers["NV-Status"]
    assert int(status(server)["healthStats"]["success"]["count"]) >= 4


def test_status_as_text(server):
    text = server.get("/api/status").body.decode()
    assert text.startswith('id: "inference:0"\nversion: "')
    assert "\nready_state: SERVER_READY\n" in text
    assert server.get("/api/status/").body.count(b"model_status {") == 12

    text = server.get("/api/status/transpose").body.decode()
    assert text.count("model_status {") == 1
    assert (
        'model_status {\n  key: "transpose"\n  value {\n    config {\n      name: "transpose"\n'
        '      platform: "onnxruntime_onnx"\n'
    ) in text
    assert "        reshape {\n          shape: 2\n          shape: 3\n        }\n" in text
    assert (
        "    version_status {\n      key: 1\n      value {\n        ready_state: MODEL_READY\n"
        in text
    )


def test_status_has_only_the_config_fields_of_1_12(server):
    text = server.get("/api/status").body.decode()
    assert not re.search(r"\b(backend|state|model_transaction_policy|runtime)\b", text)
    assert status(server, "repeat")["modelStatus"]["repeat"]["config"]["platform"] == "repeat"


def test_status_as_json_and_on_the_wire(server):
    reply = server.get("/api/status/add_sub", {"Accept": "application/json"})
    config = reply.json()["modelStatus"]["add_sub"]["config"]
    assert config["input"][0] == {"name": "INPUT0", "dataType": "TYPE_INT32", "dims": ["16"]}
    assert config["dynamicBatching"] == {
        "preferredBatchSize": [4, 8],
        "priorityLevels": 2,
        "defaultPriorityLevel": 1,
    }
    assert config["instanceGroup"][0]["count"] == 1
    assert isinstance(reply.json()["uptimeNs"], str)

    over_http = server.get("/api/status/add_sub" + BINARY)
    assert over_http.headers["Content-Type"] == "application/octet-stream"
    for message in (over_http.body, v1.at(v1.call(server, "Status", {1: "add_sub"}), 2)):
        assert (v1.at(message, 1), v1.at(message, 7), v1.at(message, 4, 1)) == (
            b"inference:0",
            2,
            b"add_sub",
        )
        assert v1.at(message, 4, 2, 1, 4) == 8
        assert v1.at(message, 4, 2, 1, 5, 4) == b"\x10"  # packed dims
        assert v1.at(message, 4, 2, 2, 2, 1) == 1


def test_statistics_are_by_version_and_request_batch_size(server):
    for version, indices in [(1, [0]), (1, [0, 1, 2]), (1, [2, 1, 0]), (1, [9, 9]), (2, [1, 1])]:
        header = f'batch_size: {len(indices)} input {{ name: "INPUT0" }} {SUM}'
        reply = v1.infer(server, f"counted/{version}", header, np.int64(indices).tobytes())
        assert reply.status == (400 if 9 in indices else 200)
    # Today's API adds to the same record.
    assert server.infer("counted/versions/2", wire.inputs(INPUT0=np.int64([[0]]))).status == 200

    def versions():
        return status(server, "counted")["modelStatus"]["counted"]["versionStatus"]

    def counts():
        return {
            (version, size, kind): int(duration["count"])
            for version, entry in versions().items()
            for size, stats in entry.get("inferStats", {}).items()
            for kind, duration in stats.items()
        }

    successes = {("1", "1"): 1, ("1", "3"): 2, ("2", "1"): 1, ("2", "2"): 1}
    expected = {
        (*key, kind): count
        for key, count in successes.items()
        for kind in ("success", "compute", "queue")
    }
    wait_until(lambda: counts() == expected | {("1", "2", "failed"): 1}, "the statistics")
    first = versions()["1"]
    assert first["modelInferenceCount"] == "7"
    assert int(first["lastInferenceTimestampMilliseconds"]) > 1.6e12
    times = {
        kind: int(each.get("totalTimeNs", 0)) for kind, each in first["inferStats"]["3"].items()
    }
    assert times["success"] >= times["compute"] + times["queue"] > 0


def test_repository_index(server):
    names = re.findall(
        r'models {\n  name: "(\w+)"\n}\n', server.get("/api/repository/index").body.decode()
    )
    assert names == sorted(status(server)["modelStatus"])
    listed = v1.decode(v1.at(v1.call(server, "Repository", {1: 1}), 2))[1]
    assert [v1.at(entry, 1).decode() for entry in listed] == names


def test_raw_outputs_over_http(server):
    header = f'id: 7 batch_size: 2 {BOTH} output {{ name: "OUTPUT1" }} {SUM}'
    reply = v1.infer(server, "add_sub", header, A.tobytes() + B.tobytes())
    assert v1.outcome(reply) == ("SUCCESS", "")
    line = reply.headers["NV-InferResponse"]
    order = re.findall(r'name: "(OUTPUT.)"', line)
    outputs = " ".join(
        f'output {{ name: "{name}" raw {{ dims: 16 batch_byte_size: 128 }} }}' for name in order
    )
    assert line == f'model_name: "add_sub" model_version: 1 batch_size: 2 {outputs} id: 7'
    expected = {"OUTPUT0": (A + B).tobytes(), "OUTPUT1": (A - B).tobytes()}
    assert sorted(order) == sorted(expected)
    assert reply.body[:256] == b"".join(expected[name] for name in order)
    assert reply.body[256:].decode().split() == line.split()
    assert reply.body[256:].startswith(b'model_name: "add_sub"\nmodel_version: 1\n')

    trailer = v1.infer(server, "add_sub", header, A.tobytes() + B.tobytes(), BINARY).body[256:]
    described = [{1: name, 2: {1: b"\x10", 2: 128}} for name in order]
    assert trailer == v1.encode({1: "add_sub", 2: 1, 3: 2, 4: described, 5: 7})


@pytest.mark.parametrize("rows", [1, 300_000])
def test_variable_shapes_in_a_model_that_does_not_batch(server, rows):
    data = np.arange(2 * rows, dtype=np.float32).tobytes()
    header = f'batch_size: 1 input {{ name: "INPUT0" dims: [{rows}, 2] }} {SUM}'
    reply = v1.infer(server, "identity_fp32", header, data)
    assert reply.body.startswith(data)
    assert (
        f"raw {{ dims: {rows} dims: 2 batch_byte_size: {len(data)} }}"
        in reply.headers["NV-InferResponse"]
    )
    meta = {1: 1, 2: {1: "INPUT0", 2: [rows, 2]}, 3: {1: "OUTPUT0"}}
    response = v1.call(server, "Infer", {4: data, 3: meta, 2: -1, 1: "identity_fp32"})
    assert v1.decode(response)[3] == [data]


def test_raw_outputs_over_grpc(server):
    many = [np.tile(each, 4) for each in (A, B)]
    inputs = {"INPUT1": many[1].tobytes(), "INPUT0": many[0].tobytes()}
    request = v1.request("add_sub", inputs, ["OUTPUT0", "OUTPUT1"], 8, more={5: 2**64 - 1})
    response = v1.call(server, "Infer", request)
    meta = v1.decode(v1.at(response, 2))
    assert (meta[1], meta[2], meta[3], meta[5]) == ([b"add_sub"], [1], [8], [2**64 - 1])
    assert dict(zip((v1.at(each, 1) for each in meta[4]), v1.decode(response)[3])) == {
        b"OUTPUT0": (many[0] + 5).tobytes(),
        b"OUTPUT1": (many[0] - 5).tobytes(),
    }


def test_only_listed_outputs_come_back(server):
    body = A.tobytes() + B.tobytes()
    reply = v1.infer(server, "add_sub", f"batch_size: 2 {BOTH} {SUM}", body)
    assert reply.body.startswith((A + B).tobytes() + b"model_name")
    reply = v1.infer(server, "add_sub", f"batch_size: 2 {BOTH}", body)
    assert reply.body == b'model_name: "add_sub"\nmodel_version: 1\nbatch_size: 2\n'


def test_versions(server):
    one = struct.pack("<i", 10)
    for path, number, ran in [("versioned", -1, 3), ("versioned/2", 2, 2)]:
        reply = v1.infer(server, path, f'batch_size: 1 input {{ name: "INPUT0" }} {SUM}', one)
        assert reply.body.startswith(struct.pack("<i", 10 + ran))
        response = v1.call(
            server, "Infer", v1.request("versioned", {"INPUT0": one}, ["OUTPUT0"], 1, number)
        )
        assert (v1.at(response, 2, 2), v1.at(response, 3)) == (ran, struct.pack("<i", 10 + ran))


def test_strings(server):
    data = wire.prefixed(b"a", b"", "é".encode(), b"long" * 100)
    header = f'batch_size: 2 input {{ name: "INPUT0" dims: 2 batch_byte_size: {len(data)} }} {SUM}'
    assert v1.infer(server, "identity_bytes", header, data).body.startswith(data + b"model_name")
    meta = {1: 2, 2: {1: "INPUT0", 2: 2, 3: len(data)}, 3: {1: "OUTPUT0"}}
    assert (
        v1.at(v1.call(server, "Infer", {1: "identity_bytes", 2: -1, 3: meta, 4: data}), 3) == data
    )


@pytest.mark.parametrize(
    ("model", "source", "target"), [("classifier", "INPUT0", "OUTPUT0"), ("chain", "IN", "OUT")]
)
def test_classes(server, model, source, target):
    scores = np.float32([[0.25, 0.1, 1 / 3, 0], [4, 5, -1, -2]]).tobytes()
    header = f'batch_size: 2 input {{ name: "{source}" }} '
    header += f'output {{ name: "{target}" cls {{ count: 2 }} }}'
    reply = v1.infer(server, model, header, scores, BINARY)
    assert reply.headers["NV-InferResponse"].endswith(
        r'batch_classes { cls { idx: 2 value: 0.333333343 label: "\303\251meu" } '
        r'cls { value: 0.25 label: "cat" } } '
        r'batch_classes { cls { idx: 1 value: 5 label: "say \"hi\"" } '
        r'cls { value: 4 label: "cat" } } }'
    )
    response = v1.call(
        server, "Infer", v1.request(model, {source: scores}, [{1: target, 3: {1: 2}}], 2)
    )
    assert v1.at(response, 2) == reply.body
    assert v1.decode(response)[3] == [b""]
    best = v1.decode(v1.at(reply.body, 4, 3, 1))
    assert best == {1: [2], 2: [np.float32(1 / 3)], 3: ["émeu".encode()]}


def test_classes_that_would_burst_a_header_are_in_the_body_alone(server):
    header = 'batch_size: 8 input { name: "INPUT0" } output { name: "OUTPUT0" cls { count: 5000 } }'
    reply = v1.infer(server, "wide", header, np.arange(8000, dtype=np.float32).tobytes(), BINARY)
    assert reply.headers["NV-InferResponse"].endswith('output { name: "OUTPUT0" }')
    rows = v1.decode(v1.at(reply.body, 4))[3]
    assert [len(v1.decode(row)[1]) for row in rows] == [1000] * 8
    assert v1.at(rows[7], 1, 3) == b"label 999"


def test_a_stream_runs_sequences_and_answers_in_order(server):
    def step(number, sequence, flags, value):
        return v1.request(
            "summer",
            {"x": struct.pack("<i", value)},
            ["y"],
            more={4: sequence, 5: number, 6: flags},
        )

    messages = [step(1, 2**63, 1, 3), step(2, 9, 1, 50), step(3, 77, 0, 1), step(4, 2**63, 2, 4)]
    messages += [v1.request("absent", {}, [], more={5: 5}), step(6, 9, 2, 1)]
    responses = list(v1.stream(server, messages))
    assert [v1.at(each, 2, 5) for each in responses] == [1, 2, 3, 4, 5, 6]
    assert [
        np.frombuffer(b"".join(v1.decode(each)[3]), np.int32).tolist() for each in responses
    ] == [[3], [50], [], [7], [], [51]]
    assert "START flag" in v1.outcome(responses[2])[1]
    assert v1.outcome(responses[4])[0] == "UNAVAILABLE"


def test_a_sequence_over_http(server):
    for flags, total in [(1, 6), (0, 12), (2, 18)]:
        header = f"correlation_id: 5 flags: {flags} "
        header += 'batch_size: 1 input { name: "x" } output { name: "y" }'
        assert v1.infer(server, "summer", header, struct.pack("<i", 6)).body[:4] == struct.pack(
            "<i", total
        )


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_shared_memory(server, protocol):
    def control(path, message):
        if protocol == "grpc":
            return v1.outcome(v1.call(server, "SharedMemoryControl", message))
        return v1.outcome(server.post(f"/api/sharedmemorycontrol/{path}"))

    def regions():
        if protocol == "grpc":
            listed = v1.decode(v1.at(v1.call(server, "SharedMemoryControl", {4: {}}), 2))
            assert listed[1] == listed[2]  # generated stubs read one, and NVIDIA's client the other
            return listed[1]
        return v1.decode(server.get("/api/sharedmemorycontrol/status" + BINARY).body)[2]

    def infer(input_size=128, output_size=256):
        if protocol == "http":
            header = (
                'batch_size: 2 input { name: "INPUT0" '
                f'shared_memory {{ name: "r" byte_size: {input_size} }} }} '
                'input { name: "INPUT1" } output { name: "OUTPUT0" '
                f'shared_memory {{ name: "r" offset: 128 byte_size: {output_size} }} }}'
            )
            reply = v1.infer(server, "add_sub", header, B.tobytes(), BINARY)
            return v1.outcome(reply), reply.body
        inputs = [{1: "INPUT0", 4: {1: "r", 3: input_size}}, {1: "INPUT1"}]
        meta = {1: 2, 2: inputs, 3: {1: "OUTPUT0", 4: {1: "r", 2: 128, 3: output_size}}}
        response = v1.call(server, "Infer", {1: "add_sub", 2: -1, 3: meta, 4: B.tobytes()})
        assert v1.decode(response)[3] in ([b""], [])
        return v1.outcome(response), v1.at(response, 2)

    with shared.Objects(server) as objects:
        key = (region := objects.object(bytes(64) + A.tobytes(), 256)).key
        for name in ("r", "s", "t"):
            registered = control(
                f"register/{name}/{key}/64/384", {1: {1: name, 2: {1: key, 2: 64}, 4: 384}}
            )
            assert registered == ("SUCCESS", "")
        assert regions()[0] == v1.encode({1: "r", 2: {1: key, 2: 64}, 5: 384})
        assert (
            control(f"register/r/{key}/0/8", {1: {1: "r", 2: {1: key}, 4: 8}})[0]
            == "ALREADY_EXISTS"
        )

        outcome, meta = infer()
        assert outcome == ("SUCCESS", "")
        assert v1.at(meta, 4, 2, 2) == 128
        assert region.read()[192:] == (A + B).tobytes() + bytes(128)
        assert "unexpected shared-memory size 64" in infer(input_size=64)[0][1]
        assert "should be at least 128 bytes" in infer(output_size=64)[0][1]
        assert infer(output_size=257)[0][0] == "INVALID_ARG"

        assert control("unregister/r", {2: {1: "r"}}) == ("SUCCESS", "")
        assert [v1.at(each, 1) for each in regions()] == [b"s", b"t"]
        assert "'r'" in infer()[0][1]
        assert control("unregisterall", {3: {}}) == ("SUCCESS", "")
        assert regions() == []

    code, message = control("cudaregister/gpu/64/0", {1: {1: "gpu", 3: {1: b"short"}, 4: 64}})
    assert code != "SUCCESS"
    assert "CUDA" in message


@pytest.mark.parametrize(
    "header",
    [
        'batch_size:2,input:[{name:"INPUT0"},<name:\'INPUT1\';dims:[0x10]>];output:{name:"OUTPUT0"}',
        'batch_size: 02 input { dims: 020 name: "IN" \'PUT\' "\\060" } input { name: "\\x49NPUT1" '
        'dims: [] batch_byte_size: 128 } output { name: "OUTPUT0" cls { } } # a comment }',
    ],
)
def test_every_spelling_of_the_text_format(server, header):
    assert (
        v1.infer(server, "add_sub", header, A.tobytes() + B.tobytes()).body[:128]
        == (A + B).tobytes()
    )


ONE = 'batch_size: 1 input { name: "INPUT0"'


@pytest.mark.parametrize(
    ("model", "header", "size", "code", "words"),
    [
        (
            "absent",
            "batch_size: 1",
            0,
            "UNAVAILABLE",
            "Inference request for unknown model 'absent'",
        ),
        (
            "add_sub/9",
            "batch_size: 1",
            0,
            "UNAVAILABLE",
            "Inference request for unknown model 'add_sub'",
        ),
        ("repeat", "batch_size: 1", 0, "UNSUPPORTED", "is decoupled"),
        ("add_sub", BOTH, 128, "INVALID_ARG", "batch-size must be >= 1"),
        ("add_sub", f"batch_size: 9 {BOTH}", 1152, "INVALID_ARG", "batch-size must be <= 8"),
        ("versioned", "batch_size: 2", 8, "INVALID_ARG", "takes batch_size 1"),
        ("add_sub", f"batch_size: 1 {BOTH}", 127, "INVALID_ARG", "'INPUT1', expecting 64 bytes"),
        ("add_sub", f"batch_size: 1 {BOTH}", 129, "INVALID_ARG", "additional input data"),
        ("add_sub", ONE + "}", 64, "INVALID_ARG", "expected 2 inputs but got 1"),
        ("add_sub", ONE + '} input { name: "INPUT0" }', 128, "INVALID_ARG", "INPUT0"),
        ("add_sub", ONE + " dims: [1, 16] }", 64, "INVALID_ARG", "Expected [16], got [1,16]"),
        ("add_sub", ONE + " batch_byte_size: 60 }", 60, "INVALID_ARG", "expected 64, got 60"),
        ("add_sub", 'batch_size: 1 input { name: "X" }', 0, "INVALID_ARG", "['INPUT0', 'INPUT1']"),
        (
            "add_sub",
            f'batch_size: 1 {BOTH} output {{ name: "X" }}',
            128,
            "INVALID_ARG",
            "output 'X'",
        ),
        ("identity_fp32", ONE + "}", 8, "INVALID_ARG", "must specify input shape"),
        ("identity_fp32", ONE + " dims: [-1, 2] }", 8, "INVALID_ARG", "unexpected shape"),
        ("identity_fp32", ONE + f" dims: [{2**62}, 2] }}", 0, "INVALID_ARG", "too large"),
        ("identity_fp32", ONE + " dims: 1" * 65 + "}", 4, "INVALID_ARG", "at most 64 dimensions"),
        ("identity_bytes", ONE + " dims: 1 }", 4, "INVALID_ARG", "needs a batch_byte_size"),
        (
            "identity_bytes",
            ONE + " dims: 2 batch_byte_size: 4 }",
            4,
            "INVALID_ARG",
            "expected 2 string",
        ),
        (
            "identity_bool",
            ONE + '} output { name: "OUTPUT0" cls { count: 1 } }',
            2,
            "INVALID_ARG",
            "type 'BOOL'",
        ),
        (
            "versioned",
            ONE + "} output { cls { count: 1 } shared_memory {} }",
            4,
            "INVALID_ARG",
            "both cls and",
        ),
        ("add_sub", "input{}" * 4097, 0, "INVALID_ARG", "at most 4096 inputs"),
        ("add_sub", "input{" * 10_000, 0, "INVALID_ARG", "column 7: expected a field (name, dims"),
        ("add_sub", "input {", 0, "INVALID_ARG", "or '}', found the end"),
        ("add_sub", "batch: 1", 0, "INVALID_ARG", "found 'batch: 1'"),
        ("add_sub", "batch_size 1", 0, "INVALID_ARG", "expected ':'"),
        ("add_sub", "batch_size: 1 batch_size: 1", 0, "INVALID_ARG", "not been given yet"),
        ("add_sub", "batch_size: 4294967296", 0, "INVALID_ARG", "0 to 4294967295"),
        ("add_sub", "batch_size: 1.0", 0, "INVALID_ARG", "an integer"),
        ("add_sub", "id: 18446744073709551616", 0, "INVALID_ARG", "an integer"),
        ("add_sub", "id: -1", 0, "INVALID_ARG", "an integer"),
        ("add_sub", 'input { name: "a\\', 0, "INVALID_ARG", "closing quote"),
        ("add_sub", "input { dims: [1 2] }", 0, "INVALID_ARG", "',' or ']'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_inferences_over_http(server, model, header, size, code, words):
    reply = v1.infer(
        server,
        model,
        "id: 4 " * (not header.startswith("id")) * (code != "INVALID_ARG") + header,
        bytes(size),
    )
    assert (reply.status, reply.body) == (400, b"")
    assert v1.outcome(reply)[0] == code
    assert words in v1.outcome(reply)[1]
    assert reply.headers["NV-InferResponse"] == ("" if code == "INVALID_ARG" else "id: 4")


def test_every_cut_of_a_request_is_refused_cleanly(server):
    header = 'batch_size: 1 input: [<name: "INP" "\\125T0" dims: [0x1]>] output { name: "OUTPUT0" }'
    connection = server.connect()
    for end in range(len(header) + 1):
        reply = connection.request(
            "POST", "/api/infer/versioned", bytes(4), {"NV-InferRequest": header[:end]}
        )
        is_whole = header[:end].rstrip().endswith((">]", "}"))
        assert v1.outcome(reply)[0] == ("SUCCESS" if is_whole else "INVALID_ARG"), header[:end]
    message = v1.encode(v1.request("versioned", {"INPUT0": bytes(4)}, ["OUTPUT0"]))
    for end in range(len(message)):
        assert v1.outcome(v1.call(server, "Infer", message[:end]))[0] != "SUCCESS"


def test_a_callers_text_stays_text_in_a_header(server):
    reply = server.get("/api/status/a%22%0D%0ASet-Cookie:%20x%5C%FF%C3%A9")
    assert "Set-Cookie" not in reply.headers
    assert reply.headers["NV-Status"].isascii()
    message = "no status available for unknown model 'a\"\r\nSet-Cookie: x\\?é'"
    assert (reply.status, v1.outcome(reply)) == (400, ("INVALID_ARG", message))


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "nothing", 400),
        ("GET", "health/well", 400),
        ("GET", "repository/", 400),
        ("POST", "infer/", 400),
        ("POST", "infer/add_sub", 400),
        ("POST", "infer/add_sub/latest", 400),
        ("POST", "modelcontrol/load/add_sub", 400),
        ("POST", "sharedmemorycontrol/unregister/", 400),
        ("POST", "sharedmemorycontrol/register/r//key/0/99999999999999999999", 400),
        ("POST", "status", 405),
        ("GET", "infer/add_sub", 405),
        ("GET", "modelcontrol/unload/add_sub", 405),
        ("GET", "sharedmemorycontrol/unregisterall", 405),
    ],
)
def test_bad_routes(server, method, path, expected):
    reply = server.request(method, f"/api/{path}")
    assert (reply.status, reply.body) == (expected, b"")
    assert v1.outcome(reply)[1]


def test_a_nul_in_a_models_name_is_named(server):
    for reply in (
        server.get("/api/status/add_sub%00"),
        v1.call(server, "Status", {1: "add_sub\0"}),
        v1.infer(server, "add_sub%00", "batch_size: 1"),
    ):
        assert "holds a NUL character after 'add_sub'" in v1.outcome(reply)[1]


def test_a_compressed_body_is_refused(server):
    reply = v1.infer(server, "versioned", ONE + "}", bytes(4), headers={"Content-Encoding": "gzip"})
    assert v1.outcome(reply)[0] == "UNSUPPORTED"


@pytest.mark.parametrize(
    ("method", "message", "code", "words"),
    [
        (
            "Infer",
            v1.request("versioned", {}, [], version=0),
            "UNAVAILABLE",
            "-1 means the highest",
        ),
        ("Infer", v1.request("versioned", {}, [], version=-2), "INVALID_ARG", "'-2'"),
        ("Infer", v1.request(b"\xff", {}, []), "UNAVAILABLE", "unknown model '?'"),
        (
            "Infer",
            v1.request("versioned", {"INPUT0": bytes(4)}, []) | {4: bytes(3)},
            "INVALID_ARG",
            "size 3",
        ),
        (
            "Infer",
            v1.request("versioned", {"INPUT0": bytes(4)}, []) | {4: []},
            "INVALID_ARG",
            "raw_input needs",
        ),
        (
            "Infer",
            v1.request("versioned", {"INPUT0": bytes(4)}, []) | {4: [bytes(4)] * 2},
            "INVALID_ARG",
            "additional",
        ),
        ("Infer", {3: {2: {2: b"\x80"}}}, "INVALID_ARG", "not valid protobuf"),
        ("Infer", {3: {3: [{}] * 4097}}, "INVALID_ARG", "at most 4096 outputs"),
        ("Status", {1: "absent"}, "INVALID_ARG", "no status available for unknown model 'absent'"),
        ("Status", b"\x0a\x05", "INVALID_ARG", "not valid protobuf"),
        ("Status", {1: "a" * 2**20}, "INVALID_ARG", "the limit for this method"),
        ("Health", {1: "well"}, "UNKNOWN", "unknown health mode 'well'"),
        ("ModelControl", {1: "add_sub", 2: 2}, "INVALID_ARG", "unknown action type 2"),
        ("ModelControl", {2: 1}, "INVALID_ARG", "no model_name"),
        ("Repository", {}, "UNKNOWN", "set index"),
        ("SharedMemoryControl", {}, "UNKNOWN", "set one of"),
        ("SharedMemoryControl", {1: {1: "r"}}, "INVALID_ARG", "either system_shared_memory"),
        ("SharedMemoryControl", {2: {}}, "INVALID_ARG", "name of a region"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_over_grpc(server, method, message, code, words):
    outcome = v1.outcome(v1.call(server, method, message))
    assert outcome[0] == code
    assert words in outcome[1]
