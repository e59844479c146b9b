"""A caller's mistake is a 400 that names the tensor, what was found and what was expected.

After each, a good request on the same connection must work.
"""

import gzip
import json
import re
import struct

import grpc
import numpy as np
import pytest

from harness import models, rpc, wire

INPUT_LIMIT = 1 << 20
GOOD = wire.tensor("INPUT0", "INT32", [2], struct.pack("<2i", 7, 8))


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        *(models.identity(datatype) for datatype in models.DTYPES),
        models.identity("INT32", (-1, -1), name="matrix"),
        models.add_sub(),
        models.lookup(),
        flags=[f"--http-max-input-size={INPUT_LIMIT}"],
    )


def assert_mentions(message, patterns):
    """Each pattern must match whole words of the message."""
    for pattern in patterns:
        assert re.search(rf"(?<!\w)(?:{pattern})(?!\w)", message), f"{pattern!r} not in {message!r}"


def refused(server, model, body, headers=None, status=400):
    """Returns the error, having shown that the connection still works."""
    with wire.Connection(server.http_port) as connection:
        reply = connection.request("POST", f"/v2/models/{model}/infer", body, headers)
        assert reply.status == status, reply.body
        good = connection.request("POST", "/v2/models/add_sub/infer", wire.add_sub_request())
        assert good.outputs()["OUTPUT0"] == list(range(1, 17))
    return reply.error


def refused_over_grpc(server, message):
    code, details = rpc.failure(server.stub.ModelInfer, message)
    assert code == grpc.StatusCode.INVALID_ARGUMENT, details
    good = server.stub.ModelInfer(rpc.request("identity_int32", GOOD))
    assert rpc.outputs(good) == {"OUTPUT0": GOOD["data"]}
    return details


# datatype, shape, data as JSON text, and what the error must mention beside the tensor.
BAD_DATA = {
    "string for integer": ("INT32", [2], '[1, "seven"]', ["string|seven", "INT32|integer"]),
    "fraction for integer": ("INT32", [1], "[1.5]", [r"1\.5", "INT32|integer"]),
    "NaN for integer": ("INT64", [1], "[NaN]", ["NaN", "INT64|integer"]),
    "null for float": ("FP32", [1], "[null]", ["null", "FP32|number"]),
    "boolean for float": ("FP32", [1], "[true]", ["true|boolean", "FP32|number"]),
    "object for float": ("FP64", [1], "[{}]", ["object", "FP64|number"]),
    "number for boolean": ("BOOL", [1], "[17]", ["17|number", "BOOL|true"]),
    "number for string": ("BYTES", [1], "[17]", ["17|number", "BYTES|string"]),
    "too many": ("INT32", [2], "[9, 9, 9, 9, 9]", ["5", "2"]),
    "too few": ("INT32", [5], "[9, 9]", ["2", "5"]),
    "none at all": ("FP32", [3], "[]", ["0", "3"]),
    "too many strings": ("BYTES", [2], '["a", "b", "c"]', ["3", "2"]),
    "too few strings": ("BYTES", [3], '["a", "b"]', ["2", "3"]),
    "too few for a huge shape": ("INT8", [10**12], "[9, 9]", [str(10**12)]),
    "above INT8": ("INT8", [1], "[128]", ["128", "INT8"]),
    "below INT8": ("INT8", [1], "[-129]", ["-129", "INT8"]),
    "above UINT8": ("UINT8", [1], "[256]", ["256", "UINT8"]),
    "above INT16": ("INT16", [1], "[32768]", ["32768", "INT16"]),
    "above UINT16": ("UINT16", [1], "[65536]", ["65536", "UINT16"]),
    "above INT32": ("INT32", [1], "[2147483648]", ["2147483648", "INT32"]),
    "below UINT32": ("UINT32", [1], "[-1]", ["-1", "UINT32"]),
    "above INT64": ("INT64", [1], f"[{2**63}]", [str(2**63), "INT64"]),
    "below INT64": ("INT64", [1], f"[{-(2**63) - 1}]", [str(-(2**63) - 1), "INT64"]),
    "above UINT64": ("UINT64", [1], f"[{2**64}]", [str(2**64), "UINT64"]),
    "above FP16": ("FP16", [1], "[70000]", ["70000", "FP16"]),
    "above BF16": ("BF16", [1], "[1e39]", ["1e39", "BF16"]),
    "above FP32": ("FP32", [1], "[1e39]", ["1e39", "FP32"]),
    "above FP64": ("FP64", [1], "[1e309]", ["1e309", "FP64"]),
    "negative dimension": ("INT32", [-3], "[1]", ["-3"]),
    "wildcard dimension": ("INT32", [-1], "[1]", ["-1"]),
    "dimension above 64 bits": ("INT32", [2**64], "[1]", [str(2**64)]),
    "fractional dimension": ("INT32", [1.5], "[1]", [r"1\.5"]),
    "dimension as text": ("INT32", ["one"], "[1]", ["string|one"]),
    "shape as a number": ("INT32", 17, "[1]", ["17|number", "array"]),
    "nested too deep": ("INT32", [1], "[" * 5000 + "1" + "]" * 5000, ["100"]),
}


