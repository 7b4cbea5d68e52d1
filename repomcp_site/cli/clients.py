"""Sessions, and the roles that they can have."""

from typing import Annotated, Any

import typer

from policies.audit import CLI
from policies.models import Role
from policies.roles import get_role
from repomcp_site.cli.output import Output, command, group, say, table
from repomcp_site.install.runtime import reachable_runtime, running_server
from repos.checkout import registry
from sessions.access import lifecycle
from sessions.access.roles import remove_role, save_role
from sessions.authority import boundary
from sessions.models import Session

session = group("See, change and revoke the clients that you approved.")
role = group("Make custom roles, held to repositories or root folders.")

SessionId = Annotated[str, typer.Argument(metavar="ID", help="Its id, or its name.")]
Permissions = Annotated[list[str] | None, typer.Option("--permission", help="Repeat for each.")]
Repositories = Annotated[list[str] | None, typer.Option("--repository", help="Hold it to these. Repeat for each.")]
Roots = Annotated[list[str] | None, typer.Option("--root", help="Hold it to these folders. Repeat for each.")]


@command(session, "list")
def list_sessions() -> Output:
    """List the sessions."""
    rows = (each.as_json() for each in Session.objects.select_related("role"))
    return table(rows, "id", "name", "role", "state", "kind", "last_seen_at", empty="No client has been approved.")


@command(session)
def revoke(session_id: SessionId) -> Output:
    """End a session, its workspaces and its jobs."""
    lifecycle.revoke_session(session=(found := lifecycle.get_session(session_id)), actor=CLI)
    found.refresh_from_db()
    return Output(found.as_json(), f"Revoked {found.name}.")


@command(session, "role")
def set_role(session_id: SessionId, role: str) -> Output:
    """Give a session another role, from its next call on."""
    lifecycle.set_role(session=(found := lifecycle.get_session(session_id)), role=(new := get_role(role)), actor=CLI)
    found.refresh_from_db()
    cut = [each for each in new.permissions if each not in found.scopes]
    return Output(
        found.as_json(), f"{found.name} is now {new}." + f" Its scopes leave out {', '.join(cut)}." * bool(cut)
    )


@command(session)
def link(
    role: Annotated[str, typer.Option(help="Its role, which also sets its scopes.")],
    ttl: Annotated[int, typer.Option(metavar="SECONDS", help="How long it lasts.")] = lifecycle.LINK_TTL_S,
    name: Annotated[str, typer.Option(help="Its name in the admin and the audit.")] = "",
) -> Output:
    """Make a session for a client that can't sign in. Its secret address is shown once."""
    made, token = lifecycle.create_link(role=get_role(role), ttl_s=ttl, name=name, actor=CLI)
    if running_server() is None:
        say("The server is not running, so this address assumes the port that it last had.", aside=True)
    urls = reachable_runtime().link_urls(token)
    warning = f"Session {made.id}. Whoever has this address has its access; it is not shown again."
    text = f"{warning}\n  URL    {urls['url']}\n  Token  {token}"
    text += f"\n  Local  {urls['local_url']}" * (urls["url"] != urls["local_url"])
    return Output({"id": made.id, **urls, "token": token, "expires_at": made.expires_at}, text)


@command(role, "list")
def list_roles() -> Output:
    """List the roles."""
    return table(map(_describe, Role.objects.all()), "name", "built_in", "reaches", "permissions", empty="")


@command(role)
def add(
    name: str,
    like: Annotated[str, typer.Option(metavar="ROLE", help="Start as a duplicate of this role.")] = "",
    permissions: Permissions = None,
    repositories: Repositories = None,
    roots: Roots = None,
) -> Output:
    """Make a custom role."""
    return _save(None, get_role(like) if like else None, name, permissions, repositories, roots)


@command(role, "set")
def change(
    name: str, permissions: Permissions = None, repositories: Repositories = None, roots: Roots = None
) -> Output:
    """Replace a custom role's permissions, or what it is held to."""
    return _save(found := get_role(name), found, name, permissions, repositories, roots)


@command(role)
def remove(name: str) -> Output:
    """Remove a custom role that no active session has."""
    remove_role(role=get_role(name), actor=CLI)
    return Output({"name": name, "removed": True}, f"Removed the role {name}.")


def _save(
    existing: Role | None,
    model: Role | None,
    name: str,
    permissions: list[str] | None,
    repositories: list[str] | None,
    roots: list[str] | None,
) -> Output:
    kept = model if not (repositories or roots) else None
    saved = save_role(
        role=existing,
        name=name,
        permissions=permissions or (model.permissions if model else []),
        repositories=boundary.named_repositories(kept) if kept else [*map(registry.get_repository, repositories or ())],
        roots=kept.roots if kept else roots or (),
        restricted=bool(kept and kept.restricted),
        actor=CLI,
    )
    return Output(_describe(saved), f"Saved the role {saved.name}.")


def _describe(each: Role) -> dict[str, Any]:
    names = [repository.name for repository in boundary.named_repositories(each)]
    reaches = ", ".join([*names, *each.roots]) or "nothing" if each.restricted else "everything"
    fields = {name: getattr(each, name) for name in ("name", "built_in", "permissions", "restricted", "roots")}
    return {**fields, "repositories": names, "reaches": reaches}
