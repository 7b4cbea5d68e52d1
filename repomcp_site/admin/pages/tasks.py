"""A task's timeline, and the reports that models filed."""

from functools import partial
from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Code, Refusal
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.pages.approvals import ticked_powers
from repomcp_site.admin.pages.repositories import posted_repository
from repomcp_site.admin.site import action, given, given_number, show, site
from repomcp_site.admin.tags import address, linked, pill, when
from repos.checkout.document import Document
from repos.checkout.patches import Patch, compare
from repos.edits import journal
from sessions.changes import changes
from sessions.models import Change, Grant, Job, Report, Task
from sessions.workspaces import grants, tasks

_EVENTS_A_PAGE = 25
_FILES_A_CHANGE = 50
_LINES_A_FILE = 400


@admin.register(Task, site=site)
class TaskAdmin(ReadOnlyAdmin):
    route = "tasks"
    hint = "A task starts when you approve a model's first request to write, or from a repository's page."
    list_display = ["name", "checkout", "status", "branch", "started"]
    list_select_related = ["repository"]
    search_fields = ["name", "branch", "repository__name"]

    def checkout(self, row: Task) -> str:
        return linked(row.repository)

    def status(self, row: Task) -> str:
        return pill(row.state)

    def started(self, row: Task) -> str:
        return when(row.created_at)

    def detail(self, request: HttpRequest, row: Task) -> HttpResponse:
        try:
            branch_now = tasks.branch_of(row.location)
        except Refusal:
            branch_now = None
        events = Paginator(_timeline(row), _EVENTS_A_PAGE).get_page(given_number(request, "page", 1))
        context = {"branch_now": branch_now, "events": events, "undoable": changes.undoable(row).count()}
        return show(request, "task", f"Task {row.name}", task=row, **context)


@admin.register(Report, site=site)
class ReportAdmin(ReadOnlyAdmin):
    route = "reports"
    hint = "A model files a report when it finishes a review, a design or a piece of coding."
    list_display = ["opening", "verdict", "by", "checkout", "filed"]
    list_select_related = ["workspace__session", "workspace__repository"]
    search_fields = ["summary"]

    @admin.display(description="Report")
    def opening(self, row: Report) -> str:
        return row.summary.strip().partition("\n")[0].lstrip("# ")[:80] or "(empty)"

    def verdict(self, row: Report) -> str:
        return pill(row.outcome)

    def by(self, row: Report) -> str:
        return linked(row.workspace.session)

    def checkout(self, row: Report) -> str:
        return linked(row.workspace.repository)

    def filed(self, row: Report) -> str:
        return when(row.created_at)

    def detail(self, request: HttpRequest, row: Report) -> HttpResponse:
        return show(request, "report", f"Report on {row.workspace.repository.name}", report=row)


@action
def task_bind(request: HttpRequest) -> tuple[str, str]:
    task = tasks.bind_task(repository=posted_repository(request), name=given(request, "name"), actor=ADMIN)
    return f"Started the task {task.name}.", address(task)


@action
def task_phase(request: HttpRequest) -> str:
    if (phase := given(request, "phase")) not in Task.Phase.values:
        raise Refusal(Code.INVALID_ARGUMENT, "A phase is coding or review.")
    tasks.set_phase(task=_posted_task(request), phase=phase, actor=ADMIN)
    return f"The task is in {phase}. Its earlier workspaces and grants have ended."


@action
def task_rebind(request: HttpRequest) -> str:
    tasks.rebind_task(task=(task := _posted_task(request)), actor=ADMIN)
    return f"The task is bound to {tasks.describe_branch(task.branch)}."


@action
def task_finish(request: HttpRequest) -> str:
    tasks.finish_task(task=_posted_task(request), actor=ADMIN)
    return "The task is finished. Its changes can still be undone."


@action
def task_undo(request: HttpRequest) -> str:
    paths = changes.undo_for_owner(task=_posted_task(request), change_id=given(request, "change"), actor=ADMIN)
    return f"Restored {counted(len(paths), 'file')}."


@action
def grant_issue(request: HttpRequest) -> HttpResponse:
    grant, token = grants.issue_grant(task=_posted_task(request), powers=ticked_powers(request), actor=ADMIN)
    about = f"It opens one code workspace ({grant.powers}) within ten minutes, as the write_grant of workspace_open."
    return show(request, "shown_once", "New grant", secrets={"Grant": token}, about=about, subject=grant.task)


def _posted_task(request: HttpRequest) -> Task:
    return Task.objects.select_related("repository__policy").get(pk=given_number(request, "task"))


def _timeline(task: Task) -> list[dict[str, Any]]:
    masked = task.repository.policy.parsed.mask_secrets
    rows: list[Any] = [
        *Grant.objects.filter(task=task).select_related("task__repository", "session"),
        *Report.objects.filter(task=task).select_related("workspace__session"),
        *Job.objects.filter(workspace__task=task),
        *Change.objects.filter(task=task),
    ]
    rows.sort(key=lambda row: row.created_at, reverse=True)
    # A template calls `files` only for the changes on its page.
    return [{"kind": row._meta.model_name, "row": row, "files": partial(_files, row, masked)} for row in rows]


def _files(change: Change, masked: bool) -> list[dict[str, Any]]:
    files = []
    for step in change.steps[:_FILES_A_CHANGE]:
        try:
            sides = (step[side] and journal.load(step[side]["sha256"]).data for side in ("before", "after"))
            patch = compare(*(None if data is None else Document(step["path"], data, masked=masked) for data in sides))
        except Refusal:
            patch = Patch(note="its content has been cleaned out of the journal")
        kind = "changed" if step["before"] and step["after"] else "created" if step["after"] else "deleted"
        cut = max(len(patch.lines) - _LINES_A_FILE, 0)
        files.append(
            {"path": step["path"], "kind": kind, "patch": patch, "lines": patch.lines[:_LINES_A_FILE], "cut": cut}
        )
    return files