@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_json_data(server, case):
    datatype, shape, data, mentions = BAD_DATA[case]
    body = json.dumps({"inputs": [wire.tensor("INPUT0", datatype, shape, "DATA")]})
    error = refused(server, f"identity_{datatype.lower()}", body.replace('"DATA"', data))
    assert_mentions(error, ["INPUT0", *mentions])


def row(datatype="INT32", shape=(1, 16), name="INPUT1"):
    zeros = np.zeros(shape, models.DTYPES[datatype]).tobytes()
    return wire.tensor(name, datatype, list(shape), zeros)


def only(datatype, shape, data):
    return [wire.tensor("INPUT0", datatype, shape, data)]


FIRST = row(name="INPUT0")
# model, binary tensors, and what the error must mention. Both protocols can carry these.
BAD_TENSORS = {
    "too few bytes": ("identity_fp32", only("FP32", [3], bytes(7)), ["INPUT0", "7", "12"]),
    "too many bytes": ("identity_fp32", only("FP32", [3], bytes(16)), ["INPUT0", "16", "12"]),
    "negative dimension": ("identity_fp32", only("FP32", [-3], bytes(12)), ["INPUT0", "-3"]),
    "two negative dimensions": ("matrix", only("INT32", [-2, -2], bytes(16)), ["INPUT0", "-2"]),
    "count overflows": ("matrix", only("INT32", [2**32, 2**32], b""), ["INPUT0", str(2**32)]),
    "size overflows": ("identity_fp64", only("FP64", [2**61], b""), ["INPUT0", str(2**61)]),
    "strings without prefixes": (
        "identity_bytes",
        only("BYTES", [1], b"plain text"),
        ["INPUT0", "length|prefix"],
    ),
    "string cut inside its prefix": (
        "identity_bytes",
        only("BYTES", [2], wire.prefixed(b"a") + b"\1\0"),
        ["INPUT0", "length|prefix"],
    ),
    "too few strings": (
        "identity_bytes",
        only("BYTES", [3], wire.prefixed(b"a", b"b")),
        ["INPUT0", "3", "2"],
    ),
    "too many strings": (
        "identity_bytes",
        only("BYTES", [2], wire.prefixed(b"a", b"b", b"c")),
        ["INPUT0", "3", "2"],
    ),
    "unknown type": ("identity_fp32", only("FLOAT", [1], bytes(4)), ["INPUT0", "FLOAT", "FP32"]),
    "wrong type": ("add_sub", [FIRST, row("INT64")], ["INPUT1", "INT64", "INT32"]),
    "wrong width": ("add_sub", [FIRST, row(shape=(1, 5))], ["INPUT1", r"\[1,5\]", r"\[-1,16\]"]),
    "no batch dimension": ("add_sub", [row(shape=(16,), name="INPUT0"), row(shape=(16,))], ["16"]),
    "unequal batches": ("add_sub", [FIRST, row(shape=(3, 16))], ["INPUT[01]", "3", "1"]),
    "batch too large": (
        "add_sub",
        [row(shape=(9, 16), name="INPUT0"), row(shape=(9, 16))],
        ["add_sub", "9", "8"],
    ),
    "missing input": ("add_sub", [FIRST], ["INPUT1", "2", "1"]),
    "misspelt input": ("add_sub", [FIRST, row(name="INPTU1")], ["INPTU1", "INPUT1"]),
    "input given twice": ("add_sub", [FIRST, FIRST], ["INPUT0"]),
}


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.parametrize("case", BAD_TENSORS)
def test_bad_tensors(server, case, protocol):
    model, tensors, mentions = BAD_TENSORS[case]
    if protocol == "http":
        error = refused(server, model, *wire.binary_body({"inputs": tensors}))
    else:
        error = refused_over_grpc(server, rpc.request(model, *tensors))
    assert_mentions(error, mentions)


