"""Keeps a tunnel up, and tells the owner and the web process where it is."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from policies.base.text import one_line
from repomcp_site.processes.children import Child, own_module
from repomcp_site.processes.supervisor import Supervisor
from repomcp_site.tunnels import keeper
from repomcp_site.tunnels.cloudflare import Cloudflare
from repomcp_site.tunnels.openai import OpenAI
from repomcp_site.tunnels.options import Kind, TunnelOptions
from repomcp_site.tunnels.program import Address, TunnelProgram, tunnel_file

PROGRAMS: dict[str, type[TunnelProgram]] = {Kind.CLOUDFLARE: Cloudflare, Kind.OPENAI: OpenAI}
# The programs reconnect by themselves, and a restart can cost the address.
PATIENCE_S = 90

logger = logging.getLogger(__name__)


def prepare_tunnel(options: TunnelOptions, *, unattended: bool) -> TunnelProgram | None:
    """Refuses, or asks for, whatever is missing."""
    if options.kind == Kind.NONE:
        return None
    PROGRAMS[options.kind].path()
    return OpenAI(options, unattended=unattended) if options.kind == Kind.OPENAI else Cloudflare()


class TunnelMinder:
    """A chore for the supervisor."""

    def __init__(self, supervisor: Supervisor, program: TunnelProgram, say: Callable[[str], None]) -> None:
        self._supervisor, self._program, self._say = supervisor, program, say
        self._path, self._log = program.path(), tunnel_file("tunnel.log")
        self._log.parent.mkdir(mode=0o700, exist_ok=True)
        self._child = Child(program.name, self._command, program.environment())
        self._announced: Address | None = None
        self._next_look = self._last_good = 0.0
        self._complaint = ""
        supervisor.children.append(self._child)

    def __call__(self) -> None:
        if (now := time.monotonic()) < self._next_look or not self._child.starts:
            return
        address = self._program.working_address() if self._child.alive else None
        self._next_look = now + (2 if address else 0.2)
        if address:
            self._last_good, self._complaint = now, ""
            self._publish(address, "healthy")
            self._announce(address)
        elif self._child.alive and now - self._last_good > PATIENCE_S:
            logger.warning("%s has had no connection for %s s. Starting it again.", self._program.name, PATIENCE_S)
            self._child.wait(0)
        elif self._child.starts > 1 or self._announced:
            self._supervisor.publish(tunnel_state="down")

    def _command(self) -> list[str]:
        if self._child.starts > 1:
            self._complain()
        self._last_good = time.monotonic()
        self._publish(self._program.address, "starting" if self._child.starts == 1 else "down")
        arguments = self._program.arguments(f"http://127.0.0.1:{self._supervisor.runtime.tunnel_port}")
        return own_module(keeper.__name__, str(self._log), ",".join(self._program.secrets()), self._path, *arguments)

    def _publish(self, address: Address, state: str) -> None:
        self._supervisor.publish(tunnel_url=address.url, public_origin=address.origin, tunnel_state=state)

    def _announce(self, address: Address) -> None:
        if address != self._announced:
            changed = "The tunnel's address has changed. A connector with the old one must be made anew.\n"
            self._say("\n" + changed * bool(self._announced) + self._program.welcome(address))
            self._announced = address

    def _complain(self) -> None:
        """Once for each outage."""
        with suppress(OSError, IndexError):
            if not self._complaint:
                self._complaint = one_line(self._log.read_text(errors="replace").splitlines()[-1], 300)
                self._say(f"{self._program.name} last said: {self._complaint}\nThe rest is in {self._log}")
