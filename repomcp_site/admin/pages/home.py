"""The home page: what is waiting for the owner, and what agents are doing."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from policies.audit.search import REFUSED, AuditFilter, rows_by_hour
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.authority import Authorities
from repomcp_site.admin.forms import SwitchField
from repomcp_site.admin.identity import Unchecked
from repomcp_site.admin.pages.approval_shortcuts import waiting_requests
from repomcp_site.admin.pages.approvals import ALLOWANCE_DAYS
from repomcp_site.admin.pages.tasks import tasks_left_behind
from repomcp_site.admin.site import page, render_page
from repomcp_site.install.runtime import last_runtime
from repomcp_site.maintenance.health import health
from repos.forge.polling import refresh_stale
from repos.models import Repository
from sessions.access.switch import access_is_on, set_access
from sessions.changes.undo import undone_jobs_to_review
from sessions.models import Approval, Draft, Job, Session, Workspace

_ROWS_PER_CARD = 8
_CHART_HOURS = 24


@dataclass(frozen=True)
class Card:
    """The first rows of a list, and how many rows the whole list has."""

    rows: list[Any]
    total: int

    @property
    def omitted(self) -> int:
        return max(self.total - _ROWS_PER_CARD, 0)


class AccessForm(forms.Form):
    state = SwitchField()

    def shuts_off(self) -> bool:
        return not self.cleaned_data["state"] and access_is_on()


@page("", "index")
@require_GET
def home(request: HttpRequest) -> HttpResponse:
    last_used_first = F("last_used_at").desc(nulls_last=True)
    repositories = _card(Repository.objects.select_related("policy").order_by(last_used_first, "name"))
    statuses = refresh_stale(repositories.rows)
    authorities = Authorities()
    sessions = _card(Session.objects.active().select_related("role"))
    workspaces = Workspace.objects.live()
    # A new request goes last, so that it does not take the place of a button that the owner is about to press.
    waiting = list(Approval.objects.waiting().select_related("repository").order_by("pk"))
    return render_page(
        request,
        "home",
        "Home",
        waiting=waiting_requests(waiting),
        allowance_days=ALLOWANCE_DAYS,
        waiting_codes=[approval.code for approval in waiting],
        ready_drafts=_card(Draft.objects.ready().select_related("task", "repository", "session")),
        tasks_left_behind=tasks_left_behind(),
        undone_jobs=_card(undone_jobs_to_review()),
        approved_by_cli=_recent_cli_approvals(),
        sessions=sessions,
        session_denials=[(session, authorities.session_denial(session)) for session in sessions.rows],
        workspaces=Card(authorities.workspaces(workspaces, _ROWS_PER_CARD), workspaces.count()),
        repositories=repositories,
        repository_statuses=[(repository, statuses.get(repository.path)) for repository in repositories.rows],
        jobs=_card(Job.objects.active().select_related("workspace__repository", "workspace__session")),
        health=health(last_runtime()),
        refusals=AuditFilter(outcome=REFUSED).page(_ROWS_PER_CARD).events,
        activity=_activity_chart(),
    )


@action(AccessForm, Unchecked("The button names the state that it sets."), is_urgent=AccessForm.shuts_off)
def access(request: HttpRequest, form: AccessForm) -> Success:
    turn_on = form.cleaned_data["state"]
    set_access(on=turn_on, actor=ADMIN)
    if turn_on:
        return Success("Agent access is on.")
    return Success("Agent access is off. Every agent is refused; nothing was revoked.")


def _card(rows: QuerySet[Any]) -> Card:
    return Card(total=rows.count(), rows=list(rows[:_ROWS_PER_CARD]))


def _recent_cli_approvals() -> list[Approval]:
    yesterday = timezone.now() - timedelta(days=1)
    approvals = Approval.objects.filter(decision="approved", decided_via="cli", decided_at__gt=yesterday)
    return list(approvals.select_related("repository")[:_ROWS_PER_CARD])


def _activity_chart() -> dict[str, Any]:
    """Returns one bar for each hour's audit rows. A bar's height is a percentage of the busiest hour."""
    hours = rows_by_hour(_CHART_HOURS)
    counts = [count for _, count in hours]
    peak = max(*counts, 1)
    bars = [{"start": start, "count": count, "height": round(100 * count / peak)} for start, count in hours]
    return {"bars": bars, "total": sum(counts)}
