"""ASGI types, and helpers for reading headers and sending replies."""

import json
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]


def header(scope: Scope, name: bytes) -> str | None:
    """Returns a header's value, or None. Repeats are joined, so a second Host or Origin can't go unchecked."""
    values = [value for key, value in scope["headers"] if key == name]
    return b", ".join(values).decode("latin-1") if values else None


async def send_json(send: Send, status: int, body: Mapping[str, Any], headers: Mapping[str, str] | None = None) -> None:
    """Sends a complete, uncacheable JSON response."""
    data = json.dumps(body).encode()
    fields = {"content-type": "application/json", "content-length": str(len(data)), "cache-control": "no-store"}
    fields.update(headers or {})
    encoded = [(name.encode(), value.encode()) for name, value in fields.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": data})


async def reject_request(
    scope: Scope, send: Send, status: int, error: str, description: str, headers: Mapping[str, str] | None = None
) -> None:
    """Sends an OAuth-style JSON error. For a WebSocket it rejects the handshake, which the client sees as 403."""
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        await send_json(send, status, {"error": error, "error_description": description}, headers)


async def not_found(scope: Scope, receive: Receive, send: Send) -> None:
    """The ASGI application for addresses that match no route."""
    await reject_request(scope, send, 404, "not_found", "There is nothing at this address.")
