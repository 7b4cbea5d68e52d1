"""Finds jobs whose worker died, and jobs whose message never arrived."""

from datetime import timedelta

from django.utils import timezone

from policies.rules.permissions import Permission
from repos.sandbox.copies import remove_tree
from repos.system.task_queue import enqueue
from sessions.authority.check import current_denial
from sessions.changes.job_effects import record_ended_job
from sessions.jobs.execution import JOB_RELATIONS, end_job, job_lock, scratch_folder
from sessions.models import Job

_RESEND_AFTER = timedelta(seconds=1)
_GIVE_UP_AFTER = timedelta(minutes=2)


def sweep_jobs() -> None:
    """Ends the jobs that no worker will finish, and queues again those that are still waiting for one."""
    for job in Job.objects.active().select_related(*JOB_RELATIONS):
        waited = timezone.now() - job.created_at
        if job.state == Job.State.RUNNING:
            _end_if_abandoned(job)
        elif waited > _GIVE_UP_AFTER:
            _end_if_unclaimed(job, Job.State.FAILED, "No worker took it, so it did not run. Tell the owner.")
        elif denial := current_denial(job.workspace_id, Permission.EXEC_RUN):
            _end_if_unclaimed(job, Job.State.CANCELLED, f"It did not run. {denial.reason}")
        elif waited > _RESEND_AFTER:
            enqueue("run_job", job.pk)


def _end_if_abandoned(job: Job) -> None:
    with job_lock(job.pk) as is_abandoned:
        # The job may have ended normally since the sweep read its row.
        current = Job.objects.active().filter(pk=job.pk).first() if is_abandoned else None
        if current is None:
            return
        if current.baseline:
            record_ended_job(job, Job.State.LOST)
        end_job(job, Job.State.LOST, reason="Its worker died. It is not run again.")
        remove_tree(scratch_folder(job.pk))


def _end_if_unclaimed(job: Job, state: str, reason: str) -> None:
    with job_lock(job.pk) as is_unclaimed:
        if is_unclaimed:
            end_job(job, state, reason=reason)
