"""The SDK's Streamable HTTP as an ASGI application."""

import asyncio
import contextvars

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mcpapi.calls.wakeup_listener import wakeup_listener
from mcpapi.transport.asgi import Receive, Scope, Send, header
from mcpapi.transport.server import build_server
from sessions.oauth.listener_identity import SCOPE_KEY


class Transport:
    """Answers in plain JSON, which every client and tunnel takes, unless the request is for a stream."""

    def __init__(self) -> None:
        server = build_server()
        self._plain = StreamableHTTPSessionManager(
            server, stateless=True, json_response=True, json_cancel_on_disconnect=True
        )
        self._streaming = StreamableHTTPSessionManager(server, stateless=True)
        self._ready = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._task is None:
            # Daphne has no lifespan events, and the managers must not inherit the first request's context.
            self._task = asyncio.create_task(self._run(), context=contextvars.Context())
        await self._ready.wait()
        streams = header(scope, b"mcp-method") == "subscriptions/listen" and not scope[SCOPE_KEY].tunnelled
        await (self._streaming if streams else self._plain).handle_request(scope, receive, send)

    async def _run(self) -> None:
        wakeup_listener()
        async with self._plain.run(), self._streaming.run():
            self._ready.set()
            await asyncio.Future()
