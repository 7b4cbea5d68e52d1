from typing import Any

from django.db import migrations


def describe_job_changes(apps: Any, schema_editor: Any) -> None:
    """Notes for each change that a job made whether the job ran in the foreground.

    Release 0.1.0 linked only a job's last change to it. Any other was recorded while its job was still running.
    """
    Change = apps.get_model("agent_sessions", "Change")
    Job = apps.get_model("agent_sessions", "Job")
    jobs = {job.effects.get("change_id"): job for job in Job.objects.defer("trial", "commands", "steps")}
    for sequence in list(Change.objects.filter(kind="job").values_list("pk", flat=True)):
        change = Change.objects.get(pk=sequence)
        change.job = jobs.get(change.id)
        in_foreground = change.job is not None and (change.job.kind == "run" or not change.job.background)
        change.job_paths = {step["path"]: "foreground" if in_foreground else "background" for step in change.steps}
        change.save(update_fields=["job", "job_paths"])


class Migration(migrations.Migration):
    dependencies = [("agent_sessions", "0003_partial_undo")]

    operations = [migrations.RunPython(describe_job_changes, migrations.RunPython.noop)]