BAD_CONTENTS = {
    "too few": ("INT32", [5], {"int_contents": [9, 9]}, ["2|8", "5|20"]),
    "too many": ("FP32", [2], {"fp32_contents": [9] * 5}, ["5|20", "2|8"]),
    "another type's list": ("INT32", [1], {"fp32_contents": [1]}, ["fp32_contents|FP32", "INT32"]),
    "above INT8": ("INT8", [1], {"int_contents": [128]}, ["128", "INT8"]),
    "above UINT16": ("UINT16", [1], {"uint_contents": [65536]}, ["65536", "UINT16"]),
    "FP16 has no list": ("FP16", [1], {"fp32_contents": [1]}, ["FP16"]),
}


@pytest.mark.parametrize("case", BAD_CONTENTS)
def test_bad_typed_contents(server, case):
    datatype, shape, contents, mentions = BAD_CONTENTS[case]
    message = rpc.request(f"identity_{datatype.lower()}", *only(datatype, shape, contents))
    assert_mentions(refused_over_grpc(server, message), ["INPUT0", *mentions])


def without(key):
    entry = wire.tensor("INPUT0", "INT32", [1], [1])
    del entry[key]
    return {"inputs": [entry]}


def envelope(**members):
    return {"inputs": only("INT32", [1], [1]), **members}


BAD_ENVELOPES = {
    "blank": (b" ", ["JSON"]),
    "not JSON": (b"INPUT0=1", ["JSON"]),
    "cut short": (json.dumps(envelope())[:-5], ["JSON"]),
    "text after the end": (json.dumps(envelope()) + "{}", ["JSON"]),
    "an array": ([1], ["array", "object"]),
    "no inputs": ({}, ["inputs"]),
    "inputs as an object": ({"inputs": {}}, ["inputs", "object", "array"]),
    "no name": (without("name"), ["name"]),
    "no datatype": (without("datatype"), ["INPUT0", "datatype"]),
    "no shape": (without("shape"), ["INPUT0", "shape"]),
    "no data": (without("data"), ["INPUT0", "data"]),
    "id as a number": (envelope(id=17), ["id", "17|number", "string"]),
    "misspelt output": (envelope(outputs=[{"name": "OUTPTU0"}]), ["OUTPTU0", "OUTPUT0"]),
    "priority as text": (envelope(parameters={"priority": "high"}), ["priority"]),
    "negative timeout": (envelope(parameters={"timeout": -1}), ["timeout", "-1"]),
    "reserved parameter": (envelope(parameters={"triton_mine": 1}), ["triton_"]),
    "endless nesting": (b'{"unknown":' + b"[" * 100_000, ["deep|depth|nested|nesting"]),
}


@pytest.mark.parametrize("case", BAD_ENVELOPES)
def test_bad_envelope(server, case):
    body, mentions = BAD_ENVELOPES[case]
    error = refused(server, "identity_int32", body)
    for pattern in mentions:
        assert re.search(pattern, error), f"{pattern!r} not in {error!r}"


def test_binary_part_of_the_wrong_size(server):
    body, headers = wire.binary_body({"inputs": [GOOD]})
    assert_mentions(refused(server, "identity_int32", body[:-3], headers), ["INPUT0", "8", "5"])
    error = refused(server, "identity_int32", body + bytes(13), headers)
    assert_mentions(error, ["unexpected additional input data", "13"])


