"""Showing, setting and explaining a repository's policy."""

import json
from typing import Annotated

import typer

from policies.audit import CLI
from policies.loading import load_policy
from policies.presets import template_name
from repomcp_site.cli.output import Output, command, group
from repos import registry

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
    return Output({"path": real, **data}, "\n".join([real, *lines]))
