"""Puts what a job did to the checkout into the journal, as a change that can be undone."""

import os
from typing import Any

from django.db import transaction

from policies.paths import parents
from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.edits import journal
from repos.edits.baseline import Baseline, load_baseline
from repos.edits.draft import read_content
from repos.edits.steps import Content, Step
from repos.fs.signature import UNSETTLED
from repos.listing import MAX_READ_BYTES
from sessions.models import Change, Job
from sessions.tasks import branch_of
from sessions.workspaces import checkout_of


def record_running_jobs(root: str) -> None:
    """Before another change, so that the journal keeps the order in which things happened to each file."""
    jobs = Job.objects.filter(workspace__root=root, state=Job.State.RUNNING).exclude(baseline="")
    for job in jobs.select_related("workspace__repository__policy", "workspace__task", "workspace__session"):
        record_effects(job)


def record_effects(job: Job, baseline: Baseline | None = None) -> None:
    """Call it under the edit lock. It records only what is new since it last ran."""
    task = job.workspace.task
    try:
        checkout, baseline = checkout_of(job.workspace), baseline or load_baseline(job.baseline)
        # After a switch of branch, the differences are the owner's.
        if task is None or checkout.tree.listing() is baseline.listing or branch_of(task.location) != task.branch:
            return
        steps, unkept, hidden = _compare(job, checkout, baseline)
    except (Refusal, FileNotFoundError):
        return
    for content in (side for step in steps for side in (step.before, step.after) if side):
        journal.keep(content, sync=len(steps) <= 100)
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
        effects = Job.objects.values_list("effects", flat=True).get(pk=job.pk)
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
    versions, entries = checkout.tree.listing().versions, baseline.entries
    later = Change.objects.filter(task__root=checkout.root, sequence__gt=job.after_change).order_by("sequence")
    recorded = {step["path"]: step["after"] for change in later for step in change.steps}
    moved = {
        path
        for path, version in versions.items()
        if path not in entries or not UNSETTLED != version == entries[path][0]
    }
    steps, unkept, hidden = [], [], []
    for path in sorted({*moved, *recorded, *(entries.keys() - versions.keys())}):
        settled = path not in entries or path not in versions or entries[path].signature != UNSETTLED
        if not checkout.admits(path):
            hidden += [path] if settled and path not in recorded else []
        elif path in versions or not os.path.lexists(f"{checkout.root}/{path}"):
            try:
                step = Step(path, _before(checkout, baseline, recorded, path), _now(checkout, path))
                steps += [step] if _differs(step) else []
            except (OSError, Refusal):
                unkept += [path] if settled else []
        elif not checkout.tree.is_ignored(path):
            unkept.append(path)
    return steps, unkept, hidden


def _before(checkout: Checkout, baseline: Baseline, recorded: dict[str, Any], path: str) -> Content | None:
    if path in recorded:
        return journal.recall(**recorded[path]) if recorded[path] else None
    return baseline.content(checkout, path) if path in baseline.entries else None


def _now(checkout: Checkout, path: str) -> Content | None:
    try:
        return read_content(checkout.root, path, MAX_READ_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _differs(step: Step) -> bool:
    # A file that a batch created has no recorded mode.
    if step.before and step.after and step.before.mode is None:
        return step.before.data != step.after.data
    return step.before != step.after
