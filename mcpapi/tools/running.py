"""The tools that run commands and checks."""

import secrets
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from mcpapi.calls.arguments import ExplainedRequestId, InWorkspace, Name, Path, RequestId
from mcpapi.calls.call import Call, Result, Wait, as_json
from mcpapi.calls.job_text import job_as_text
from mcpapi.tool import Effect, tool
from mcpapi.tools.editing import Batch, edit_operations, request_of
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.edits.summary import summarize
from repos.sandbox.checks import Command
from sessions.changes.stale import plan_for
from sessions.jobs.checks import choose_checks, describe_no_checks
from sessions.jobs.interaction import Typed, has_new_answer, note_read, terminal_note, type_into
from sessions.jobs.results import describe_job, parse_cursor, store_trial
from sessions.jobs.submission import cancel, earlier_job, find_job, grant_of, submit
from sessions.models import Job
from sessions.workspaces.replay import IdempotentRequest

_WAIT_S = 10
_CHECKS_WAIT_S = 40
_CHECKS_TIMEOUT_S = 1800
_CANCEL_WAIT_S = 6
# A program may wait for input without a prompt.
_TERMINAL_WAIT_S = 5
_MAX_INPUT_CHARS = 100_000

Seconds = Annotated[float, Field(ge=0, le=45)]


class GivesOutput(InWorkspace):
    """The base of the arguments of tools that answer with a job's output."""

    as_text: bool = False


class Exec(GivesOutput):
    cmd: str = Field(min_length=1, max_length=30_000)
    request_id: ExplainedRequestId
    cwd: Path | None = None
    wait_s: Seconds | None = Field(None, description="10 by default.")
    timeout_s: int = Field(600, ge=1, le=1800)
    background: bool = Field(False, description="Run beside other jobs, and return at once.")
    interactive: bool = Field(False, description="Give it a terminal, for exec_input.")


@tool("Run a command", Permission.EXEC_RUN, Effect.RUNS)
def exec_(call: Call, arguments: Exec) -> Result | Wait:
    """Runs bash in the checkout, sandboxed. Needs a workspace opened with exec.
    If it is still running, go on with exec_poll. undo covers the files that it changes."""
    grant_of(call.workspace, commands=True)
    request = request_of(call, arguments, arguments.request_id)
    job = earlier_job(request)
    if job is None:
        cwd = call.checkout.parse(arguments.cwd or "") or call.workspace.scope
        if "\0" in arguments.cmd:
            raise Refusal(Code.INVALID_ARGUMENT, "cmd can't hold a NUL. Write an escape.")
        if not call.checkout.is_folder(cwd):
            raise Refusal(
                Code.INVALID_ARGUMENT, f"cwd {quoted(cwd)} is not a folder with readable files. Use cd in cmd."
            )
        options = {
            "timeout_s": arguments.timeout_s,
            "interactive": arguments.interactive,
            # A program that waits for input must not hold up the workspace's other commands.
            "background": arguments.background or arguments.interactive,
        }
        job = _submit(call, request, [Command("exec", arguments.cmd, cwd)], kind=Job.Kind.EXEC, **options)
    return _wait_for(job, arguments.wait_s, as_text=arguments.as_text)


class ExecPoll(GivesOutput):
    job_id: Name | None = None
    cursor: Name | None = None
    wait_s: Seconds | None = None


@tool("Follow a job", Permission.EXEC_RUN, is_cheap=True)
def exec_poll(call: Call, arguments: ExecPoll) -> Result | Wait:
    """Waits for a job, and gives its output from the cursor on. Without job_id, lists the jobs."""
    _require_job_access(call)
    if arguments.job_id:
        parse_cursor(arguments.cursor)
        job = find_job(call.workspace, arguments.job_id)
        return _wait_for(job, arguments.wait_s, arguments.cursor, as_text=arguments.as_text)
    listed = [
        {"job_id": job.pk, "state": job.state, "exit_code": job.exit_code, "cmd": one_line(job.summary, 200)}
        for job in Job.objects.filter(workspace=call.workspace)[:50]
    ]
    return as_json({"jobs": listed})


class ExecInput(GivesOutput):
    job_id: Name
    text: str = Field(max_length=_MAX_INPUT_CHARS)
    wait_s: Seconds | None = None
    request_id: Name | None = None


@tool("Type into a job", Permission.EXEC_RUN, Effect.RUNS)
def exec_input(call: Call, arguments: ExecInput) -> Result | Wait:
    r"""Types text into an interactive job, and gives its new output. \n is Enter, \u0003 Ctrl-C, \u0004 Ctrl-D."""
    grant_of(call.workspace, commands=True)
    job = find_job(call.workspace, arguments.job_id)
    request = request_of(call, arguments, arguments.request_id or secrets.token_hex())
    call.detail = f"{job.pk}: {arguments.text}"
    typed = type_into(job=job, text=arguments.text, request=request, record_call=call.record)
    poll = partial(_poll, job.pk, str(typed.offset), as_text=arguments.as_text, typed=typed)
    return Wait(_WAIT_S if arguments.wait_s is None else arguments.wait_s, poll)


