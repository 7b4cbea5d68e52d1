"""Runs a job. Only the worker that moves its row from queued to running does, so it runs at most once."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from policies import audit
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout import Checkout
from repos.drafts.installing import Installation
from repos.drafts.jobs import confine_draft, confine_draft_copy
from repos.drafts.own_dependencies import package_store
from repos.edits import journal
from repos.edits.baseline import Baseline
from repos.edits.steps import Content
from repos.sandbox.backend import prepare_launch
from repos.sandbox.checks import CheckScripts, Command
from repos.sandbox.confinement import Confinement, Scratch
from repos.sandbox.confining import confine
from repos.sandbox.copies import make_copy, remove_tree
from repos.sandbox.npm_settings import npm_variables
from repos.sandbox.package_caches import share_package_caches
from repos.sandbox.process import CommandResult, StopRequest
from repos.system.locking import wait_for_lock
from repos.system.wakeups import wake
from sessions.authority.check import REPOSITORY_REMOVED, current_denial
from sessions.changes.job_effects import record_ended_job, start_tracking
from sessions.changes.writing import checkout_write_lock
from sessions.jobs.logs import LogWriter, job_folder, read_ending
from sessions.jobs.network import JobNetwork, has_whole_network
from sessions.jobs.supervision import Supervisor
from sessions.models import Job
from sessions.workspaces.scratch_reviews import reviewed_draft
from sessions.workspaces.workspaces import checkout_of, draft_tree_of

JOB_RELATIONS = ("workspace__repository__policy", "workspace__task", "workspace__grant", "workspace__session__role")
_CHECK_INTERVAL_S = 0.25
_CANCEL_GRACE_S = 3
# How much of the end of a command's output is searched for a failed write to a dependency folder.
_FAILURE_BYTES = 64 * 1024
# Short, because a job must be gone within 2 s of losing its authority.
_REVOCATION_GRACE_S = 0.5

service_stopping = threading.Event()
# The ids of the jobs that this process is running.
running_here: set[str] = set()


def run_job(job_id: str) -> None:
    """Runs a queued job to its end, or does nothing if it is locked or no longer queued. This is the Celery task."""
    with job_lock(job_id) as is_locked:
        if is_locked and Job.objects.filter(pk=job_id, state=Job.State.QUEUED).update(state=Job.State.RUNNING):
            running_here.add(job_id)
            try:
                _Execution(Job.objects.select_related(*JOB_RELATIONS).get(pk=job_id), service_stopping.is_set).run()
            finally:
                running_here.discard(job_id)


def run_here(*, commands: Sequence[Command], is_stopping: Callable[[], bool], **fields: Any) -> Job:
    """Creates a job of these commands, runs it in this process without queuing, and returns it when it has ended."""
    job = Job(commands=list(map(asdict, commands)), state=Job.State.RUNNING, background=True, **fields)
    with job_lock(job.pk):
        job.save(force_insert=True)
        _Execution(job, is_stopping).run()
    return Job.objects.get(pk=job.pk)


@contextmanager
def job_lock(job_id: str) -> Iterator[bool]:
    """Tries to lock the job, and yields whether that worked.

    A worker holds the lock for as long as it has the job, so a running job that can be locked has lost its worker.
    """
    job_folder(job_id).mkdir(mode=0o700, parents=True, exist_ok=True)
    with (job_folder(job_id) / "lock").open("a") as lock:
        yield wait_for_lock(lock.fileno())


def scratch_folder(name: str) -> Path:
    return Path(settings.STATE_DIR) / "scratch" / name


@contextmanager
def fresh_scratch(job_id: str, workspace_id: str) -> Iterator[Scratch]:
    """Creates and yields a job's scratch folders, then removes all but the home folder, which its workspace keeps."""
    own = scratch_folder(job_id)
    scratch = Scratch(scratch_folder(workspace_id) / "home", own / "tmp", own)
    try:
        for folder in (scratch.home, scratch.temporary):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield scratch
    finally:
        remove_tree(own)


