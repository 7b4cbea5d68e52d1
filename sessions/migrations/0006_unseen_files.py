from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("agent_sessions", "0005_link_scopes"),
    ]

    operations = [
        migrations.AddField(
            model_name="report",
            name="hidden_by_policy",
            field=models.PositiveIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="report",
            name="outside_scope",
            field=models.PositiveIntegerField(blank=True, null=True),
        ),
    ]
