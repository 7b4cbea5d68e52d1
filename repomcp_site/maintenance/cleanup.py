"""Removes what is past its time. What a task that can still be undone needs is never removed."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.contrib.sessions.models import Session as BrowserSession
from django.utils import timezone

from policies import audit
from policies.audit.chain import trim_chain
from repos.edits.baseline import baselines_folder
from repos.edits.journal import journal_folder
from repos.index.reader import indexes_folder, store_of
from repos.models import Repository
from repos.sandbox.copies import remove_tree
from sessions.jobs.execution import scratch_folder
from sessions.jobs.logs import job_folder
from sessions.models import Change, Cursor, Job, Replay, Workspace
from sessions.oauth.registration import unused_clients

UNDO_KEPT_DAYS = 30
_DAY = timedelta(days=1)
_CLIENT_KEPT = timedelta(days=7)


def clean_up(actor: audit.Actor = audit.SYSTEM) -> dict[str, int]:
    """How many of each kind of thing were removed."""
    now = timezone.now()
    ended = Workspace.objects.exclude(pk__in=Workspace.objects.live())
    old_changes = Change.objects.filter(task__finished_at__lt=now - UNDO_KEPT_DAYS * _DAY)
    BrowserSession.objects.filter(expire_date__lt=now).delete()
    Replay.objects.filter(workspace__in=ended).delete()
    Cursor.objects.filter(workspace__in=ended).delete()
    in_use = {
        *Workspace.objects.live().values_list("pk", flat=True),
        *Job.objects.active().values_list("pk", flat=True),
    }
    _remove(_older(scratch_folder("").glob("*"), timedelta(hours=1)), but=in_use)
    _remove(_older(baselines_folder().glob("*"), _DAY), but=set())
    indexed = {store_of(each.location).folder.name for each in Repository.objects.all()}
    removed = {
        "job logs": _trim_job_logs(),
        "changes": old_changes.delete()[0],
        "journal files": _remove(_older(journal_folder().glob("*/*"), _DAY), but=_journalled()),
        "indexes": _remove(list(indexes_folder().glob("*")), but=indexed),
        "client registrations": unused_clients().filter(created__lt=now - _CLIENT_KEPT).delete()[0],
        "audit rows": trim_chain(before=now - days * _DAY, actor=actor)
        if (days := settings.AUDIT_RETENTION_DAYS)
        else 0,
    }
    if any(removed.values()) or actor != audit.SYSTEM:
        audit.record(actor=actor, tool="gc", detail=", ".join(f"{kind}: {count}" for kind, count in removed.items()))
    return removed


def _trim_job_logs() -> int:
    folders, kept, sizes = list(job_folder("").glob("*")), set(), Counter[int]()
    present = {folder.name for folder in folders}
    for job in Job.objects.select_related("workspace__repository__policy").defer("trial", "commands"):
        if job.pk in present:
            repository = job.workspace.repository
            limits = repository.policy.parsed.limits
            with suppress(FileNotFoundError):
                sizes[repository.pk] += sum(path.stat().st_size for path in job_folder(job.pk).iterdir())
            recent = timezone.now() - job.created_at < limits.job_log_retention_days * _DAY
            if job.is_active or (recent and sizes[repository.pk] <= limits.retained_output_bytes):
                kept.add(job.pk)
    return _remove(folders, but=kept)


def _journalled() -> set[str]:
    steps = (step for steps in Change.objects.values_list("steps", flat=True).iterator() for step in steps)
    return {step[side]["sha256"] for step in steps for side in ("before", "after") if step[side]}


def _older(paths: Iterable[Path], age: timedelta) -> Iterable[Path]:
    for path in paths:
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > age.total_seconds():
                yield path


def _remove(paths: Iterable[Path], *, but: set[str]) -> int:
    unwanted = [path for path in paths if path.name not in but]
    for path in unwanted:
        remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return len(unwanted)
