"""Input past the limits, over and over: each is refused sooner than a real search is answered, and memory stays flat."""

import json
import socket
from contextlib import suppress

from websockets.exceptions import ConnectionClosed

from tests.benchmarks.measuring import await_index, medians, memory_mb
from tests.support.checkouts import real_project, registered
from tests.support.events import socket_for
from tests.support.oauth import OAuthClient
from tests.support.servers import cli, serving

_MEGABYTE = b"x" * (1 << 20)
_ROUNDS = 30


def measure(report, folder, options):
    repo = registered(real_project(folder / "project"), "coding")
    with serving() as server:
        await_index(repo.name)
        agent = server.agent("developer")
        space, client = agent.code(repo.record, exec=True), OAuthClient(server.origin)

        def refused(tool, **arguments):
            return lambda: getattr(space, tool)(**arguments).code in ("INVALID_ARGUMENT", "TOO_LARGE")

        cases = {
            "a body of 200 MiB": lambda: _large_body(server, "Content-Length: 209715200"),
            "a chunked body without end": lambda: _large_body(server, "Transfer-Encoding: chunked"),
            "a WebSocket message of 1 MiB": lambda: _large_message(server, agent),
            "max_lines of a billion": refused("read_file", path="django/shortcuts.py", max_lines=10**9),
            "limit of a billion": refused("grep", pattern=".", limit=10**9),
            "20,000 paths": refused("read_many", paths=["a"] * 20_000),
            "10,000 changes": refused("apply_changes", changes=[{"op": "delete", "path": "a"}] * 10_000),
            "a pattern that expands a millionfold": refused("grep", pattern="(a{1000}){1000}"),
            "a glob that expands a billionfold": refused("glob", pattern="{a,b}" * 30),
            "a job of a year": refused("exec", cmd="true", timeout_s=365 * 86400),
            "one more sign-in than may wait": lambda: client.ask(),
        }
        scan = lambda: space.grep(pattern=r"[g-z]{9}\d{5}[A-Z]{3}")
        medians([scan, *cases.values()], 3)
        before = memory_mb(server)
        for name, case in cases.items():
            assert case(), name
            report.ratio(f"{name}, times a search of every file", case, scan, _ROUNDS, at_most=2)
        report.bar("memory after all that, times before", memory_mb(server) / before, at_most=1.1)
        for _ in range(70):
            client.ask()
        report.bar("sign-ins left waiting", len(cli("approval", "list")), at_most=64)


def _large_body(server, framing):
    with socket.create_connection(("127.0.0.1", server.runtime.port), timeout=30) as connection:
        connection.sendall(f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{server.runtime.port}\r\n{framing}\r\n\r\n".encode())
        connection.sendall((b"100000\r\n" + _MEGABYTE + b"\r\n") * 3)
        return b" 413 " in connection.recv(100)


def _large_message(server, agent):
    with socket_for(server, agent) as events:
        events.recv(30)
        with suppress(ConnectionClosed):
            events.send(json.dumps({"type": "ping", "repository": _MEGABYTE.decode()}))
            return not events.recv(30)
    return True
