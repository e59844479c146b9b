"""Writes FOLDER/TARGET.seeds.gz: inputs that are mostly valid, for each fuzzer to start from.

Each function is named after its target, whose file says what an input holds.
"""

import base64
import gzip
import io
import json
import struct
import sys
import tarfile
import zlib
from pathlib import Path

import numpy as np
from google.protobuf import json_format, text_format
from hpack import Encoder
from PIL import Image
from tritonclient.grpc import service_pb2
from tritonclient.grpc.model_config_pb2 import ModelConfig
from tritonclient.utils import np_to_triton_dtype

import test_config_formats
import test_hugectr_networks
from harness import hugectr_networks as networks
from harness import models, netdefs, pictures, rpc, samples, v1, wire
from harness.http2 import SERVICE, framed
from harness.hugectr import MOMENTS_FILE, Export
from scripts import fuzz_corpus
from scripts.shell import ROOT

PAIR = struct.pack("<2f", 1.5, -2)
V1_TEXT = (
    'id: 7 flags: 0 batch_size: 1 priority: 1 input { name: "INPUT0" dims: [2] '
    "batch_byte_size: 8 } output < name: 'OUT' \"PUT\\x30\" cls { count: 2 } >"
)
V1_SHARED = 'batch_size: 1 input [{ name: "INPUT0" shared_memory { name: "r" byte_size: 8 } }]'
SHARED = {"shared_memory_region": "r", "shared_memory_byte_size": 8, "shared_memory_offset": 0}
PARAMETERS = {"priority": 1, "timeout": 10**7, "sequence_id": "s", "sequence_start": True, "x": 0.5}
LISTS = "bool uint uint uint uint64 int int int int64 - fp32 fp64 bytes -"  # as models.DTYPES
TYPES = [*(name for name in models.DTYPES if name not in ("BYTES", "BF16")), "BYTES", "BF16"]


def parts(*pieces):
    def as_bytes(piece):
        if hasattr(piece, "SerializeToString"):
            return piece.SerializeToString(deterministic=True)
        piece = json.dumps(piece, separators=(",", ":")) if isinstance(piece, dict) else piece
        return piece.encode() if isinstance(piece, str) else piece

    return b"@@@@".join(map(as_bytes, pieces))


def pair(data, **more):
    return wire.tensor("INPUT0", "FP32", [1, 2], data) | more


def of_each_type(encode):
    for index, datatype in enumerate(TYPES):
        values = samples.extremes(datatype)
        yield wire.tensor(f"INPUT{index}", datatype, [len(values)], encode(values))


def json_requests():
    for tensor in of_each_type(samples.plain):
        yield "all", {"inputs": [tensor], "outputs": [{"name": "OUTPUT" + tensor["name"][5:]}]}
    for wanted in ({"classification": 2}, {"binary_data": True}, SHARED):
        outputs = [{"name": "OUTPUT0", "parameters": wanted}]
        yield "m", {"id": "é\n", "inputs": [pair([[1e-3, 2]])], "outputs": outputs}
    yield "m", {"parameters": PARAMETERS, "inputs": [pair([float("nan"), -float("inf")])]}
    yield "m", {"inputs": [{"name": "x", "datatype": "FP32", "shape": [2], "parameters": SHARED}]}
    late = {"data": [[1, 2]], "other": [None, {"a": False}], "shape": [1, 2], "datatype": "FP32"}
    yield "m", {"inputs": [late | {"name": "INPUT0"}], "parameters": {"binary_data_output": True}}


def tensor_json():
    return [parts(request) for _, request in json_requests()]


def json_tree():
    return [bytes([flags]) + text for flags, text in enumerate(tensor_json())]


def http1():
    chunks = (
        "Transfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n"
    )
    ends = ("\r\n", "Content-Length: 3\r\n\r\nabc", chunks, "Connection: close\r\n\r\n")
    for end in (*ends, "Expect: 100-continue\r\nContent-Length: 2\r\n\r\nab"):
        for start in ("POST /a", "HEAD /l", "PUT http://h/r?q", "POST /s", "GET /p"):
            yield parts(f"{start} HTTP/1.1\r\nHost: h\r\n{end}GET / HTTP/1.0\r\n\r\n")
    yield parts(
        "POST /a HTTP/1.0\r\nConnection: keep-alive\r\nContent-Length: 3000\r\n\r\n" + 3000 * "a"
    )


