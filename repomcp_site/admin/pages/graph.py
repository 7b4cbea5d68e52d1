"""Draws who may do what: sessions, their roles, and what those resolve to."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from policies.base.paths import is_within
from policies.models import Role
from policies.rules.permissions import Permission
from repomcp_site.admin.site import given, page, show
from repos.models import Repository, RepositoryPermission
from sessions.models import Session

# The heights of a row in each column, in pixels. The page's styles take them from here.
_ROW = {"session": 124, "role": 64, "leaf": 36}


@dataclass(frozen=True)
class Edge:
    start: float
    end: float
    # "on", "cut" where the scopes leave it out, or "dim" while another session is chosen.
    kind: str

    @property
    def curve(self) -> str:
        return f"M0 {self.start:.0f} C50 {self.start:.0f} 50 {self.end:.0f} 100 {self.end:.0f}"


@page("graph/", "graph")
@require_GET
def graph(request: HttpRequest) -> HttpResponse:
    sessions = list(Session.objects.active().select_related("role").order_by("role_id", "name"))
    chosen = [each for each in sessions if each.pk == given(request, "session")]
    roles = list(dict.fromkeys(each.role for each in sessions if each.role))
    repositories = list(Repository.objects.filter(enabled=True))
    leaves: list[Any] = [None, *Permission, None, *repositories]
    height = max(len(sessions) * _ROW["session"], len(roles) * _ROW["role"], len(leaves) * _ROW["leaf"])
    role_y = {role: height * (number + 0.5) / len(roles) for number, role in enumerate(roles)}
    links = _links(roles, chosen or sessions, repositories)
    return show(
        request,
        "graph",
        "Authorization graph",
        row=_ROW,
        height=height,
        chosen=chosen[0] if chosen else None,
        all_roles=Role.objects.all(),
        sessions=[
            (each, [p for p in (each.role.permissions if each.role else ()) if p not in each.scopes])
            for each in sessions
        ],
        roles=roles,
        permissions=[(each, _state(links, each)) for each in Permission],
        repositories=[(each, _state(links, each)) for each in repositories],
        left=[
            Edge(
                height * (number + 0.5) / len(sessions),
                role_y[each.role],
                "dim" if chosen and each not in chosen else "on",
            )
            for number, each in enumerate(sessions)
            if each.role
        ],
        right=[
            Edge(role_y[role], _ROW["leaf"] * (leaves.index(leaf) + 0.5), kind) for (role, leaf), kind in links.items()
        ],
    )


def _links(roles: list[Role], sessions: list[Session], repositories: list[Repository]) -> dict[tuple[Role, Any], str]:
    named = set(RepositoryPermission.objects.values_list("group_id", "content_object_id"))
    links: dict[tuple[Role, Any], str] = {}
    for role in roles:
        holders = [each for each in sessions if each.role == role]
        for permission in (each for each in Permission if holders and each in role.permissions):
            links[role, permission] = "on" if any(permission in each.scopes for each in holders) else "cut"
        for repository in repositories:
            in_roots = any(is_within(repository.path, root) for root in role.roots)
            reached = not role.restricted or in_roots or (role.group_id, repository.pk) in named
            if reached and any(each.only_repository_id in (None, repository.pk) for each in holders):
                links[role, repository] = "on"
    return links


def _state(links: dict[tuple[Role, Any], str], leaf: Any) -> str:
    kinds = {kind for (_, each), kind in links.items() if each == leaf}
    return "on" if "on" in kinds else "cut" if kinds else "dim"
