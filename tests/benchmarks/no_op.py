"""The baseline for a call: a tool that does nothing, on the MCP SDK and bare Daphne, in their fastest configuration."""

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
_manager = StreamableHTTPSessionManager(_server, stateless=True, json_response=True)
_tasks = []


async def _run_manager():
    async with _manager.run():
        await asyncio.Future()


async def application(scope, receive, send):
    # Daphne sends no lifespan events, so the first request starts the manager.
    if not _tasks:
        _tasks.append(asyncio.create_task(_run_manager()))
        await asyncio.sleep(0.1)
    await _manager.handle_request(scope, receive, send)


@contextmanager
def no_op_call():
    """Starts the no-op server, and yields a function that calls its tool."""
    # Daphne also imports this module, in a process that must not load repomcp.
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
