"""Reads the server-sent events of generate_stream as they come."""

import http.client
import json

PREFIX = b"data: "


class Events:
    """A request on a connection of its own. Nothing is read until the test asks for it."""

    def __init__(self, server, model, body, headers=None):
        self.connection = server.connect()
        self.connection.send("POST", f"/v2/models/{model}/generate_stream", body, headers)
        self._response = http.client.HTTPResponse(self.connection.socket, method="POST")

    @property
    def status(self):
        self._response.begin()
        return self._response.status

    def __iter__(self):
        return self

    def __next__(self):
        """An event must be one line of JSON and an empty one, and the body must end in order."""
        self._response.begin()
        assert self._response.headers["Content-Type"] == "text/event-stream; charset=utf-8"
        line = self._response.readline()
        if not line:
            raise StopIteration
        assert line.startswith(PREFIX), line
        assert b"\r" not in line
        assert self._response.readline() == b"\n"
        return json.loads(line.removeprefix(PREFIX))

    def close(self):
        self._response.close()
        self.connection.close()
