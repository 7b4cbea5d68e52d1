"""Tasks: each task's timeline, and the actions that bind, move, finish and undo it."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Refusal
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import NumberField, PageNumberFilter, TextField
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.pages.approvals import PowersForm
from repomcp_site.admin.pages.repositories import RepositoryForm
from repomcp_site.admin.site import render_page, site
from repomcp_site.admin.tags import admin_link, admin_url, pill, timestamp
from repos.checkout.document import Document
from repos.checkout.patches import Patch, compare
from repos.edits import journal
from sessions.changes.undo import undo_for_owner, undoable
from sessions.changes.undo_all import undo_task
from sessions.models import Change, Grant, Job, Report, Task
from sessions.workspaces import grants, tasks

_EVENTS_PER_PAGE = 25
_MAX_FILES_PER_CHANGE = 50
_MAX_LINES_PER_FILE = 400


class TaskForm(forms.Form):
    """Names one task by its id."""

    task = NumberField()

    def get_task(self) -> Task:
        return Task.objects.select_related("repository__policy").get(pk=self.cleaned_data["task"])


class BindTaskForm(RepositoryForm):
    name = TextField()


class PhaseForm(TaskForm):
    phase = forms.ChoiceField(choices=Task.Phase.choices, error_messages={"invalid_choice": "Choose coding or review."})


class UndoForm(TaskForm):
    """Names one change to undo. Without one, all of the task's changes are undone."""

    change = TextField(required=False)


class IssueGrantForm(TaskForm, PowersForm):
    """Names a task, and what its new grant allows."""


@admin.register(Task, site=site)
class TaskAdmin(ReadOnlyAdmin):
    route = "tasks"
    empty_message = "A task starts when you approve a model's first request to write, or from a repository's page."
    list_display = ["name", "checkout", "status", "branch", "started"]
    list_select_related = ["repository"]
    search_fields = ["name", "branch", "repository__name"]

    def checkout(self, task: Task) -> str:
        return admin_link(task.repository)

    def status(self, task: Task) -> str:
        return pill(task.state)

    def started(self, task: Task) -> str:
        return timestamp(task.created_at)

    def detail(self, request: HttpRequest, task: Task) -> HttpResponse:
        page_number = PageNumberFilter.read(request)["page"]
        return render_page(
            request,
            "task",
            f"Task {task.name}",
            task=task,
            current_branch=_current_branch(task),
            events=Paginator(_timeline(task), _EVENTS_PER_PAGE).get_page(page_number),
            undoable_changes=undoable(task).count(),
            max_files=_MAX_FILES_PER_CHANGE,
        )


@action(BindTaskForm)
def task_bind(request: HttpRequest, form: BindTaskForm) -> Success:
    task = tasks.bind_task(repository=form.get_repository(), name=form.cleaned_data["name"], actor=ADMIN)
    return Success(f"Started the task {task.name}.", admin_url(task))


@action(PhaseForm)
def task_phase(request: HttpRequest, form: PhaseForm) -> Success:
    phase = form.cleaned_data["phase"]
    tasks.set_phase(task=form.get_task(), phase=phase, actor=ADMIN)
    return Success(f"The task is in {phase}. Its earlier workspaces and grants have ended.")


@action(TaskForm)
def task_rebind(request: HttpRequest, form: TaskForm) -> Success:
    task = form.get_task()
    tasks.rebind_task(task=task, actor=ADMIN)
    return Success(f"The task is bound to {tasks.describe_branch(task.branch)}.")


@action(TaskForm)
def task_finish(request: HttpRequest, form: TaskForm) -> Success:
    tasks.finish_task(task=form.get_task(), actor=ADMIN)
    return Success("The task is finished. Its changes can still be undone.")


@action(UndoForm)
def task_undo(request: HttpRequest, form: UndoForm) -> Success:
    if change_id := form.cleaned_data["change"]:
        paths = undo_for_owner(task=form.get_task(), change_id=change_id, actor=ADMIN)
    else:
        paths = undo_task(task=form.get_task(), actor=ADMIN).restored
    return Success(f"Restored {counted(len(paths), 'file')}.")


@action(IssueGrantForm)
def grant_issue(request: HttpRequest, form: IssueGrantForm) -> HttpResponse:
    """Issues a grant before any model asks, and renders its token this one time."""
    grant, token = grants.issue_grant(task=form.get_task(), powers=form.powers(), actor=ADMIN)
    explanation = (
        f"It opens one code workspace ({grant.powers}) within ten minutes, as the write_grant of workspace_open."
    )
    return render_page(
        request, "shown_once", "New grant", secrets={"Grant": token}, explanation=explanation, return_to=grant.task
    )


def _current_branch(task: Task) -> str | None:
    """Returns the branch that the task's checkout is on now, or None if the checkout is gone."""
    try:
        return tasks.branch_of(task.location)
    except Refusal:
        return None


def _timeline(task: Task) -> list[dict[str, Any]]:
    """Returns the task's grants, reports, jobs and changes, newest first."""
    masked = task.repository.policy.parsed.mask_secrets
    rows: list[Any] = [
        *Grant.objects.filter(task=task).select_related("task__repository", "session"),
        *Report.objects.filter(task=task).select_related("workspace__session"),
        *Job.objects.filter(workspace__task=task),
        *Change.objects.filter(task=task),
    ]
    rows.sort(key=lambda row: row.created_at, reverse=True)
    # `files` is a callable, so that diffs are computed only for the changes on the page being rendered.
    return [{"kind": row._meta.model_name, "row": row, "files": partial(_file_diffs, row, masked)} for row in rows]


def _file_diffs(change: Change, masked: bool) -> list[dict[str, Any]]:
    return [_file_diff(step, masked) for step in change.steps[:_MAX_FILES_PER_CHANGE]]


def _file_diff(step: dict[str, Any], masked: bool) -> dict[str, Any]:
    try:
        patch = compare(_load_version(step, "before", masked), _load_version(step, "after", masked))
    except Refusal:
        patch = Patch(note="its content is no longer in the undo journal")
    return {
        "path": step["path"],
        "kind": _kind_of_step(step),
        "patch": patch,
        "lines": patch.lines[:_MAX_LINES_PER_FILE],
        "omitted_lines": max(len(patch.lines) - _MAX_LINES_PER_FILE, 0),
    }


def _load_version(step: dict[str, Any], side: str, masked: bool) -> Document | None:
    """Returns the file as it was "before" or "after" the step, or None if it did not exist then."""
    if not step[side]:
        return None
    return Document(step["path"], journal.load(step[side]["sha256"]).data, masked=masked)


def _kind_of_step(step: dict[str, Any]) -> str:
    if not step["after"]:
        return "deleted"
    return "changed" if step["before"] else "created"
