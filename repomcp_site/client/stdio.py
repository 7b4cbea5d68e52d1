"""Wraps the SDK's stdio transport so that every line of input gets a response.

A malformed line gets a parse error, and requests that are in flight when the input ends are still answered.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import mcp_types as types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

# How long requests may still run after the input has ended.
_DRAIN_TIMEOUT_S = 110
_DRAIN_POLL_S = 0.02


@asynccontextmanager
async def draining_stdio() -> AsyncIterator[tuple[Any, Any]]:
    """Yields the read and write streams for an MCP server on standard input and output.

    A malformed line gets a parse error. When the input ends, the read stream stays open until the requests in flight
    are answered or time runs out.
    """
    to_server, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
    unanswered_ids: set[object] = set()

    async def forward_input(stdin: Any, stdout: Any) -> None:
        async with to_server:
            async for item in stdin:
                if isinstance(item, Exception):
                    await stdout.send(_parse_error())
                else:
                    _track_request(item.message, unanswered_ids)
                    await to_server.send(item)
            # Closing `to_server` stops the server, so first let it answer.
            with anyio.move_on_after(_DRAIN_TIMEOUT_S):
                while unanswered_ids:
                    await anyio.sleep(_DRAIN_POLL_S)

    async def forward_output(stdout: Any) -> None:
        async with stdout:
            async for item in from_server:
                await stdout.send(item)
                unanswered_ids.discard(getattr(item.message, "id", None))

    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks, outgoing:
        tasks.start_soon(forward_input, stdin, stdout)
        tasks.start_soon(forward_output, stdout)
        yield incoming, outgoing


def _track_request(message: object, unanswered_ids: set[object]) -> None:
    """Adds a request's id to the set. Removes the id that a cancellation names, because that gets no response."""
    if isinstance(message, types.JSONRPCRequest):
        unanswered_ids.add(message.id)
    elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
        cancelled_id = (message.params or {}).get("requestId")
        # The client may send any JSON value here, and a list or an object can't be looked up in a set.
        if not isinstance(cancelled_id, list | dict):
            unanswered_ids.discard(cancelled_id)


def _parse_error() -> SessionMessage:
    error = types.ErrorData(code=types.PARSE_ERROR, message="Send one JSON-RPC message a line.")
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=None, error=error))
