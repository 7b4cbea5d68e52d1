"""Changes made under a task's authority: applying them once, recording them, and undoing them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from policies import audit
from policies.base.text import counted, one_line, quoted
from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.edits.apply import Intent, apply_steps, unsettled_roots
from repos.edits.ignore_guard import require_nothing_revealed
from repos.edits.planning import EditOperation, plan
from repos.edits.reversal import in_the_way, plan_reversal
from repos.edits.steps import Step
from repos.edits.summary import summarize
from repos.system.wakeups import wake
from sessions.changes.job_effects import record_running_jobs, settled_checkout
from sessions.models import Change, Task, Workspace
from sessions.models.ids import new_id
from sessions.workspaces.replay import Request
from sessions.workspaces.tasks import require_bound_branch
from sessions.workspaces.workspaces import require_still_open

# Writes the call's audit row, given the paths whose content is in the result.
Record = Callable[[Sequence[str]], None]

logger = logging.getLogger(__name__)


def apply_batch(
    *, request: Request, checkout: Checkout, batch: Sequence[EditOperation], record: Record
) -> dict[str, Any]:
    with checkout_write_lock(checkout.root):
        if earlier := request.earlier_outcome():
            return {**earlier, "already_applied": True}
        task = writable_task(request.workspace)
        return _apply_for_agent(request, checkout, task, plan(checkout, batch), (), record)


def preview_batch(*, workspace: Workspace, checkout: Checkout, batch: Sequence[EditOperation]) -> dict[str, Any]:
    writable_task(workspace)
    steps = plan(checkout, batch)
    return {"change_id": None, **summarize(checkout, steps), "already_applied": False, "dry_run": True}


def undo_for_agent(*, request: Request, checkout: Checkout, change_id: str | None, record: Record) -> dict[str, Any]:
    with checkout_write_lock(checkout.root):
        if earlier := request.earlier_outcome():
            return {**earlier, "already_applied": True}
        task = writable_task(request.workspace)
        change = find_change(task, change_id)
        if not all(checkout.visible_in_history(step["path"]) for step in change.steps):
            raise Refusal(
                Code.FORBIDDEN, "That change reaches beyond this workspace. The owner can undo it in the admin."
            )
        if change.kind == Change.Kind.EDIT and not all(checkout.rules.write(step["path"]) for step in change.steps):
            raise Refusal(
                Code.FORBIDDEN, "The policy no longer allows writing there. The owner can undo it in the admin."
            )
        steps = plan_reversal(checkout.root, change.steps)
        require_nothing_revealed(checkout, steps)
        return _apply_for_agent(request, checkout, task, steps, [change], record)


def undo_for_owner(*, task: Task, actor: audit.Actor, change_id: str | None = None) -> list[str]:
    """Undoes one change, or all of the task's, and returns the paths that were put back."""
    task.location.verify()
    with checkout_write_lock(task.root):
        changes = [find_change(task, change_id)] if change_id else list(undoable(task))
        steps = plan_reversal(task.root, (step for change in changes for step in change.steps))
        paths = [step.path for step in steps]

        def record() -> None:
            detail = f"{task.name}: {counted(len(changes), 'change')}, {counted(len(paths), 'file')}"
            audit.record(actor=actor, tool="task undo", repository=task.repository.name, detail=detail)

        if changes:
            _apply(Change(id=new_id(), task=task, author="owner"), steps, changes, record)
        return paths


def undoable(task: Task) -> QuerySet[Change]:
    return Change.objects.filter(task=task, undone=False).exclude(kind=Change.Kind.UNDO)


def find_change(task: Task, change_id: str | None) -> Change:
    """Named by its id, an undo can be undone too."""
    named = Change.objects.filter(task=task, undone=False, id=one_line(change_id or ""))
    change = (named if change_id else undoable(task)).first()
    if change is None:
        which = f"no change {quoted(change_id)}" if change_id else "nothing"
        raise Refusal(Code.NOT_FOUND, f"This task has {which} left to undo. The diff shows what stands.")
    return change


def writable_task(workspace: Workspace) -> Task:
    if workspace.mode != Workspace.Mode.CODE or workspace.task is None:
        problem = f"This workspace is in {workspace.mode} mode, and changes nothing."
        raise Refusal(Code.FORBIDDEN, f"{problem} Ask for write access with workspace_open, mode code.")
    require_bound_branch(workspace.task)
    return workspace.task


@contextmanager
def checkout_write_lock(root: str) -> Iterator[None]:
    """The checkout to ourselves, with nothing half done or unrecorded in it."""
    with settled_checkout(root):
        record_running_jobs(root)
        yield


def recover() -> None:
    """At start-up: takes back any batch that a killed process left half applied."""
    for root in unsettled_roots():
        try:
            with checkout_write_lock(root):
                logger.warning("Settled an interrupted change in %s.", one_line(root))
        except (OSError, Refusal) as error:
            logger.error("Can't settle an interrupted change in %s: %s", one_line(root), error)


def _apply_for_agent(
    request: Request, checkout: Checkout, task: Task, steps: list[Step], undone: Sequence[Change], record: Record
) -> dict[str, Any]:
    workspace = request.workspace
    change = Change(id=new_id(), task=task, workspace=workspace, author=workspace.session.name)
    outcome = {"change_id": change.id, **summarize(checkout, steps), "already_applied": False}
    if undone:
        outcome["undone"] = undone[0].id

    def commit() -> None:
        record([step.path for step in steps])
        require_still_open(workspace)
        request.remember(outcome)

    _apply(change, steps, undone, commit)
    return outcome


def _apply(change: Change, steps: list[Step], undone: Sequence[Change], also: Callable[[], None]) -> None:
    # Taking an undo back makes a change that stands, and can be undone in its turn.
    change.kind = Change.Kind.UNDO if undone and undone[0].kind != Change.Kind.UNDO else Change.Kind.EDIT
    first, folders = in_the_way(change.task.root, steps) if undone else ([], [])
    if first or folders:
        # Recorded on its own. If the rest then fails, the same undo takes up from here.
        clearing = Change(id=new_id(), task=change.task, author=change.author, kind=Change.Kind.UNDO)
        _write(clearing, first, folders, lambda: None)

    def mark_undone() -> None:
        also()
        Change.objects.filter(pk__in=[each.pk for each in undone]).update(undone=True)

    cleared, emptied = {step.path for step in first}, [folder for each in undone for folder in each.created_folders]
    _write(change, [step for step in steps if step.path not in cleared], emptied, mark_undone)


def _write(change: Change, steps: list[Step], emptied: list[str], also: Callable[[], None]) -> None:
    def commit(intent: Intent) -> None:
        change.steps, change.created_folders = intent.steps, intent.created_folders
        with durable_transaction():
            also()
            change.save()
            wake()

    root = change.task.root
    apply_steps(
        root=root,
        change_id=change.id,
        steps=steps,
        commit=commit,
        is_committed=Change.is_committed,
        emptied_folders=emptied,
    )


@contextmanager
def durable_transaction() -> Iterator[None]:
    """Files that are on the disk must not outlive, in a power cut, the row that lets them be undone."""
    connection = transaction.get_connection()
    relaxed = connection.vendor == "sqlite" and not connection.in_atomic_block
    if relaxed:
        connection.cursor().execute("PRAGMA synchronous = FULL")
    try:
        with transaction.atomic():
            yield
    finally:
        if relaxed:
            connection.cursor().execute("PRAGMA synchronous = NORMAL")
