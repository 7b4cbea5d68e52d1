"""Registering checkouts."""

import os
import sys
from functools import partial
from typing import Annotated, Any

import typer

from policies.audit import CLI
from policies.rules.loading import load_policy
from repomcp_site.cli.output import Output, command, group, table
from repomcp_site.cli.policies import warn_of_bare_folders
from repos.checkout import registry
from repos.index.reader import store_of
from repos.index.store import Progress
from repos.index.upkeep import check_integrity, update_index
from repos.index.view import with_index_view
from repos.models import Repository
from repos.queries.context.question import Question
from repos.queries.context.ranking import Ranking
from repos.queries.context.weights import WEIGHTS

repo = group("Register checkouts, and switch them on and off.")


def describe_repository(repository: Repository) -> dict[str, Any]:
    store = store_of(repository.location)
    facts = [f"policy {repository.policy}", f"index {store.describe()}", *([] if repository.enabled else ["disabled"])]
    missing = not repository.location.is_there()
    facts += ["MISSING: moved or deleted"] * missing
    return {
        "name": repository.name,
        "path": repository.path,
        "enabled": repository.enabled,
        "missing": missing,
        "policy": str(repository.policy),
        "index": store.state(),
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
    warn_of_bare_folders(repository, repository.policy.parsed)
    return Output(
        describe_repository(repository), f"Registered {repository.name}, with the {repository.policy} policy."
    )


@command(repo, "list")
def list_repositories() -> Output:
    """List the registered checkouts."""
    rows = map(describe_repository, Repository.objects.select_related("policy"))
    return table(rows, "name", "enabled", "missing", "policy", "index", "path", empty="No repository is registered.")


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


@command(repo)
def index(name: str) -> Output:
    """Build or update the search index, and return when it is ready."""
    repository = registry.get_repository(name)
    check_integrity(registry.open_checkout(repository))
    while not update_index(registry.open_checkout(repository), patience_s=1, watch=_show_progress):
        _show_progress(store_of(repository.location).progress())
    size = store_of(repository.location).size()
    return Output({**describe_repository(repository), "bytes": size}, f"The index is ready: {size / 1e6:,.1f} MB.")


@command(repo)
def rank(
    name: str, prompt: Annotated[str, typer.Argument(help="A question, or - to read it from standard input.")]
) -> Output:
    """Show the route that fast_context takes for a question, and each file's score by signal."""
    checkout = registry.open_checkout(registry.get_repository(name))
    question = Question(sys.stdin.read() if prompt == "-" else prompt)
    ranking = with_index_view(checkout, partial(Ranking, checkout, question=question, deadline=float("inf")))
    route, files = ranking.route(), [each.explained() for each in ranking.candidates]
    rows = [
        {"path": each["path"], **{k: f"{v:.1f}" for k, v in {"score": each["score"], **each["signals"]}.items() if v}}
        for each in files
    ]
    columns = ["score", *(name for name in (*WEIGHTS, "kind") if any(name in row for row in rows)), "path"]
    scores = table(({**dict.fromkeys(columns), **row} for row in rows[:15]), *columns, empty="Nothing matches.").text
    lines = [
        f"{step}: {', '.join(map(str, value[:12])) if isinstance(value, list) else value}"
        for step, value in route.items()
        if value
    ]
    return Output({"route": route, "files": files}, "\n".join([*lines, "", scores]))


def _show_progress(progress: Progress) -> None:
    if sys.stderr.isatty():
        sys.stderr.write(f"Indexed {progress.done:,} of {progress.total:,} files\033[K\r")


def _switch(name: str, *, enabled: bool) -> Output:
    repository = registry.get_repository(name)
    registry.set_enabled(repository=repository, enabled=enabled, actor=CLI)
    repository.refresh_from_db()
    return Output(describe_repository(repository), f"{repository.name} is {'enabled' if enabled else 'disabled'}.")
