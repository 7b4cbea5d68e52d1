import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="AccessSwitch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("on", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="AuditChain",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("start_id", models.BigIntegerField(default=0)),
                ("start_seal", models.CharField(blank=True, max_length=64)),
                ("last_id", models.BigIntegerField(default=0)),
                ("last_seal", models.CharField(blank=True, max_length=64)),
                ("seal", models.CharField(blank=True, max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="Policy",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("document", models.JSONField()),
                ("digest", models.CharField(max_length=64)),
            ],
            options={
                "verbose_name_plural": "policies",
            },
        ),
        migrations.CreateModel(
            name="AuditEvent",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("time", models.DateTimeField(db_index=True)),
                ("via", models.CharField(max_length=16)),
                ("session_id", models.CharField(blank=True, max_length=32)),
                ("session", models.CharField(blank=True, max_length=100)),
                ("tool", models.CharField(max_length=64)),
                ("repository", models.CharField(blank=True, max_length=100)),
                ("paths", models.JSONField(default=list)),
                ("outcome", models.CharField(max_length=32)),
                ("detail", models.TextField(blank=True)),
                ("duration_ms", models.IntegerField(default=0)),
                ("seal", models.CharField(max_length=64)),
            ],
            options={
                "ordering": ["-id"],
                "indexes": [
                    models.Index(fields=["session_id", "id"], name="audit_by_session_id"),
                    models.Index(fields=["tool", "id"], name="audit_by_tool"),
                    models.Index(fields=["repository", "id"], name="audit_by_repository"),
                    models.Index(fields=["outcome", "id"], name="audit_by_outcome"),
                    models.Index(
                        condition=models.Q(("outcome", "ok"), _negated=True), fields=["id"], name="audit_refusals"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.SlugField(max_length=64, unique=True)),
                ("built_in", models.BooleanField(default=False)),
                ("permissions", models.JSONField(default=list)),
                ("restricted", models.BooleanField(default=False)),
                ("roots", models.JSONField(blank=True, default=list)),
                ("group", models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, to="auth.group")),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="AuditPath",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "event", "path", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("path", models.TextField()),
                (
                    "event",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        to="policies.auditevent",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["path", "event"], name="audit_by_path")],
            },
        ),
    ]
