"""Answering a client that asks to connect or to write."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Refusal
from policies.roles import get_role, suggested_role
from policies.rules.permissions import Permission
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import action, given, show, site
from repomcp_site.admin.tags import pill, when
from sessions.access import approvals
from sessions.models import Approval
from sessions.oauth.listener_identity import LOCAL_AUDIENCE
from sessions.workspaces import write_requests
from sessions.workspaces.grants import Powers


@admin.register(Approval, site=site)
class ApprovalAdmin(ReadOnlyAdmin):
    route = "approvals"
    hint = "A request appears here when a client asks to connect, or a model asks to write."
    list_display = ["code", "asks", "status", "answered_in", "asked"]
    list_select_related = ["repository"]
    search_fields = ["code", "client"]

    def asks(self, row: Approval) -> str:
        return row.headline

    def status(self, row: Approval) -> str:
        return pill(row.state)

    def answered_in(self, row: Approval) -> str:
        return {"cli": pill("cli", "command line"), "": "-"}.get(row.decided_via, row.decided_via)

    def asked(self, row: Approval) -> str:
        return when(row.created_at)

    def detail(self, request: HttpRequest, row: Approval) -> HttpResponse:
        details = _sign_in_details(row) if row.kind == Approval.Kind.SESSION else _write_details(row)
        return show(request, "approval", f"Request {row.code}", approval=row, **details)


@action
def approval_approve(request: HttpRequest) -> tuple[str, str]:
    approval = approvals.get_approval(given(request, "code"))
    if approval.kind == Approval.Kind.SESSION:
        role, name = get_role(given(request, "role")), given(request, "name")
        session = approvals.approve_sign_in(approval=approval, role=role, name=name, actor=ADMIN)
        return f"Approved {session.name}, as {session.role}.", reverse("admin:index")
    remedies = request.POST.getlist("remedy")
    grant = write_requests.approve_write(
        approval=approval, remedies=remedies, powers=ticked_powers(request), actor=ADMIN
    )
    return f"Granted {grant.powers} for the task {grant.task}.", reverse("admin:index")


@action
def approval_deny(request: HttpRequest) -> tuple[str, str]:
    approvals.deny(approval=(approval := approvals.get_approval(given(request, "code"))), actor=ADMIN)
    return f"Denied {approval.code}.", reverse("admin:index")


@action
def approval_deny_all(request: HttpRequest) -> str:
    return f"Denied {counted(approvals.deny_all(actor=ADMIN), 'request')}."


def ticked_powers(request: HttpRequest) -> Powers:
    return Powers("exec" in request.POST, "network" in request.POST, "no_sandbox" not in request.POST)


def _sign_in_details(approval: Approval) -> dict[str, Any]:
    labels = dict(Permission.choices)
    roles = [
        {"role": role, "abilities": [labels[each] for each in role.permissions if each in approval.scopes]}
        for role in approvals.offered_roles(approval)
    ]
    tunnelled = approval.audience != LOCAL_AUDIENCE
    return {"roles": roles, "suggested": suggested_role(approval.scopes), "tunnelled": tunnelled}


def _write_details(approval: Approval) -> dict[str, Any]:
    may_run = approval.session is not None and Permission.EXEC_RUN in approval.session.scopes
    details = {"hours": settings.WORKSPACE_HOURS, "may_run": may_run}
    try:
        return {**details, "obstacles": write_requests.obstacles(approval) if approval.state == "pending" else []}
    except Refusal as refusal:
        return {**details, "problem": refusal.message}
