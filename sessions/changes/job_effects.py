"""Puts what a job did to the checkout into the journal, as a change that can be undone."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from policies.base.paths import parents
from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.edits import journal
from repos.edits.apply import recover_batch
from repos.edits.baseline import Baseline, load_baseline, unserved
from repos.edits.planning import read_content
from repos.edits.steps import Content, Step
from repos.system.creation_time import creation_time
from repos.system.edit_lock import edit_lock
from repos.system.handles import NotAPlainFile
from repos.system.listing import MAX_READ_BYTES
from repos.system.signature import TOO_RECENT
from sessions.models import Change, Job
from sessions.workspaces.tasks import branch_of
from sessions.workspaces.workspaces import checkout_of

_UNRECORDED = "Its changes could not all be recorded, so undo may miss them. Look at git_status."
_BRANCH_SWITCHED = "The branch was switched while it ran, so its changes are not all listed, and undo may miss them."


def record_running_jobs(root: str, *, foreground_only: bool = False) -> None:
    """Before another change, so that the journal keeps the order in which things happened to each file.

    Nothing says which of several jobs wrote a file. The foreground one is the likeliest, and then the newest.
    """
    jobs = Job.objects.filter(workspace__root=root, state=Job.State.RUNNING).exclude(baseline="")
    jobs = jobs.select_related("workspace__repository__policy", "workspace__task", "workspace__session")
    for job in jobs.order_by("background", "-created_at"):
        if not (foreground_only and job.background):
            record_effects(job)


def record_last_effects(job: Job, baseline: Baseline | None = None) -> None:
    """As a job ends. Its exit code must survive whatever goes wrong here."""
    try:
        with settled_checkout(job.workspace.root):
            if job.background:
                record_running_jobs(job.workspace.root, foreground_only=True)
            record_effects(job, baseline)
    except (Refusal, OSError):
        _warn(job, _UNRECORDED)


@contextmanager
def settled_checkout(root: str) -> Iterator[None]:
    """The edit lock, with any batch that a killed process left half applied taken back."""
    with edit_lock(root):
        recover_batch(root, Change.is_committed)
        yield


def _warn(job: Job, warning: str) -> None:
    Job.objects.filter(pk=job.pk).update(effects={**_effects_of(job), "warning": warning})


def record_effects(job: Job, baseline: Baseline | None = None) -> None:
    """Call it under the edit lock. It records only what is new since it last ran."""
    task = job.workspace.task
    try:
        checkout, baseline = checkout_of(job.workspace), baseline or load_baseline(job.baseline)
        if task is None or checkout.tree.listing() is baseline.listing:
            return
        if branch_of(task.location) != task.branch:
            # The differences are mostly the owner's now.
            _warn(job, _BRANCH_SWITCHED)
            return
        steps, unkept, hidden = _compare(job, checkout, baseline)
    except (Refusal, FileNotFoundError):
        _warn(job, _UNRECORDED)
        return
    for content in (side for step in steps for side in (step.before, step.after) if side):
        journal.store(content, sync=len(steps) <= 100)
    paths = [step.path for step in steps]
    outside = [
        step.path for step in steps if not (checkout.rules.write if step.before else checkout.rules.create)(step.path)
    ]
    outside += [path for path in unkept if not checkout.rules.write(path)]
    found = {
        "changed_files": [*paths, *unkept],
        "outside_write_policy": outside,
        "not_undoable": unkept,
        "hidden": hidden,
    }
    with transaction.atomic():
        effects = _effects_of(job)
        effects |= {name: sorted({*effects.get(name, ()), *new}) for name, new in found.items()}
        if steps:
            known = {folder for path in baseline.entries for folder in parents(path)}
            effects["change_id"] = Change.objects.create(
                task=task,
                workspace=job.workspace,
                kind=Change.Kind.JOB,
                author=job.workspace.session.name,
                steps=[step.as_record() for step in steps],
                created_folders=sorted({folder for path in paths for folder in parents(path)} - known),
            ).id
        Job.objects.filter(pk=job.pk).update(effects=effects)


def _compare(job: Job, checkout: Checkout, baseline: Baseline) -> tuple[list[Step], list[str], list[str]]:
    """The steps; the readable paths whose content is not kept; and the paths that the model can't read."""
    listing, entries = checkout.tree.listing(), baseline.entries
    versions = {**listing.versions, **(others := unserved(listing))}
    later = Change.objects.filter(task__root=checkout.root, sequence__gt=job.after_change).order_by("sequence")
    recorded = {step["path"]: step["after"] for change in later for step in change.steps}
    moved = {
        path
        for path, version in versions.items()
        if path not in entries or not TOO_RECENT != version == entries[path][0]
    }
    kept = {entry.sha256 for entry in entries.values()}
    steps, unkept, hidden = [], [], []
    for path in sorted({*moved, *recorded, *(entries.keys() - versions.keys())}):
        settled = path not in entries or path not in versions or entries[path].signature != TOO_RECENT
        if not checkout.policy_allows(path.removesuffix("/.git")):
            hidden += [path] if settled and path not in recorded else []
        elif path.endswith("/.git") or (path in others and path not in entries and not recorded.get(path)):
            unkept.append(path)
        elif path in versions or not _is_ignored_now(checkout, path):
            try:
                step = Step(path, _before(checkout, baseline, recorded, path), _now(checkout, path))
                if path not in entries and path not in recorded and _was_hidden(job, checkout, step, kept):
                    unkept.append(path)
                elif _differs(step):
                    steps.append(step)
            except (OSError, Refusal):
                unkept += [path] if settled else []
    return steps, unkept, hidden


def _effects_of(job: Job) -> dict[str, Any]:
    effects: dict[str, Any] = Job.objects.values_list("effects", flat=True).get(pk=job.pk)
    return effects


def _is_ignored_now(checkout: Checkout, path: str) -> bool:
    return os.path.lexists(f"{checkout.root}/{path}") and checkout.tree.is_ignored(path)


def _was_hidden(job: Job, checkout: Checkout, step: Step, kept: set[str]) -> bool:
    """A file that the job only moved or brought into view is the owner's, and undo must not delete it."""
    is_only_copy = step.after is not None and step.after.sha256 not in kept
    path = f"{checkout.root}/{step.path}"
    # Between the sandbox's mounts a move is a copy, which keeps only the time of the last write.
    return is_only_copy and min(creation_time(path), os.lstat(path).st_mtime) < job.created_at.timestamp()


def _before(checkout: Checkout, baseline: Baseline, recorded: dict[str, Any], path: str) -> Content | None:
    if path in recorded:
        return journal.load(**recorded[path]) if recorded[path] else None
    return baseline.content(checkout, path) if path in baseline.entries else None


def _now(checkout: Checkout, path: str) -> Content | None:
    try:
        return read_content(checkout.root, path, MAX_READ_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except NotAPlainFile as found:
        # A file that gained a second name is still there.
        if stat.S_ISREG(found.mode):
            raise
        return None


def _differs(step: Step) -> bool:
    # A file that a batch created has no recorded mode.
    if step.before and step.after and step.before.mode is None:
        return step.before.data != step.after.data
    return step.before != step.after
