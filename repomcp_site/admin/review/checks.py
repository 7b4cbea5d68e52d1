"""The latest result of each check that ran in a draft."""

from dataclasses import dataclass

from sessions.models import Draft, Job


@dataclass(frozen=True)
class CheckResult:
    name: str
    job: Job
    # "passed" or "failed", or else the state of a job that has no result for this check.
    state: str
    seconds: float | None
    # Whether it ran on other content than the page shows.
    is_stale: bool


def latest_checks(draft: Draft, tree: str) -> list[CheckResult]:
    jobs = Job.objects.filter(workspace__task_id=draft.task_id, kind__in=(Job.Kind.VERIFY, Job.Kind.AFTER_RUN))
    results: dict[str, CheckResult] = {}
    for job in jobs.order_by("-created_at"):
        for command in job.commands:
            if command["id"] not in results:
                results[command["id"]] = _result(job, command["id"], tree)
    return sorted(results.values(), key=lambda result: result.name)


def _result(job: Job, name: str, tree: str) -> CheckResult:
    step = next((step for step in job.steps if step["id"] == name), None)
    is_stale = job.tree != tree and bool(job.tree or step)
    was_stopped = job.state != Job.State.EXITED and step == next(reversed(job.steps), None)
    if step is None or was_stopped:
        return CheckResult(name, job, "not run" if job.state == Job.State.EXITED else job.state, None, is_stale)
    return CheckResult(name, job, "passed" if step["exit_code"] == 0 else "failed", step["seconds"], is_stale)
