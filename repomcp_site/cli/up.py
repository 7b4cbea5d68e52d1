"""Serving in the foreground."""

import os
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer
from django.db import DatabaseError

from policies.audit import CLI
from repomcp_site.cli import serve_options as option
from repomcp_site.cli.output import say
from repomcp_site.install.database import prepare_database
from repomcp_site.install.runtime import DEFAULT_ADMIN_PORT, DEFAULT_PORT, Runtime, command_name, sole_server
from repomcp_site.install.sign_in import new_sign_in_link
from repomcp_site.processes.supervisor import Supervisor
from repomcp_site.tunnels.monitor import TunnelMinder, prepare_tunnel
from repomcp_site.tunnels.options import DEFAULT_TUNNEL_PORT, Kind, TunnelOptions, public_origin
from repos.checkout import registry
from repos.models import Repository
from sessions.access.switch import access_is_on
from sessions.models import Approval

commands = typer.Typer()


@commands.command()
def up(
    paths: option.Paths = None,
    port: option.Port = DEFAULT_PORT,
    admin_port: option.AdminPort = DEFAULT_ADMIN_PORT,
    no_browser: option.NoBrowser = False,
    tunnel: option.Tunnel = Kind.NONE,
    public_url: option.PublicUrl = "",
    tunnel_port: option.TunnelPort = None,
    tunnel_id: option.TunnelId = "",
    tunnel_auth: option.TunnelAuth = None,
    role: option.Role = "",
    unattended: Annotated[bool, typer.Option("--unattended", hidden=True)] = False,
) -> None:
    """Serve in the foreground."""
    wanted = option.checked(TunnelOptions(tunnel, public_url, tunnel_port, tunnel_id, tunnel_auth, role))
    for path in paths or ():
        registry.checkout_at(path)
    prepare_database()
    with sole_server():
        supervisor = Supervisor()
        _listen(supervisor, port, admin_port, wanted)
        program = prepare_tunnel(wanted, unattended=unattended)
        for path in paths or ():
            registry.ensure_registered(path=path, actor=CLI)
        with supervisor.running():
            supervisor.publish(ready=True)
            _welcome(supervisor.runtime, browser=not no_browser)
            chores: list[Callable[[], None]] = [_Announcer()] if sys.stdout.isatty() else []
            supervisor.mind(*chores, *([TunnelMinder(supervisor, program, say)] if program else []))


def _listen(supervisor: Supervisor, port: int, admin_port: int, tunnel: TunnelOptions) -> None:
    found: dict[str, object] = {
        "port": supervisor.listen("agent", port, "--port"),
        "admin_port": supervisor.listen("admin", admin_port, "--admin-port"),
    }
    if tunnel.public_url or tunnel.kind != Kind.NONE:
        # The owner's own tunnel, and a browser that signs in for OpenAI's, need a port that stays.
        usual = DEFAULT_TUNNEL_PORT if port and tunnel.kind != Kind.CLOUDFLARE else 0
        bound = supervisor.listen("tunnel", usual if tunnel.port is None else tunnel.port, "--tunnel-port")
        found |= {"tunnel": tunnel.kind.value, "tunnel_port": bound, "tunnel_state": "starting"}
    if tunnel.public_url:
        origin = public_origin(tunnel.public_url)
        found |= {"tunnel": "own", "public_origin": origin, "tunnel_url": f"{origin}/mcp", "tunnel_state": "healthy"}
    supervisor.publish(**found)


def _welcome(runtime: Runtime, *, browser: bool) -> None:
    served = ", ".join(f"{each.name} ({each.policy})" for each in Repository.objects.filter(enabled=True))
    lines = [f"repomcp is serving {served or 'no repository yet'}", "", f"  MCP URL      {runtime.mcp_url}"]
    lines += [f"  {client:<12} {line}" for client, line in runtime.connect_commands().items()]
    if runtime.tunnel == "own":
        lines += [f"  ChatGPT      {runtime.tunnel_url}"]
        lines += [f"               (point your tunnel at http://127.0.0.1:{runtime.tunnel_port})"]
    elif runtime.tunnel_port:
        lines += ["  ChatGPT      The tunnel is starting. Its address will follow."]
    # A program that reads our output must not be handed the owner's sign-in.
    if sys.stdout.isatty():
        lines += [f"  Admin        {new_sign_in_link(admin_port=runtime.admin_port, actor=CLI)}"]
        lines += [f"               (works once; for another: {command_name()} open)"]
        if browser and has_browser():
            link = new_sign_in_link(admin_port=runtime.admin_port, actor=CLI)
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    else:
        lines += [f"  Admin        For a sign-in link, run in a terminal: {command_name()} open"]
    lines += ["", "Connect a client, then approve it in the admin. Ctrl-C stops the server."]
    lines += [] if served else [f"Add a checkout with: {command_name()} repo add PATH"]
    lines += [] if access_is_on() else ["Agent access is off: every client is refused until you turn it on."]
    say("\n".join(lines))


def has_browser() -> bool:
    # Without a desktop, Python would start a text browser in this terminal.
    return sys.platform == "darwin" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))


class _Announcer:
    """Tells the owner's terminal about each new request."""

    def __init__(self) -> None:
        self._last_id, self._next_look = 0, 0.0

    def __call__(self) -> None:
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 1
            with suppress(DatabaseError):
                for approval in Approval.objects.waiting().filter(pk__gt=self._last_id).order_by("pk"):
                    self._last_id = approval.pk
                    say(f"{approval.code}: {approval.headline}. Answer in the admin.")
