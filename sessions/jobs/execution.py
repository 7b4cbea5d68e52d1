"""Runs a job in the worker. Claiming its row is what makes it run at most once."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import Max
from django.utils import timezone

from policies import audit
from policies.refusal import Refusal
from policies.rules.permissions import Permission
from repos.checkout import Checkout
from repos.edits import journal
from repos.edits.baseline import Baseline, take_baseline
from repos.sandbox.checks import Command
from repos.sandbox.choice import prepare_launch
from repos.sandbox.confinement import Confinement, Scratch, confine
from repos.sandbox.copies import make_copy, remove_tree
from repos.sandbox.process import CommandResult, StopRequest, run_to_end
from repos.system.locking import wait_for_lock
from repos.system.wakeups import wake
from sessions.access.switch import access_is_on
from sessions.authority.boundary import Boundary
from sessions.authority.row_cache import RowCache
from sessions.changes.changes import checkout_write_lock
from sessions.changes.job_effects import record_last_effects
from sessions.jobs.logs import LogWriter, job_folder
from sessions.models import Change, Job, Workspace
from sessions.workspaces.workspaces import checkout_of

WITH_AUTHORITY = ("workspace__repository__policy", "workspace__task", "workspace__grant", "workspace__session__role")
_LOOK_EVERY_S = 0.25
_CANCEL_GRACE_S = 3
# Short, because a job must be gone within 2 s of losing its authority.
_REVOCATION_GRACE_S = 0.5

service_stopping = threading.Event()
running_here: set[str] = set()


def run_job(job_id: str) -> None:
    with held(job_id) as ours:
        if ours and Job.objects.filter(pk=job_id, state=Job.State.QUEUED).update(state=Job.State.RUNNING):
            running_here.add(job_id)
            try:
                _Execution(Job.objects.select_related(*WITH_AUTHORITY).get(pk=job_id), service_stopping.is_set).run()
            finally:
                running_here.discard(job_id)


def run_here(*, commands: Sequence[Command], is_stopping: Callable[[], bool], **fields: Any) -> Job:
    """The owner's own job, in this process."""
    job = Job(commands=list(map(asdict, commands)), state=Job.State.RUNNING, background=True, **fields)
    with held(job.pk):
        job.save(force_insert=True)
        _Execution(job, is_stopping).run()
    return Job.objects.get(pk=job.pk)


@contextmanager
def held(job_id: str) -> Iterator[bool]:
    """Whether we got the job's lock. Its worker holds it from before the claim to after the end."""
    job_folder(job_id).mkdir(mode=0o700, parents=True, exist_ok=True)
    with (job_folder(job_id) / "lock").open("a") as lock:
        yield wait_for_lock(lock.fileno())


def scratch_folder(name: str) -> Path:
    return Path(settings.STATE_DIR) / "scratch" / name


@contextmanager
def fresh_scratch(name: str, home_of: str) -> Iterator[Scratch]:
    """A workspace keeps its home between jobs, for the caches in it."""
    own = scratch_folder(name)
    scratch = Scratch(scratch_folder(home_of) / "home", own / "tmp", own)
    try:
        for folder in (scratch.home, scratch.temporary):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield scratch
    finally:
        remove_tree(own)


@transaction.atomic
def conclude(job: Job, state: str, *, reason: str = "", **values: Any) -> None:
    if Job.objects.active().filter(pk=job.pk).update(state=state, reason=reason, ended_at=timezone.now(), **values):
        code = f" with {values['exit_code']}" if values.get("exit_code") is not None else ""
        workspace, detail = job.workspace, f"{job.pk} {state}{code}. {reason}".strip()
        audit.record(actor=workspace.session.actor, tool="job end", repository=workspace.repository.name, detail=detail)
        wake()


