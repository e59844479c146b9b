"""The same HTTP requests to whelk and to real Triton 2.51. See harness/oracle.py for the rule."""

import gzip
import math
import zlib
from typing import Any, NamedTuple

import numpy as np
import pytest

from harness import models, oracle, samples, wire
from harness.oracle import Differs, reworded

HEADERS = ("Content-Type", "Content-Encoding", wire.HEADER_LENGTH)
DECODERS = {None: bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}
RAW_BODY = {wire.HEADER_LENGTH: 0}
SUMS = wire.add_sub_request(rows=2)


class Request(NamedTuple):
    method: str
    path: str
    body: Any = None
    headers: Any = None


def get(path):
    return Request("GET", path)


def post(path, body=None, headers=None):
    return Request("POST", path, body, headers)


def infer(model, body, headers=None):
    return post(f"/v2/models/{model}/infer", body, headers)


def sums(**members):
    return infer("add_sub", SUMS | members)


def echo(datatype, shape, data, model=None, **members):
    """Sends one tensor to its type's identity model, as binary data if it is bytes."""
    body = {"inputs": [wire.tensor("INPUT0", datatype, shape, data)], **members}
    encoded = wire.binary_body(body) if isinstance(data, bytes) else (body,)
    return infer(model or f"identity_{datatype.lower()}", *encoded)


def rows(first, second, datatype="INT32", name="INPUT1"):
    tensors = [
        wire.tensor("INPUT0", "INT32", first, [0] * math.prod(first)),
        wire.tensor(name, datatype, second, [0] * math.prod(second)),
    ]
    return infer("add_sub", {"inputs": tensors})


def wanted(name="OUTPUT0", **parameters):
    return [{"name": name, "parameters": parameters}]


def classify(**parameters):
    scores = [0.1, 0.7, -1, 0.2, 3, 1, 2, 1e6]
    return echo("FP32", [2, 4], scores, "classifier", outputs=wanted(**parameters))


def typed(datatypes, form, **members):
    arrays = {datatype: samples.extremes(datatype) for datatype in datatypes}
    return {
        f"{datatype} {form.__name__}": echo(datatype, [len(array)], form(array), **members)
        for datatype, array in arrays.items()
    }


