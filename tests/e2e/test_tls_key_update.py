"""TLS's own messages, KeyUpdate and close_notify, where they meet a full socket or come in parts.
Python's ssl cannot send a KeyUpdate, so the client calls OpenSSL itself."""

import contextlib
import ctypes
import fcntl
import hmac
import os
import re
import socket
import ssl
import struct
import tempfile
import termios
import time
from pathlib import Path

import pytest

from harness import models
from harness.credentials import Identity
from harness.waiting import PATIENCE_S

LIVE = b"GET /v2/health/live HTTP/1.1\r\nHost: a\r\n\r\n"
LAST = LIVE.replace(b"Host", b"Connection: close\r\nHost")
UPDATE_REQUESTED = 1
RECEIVED_SHUTDOWN = 2
HANDSHAKE, DATA = b"\x16", b"\x17"
GCM_GET_TAG = 0x10
RECORD_OVERHEAD = 22
UPDATE_SIZE = 5 + RECORD_OVERHEAD


def openssl_library():
    found = re.search(r"/\S*/libssl[.-]\S+", Path("/proc/self/maps").read_text())
    if not found:
        pytest.skip("this Python's OpenSSL is not a shared library")
    return ctypes.CDLL(found[0])


def new(function, *arguments):
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))


class Client:
    def __init__(self, path):
        self.library = openssl_library()
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.context = new(self.library.SSL_CTX_new, new(self.library.TLS_client_method))
        self.ssl = new(self.library.SSL_new, self.context)
        self.library.SSL_set_fd(self.ssl, self.socket.fileno())
        assert self.library.SSL_connect(self.ssl) == 1

    def ask(self, with_update=False, request=LIVE):
        assert not with_update or self.library.SSL_key_update(self.ssl, UPDATE_REQUESTED) == 1
        assert self.library.SSL_write(self.ssl, request, len(request)) == len(request)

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

    def fill(self):
        """Returns the reply, and how many the socket holds. One more is then waiting for room."""
        self.ask()
        reply = self.read()
        asked = 0
        while self.comes_to_hold(asked * (len(reply) + RECORD_OVERHEAD)):
            self.ask()
            asked += 1
        return reply, asked - 1

    def read_to_end(self):
        """Also returns whether close_notify came."""
        heard, buffer = b"", ctypes.create_string_buffer(2**14)
        while (size := self.library.SSL_read(self.ssl, buffer, len(buffer))) > 0:
            heard += buffer.raw[:size]
        return heard, bool(self.library.SSL_get_shutdown(self.ssl) & RECEIVED_SHUTDOWN)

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
    Reading then waits for room. A slow server only makes the test stop sooner."""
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


def test_updates_while_a_reply_waits_for_room(path):
    with contextlib.closing(Client(path)) as client:
        reply, room = client.fill()
        for _ in range(4):
            client.ask(with_update=True)
        client.ask(request=LAST)
        client.comes_to_hold(2**30)
        heard, has_notice = client.read_to_end()
        assert heard.startswith(reply * (room + 5)) and heard.count(b" 200 ") == room + 6
        assert has_notice


def test_the_notice_of_the_close_waits_for_room(path):
    """A Unix socket fills by the number of small writes, so here the last reply just fits."""
    with contextlib.closing(Client(path)) as client:
        reply, room = client.fill()
    with contextlib.closing(Client(path)) as client:
        client.ask()
        client.read()
        for count in range(1, room):
            client.ask()
            client.comes_to_hold(count * (len(reply) + RECORD_OVERHEAD))
        client.ask(request=LAST)
        client.comes_to_hold(2**30)
        heard, has_notice = client.read_to_end()
        assert heard.count(b" 200 ") == max(room, 1) and has_notice


def seal(secret, number, kind, content):
    """A record under TLS_AES_256_GCM_SHA384, as RFC 8446 has it in sections 5.2, 5.3 and 7.3."""

    def derive(label, size):
        label = b"tls13 " + label
        info = struct.pack(">HB", size, len(label)) + label + b"\0"
        return hmac.digest(secret, info + b"\1", "sha384")[:size]

    nonce = (int.from_bytes(derive(b"iv", 12), "big") ^ number).to_bytes(12, "big")
    plain = content + kind
    head = DATA + b"\3\3" + struct.pack(">H", len(plain) + 16)
    sealed, tag = ctypes.create_string_buffer(len(plain)), ctypes.create_string_buffer(16)
    library, size = openssl_library(), ctypes.byref(ctypes.c_int())
    cipher = new(library.EVP_CIPHER_CTX_new)
    library.EVP_EncryptInit(cipher, new(library.EVP_aes_256_gcm), derive(b"key", 32), nonce)
    library.EVP_EncryptUpdate(cipher, None, size, head, len(head))
    library.EVP_EncryptUpdate(cipher, sealed, size, plain, len(plain))
    library.EVP_EncryptFinal_ex(cipher, tag, size)
    library.EVP_CIPHER_CTX_ctrl(cipher, GCM_GET_TAG, len(tag), tag)
    library.EVP_CIPHER_CTX_free(cipher)
    return head + sealed.raw + tag.raw


@pytest.mark.parametrize("asked", [LIVE, LAST], ids=["open", "closing"])
def test_a_reply_waits_for_the_rest_of_an_update(path, tmp_path, asked):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.keylog_filename = tmp_path / "secrets"
    with context.wrap_socket(socket.socket(socket.AF_UNIX)) as client:
        client.settimeout(PATIENCE_S)
        client.connect(str(path))
        assert client.cipher()[0] == "TLS_AES_256_GCM_SHA384"
        found = re.search(r"CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)", (tmp_path / "secrets").read_text())
        secret = bytes.fromhex(found[1])
        update = b"\x18\0\0\1\1"
        os.write(
            client.fileno(), seal(secret, 0, DATA, asked) + seal(secret, 1, HANDSHAKE, update[:4])
        )
        time.sleep(0.2)  # a slower server sees the update whole, and passes too
        os.write(client.fileno(), seal(secret, 2, HANDSHAKE, update[4:]))
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