class _Execution:
    def __init__(self, job: Job, is_stopping: Callable[[], bool]) -> None:
        self._job, self._stopping, self._log = job, is_stopping, LogWriter(job_folder(job.pk))
        self._steps: list[dict[str, Any]] = []
        self._baseline: Baseline | None = None
        self._deadline = time.monotonic() + job.timeout_s
        self._stop: StopRequest | None = None
        self._next_look = 0.0

    def run(self) -> None:
        job = self._job
        try:
            with fresh_scratch(job.pk, job.workspace_id) as scratch:
                ending = self._run_commands(self._prepare(checkout_of(job.workspace), scratch))
        except (Refusal, OSError) as error:
            reason = error.message if isinstance(error, Refusal) else f"It could not run: {error.strerror}."
            ending = CommandResult(None, StopRequest(Job.State.FAILED, 0, reason))
        if self._baseline:
            record_last_effects(job, self._baseline)
        state, reason = (ending.stop.state, ending.stop.reason) if ending.stop else (Job.State.EXITED, "")
        conclude(job, state, reason=reason, exit_code=ending.exit_code, steps=self._steps)

    def _prepare(self, checkout: Checkout, scratch: Scratch) -> Confinement:
        job, copy = self._job, scratch.own / "copy"
        assert job.workspace.grant
        if job.in_copy:
            changed = {
                step["path"]: step["after"] and journal.load(**step["after"]) for step in job.trial.get("steps", ())
            }
            make_copy(checkout, copy, changed, lambda: self._should_stop() is None)
        else:
            with checkout_write_lock(checkout.root):
                self._baseline = take_baseline(checkout)
                job.after_change = Change.objects.aggregate(last=Max("sequence"))["last"] or 0
                Job.objects.filter(pk=job.pk).update(baseline=self._baseline.name, after_change=job.after_change)
        return confine(checkout, scratch, network=job.workspace.grant.network, copy=str(copy) if job.in_copy else "")

    def _run_commands(self, plan: Confinement) -> CommandResult:
        job, exit_code = self._job, 0
        assert job.workspace.grant
        for command in job.commands:
            if stop := self._should_stop():
                return CommandResult(None, stop)
            cwd = f"{plan.root}/{command['cwd']}".rstrip("/")
            launch = prepare_launch(plan, command["command"], cwd, sandboxed=job.workspace.grant.sandbox)
            if job.kind != Job.Kind.EXEC:
                self._log.write(f"$ {command['command']}\n".encode())
                self._log.flush()
            start, began = self._log.offset, time.monotonic()
            ending = run_to_end(launch, self._log.write, self._should_stop)
            self._log.flush()
            step = {"id": command["id"], "exit_code": ending.exit_code, "seconds": round(time.monotonic() - began, 2)}
            self._steps.append({**step, "log": [start, self._log.offset]})
            if ending.stop:
                return ending
            exit_code = exit_code or ending.exit_code or 0
        return CommandResult(exit_code, None)

    def _should_stop(self) -> StopRequest | None:
        now = time.monotonic()
        if self._stopping():
            return StopRequest(Job.State.CANCELLED, _REVOCATION_GRACE_S, "The service stopped.")
        if now >= self._next_look:
            self._next_look, self._stop = now + _LOOK_EVERY_S, _reason_to_stop(self._job) or self._stop
        if self._stop is None and now > self._deadline:
            self._stop = StopRequest(Job.State.TIMED_OUT, _CANCEL_GRACE_S, f"It ran for over {self._job.timeout_s} s.")
        return self._stop


def _reason_to_stop(job: Job) -> StopRequest | None:
    try:
        workspace = _workspaces(job.workspace_id)
        if workspace is None or not (job.kind == Job.Kind.AFTER_RUN or _may_run(workspace)):
            return StopRequest(
                Job.State.CANCELLED, _REVOCATION_GRACE_S, "Its workspace or session ended, or lost the right."
            )
        if Job.objects.filter(pk=job.pk, cancel_requested=True).exists():
            return StopRequest(Job.State.CANCELLED, _CANCEL_GRACE_S)
    except DatabaseError:
        connection.close()
        return StopRequest(Job.State.FAILED, _REVOCATION_GRACE_S, "Its authority could not be checked.")
    return None


def _may_run(workspace: Workspace) -> bool:
    session = workspace.session
    if workspace.state != "open" or session.state != "active" or session.role is None or not access_is_on():
        return False
    boundary = Boundary(session.role, only=session.only_repository_id)
    return Permission.EXEC_RUN in session.permissions and boundary.reaches(workspace.repository, workspace.root)


_workspaces = RowCache(
    lambda key: Workspace.objects.filter(pk=key).select_related("repository", "task", "session__role")
)
