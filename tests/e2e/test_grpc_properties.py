"""Generated gRPC traffic: a split changes nothing, and our codecs agree with Google's protobuf.

The servers here are those of tests/fuzz. test_config_formats.py does the same for configs.
"""

import gzip
import random
import struct

import h2.connection
import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.descriptor import FieldDescriptor as Field
from tritonclient.grpc import service_pb2

from harness import models, replay, rpc, samples, v1
from harness.http2 import SERVICE, Call, framed
from test_config_formats import Writer, is_list, is_map
from test_tensor_encodings import TYPED_LISTS

COUNTS = pytest.mark.parametrize("count", [150, pytest.param(2000, marks=pytest.mark.slow)])
# The model "all" has INPUT0 of the first type, and so on.
TYPES = [*(name for name in models.DTYPES if name not in ("BYTES", "BF16")), "BYTES", "BF16"]
LIST_OF = {datatype: name for name, datatypes in TYPED_LISTS.items() for datatype in datatypes}
FIXED = {Field.TYPE_FLOAT: (5, "<f"), Field.TYPE_DOUBLE: (1, "<d")}
V1_SCHEMA = {
    "Shared": "name=1:string offset=2:uint64 byte_size=3:uint64",
    "Class": "count=1:uint32",
    "Input": "name=1:string dims=2:int64* batch_byte_size=3:uint64 shared_memory=4:Shared",
    "Output": "name=1:string cls=3:Class shared_memory=4:Shared",
    "Header": "batch_size=1:uint32 input=2:Input* output=3:Output* correlation_id=4:uint64 "
    "id=5:uint64 flags=6:uint32 priority=7:uint32 timeout_microseconds=8:uint64",
}


class Scrambler:
    """Encodes a message in any of the ways that protobuf says a reader must accept."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = lambda *choices: self.random.choice(choices)

    def varint(self, number):
        short = v1.varint(number)
        is_padded = len(short) < 4 and self.random.random() < 0.1
        return short[:-1] + bytes([short[-1] | 128, 0]) if is_padded else short

    def tagged(self, number, kind, data):
        return (
            self.varint(number << 3 | kind) + (self.varint(len(data)) if kind == 2 else b"") + data
        )

    def unknown(self, descriptor):
        number = self.pick(15, 16, 2**29 - 1)
        group = self.tagged(1, 2, b"x") + self.tagged(number, 4, b"")
        forms = [(0, b"\x81\1"), (1, bytes(8)), (2, b"\xff"), (3, group), (5, bytes(4))]
        # So is a known number with the wrong wire type.
        misfits = [f.number for f in descriptor.fields if f.type not in FIXED]
        return self.pick(
            self.tagged(number, *self.pick(*forms)), self.tagged(self.pick(*misfits), 5, bytes(4))
        )

    def scalar(self, field, value):
        """Its wire type and its bytes."""
        if field.type in FIXED:
            return FIXED[field.type][0], struct.pack(FIXED[field.type][1], value)
        if isinstance(value, (str, bytes)):
            return 2, value.encode() if isinstance(value, str) else value
        if field.type in (Field.TYPE_INT32, Field.TYPE_UINT32):  # only the low half counts
            value = self.pick(value, value, value % 2**32, value + 2**32)
        return 0, self.varint(value * self.pick(1, 2) if field.type == Field.TYPE_BOOL else value)

    def entries(self, field, values):
        for key, value in sorted(values.items()):
            halves = [self.tagged(1, 2, key.encode()), self.tagged(2, 2, self.encode(value))]
            yield self.tagged(field.number, 2, b"".join(self.random.sample(halves, 2)))

    def numbers(self, field, values):
        rest = [self.scalar(field, value) for value in values]
        while rest:
            size = self.pick(0, 1, 1, 2, len(rest))
            run, rest = rest[:size], rest[size:]
            packed = 2, b"".join(data for _, data in run)
            yield self.tagged(field.number, *(run[0] if size == 1 else packed))

    def field(self, field, value):
        """Pieces that must stay in this order."""
        if is_map(field):
            return list(self.entries(field, value))
        if field.message_type and is_list(field):
            return [self.tagged(field.number, 2, self.encode(each)) for each in value]
        if field.message_type:  # a message that comes twice is merged
            pieces = self.pieces(value)
            cut = self.random.randint(0, len(pieces))
            return [self.tagged(field.number, 2, b"".join(p)) for p in (pieces[:cut], pieces[cut:])]
        if is_list(field) and field.type not in (Field.TYPE_STRING, Field.TYPE_BYTES):
            return list(self.numbers(field, value))
        if is_list(field):
            return [self.tagged(field.number, *self.scalar(field, each)) for each in value]
        # The last value counts, and the last member of a oneof.
        rival = self.pick(*field.containing_oneof.fields) if field.containing_oneof else field
        decoy = self.tagged(
            rival.number, *self.scalar(rival, "x" if rival.default_value == "" else 3)
        )
        return [decoy] * self.pick(0, 0, 1) + [
            self.tagged(field.number, *self.scalar(field, value))
        ]

    def pieces(self, message):
        queues = [self.field(*each) for each in message.ListFields()]
        queues += [[self.unknown(message.DESCRIPTOR)] for _ in range(self.pick(0, 0, 1, 2))]
        turns = [queue for queue in queues for _ in queue]
        self.random.shuffle(turns)
        return [queue.pop(0) for queue in turns]

    def encode(self, message):
        return b"".join(self.pieces(message))


def scrambled(seed, message):
    """Google's reader vouches for it."""
    data = Scrambler(seed).encode(message)
    read = type(message).FromString(data)
    read.DiscardUnknownFields()
    assert read == message
    return data