BINARY, BINARY_HEADERS = echo("INT32", [2], bytes(8))[2:]
SAME = {
    "live": get("/v2/health/live"),
    "ready": get("/v2/health/ready"),
    "model ready": get("/v2/models/add_sub/ready"),
    "version ready": get("/v2/models/versioned/versions/1/ready"),
    "version not ready": get("/v2/models/versioned/versions/2/ready"),
    "unknown model not ready": get("/v2/models/absent/ready"),
    **{
        f"{model} {part or 'metadata'}": get(f"/v2/models/{model}/{part}".rstrip("/"))
        for model in ("add_sub", "completed", "tuned", "optional", "transpose", "classifier")
        for part in ("", "config")
    },
    "BYTES metadata": get("/v2/models/identity_bytes"),
    "versions in metadata": get("/v2/models/versioned"),
    "one version's metadata": get("/v2/models/versioned/versions/1"),
    "one version's config": get("/v2/models/versioned/versions/3/config"),
    "unknown model's metadata": get("/v2/models/absent"),
    "unknown model's config": get("/v2/models/absent/config"),
    "unknown version's metadata": get("/v2/models/versioned/versions/2"),
    "unused model's statistics": get("/v2/models/tuned/stats"),
    "unknown model's statistics": get("/v2/models/absent/stats"),
    "unknown version's statistics": get("/v2/models/tuned/versions/2/stats"),
    "index": post("/v2/repository/index"),
    "index of ready models": post("/v2/repository/index", {"ready": True}),
    "shared memory status": get("/v2/systemsharedmemory/status"),
    "CUDA shared memory status": get("/v2/cudasharedmemory/status"),
    "unregister shared memory": post("/v2/systemsharedmemory/unregister"),
    "unknown path": get("/v3"),
    "trailing slash": get("/v2/models/add_sub/"),
    "version as a word": get("/v2/models/add_sub/versions/latest"),
    "query": get("/v2/health/live?probe=1"),
    "GET of infer": get("/v2/models/add_sub/infer"),
    "GET of index": get("/v2/repository/index"),
    "POST of health": post("/v2/health/live"),
    "POST of metadata": post("/v2/models/add_sub"),
    "inference": sums(),
    "id": sums(id='a "quoted" \u00e9\n'),
    "empty id": sums(id=""),
    "one output": sums(outputs=[{"name": "OUTPUT1"}]),
    "outputs reversed": sums(outputs=[{"name": "OUTPUT1"}, {"name": "OUTPUT0"}]),
    "empty outputs": sums(outputs=[]),
    "binary by default": sums(parameters={"binary_data_output": True}),
    "listed output stays JSON": sums(parameters={"binary_data_output": True}, outputs=wanted()),
    "mixed outputs": sums(outputs=wanted(binary_data=True) + wanted("OUTPUT1")),
    "parameters": sums(parameters={"priority": 1, "timeout": 9, "a": "b", "c": 1, "d": True}),
    "sequence parameters": sums(parameters={"sequence_id": 5, "sequence_start": True}),
    "unknown key": sums(comment={"any": [None]}),
    "highest version": echo("INT32", [1], [100], "versioned"),
    "chosen version": echo("INT32", [1], [100], "versioned/versions/1"),
    "reshape": echo("FP32", [1, 6], list(range(6)), "transpose"),
    "optional input": echo("FP32", [2], [1, 2], "optional"),
    "nested data": echo("UINT8", [1, 2, 3], [[[1, 2], [3]], [4, 5, 6]], "pixels"),
    "empty tensor": echo("FP32", [0], []),
    "empty binary output": echo("FP32", [0], b"", parameters={"binary_data_output": True}),
    "NaN and infinity": echo("FP32", [3], [math.nan, math.inf, -math.inf]),
    "float notation": echo("FP64", [8], [1, -0.0, 1e20, 1e21, 1e22, 1e-6, 1e-7, 123456.789e3]),
    **typed(sorted(set(models.DTYPES) - {"FP16", "BF16", "FP32"}), samples.plain),
    **typed(models.DTYPES, samples.raw, parameters={"binary_data_output": True}),
    "FP32 plain": echo("FP32", [4], [0.1, -2.5, 1 / 3, 1e-45]),
    "empty body": infer("identity_int32", b""),
    "classification": classify(classification=2),
    "classification of all": classify(classification=9, binary_data=True),
    "classification of integers": echo("INT8", [3], [1, 9, -4], outputs=wanted(classification=2)),
    "classification of BOOL": echo("BOOL", [1], [True], outputs=wanted(classification=1)),
    "raw body": infer("pixels", bytes(range(12)), RAW_BODY),
    "raw body of the wrong size": infer("pixels", bytes(7), RAW_BODY),
    "raw body for two inputs": infer("add_sub", bytes(64), RAW_BODY),
    "gzip in": infer("add_sub", gzip.compress(wire.encode(SUMS)), {"Content-Encoding": "gzip"}),
    "gzip out": infer("add_sub", SUMS, {"Accept-Encoding": "gzip"}),
    "deflate preferred": infer("add_sub", SUMS, {"Accept-Encoding": "gzip;q=0.5, deflate"}),
    "errors are not compressed": infer("absent", SUMS, {"Accept-Encoding": "gzip"}),
    "unknown compression": infer("add_sub", SUMS, {"Content-Encoding": "br"}),
    "unknown model": infer("absent", SUMS),
    "unknown version": infer("versioned/versions/2", SUMS),
    "unknown output": sums(outputs=[{"name": "OUTPUT2"}]),
    "unknown input": rows([1, 16], [1, 16], name="INPUT2"),
    "missing input": infer("add_sub", {"id": "r1", "inputs": SUMS["inputs"][:1]}),
    "no inputs": infer("add_sub", {"inputs": []}),
    "input twice": rows([1, 16], [1, 16], name="INPUT0"),
    "wrong type": rows([1, 16], [1, 16], "INT64"),
    "wrong rank": echo("FP32", [1, 1], [0]),
    "batch too large": rows([9, 16], [9, 16]),
    "too few bytes": echo("FP32", [3], bytes(8)),
    "too few strings": echo("BYTES", [3], wire.prefixed(b"a", b"b")),
    "too many strings": echo("BYTES", [1], wire.prefixed(b"a", b"b")),
    "binary part too short": infer("identity_int32", BINARY[:-1], BINARY_HEADERS),
    "binary part too long": infer("identity_int32", BINARY + b"!", BINARY_HEADERS),
    "header length beyond the body": infer("identity_int32", BINARY, {wire.HEADER_LENGTH: 9999}),
    "reserved parameter": sums(parameters={"triton_mine": 1}),
    "parameter of no type": sums(parameters={"mine": [1]}),
    "engine's error": echo("INT64", [1], [7], "lookup"),
    "unknown type": echo("FLOAT", [1], [1], "identity_fp32"),
    "load": post("/v2/repository/models/add_sub/load"),
}


