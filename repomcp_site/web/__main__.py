"""The web process. Its arguments are NAME=DESCRIPTOR for each listening socket that the supervisor holds."""

import socket
import sys

import django

from repomcp_site.processes.lifeline import exit_with_parent
from repomcp_site.processes.loading import loading


def main() -> None:
    exit_with_parent()
    with loading():
        # It installs Twisted's asyncio reactor, which must come before any other use of it.
        import daphne.server  # noqa: F401

        django.setup()
        from mcpapi.transport.asgi import Receive, Scope, Send
        from repomcp_site.compat.daphne import serve
        from repomcp_site.maintenance.housekeeping import start_housekeeping
        from repomcp_site.web.routing import build_listeners
        from sessions.changes.changes import recover

    handles = {name: int(handle) for name, _, handle in (argument.partition("=") for argument in sys.argv[1:])}
    listeners = build_listeners()
    by_port = {_port_of(handle): listeners[name] for name, handle in handles.items()}

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await by_port[scope["server"][1]](scope, receive, send)

    recover()
    start_housekeeping()
    # So that a long scan on one thread delays the other calls less.
    sys.setswitchinterval(0.001)
    serve(application, list(handles.values()))


def _port_of(handle: int) -> int:
    with socket.fromfd(handle, socket.AF_INET, socket.SOCK_STREAM) as copy:
        return int(copy.getsockname()[1])


main()
