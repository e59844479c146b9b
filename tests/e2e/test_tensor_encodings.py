"""Every data type in each of its encodings: JSON, binary, raw bodies and gRPC's typed lists."""

import gzip
import math
import zlib

import numpy as np
import pytest

from harness import models, rpc, samples, wire

TYPED_LISTS = {
    "bool_contents": ["BOOL"],
    "int_contents": ["INT8", "INT16", "INT32"],
    "int64_contents": ["INT64"],
    "uint_contents": ["UINT8", "UINT16", "UINT32"],
    "uint64_contents": ["UINT64"],
    "fp32_contents": ["FP32"],
    "fp64_contents": ["FP64"],
    "bytes_contents": ["BYTES"],
}
AS_BINARY = {"parameters": {"binary_data_output": True}}
RAW_BODY = {wire.HEADER_LENGTH: 0}
CODECS = {"gzip": gzip, "deflate": zlib}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        *(models.identity(datatype) for datatype in models.DTYPES),
        models.identity(dims=(), name="scalar", config=None),
        models.identity("UINT8", (-1, 3), name="pixels", max_batch_size=4),
        models.identity("BYTES", (1,), name="blob"),
        models.add_sub(),
    )


def model_for(datatype):
    return f"identity_{datatype.lower()}"


def message(datatype, count, data, **more):
    return {"inputs": [wire.tensor("INPUT0", datatype, [count], data)], **more}


@pytest.mark.parametrize("datatype", models.DTYPES)
def test_json_is_read_exactly(server, datatype):
    values = samples.extremes(datatype)
    body = message(datatype, len(values), samples.plain(values), **AS_BINARY)
    assert server.infer(model_for(datatype), body).outputs() == {"OUTPUT0": samples.raw(values)}


@pytest.mark.parametrize("datatype", models.DTYPES)
def test_json_is_written_exactly(server, datatype):
    values = samples.extremes(datatype)
    body, headers = wire.binary_body(message(datatype, len(values), samples.raw(values)))
    reply = server.infer(model_for(datatype), body, headers)
    assert reply.outputs() == {"OUTPUT0": samples.plain(values)}
    assert reply.json()["outputs"][0]["datatype"] == datatype
    assert reply.headers["Content-Type"] == "application/json"
    assert wire.HEADER_LENGTH not in reply.headers


@pytest.mark.parametrize("datatype", ["FP16", "FP32", "FP64"])
def test_random_floats_survive_json(server, datatype):
    dtype = np.dtype(models.DTYPES[datatype])
    values = np.frombuffer(np.random.default_rng(2).bytes(20000 * dtype.itemsize), dtype)
    values = samples.plain(values[np.isfinite(values)])
    reply = server.infer(model_for(datatype), message(datatype, len(values), values))
    assert reply.outputs() == {"OUTPUT0": values}


@pytest.mark.parametrize("datatype", ["FP16", "BF16", "FP32", "FP64"])
def test_nan_and_infinity_are_bare_words(server, datatype):
    reply = server.infer(model_for(datatype), message(datatype, 3, [math.nan, math.inf, -math.inf]))
    assert b'"data":[NaN,Infinity,-Infinity]' in reply.body


@pytest.mark.parametrize("datatype", models.DTYPES)
@pytest.mark.parametrize("data", [[], b""], ids=["json", "binary"])
def test_empty_tensors(server, datatype, data):
    reply = server.infer(model_for(datatype), *wire.binary_body(message(datatype, 0, data)))
    assert reply.outputs() == {"OUTPUT0": []}
    assert reply.json()["outputs"][0]["shape"] == [0]


@pytest.mark.parametrize("data", [[1.5], 1.5], ids=["list", "bare"])
def test_scalar_in_json(server, data):
    reply = server.infer("scalar", {"inputs": [wire.tensor("INPUT0", "FP32", [], data)]})
    assert reply.outputs() == {"OUTPUT0": [1.5]}


