"""Showing, setting and explaining a repository's policy."""

import json
import os
from typing import Annotated

import typer

from policies.audit import CLI
from policies.base.text import quoted
from policies.rules.document import PolicyDocument
from policies.rules.loading import load_policy
from policies.rules.presets import template_name
from repomcp_site.cli.output import Output, command, group, say
from repos.checkout import registry
from repos.models import Repository

policy = group("Decide which paths of a repository agents see and change.")


@command(policy)
def show(name: str) -> Output:
    """Print the policy, as a file that `policy set` takes."""
    document = registry.get_repository(name).policy.parsed.as_json()
    return Output(document, json.dumps(document, indent=2, ensure_ascii=False))


@command(policy, "set")
def set_policy(name: str, source: Annotated[str, typer.Argument(metavar="read-only|coding|FILE")]) -> Output:
    """Replace the policy. A change ends the repository's workspaces."""
    repository, document = registry.get_repository(name), load_policy(source)
    changed = registry.set_policy(repository=repository, policy=document, actor=CLI)
    warn_of_bare_folders(repository, document)
    data = {"name": repository.name, "policy": template_name(document.digest), "changed": changed}
    ending = "Its open workspaces have ended." if changed else "That is what it had."
    return Output(data, f"{repository.name} has the {data['policy']} policy. {ending}")


@command(policy)
def explain(name: str, path: str) -> Output:
    """Say whether a path may be read, written and created, and by which rule."""
    checkout = registry.open_checkout(registry.get_repository(name))
    verdicts = checkout.explain(real := checkout.parse(path))
    data = {action: {"allowed": verdict.allowed, "reason": verdict.reason} for action, verdict in verdicts.items()}
    lines = (
        f"  {action:<7}{'allowed' if verdict else 'denied':<9}{verdict.reason}" for action, verdict in verdicts.items()
    )
    exists = os.path.lexists(f"{checkout.root}/{real}")
    return Output(
        {"path": real, "exists": exists, **data}, "\n".join([real + " (no such file)" * (not exists), *lines])
    )


def warn_of_bare_folders(repository: Repository, document: PolicyDocument) -> None:
    for pattern in dict.fromkeys([*document.read.include, *document.write.include]):
        if os.path.isdir(f"{repository.path}/{pattern}"):
            say(f"The include {quoted(pattern)} is a folder, so it matches no file. End it with a slash.", aside=True)
