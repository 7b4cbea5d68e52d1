"""The authorization graph, in three columns: sessions, their roles, and the roles' permissions and repositories."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from policies.base.paths import is_within
from policies.models import Role
from policies.rules.permissions import Permission
from repomcp_site.admin.forms import FilterForm, TextField
from repomcp_site.admin.site import page, render_page
from repos.models import Repository, RepositoryPermission
from sessions.models import Session

# The height of a row in each column, in pixels. The template passes these on to the stylesheet.
_ROW_HEIGHTS = {"session": 124, "role": 64, "leaf": 36}


class Style(StrEnum):
    """How an edge or a node is drawn. The values are CSS classes."""

    ACTIVE = "on"
    # The role allows it, but the sessions' scopes leave it out.
    OUT_OF_SCOPE = "cut"
    # None of the sessions being traced reaches it.
    DIMMED = "dim"


# A node in the last column.
Leaf = Permission | Repository
Links = dict[tuple[Role, Leaf], Style]


@dataclass(frozen=True)
class Edge:
    """A line from one column to the next."""

    start_y: float
    end_y: float
    style: Style

    @property
    def curve(self) -> str:
        """Returns the SVG path: an S-curve across a box that is 100 units wide."""
        return f"M0 {self.start_y:.0f} C50 {self.start_y:.0f} 50 {self.end_y:.0f} 100 {self.end_y:.0f}"


class SessionFilter(FilterForm):
    """The id of one session to trace alone."""

    session = TextField(required=False)


@page("graph/", "graph")
@require_GET
def graph(request: HttpRequest) -> HttpResponse:
    sessions = list(Session.objects.active().select_related("role").order_by("role_id", "name"))
    roles = list(dict.fromkeys(session.role for session in sessions if session.role))
    repositories = list(Repository.objects.filter(enabled=True))
    selected_id = SessionFilter.read(request)["session"]
    selected = next((session for session in sessions if session.pk == selected_id), None)
    links = _links(roles, [selected] if selected else sessions, repositories)
    return render_page(
        request,
        "graph",
        "Authorization graph",
        selected=selected,
        all_roles=Role.objects.all(),
        sessions=[(session, _permissions_out_of_scope(session)) for session in sessions],
        roles=roles,
        permissions=[(permission, _leaf_style(links, permission)) for permission in Permission],
        repositories=[(repository, _leaf_style(links, repository)) for repository in repositories],
        **_layout(sessions, roles, repositories, links, selected),
    )


def _layout(
    sessions: list[Session], roles: list[Role], repositories: list[Repository], links: Links, selected: Session | None
) -> dict[str, Any]:
    """Returns the graph's sizes and its two sets of edges."""
    # Each None stands for the row of a heading.
    leaves: list[Leaf | None] = [None, *Permission, None, *repositories]
    leaves_height = len(leaves) * _ROW_HEIGHTS["leaf"]
    height = max(len(sessions) * _ROW_HEIGHTS["session"], len(roles) * _ROW_HEIGHTS["role"], leaves_height)
    session_y = _centres(sessions, height)
    role_y = _centres(roles, height)
    leaf_y = _centres(leaves, leaves_height)
    session_edges = []
    for session in sessions:
        if session.role:
            style = Style.DIMMED if selected and session != selected else Style.ACTIVE
            session_edges.append(Edge(session_y[session], role_y[session.role], style))
    role_edges = [Edge(role_y[role], leaf_y[leaf], style) for (role, leaf), style in links.items()]
    return {"row_heights": _ROW_HEIGHTS, "height": height, "session_edges": session_edges, "role_edges": role_edges}


def _centres(nodes: list[Any], height: int) -> dict[Any, float]:
    """Returns each node's vertical centre, when the nodes are spread evenly over the height."""
    return {node: height * (index + 0.5) / len(nodes) for index, node in enumerate(nodes)}


def _links(roles: list[Role], sessions: list[Session], repositories: list[Repository]) -> Links:
    """Returns the permissions and repositories that each role gives to these sessions."""
    named = set(RepositoryPermission.objects.values_list("group_id", "content_object_id"))
    links: Links = {}
    for role in roles:
        members = [session for session in sessions if session.role == role]
        if not members:
            continue
        for permission in Permission:
            if permission in role.permissions:
                in_scope = any(permission in session.scopes for session in members)
                links[role, permission] = Style.ACTIVE if in_scope else Style.OUT_OF_SCOPE
        for repository in repositories:
            in_roots = any(is_within(repository.path, root) for root in role.roots)
            reached = not role.restricted or in_roots or (role.group_id, repository.pk) in named
            if reached and any(session.only_repository_id in (None, repository.pk) for session in members):
                links[role, repository] = Style.ACTIVE
    return links


def _leaf_style(links: Links, leaf: Leaf) -> Style:
    styles = {style for (_, target), style in links.items() if target == leaf}
    if Style.ACTIVE in styles:
        return Style.ACTIVE
    return Style.OUT_OF_SCOPE if styles else Style.DIMMED


def _permissions_out_of_scope(session: Session) -> list[str]:
    """Returns the permissions of the session's role that it did not ask for at sign-in."""
    if session.role is None:
        return []
    return [permission for permission in session.role.permissions if permission not in session.scopes]