def http_api():
    def request(line, *body, options=0, headers=""):
        return bytes([options]) + parts(f"{line} HTTP/1.1\r\nX-A: b{headers}", *body)

    for index, (model, body) in enumerate(json_requests()):
        yield request(f"POST /v2/models/{model}/infer", body, options=index % 4 * (index > 9))
    for tensor in of_each_type(samples.raw):
        data = tensor.pop("data")
        body = {"inputs": [tensor | {"parameters": {"binary_data_size": len(data)}}]}
        yield request("POST /v2/models/all/versions/1/infer", body, data)
    infer, body = "POST /v2/models/m/infer", {"inputs": [pair([1, 2])]}
    yield request(infer, b"", PAIR)
    yield request(infer, body, headers="\r\nAccept-Encoding: deflate;q=0.5, gzip")
    yield request(infer, gzip.compress(parts(body), mtime=0), headers="\r\nContent-Encoding: gzip")
    yield request(
        "POST /v2/models/m/generate", {"INPUT0": [1, 2], "id": "a", "parameters": {"a": 1}}
    )
    yield request("POST /v2/models/all/generate", {"INPUT12": "a", "INPUT0": True, "other": 1})
    yield request("POST /v2/models/s/generate_stream", {"INPUT0": ["a", "b"]})
    reads = "/v2 /v2/health/live /v2/health/ready /v2/models/stats /v2/models/%6d /whelk/v1/status "
    reads += "/v2/models/m/ready /v2/models/m/config /v2/models/m/trace/setting /v2/logging "
    reads += "/v2/systemsharedmemory/status /v2/cudasharedmemory/region/r/status /api/health/live "
    reads += "/api/status /api/status/m?format=json /api/repository/index?format=binary "
    for path in (reads + "/api/sharedmemorycontrol/status").split():
        yield request(f"GET {path}")
    writes = {
        "repository/index": {"ready": True},
        "repository/models/m/load": {"parameters": {"config": "{}", "file:1/a": "YQ=="}},
        "repository/models/m/unload": {"parameters": {"unload_dependents": True}},
        "trace/setting": {"trace_level": ["OFF"], "trace_rate": "1", "trace_count": None},
        "logging": {"log_info": False, "log_verbose_level": 0, "log_format": "default"},
        "systemsharedmemory/region/r/register": {"key": "/k", "offset": 0, "byte_size": 8},
        "cudasharedmemory/region/r/register": {"raw_handle": {"b64": "YQ=="}, "device_id": 0},
    }
    for path, body in writes.items():
        yield request(f"POST /v2/{path}", body)
    for path in ("modelcontrol/load/m", "sharedmemorycontrol/register/r//k/0/8"):
        yield request(f"POST /api/{path}")
    for header in (V1_TEXT, V1_TEXT.replace("cls { count: 2 }", ""), V1_SHARED):
        for query in ("", "/1?format=binary"):
            yield request(
                f"POST /api/infer/m{query}", PAIR, headers=f"\r\nNV-InferRequest: {header}"
            )


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def grpc_framing():
    def head(stream, path, **more):
        fields = {":method": "POST", ":scheme": "http", ":authority": "a", ":path": path}
        fields |= {"content-type": "application/grpc", "te": "trailers"}
        fields |= {name.replace("_", "-"): value for name, value in more.items()}
        return frame(1, 4, stream, Encoder().encode(fields, huffman=False))

    one, zipped = framed(b"abc"), framed(gzip.compress(b"a" * 40000, mtime=0), 1)
    for path in ("/u", "/s", "/r"):
        yield head(1, path, x_a="b", grpc_timeout="5S") + frame(0, 1, 1, one)
        yield (
            head(1, path) + frame(0, 0, 1, one + one[:3]) + frame(0, 9, 1, b"\1" + one[3:] + b"\0")
        )
        yield head(1, path) + frame(0, 0, 1, one) + frame(3, 0, 1, b"\0\0\0\x08") + head(3, "/u")
        yield (
            head(1, path, grpc_encoding="gzip")
            + frame(0, 1, 1, zipped * 2)
            + frame(8, 0, 0, b"\0\1\0\0")
        )
    accepts = head(1, "/z", grpc_encoding="deflate", grpc_accept_encoding="identity, gzip")
    yield accepts + frame(0, 1, 1, framed(zlib.compress(b"a" * 3000), 1))
    narrow = frame(4, 0, 0, b"\0\4\0\0\0\2") + head(1, "/s") + frame(0, 1, 1, one)
    yield (
        narrow + frame(6, 0, 0, bytes(8)) + frame(8, 0, 1, b"\0\0\0\x20") + frame(7, 0, 0, bytes(8))
    )