def answers(method, messages, service=SERVICE):
    """The one reply to each."""
    path = f"{service}{method}@@@@".encode()
    replies = replay.shown("grpc_api", [path + message for message in messages])
    assert [reply for reply in replies if not reply.startswith(b"\0")] == []
    return [reply[5:] for reply in replies]


def inference(seed):
    """A request to the model that copies each type, and the response that it must get."""
    chance = random.Random(seed)
    is_raw = chance.random() < 0.3
    head = {"model_name": "all", "model_version": "1", "id": chance.choice(["", "é", "i" * 200])}
    known = {"priority": np.uint64(2), "timeout": 10**9, "a": -1, "b": "c", "d": 0.5, "e": True}
    chosen = dict(chance.sample(sorted(known.items()), 2))
    request = service_pb2.ModelInferRequest(**head, parameters=rpc.parameters(**chosen))
    response = service_pb2.ModelInferResponse(**head)
    for datatype in sorted(chance.sample(TYPES if is_raw else sorted(LIST_OF), 3), key=TYPES.index):
        extremes = samples.extremes(datatype)
        values = extremes[chance.choices(range(len(extremes)), k=chance.choice([1, 3, 20]))]
        number, form = TYPES.index(datatype), {"datatype": datatype, "shape": [len(values)]}
        contents = None if is_raw else {LIST_OF[datatype]: values.tolist()}
        request.inputs.add(name=f"INPUT{number}", contents=contents, **form)
        request.raw_input_contents.extend([samples.raw(values)] * is_raw)
        request.outputs.add(name=f"OUTPUT{number}")
        response.outputs.add(name=f"OUTPUT{number}", **form)
        response.raw_output_contents.append(samples.raw(values))
    return request, response


def in_order(response):
    pairs = sorted(zip(response.outputs, response.raw_output_contents), key=lambda p: p[0].name)
    return response.model_name, response.model_version, response.id, pairs


@COUNTS
def test_inference_in_any_encoding(count):
    cases = [inference(seed) for seed in range(count)]
    requests = [scrambled(seed, request) for seed, (request, _) in enumerate(cases)]
    for reply, (_, expected) in zip(answers("ModelInfer", requests), cases):
        assert in_order(service_pb2.ModelInferResponse.FromString(reply)) == in_order(expected)


