"""Repeats input that is past the limits. Each must be refused about as fast as a search, and memory must not grow."""

import json
import socket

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
        workspace = server.agent("developer").code(repo.record, exec=True)
        oauth_client = OAuthClient(server.origin)
        cases = _cases(server, workspace, oauth_client)

        def search_every_file():
            workspace.grep(pattern=r"[g-z]{9}\d{5}[A-Z]{3}")

        # Warm up first, so that caches that fill once don't count as growth.
        medians([search_every_file, *cases.values()], rounds=3)
        memory_before = memory_mb(server)
        for name, case in cases.items():
            assert case(), name
            report.ratio(f"{name}, times a search of every file", case, search_every_file, _ROUNDS, at_most=2)
        report.bar("memory after all that, times before", memory_mb(server) / memory_before, at_most=1.1)
        for _ in range(70):
            oauth_client.ask()
        report.bar("sign-ins left waiting", len(cli("approval", "list")), at_most=64)


def _cases(server, workspace, oauth_client):
    """Returns functions by name. Each sends one input, and returns a true value if the server handled it properly."""

    def refused_call(tool, **arguments):
        return lambda: getattr(workspace, tool)(**arguments).code in ("INVALID_ARGUMENT", "TOO_LARGE")

    return {
        "a body of 200 MiB": lambda: _refuses_large_body(server, "Content-Length: 209715200"),
        "a chunked body without end": lambda: _refuses_large_body(server, "Transfer-Encoding: chunked"),
        "a WebSocket message of 1 MiB": lambda: _refuses_large_message(server, workspace.agent),
        "max_lines of a billion": refused_call("read_file", path="django/shortcuts.py", max_lines=10**9),
        "limit of a billion": refused_call("grep", pattern=".", limit=10**9),
        "20,000 paths": refused_call("read_many", paths=["a"] * 20_000),
        "10,000 changes": refused_call("apply_changes", changes=[{"op": "delete", "path": "a"}] * 10_000),
        "a pattern that expands a millionfold": refused_call("grep", pattern="(a{1000}){1000}"),
        "a glob that expands a billionfold": refused_call("glob", pattern="{a,b}" * 30),
        "a job of a year": refused_call("exec", cmd="true", timeout_s=365 * 86400),
        "one more sign-in than may wait": oauth_client.ask,
    }


def _refuses_large_body(server, length_header):
    port = server.runtime.port
    chunk = b"%x\r\n%b\r\n" % (len(_MEGABYTE), _MEGABYTE)
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{length_header}\r\n\r\n".encode())
        connection.sendall(chunk * 3)
        return b" 413 " in connection.recv(100)


def _refuses_large_message(server, agent):
    with socket_for(server, agent) as events:
        events.recv(timeout=30)  # The server's hello.
        try:
            events.send(json.dumps({"type": "ping", "repository": _MEGABYTE.decode()}))
            return not events.recv(timeout=30)
        except ConnectionClosed:
            return True
