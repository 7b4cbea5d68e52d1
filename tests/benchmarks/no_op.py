"""The yardstick: a tool that does nothing, on the MCP SDK and bare Daphne, in their fastest configuration."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager


async def _call(context, params):
    return types.CallToolResult(content=[types.TextContent(text="ok")])


_server = Server("no-op", on_call_tool=_call, get_tool_input_schema=lambda name: {"type": "object"})
_manager, _tasks = StreamableHTTPSessionManager(_server, stateless=True, json_response=True), []


async def _run():
    async with _manager.run():
        await asyncio.Future()


async def application(scope, receive, send):
    if not _tasks:
        _tasks.append(asyncio.create_task(_run()))
        await asyncio.sleep(0.1)
    await _manager.handle_request(scope, receive, send)


@contextmanager
def no_op_call():
    from tests.benchmarks.measuring import LeanAgent
    from tests.support.programs import accepts, eventually, free_port

    port = free_port()
    command = [sys.executable, "-m", "daphne", "-v", "0", "-p", str(port), "no_op:application"]
    with subprocess.Popen(command, cwd=Path(__file__).parent) as process:
        try:
            eventually(lambda: accepts(port))
            agent = LeanAgent(f"http://127.0.0.1:{port}")
            yield lambda: agent.call("nothing")
        finally:
            process.kill()
