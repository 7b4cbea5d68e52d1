"""Approving or denying a client's request to connect, to write, or for hosts or paths."""

from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Refusal
from policies.roles import get_role, suggested_role
from policies.rules.permissions import Permission
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.authority import RoleList
from repomcp_site.admin.forms import TextField, TextListField
from repomcp_site.admin.identity import REVOKES, Shows, Unchecked
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import render_page, site
from repomcp_site.admin.tags import pill, session_mark, timestamp, why_cancelled, with_reason
from sessions.access import approvals
from sessions.access.lifecycle import scope_warning
from sessions.models import Approval
from sessions.oauth.listener_identity import LOCAL_AUDIENCE
from sessions.workspaces import tasks, write_requests
from sessions.workspaces.access_requests import approve_access
from sessions.workspaces.draft_access import ALLOWANCE_TTL_S, find_allowance
from sessions.workspaces.grants import Powers

ALLOWANCE_DAYS = timedelta(seconds=ALLOWANCE_TTL_S).days


class ApprovalForm(forms.Form):
    """Names one request by its code."""

    code = TextField()

    def get_approval(self) -> Approval:
        return approvals.get_approval(self.cleaned_data["code"])


class PowersForm(forms.Form):
    """The checkboxes for what a grant allows besides writing."""

    exec = forms.BooleanField(required=False)
    network = forms.BooleanField(required=False)
    # Separated by spaces or commas.
    hosts = TextField(required=False)
    no_sandbox = forms.BooleanField(required=False)
    history = forms.BooleanField(required=False)

    def powers(self) -> Powers:
        ticked = self.cleaned_data
        return Powers(
            exec=ticked["exec"],
            network=ticked["network"],
            sandbox=not ticked["no_sandbox"],
            history=ticked["history"],
            hosts=tuple(ticked["hosts"].replace(",", " ").split()),
        )


class ApproveForm(ApprovalForm, PowersForm):
    """A sign-in is approved with a role and a name; a write request with powers and the remedies that were shown."""

    role = TextField(required=False)
    name = TextField(required=False)
    remedy = TextListField(required=False)
    # Also lets the session open later drafts without asking.
    allow = forms.BooleanField(required=False)
    # Also writes the hosts and paths that were asked for into the policy.
    remember = forms.BooleanField(required=False)


class DenyAllForm(forms.Form):
    """The codes that the page listed. Without any, every waiting request is denied."""

    code = TextListField(required=False)


@dataclass(frozen=True)
class Offer:
    """What approving a request would do: the context of its page, and the facts behind that."""

    context: dict[str, Any]
    facts: object


@admin.register(Approval, site=site)
class ApprovalAdmin(ReadOnlyAdmin):
    route = "approvals"
    empty_message = "A request appears here when a client asks to connect, or a model asks to write or to reach a host."
    list_display = ["code", "asks", "status", "answered_in", "asked"]
    list_select_related = ["repository"]
    session_field = "session"
    search_fields = ["code", "client"]

    def asks(self, approval: Approval) -> str:
        return format_html("{} {}", approval.headline, session_mark(approval.session_id))

    def status(self, approval: Approval) -> str:
        return with_reason(pill(approval.state), why_cancelled(approval))

    def answered_in(self, approval: Approval) -> str:
        if approval.decided_via == "cli":
            return pill("cli", "command line")
        return approval.decided_via or "-"

    def asked(self, approval: Approval) -> str:
        return timestamp(approval.created_at)

    def detail(self, request: HttpRequest, approval: Approval) -> HttpResponse:
        offer = offer_for(approval)
        title = f"Request {approval.code}"
        return render_page(request, "approval", title, approval=approval, offer=offer, **offer.context)


# A request for hosts or paths never changes, so no page that shows one can be stale.
_ACCESS_OFFER = Offer({}, None)


def _current_offer(form: ApproveForm) -> Offer:
    approval = form.get_approval()
    if approval.state != "pending":
        raise approvals.no_longer_waiting(approval)
    return offer_for(approval)


