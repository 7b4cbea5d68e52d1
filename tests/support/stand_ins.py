"""A small HTTP server on loopback, which stands in for services that tests can't reach."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def http_stand_in(respond, tls=None):
    """Serves HTTP, or HTTPS with a `tls` context, and yields the server, whose origin is its `url`.

    `respond(request)` returns a status, a body (bytes, text or a JSON value) and optionally a dict of headers.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = respond(self)
            # The client may have gone.
            with suppress(OSError):
                self.send(*response)

        def send(self, status, body, headers=()):
            content_type, data = _encode(body)
            self.send_response(status)
            for name, value in {"content-type": content_type, **dict(headers), "content-length": len(data)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_DELETE = answer

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def _encode(body):
    """Returns a body's content type and bytes."""
    if isinstance(body, bytes):
        return "text/html; charset=utf-8", body
    if isinstance(body, str):
        return "text/html; charset=utf-8", body.encode()
    return "application/json", json.dumps(body).encode()
