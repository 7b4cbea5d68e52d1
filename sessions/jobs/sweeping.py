"""Notices jobs whose worker died, and jobs whose message never arrived."""

from datetime import timedelta

from django.utils import timezone

from repos.sandbox.copies import remove_tree
from repos.system.task_queue import enqueue
from sessions.changes.job_effects import record_last_effects
from sessions.jobs.execution import WITH_AUTHORITY, conclude, held, scratch_folder
from sessions.models import Job, Workspace

_RESEND_AFTER = timedelta(seconds=1)
_GIVE_UP_AFTER = timedelta(minutes=2)


def sweep_jobs() -> None:
    for job in Job.objects.active().select_related(*WITH_AUTHORITY):
        waited = timezone.now() - job.created_at
        if job.state == Job.State.RUNNING:
            _settle_if_abandoned(job)
        elif waited > _GIVE_UP_AFTER or not Workspace.objects.live().filter(pk=job.workspace_id).exists():
            _give_up(job, overdue=waited > _GIVE_UP_AFTER)
        elif waited > _RESEND_AFTER:
            enqueue("run_job", job.pk)


def _settle_if_abandoned(job: Job) -> None:
    with held(job.pk) as abandoned:
        if abandoned and (
            baseline := Job.objects.active().filter(pk=job.pk).values_list("baseline", "after_change").first()
        ):
            job.baseline, job.after_change = baseline
            if job.baseline:
                record_last_effects(job)
            conclude(job, Job.State.LOST, reason="Its worker died. It is not run again.")
            remove_tree(scratch_folder(job.pk))


def _give_up(job: Job, *, overdue: bool) -> None:
    with held(job.pk) as unclaimed:
        if unclaimed and overdue:
            conclude(job, Job.State.FAILED, reason="No worker took it, so it did not run. Tell the owner.")
        elif unclaimed:
            conclude(job, Job.State.CANCELLED, reason="Its workspace ended before it ran.")
