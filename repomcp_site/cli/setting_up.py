"""Fitting repomcp to this machine and its clients."""

import asyncio
import signal
import time
from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from policies.refusal import Code, Refusal
from repomcp_site.cli.output import Output, command, group, say
from repomcp_site.install.runtime import command_name, running_server
from repomcp_site.install.skills import Client, install_skill

commands = typer.Typer()
skills = group("Teach Claude Code and Codex to use repomcp.")

# A client that starts at login may be ahead of the service.
_START_PATIENCE_S = 8


@commands.command()
def stdio(
    name: Annotated[str, typer.Option(help="The name to sign in under; by default the client's own.")] = "",
) -> None:
    """Bridge a client that only speaks stdio to the running server. You approve it like any other."""
    # The MCP SDK takes most of a second to load, which other commands need not pay.
    from repomcp_site.client.bridge import Bridge

    deadline = time.monotonic() + _START_PATIENCE_S
    while running_server() is None:
        if time.monotonic() > deadline:
            raise Refusal(Code.UNAVAILABLE, f"The server is not running. Start it with: {command_name()} up")
        time.sleep(0.2)
    # A thread is blocked on the input, and would keep Ctrl-C from ending the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(Bridge(name, partial(say, aside=True)).serve())


@command(commands, needs_database=False)
def doctor() -> Output:
    """Check this machine, then sign in, read, edit and undo on a throw-away repository and state folder."""
    from repomcp_site.doctor.findings import examine
    from repomcp_site.doctor.self_test import self_test

    findings = [*examine(), *self_test()]
    lines = [
        f"{each.state:<8} {each.check:<13} {each.detail}" + f"\n{'':<23}{each.remedy}" * bool(each.remedy)
        for each in findings
    ]
    failed = [each.check for each in findings if each.state == "failed"]
    lines += ["", f"Failed: {', '.join(failed)}." if failed else "repomcp works on this machine."]
    return Output({"ok": not failed, "checks": list(map(asdict, findings))}, "\n".join(lines), int(bool(failed)))


@command(skills, needs_database=False)
def install(
    client: Annotated[Client | None, typer.Option(help="Only for this one.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a skill that you have edited.")] = False,
) -> Output:
    """Install the skill for connecting a repository and asking for a review."""
    paths = install_skill([client] if client else list(Client), force=force)
    return Output(
        [{"client": each, "path": str(path)} for each, path in paths.items()],
        "\n".join(f"Wrote {path}" for path in paths.values()),
    )
