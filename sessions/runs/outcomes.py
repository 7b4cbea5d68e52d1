"""What came of a run: its report, and the checks after it."""

import time
from collections.abc import Callable

from django.db.models import QuerySet

from policies.refusal import Code, Refusal
from repos.edits.baseline import take_baseline
from repos.sandbox.checks import Command
from repos.system.durable import write_durably
from repos.system.edit_lock import edit_lock
from sessions.jobs.execution import run_here
from sessions.jobs.logs import read_ending
from sessions.jobs.sweeping import sweep_jobs
from sessions.models import Job, Report, Run, Workspace
from sessions.workspaces.workspaces import checkout_of

_CHECKS_TIMEOUT_S = 1800
_OUTPUT_BYTES = 2000
_JOBS_END_S = 10


def own_workspaces(run: Run) -> QuerySet[Workspace]:
    """A workspace on other commits, or on one folder only, did not do what was asked."""
    opening = run.opening
    pins = {"base": opening.get("base_ref", ""), "head": opening.get("head_ref", "")}
    tied = Workspace.objects.filter(
        request_hash=run.request_hash, root=run.root, mode=opening["mode"], scope="", **pins
    )
    return tied.filter(session=run.link) if run.link else tied


def collect_report(run: Run) -> bool:
    report = Report.objects.filter(workspace__in=own_workspaces(run)).order_by("pk").first()
    if report:
        write_durably(run.output_file, report.summary.encode())
        run.update(report=report, verdict=report.outcome, phase=Run.Phase.REVOKING)
    return report is not None


def run_checks(run: Run, is_stopping: Callable[[], bool]) -> None:
    """As a job of the run's workspace, so that their log is in the admin and what they write can be undone."""
    if run.report is None:
        raise Refusal(Code.NOT_FOUND, "The repository was removed.")
    workspace, commands = (
        run.report.workspace,
        [Command(str(n), each) for n, each in enumerate(run.arguments["check"], 1)],
    )
    _await_jobs(workspace)
    before = _tree(workspace)
    job = run_here(
        workspace=workspace,
        kind=Job.Kind.AFTER_RUN,
        commands=commands,
        timeout_s=_CHECKS_TIMEOUT_S,
        is_stopping=is_stopping,
    )
    ran, checks = {step["id"]: step for step in job.steps}, []
    for command in commands:
        step = ran.get(command.id, {"exit_code": None, "log": [0, 0]})
        output = read_ending(job.pk, _OUTPUT_BYTES, start=step["log"][0], end=step["log"][1])
        result = {"command": command.command, "passed": step["exit_code"] == 0, "exit_code": step["exit_code"]}
        checks.append({**result, "output": output + job.reason * (step["exit_code"] is None), "job_id": job.pk})
    run.update(checks=checks, tree_changed=_tree(workspace) != before)


def _await_jobs(workspace: Workspace) -> None:
    """The model's own end with its access, and so do the checks of a `go` that was killed."""
    deadline = time.monotonic() + _JOBS_END_S
    while Job.objects.active().filter(workspace=workspace).exists() and time.monotonic() < deadline:
        sweep_jobs()
        time.sleep(0.1)


def _tree(workspace: Workspace) -> dict[str, object]:
    with edit_lock(workspace.root):
        entries = take_baseline(checkout_of(workspace)).entries
    return {path: (entry.sha256, entry.mode) if entry.sha256 else entry.signature for path, entry in entries.items()}
