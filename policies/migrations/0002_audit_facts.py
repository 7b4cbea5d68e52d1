"""Adds two columns that may be NULL, which neither database rewrites its rows for."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("policies", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditevent",
            name="facts",
            field=models.TextField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="auditpath",
            name="name_only",
            field=models.BooleanField(null=True),
        ),
    ]
