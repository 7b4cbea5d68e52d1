"""Sessions, and the workspaces and grants that they hold."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from policies.audit import ADMIN
from policies.audit.search import AuditFilter
from policies.models import Role
from policies.roles import get_role
from policies.rules.permissions import Permission
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import action, given, given_number, show, site
from repomcp_site.admin.tags import act, linked, pill, when
from repomcp_site.install.runtime import last_runtime
from sessions.access import lifecycle
from sessions.models import Grant, Session, Workspace
from sessions.workspaces import grants, workspaces


@admin.register(Session, site=site)
class SessionAdmin(ReadOnlyAdmin):
    route = "sessions"
    hint = "A session appears when you approve a client."
    change_list_template = "owner/sessions.html"
    list_display = ["name", "role", "status", "kind", "last_seen", "revoke"]
    list_select_related = ["role"]
    search_fields = ["id", "name", "client"]

    def status(self, row: Session) -> str:
        return pill(row.state)

    def last_seen(self, row: Session) -> str:
        return when(row.last_seen_at)

    @admin.display(description="")
    def revoke(self, row: Session) -> str:
        return act("session-revoke", "Revoke", tone="danger", id=row.pk) if row.state == "active" else ""

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        return {"roles": Role.objects.all()}

    def detail(self, request: HttpRequest, row: Session) -> HttpResponse:
        in_role = row.role.permissions if row.role else []
        permissions = [(each, each in row.scopes) for each in Permission if each in in_role]
        open_now = Workspace.objects.live().filter(session=row).select_related("session", "repository", "task", "grant")
        events = AuditFilter(session=row.pk).page(15).events
        context = {
            "permissions": permissions,
            "workspaces": open_now[:50],
            "events": events,
            "roles": Role.objects.all(),
        }
        return show(request, "session", row.name, session=row, **context)


@admin.register(Workspace, site=site)
class WorkspaceAdmin(ReadOnlyAdmin):
    route = "workspaces"
    hint = "A model opens a workspace to read, review or change one checkout."
    list_display = ["held_by", "checkout", "mode", "for_task", "status", "opened", "revoke"]
    list_display_links = None
    list_select_related = ["session", "repository", "task"]
    search_fields = ["session__name", "repository__name"]
    list_filter = ["mode"]

    def held_by(self, row: Workspace) -> str:
        return linked(row.session)

    def checkout(self, row: Workspace) -> str:
        return linked(row.repository)

    @admin.display(description="Task")
    def for_task(self, row: Workspace) -> str:
        return linked(row.task)

    def status(self, row: Workspace) -> str:
        return pill(row.state)

    def opened(self, row: Workspace) -> str:
        return when(row.created_at)

    @admin.display(description="")
    def revoke(self, row: Workspace) -> str:
        return act("workspace-revoke", "Revoke", tone="danger", id=row.pk) if row.state == "open" else ""


@admin.register(Grant, site=site)
class GrantAdmin(ReadOnlyAdmin):
    route = "grants"
    hint = "A grant is made when you approve a request to write, or issue one on a task's page."
    list_display = ["id", "for_task", "powers", "status", "issued", "revoke"]
    list_display_links = None
    list_select_related = ["task__repository"]

    @admin.display(description="Task")
    def for_task(self, row: Grant) -> str:
        return linked(row.task)

    def status(self, row: Grant) -> str:
        return pill(row.state)

    def issued(self, row: Grant) -> str:
        return when(row.created_at)

    @admin.display(description="")
    def revoke(self, row: Grant) -> str:
        return act("grant-revoke", "Revoke", tone="danger", id=row.pk) if row.state in ("ready", "used") else ""


@action
def session_revoke(request: HttpRequest) -> str:
    lifecycle.revoke_session(session=(session := lifecycle.get_session(given(request, "id"))), actor=ADMIN)
    return f"Revoked {session.name}."


@action
def session_role(request: HttpRequest) -> str:
    session, role = lifecycle.get_session(given(request, "id")), get_role(given(request, "role"))
    lifecycle.set_role(session=session, role=role, actor=ADMIN)
    return f"{session.name} is now {role.name}."


@action
def session_link(request: HttpRequest) -> HttpResponse:
    role, ttl_s = get_role(given(request, "role")), given_number(request, "hours") * 3600
    session, token = lifecycle.create_link(role=role, name=given(request, "name"), ttl_s=ttl_s, actor=ADMIN)
    secrets = {"Address": last_runtime().link_urls(token)["url"], "Or as a bearer token": token}
    about = f"Whoever has this acts as the session {session.name}, until it expires or you revoke it."
    return show(request, "shown_once", "New link session", secrets=secrets, about=about, subject=session)


@action
def workspace_revoke(request: HttpRequest) -> str:
    workspaces.close_workspace(
        workspace=workspaces.get_workspace(given(request, "id")), closed_as="revoked", actor=ADMIN
    )
    return "Revoked the workspace."


@action
def grant_revoke(request: HttpRequest) -> str:
    grants.revoke_grant(grant=grants.get_grant(given(request, "id")), actor=ADMIN)
    return "Revoked the grant."
