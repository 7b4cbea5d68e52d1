"""Undoes a whole task for the owner, who chooses what happens to the files that changed during jobs."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from policies import audit
from policies.base.signing import sign
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.edits.reversal import UndoConflict
from sessions.changes.undo import apply_for_owner, require_undoable_checkout, undoable
from sessions.changes.undo_plan import UndoPlan, plan_undo
from sessions.changes.writing import checkout_write_lock
from sessions.models import Change, Job, JobTiming, Task

_CONFLICTS_NAMED = 10


class Item(NamedTuple):
    """A path that the task changed. `timing` is a JobTiming, or "" for an edit. One path can be several items."""

    timing: str
    path: str


@dataclass(frozen=True)
class TaskChanges:
    """The standing changes of a task, newest first, as a page shows them."""

    task: Task
    changes: list[Change]

    @property
    def items(self) -> list[Item]:
        return sorted({item for change in self.changes for item in _items_of(change)})

    @property
    def last_sequence(self) -> int:
        return self.changes[0].sequence if self.changes else 0

    @property
    def digest(self) -> str:
        """Changes whenever the list of things to undo does."""
        return sign("undo all", self.task.pk, [(change.id, change.standing_paths) for change in self.changes])[:32]

    def default_items(self, *, include_background: bool = False) -> set[Item]:
        return {item for item in self.items if include_background or item.timing != JobTiming.BACKGROUND}

    def plan(self, chosen: Collection[Item]) -> UndoPlan:
        selection = {}
        for change in self.changes:
            paths = [item.path for item in _items_of(change) if item in chosen]
            # A change with no paths is an edit that left its file as it was.
            if paths or not change.paths:
                selection[change] = paths
        return plan_undo(self.task, selection, whole_task=True)


@dataclass(frozen=True)
class PageChoice:
    """What the owner ticked on the page: positions in `TaskChanges.items`, with the identity of that list."""

    last_sequence: int
    digest: str
    ticked: Collection[int]


@dataclass(frozen=True)
class UndoResult:
    restored: list[str]
    # How many changes were undone, whole or in part.
    changes: int
    # Paths whose changes still stand.
    left: list[str] = field(default_factory=list)
    # Paths that changed during a job, and that no undo can restore.
    not_undoable: list[str] = field(default_factory=list)


class UndoBlocked(Refusal):
    """Some files can't be restored, so none was."""

    def __init__(self, conflicts: list[UndoConflict]) -> None:
        first = conflicts[0]
        others = ", ".join(quoted(conflict.path) for conflict in conflicts[1:_CONFLICTS_NAMED])
        if len(conflicts) > _CONFLICTS_NAMED:
            others += f" and {len(conflicts) - _CONFLICTS_NAMED:,} more"
        super().__init__(first.code, f"{first.message} Also in conflict: {others}." if others else first.message)


def list_changes(task: Task) -> TaskChanges:
    """Returns what undoing the task would cover, including what running jobs have changed so far."""
    require_undoable_checkout(task)
    with checkout_write_lock(task.root):
        return TaskChanges(task, list(undoable(task)))


def not_undoable_paths(task: Task) -> list[str]:
    """Returns the paths that changed during the task's jobs and are in no change, such as links."""
    all_effects = Job.objects.filter(workspace__task=task).values_list("effects", flat=True)
    return sorted({path for effects in all_effects for path in effects.get("not_undoable", ())})


def undo_task(
    *, task: Task, actor: audit.Actor, include_background: bool = False, leave: Collection[str] = ()
) -> UndoResult:
    """Undoes the task, except for the paths in `leave` and, by default, what changed during background jobs."""
    require_undoable_checkout(task)
    with checkout_write_lock(task.root):
        changes = TaskChanges(task, list(undoable(task)))
        if unknown := set(leave).difference(item.path for item in changes.items):
            problem = f"This task has no change to {quoted(min(unknown))}, so nothing was undone."
            raise Refusal(Code.NOT_FOUND, f"{problem} Give the path from the checkout's root.")
        chosen = changes.default_items(include_background=include_background)
        return _undo(changes, {item for item in chosen if item.path not in leave}, actor)


def undo_as_shown(*, task: Task, choice: PageChoice, actor: audit.Actor) -> UndoResult:
    """Undoes what the owner ticked. Refuses if the task has changed since the page was shown.

    A background job may keep changing files. What it changed after the page was shown is left, and named.
    """
    require_undoable_checkout(task)
    with checkout_write_lock(task.root):
        standing = list(undoable(task))
        shown = TaskChanges(task, [change for change in standing if change.sequence <= choice.last_sequence])
        newer = TaskChanges(task, [change for change in standing if change.sequence > choice.last_sequence])
        if shown.digest != choice.digest or newer.default_items():
            problem = "The task has changed since this page was shown, so nothing was undone."
            raise Refusal(Code.CONFLICT, f"{problem} Check the list again.")
        ticked = set(choice.ticked)
        return _undo(shown, {item for position, item in enumerate(shown.items) if position in ticked}, actor)


def _undo(changes: TaskChanges, chosen: set[Item], actor: audit.Actor) -> UndoResult:
    plan = changes.plan(chosen)
    if plan.conflicts:
        raise UndoBlocked(plan.conflicts)
    if plan.selection:
        apply_for_owner(plan, actor)
    left = {path for change in undoable(changes.task) for path in change.standing_paths}
    return UndoResult(plan.batch.paths, len(plan.selection), sorted(left), not_undoable_paths(changes.task))


def _items_of(change: Change) -> list[Item]:
    return [Item(change.job_paths.get(path, ""), path) for path in change.standing_paths]
