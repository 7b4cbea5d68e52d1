"""Speaks MCP on standard input and output, and passes each request on to the running server."""

import asyncio
import hashlib
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
from django.conf import settings
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from mcpapi.catalog import TOOLS
from mcpapi.tools.repositories import VERSION
from mcpapi.transport.prompts import PROMPTS
from mcpapi.transport.server import INSTRUCTIONS, Context
from policies.base.text import one_line
from policies.refusal import Code, Refusal
from repomcp_site.client.connection import Connection, Pending
from repomcp_site.client.streams import patient_stdio
from repomcp_site.install.runtime import running_server

_LOOK_EVERY_S = 0.3
# Clients list the tools as they start, and some allow that only ten seconds.
_LIST_WAIT_S = 5


class Bridge:
    """It answers the handshake itself, because a client gives up on that sooner than an owner may approve."""

    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self._name, self._say, self._told = name, say, ""
        self._connection: Connection | None = None
        self._signing_in: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        tools = types.ListToolsResult(tools=[tool.listing for tool in TOOLS.values()])
        prompts = types.ListPromptsResult(prompts=[each.listing for each in PROMPTS.values()])
        server: Server[Any] = Server(
            "repomcp",
            version=VERSION,
            instructions=INSTRUCTIONS,
            on_list_tools=self._relay(types.ListToolsResult, lambda _: tools, wait_s=_LIST_WAIT_S),
            on_call_tool=self._relay(types.CallToolResult, _as_tool_error),
            on_list_prompts=self._relay(types.ListPromptsResult, lambda _: prompts, wait_s=0),
            on_get_prompt=self._relay(types.GetPromptResult),
            on_list_resources=self._relay(
                types.ListResourcesResult, lambda _: types.ListResourcesResult(resources=[]), wait_s=0
            ),
            on_read_resource=self._relay(types.ReadResourceResult),
        )
        server.middleware.append(self._meet_client)  # type: ignore[arg-type]
        async with patient_stdio() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _meet_client(self, context: Context, call_next: Callable[[Context], Awaitable[Any]]) -> Any:
        """Each client's name gets a sign-in of its own, asked for at its first message."""
        if self._connection is None:
            name = one_line(self._name or f"{_claimed_name(context)} (stdio)", 100)
            memory = settings.STATE_DIR / "bridges" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"
            self._connection = Connection(_origin, name, memory)
            self._signing_in = asyncio.create_task(self._sign_in(self._connection))
        return await call_next(context)

    async def _sign_in(self, connection: Connection) -> None:
        try:
            await self._patiently(connection.sign_in, math.inf)
        except Refusal as refusal:
            self._say(refusal.message)

    def _relay(self, kind: Any, otherwise: Callable[[Refusal], Any] | None = None, *, wait_s: float = math.inf) -> Any:
        async def handle(context: Context, params: Any) -> Any:
            connection = self._connection
            assert connection
            given = {name: value for name, value in (context.params or {}).items() if name != "_meta"}
            try:
                answer = await self._patiently(
                    lambda: connection.request(context.method, given), min(settings.APPROVAL_WAIT_S, wait_s)
                )
            except Refusal as refusal:
                if otherwise is None:
                    raise MCPError(types.INTERNAL_ERROR, str(refusal)) from None
                return otherwise(refusal)
            if "error" in answer:
                raise MCPError(answer["error"]["code"], answer["error"]["message"])
            return kind.model_validate(answer["result"])

        return handle

    async def _patiently(self, work: Callable[[], Any], seconds: float) -> Any:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return await asyncio.to_thread(work)
            except Pending as pending:
                if pending.approval_code != self._told:
                    self._told = pending.approval_code
                    self._say(f"Approve request {pending.approval_code} in the repomcp admin.")
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(_LOOK_EVERY_S)


def _origin() -> str:
    if (runtime := running_server()) is None:
        raise Refusal(Code.UNAVAILABLE, "repomcp is not running. Ask the user to start it, then call again.")
    return runtime.origin


def _claimed_name(context: Context) -> str:
    params = context.params or {}
    with suppress(KeyError, TypeError):
        return str((params.get("clientInfo") or params["_meta"][types.CLIENT_INFO_META_KEY])["name"])
    return "A client"


def _as_tool_error(refusal: Refusal) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=str(refusal))], is_error=True)
