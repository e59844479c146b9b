"""An HTTP server on loopback that gives set replies, for what no real server would say."""

import contextlib
import http.server
import json
import socket
import threading

from scripts.peers.triton import LOOPBACK


@contextlib.contextmanager
def replies(by_path):
    """Yields its address. Each value is a body, or (status, body, headers); other paths get 404."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True  # or each body waits 40 ms behind its headers

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = by_path.get(self.path, (404, b"", {}))
            status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler) as listener:
        thread = threading.Thread(target=listener.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"{LOOPBACK}:{listener.server_port}"
        finally:
            listener.shutdown()
            thread.join()


@contextlib.contextmanager
def refusal():
    """Yields an address that refuses connections. It is bound, so nobody else can listen there."""
    with socket.socket() as bound:
        bound.bind((LOOPBACK, 0))
        yield f"{LOOPBACK}:{bound.getsockname()[1]}"
