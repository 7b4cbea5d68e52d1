"""What needs the owner now, and what agents are doing."""

from datetime import timedelta
from typing import Any

from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from policies.audit.search import REFUSED, AuditFilter, rows_by_hour
from repomcp_site.admin.site import action, given, page, show
from repomcp_site.install.runtime import last_runtime
from repomcp_site.maintenance.health import health
from repos.forge.polling import refresh_stale
from repos.models import Repository
from sessions.access.switch import access_is_on, set_access
from sessions.models import Approval, Job, Session, Workspace

_ROWS = 8
_HOURS = 24


@page("", "index")
@require_GET
def home(request: HttpRequest) -> HttpResponse:
    runtime, yesterday = last_runtime(), timezone.now() - timedelta(days=1)
    approved_by_cli = Approval.objects.filter(decision="approved", decided_via="cli", decided_at__gt=yesterday)
    repositories = Repository.objects.select_related("policy").order_by(F("last_used_at").desc(nulls_last=True), "name")
    return show(
        request,
        "home",
        "Home",
        runtime=runtime,
        access_on=access_is_on(),
        waiting=list(Approval.objects.waiting().select_related("repository")),
        approved_by_cli=list(approved_by_cli.select_related("repository")[:_ROWS]),
        sessions=_some(Session.objects.active().select_related("role")),
        workspaces=_some(Workspace.objects.live().select_related("session", "repository", "task", "grant")),
        repositories=_with_status(_some(repositories)),
        jobs=_some(Job.objects.active().select_related("workspace__repository")),
        health=health(runtime),
        refusals=AuditFilter(outcome=REFUSED).page(_ROWS).events,
        activity=_activity(),
    )


@action
def access(request: HttpRequest) -> str:
    on = given(request, "state") == "on"
    set_access(on=on, actor=ADMIN)
    return "Agent access is on." if on else "Agent access is off. Every agent is refused; nothing was revoked."


def _some(rows: Any) -> dict[str, Any]:
    total = rows.count()
    return {"rows": list(rows[:_ROWS]), "total": total, "more": max(total - _ROWS, 0)}


def _with_status(repositories: dict[str, Any]) -> dict[str, Any]:
    statuses = refresh_stale(repositories["rows"])
    return {**repositories, "with_status": [(each, statuses.get(each.path)) for each in repositories["rows"]]}


def _activity() -> dict[str, Any]:
    hours = rows_by_hour(_HOURS)
    peak = max(count for _, count in hours) or 1
    bars = [{"start": start, "count": count, "height": round(100 * count / peak)} for start, count in hours]
    return {"bars": bars, "total": sum(count for _, count in hours)}
