"""Holds the listening sockets, so that a restart of the web process refuses no connection, and minds the children."""

import errno
import http.client
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

from policies.refusal import Code, Refusal
from repomcp_site.install.runtime import Runtime
from repomcp_site.processes.children import Child, own_module

_TICK_S = 0.1
_START_PATIENCE_S = 120
_STOP_PATIENCE_S = 3
_PORT_PATIENCE_S = 0.5


class Supervisor:
    def __init__(self) -> None:
        self.runtime = Runtime(pid=os.getpid())
        self.children: list[Child] = []
        self._sockets: dict[str, socket.socket] = {}
        self._stopping = threading.Event()

    def listen(self, name: str, port: int, flag: str) -> int:
        self._sockets[name] = _bind(port, flag)
        return int(self._sockets[name].getsockname()[1])

    def publish(self, **changes: object) -> None:
        if (runtime := replace(self.runtime, **changes)) != self.runtime:  # type: ignore[arg-type]
            self.runtime = runtime
            runtime.publish()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Returns once the web process answers."""
        handles = {name: listener.fileno() for name, listener in self._sockets.items()}
        arguments = [f"{name}={handle}" for name, handle in handles.items()]
        serve = partial(own_module, "repomcp_site.web", *arguments)
        web = Child("The web process", serve, handles=list(handles.values()))
        self.children += [web, Child("The worker", partial(own_module, "repomcp_site.worker"))]
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, number, signal.signal(number, lambda *_: self._stopping.set()))
            stack.callback(self._stop)
            self._await_health(web)
            yield

    def mind(self, *chores: Callable[[], None]) -> None:
        """Until a signal comes."""
        while not self._stopping.wait(_TICK_S):
            for chore in (*(child.keep_running for child in self.children), *chores):
                chore()

    def _await_health(self, web: Child) -> None:
        for child in self.children:
            child.keep_running()
        deadline = time.monotonic() + _START_PATIENCE_S
        while not _is_healthy(self.runtime.port):
            if self._stopping.is_set():
                raise Refusal(Code.UNAVAILABLE, "Stopped before the server was ready.")
            if not web.alive or time.monotonic() > deadline:
                raise Refusal(Code.UNAVAILABLE, "The web process did not start. The lines above say why.")

    def _stop(self) -> None:
        for child in self.children:
            child.ask_to_stop()
        for child in self.children:
            child.wait(_STOP_PATIENCE_S)
        for listener in self._sockets.values():
            listener.close()


def _bind(port: int, flag: str) -> socket.socket:
    # The children of a server that was just killed may hold the port for a moment.
    deadline = time.monotonic() + _PORT_PATIENCE_S
    while True:
        try:
            listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                reason = (
                    "is in use"
                    if error.errno == errno.EADDRINUSE
                    else f"can't be used ({os.strerror(error.errno or 0)})"
                )
                raise Refusal(
                    Code.UNAVAILABLE, f"Port {port} {reason}. Choose another with {flag}, or 0 for any."
                ) from None
            time.sleep(0.05)
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            listener.setblocking(False)
            return listener


def _is_healthy(port: int) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=0.5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
