"""Finds the pull or merge request of a checkout's branch."""

from dataclasses import dataclass

from repos.forge.github import GitHub
from repos.forge.gitlab import GitLab
from repos.forge.vocabulary import ChangeRequest, ForgeError
from repos.git.program import Git
from repos.git.remotes import Identity, remotes_in
from repos.git.status import current_branch

Forge = GitHub | GitLab


@dataclass(frozen=True)
class Route:
    """Where the branch is pushed, under which name, and the projects that a request from there may be in."""

    source: Identity
    branch: str | None
    projects: tuple[Identity, ...]


def route_of(git: Git) -> Route | None:
    config, branch = git.config(), current_branch(git)
    remotes = {name: identity for name, identity in remotes_in(config).items() if identity}
    tracked = config.get(f"branch.{branch}.remote")
    merge = config.get(f"branch.{branch}.merge", "").removeprefix("refs/heads/")
    pushes = (config.get(f"branch.{branch}.pushremote"), config.get("remote.pushdefault"), merge == branch and tracked)
    source = next((remotes[name] for name in (*pushes, "origin", *remotes) if name and name in remotes), None)
    if source is None:
        return None
    projects = (remotes.get("upstream"), remotes.get("origin"), source)
    return Route(source, branch, tuple(dict.fromkeys(each for each in projects if each and each.host == source.host)))


def find_request(route: Route | None, number: int | None = None) -> tuple[Forge, ChangeRequest | None]:
    if route is None:
        raise ForgeError("This checkout has no remote on a forge.", local=True)
    forges = [_forge_of(project) for project in route.projects]
    if number:
        return forges[0], forges[0].get(number)
    for forge in forges if route.branch else ():
        if request := forge.find(route.branch or "", route.source):
            return forge, request
    return forges[-1], None


def _forge_of(project: Identity) -> Forge:
    if project.provider not in ("github", "gitlab"):
        raise ForgeError(
            f"Live status is for GitHub and GitLab, and {project.host} is not known to be either.", local=True
        )
    return GitHub(project) if project.provider == "github" else GitLab(project)
