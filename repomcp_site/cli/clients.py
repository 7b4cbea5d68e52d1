"""The `session` and `role` commands."""

from typing import Annotated, Any

import typer

from policies.audit import CLI
from policies.models import Role
from policies.roles import get_role
from repomcp_site.cli.output import Output, command, group, say, table
from repomcp_site.install.runtime import current_or_last_runtime, running_server
from repos.checkout import registry
from sessions.access import lifecycle
from sessions.access.roles import remove_role, save_role
from sessions.authority import boundary
from sessions.models import Session

session = group("See, change and revoke the clients that you approved.")
role = group("Make custom roles, limited to repositories or root folders.")

SessionId = Annotated[str, typer.Argument(metavar="ID", help="Its id, or its name.")]
Permissions = Annotated[list[str] | None, typer.Option("--permission", help="Repeat for each.")]
Repositories = Annotated[list[str] | None, typer.Option("--repository", help="Limit it to these. Repeat for each.")]
Roots = Annotated[list[str] | None, typer.Option("--root", help="Limit it to these folders. Repeat for each.")]


@command(session, "list")
def list_sessions() -> Output:
    """List the sessions."""
    rows = (row.as_json() for row in Session.objects.select_related("role"))
    return table(rows, "id", "name", "role", "state", "kind", "last_seen_at", empty="No client has been approved.")


@command(session)
def revoke(session_id: SessionId) -> Output:
    """End a session, its workspaces and its jobs."""
    named_session = lifecycle.get_session(session_id)
    lifecycle.revoke_session(session=named_session, actor=CLI)
    named_session.refresh_from_db()
    return Output(named_session.as_json(), f"Revoked {named_session.name}.")


@command(session, "role")
def set_role(session_id: SessionId, role: str) -> Output:
    """Give a session another role, from its next call on."""
    named_session = lifecycle.get_session(session_id)
    new_role = get_role(role)
    lifecycle.set_role(session=named_session, role=new_role, actor=CLI)
    warning = lifecycle.scope_warning(named_session)
    text = f"{named_session.name} is now {new_role}"
    data = {**named_session.as_json(), "warnings": [warning] if warning else []}
    return Output(data, f"{text}, but {warning}" if warning else f"{text}.")


@command(session)
def link(
    role: Annotated[str, typer.Option(help="Its role. You can change it later.")],
    ttl: Annotated[int, typer.Option(metavar="SECONDS", help="How long it lasts.")] = lifecycle.LINK_TTL_S,
    name: Annotated[str, typer.Option(help="Its name in the admin and the audit.")] = "",
) -> Output:
    """Make a session for a client that can't sign in. Its secret address is shown once."""
    new_session, token = lifecycle.create_link(role=get_role(role), ttl_s=ttl, name=name, actor=CLI)
    if running_server() is None:
        say("The server is not running, so this address assumes the port that it last had.", stderr=True)
    urls = current_or_last_runtime().link_urls(token)
    lines = [
        f"Session {new_session.id}. Whoever has this address has its access; it is not shown again.",
        f"  URL    {urls['url']}",
        f"  Token  {token}",
    ]
    if urls["local_url"] != urls["url"]:
        lines.append(f"  Local  {urls['local_url']}")
    data = {"id": new_session.id, **urls, "token": token, "expires_at": new_session.expires_at}
    return Output(data, "\n".join(lines))


@command(role, "list")
def list_roles() -> Output:
    """List the roles."""
    return table(map(_describe_role, Role.objects.all()), "name", "built_in", "reaches", "permissions", empty="")


@command(role)
def add(
    name: str,
    like: Annotated[str, typer.Option(metavar="ROLE", help="Start as a duplicate of this role.")] = "",
    permissions: Permissions = None,
    repositories: Repositories = None,
    roots: Roots = None,
) -> Output:
    """Make a custom role."""
    template = get_role(like) if like else None
    return _save(name, permissions, repositories, roots, existing=None, defaults=template)


@command(role, "set")
def change(
    name: str, permissions: Permissions = None, repositories: Repositories = None, roots: Roots = None
) -> Output:
    """Replace a custom role's permissions, or the repositories and folders that it is limited to."""
    existing = get_role(name)
    return _save(name, permissions, repositories, roots, existing=existing, defaults=existing)


@command(role)
def remove(name: str) -> Output:
    """Remove a custom role that no active session has."""
    remove_role(role=get_role(name), actor=CLI)
    return Output({"name": name, "removed": True}, f"Removed the role {name}.")


def _save(
    name: str,
    permissions: list[str] | None,
    repository_names: list[str] | None,
    roots: list[str] | None,
    *,
    existing: Role | None,
    defaults: Role | None,
) -> Output:
    """Saves a new role, or updates `existing`, and returns the command's output.

    Permissions, repositories and roots that are not given come from `defaults`; the last two only if both are missing.
    """
    if defaults and not permissions:
        permissions = defaults.permissions
    # Repositories and roots form one limit, so giving either replaces both.
    if defaults and not (repository_names or roots):
        repositories = boundary.named_repositories(defaults)
        roots = defaults.roots
        restricted = defaults.restricted
    else:
        repositories = [registry.get_repository(repository_name) for repository_name in repository_names or ()]
        restricted = False
    saved = save_role(
        role=existing,
        name=name,
        permissions=permissions or [],
        repositories=repositories,
        roots=roots or [],
        restricted=restricted,
        actor=CLI,
    )
    warnings = lifecycle.scope_warnings(saved)
    heading = f"Saved the role {saved.name}"
    lines = [f"{heading}, but not every session can use all of it:", *warnings] if warnings else [f"{heading}."]
    return Output({**_describe_role(saved), "warnings": warnings}, "\n".join(lines))


def _describe_role(described: Role) -> dict[str, Any]:
    repository_names = [repository.name for repository in boundary.named_repositories(described)]
    limits = ", ".join([*repository_names, *described.roots]) or "nothing"
    return {
        "name": described.name,
        "built_in": described.built_in,
        "permissions": described.permissions,
        "restricted": described.restricted,
        "roots": described.roots,
        "repositories": repository_names,
        "reaches": limits if described.restricted else "everything",
    }
