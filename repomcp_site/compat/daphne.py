"""Daphne, with a limit on the body that applies before any of it is kept."""

import json
from io import BytesIO
from typing import Any

from daphne import http_protocol, server
from twisted.internet import reactor

from mcpapi.transport.asgi import Application
from policies.rules.document import MAX_REQUEST_BYTES

_LINGER_S = 10
_WEBSOCKET_MESSAGE_BYTES = 64 * 1024
_REFUSAL = json.dumps({"error": "too_large", "error_description": "TOO_LARGE: A request may be 2 MiB. Send less."})
_RESPONSE = (
    "HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(_REFUSAL)}\r\nConnection: close\r\n\r\n{_REFUSAL}"
).encode()


class LimitedRequest(http_protocol.WebRequest):  # type: ignore[misc]
    _refused = False

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()
        # Twisted would parse a form body for nothing, and fail on a malformed one.
        self._parsePOSTFormSubmission = False
        if (length or 0) > MAX_REQUEST_BYTES:
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        if not self._refused and self.content.tell() + len(data) > MAX_REQUEST_BYTES:
            self._refuse()
        if not self._refused:
            self.content.write(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self._refused:
            self.channel.transport.loseConnection()
        else:
            super().requestReceived(command, path, version)

    def _refuse(self) -> None:
        # The rest is read and dropped for a while: closing on a client that is still sending would hide the answer.
        self._refused, self.content = True, BytesIO()
        self.requestHeaders.removeHeader(b"expect")
        self.channel.transport.write(_RESPONSE)
        loop: Any = reactor
        loop.callLater(_LINGER_S, self.channel.transport.abortConnection)


def serve(application: Application, sockets: list[int]) -> None:
    http_protocol.WebRequest = LimitedRequest
    server.Server(
        application,
        endpoints=[f"fd:fileno={handle}" for handle in sockets],
        signal_handlers=False,
        request_buffer_size=MAX_REQUEST_BYTES + 1,
        websocket_max_message_size=_WEBSOCKET_MESSAGE_BYTES,
        websocket_max_frame_size=_WEBSOCKET_MESSAGE_BYTES,
        server_name="repomcp",
    ).run()
