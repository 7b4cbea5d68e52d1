"""Takes a run through its phases. Each is saved before its work begins, so another process can take over."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from django.db import transaction
from django.utils import timezone

from policies import audit
from policies.refusal import Code, Refusal
from repomcp_site.go.chatgpt.driver import ChatGPT
from repomcp_site.go.driver import Driver, Failure, Manual, Say
from repomcp_site.go.programs import Claude, Codex
from repomcp_site.install.runtime import command_name, running_server
from repos.system.locking import wait_for_lock
from sessions.models import Run, Workspace
from sessions.runs import access, outcomes, planning
from sessions.runs.prompts import prompt_of
from sessions.workspaces import tasks

DRIVERS: dict[str, type[Driver]] = {"manual": Manual, "codex": Codex, "claude": Claude, "chatgpt": ChatGPT}

Phase = Run.Phase
_CANCELLED = "CANCELLED"
_LOOK_EVERY_S = 0.2


@contextmanager
def sole_conductor(run: Run) -> Iterator[None]:
    run.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (run.folder / "lock").open("a") as lock:
        if not wait_for_lock(lock.fileno(), 0.5):
            raise Refusal(Code.BUSY, "Another go is at this run. Wait for it, or stop it first.")
        run.refresh_from_db()
        yield


class Conductor:
    """Use it under `sole_conductor`. A Failure that it raises leaves the run to be resumed."""

    def __init__(self, run: Run, say: Say, timeout_s: float = 0) -> None:
        self.interrupted = threading.Event()
        self._run, self._say, self._timeout_s = run, say, timeout_s
        self._taken_over = run.sent_at is not None
        self._driver = DRIVERS[run.driver](run, say)

    def run_call(self, *, resuming: bool) -> None:
        run = self._run
        if run.sent_at is None and run.failure_code != _CANCELLED:
            run.update(phase=Phase.PREPARING, failure_code="", failure="")
        elif not (resuming or run.is_over):
            raise Failure("RESUME_REQUIRED", "The prompt may have been sent. Repeat the command with --resume.")
        self._go_on()

    def cancel(self) -> None:
        run = self._run
        if run.phase in (Phase.SENDING, Phase.WAITING):
            outcomes.collect_report(run)
        unchecked = run.arguments["check"] and run.phase in (Phase.REVOKING, Phase.CHECKING)
        if run.sent_at is None or unchecked or not (run.is_over or run.verdict):
            self._fail(_CANCELLED, "The owner cancelled it.")
        try:
            self._go_on()
        except Failure as failure:
            self._say(f"{failure.message} That is left to you.")
            self._end()

    def _go_on(self) -> None:
        steps: dict[str, Callable[[], None]] = {
            Phase.PREPARING: self._prepare_and_send,
            Phase.SENDING: self._wait,
            Phase.WAITING: self._wait,
            Phase.REVOKING: self._revoke,
            Phase.CHECKING: self._check,
            Phase.CLOSING: self._close,
        }
        while not self._run.is_over:
            steps[self._run.phase]()

    def _prepare_and_send(self) -> None:
        try:
            prompt = self._prepare()
        except (Refusal, Failure) as refused:
            self._fail(refused.code, refused.message)
            return
        with transaction.atomic():
            self._run.update(phase=Phase.SENDING, sent_at=timezone.now())
            self._record("go send", f"{self._run.kind}, by {self._run.driver}")
        try:
            self._driver.send(prompt)
        except (Refusal, Failure) as refused:
            self._stop_waiting(Failure(refused.code, refused.message))
        else:
            self._run.update(phase=Phase.WAITING)

    def _prepare(self) -> str:
        # An earlier attempt may have been killed part of the way.
        access.withdraw_access(self._run)
        self._driver.close()
        _require_server()
        planning.plan(self._run)
        self._driver.prepare(prompt := prompt_of(self._run), self._timeout_s)
        access.hold_access(self._run, self._timeout_s)
        self._require_uninterrupted()
        return prompt

    def _wait(self) -> None:
        try:
            if not outcomes.collect_report(self._run):
                self._await_report()
        except (Refusal, Failure) as refused:
            self._stop_waiting(Failure(refused.code, refused.message))

    def _await_report(self) -> None:
        run, deadline = self._run, time.monotonic() + self._timeout_s
        self._driver.require_working()
        if self._taken_over:
            access.hold_access(run, self._timeout_s)
        self._say(f"Waiting up to {self._timeout_s:g} s for the model's report. The admin has the prompt, under Runs.")
        opened = set[str]()
        while not outcomes.collect_report(run):
            self._require_uninterrupted()
            self._driver.require_working()
            if run.kind == Run.Kind.CODE and not access.can_still_write(run):
                raise Failure("ACCESS_ENDED", "The grant has expired, or its workspace was closed without a report.")
            if time.monotonic() > deadline:
                raise Failure("TIMEOUT", f"No report came within {self._timeout_s:g} s.")
            for workspace in Workspace.objects.filter(request_hash=run.request_hash).exclude(pk__in=opened):
                opened.add(workspace.pk)
                counts = outcomes.own_workspaces(run).filter(pk=workspace.pk).exists()
                how = "the workspace" if counts else "a workspace with other arguments, whose report will not count"
                self._say(f"{workspace.session.name} opened {how}.")
            self.interrupted.wait(_LOOK_EVERY_S)

    def _stop_waiting(self, failure: Failure) -> None:
        access.withdraw_access(self._run, keep_reading=True)
        # It may have come in the last moment.
        if outcomes.collect_report(self._run):
            return
        if self._driver.outlasts_go:
            raise Failure(failure.code, f"{failure.message} Go on with --resume, or end it with go cancel.")
        self._fail(failure.code, failure.message)

    def _revoke(self) -> None:
        access.withdraw_access(self._run)
        self._run.update(phase=Phase.CHECKING)

    def _check(self) -> None:
        run = self._run
        if run.arguments["check"] and not run.failure_code:
            self._say("The model's access has ended. Running the checks.")
            try:
                outcomes.run_checks(run, self.interrupted.is_set)
            except Refusal as refusal:
                run.update(failure_code=refusal.code, failure=f"The checks could not run. {refusal.message}")
            self._require_uninterrupted("Run the checks again with --resume.")
        run.update(phase=Phase.CLOSING)

    def _close(self) -> None:
        try:
            self._driver.close()
        except Failure as failure:
            if self._run.sent_at:
                raise Failure(failure.code, f"{failure.message} Try again with --resume, or use go cancel.") from None
        self._end()

    @transaction.atomic
    def _end(self) -> None:
        run = self._run
        if run.task and run.task.name == planning.own_task_name(run):
            with suppress(Refusal):
                tasks.finish_task(task=run.task, actor=audit.CLI)
        run.update(phase=Phase.FAILED if run.failure_code else Phase.DONE)
        self._record("go end", run.verdict or "no report", run.failure_code or audit.OK)

    def _fail(self, code: str, message: str) -> None:
        self._run.update(phase=Phase.REVOKING, failure_code=code, failure=message)

    def _require_uninterrupted(self, remedy: str = "") -> None:
        if self.interrupted.is_set():
            raise Failure("INTERRUPTED", f"go was interrupted. {remedy}".strip())

    def _record(self, action: str, detail: str, outcome: str = audit.OK) -> None:
        name, detail = self._run.repository.name if self._run.repository else "", f"{self._run.request_id}: {detail}"
        audit.record(actor=audit.CLI, tool=action, repository=name, detail=detail, outcome=outcome)


def _require_server() -> None:
    if running_server() is None:
        raise Refusal(Code.UNAVAILABLE, f"The server is not running. Start it with: {command_name()} up")
