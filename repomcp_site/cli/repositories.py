"""Registering checkouts."""

import os
from typing import Annotated, Any

import typer

from policies.audit import CLI
from policies.loading import load_policy
from repomcp_site.cli.output import Output, command, group, table
from repos import registry
from repos.models import Repository

repo = group("Register checkouts, and switch them on and off.")


def describe_repository(repository: Repository) -> dict[str, Any]:
    facts = [f"policy {repository.policy}", *([] if repository.enabled else ["disabled"])]
    return {
        "name": repository.name,
        "path": repository.path,
        "enabled": repository.enabled,
        "policy": str(repository.policy),
        "index": "none",
        "summary": ", ".join(facts),
    }


@command(repo)
def add(
    path: str,
    name: Annotated[str, typer.Option(help="By default the folder's name.")] = "",
    policy: Annotated[str, typer.Option(metavar="read-only|coding|FILE", help="Which paths agents see.")] = "read-only",
) -> Output:
    """Register a checkout."""
    repository = registry.register(path=path, name=name, policy=load_policy(policy), actor=CLI)
    return Output(
        describe_repository(repository), f"Registered {repository.name}, with the {repository.policy} policy."
    )


@command(repo, "list")
def list_repositories() -> Output:
    """List the registered checkouts."""
    rows = map(describe_repository, Repository.objects.select_related("policy"))
    return table(rows, "name", "enabled", "policy", "index", "path", empty="No repository is registered.")


@command(repo)
def resolve(path: str) -> Output:
    """Name the repository that a path lies in."""
    repository = registry.get_repository(os.path.abspath(os.path.expanduser(path)))
    return Output(describe_repository(repository), repository.name)


@command(repo)
def enable(name: str) -> Output:
    """Serve a repository again."""
    return _switch(name, enabled=True)


@command(repo)
def disable(name: str) -> Output:
    """Stop serving a repository, and end its workspaces."""
    return _switch(name, enabled=False)


@command(repo)
def remove(name: str) -> Output:
    """Forget a repository, with its tasks, reports and undo history. The checkout and the audit stay."""
    repository = registry.get_repository(name)
    registry.remove(repository=repository, actor=CLI)
    return Output({"name": repository.name, "removed": True}, f"Removed {repository.name}. Its checkout is untouched.")


def _switch(name: str, *, enabled: bool) -> Output:
    repository = registry.get_repository(name)
    registry.set_enabled(repository=repository, enabled=enabled, actor=CLI)
    repository.refresh_from_db()
    return Output(describe_repository(repository), f"{repository.name} is {'enabled' if enabled else 'disabled'}.")