def grpc_api():
    good = rpc.request(
        "m", pair(PAIR), id="a", model_version="1", parameters=rpc.parameters(**PARAMETERS)
    )
    requests = [good, rpc.request("m", pair(None, parameters=rpc.parameters(**SHARED)))]
    for wanted in ({"classification": 1}, SHARED):
        outputs = [{"name": "OUTPUT0", "parameters": rpc.parameters(**wanted)}]
        requests.append(rpc.request("m", pair(PAIR), outputs=outputs))
    requests += [rpc.request("all", tensor) for tensor in of_each_type(samples.raw)]
    for tensor, name in zip(of_each_type(lambda values: values.tolist()), LISTS.split()):
        if name != "-":
            values = [v.encode() if isinstance(v, str) else v for v in tensor["data"]]
            requests.append(rpc.request("all", tensor | {"data": {f"{name}_contents": values}}))
    for request in requests:
        yield parts(SERVICE + "ModelInfer", request)
    words = wire.tensor("INPUT0", "BYTES", [1, 1], wire.prefixed(b"a"))
    final = rpc.parameters(triton_enable_empty_final_response=True)
    yield parts(
        SERVICE + "ModelStreamInfer", good, rpc.request("s", words, parameters=final), requests[1]
    )
    setting = {1: {1: "log_info", 2: {1: 0}}}, {1: {1: "trace_rate", 2: {1: "1"}}, 2: "m"}
    load = {2: "m", 3: [{1: "config", 2: {3: "{}"}}, {1: "file:1/a", 2: {4: "a"}}]}
    for method in service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods:
        for message in ({}, {1: "m", 2: "1", 3: 0, 4: 8}, load, *setting):
            yield parts(SERVICE + method.name, v1.encode(message))
    yield parts("/grpc.health.v1.Health/Check", v1.encode({1: ""}))
    old = [
        v1.encode(v1.request("m", {"INPUT0": PAIR}, [o]))
        for o in ("OUTPUT0", {1: "OUTPUT0", 3: {1: 2}})
    ]
    yield from (parts(v1.SERVICE + "Infer", old[0]), parts(v1.SERVICE + "StreamInfer", *old))
    for method in ("Status", "Health", "ModelControl", "Repository", "SharedMemoryControl"):
        for message in (
            {1: "m", 2: 1},
            {1: "live"},
            {1: 1},
            {1: {1: "r", 2: {1: "k"}, 4: 8}},
            {4: {}},
        ):
            yield parts(v1.SERVICE + method, v1.encode(message))


def v1_header():
    message = v1.request("m", {"a": PAIR}, [{1: "b", 3: {1: 2}, 4: {1: "r", 3: 8}}], more={5: 7})
    return [parts("t" + V1_TEXT), parts("t" + V1_SHARED), b"w" + v1.encode(message[3])]


