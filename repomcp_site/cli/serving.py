"""Running the server, and reaching it."""

import os
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer
from django.db import DatabaseError

from policies.audit import CLI
from repomcp_site.cleanup import clean_up
from repomcp_site.cli.output import Output, command, say
from repomcp_site.cli.repositories import describe_repository
from repomcp_site.database import prepare_database
from repomcp_site.processes.supervisor import Supervisor
from repomcp_site.runtime import (
    DEFAULT_ADMIN_PORT,
    DEFAULT_PORT,
    Runtime,
    command_name,
    reachable_runtime,
    running_server,
    sole_server,
)
from repomcp_site.sign_in import new_sign_in_link
from repomcp_site.worker.running import work
from repos import registry
from repos.models import Repository
from sessions.access import access_is_on, set_access
from sessions.models import Approval

commands = typer.Typer()

Paths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Checkouts to register, read-only.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The agent listener's port; 0 picks a free one.")]
AdminPort = Annotated[int, typer.Option(min=0, max=65535, help="The admin's port; 0 picks a free one.")]


@commands.command()
def up(
    paths: Paths = None,
    port: Port = DEFAULT_PORT,
    admin_port: AdminPort = DEFAULT_ADMIN_PORT,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Don't open the admin.")] = False,
) -> None:
    """Serve in the foreground."""
    for path in paths or ():
        registry.checkout_at(path)
    prepare_database()
    with sole_server():
        supervisor = Supervisor()
        port, admin_port = (
            supervisor.listen("agent", port, "--port"),
            supervisor.listen("admin", admin_port, "--admin-port"),
        )
        for path in paths or ():
            registry.ensure_registered(path=path, actor=CLI)
        supervisor.publish(port=port, admin_port=admin_port)
        with supervisor.running():
            supervisor.publish(ready=True)
            _welcome(supervisor.runtime, browser=not no_browser)
            supervisor.mind(*([_Announcer()] if sys.stdout.isatty() else []))


@commands.command()
def worker() -> None:
    """Run one more worker. It needs the same state folder, checkouts and settings as the server."""
    prepare_database()
    work()


@command(commands)
def status() -> Output:
    """Say whether the server runs, where, and what it serves."""
    runtime, repositories = running_server(), [describe_repository(each) for each in Repository.objects.all()]
    data = {
        "running": runtime is not None,
        "mcp_url": runtime and runtime.mcp_url,
        "tunnel_url": (runtime and runtime.tunnel_url) or None,
        "access": "on" if access_is_on() else "off",
        "repositories": repositories,
    }
    lines = [f"Running at {runtime.mcp_url}" if runtime else f"Not running. Start it with: {command_name()} up"]
    lines += (
        [f"Tunnel: {runtime.tunnel_url or runtime.tunnel} ({runtime.tunnel_state})"]
        if runtime and runtime.tunnel_port
        else []
    )
    lines += [f"Agent access is {data['access']}."]
    lines += [f"  {each['name']}  {each['path']}  ({each['summary']})" for each in repositories]
    return Output(data, "\n".join(lines))


@command(commands, "open")
def open_admin(print_only: Annotated[bool, typer.Option("--print", help="Print the link instead.")] = False) -> Output:
    """Open the admin, by a link that works once."""
    link = new_sign_in_link(admin_port=reachable_runtime().admin_port, actor=CLI)
    if running_server() is None:
        say(f"The server is not running, so start it first: {command_name()} up", aside=True)
    elif not print_only and _has_browser() and webbrowser.open(link):
        return Output({"url": link}, "Opened the admin in your browser.")
    return Output({"url": link}, link)


@command(commands)
def gc() -> Output:
    """Trim old job logs, undo history, indexes and unused client registrations. The server does it hourly."""
    removed = clean_up(CLI)
    return Output(removed, "Removed " + ", ".join(f"{count:,} {kind}" for kind, count in removed.items()) + ".")


class Switch(StrEnum):
    ON = "on"
    OFF = "off"


@command(commands)
def access(state: Switch) -> Output:
    """Let agents in, or refuse them all. Off cancels waiting approvals and revokes nothing."""
    set_access(on=state == Switch.ON, actor=CLI)
    return Output({"access": state}, f"Agent access is {state}.")


def _welcome(runtime: Runtime, *, browser: bool) -> None:
    served = ", ".join(f"{each.name} ({each.policy})" for each in Repository.objects.filter(enabled=True))
    lines = [f"repomcp is serving {served or 'no repository yet'}", "", f"  MCP URL      {runtime.mcp_url}"]
    lines += [f"  {client:<12} {line}" for client, line in runtime.connect_commands().items()]
    # A program that reads our output must not be handed the owner's sign-in.
    if sys.stdout.isatty():
        lines += [f"  Admin        {new_sign_in_link(admin_port=runtime.admin_port, actor=CLI)}"]
        lines += [f"               (works once; for another: {command_name()} open)"]
        if browser and _has_browser():
            link = new_sign_in_link(admin_port=runtime.admin_port, actor=CLI)
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    lines += ["", "Connect a client, then approve it in the admin. Ctrl-C stops the server."]
    lines += [] if served else [f"Add a checkout with: {command_name()} repo add PATH"]
    lines += [] if access_is_on() else ["Agent access is off: every client is refused until you turn it on."]
    say("\n".join(lines))


def _has_browser() -> bool:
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
