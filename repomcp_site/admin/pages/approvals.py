"""Approving or denying a client's request to connect or to write."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Refusal
from policies.roles import get_role, suggested_role
from policies.rules.permissions import Permission
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import NoInputForm, TextField, TextListField
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import render_page, site
from repomcp_site.admin.tags import pill, timestamp
from sessions.access import approvals
from sessions.models import Approval
from sessions.oauth.listener_identity import LOCAL_AUDIENCE
from sessions.workspaces import write_requests
from sessions.workspaces.grants import Powers


class ApprovalForm(forms.Form):
    """Names one request by its code."""

    code = TextField()

    def get_approval(self) -> Approval:
        return approvals.get_approval(self.cleaned_data["code"])


class PowersForm(forms.Form):
    """The checkboxes for what a grant allows besides writing."""

    exec = forms.BooleanField(required=False)
    network = forms.BooleanField(required=False)
    no_sandbox = forms.BooleanField(required=False)

    def powers(self) -> Powers:
        ticked = self.cleaned_data
        return Powers(exec=ticked["exec"], network=ticked["network"], sandbox=not ticked["no_sandbox"])


class ApproveForm(ApprovalForm, PowersForm):
    """A sign-in is approved with a role and a name; a write request with powers and the remedies that were shown."""

    role = TextField(required=False)
    name = TextField(required=False)
    remedy = TextListField(required=False)


@admin.register(Approval, site=site)
class ApprovalAdmin(ReadOnlyAdmin):
    route = "approvals"
    empty_message = "A request appears here when a client asks to connect, or a model asks to write."
    list_display = ["code", "asks", "status", "answered_in", "asked"]
    list_select_related = ["repository"]
    search_fields = ["code", "client"]

    def asks(self, approval: Approval) -> str:
        return approval.headline

    def status(self, approval: Approval) -> str:
        return pill(approval.state)

    def answered_in(self, approval: Approval) -> str:
        if approval.decided_via == "cli":
            return pill("cli", "command line")
        return approval.decided_via or "-"

    def asked(self, approval: Approval) -> str:
        return timestamp(approval.created_at)

    def detail(self, request: HttpRequest, approval: Approval) -> HttpResponse:
        is_sign_in = approval.kind == Approval.Kind.SESSION
        context = _sign_in_context(approval) if is_sign_in else _write_request_context(approval)
        return render_page(request, "approval", f"Request {approval.code}", approval=approval, **context)


@action(ApproveForm)
def approval_approve(request: HttpRequest, form: ApproveForm) -> Success:
    approval = form.get_approval()
    home = reverse("admin:index")
    if approval.kind == Approval.Kind.SESSION:
        role = get_role(form.cleaned_data["role"])
        session = approvals.approve_sign_in(approval=approval, role=role, name=form.cleaned_data["name"], actor=ADMIN)
        return Success(f"Approved {session.name}, as {session.role}.", home)
    remedies = form.cleaned_data["remedy"]
    grant = write_requests.approve_write(approval=approval, remedies=remedies, powers=form.powers(), actor=ADMIN)
    return Success(f"Granted {grant.powers} for the task {grant.task}.", home)


@action(ApprovalForm)
def approval_deny(request: HttpRequest, form: ApprovalForm) -> Success:
    approval = form.get_approval()
    approvals.deny(approval=approval, actor=ADMIN)
    return Success(f"Denied {approval.code}.", reverse("admin:index"))


@action(NoInputForm)
def approval_deny_all(request: HttpRequest, form: NoInputForm) -> Success:
    denied = approvals.deny_all(actor=ADMIN)
    return Success(f"Denied {counted(denied, 'request')}.")


def _sign_in_context(approval: Approval) -> dict[str, Any]:
    labels = dict(Permission.choices)
    offers = []
    for role in approvals.offered_roles(approval):
        allowed = [labels[permission] for permission in role.permissions if permission in approval.scopes]
        offers.append({"role": role, "permission_labels": allowed})
    return {
        "offers": offers,
        "suggested_role": suggested_role(approval.scopes),
        "through_tunnel": approval.audience != LOCAL_AUDIENCE,
    }


def _write_request_context(approval: Approval) -> dict[str, Any]:
    context: dict[str, Any] = {
        "hours": settings.WORKSPACE_HOURS,
        "has_exec_scope": approval.session is not None and Permission.EXEC_RUN in approval.session.scopes,
    }
    if approval.state == "pending":
        try:
            context["obstacles"] = write_requests.obstacles(approval)
        except Refusal as refusal:
            context["problem"] = refusal.message
    return context
