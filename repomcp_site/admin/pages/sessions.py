"""Sessions: viewing and revoking them, changing their role, and creating link sessions."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from policies.audit import ADMIN
from policies.audit.search import AuditFilter
from policies.models import Role
from policies.roles import get_role
from policies.rules.permissions import Permission
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import IdForm, NumberField, TextField
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import render_page, site
from repomcp_site.admin.tags import action_button, pill, timestamp
from repomcp_site.install.runtime import last_runtime
from sessions.access import lifecycle
from sessions.models import Session, Workspace

_WORKSPACES_SHOWN = 50
_EVENTS_SHOWN = 15
_SECONDS_PER_HOUR = 3600


class SessionRoleForm(IdForm):
    role = TextField()


class LinkSessionForm(forms.Form):
    name = TextField(required=False)
    role = TextField()
    hours = NumberField()


@admin.register(Session, site=site)
class SessionAdmin(ReadOnlyAdmin):
    route = "sessions"
    empty_message = "A session appears when you approve a client."
    change_list_template = "owner/sessions.html"
    list_display = ["name", "role", "status", "kind", "last_seen", "revoke"]
    list_select_related = ["role"]
    search_fields = ["id", "name", "client"]

    def status(self, session: Session) -> str:
        return pill(session.state)

    def last_seen(self, session: Session) -> str:
        return timestamp(session.last_seen_at)

    @admin.display(description="")
    def revoke(self, session: Session) -> str:
        if session.state != "active":
            return ""
        return action_button("session-revoke", "Revoke", style="danger", id=session.pk)

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        return {"roles": Role.objects.all()}

    def detail(self, request: HttpRequest, session: Session) -> HttpResponse:
        in_role = session.role.permissions if session.role else []
        permissions = [(permission, permission in session.scopes) for permission in Permission if permission in in_role]
        workspaces = Workspace.objects.live().filter(session=session)
        return render_page(
            request,
            "session",
            session.name,
            session=session,
            permissions=permissions,
            workspaces=workspaces.select_related("session", "repository", "task", "grant")[:_WORKSPACES_SHOWN],
            events=AuditFilter(session=session.pk).page(_EVENTS_SHOWN).events,
            roles=Role.objects.all(),
        )


@action(IdForm)
def session_revoke(request: HttpRequest, form: IdForm) -> Success:
    session = lifecycle.get_session(form.cleaned_data["id"])
    lifecycle.revoke_session(session=session, actor=ADMIN)
    return Success(f"Revoked {session.name}.")


@action(SessionRoleForm)
def session_role(request: HttpRequest, form: SessionRoleForm) -> Success:
    session = lifecycle.get_session(form.cleaned_data["id"])
    role = get_role(form.cleaned_data["role"])
    lifecycle.set_role(session=session, role=role, actor=ADMIN)
    return Success(f"{session.name} is now {role.name}.")


@action(LinkSessionForm)
def session_link(request: HttpRequest, form: LinkSessionForm) -> HttpResponse:
    """Creates a link session, and renders its token this one time."""
    role = get_role(form.cleaned_data["role"])
    ttl_s = form.cleaned_data["hours"] * _SECONDS_PER_HOUR
    session, token = lifecycle.create_link(role=role, name=form.cleaned_data["name"], ttl_s=ttl_s, actor=ADMIN)
    return render_page(
        request,
        "shown_once",
        "New link session",
        secrets={"Address": last_runtime().link_urls(token)["url"], "Or as a bearer token": token},
        explanation=f"Whoever has this acts as the session {session.name}, until it expires or you revoke it.",
        return_to=session,
    )