def config():
    member = models.copier(dims=(2,), max_batch_size=4).config
    tensors = member.partition("\n")[2]
    maps = 'input_map {{ key: "INPUT0" value: "{}" }} output_map {{ key: "OUTPUT0" value: "{}" }}'
    steps = "".join(
        f'step {{ model_name: "a" model_version: -1 {maps.format(*names)} }}'
        for names in (("INPUT0", "b"), ("b", "OUTPUT0"))
    )
    yield parts(f'platform: "ensemble" {tensors} ensemble_scheduling {{ {steps} }}', "", member)
    yield parts(
        'backend: "onnxruntime"',
        json_format.MessageToJson(text_format.Parse(member, ModelConfig())),
    )
    yield from (member.encode("utf-16"), member.replace("\n", "\r\n").encode("utf-8-sig"))
    for more in (
        "dynamic_batching { preferred_batch_size: 2 priority_levels: 2 default_priority_level: 1 }",
        'sequence_batching { oldest { max_candidate_sequences: 1 } control_input { name: "s" '
        "control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } } state { "
        'input_name: "i" output_name: "o" data_type: TYPE_FP32 dims: 1 initial_state { '
        'name: "z" data_type: TYPE_FP32 dims: 1 zero_data: true } } }',
        'batch_input { kind: BATCH_ELEMENT_COUNT target_name: "n" data_type: TYPE_INT32 '
        'source_input: "INPUT0" } batch_output { target_name: "OUTPUT0" source_input: "INPUT0" }',
        "instance_group [{ count: 2 kind: KIND_GPU gpus: 0 }, { kind: KIND_CPU }]",
        'input { name: "r" data_type: TYPE_FP32 dims: [3, 2, -1] format: FORMAT_NCHW '
        "reshape { shape: [6, -1] } }",
    ):
        yield parts(member + more)
    for seed in range(8):
        writer = test_config_formats.Writer(seed)
        for field in ModelConfig.DESCRIPTOR.fields:
            text = writer.field(field)
            yield parts(member * (field.number > 6) + text)
            yield parts(json_format.MessageToJson(text_format.Parse(text, ModelConfig()), indent=0))


def netdef():
    for case in netdefs.load().values():
        for varies in (False, True):
            inputs = [
                f"{name}:{np_to_triton_dtype(array.dtype)}:"
                + ",".join("-1" if varies else str(size) for size in array.shape)
                for name, array in case.inputs.items()
            ]
            yield parts(" ".join(["-b"[varies], *inputs, *case.outputs]), case.init, case.net)


def hugectr():
    start = [*networks.inputs(4, networks.table(3, 4)), networks.flat("table0", "x", 12)]
    each = [start + layers for layers in test_hugectr_networks.LAYERS.values()]
    for index, layers in enumerate([*each, networks.wide_and_deep(), networks.movielens()]):
        long_keys, folder = index % 2, index % 8 >= 4
        export = Export("m", layers, keys=[7, 2**30, 3], long_keys=long_keys, records=not folder)
        table, entry = export.tables[0], {"model": "m", "default_value_for_each_table": ["0.5"]}
        sparse = table.folder().values() if folder else [table.records(export.key_type)]
        ps = {"supportlonglong": True, "models": [entry]} if index % 5 == 0 else ""
        yield bytes([index % 8]) + parts(
            export.network, export.files().get(MOMENTS_FILE, ""), ps, *sparse
        )


def worker_channel():
    def message(kind, notes, number=0, flags=0, tensors=(), names=b""):
        text = parts(notes)
        head = struct.pack("<QIIII", number, flags, len(tensors), len(names), len(text))
        return bytes([kind | 0x80 * (not names)]) + head + names + text + b"".join(tensors)

    def tensor(name, number, dims, data):
        label = struct.pack(f"<II{len(dims)}q", number, len(dims), *dims) + name + b"\0"
        return struct.pack("<IQ", len(label), len(data)) + label + data

    floats, words = tensor(b"INPUT0", 11, [1, 2], PAIR), tensor(b"INPUT0", 13, [1, 1], b"\1\0\0\0a")
    call = {"model": "m", "version": -1, "id": "a", "sequence": "0", "parameters": PARAMETERS}
    yield message(12, call, tensors=[floats], names=b"OUTPUT0\0")
    stream = message(12, {"model": "s", "version": 1}, flags=32, tensors=[words])
    first = 2**32  # of the ids that the server gives out
    yield parts(stream, *(message(kind, {}, first) for kind in (13, 14, 15)))
    for kind, use in enumerate((b"increment", b"set", b"observe")):
        numbers = [tensor(use, 12, [2], struct.pack("<2d", 1, 2))]
        yield parts(
            message(19, {"kind": kind, "name": "family", "description": "a"}),
            message(21, {"labels": {"a": "b"}}, first, tensors=numbers * (kind == 2)),
            message(23, {}, first, tensors=numbers),
            *(message(last, {}, first) for last in (23, 22, 20)),
        )
    notes = {"model": "m", "version": 1, "config": "{}", "error": "e", "code": 3, "message": "a"}
    yield from (message(kind, notes, tensors=[words]) for kind in range(24))


