"""Finds the pull or merge request of a checkout's branch."""

from collections.abc import Mapping
from dataclasses import dataclass

from repos.forge.change_requests import ChangeRequest, ForgeError
from repos.forge.github import GitHub
from repos.forge.gitlab import GitLab
from repos.git.program import Git
from repos.git.remotes import Identity, remotes_in
from repos.git.status import current_branch

Forge = GitHub | GitLab


@dataclass(frozen=True)
class Route:
    """A checkout's current branch, and the forge projects in which to look for its pull or merge request."""

    # The project to which the branch is pushed.
    source: Identity
    # None when HEAD is detached.
    branch: str | None
    # The projects that the request may be in, in the order in which to try them.
    projects: tuple[Identity, ...]


def request_search_for(git: Git) -> Route | None:
    """Returns where to look for the current branch's pull or merge request, or None if no remote is on a forge."""
    config = git.config()
    branch = current_branch(git)
    remotes = {name: identity for name, identity in remotes_in(config).items() if identity}
    preferred_names = [*_configured_push_remotes(config, branch), "origin", *remotes]
    source = next((remotes[name] for name in preferred_names if name and name in remotes), None)
    if source is None:
        return None
    projects = []
    for project in (remotes.get("upstream"), remotes.get("origin"), source):
        if project and project.host == source.host and project not in projects:
            projects.append(project)
    return Route(source, branch, tuple(projects))


def find_request(route: Route | None, number: int | None = None) -> tuple[Forge, ChangeRequest | None]:
    """Fetches the pull or merge request of the route's branch, or the one with `number`, and returns it with its forge.

    If the branch has none, returns the route's last forge and None. Raises ForgeError if `route` is None or a forge
    can't be read.
    """
    if route is None:
        raise ForgeError("This checkout has no remote on a forge.", local=True)
    forges = [_forge_of(project) for project in route.projects]
    if number:
        preferred_forge = forges[0]
        return preferred_forge, preferred_forge.get(number)
    if route.branch:
        for forge in forges:
            if request := forge.find(route.branch, route.source):
                return forge, request
    return forges[-1], None


def _configured_push_remotes(config: Mapping[str, str], branch: str | None) -> list[str]:
    """Returns the names of the remotes that Git's configuration would push the branch to, in order of precedence."""
    names = [config.get(f"branch.{branch}.pushremote"), config.get("remote.pushdefault")]
    # A branch that tracks one of another name, such as upstream/main, is not pushed there.
    tracked_branch = config.get(f"branch.{branch}.merge", "").removeprefix("refs/heads/")
    if tracked_branch == branch:
        names.append(config.get(f"branch.{branch}.remote"))
    return [name for name in names if name]


def _forge_of(project: Identity) -> Forge:
    if project.provider == "github":
        return GitHub(project)
    if project.provider == "gitlab":
        return GitLab(project)
    raise ForgeError(f"Live status is for GitHub and GitLab, and {project.host} is not known to be either.", local=True)
