"""Describes a job for a client."""

import re
from collections.abc import Sequence
from typing import Any

from policies.quoting import Quote, Source, SourceKind, quote, to_stored
from policies.refusal import Code, Refusal
from repos.edits import journal
from repos.edits.steps import Step
from repos.edits.summary import load_summary
from sessions.jobs.checks import advice_on, describe_omissions
from sessions.jobs.logs import read_ending, read_log
from sessions.jobs.network_results import describe_network
from sessions.models import Job, Workspace

_ENDING_BYTES = 4000
_PASSED_STEP_BYTES = 300
# A passed check's output that is no longer than this is not cut.
_SHORT_OUTPUT_BYTES = 800
_RUNNING_CHECKS_BYTES = 4000
_AWAIT_CHECKS = "For each check's result, call exec_poll with wait_s and no cursor."
_COMMAND_NOT_FOUND = 127
_FAILED_STEP_BYTES = 8000
# A large monorepo can have thousands of checks. A result lists this many, and gives the output of the first few.
_MAX_STEPS = 200
_MAX_STEPS_WITH_OUTPUT = 20
_MAX_PATHS = 200


def store_trial(summary: dict[str, Any], steps: Sequence[Step]) -> dict[str, Any]:
    """Saves the new file contents of an isolated_change in the journal, and returns its summary and steps as JSON.

    The result is the value for `Job.trial`.
    """
    for step in steps:
        if step.after:
            journal.store(step.after)
    return {**to_stored(summary), "steps": [step.as_record() for step in steps]}


def describe_job(job: Job, *, cursor: str | None, page_bytes: int) -> dict[str, Any]:
    """Returns a job's state, a page of its output from the cursor on, and what it changed.

    A finished job of checks also gives each check's result, which replaces the output if there is no cursor.
    """
    described: dict[str, Any] = {"job_id": job.pk, "state": job.state, "exit_code": job.exit_code}
    if job.reason:
        described["reason"] = job.reason
    has_verdict = job.kind != Job.Kind.EXEC and not job.is_active
    if has_verdict and cursor is None:
        described |= {**_verdict(job, page_bytes), "output": _summary(job), "cursor": "0"}
    elif has_verdict:
        described |= {**_verdict(job, 0), **_output(job, cursor, page_bytes)}
    elif job.kind != Job.Kind.EXEC and cursor is None:
        # The result will say more in fewer bytes than the log does.
        described |= {**_output(job, cursor, min(page_bytes, _RUNNING_CHECKS_BYTES)), "next": _AWAIT_CHECKS}
    else:
        described |= _output(job, cursor, page_bytes)
    return {**described, **_effects(job), **describe_network(job)}


def _output(job: Job, cursor: str | None, page_bytes: int) -> dict[str, Any]:
    size = max(page_bytes * 3 // 4 - _ENDING_BYTES, page_bytes // 4, 64)
    page = read_log(job.pk, parse_cursor(cursor), size)
    has_more = page.next < page.end
    output = {"output": _quote_output(job, page.text), "cursor": str(page.next) if job.is_active or has_more else None}
    if has_more and not job.is_active and cursor is None:
        # A failure is usually explained at the end, so the first page includes that too.
        ending = read_ending(job.pk, min(_ENDING_BYTES, page_bytes // 4), start=page.next)
        output["output_ending"] = _quote_output(job, ending)
    return output


def _quote_output(job: Job, output: str) -> Quote:
    """Wraps a job's output in a Quote, so that sending it is audited: it can hold any file that the job could read."""
    commands = "; ".join(dict.fromkeys(command["command"] for command in job.commands))
    return quote(output, Source(SourceKind.JOB, job.pk, commands))


def parse_cursor(cursor: str | None) -> int:
    """Returns the offset in the job's output that a cursor stands for."""
    if not re.fullmatch(r"[0-9]{1,15}", cursor or "0"):
        raise Refusal(Code.CURSOR_INVALID, "That is not a job's cursor. Give the last result's, or 0 for the start.")
    return int(cursor or 0)


def _verdict(job: Job, output_bytes: int) -> dict[str, Any]:
    """Returns the result of each check, failures first. With `output_bytes` of 0, it leaves out output and diffs."""
    passed_ids = {step["id"] for step in job.steps if step["exit_code"] == 0}
    commands = sorted(job.commands, key=lambda command: command["id"] in passed_ids)
    steps = [
        _describe_check(job, command, output_bytes if index < _MAX_STEPS_WITH_OUTPUT else 0)
        for index, command in enumerate(commands[:_MAX_STEPS])
    ]
    verdict = {"passed": all(step["passed"] for step in steps), "ran_in": _place(job), "steps": steps}
    if len(commands) > _MAX_STEPS:
        verdict["more_steps"] = len(commands) - _MAX_STEPS
    verdict |= describe_omissions(job.omissions)
    if output_bytes:
        shown = ("files", "diff", "warnings", "syntax_not_checked")
        verdict |= load_summary({name: job.trial[name] for name in shown if name in job.trial})
    return verdict


def _place(job: Job) -> str:
    if job.in_copy:
        return "copy"
    if job.workspace.in_scratch_tree:
        return "review"
    return "draft" if job.workspace.mode == Workspace.Mode.DRAFT else "checkout"


def _describe_check(job: Job, command: dict[str, str], output_bytes: int) -> dict[str, Any]:
    step = next((step for step in job.steps if step["id"] == command["id"]), None)
    passed = step is not None and step["exit_code"] == 0
    described: dict[str, Any] = {"id": command["id"], "command": command["command"], "passed": passed}
    if command["cwd"] not in ("", job.workspace.scope):
        described["cwd"] = command["cwd"]
    if step is None:
        return described
    described |= {"exit_code": step["exit_code"], "seconds": step["seconds"]}
    start, end = step["log"]
    if passed:
        size = min(end - start if end - start <= _SHORT_OUTPUT_BYTES else _PASSED_STEP_BYTES, output_bytes)
    else:
        failures = sum(other["exit_code"] != 0 for other in job.steps)
        size = min(_FAILED_STEP_BYTES, output_bytes // 3 // min(failures, _MAX_STEPS_WITH_OUTPUT))
    if output_bytes:
        described["output"] = _quote_output(job, read_ending(job.pk, size, start=start, end=end))
    return described


def _summary(job: Job) -> str:
    passed = sum(step["exit_code"] == 0 for step in job.steps)
    sentences = [f"{passed} of {len(job.commands)} checks passed."]
    if any(step["exit_code"] == _COMMAND_NOT_FOUND for step in job.steps):
        sentences.append("Exit code 127 means that a program is missing. In a draft, exec can install it.")
    if job.effects.get("changed_files"):
        sentences.append("The checks rewrote the files in changed_files. If you don't want that, call undo.")
    return " ".join([*sentences, *advice_on(job.omissions), "For the whole log, give exec_poll this cursor."])


def _effects(job: Job) -> dict[str, Any]:
    effects = job.effects
    changed = effects.get("changed_files", [])
    extras = {
        "more_changed_files": max(len(changed) - _MAX_PATHS, 0),
        "outside_write_policy": effects.get("outside_write_policy", [])[:_MAX_PATHS],
        "not_undoable": effects.get("not_undoable", [])[:_MAX_PATHS],
        "hidden_files_changed": len(effects.get("hidden", ())),
        "warning": effects.get("warning"),
        "change_id": effects.get("change_id"),
    }
    return {"changed_files": changed[:_MAX_PATHS], **{name: value for name, value in extras.items() if value}}
