import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("agent_sessions", "0001_initial"),
        ("policies", "0001_initial"),
        ("repos", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="repository",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="repos.repository"
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="grant",
            field=models.OneToOneField(
                blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to="agent_sessions.grant"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="report",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to="agent_sessions.report"
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="repository",
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, to="repos.repository"),
        ),
        migrations.AddField(
            model_name="session",
            name="only_repository",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="repos.repository"
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="role",
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="policies.role"),
        ),
        migrations.AddField(
            model_name="session",
            name="user",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="agent_session", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="link",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to="agent_sessions.session"
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="session",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.session"
            ),
        ),
        migrations.AddField(
            model_name="approval",
            name="session",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.session"
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="repository",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="repos.repository"),
        ),
        migrations.AddField(
            model_name="run",
            name="task",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to="agent_sessions.task"
            ),
        ),
        migrations.AddField(
            model_name="report",
            name="task",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to="agent_sessions.task"
            ),
        ),
        migrations.AddField(
            model_name="grant",
            name="task",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.task"),
        ),
        migrations.AddField(
            model_name="change",
            name="task",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.task"),
        ),
        migrations.AddField(
            model_name="watch",
            name="session",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.session"),
        ),
        migrations.AddField(
            model_name="watch",
            name="status",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="repos.checkoutstatus"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="grant",
            field=models.OneToOneField(
                blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.grant"
            ),
        ),
        migrations.AddField(
            model_name="workspace",
            name="repository",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="repos.repository"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="session",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.session"),
        ),
        migrations.AddField(
            model_name="workspace",
            name="task",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.task"
            ),
        ),
        migrations.AddField(
            model_name="report",
            name="workspace",
            field=models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.workspace"),
        ),
        migrations.AddField(
            model_name="replay",
            name="workspace",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.workspace"),
        ),
        migrations.AddField(
            model_name="job",
            name="workspace",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.workspace"),
        ),
        migrations.AddField(
            model_name="cursor",
            name="workspace",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="agent_sessions.workspace"),
        ),
        migrations.AddField(
            model_name="change",
            name="workspace",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, to="agent_sessions.workspace"
            ),
        ),
        migrations.AddConstraint(
            model_name="session",
            constraint=models.CheckConstraint(
                condition=models.Q(("role__isnull", False), ("revoked_at__isnull", False), _connector="OR"),
                name="session_has_role_until_revoked",
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at", None)), fields=("root",), name="one_task_a_checkout"
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at", None)), fields=("repository", "name"), name="task_names"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("sent_at", None), models.Q(("phase", "preparing"), _negated=True), _connector="OR"),
                name="sent_is_never_prepared_again",
            ),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.CheckConstraint(
                condition=models.Q(("exec", True), ("sandbox", True), _connector="OR"), name="host_shell_needs_exec"
            ),
        ),
        migrations.AddConstraint(
            model_name="watch",
            constraint=models.UniqueConstraint(fields=("session", "status"), name="one_watch_a_checkout"),
        ),
        migrations.AddConstraint(
            model_name="workspace",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None), ("mode", "code")), fields=("root",), name="one_writer"
            ),
        ),
        migrations.AddConstraint(
            model_name="workspace",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("mode", "code"), _negated=True), ("grant__isnull", False), _connector="OR"
                ),
                name="code_needs_grant",
            ),
        ),
        migrations.AddConstraint(
            model_name="replay",
            constraint=models.UniqueConstraint(fields=("workspace", "request_hash"), name="one_outcome_a_request"),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("background", False), ("state__in", ("queued", "running"))),
                fields=("workspace",),
                name="one_foreground_job",
            ),
        ),
    ]
