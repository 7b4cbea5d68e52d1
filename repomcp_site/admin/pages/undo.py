"""Undoing one change, or as much of a task as the owner ticks."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Refusal
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import NumberField, TextField
from repomcp_site.admin.identity import Shows, Unchecked
from repomcp_site.admin.pages.tasks import TaskForm
from repomcp_site.admin.site import page, render_page
from repomcp_site.admin.tags import admin_url, name_some
from sessions.changes import undo
from sessions.changes.undo_all import (
    Item,
    PageChoice,
    TaskChanges,
    UndoResult,
    list_changes,
    not_undoable_paths,
    undo_as_shown,
    undo_task,
)
from sessions.models import Change, JobTiming, Task

_POSITIONS = re.compile(r"([0-9]{1,9}(,[0-9]{1,9})*)?")
# The page's sections, by the timing of their items.
_SECTIONS = {
    "": ("Edits", "The model made these with its edit tools."),
    JobTiming.FOREGROUND.value: (
        "Changed while the model waited for a job",
        "The job probably made these. Untick any file that you saved yourself meanwhile.",
    ),
    JobTiming.BACKGROUND.value: (
        "Changed during a background or long-running job",
        "These start unticked, because nothing tells the job's files from those that you saved while it ran.",
    ),
}


@dataclass(frozen=True)
class Row:
    """One checkbox. `position` is its item's place in `TaskChanges.items`."""

    position: int
    path: str
    ticked: bool
    conflict: str


class UndoForm(TaskForm):
    """Names one change to undo. Without one, the task is undone except for what changed during background jobs."""

    change = TextField(required=False)

    def get_change(self) -> Change | None:
        change_id = self.cleaned_data["change"]
        return undo.find_change(self.get_task(), change_id) if change_id else None


class DismissForm(TaskForm):
    change = TextField()


class PositionsField(forms.Field):
    """Whole numbers, sent as one value each or joined by commas.

    The page's script joins them, because Django accepts only a thousand fields in a request.
    """

    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> set[int]:
        joined = ",".join(filter(None, value or ()))
        if not _POSITIONS.fullmatch(joined):
            raise forms.ValidationError("Give whole numbers, separated by commas.")
        return {int(number) for number in joined.split(",") if number}


class UndoTickedForm(TaskForm):
    last_sequence = NumberField()
    digest = TextField()
    ticked = PositionsField(required=False)

    def choice(self) -> PageChoice:
        values = self.cleaned_data
        return PageChoice(values["last_sequence"], values["digest"], values["ticked"])


@page("tasks/<int:task_id>/undo/", "undo_all")
@require_GET
def undo_all(request: HttpRequest, task_id: int) -> HttpResponse:
    task = get_object_or_404(Task.objects.select_related("repository__policy"), pk=task_id)
    return _render_list(request, task)


def _list_again(request: HttpRequest, form: UndoTickedForm, problem: str) -> HttpResponse:
    return _render_list(request, form.get_task(), problem, form.choice())


@action(
    UndoTickedForm, Unchecked("`undo_as_shown` compares the list under the lock."), atomic=False, editor=_list_again
)
def task_undo_ticked(request: HttpRequest, form: UndoTickedForm) -> Success:
    task = form.get_task()
    return _report(undo_as_shown(task=task, choice=form.choice(), actor=ADMIN), admin_url(task))


# A change's standing paths can only become fewer, so a race can't make this undo more than the page showed.
@action(UndoForm, Shows(UndoForm.get_change, lambda change: change and change.standing_paths), atomic=False)
def task_undo(request: HttpRequest, form: UndoForm) -> Success:
    if change_id := form.cleaned_data["change"]:
        paths = undo.undo_for_owner(task=form.get_task(), change_id=change_id, actor=ADMIN)
        return _report(UndoResult(paths, changes=1))
    return _report(undo_task(task=form.get_task(), actor=ADMIN))


@action(DismissForm, Unchecked("It hides one notice, and the task's page can still take that undo back."))
def undo_dismiss(request: HttpRequest, form: DismissForm) -> Success:
    change = Change.objects.get(task=form.get_task(), id=form.cleaned_data["change"])
    undo.dismiss_notice(change=change, actor=ADMIN)
    return Success("Dismissed. You can still take the undo back on the task's page.")


def _report(result: UndoResult, redirect_to: str = "") -> Success:
    if result.restored:
        message = f"Restored {counted(len(result.restored), 'file')}: {name_some(result.restored)}."
    elif result.changes:
        message = f"Undid {counted(result.changes, 'change')}. No file needed restoring."
    else:
        message = "Nothing was undone."
    if result.left:
        message += f" Left {counted(len(result.left), 'path')}: {name_some(result.left)}."
    if result.not_undoable:
        message += f" These changed during a job and can't be undone: {name_some(result.not_undoable)}."
    return Success(message, redirect_to, is_warning=not result.changes or bool(result.not_undoable))


def _render_list(request: HttpRequest, task: Task, problem: str = "", sent: PageChoice | None = None) -> HttpResponse:
    context: dict[str, Any] = {"task": task, "problem": problem}
    try:
        changes = list_changes(task)
        context["sections"] = _sections(changes, _ticked_items(changes, sent))
        context["changes"] = changes
        context["not_undoable"] = not_undoable_paths(task)
    except Refusal as refusal:
        context["problem"] = refusal.message
    return render_page(request, "undo_all", f"Undo the task {task.name}", **context)


def _ticked_items(changes: TaskChanges, sent: PageChoice | None) -> set[Item]:
    """Returns the default ticks, changed as the owner changed them on a page that was refused."""
    defaults = changes.default_items()
    if sent is None:
        return defaults
    earlier = [change for change in changes.changes if change.sequence <= sent.last_sequence]
    shown = TaskChanges(changes.task, earlier)
    if shown.digest != sent.digest:
        # The positions can no longer be matched to paths, and a default might tick what the owner had unticked.
        return set()
    items = shown.items
    ticked = {item for position, item in enumerate(items) if position in sent.ticked}
    return ticked | defaults.difference(items)


def _sections(changes: TaskChanges, ticked: Collection[Item]) -> list[dict[str, Any]]:
    items = changes.items
    conflicts = _conflicts(changes, ticked)
    sections = []
    for timing, (title, note) in _SECTIONS.items():
        rows = [
            Row(position, item.path, item in ticked, conflicts.get(item, ""))
            for position, item in enumerate(items)
            if item.timing == timing
        ]
        if rows:
            rows.sort(key=lambda row: not row.conflict)
            sections.append({"title": title, "note": note, "rows": rows})
    return sections


def _conflicts(changes: TaskChanges, ticked: Collection[Item]) -> dict[Item, str]:
    """Returns why items can't be undone: the ticked ones as things stand, and the others if all were ticked."""
    items = set(changes.items)
    as_ticked = _conflicts_by_path(changes, ticked)
    if_all_ticked = as_ticked if items == ticked else _conflicts_by_path(changes, items)
    return {item: (as_ticked if item in ticked else if_all_ticked).get(item.path, "") for item in items}


def _conflicts_by_path(changes: TaskChanges, chosen: Collection[Item]) -> dict[str, str]:
    return {conflict.path: conflict.problem for conflict in changes.plan(chosen).conflicts}