@pytest.mark.parametrize("length", ["-5", "many", "99999", str(2**64)])
def test_bad_header_length(server, length):
    body, _ = wire.binary_body({"inputs": [GOOD]})
    assert_mentions(refused(server, "identity_int32", body, {wire.HEADER_LENGTH: length}), [length])


def test_raw_body_that_fits_no_shape(server):
    error = refused(server, "identity_fp32", bytes(7), {wire.HEADER_LENGTH: 0})
    assert_mentions(error, ["INPUT0|raw_input", "7"])


def test_damaged_compression(server):
    body = gzip.compress(wire.encode(envelope()))[:-12]
    assert_mentions(refused(server, "identity_int32", body, {"Content-Encoding": "gzip"}), ["gzip"])


def test_size_limit_applies_after_decompression(server):
    body = gzip.compress(wire.encode(envelope()) + b" " * INPUT_LIMIT)
    error = refused(server, "identity_int32", body, {"Content-Encoding": "gzip"})
    assert_mentions(error, [str(INPUT_LIMIT), "--http-max-input-size"])


def test_size_limit_names_its_flag(server):
    reply = server.infer("identity_int32", wire.encode(envelope()) + b" " * INPUT_LIMIT)
    assert reply.status == 400
    assert_mentions(reply.error, [str(INPUT_LIMIT), "--http-max-input-size"])


def test_a_name_stays_text_in_the_error(server):
    name = 'a"b\\c\n%s\u00e9'
    body = {"inputs": [wire.tensor(name, "INT32", [1], [1])]}
    assert name in refused(server, "identity_int32", body)


def test_the_engine_refuses_an_index(server):
    reply = server.infer("lookup", wire.inputs(INPUT0=np.array([7])))
    assert reply.status >= 400
    assert "out of data bounds" in reply.error
    assert server.infer("lookup", wire.inputs(INPUT0=np.array([2]))).outputs() == {"OUTPUT0": [30]}


PLAIN_JSON = json.dumps(wire.add_sub_request())
MANGLED_JSON = {
    "by PowerShell's >": (PLAIN_JSON.encode("utf-16"), "UTF-16"),
    "into UTF-16 without a mark": (PLAIN_JSON.encode("utf-16-le"), "UTF-16"),
    "into big-endian UTF-16": (b"\xfe\xff" + PLAIN_JSON.encode("utf-16-be"), "UTF-16"),
    "by cmd.exe": (f"'{PLAIN_JSON}'".replace('"', "").encode(), "-d @FILE"),
    "by PowerShell's quoting": (PLAIN_JSON.replace('"', "").encode(), "-d @FILE"),
    "by Python's str": (str(wire.add_sub_request()).encode(), "json.dumps"),
    "by a word processor": (PLAIN_JSON.replace('"', "\u201c").encode(), "curly quote"),
    "by gzip": (gzip.compress(PLAIN_JSON.encode()), "Content-Encoding: gzip"),
}


@pytest.mark.parametrize("how", MANGLED_JSON)
def test_json_that_a_tool_mangled_gets_the_cure(server, how):
    body, cure = MANGLED_JSON[how]
    assert cure in refused(server, "add_sub", body)


def test_too_large_a_batch_names_the_settings_that_allow_it(serve):
    rows = np.zeros((5, 16), np.int32)
    reply = serve(models.add_sub(config=None)).infer(
        "add_sub", wire.inputs(INPUT0=rows, INPUT1=rows)
    )
    assert_mentions(reply.error, ["<= 4", "max_batch_size"])
    (flag,) = re.findall(r"(--backend-config=\S+=)N", reply.error)
    roomy = serve(models.add_sub(config=None), flags=[f"{flag}5"])
    assert roomy.infer("add_sub", wire.inputs(INPUT0=rows, INPUT1=rows)).status == 200


def test_a_shape_whose_bytes_cannot_be_counted(server):
    body = {"inputs": [wire.tensor("INPUT0", "INT32", [4, 2**60 + 2], [1])]}
    assert "byte size overflow for input 'INPUT0'" in refused(server, "add_sub", body)