def image():
    small = pictures.scene(21, 13)
    files = [make() for make in pictures.VARIANTS.values()]
    for mode in ("RGB", "RGBA", "L", "LA", "P", "1"):
        files.append(pictures.saved(small.convert(mode), "PNG", compress_level=0))
    files.append(pictures.saved(Image.new("RGB", (120, 90), "red"), "JPEG", progressive=True))
    for orientation in range(1, 9):
        tags = pictures.exif(orientation, "<>"[orientation % 2])
        files += [pictures.saved(small, kind, exif=tags) for kind in ("JPEG", "PNG")]
    for index, file in enumerate(files):
        yield from (bytes([(index * 37 + step * 51) % 128]) + file for step in range(3))


def files():
    for dtype in ("?", "u1", ">i2", "<f2", ">f8", "S3", "<U2", ">U1", "V2"):
        for order, version in (("C", (1, 0)), ("F", (2, 0)), ("C", (3, 0))):
            out = io.BytesIO()
            array = (
                np.zeros((2, 3), dtype, order) if dtype == "V2" else np.ones((2, 3), dtype, order)
            )
            np.lib.format.write_array(out, array, version)
            yield b"n" + out.getvalue()
    for form in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        for kind in (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE):
            member = tarfile.TarInfo("a" * 90 + "/" + "b" * 20)
            member.type, member.size = kind, 3 * (kind == tarfile.REGTYPE)
            if form != tarfile.USTAR_FORMAT:
                member.linkname, member.mtime = "c" * 120, 2**40
            yield (
                b"t"
                + member.tobuf(form)
                + b"abc".ljust(512, b"\0") * bool(member.size)
                + bytes(512)
            )
    yield from (b"b" + base64.encodebytes(bytes(range(size))) for size in (1, 2, 60))
    keys = f"{'a' * 16} infer,read m,%2c # one\r\n\n{'b' * 17}\tmanage *\n"
    yield parts(f"k# keys\nwhelk-api-keys 1\n{keys}")
    yield parts(f"w00-{'1a' * 16}-{'2b' * 8}-01", 'a=b, c@d="e"')


def client_reply():
    def reply(body, headers=""):
        return parts(f"hHTTP/1.1 200 OK\r\n{headers}Content-Length: {len(body)}\r\n\r\n") + body

    for tensor in of_each_type(samples.plain):
        yield b"hHTTP/1.0 200 OK\r\n\r\n" + parts(
            {"id": "a", "parameters": {"a": 1}, "outputs": [tensor]}
        )
    tensor = {"name": "y", "datatype": "FP32", "shape": [2]}
    text = parts({"outputs": [tensor | {"parameters": {"binary_data_size": 8}}]})
    yield reply(text + PAIR, f"{wire.HEADER_LENGTH}: {len(text)}\r\nConnection: close\r\n")
    yield reply(parts({"name": "m", "versions": ["1"], "inputs": [tensor], "model_stats": [{}]}))
    chunks = b'Transfer-Encoding: chunked\r\n\r\nd\r\n{"error":"a"}\r\n0\r\n\r\n'
    yield b"hHTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 400 Bad\r\n" + chunks
    response = service_pb2.ModelInferResponse(
        id="a", outputs=[tensor], raw_output_contents=[PAIR], parameters=rpc.parameters(a=1, b="c")
    )
    yield from (b"g" + parts(response), parts("c0", "", framed(response)), parts("c5", "a%20b"))
    yield b"s" + parts(service_pb2.ModelStreamInferResponse(infer_response=response))
    yield b"s" + parts(service_pb2.ModelStreamInferResponse(error_message="a"))


if __name__ == "__main__":
    for source in (ROOT / "tests/fuzz").glob("*_fuzz.c"):
        target = source.stem.removesuffix("_fuzz")
        inputs = (seed for seed in globals()[target]() if len(seed) <= 8192)
        fuzz_corpus.write(Path(sys.argv[1]) / f"{target}.seeds.gz", inputs)
