"""Which repositories a role reaches, and the editing of custom roles."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cached_property

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import ProtectedError
from guardian.shortcuts import assign_perm, get_objects_for_group

from policies import audit
from policies.models import Role
from policies.paths import is_servable, is_within
from policies.permissions import Permission
from policies.refusal import Code, Refusal
from policies.text import quoted
from policies.wakeups import wake
from repos.models import Repository, RepositoryPermission

_REACH = "repos.view_repository"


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
    return list(get_objects_for_group(role.group, _REACH, Repository, accept_global_perms=False))


@transaction.atomic
def save_role(
    *,
    name: str,
    permissions: Collection[str],
    actor: audit.Actor,
    role: Role | None = None,
    repositories: Sequence[Repository] = (),
    roots: Sequence[str] = (),
    restricted: bool = False,
) -> Role:
    """Creates a custom role, or replaces everything about `role`. Naming a repository or a root restricts it."""
    _check(name, permissions, role)
    role = role or Role(group=Group.objects.create(name=f"role {name} {os.urandom(4).hex()}"))
    role.name, role.permissions = name, [each for each in Permission.values if each in permissions]
    role.roots = sorted({real_folder(root) for root in roots})
    role.restricted = restricted or bool(repositories or roots)
    role.save()
    RepositoryPermission.objects.filter(group=role.group).delete()
    for repository in repositories:
        assign_perm(_REACH, role.group, repository)
    reach = ", ".join([*(each.name for each in repositories), *role.roots]) or "nothing"
    detail = f"{name}: {' '.join(role.permissions)}; on {reach if role.restricted else 'every repository'}"
    audit.record(actor=actor, tool="role save", detail=detail)
    wake()
    return role


@transaction.atomic
def delete_role(*, role: Role, actor: audit.Actor) -> None:
    _require_custom(role)
    try:
        role.delete()
    except ProtectedError:
        raise Refusal(
            Code.CONFLICT, f"Sessions have the role {role.name}. Revoke them, or change their role."
        ) from None
    role.group.delete()
    audit.record(actor=actor, tool="role remove", detail=role.name)


def real_folder(path: str) -> str:
    real = os.path.realpath(os.path.expanduser(path)) if path and is_servable(path) else ""
    if not os.path.isdir(real):
        raise Refusal(Code.NOT_FOUND, f"{quoted(path)} is not a folder. Give one that exists.")
    return real


def _check(name: str, permissions: Collection[str], role: Role | None) -> None:
    if role:
        _require_custom(role)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(name)} is no role name. Use up to 64 letters, digits, - and _.")
    if Role.objects.filter(name=name).exclude(pk=role.pk if role else 0).exists():
        raise Refusal(Code.CONFLICT, f"There is already a role {name}. Choose another name.")
    if (unknown := sorted(set(permissions) - set(Permission.values))) or not permissions:
        problem = f"There is no permission {quoted(unknown[0])}. " if unknown else ""
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem}A role needs one or more of {', '.join(Permission.values)}.")


def _require_custom(role: Role) -> None:
    if role.built_in:
        raise Refusal(Code.FORBIDDEN, f"{role.name} is built in and can't be changed. Duplicate it instead.")
