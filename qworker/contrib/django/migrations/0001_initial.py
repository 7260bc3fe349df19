"""Creates the outbox's table."""

from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = (
        migrations.CreateModel(
            name="OutboxRow",
            fields=[
                ("id", models.CharField(max_length=42, primary_key=True, serialize=False)),
                ("app", models.CharField(max_length=200)),
                ("home", models.CharField(max_length=200)),
                ("length", models.IntegerField()),
                ("body", models.TextField()),
                ("problem", models.TextField(null=True)),
            ],
            options={"db_table": "qworker_outbox", "default_permissions": ()},
        ),
        migrations.CreateModel(
            name="Dashboard",
            fields=[],
            options={"proxy": True, "default_permissions": ("view", "change")},
            bases=("qworker.outboxrow",),
        ),
    )