def callers_mistake(words):
    return Differs("a caller's mistake is a 400", (500, words), (400, words))


DIFFERENT = {
    "index with a bad flag": (
        post("/v2/repository/index", {"ready": "yes"}),
        callers_mistake("boolean"),
    ),
    "not JSON": (
        infer("add_sub", "INPUT0=1"),
        callers_mistake("failed to parse the request JSON buffer"),
    ),
    "no member inputs": (infer("add_sub", {}), callers_mistake("Unable to parse 'inputs'")),
    "too few values": (
        echo("INT32", [3], [1, 2]),
        callers_mistake("Unable to parse 'data': Shape does not match true shape"),
    ),
    "too many values": (
        echo("INT32", [1], [1, 2]),
        callers_mistake("Unable to parse 'data': Shape does not match true shape"),
    ),
    "fraction for integer": (echo("INT32", [1], [1.5]), callers_mistake("Unable to parse 'data'")),
    "negative dimension": (echo("INT32", [-1], [1]), callers_mistake("Unable to parse 'shape'")),
    "number outside its type": (
        echo("INT8", [1], [300]),
        Differs("a number is never cut", (200, '"data":[44]'), (400, "300")),
    ),
    "FP16 in JSON": (
        echo("FP16", [1], [0.5]),
        Differs("JSON can hold FP16", (400, "not supported"), (200, '"data":[0.5]')),
    ),
    "FP16 out as JSON": (
        echo("FP16", [1], np.float16(0.5).tobytes()),
        Differs("JSON can hold FP16", (400, "not supported"), (200, '"data":[0.5]')),
    ),
    "encoded name": (
        infer("two%20words", SUMS),
        Differs("clients encode names", (404, "two%20words"), (200, '"model_name":"two words"')),
    ),
    "largest FP32": (
        echo("FP32", [1], [3.4028234663852886e38]),
        Differs(
            "both read back as one double, and this is the nearer",
            (200, "3.4028234663852887e38"),
            (200, "3.4028234663852886e38"),
        ),
    ),
    "missing required input": (
        infer("optional", wire.inputs(OFFSET=np.zeros(2, np.float32))),
        Differs(
            "the server checks, not the backend",
            (400, "missing input 'INPUT0'"),
            (400, "missing required input(s) ['INPUT0']"),
        ),
    ),
    "wrong width": (
        rows([1, 16], [1, 5]),
        reworded(400, "Expected [-1,16], got [1,5]. ", "NOTE", "The first dimension is the batch"),
    ),
    "unequal batches": (
        rows([1, 16], [2, 16]),
        reworded(400, "' batch size does not match other inputs for 'add_sub'", "", ": its first"),
    ),
    "empty batch": (
        rows([0, 16], [0, 16]),
        Differs(
            "empty tensors work", (400, "Expected 64, got 0"), (200, '"shape":[0,16],"data":[]')
        ),
    ),
    "string without a prefix": (
        echo("BYTES", [1], b"plain text"),
        Differs(
            "the server checks, not the backend",
            (400, "incomplete string data"),
            (400, "expected 1 string elements"),
        ),
    ),
}


@pytest.fixture(scope="module")
def servers(serve_module):
    return oracle.start(serve_module)


def ask(server, request):
    reply = server.request(*request)
    headers = {name: reply.headers[name] for name in HEADERS}
    if reply.status != 200:
        # Triton labels some of its JSON errors as text. whelk labels none of them so.
        if not server.is_whelk and reply.body:
            headers["Content-Type"] = "application/json"
        return oracle.Answer(
            reply.status, reply.json()["error"] if reply.body else None, b"", headers
        )
    body = DECODERS[headers["Content-Encoding"]](reply.body)
    return oracle.Answer(200, content=body, headers=headers)


@pytest.mark.parametrize("case", SAME)
def test_same(servers, case):
    oracle.compare(*(ask(server, SAME[case]) for server in servers))


@pytest.mark.parametrize("case", DIFFERENT)
def test_different_on_purpose(servers, case):
    request, difference = DIFFERENT[case]
    oracle.compare(*(ask(server, request) for server in servers), difference)


def test_server_metadata(servers):
    triton, whelk = (server.get("/v2").json() for server in servers)
    assert list(whelk) == list(triton)
    assert whelk["name"] == triton["name"]
    assert whelk["extensions"] == [e for e in triton["extensions"] if e in whelk["extensions"]]
