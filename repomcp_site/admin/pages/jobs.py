"""The list of jobs, and each job's page with its log."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from policies.audit import ADMIN
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import IdForm
from repomcp_site.admin.identity import REVOKES
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import render_page, site
from repomcp_site.admin.tags import action_button, admin_link, job_pill, timestamp
from sessions.jobs.logs import read_ending
from sessions.jobs.submission import cancel
from sessions.models import Job

_LOG_TAIL_BYTES = 100_000


@admin.register(Job, site=site)
class JobAdmin(ReadOnlyAdmin):
    route = "jobs"
    empty_message = "A job appears when a model runs a command or the project's checks."
    list_display = ["command", "status", "by", "checkout", "started", "stop"]
    list_select_related = ["workspace__session", "workspace__repository"]
    search_fields = ["id", "commands", "workspace__repository__name"]
    list_filter = ["state"]

    def command(self, job: Job) -> str:
        return str(job)

    def status(self, job: Job) -> str:
        return job_pill(job)

    def by(self, job: Job) -> str:
        return admin_link(job.workspace.session)

    def checkout(self, job: Job) -> str:
        return admin_link(job.workspace.repository)

    def started(self, job: Job) -> str:
        return timestamp(job.created_at)

    @admin.display(description="")
    def stop(self, job: Job) -> str:
        return action_button("job-cancel", "Cancel", style="danger", id=job.pk) if job.is_active else ""

    def detail(self, request: HttpRequest, job: Job) -> HttpResponse:
        log = read_ending(job.pk, _LOG_TAIL_BYTES)
        return render_page(request, "job", f"Job {job.pk}", job=job, log=log)


@action(IdForm, REVOKES)
def job_cancel(request: HttpRequest, form: IdForm) -> Success:
    job = Job.objects.get(pk=form.cleaned_data["id"])
    cancel(job=job, actor=ADMIN)
    return Success("The job is being stopped.")
