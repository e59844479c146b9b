"""Triton 1's API with no client in between, and NVIDIA's own client for the slow tests.

Messages are dicts by field number, so that the tests do not depend on the server's schema.
"""

import platform
import re
import struct
import subprocess
from collections import defaultdict

import pytest

from scripts import libraries, pypi
from scripts.shell import DEPS, provide, run

from .waiting import PATIENCE_S

SERVICE = "/nvidia.inferenceserver.GRPCService/"
CODES = (
    "INVALID SUCCESS UNKNOWN INTERNAL NOT_FOUND INVALID_ARG UNAVAILABLE UNSUPPORTED ALREADY_EXISTS"
)
STATUS_LINE = re.compile(r'code: (\w+)(?: msg: "(.*)")? server_id: "[^"]+" request_id: \d+')


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(message):
    """Values are integers, text, bytes, messages, or lists of those."""
    out = b""
    for number, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(number << 3) + varint(value)
                continue
            data = encode(value) if isinstance(value, dict) else value
            data = data.encode() if isinstance(data, str) else data
            out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def decode(data):
    """A list for each field, of integers, floats, or bytes that may be decoded further."""
    fields, at = defaultdict(list), 0

    def take():
        nonlocal at
        end = next(i for i in range(at, len(data)) if data[i] < 128) + 1
        number = sum((byte & 127) << 7 * i for i, byte in enumerate(data[at:end]))
        at = end
        return number

    while at < len(data):
        number, kind = divmod(take(), 8)
        if kind == 0:
            fields[number].append(take())
            continue
        size = {2: take, 5: lambda: 4}[kind]()
        value, at = data[at : at + size], at + size
        assert at <= len(data)
        fields[number].append(value if kind == 2 else struct.unpack("<f", value)[0])
    return fields


def at(data, *path):
    """The first value at a path of field numbers."""
    for number in path:
        data = decode(data)[number][0]
    return data


def outcome(reply):
    """The code and the message of an HTTP reply, or of a gRPC response."""
    if isinstance(reply, bytes):
        status = decode(at(reply, 1))
        return CODES.split()[status[1][0]], b"".join(status[2]).decode()
    match = STATUS_LINE.fullmatch(reply.headers["NV-Status"])
    assert match, reply.headers
    return match[1], (match[2] or "").encode().decode("unicode_escape").encode("latin-1").decode()


def infer(server, model, header, body=b"", query="", headers=None):
    fields = {"NV-InferRequest": header, **(headers or {})}
    return server.post(f"/api/infer/{model}{query}", body, fields)


def call(server, method, message, metadata=()):
    data = message if isinstance(message, bytes) else encode(message)
    return server.channel.unary_unary(SERVICE + method)(data, PATIENCE_S, metadata)


def stream(server, messages, metadata=()):
    """An iterator over StreamInfer's responses."""
    method = server.channel.stream_stream(SERVICE + "StreamInfer")
    return method(map(encode, messages), PATIENCE_S, metadata)


def request(model, inputs, outputs, batch_size=1, version=-1, more=None):
    """An InferRequest. `inputs` maps names to bytes; an output is a name or a message."""
    header = {
        1: batch_size,
        2: [{1: name, 3: len(data)} for name, data in inputs.items()],
        3: [{1: each} if isinstance(each, str) else each for each in outputs],
    }
    return {1: model, 2: version, 3: header | (more or {}), 4: list(inputs.values())}


def run_with_real_client(*arguments):
    """Runs a Python that has NVIDIA's tensorrtserver, which is set up on first use."""
    if platform.machine() != "x86_64":
        pytest.skip("NVIDIA's v1 client is for x86-64")
    prefix = libraries.extra("v1-python", "python=3.10", "openssl=1.1.1w", "pip")
    if not prefix:
        pytest.skip("NVIDIA's v1 client needs Python 3.10 and OpenSSL 1.1 from conda-forge")
    python, packages = prefix / "bin/python", DEPS / "v1-client"
    pins = pypi.pins(pypi.REQUIREMENTS / "v1_client.txt")
    install = [python, "-m", "pip", "install", "--no-compile", "--no-deps", "--target", packages]
    provide(packages, " ".join(pins), lambda: run([*install, *pins]))
    done = subprocess.run(
        [str(word) for word in (python, *arguments)],
        env={"PYTHONPATH": str(packages), "LD_LIBRARY_PATH": str(prefix / "lib")},
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE_S,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
