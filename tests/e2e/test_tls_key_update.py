"""TLS 1.3's KeyUpdate, which makes a read wait for room to write. Python's ssl cannot send one, so
the client calls OpenSSL itself."""

import contextlib
import ctypes
import fcntl
import re
import socket
import struct
import tempfile
import termios
import time
from pathlib import Path

import pytest

from harness import models
from harness.credentials import Identity

LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: a\r\n\r\n"
UPDATE_REQUESTED = 1
RECORD_OVERHEAD = 22
UPDATE_SIZE = 5 + RECORD_OVERHEAD


class Client:
    def __init__(self, path):
        found = re.search(r"/\S*/libssl[.-]\S+", Path("/proc/self/maps").read_text())
        if not found:
            pytest.skip("this Python's OpenSSL is not a shared library")
        self.library = ctypes.CDLL(found[0])
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.context = self._new("SSL_CTX_new", self._new("TLS_client_method"))
        self.ssl = self._new("SSL_new", self.context)
        self.library.SSL_set_fd(self.ssl, self.socket.fileno())
        assert self.library.SSL_connect(self.ssl) == 1

    def _new(self, name, *arguments):
        function = getattr(self.library, name)
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def ask(self, with_update=False):
        assert not with_update or self.library.SSL_key_update(self.ssl, UPDATE_REQUESTED) == 1
        assert self.library.SSL_write(self.ssl, LIVE, len(LIVE)) == len(LIVE)

    def read(self):
        buffer = ctypes.create_string_buffer(2**14)
        size = self.library.SSL_read(self.ssl, buffer, len(buffer))
        assert size > 0
        return buffer.raw[:size]

    def comes_to_hold(self, size):
        for _ in range(500):
            if struct.unpack("i", fcntl.ioctl(self.socket, termios.FIONREAD, bytes(4)))[0] >= size:
                return True
            time.sleep(0.0005)
        return False

    def close(self):
        self.library.SSL_free(self.ssl)
        self.library.SSL_CTX_free(self.context)
        self.socket.close()


@pytest.fixture(scope="module")
def path(serve_module, tmp_path_factory):
    identity = Identity.make(tmp_path_factory.mktemp("tls"), "server", hosts="DNS:localhost")
    with tempfile.TemporaryDirectory() as folder:  # pytest's are too long for an address
        flags = [*identity.flags, f"--http-address=unix:{folder}/http"]
        server = serve_module(models.copier(), flags=flags, services=["metrics"])
        yield Path(folder) / "http"
        server.stop()


@pytest.mark.parametrize("plain_requests", [0, 1])
def test_no_reply_is_lost_when_the_socket_is_full(path, plain_requests):
    """An update and a reply take turns, so in one of the cases it is an update that does not fit.
    The next read then has to wait for room. A slow server only makes the test stop sooner."""
    with contextlib.closing(Client(path)) as client:
        client.ask()
        reply = client.read()
        asked = expected = 0
        while client.comes_to_hold(expected):
            with_update = asked >= plain_requests
            client.ask(with_update)
            asked += 1
            expected += len(reply) + RECORD_OVERHEAD + with_update * UPDATE_SIZE
        client.ask()
        client.comes_to_hold(expected)
        heard = b""
        while len(heard) < len(reply) * (asked + 1):
            heard += client.read()
        assert heard == reply * (asked + 1)