@transaction.atomic
def end_job(job: Job, state: str, *, reason: str = "", **values: Any) -> None:
    """Stores the job's final state and writes its audit row, unless it has already ended."""
    if not Job.objects.active().filter(pk=job.pk).update(state=state, reason=reason, ended_at=timezone.now(), **values):
        return
    code = f" with {values['exit_code']}" if values.get("exit_code") is not None else ""
    detail = f"{job.pk} {state}{code}. {reason}".strip()
    workspace = job.workspace
    changed = Job.objects.values_list("effects", flat=True).get(pk=job.pk).get("changed_files", ())
    audit.record(
        actor=workspace.session.actor,
        tool="job end",
        repository=workspace.repository.name,
        named_paths=changed,
        detail=detail,
    )
    wake()


class _Execution:
    """Runs one job's commands in order, then stores its file changes and its final state.

    It stops the commands if the job is cancelled, times out or loses its authority.
    """

    def __init__(self, job: Job, is_stopping: Callable[[], bool]) -> None:
        self._job = job
        self._is_stopping = is_stopping
        self._log = LogWriter(job_folder(job.pk))
        self._network = JobNetwork(job, scratch_folder(job.workspace_id))
        self._steps: list[dict[str, Any]] = []
        self._baseline: Baseline | None = None
        self._scripts: CheckScripts | None = None
        self._installation: Installation | None = None
        self._deadline = time.monotonic() + job.timeout_s
        self._stop: StopRequest | None = None
        self._next_check = 0.0

    def run(self) -> None:
        job = self._job
        try:
            with fresh_scratch(job.pk, job.workspace_id) as scratch, self._network:
                checkout = checkout_of(job.workspace)
                confinement = self._prepare(checkout, scratch)
                confinement.connect(self._network.access)
                confinement.variables |= npm_variables(checkout)
                share_package_caches(confinement, checkout)
                if job.kind != Job.Kind.EXEC:
                    self._scripts = CheckScripts(checkout, self._trial_files())
                result = self._run_commands(confinement)
        except Refusal as refusal:
            result = CommandResult(None, self._stop or StopRequest(Job.State.FAILED, 0, refusal.message))
        except OSError as error:
            result = CommandResult(None, StopRequest(Job.State.FAILED, 0, f"It could not run: {error.strerror}."))
        stop = result.stop or StopRequest(Job.State.EXITED, 0)
        if self._baseline:
            record_ended_job(job, stop.state, self._baseline)
        end_job(job, stop.state, reason=stop.reason, exit_code=result.exit_code, steps=self._steps)

    def _prepare(self, checkout: Checkout, scratch: Scratch) -> Confinement:
        job = self._job
        reviewed = reviewed_draft(job.workspace)
        if checkout.draft:
            commands = [Command(**command) for command in job.commands]
            installation = Installation(checkout, commands, self._raise_if_stopped)
            # A copy can take a while, so edits don't wait for it.
            if reviewed:
                installation.inherit_folders(reviewed)
            if not job.in_copy:
                installation.copy_folders()
                self._installation = installation
        prepare = self._prepare_copy if job.in_copy else self._prepare_in_place
        confinement = prepare(checkout, scratch, network=has_whole_network(job))
        if reviewed:
            confinement.read_only.append(str(package_store(reviewed.root)))
        return confinement

    def _prepare_in_place(self, checkout: Checkout, scratch: Scratch, *, network: bool) -> Confinement:
        job = self._job
        grant = job.workspace.grant
        assert grant
        with checkout_write_lock(checkout.root, self._raise_if_stopped):
            if self._installation:
                self._note_tree()
                tree = draft_tree_of(job.workspace)
                confinement = confine_draft(tree, checkout, scratch, network=network, history=grant.history)
                self._installation.equip(confinement)
            else:
                confinement = confine(checkout, scratch, network=network)
            self._baseline = start_tracking(job, checkout)
        return confinement

    def _prepare_copy(self, checkout: Checkout, scratch: Scratch, *, network: bool) -> Confinement:
        copy = scratch.own / "copy"
        changed = self._trial_files()
        if not checkout.draft:
            make_copy(checkout, copy, changed, lambda: self._should_stop() is None)
            return confine(checkout, scratch, network=network, copy=str(copy))
        with checkout_write_lock(checkout.root, self._raise_if_stopped):
            self._note_tree()
        make_copy(checkout, copy, changed, lambda: self._should_stop() is None)
        return confine_draft_copy(draft_tree_of(self._job.workspace), checkout, scratch, copy, network=network)

    def _trial_files(self) -> dict[str, Content | None]:
        """Returns the new content of each file that an isolated_change tries out."""
        return {step["path"]: journal.load_side(step["after"]) for step in self._job.trial.get("steps", ())}

    def _note_tree(self) -> None:
        """Stores the draft's current Git tree id on a job of checks, so the owner can be told when they are stale."""
        job = self._job
        if job.kind in (Job.Kind.VERIFY, Job.Kind.AFTER_RUN):
            Job.objects.filter(pk=job.pk).update(tree=draft_tree_of(job.workspace).content().tree)

    def _run_commands(self, confinement: Confinement) -> CommandResult:
        """Runs every command, even after one fails. The exit code is that of the first failure."""
        supervisor = Supervisor(self._job, confinement, self._log, self._should_stop)
        exit_code = 0
        for command in self._job.commands:
            if stop := self._should_stop():
                return CommandResult(None, stop)
            result = self._run_command(supervisor, confinement, Command(**command))
            if result.stop:
                return result
            exit_code = exit_code or result.exit_code or 0
        return CommandResult(exit_code, None)

    def _run_command(self, supervisor: Supervisor, confinement: Confinement, command: Command) -> CommandResult:
        grant = self._job.workspace.grant
        assert grant
        cwd = f"{confinement.root}/{command.cwd}".rstrip("/")
        script = self._scripts.script(command) if self._scripts else command.command
        if self._job.kind != Job.Kind.EXEC:
            self._log.write(f"{command.cwd}$ {command.command}\n".encode())
            self._log.flush()
        log_start = self._log.offset
        started = time.monotonic()
        prepare = partial(prepare_launch, shell_command=confinement.setup + script, cwd=cwd, sandboxed=grant.sandbox)
        result = supervisor.run(prepare, self._network.watch)
        self._log.flush()
        if self._installation and not result.stop:
            output = read_ending(self._job.pk, _FAILURE_BYTES, start=log_start)
            self._log.write(self._installation.copy_after_failed_write(output).encode())
            self._log.flush()
        step = {"id": command.id, "exit_code": result.exit_code, "seconds": round(time.monotonic() - started, 2)}
        self._steps.append({**step, "log": [log_start, self._log.offset]})
        return result

    def _raise_if_stopped(self) -> None:
        if stop := self._should_stop():
            raise Refusal(Code.CONFLICT, stop.reason)

    def _should_stop(self) -> StopRequest | None:
        self._network.tick()
        now = time.monotonic()
        if self._is_stopping():
            self._stop = StopRequest(Job.State.CANCELLED, _REVOCATION_GRACE_S, "The service stopped.")
        elif now >= self._next_check:
            self._next_check = now + _CHECK_INTERVAL_S
            self._stop = _reason_to_stop(self._job) or self._stop
        if self._stop is None and now > self._deadline:
            self._stop = StopRequest(Job.State.TIMED_OUT, _CANCEL_GRACE_S, f"It ran for over {self._job.timeout_s} s.")
        return self._stop


def _reason_to_stop(job: Job) -> StopRequest | None:
    try:
        denial = current_denial(job.workspace_id, Permission.EXEC_RUN)
        # The checks after a run are the owner's own, and start once the model's access has ended.
        if denial and (job.kind != Job.Kind.AFTER_RUN or denial is REPOSITORY_REMOVED):
            return StopRequest(Job.State.CANCELLED, _REVOCATION_GRACE_S, denial.reason)
        if Job.objects.filter(pk=job.pk, cancel_requested=True).exists():
            return StopRequest(Job.State.CANCELLED, _CANCEL_GRACE_S)
    except DatabaseError:
        connection.close()
        return StopRequest(Job.State.FAILED, _REVOCATION_GRACE_S, "Its authority could not be checked.")
    return None
