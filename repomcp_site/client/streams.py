"""The SDK's stdio transport, made to answer every line: also a malformed one, and one that the input ends after."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
import mcp_types as types
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

_LAST_ANSWERS_S = 110


@asynccontextmanager
async def patient_stdio() -> AsyncIterator[tuple[Any, Any]]:
    to_server, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_server = anyio.create_memory_object_stream[SessionMessage]()
    unanswered: set[object] = set()

    async def read(stdin: Any, stdout: Any) -> None:
        async with to_server:
            async for item in stdin:
                if isinstance(item, Exception):
                    error = types.ErrorData(code=types.PARSE_ERROR, message="Send one JSON-RPC message a line.")
                    await stdout.send(SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=None, error=error)))
                    continue
                if isinstance(message := item.message, types.JSONRPCRequest):
                    unanswered.add(message.id)
                elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
                    unanswered.difference_update(
                        [each for each in unanswered if each == (message.params or {}).get("requestId")]
                    )
                await to_server.send(item)
            with anyio.move_on_after(_LAST_ANSWERS_S):
                while unanswered:
                    await anyio.sleep(0.02)

    async def write(stdout: Any) -> None:
        async with stdout:
            async for item in from_server:
                await stdout.send(item)
                unanswered.discard(getattr(item.message, "id", None))

    async with stdio_server() as (stdin, stdout), anyio.create_task_group() as tasks, outgoing:
        tasks.start_soon(read, stdin, stdout)
        tasks.start_soon(write, stdout)
        yield incoming, outgoing
