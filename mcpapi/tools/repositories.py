"""What this session is, and which repositories it reaches."""

from importlib.metadata import version
from typing import Any, Literal

from pydantic import Field

from mcpapi.calls.arguments import Arguments, Name
from mcpapi.calls.call import Call, Result, as_json
from mcpapi.events import socket
from mcpapi.tool import tool
from policies.base.paths import is_within
from policies.rules.document import MAX_REQUEST_BYTES
from policies.rules.permissions import Permission
from repos.edits.planning import MAX_CHANGES
from repos.models import CheckoutStatus, Repository, RootFolder
from sessions.models import Task

VERSION = version("repomcp")


@tool("About this service", None)
def service_info(call: Call, arguments: Arguments) -> Result:
    """The version, this session's role, permissions and boundary, and the limits."""
    caller = call.caller
    return as_json(
        {
            "name": "repomcp",
            "version": VERSION,
            "session": caller.session.name,
            "role": caller.role.name,
            "permissions": [each for each in Permission.values if each in caller.permissions],
            "boundary": caller.boundary.describe(),
            "websocket": None if call.listener.tunnelled else socket.contract(call.listener.issuer),
            "limits": {"request_bytes": MAX_REQUEST_BYTES, "max_lines": 2000, "limit": 5000, "changes": MAX_CHANGES},
        }
    )


class RepositoryList(Arguments):
    query: Name | None = None
    sort: Literal["name", "recent"] = "name"
    profile: Name | None = None
    limit: int = Field(100, ge=1, le=500)


@tool("List repositories", Permission.METADATA_READ)
def repository_list(call: Call, arguments: RepositoryList) -> Result:
    """The registered repositories that this session reaches, with their tasks and last known status."""
    query = (arguments.query or "").casefold()
    found = [each for each in call.caller.boundary.repositories() if query in each.name.casefold()]
    if arguments.profile:
        roots = [each.path for each in RootFolder.objects.all() if each.profile == arguments.profile]
        found = [each for each in found if any(is_within(each.path, root) for root in roots)]
    if arguments.sort == "recent":
        found.sort(key=lambda each: -each.last_used_at.timestamp() if each.last_used_at else 0)
    tasks = list(Task.objects.filter(finished_at=None))
    statuses = {each.root: each for each in CheckoutStatus.objects.all()}
    listed = [
        {**_describe(call, each, tasks), "status": _cached(call, statuses.get(each.path))}
        for each in found[: arguments.limit]
    ]
    return as_json({"repositories": listed, "total": len(found), "truncated": len(listed) < len(found)})


def _describe(call: Call, repository: Repository, tasks: list[Task]) -> dict[str, Any]:
    reaches = call.caller.boundary.reaches
    own = [task for task in tasks if task.repository_id == repository.pk and reaches(repository, task.root)]
    return {
        "name": repository.name,
        "path": repository.path,
        "writable": bool(repository.policy.parsed.write.include),
        "tasks": [{"name": task.name, "phase": task.phase, "branch": task.branch or None} for task in own],
    }


def _cached(call: Call, row: CheckoutStatus | None) -> dict[str, Any] | None:
    if row is None or not row.local:
        return None
    status = {
        "observed_at": row.observed_at,
        **{name: row.local[name] for name in ("branch", "clean", "ahead", "behind")},
    }
    if Permission.FORGE_READ in call.caller.permissions and (request := row.forge.get("change_request")):
        status |= {"request": request["number"], "request_state": request["state"], "ci": row.forge["ci"]["state"]}
    return status