CLASSIFY = rpc.request(
    "m",
    {"name": "INPUT0", "datatype": "FP32", "shape": [1, 2], "data": {"fp32_contents": [1, 2]}},
    outputs=[{"name": "OUTPUT0", "parameters": rpc.parameters(classification=1)}],
)
OTHERS = {
    "ModelInfer": CLASSIFY,
    "ModelStreamInfer": CLASSIFY,
    "ModelReady": service_pb2.ModelReadyRequest(name="m", version="1"),
    "ModelMetadata": service_pb2.ModelMetadataRequest(name="s", version="1"),
    "ModelConfig": service_pb2.ModelConfigRequest(name="m", version="1"),
    "RepositoryIndex": service_pb2.RepositoryIndexRequest(ready=True),
    "LogSettings": service_pb2.LogSettingsRequest(
        settings={"log_verbose_level": {"uint32_param": 0}, "log_info": {"bool_param": True}}
    ),
}


@pytest.mark.parametrize("method", OTHERS)
def test_any_encoding_gets_the_answer_that_googles_gets(method):
    message = OTHERS[method]
    encodings = [message.SerializeToString(), *(scrambled(seed, message) for seed in range(30))]
    first, *others = answers(method, encodings)
    assert set(others) == {first}
    reply = getattr(service_pb2, f"{method}Response").FromString(first)
    reply.DiscardUnknownFields()
    assert reply.ByteSize() > 0


@pytest.fixture(scope="module")
def v1_header():
    """The class of Triton 1's InferRequestHeader."""
    file = descriptor_pb2.FileDescriptorProto(name="v1.proto", syntax="proto3")
    for name, fields in V1_SCHEMA.items():
        message = file.message_type.add(name=name)
        for field in fields.split():
            key, number, kind = field.rstrip("*").replace("=", ":").split(":")
            form = {"type_name": kind} if kind in V1_SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=key, number=int(number), label=3 if "*" in field else 1, **form)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Header"))


class LineWriter(Writer):
    """An HTTP header has no line ends."""

    def space(self):
        return self.pick(" ", "\t", "  ")


@COUNTS
def test_a_v1_header_in_any_spelling_or_encoding(v1_header, count):
    texts = [LineWriter(seed).fields(v1_header.DESCRIPTOR) for seed in range(count)]
    headers = [text_format.Parse(text, v1_header()) for text in texts]
    inputs = [b"t" + text.encode() for text in texts]
    inputs += [b"w" + scrambled(seed, header) for seed, header in enumerate(headers)]
    for data, found, expected in zip(inputs, replay.shown("v1_header", inputs), headers * 2):
        for output in expected.output:
            output.cls.SetInParent()  # whelk takes no classes for a count of 0
        assert found, data
        assert v1_header.FromString(found) == expected, data


def traffic(seed):
    """Calls whose frames interleave, after the preface; and what each must get back."""
    chance = random.Random(seed)
    client = h2.connection.H2Connection()
    client.initiate_connection()
    client.data_to_send()
    unsent, expected = {}, {}
    for stream in (1, 3):
        path = chance.choice(["/u", "/s"])
        sizes = chance.choices([0, 1, 9], k=1 if path == "/u" else 2)
        expected[stream] = [(0, chance.randbytes(size)) for size in sizes]
        unsent[stream] = b"".join(
            chance.choice([framed(data), framed(data), framed(gzip.compress(data, mtime=0), 1)])
            for _, data in expected[stream]
        )
        fields = {":method": "POST", ":scheme": "http", ":authority": "a", ":path": path}
        fields |= {"content-type": "application/grpc", "grpc-encoding": "gzip", "x-a": "b"}
        client.send_headers(stream, list(fields.items()))
    while unsent:
        stream, size = chance.choice(sorted(unsent)), chance.choice([0, 3, 7, 40])
        piece, unsent[stream] = unsent[stream][:size], unsent[stream][size:]
        client.send_data(stream, piece, not unsent[stream], chance.choice([None, None, 2]))
        if not unsent[stream]:
            del unsent[stream]
    return client.data_to_send(), expected


def test_a_split_at_any_byte_changes_nothing():
    cases = [traffic(seed) for seed in range(8)]
    results = replay.shown("grpc_framing", [data for data, _ in cases], every_split=True)
    for result, (_, expected) in zip(results, cases):
        found, rest = {}, result
        while rest:
            line, _, rest = rest.partition(b"\n")
            stream, status, size = map(int, line.split())
            assert status == 0
            found[stream], rest = Call(stream, body=rest[:size]).messages, rest[size:]
        assert found == expected
