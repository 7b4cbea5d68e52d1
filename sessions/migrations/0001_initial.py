import sessions.models.ids
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Approval",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.CharField(max_length=9, unique=True)),
                ("kind", models.CharField(choices=[("session", "Sign-in"), ("grant", "Write access")], max_length=8)),
                ("client", models.CharField(max_length=100)),
                ("request_digest", models.CharField(db_index=True, max_length=64)),
                (
                    "decision",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("denied", "Denied"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("decided_via", models.CharField(blank=True, max_length=16)),
                ("decided_at", models.DateTimeField(blank=True, null=True)),
                ("delivered", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("client_id", models.CharField(blank=True, max_length=255)),
                ("redirect_uri", models.TextField(blank=True)),
                ("scopes", models.JSONField(default=list)),
                ("audience", models.TextField(blank=True)),
                ("revisited", models.BooleanField(default=False)),
                ("root", models.TextField(blank=True)),
                ("task_name", models.CharField(blank=True, max_length=100)),
                ("reason", models.TextField(blank=True)),
                ("wants_exec", models.BooleanField(default=False)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("sequence", models.BigAutoField(primary_key=True, serialize=False)),
                ("id", models.CharField(default=sessions.models.ids.new_id, max_length=12, unique=True)),
                ("kind", models.CharField(choices=[("edit", "Edit"), ("job", "Job"), ("undo", "Undo")], max_length=8)),
                ("author", models.CharField(max_length=100)),
                ("steps", models.JSONField()),
                ("created_folders", models.JSONField(default=list)),
                ("undone", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["-sequence"],
            },
        ),
        migrations.CreateModel(
            name="Cursor",
            fields=[
                ("id", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("call", models.TextField()),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=sessions.models.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("token_hash", models.CharField(blank=True, db_index=True, max_length=64)),
                ("request_hash", models.CharField(blank=True, db_index=True, max_length=64)),
                ("task_epoch", models.PositiveIntegerField()),
                ("repository_epoch", models.PositiveIntegerField()),
                ("exec", models.BooleanField(default=False)),
                ("network", models.BooleanField(default=False)),
                ("sandbox", models.BooleanField(default=True)),
                ("issued_via", models.CharField(max_length=16)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField()),
                ("used_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=sessions.models.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("exec", "Command"),
                            ("verify", "Checks"),
                            ("isolated", "Checks on a trial change"),
                            ("run", "Checks after a run"),
                        ],
                        max_length=8,
                    ),
                ),
                ("commands", models.JSONField()),
                ("in_copy", models.BooleanField(default=False)),
                ("trial", models.JSONField(default=dict)),
                ("background", models.BooleanField(default=False)),
                ("timeout_s", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("exited", "Exited"),
                            ("cancelled", "Cancelled"),
                            ("timed_out", "Timed Out"),
                            ("failed", "Failed"),
                            ("lost", "Lost"),
                        ],
                        db_index=True,
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("cancel_requested", models.BooleanField(default=False)),
                ("exit_code", models.IntegerField(blank=True, null=True)),
                ("reason", models.TextField(blank=True)),
                ("steps", models.JSONField(default=list)),
                ("effects", models.JSONField(default=dict)),
                ("baseline", models.CharField(blank=True, max_length=64)),
                ("after_change", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True, db_index=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Replay",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request_hash", models.CharField(max_length=64)),
                ("arguments_digest", models.CharField(max_length=64)),
                ("outcome", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Report",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("outcome", models.CharField(max_length=16)),
                ("summary", models.TextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=sessions.models.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("request_id", models.CharField(max_length=200, unique=True)),
                (
                    "kind",
                    models.CharField(
                        choices=[("review", "Review"), ("architecture", "Architecture"), ("code", "Code")],
                        max_length=16,
                    ),
                ),
                ("driver", models.CharField(max_length=16)),
                ("arguments", models.JSONField()),
                (
                    "phase",
                    models.CharField(
                        choices=[
                            ("preparing", "Preparing"),
                            ("sending", "Sending"),
                            ("waiting", "Waiting"),
                            ("revoking", "Revoking"),
                            ("checking", "Checking"),
                            ("closing", "Closing"),
                            ("done", "Done"),
                            ("failed", "Failed"),
                        ],
                        default="preparing",
                        max_length=10,
                    ),
                ),
                ("root", models.TextField(blank=True)),
                ("opening", models.JSONField(default=dict)),
                ("handle", models.JSONField(default=dict)),
                ("verdict", models.CharField(blank=True, max_length=16)),
                ("withheld_files", models.PositiveIntegerField(default=0)),
                ("checks", models.JSONField(default=list)),
                ("tree_changed", models.BooleanField(blank=True, null=True)),
                ("failure_code", models.CharField(blank=True, max_length=32)),
                ("failure", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("sent_at", models.DateTimeField(blank=True, null=True)),
                ("access_until", models.DateTimeField(blank=True, db_index=True, null=True)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=sessions.models.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("kind", models.CharField(choices=[("oauth", "OAuth"), ("link", "Link")], max_length=8)),
                ("scopes", models.JSONField()),
                ("audience", models.TextField(blank=True)),
                ("client", models.CharField(blank=True, max_length=100)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("last_seen_at", models.DateTimeField(blank=True, null=True)),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("root", models.TextField()),
                ("git_dir", models.TextField()),
                ("name", models.CharField(max_length=100)),
                ("branch", models.TextField(blank=True)),
                (
                    "phase",
                    models.CharField(
                        choices=[("coding", "Coding"), ("review", "Review")], default="coding", max_length=8
                    ),
                ),
                ("epoch", models.PositiveIntegerField(default=1)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
        migrations.CreateModel(
            name="Watch",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=sessions.models.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100)),
                ("interval_s", models.PositiveIntegerField()),
                ("watched_until", models.DateTimeField(db_index=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Workspace",
            fields=[
                ("root", models.TextField()),
                ("git_dir", models.TextField()),
                (
                    "id",
                    models.CharField(
                        default=sessions.models.ids.new_id, max_length=12, primary_key=True, serialize=False
                    ),
                ),
                (
                    "mode",
                    models.CharField(
                        choices=[("inspect", "Inspect"), ("review", "Review"), ("code", "Code")], max_length=8
                    ),
                ),
                ("task_epoch", models.PositiveIntegerField(default=0)),
                ("repository_epoch", models.PositiveIntegerField()),
                ("policy_digest", models.CharField(max_length=64)),
                ("scope", models.TextField(blank=True)),
                ("base", models.CharField(blank=True, max_length=64)),
                ("fork", models.CharField(blank=True, max_length=64)),
                ("head", models.CharField(blank=True, max_length=64)),
                ("pinned_refs", models.JSONField(default=dict)),
                ("request_hash", models.CharField(blank=True, db_index=True, max_length=64)),
                ("arguments_digest", models.CharField(blank=True, max_length=64)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("expires_at", models.DateTimeField(db_index=True)),
                ("closed_at", models.DateTimeField(blank=True, null=True)),
                ("closed_as", models.CharField(blank=True, max_length=16)),
            ],
            options={
                "ordering": ["-created_at"],
            },
        ),
    ]
