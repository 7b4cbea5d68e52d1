"""Which repositories a role reaches."""

from functools import cached_property

from guardian.shortcuts import get_objects_for_group

from policies.base.paths import is_within
from policies.models import Role
from repos.models import Repository

REACH_PERMISSION = "repos.view_repository"


class Boundary:
    """Made anew for each call. `only` holds a session to one repository, whatever its role reaches."""

    def __init__(self, role: Role, *, only: int | None = None) -> None:
        self._role = role
        self._only = only

    @property
    def restricted(self) -> bool:
        return self._role.restricted or self._only is not None

    def reaches(self, repository: Repository, root: str = "") -> bool:
        """`root` is one of the repository's worktrees, which a role held to folders must reach too."""
        if self._only not in (None, repository.pk):
            return False
        if not self._role.restricted or repository.pk in self._named:
            return True
        return self._in_roots(repository.path) and self._in_roots(root or repository.path)

    def reaches_folder(self, real_path: str) -> bool:
        """For a checkout that is not registered."""
        return self._only is None and (not self._role.restricted or self._in_roots(real_path))

    def repositories(self) -> list[Repository]:
        return [each for each in Repository.objects.filter(enabled=True).select_related("policy") if self.reaches(each)]

    def describe(self) -> dict[str, object]:
        if not self.restricted:
            return {"restricted": False}
        roots = self._role.roots if self._only is None else []
        return {"restricted": True, "repositories": [each.name for each in self.repositories()], "roots": roots}

    @cached_property
    def _named(self) -> set[int]:
        return {repository.pk for repository in named_repositories(self._role)}

    def _in_roots(self, real_path: str) -> bool:
        return any(is_within(real_path, root) for root in self._role.roots)


def named_repositories(role: Role) -> list[Repository]:
    return list(get_objects_for_group(role.group, REACH_PERMISSION, Repository, accept_global_perms=False))
