"""A job as a client sees it."""

import re
from typing import Any

from policies.refusal import Code, Refusal
from sessions.jobs.logs import read_ending, read_log
from sessions.models import Job

_ENDING_BYTES = 4000
_PASSED_STEP_BYTES = 300
_MAX_PATHS = 200


def describe_job(job: Job, *, cursor: str | None, page_bytes: int) -> dict[str, Any]:
    described = {"job_id": job.pk, "state": job.state, "exit_code": job.exit_code}
    described |= {"reason": job.reason} if job.reason else {}
    if job.kind != Job.Kind.EXEC and not job.is_active:
        described |= _verdict(job, page_bytes if cursor is None else 0)
        if cursor is None:
            return {**described, "output": _summary(job), "cursor": "0", **_effects(job)}
    page = read_log(job.pk, parse_cursor(cursor), max(page_bytes * 3 // 4 - _ENDING_BYTES, page_bytes // 4, 64))
    described |= {"output": page.text, "cursor": str(page.next) if job.is_active or page.next < page.end else None}
    if page.next < page.end and not job.is_active and cursor is None:
        described["output_ending"] = read_ending(job.pk, min(_ENDING_BYTES, page_bytes // 4), start=page.next)
    return {**described, **_effects(job)}


def parse_cursor(cursor: str | None) -> int:
    if not re.fullmatch(r"[0-9]{1,15}", cursor or "0"):
        raise Refusal(Code.CURSOR_INVALID, "That is not a job's cursor. Give the last result's, or 0 for the start.")
    return int(cursor or 0)


def _verdict(job: Job, room: int) -> dict[str, Any]:
    ran = {step["id"]: step for step in job.steps}
    failures = sum(step["exit_code"] != 0 for step in job.steps)
    steps = []
    for command in job.commands:
        step = ran.get(command["id"])
        shown = {"id": command["id"], "command": command["command"], "passed": bool(step and step["exit_code"] == 0)}
        if step:
            size = min(_PASSED_STEP_BYTES, room) if shown["passed"] else min(room // 3 // failures, 8000)
            shown |= {"exit_code": step["exit_code"], "seconds": step["seconds"]}
            shown |= {"output": read_ending(job.pk, size, start=step["log"][0], end=step["log"][1])} if size else {}
        steps.append(shown)
    trial = {name: job.trial[name] for name in ("files", "diff") if room and name in job.trial}
    verdict = {"passed": all(step["passed"] for step in steps), "ran_in": "copy" if job.in_copy else "checkout"}
    return {**verdict, "steps": sorted(steps, key=lambda step: step["passed"]), **trial}


def _summary(job: Job) -> str:
    passed = sum(step["exit_code"] == 0 for step in job.steps)
    return f"{passed} of {len(job.commands)} checks passed. For the whole log, give exec_poll this cursor."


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
