"""Puts the commands together."""

from importlib.metadata import version
from typing import Annotated

import typer

from repomcp_site.cli import (
    approvals,
    audit,
    clients,
    go,
    policies,
    repositories,
    roots,
    service,
    serving,
    setting_up,
    tasks,
    up,
)
from repomcp_site.cli.output import say

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"repomcp {version('repomcp')}")
        raise typer.Exit


@app.callback()
def repomcp(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Narrow, auditable, revocable access to your Git checkouts for AI clients."""


for _commands in (up.commands, serving.commands, setting_up.commands):
    app.add_typer(_commands)
for _name, _group in {
    "repo": repositories.repo,
    "root": roots.root,
    "policy": policies.policy,
    "approval": approvals.approval,
    "session": clients.session,
    "role": clients.role,
    "task": tasks.task,
    "grant": tasks.grant,
    "workspace": tasks.workspace,
    "audit": audit.audit,
    "go": go.go,
    "service": service.service,
    "skills": setting_up.skills,
}.items():
    app.add_typer(_group, name=_name)
