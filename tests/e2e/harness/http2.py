"""A gRPC client made of bare HTTP/2, for what a real one would not do or would not show."""

import socket
import struct
from dataclasses import dataclass, field
from urllib.parse import unquote

import grpc
import h2.config
import h2.connection
import h2.events
import h2.settings
from hyperframe.frame import Frame, GoAwayFrame

from scripts.peers.triton import LOOPBACK

from .waiting import PATIENCE_S

SERVICE = "/inference.GRPCInferenceService/"
CODES = {code.value[0]: code for code in grpc.StatusCode}
FRAME_HEADER_SIZE = 9


def framed(message, flag=0):
    """A message, or its bytes, after gRPC's prefix."""
    data = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack(">BI", flag, len(data)) + data


@dataclass
class Call:
    id: int
    blocks: list = field(default_factory=list)  # headers, then trailers
    body: bytearray = field(default_factory=bytearray)
    ended: bool = False
    reset: int | None = None

    @property
    def code(self):
        return CODES[int(self.blocks[-1]["grpc-status"])]

    @property
    def details(self):
        return unquote(self.blocks[-1].get("grpc-message", ""), errors="strict")

    @property
    def messages(self):
        """The compression flag and the bytes of each message."""
        found, at = [], 0
        while at < len(self.body):
            flag, size = struct.unpack_from(">BI", self.body, at)
            found.append((flag, bytes(self.body[at + 5 : at + 5 + size])))
            at += 5 + size
        return found


class Connection:
    """Reads only while a test waits. `window` is what the server may send on each stream."""

    def __init__(self, server, window=2**30):
        self.socket = socket.create_connection((LOOPBACK, server.grpc_port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="ascii"))
        self.goaways = []  # the last stream and the error code of each
        self.endings = []  # the calls that the server has ended, in that order
        self.pings = 0
        self.closed = False
        self._calls = {}
        self._pongs = 0
        self._unread = bytearray()
        self.h2.initiate_connection()
        self.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: window})
        self.h2.increment_flow_control_window(2**30)
        self.settle()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def open(self, method, headers=None):
        call = Call(self.h2.get_next_available_stream_id())
        self._calls[call.id] = call
        fields = {
            ":method": "POST",
            ":scheme": "http",
            ":path": method if method.startswith("/") else SERVICE + method,
            ":authority": LOOPBACK,
            "te": "trailers",
            "content-type": "application/grpc",
        }
        self.h2.send_headers(call.id, list((fields | (headers or {})).items()))
        self.flush()
        return call

    def offer(self, call, data):
        """Sends what fits the stream's window, and returns the rest."""
        rest = memoryview(data)
        while size := min(len(rest), self.h2.local_flow_control_window(call.id), 2**16):
            self.h2.send_data(call.id, bytes(rest[:size]))
            rest = rest[size:]
        self.flush()
        return rest

    def send(self, call, data):
        while data := self.offer(call, data):
            self.wait(lambda: self.h2.local_flow_control_window(call.id))

    def end(self, call):
        self.h2.end_stream(call.id)
        self.flush()

    def start(self, method, data, headers=None):
        """Sends a whole request."""
        call = self.open(method, headers)
        self.send(call, data)
        self.end(call)
        return call

    def finished(self, call):
        self.wait(lambda: call.ended or call.reset is not None)
        return call

    def call(self, method, data, headers=None):
        return self.finished(self.start(method, data, headers))

    def settle(self):
        """Returns when the server has dealt with all that was sent, and that has come back."""
        for _ in range(2):  # An answer to a ping may overtake other frames.
            before = self._pongs
            self.h2.ping(b"settling")
            self.flush()
            self.wait(lambda before=before: self._pongs > before)

    def wait(self, condition):
        while not condition():
            assert not self.closed, f"the server closed the connection, after {self.goaways}"
            self._read()

    def wait_for_close(self):
        self.wait(lambda: self.closed)

    def _read(self):
        try:
            data = self.socket.recv(2**20)
            self._unread += data
            self._take_frames()
            self.flush()
            self.closed = not data
        except ConnectionError:
            self.closed = True

    def _take_frames(self):
        while len(self._unread) >= FRAME_HEADER_SIZE:
            frame, size = Frame.parse_frame_header(bytes(self._unread[:FRAME_HEADER_SIZE]))
            size += FRAME_HEADER_SIZE
            if len(self._unread) < size:
                return
            data = bytes(self._unread[:size])
            del self._unread[:size]
            # The h2 package takes any GOAWAY for the end of the connection, so it sees none.
            if isinstance(frame, GoAwayFrame):
                self.goaways.append(struct.unpack_from(">II", data, FRAME_HEADER_SIZE))
                continue
            for event in self.h2.receive_data(data):
                self._note(event)

    def _note(self, event):
        if isinstance(event, (h2.events.ResponseReceived, h2.events.TrailersReceived)):
            self._calls[event.stream_id].blocks.append(dict(event.headers))
        elif isinstance(event, h2.events.DataReceived):
            self._calls[event.stream_id].body += event.data
        elif isinstance(event, h2.events.StreamEnded):
            self._calls[event.stream_id].ended = True
            self.endings.append(self._calls[event.stream_id])
        elif isinstance(event, h2.events.StreamReset):
            self._calls[event.stream_id].reset = event.error_code
        elif isinstance(event, h2.events.PingReceived):
            self.pings += 1
        elif isinstance(event, h2.events.PingAckReceived):
            self._pongs += 1

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
