"""The jobs that `go` handed to other models."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from policies.base.text import one_line
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import show, site
from repomcp_site.admin.tags import linked, pill, when
from sessions.models import Run
from sessions.runs.prompts import prompt_of


@admin.register(Run, site=site)
class RunAdmin(ReadOnlyAdmin):
    route = "runs"
    hint = "A run appears when repomcp go hands a job to another model."
    list_display = ["name", "kind", "status", "result", "driver", "checkout", "started"]
    list_select_related = ["repository"]
    search_fields = ["request_id", "repository__name"]
    list_filter = ["kind", "phase"]

    def name(self, row: Run) -> str:
        return one_line(row.request_id, 60)

    def status(self, row: Run) -> str:
        return pill(row.phase)

    def result(self, row: Run) -> str:
        return pill(word) if (word := row.failure_code or row.verdict) else "-"

    def checkout(self, row: Run) -> str:
        return linked(row.repository)

    def started(self, row: Run) -> str:
        return when(row.created_at)

    def detail(self, request: HttpRequest, row: Run) -> HttpResponse:
        prompt = prompt_of(row) if row.sent_at else ""
        return show(request, "run", f"Run {one_line(row.request_id, 60)}", run=row, report=row.report, prompt=prompt)
