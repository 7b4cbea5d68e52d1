"""Runs Daphne with two patches: a limit on request bodies, and the standard WebSocket close codes."""

import json
from io import BytesIO
from typing import Any

from daphne import http_protocol, server, ws_protocol
from twisted.internet import reactor

from mcpapi.transport.asgi import Application
from policies.rules.document import MAX_REQUEST_BYTES

_DISCARD_BODY_FOR_S = 10
_WEBSOCKET_MESSAGE_BYTES = 64 * 1024
_CLOSE_NORMAL = 1000
_TOO_LARGE_BODY = json.dumps(
    {"error": "too_large", "error_description": "TOO_LARGE: A request may be 2 MiB. Send less."}
)
_TOO_LARGE_RESPONSE = (
    "HTTP/1.1 413 Content Too Large\r\nContent-Type: application/json\r\n"
    f"Content-Length: {len(_TOO_LARGE_BODY)}\r\nConnection: close\r\n\r\n{_TOO_LARGE_BODY}"
).encode()


class LimitedRequest(http_protocol.WebRequest):  # type: ignore[misc]
    """An HTTP request that is refused with 413 as soon as its body is known to be too large.

    Daphne stores a whole body, of any size, before the application sees the request. So anyone could fill the disk
    without a token, and no middleware can prevent it.
    """

    _refused = False

    def gotLength(self, length: int | None) -> None:
        self.content = BytesIO()
        # Twisted would parse a form body that nothing reads, and fail on a malformed one.
        self._parsePOSTFormSubmission = False
        if length is not None and length > MAX_REQUEST_BYTES:
            self._refuse()

    def handleContentChunk(self, data: bytes) -> None:
        if self._refused:
            return
        if self.content.tell() + len(data) > MAX_REQUEST_BYTES:
            self._refuse()
        else:
            self.content.write(data)

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self._refused:
            self.channel.transport.loseConnection()
        else:
            super().requestReceived(command, path, version)

    def _refuse(self) -> None:
        self._refused = True
        self.content = BytesIO()
        # Otherwise Twisted would follow the refusal with "100 Continue".
        self.requestHeaders.removeHeader(b"expect")
        self.channel.transport.write(_TOO_LARGE_RESPONSE)
        # The rest of the body is read and discarded for a while. A client that is still sending when the connection
        # closes sees a reset instead of the response.
        event_loop: Any = reactor
        event_loop.callLater(_DISCARD_BODY_FOR_S, self.channel.transport.abortConnection)


class AnyCloseCodeProtocol(ws_protocol.WebSocketProtocol):  # type: ignore[misc]
    """A WebSocket that the application can close with any code.

    Daphne closes through Autobahn's `sendClose`, which raises for every standard code but 1000. The status socket
    needs 1011 (internal error) and 1013 (try again later).
    """

    def serverClose(self, code: int | None = None) -> None:
        self.sendCloseFrame(code=code or _CLOSE_NORMAL)


def serve(application: Application, sockets: list[int]) -> None:
    """Serves the application on the file descriptors of listening sockets, until the process ends."""
    # Daphne has no option for either class.
    http_protocol.WebRequest = LimitedRequest
    ws_protocol.WebSocketFactory.protocol = AnyCloseCodeProtocol
    server.Server(
        application,
        endpoints=[f"fd:fileno={descriptor}" for descriptor in sockets],
        signal_handlers=False,
        request_buffer_size=MAX_REQUEST_BYTES + 1,
        websocket_max_message_size=_WEBSOCKET_MESSAGE_BYTES,
        websocket_max_frame_size=_WEBSOCKET_MESSAGE_BYTES,
        server_name="repomcp",
    ).run()
