"""Installs the built-in roles and looks roles up. Custom roles are edited in `sessions.access.roles`."""

from collections.abc import Collection

from django.contrib.auth.models import Group

from policies.base.text import quoted
from policies.models import Role
from policies.refusal import Code, Refusal
from policies.rules.permissions import BUILT_IN_ROLES, READ_ONLY_ROLES


def install_built_in_roles() -> None:
    """Creates the built-in roles, or updates them to match this release."""
    for name, permissions in BUILT_IN_ROLES.items():
        group, _ = Group.objects.get_or_create(name=f"role {name}")
        defaults = {"built_in": True, "permissions": [str(permission) for permission in permissions], "group": group}
        Role.objects.update_or_create(name=name, defaults=defaults)


def get_role(name: str) -> Role:
    """Returns the role with this name, or raises a Refusal that lists the known ones."""
    role = Role.objects.filter(name=name).first()
    if role is None:
        known = ", ".join(Role.objects.values_list("name", flat=True))
        raise Refusal(Code.NOT_FOUND, f"There is no role {quoted(name)}. Choose one of {known}.")
    return role


def roles_within(scopes: Collection[str]) -> list[Role]:
    """Returns the roles that have no permission beyond these OAuth scopes."""
    return [role for role in Role.objects.all() if set(role.permissions) <= set(scopes)]


def suggested_role(scopes: Collection[str]) -> Role:
    """Returns the role to preselect for an approval: the widest read-only role within the scopes.

    If none fits, returns the read-only role that covers the most scopes, and the narrowest one in a tie.
    """
    roles = {role.name: role for role in Role.objects.filter(built_in=True)}
    for name in READ_ONLY_ROLES:
        if set(roles[name].permissions) <= set(scopes):
            return roles[name]
    narrowest_first = [roles[name] for name in reversed(READ_ONLY_ROLES)]
    return max(narrowest_first, key=lambda role: len(set(role.permissions) & set(scopes)))
