"""Decides whether a job may start, and queues it exactly once."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from policies import audit
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from repos.sandbox.checks import Command
from repos.sandbox.choice import require_sandbox
from repos.system.task_queue import enqueue
from repos.system.wakeups import wake
from sessions.changes.changes import writable_task
from sessions.models import Grant, Job, Workspace
from sessions.workspaces.replay import Request
from sessions.workspaces.workspaces import require_still_open

MAX_BACKGROUND_JOBS = 4


def grant_of(workspace: Workspace, *, commands: bool = False) -> Grant:
    """The grant of a code workspace. With `commands`, it must allow those."""
    if workspace.grant is None or (commands and not workspace.grant.exec):
        problem = "grant does not allow commands" if workspace.grant else f"mode is {workspace.mode}"
        remedy = f"Ask the owner with workspace_open, mode code{' and exec true' * commands}."
        raise Refusal(Code.FORBIDDEN, f"This workspace's {problem}. {remedy}")
    return workspace.grant


def earlier_job(request: Request) -> Job | None:
    earlier = request.earlier_outcome()
    return find_job(request.workspace, earlier["job_id"]) if earlier else None


def submit(*, request: Request, commands: Sequence[Command], record: Callable[[], None], **fields: Any) -> Job:
    """`record` writes the audit row, in the same transaction: no row, no run."""
    workspace = request.workspace
    writable_task(workspace)
    if grant_of(workspace).sandbox:
        require_sandbox()
    with transaction.atomic():
        if earlier := earlier_job(request):
            return earlier
        require_still_open(workspace)
        _require_room(workspace, background=fields.get("background", False))
        job = Job.objects.create(workspace=workspace, commands=[asdict(each) for each in commands], **fields)
        request.remember({"job_id": job.pk})
        record()
        enqueue("run_job", job.pk)
    return job


def find_job(workspace: Workspace, job_id: str) -> Job:
    if (job := Job.objects.filter(workspace=workspace, pk=one_line(job_id)).first()) is None:
        raise Refusal(Code.NOT_FOUND, f"This workspace has no job {quoted(job_id)}. List its jobs with exec_poll.")
    return job


@transaction.atomic
def cancel(*, job: Job, actor: audit.Actor | None = None) -> None:
    """With an actor, it is the owner's doing and gets an audit row of its own."""
    if actor:
        audit.record(actor=actor, tool="job cancel", repository=job.workspace.repository.name, detail=job.pk)
    jobs = Job.objects.filter(pk=job.pk)
    jobs.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED, ended_at=timezone.now())
    jobs.active().update(cancel_requested=True)
    wake()


def _require_room(workspace: Workspace, *, background: bool) -> None:
    active = list(Job.objects.active().order_by().values_list("pk", "workspace_id", "background"))
    alike = [job_id for job_id, *kind in active if kind == [workspace.pk, background]]
    if len(alike) >= (MAX_BACKGROUND_JOBS if background else 1):
        kind = f"{MAX_BACKGROUND_JOBS} background jobs" if background else "a foreground job"
        remedy = "Wait with exec_poll or stop it with exec_cancel" + ", or set background" * (not background)
        raise Refusal(Code.BUSY, f"This workspace is running {kind} ({', '.join(alike)}). {remedy}.")
    if len(active) >= settings.MAX_JOBS:
        raise Refusal(Code.BUSY, f"The service is running {settings.MAX_JOBS} jobs. Try again shortly.")