@action(ApproveForm, Shows(_current_offer, lambda offer: offer.facts))
def approval_approve(request: HttpRequest, form: ApproveForm) -> Success:
    approval = form.get_approval()
    home = reverse("admin:index")
    if approval.widens_workspace:
        remember = form.cleaned_data["remember"]
        approve_access(approval=approval, remember=remember, actor=ADMIN)
        extent = f"in {approval.repository} from now on" if remember else "while its workspace lasts"
        return Success(f"Allowed. {approval.client} may {approval.wanted_access} {extent}.", home)
    if approval.kind == Approval.Kind.SESSION:
        role = get_role(form.cleaned_data["role"])
        session = approvals.approve_sign_in(approval=approval, role=role, name=form.cleaned_data["name"], actor=ADMIN)
        warning = scope_warning(session)
        message = f"Approved {session.name}, as {session.role}. {warning}".strip()
        return Success(message, home, is_warning=bool(warning))
    remedies = form.cleaned_data["remedy"]
    allow = form.cleaned_data["allow"]
    grant = write_requests.approve_write(
        approval=approval, remedies=remedies, powers=form.powers(), allow=allow, actor=ADMIN
    )
    if approval.review:
        return Success(f"Granted {grant.powers} in a throw-away copy of {approval.review}.", home)
    message = f"Granted {grant.powers} for the {'draft' if approval.wants_draft else 'task'} {grant.task}."
    return Success(f"{message} Its later drafts there need no approval." if allow else message, home)


@action(ApprovalForm, REVOKES)
def approval_deny(request: HttpRequest, form: ApprovalForm) -> Success:
    approval = form.get_approval()
    approvals.deny(approval=approval, actor=ADMIN)
    return Success(f"Denied {approval.code}.", reverse("admin:index"))


@action(DenyAllForm, Unchecked("It names the requests that the page listed, so a flood can't make it stale."))
def approval_deny_all(request: HttpRequest, form: DenyAllForm) -> Success:
    denied = approvals.deny_all(codes=form.cleaned_data["code"] or None, actor=ADMIN)
    message = f"Denied {counted(denied, 'request')}."
    if newer := Approval.objects.waiting().count():
        return Success(f"{message} Left {counted(newer, 'request')} that the page had not shown.", is_warning=True)
    return Success(message)


def offer_for(approval: Approval) -> Offer:
    if approval.widens_workspace:
        return _ACCESS_OFFER
    return _sign_in_offer(approval) if approval.kind == Approval.Kind.SESSION else _write_offer(approval)


def _sign_in_offer(approval: Approval) -> Offer:
    labels = dict(Permission.choices)
    offered = RoleList.of(approvals.offered_roles(approval))
    choices = []
    for role in offered.roles:
        allowed = [labels[permission] for permission in role.permissions if permission in approval.scopes]
        choices.append({"role": role, "permission_labels": allowed})
    context = {
        "choices": choices,
        "suggested_role": suggested_role(approval.scopes),
        "through_tunnel": approval.audience != LOCAL_AUDIENCE,
    }
    return Offer(context, offered.facts)


def _write_offer(approval: Approval) -> Offer:
    assert approval.session and approval.repository
    context: dict[str, Any] = {
        "hours": settings.WORKSPACE_HOURS,
        "allowance_days": ALLOWANCE_DAYS,
    }
    if approval.state != "pending":
        return Offer(context, None)
    try:
        denial = write_requests.lasting_denial(approval)
        obstacles = write_requests.obstacles(approval)
    except Refusal as refusal:
        return Offer({**context, "problem": refusal.message}, refusal.message)
    if denial:
        problem = f"This can't be approved now, because the session could not use the grant. {denial.reason}"
        return Offer({**context, "problem": problem}, problem)
    # A draft has a task of its own, whatever task the checkout has.
    task = None if approval.wants_draft or approval.review else tasks.unfinished_task(approval.root)
    starts_task = any(obstacle.remedy == write_requests.Remedy.BIND_TASK for obstacle in obstacles)
    context["task"] = None if starts_task else task
    context["obstacles"] = obstacles
    context["may_exec"] = write_requests.lasting_denial(approval, Permission.EXEC_RUN) is None
    allowance = find_allowance(approval.session, approval.repository)
    context["allowance"] = allowance
    facts = {
        "allowance": allowance.pk if allowance else None,
        "obstacles": list(map(astuple, obstacles)),
        "task": (task.pk, task.epoch) if task else None,
        "policy": approval.repository.policy.digest,
        "role": RoleList.of(filter(None, [approval.session.role])).facts,
    }
    return Offer(context, facts)
