"""Creates, edits and removes custom roles."""

import os
import re
from collections.abc import Collection, Sequence

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import ProtectedError
from django.utils import timezone
from guardian.shortcuts import assign_perm

from policies import audit
from policies.base.text import quoted
from policies.models import Role
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.models import Repository, RepositoryPermission
from repos.system.folders import resolve_folder
from repos.system.wakeups import wake
from sessions.authority.boundary import REACH_PERMISSION
from sessions.models import Session

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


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
    """Creates a custom role, or overwrites `role` with these values. Refuses to change a built-in role.

    If `repositories` or `roots` are given, or `restricted` is set, the role reaches only those repositories and roots.
    """
    if role:
        _require_custom(role)
    _require_free_name(name, role)
    _require_known_permissions(permissions)
    role = role or Role(group=Group.objects.create(name=f"role {name} {os.urandom(4).hex()}"))
    role.name = name
    role.permissions = [permission for permission in Permission.values if permission in permissions]
    role.roots = sorted({resolve_folder(root) for root in roots})
    role.restricted = restricted or bool(repositories or roots)
    role.save()
    RepositoryPermission.objects.filter(group=role.group).delete()
    for repository in repositories:
        assign_perm(REACH_PERMISSION, role.group, repository)
    reach = ", ".join([*(repository.name for repository in repositories), *role.roots]) or "nothing"
    detail = f"{name}: {' '.join(role.permissions)}; on {reach if role.restricted else 'every repository'}"
    audit.record(actor=actor, tool="role save", detail=detail)
    wake()
    return role


@transaction.atomic
def remove_role(*, role: Role, actor: audit.Actor) -> None:
    """Deletes a custom role, and marks its expired sessions as revoked. Refuses while an active session has it."""
    _require_custom(role)
    ended = Session.objects.filter(role=role).exclude(pk__in=Session.objects.active())
    # A database constraint lets only a revoked session be without a role.
    ended.filter(revoked_at=None).update(revoked_at=timezone.now())
    ended.update(role=None)
    try:
        role.delete()
    except ProtectedError:
        message = f"Sessions have the role {role.name}. Revoke them, or change their role."
        raise Refusal(Code.CONFLICT, message) from None
    role.group.delete()
    audit.record(actor=actor, tool="role remove", detail=role.name)


def _require_custom(role: Role) -> None:
    if role.built_in:
        raise Refusal(Code.FORBIDDEN, f"{role.name} is built in and can't be changed. Duplicate it instead.")


def _require_free_name(name: str, role: Role | None) -> None:
    if not _NAME.fullmatch(name):
        remedy = "Use up to 64 letters, digits, - and _."
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(name)} is not a valid role name. {remedy}")
    if Role.objects.filter(name=name).exclude(pk=role.pk if role else 0).exists():
        raise Refusal(Code.CONFLICT, f"There is already a role {name}. Choose another name.")


def _require_known_permissions(permissions: Collection[str]) -> None:
    remedy = f"A role needs one or more of {', '.join(Permission.values)}."
    if unknown := set(permissions) - set(Permission.values):
        raise Refusal(Code.INVALID_ARGUMENT, f"There is no permission {quoted(min(unknown))}. {remedy}")
    if not permissions:
        raise Refusal(Code.INVALID_ARGUMENT, remedy)
