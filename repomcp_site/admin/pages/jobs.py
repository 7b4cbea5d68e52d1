"""Jobs, with their live logs."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from policies.audit import ADMIN
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import action, given, show, site
from repomcp_site.admin.tags import act, job_state, linked, when
from sessions.jobs.logs import read_ending
from sessions.jobs.submission import cancel
from sessions.models import Job

_LOG_BYTES = 100_000


@admin.register(Job, site=site)
class JobAdmin(ReadOnlyAdmin):
    route = "jobs"
    hint = "A job appears when a model runs a command or the project's checks."
    list_display = ["command", "status", "by", "checkout", "started", "stop"]
    list_select_related = ["workspace__session", "workspace__repository"]
    search_fields = ["id", "commands", "workspace__repository__name"]
    list_filter = ["state"]

    def command(self, row: Job) -> str:
        return str(row)

    def status(self, row: Job) -> str:
        return job_state(row)

    def by(self, row: Job) -> str:
        return linked(row.workspace.session)

    def checkout(self, row: Job) -> str:
        return linked(row.workspace.repository)

    def started(self, row: Job) -> str:
        return when(row.created_at)

    @admin.display(description="")
    def stop(self, row: Job) -> str:
        return act("job-cancel", "Cancel", tone="danger", id=row.pk) if row.is_active else ""

    def detail(self, request: HttpRequest, row: Job) -> HttpResponse:
        return show(request, "job", f"Job {row.pk}", job=row, log=read_ending(row.pk, _LOG_BYTES))


@action
def job_cancel(request: HttpRequest) -> str:
    cancel(job=Job.objects.get(pk=given(request, "id")), actor=ADMIN)
    return "The job is being stopped."
