"""Finding checkouts, and saying which need attention."""

from typing import Any

from django.utils import timezone
from pydantic import Field

from mcpapi.calls.arguments import Arguments, Name, Path
from mcpapi.calls.call import Call, Result, as_json
from mcpapi.tool import Effect, tool
from policies.base.paths import is_within
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout.discovery import Scan, identities_of, scan_roots
from repos.checkout.registry import mark_used
from repos.forge.polling import ask_for_poll, note_local
from repos.git import worktree_status
from repos.git.location import Location, worktrees
from repos.git.remotes import parse_wanted, remotes_in
from repos.models import Repository, RootFolder
from repos.system.wakeups import wake
from sessions.access.watches import find_target
from sessions.callers import Caller

_COUNTS = ("staged", "unstaged", "untracked", "conflicted", "ahead", "behind")


@tool("List root folders", Permission.ROOTS_READ)
def repository_roots(call: Call, arguments: Arguments) -> Result:
    """The folders in which the owner keeps checkouts, by profile, with counts."""
    profiles: dict[str, list[dict[str, Any]]] = {}
    for scan, found in _scans(call.caller):
        root = {"path": scan.root.path, "repositories": len(found), "truncated": bool(scan.cut)}
        extras = {"cut_by": scan.cut, "missing": scan.missing}
        profiles.setdefault(scan.root.profile, []).append(
            {**root, **{name: value for name, value in extras.items() if value}}
        )
    listed = [{"name": name, "roots": roots} for name, roots in profiles.items()]
    return as_json(
        {"profiles": listed, "truncated": any(root["truncated"] for roots in profiles.values() for root in roots)}
    )


class FindCheckout(Arguments):
    repository: Name = Field(description="owner/name, host/owner/name or a remote URL.")
    max_results: int = Field(20, ge=1, le=500)


@tool("Find a checkout", Permission.CHECKOUT_LOCATE)
def find_checkout(call: Call, arguments: FindCheckout) -> Result:
    """Where a project is checked out on this machine."""
    if (wanted := parse_wanted(arguments.repository)) is None:
        raise Refusal(Code.INVALID_ARGUMENT, "That names no project. Give owner/name, host/owner/name or a remote URL.")
    scans, registered = _scans(call.caller), call.caller.boundary.repositories()
    names = {each.common_dir: each.name for each in registered} | {each.path: each.name for each in registered}
    checkouts = []
    for location in dict.fromkeys(
        [*(each.location for each in registered), *(each for _, found in scans for each in found)]
    ):
        matching = [
            (name, found) for name, found in identities_of(location).items() if found and found.is_meant_by(wanted)
        ]
        for remote, identity in matching[:1]:
            known = names.get(location.root) or names.get(location.common_dir)
            checkouts.append(
                {"path": location.root, "registered_as": known, "remote": remote, "identity": identity.as_json()}
            )
    cut = len(checkouts) > arguments.max_results or any(scan.cut for scan, _ in scans)
    return as_json({"checkouts": checkouts[: arguments.max_results], "truncated": cut})


class OfRepository(Arguments):
    repository: Path = Field(description="A name or a path.")


class RepositoryInfo(OfRepository):
    max_worktrees: int = Field(10, ge=0, le=500)


@tool("Repository status", Permission.METADATA_READ)
def repository_info(call: Call, arguments: RepositoryInfo) -> Result:
    """Remotes, branch and change counts, with the worktrees that most need attention."""
    target = find_target(call.caller, arguments.repository)
    location, call.repository = target.location, target.name
    location.verify()
    described = worktree_status.describe_worktrees(
        [each for each in worktrees(location) if target.reaches(call.caller, each.location.root)]
    )
    own, remotes = described[0], remotes_in(worktree_status.git_at(location).config())
    main = remotes.get("origin") or next(filter(None, remotes.values()), None)
    return as_json(
        {
            "name": target.name or None,
            "path": location.root,
            "remotes": [{"name": name, **(found.as_json() if found else {})} for name, found in remotes.items()],
            "provider": main and main.provider,
            "default_branch": worktree_status.default_branch(location),
            "branch": own.get("branch"),
            "counts": {name: own.get(name) for name in _COUNTS},
            "worktrees": worktree_status.sort_by_attention(described)[: arguments.max_worktrees],
            "summary": worktree_status.summary_of(described),
        }
    )


@tool("Show in the admin", Permission.APP_NAVIGATE, Effect.ADDS)
def app_open(call: Call, arguments: OfRepository) -> Result:
    """Moves the owner's admin tab, if one is open, to a registered repository."""
    repository = call.caller.repository(arguments.repository)
    call.repository = repository.name
    call.record()
    Repository.objects.filter(pk=repository.pk).update(shown_at=timezone.now())
    mark_used(repository)
    wake()
    return as_json({"repository": repository.name, "requested": True})


@tool("Rescan a repository", Permission.APP_NAVIGATE, Effect.ADDS)
def app_refresh(call: Call, arguments: OfRepository) -> Result:
    """Reads a repository's status again, here and at its forge, for the admin and repository_list."""
    target = find_target(call.caller, arguments.repository)
    call.repository = target.name
    ask_for_poll(note_local(target.location, worktree_status.local_status(target.location)), timezone.now())
    return as_json({"repository": target.name or target.location.root, "refreshed": True})


def _scans(caller: Caller) -> list[tuple[Scan, list[Location]]]:
    """Each root that the session reaches, with the checkouts in it that it may know of."""
    roots = []
    for root in RootFolder.objects.all():
        inside = [path for path in caller.role.roots if is_within(path, root.path)]
        paths = (
            [root.path] if caller.boundary.reaches_folder(root.path) else filter(caller.boundary.reaches_folder, inside)
        )
        roots += [RootFolder(path=path, profile=root.profile) for path in paths]
    registered = list(Repository.objects.order_by("-id"))
    owners = {each.common_dir: each for each in registered} | {each.path: each for each in registered}

    def may_know(location: Location) -> bool:
        owner = owners.get(location.root) or owners.get(location.common_dir)
        return owner is None or (owner.enabled and caller.boundary.reaches(owner, location.root))

    return [(scan, list(filter(may_know, scan.checkouts))) for scan in scan_roots(roots)]