def test_nested_data_and_keys_in_any_order(server):
    text = """ { "unknown": {"a": [null]}, "inputs": [ { "data": [[[1, 2, 3], [4, 5, 6]]],
        "shape": [1, 2, 3], "datatype": "UINT8", "name": "INPUT\\u0030" } ], "id": "last" } """
    reply = server.infer("pixels", text)
    assert reply.outputs() == {"OUTPUT0": [1, 2, 3, 4, 5, 6]}
    assert reply.json()["id"] == "last"


@pytest.mark.parametrize("padding", range(8))
def test_binary_tensors_at_every_alignment(server, padding):
    values = samples.extremes("FP64")
    body = message("FP64", len(values), values.tobytes(), id="x" * (padding + 1), **AS_BINARY)
    reply = server.infer("identity_fp64", *wire.binary_body(body))
    assert reply.outputs() == {"OUTPUT0": values.tobytes()}
    assert reply.headers["Content-Type"] == "application/octet-stream"


def test_json_and_binary_mix_in_both_directions(server):
    body = wire.add_sub_request()
    body["inputs"][1]["data"] = np.ones(16, np.int32).tobytes()
    body["outputs"] = [
        {"name": "OUTPUT0", "parameters": {"binary_data": True}},
        {"name": "OUTPUT1"},
    ]
    assert server.infer("add_sub", *wire.binary_body(body)).outputs() == {
        "OUTPUT0": np.arange(1, 17, dtype=np.int32).tobytes(),
        "OUTPUT1": list(range(-1, 15)),
    }


def test_raw_body_has_its_variable_dimension_deduced(server):
    reply = server.infer("pixels", bytes(range(12)), RAW_BODY)
    assert reply.outputs() == {"OUTPUT0": bytes(range(12))}
    assert reply.json()["outputs"][0]["shape"] == [1, 4, 3]


def test_raw_body_is_one_string_without_a_prefix(server):
    reply = server.infer("blob", b"\xff\xd8 a file", RAW_BODY)
    assert reply.outputs() == {"OUTPUT0": wire.prefixed(b"\xff\xd8 a file")}


def test_large_json_tensor(server):
    values = list(range(-500_000, 500_000))
    reply = server.infer("identity_int32", message("INT32", len(values), values))
    assert reply.outputs() == {"OUTPUT0": values}


def test_binary_tensor_above_the_limit_for_json(server):
    data = bytes(range(251)) * 280_000
    assert len(data) > 64 << 20
    body, headers = wire.binary_body(message("UINT8", len(data), data, **AS_BINARY))
    assert zlib.crc32(server.infer("identity_uint8", body, headers).binary) == zlib.crc32(data)


@pytest.mark.parametrize("sent", CODECS)
@pytest.mark.parametrize(
    ("accepted", "chosen"),
    [
        ("gzip", "gzip"),
        ("deflate, gzip", "deflate"),
        ("deflate;q=0.4, br, gzip;q=0.5", "gzip"),
        ("identity", None),
        ("br", None),
    ],
)
def test_compression_keeps_the_header_length_uncompressed(server, sent, accepted, chosen):
    data = bytes(range(100)) * 300
    body, headers = wire.binary_body(message("UINT8", len(data), data, **AS_BINARY))
    headers |= {"Content-Encoding": sent, "Accept-Encoding": accepted}
    reply = server.infer("identity_uint8", CODECS[sent].compress(body), headers)
    assert reply.headers["Content-Encoding"] == chosen
    if chosen:
        reply.body = CODECS[chosen].decompress(reply.body)
    assert reply.outputs() == {"OUTPUT0": data}


@pytest.mark.parametrize(
    ("datatype", "field"),
    [(datatype, field) for field, types in TYPED_LISTS.items() for datatype in types],
)
def test_typed_contents(server, datatype, field):
    values = samples.extremes(datatype)
    tensor = wire.tensor("INPUT0", datatype, [len(values)], {field: values.tolist()})
    response = server.stub.ModelInfer(rpc.request(model_for(datatype), tensor))
    assert rpc.outputs(response) == {"OUTPUT0": samples.raw(values)}
    assert (response.outputs[0].datatype, response.outputs[0].shape) == (datatype, [len(values)])
