"""The built-in roles, and finding roles. Boundaries need checkouts, so `repos.boundary` edits custom ones."""

from collections.abc import Collection

from django.contrib.auth.models import Group

from policies.base.text import quoted
from policies.models import Role
from policies.refusal import Code, Refusal
from policies.rules.permissions import BUILT_IN_ROLES, READ_ONLY_ROLES


def install_built_in_roles() -> None:
    for name, permissions in BUILT_IN_ROLES.items():
        group, _ = Group.objects.get_or_create(name=f"role {name}")
        defaults = {"built_in": True, "permissions": [str(each) for each in permissions], "group": group}
        Role.objects.update_or_create(name=name, defaults=defaults)


def get_role(name: str) -> Role:
    role = Role.objects.filter(name=name).first()
    if role is None:
        known = ", ".join(Role.objects.values_list("name", flat=True))
        raise Refusal(Code.NOT_FOUND, f"There is no role {quoted(name)}. Choose one of {known}.")
    return role


def roles_within(scopes: Collection[str]) -> list[Role]:
    return [role for role in Role.objects.all() if set(role.permissions) <= set(scopes)]


def suggested_role(scopes: Collection[str]) -> Role:
    """The widest read-only role within the scopes. Where none fits, the narrowest that gives anything asked for."""
    roles = {role.name: role for role in Role.objects.filter(built_in=True)}
    for name in READ_ONLY_ROLES:
        if set(roles[name].permissions) <= set(scopes):
            return roles[name]
    read_only = [roles[name] for name in reversed(READ_ONLY_ROLES)]
    return max(read_only, key=lambda role: len(set(role.permissions) & set(scopes)))
