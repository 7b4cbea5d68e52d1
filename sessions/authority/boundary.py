"""Decides which repositories and folders a role reaches."""

from functools import cached_property

from guardian.shortcuts import get_objects_for_group

from policies.base.paths import is_within
from policies.models import Role
from repos.models import Repository

# The django-guardian permission that gives a role's group one repository.
REACH_PERMISSION = "repos.view_repository"


class Boundary:
    """The repositories that a role reaches. It caches them, so make a new one for each call.

    `only` is the id of the one repository that a session is limited to, whatever its role reaches.
    """

    def __init__(self, role: Role, *, only: int | None = None) -> None:
        self._role = role
        self._only = only

    @property
    def restricted(self) -> bool:
        return self._role.restricted or self._only is not None

    def reaches(self, repository: Repository, root: str = "") -> bool:
        """Returns whether the role reaches the repository and, if `root` is given, that worktree of it."""
        if self._only not in (None, repository.pk):
            return False
        if not self._role.restricted or repository.pk in self._named_ids:
            return True
        return self._is_in_roots(repository.path) and self._is_in_roots(root or repository.path)

    def reaches_folder(self, real_path: str) -> bool:
        """Returns whether the role reaches a folder that is not a registered repository."""
        return self._only is None and (not self._role.restricted or self._is_in_roots(real_path))

    def repositories(self) -> list[Repository]:
        """Returns the enabled repositories that the role reaches."""
        enabled = Repository.objects.filter(enabled=True).select_related("policy")
        return [repository for repository in enabled if self.reaches(repository)]

    def describe(self) -> dict[str, object]:
        if not self.restricted:
            return {"restricted": False}
        return {
            "restricted": True,
            "repositories": [repository.name for repository in self.repositories()],
            "roots": self._role.roots if self._only is None else [],
        }

    @cached_property
    def _named_ids(self) -> set[int]:
        return {repository.pk for repository in named_repositories(self._role)}

    def _is_in_roots(self, real_path: str) -> bool:
        return any(is_within(real_path, root) for root in self._role.roots)


def named_repositories(role: Role) -> list[Repository]:
    """Returns the repositories that the owner gave to a restricted role by name."""
    return list(get_objects_for_group(role.group, REACH_PERMISSION, Repository, accept_global_perms=False))