class ExecCancel(InWorkspace):
    job_id: Name


@tool("Cancel a job", Permission.EXEC_RUN, Effect.CHANGES, is_cheap=True)
def exec_cancel(call: Call, arguments: ExecCancel) -> Result | Wait:
    """Sends TERM, then KILL after 3 s."""
    _require_job_access(call)
    job = find_job(call.workspace, arguments.job_id)
    call.detail = job.pk
    call.record()
    cancel(job=job)
    return _wait_for(job, _CANCEL_WAIT_S)


class VerifyProject(GivesOutput):
    check: Name | None = Field(None, description="One check's id.")
    path: Path | None = Field(None, description="Only its packages. Default: changed ones.")
    request_id: Name | None = None


@tool("Run the project's checks", Permission.EXEC_RUN, Effect.RUNS)
def verify_project(call: Call, arguments: VerifyProject) -> Result | Wait:
    """Runs the tests and the linters it finds, failures first. Needs write access."""
    in_copy = not grant_of(call.workspace).exec
    request = request_of(call, arguments, arguments.request_id or secrets.token_hex())
    if job := earlier_job(request):
        return _wait_for(job, _CHECKS_WAIT_S, as_text=arguments.as_text)
    checks, omissions = choose_checks(call.workspace, call.checkout, only=arguments.check, path=arguments.path)
    if not checks:
        return _result(describe_no_checks(omissions), as_text=arguments.as_text)
    options = {"kind": Job.Kind.VERIFY, "in_copy": in_copy, "timeout_s": _CHECKS_TIMEOUT_S, "omissions": omissions}
    return _wait_for(_submit(call, request, checks, **options), _CHECKS_WAIT_S, as_text=arguments.as_text)


class IsolatedChange(GivesOutput):
    changes: Batch
    request_id: RequestId
    check: Name | None = None


@tool("Try changes on a copy", Permission.EXEC_RUN, Effect.ADDS)
def isolated_change(call: Call, arguments: IsolatedChange) -> Result | Wait:
    """Runs the checks on a throw-away copy with these changes."""
    grant_of(call.workspace)
    request = request_of(call, arguments, arguments.request_id)
    if job := earlier_job(request):
        return _wait_for(job, _CHECKS_WAIT_S, as_text=arguments.as_text)
    steps = plan_for(call.workspace, call.checkout, edit_operations(arguments.changes))
    summary = summarize(call.checkout, steps)
    call.named_paths.update(step.path for step in steps)
    checks, omissions = choose_checks(call.workspace, call.checkout, only=arguments.check, steps=steps)
    if not checks:
        return _result({**describe_no_checks(omissions), **summary}, as_text=arguments.as_text)
    trial = store_trial(summary, steps)
    options = {"kind": Job.Kind.ISOLATED, "in_copy": True, "timeout_s": _CHECKS_TIMEOUT_S, "trial": trial}
    job = _submit(call, request, checks, omissions=omissions, **options)
    return _wait_for(job, _CHECKS_WAIT_S, as_text=arguments.as_text)


def _submit(call: Call, request: IdempotentRequest, commands: Sequence[Command], **fields: Any) -> Job:
    call.detail = "; ".join(dict.fromkeys(command.command for command in commands))
    return submit(request=request, commands=commands, record_call=call.record, **fields)


def _require_job_access(call: Call) -> None:
    # A grant without exec still allows checks, and the model must be able to follow those.
    grant_of(call.workspace, commands=not Job.objects.filter(workspace=call.workspace).exists())


def _wait_for(job: Job, seconds: float | None, cursor: str | None = None, *, as_text: bool = False) -> Wait:
    default = 0 if job.background else _WAIT_S
    if job.interactive:
        default = _TERMINAL_WAIT_S
    return Wait(default if seconds is None else seconds, partial(_poll, job.pk, cursor, as_text=as_text))


def _poll(
    job_id: str, cursor: str | None, call: Call, is_last: bool, *, as_text: bool, typed: Typed | None = None
) -> Result | None:
    job = find_job(call.workspace, job_id)
    has_answered = job.interactive and has_new_answer(job, parse_cursor(cursor))
    if job.is_active and not is_last and not has_answered:
        return None
    call.detail = job.pk
    described = describe_job(job, cursor=cursor, page_bytes=call.workspace.repository.policy.parsed.limits.page_bytes)
    if job.interactive:
        note_read(job, described["cursor"])
        described |= terminal_note(job, described["cursor"], typed)
    return _result(described, as_text=as_text)


def _result(described: dict[str, Any], *, as_text: bool) -> Result:
    return Result(job_as_text(described)) if as_text else as_json(described)
