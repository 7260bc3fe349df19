"""The outbox's table, and the dashboard's permissions. qworker itself reads the rows with SQL."""

from django.db import models

from qworker.outbox.table import NAME


class OutboxRow(models.Model):
    id = models.CharField(primary_key=True, max_length=42)
    app = models.CharField(max_length=200)
    home = models.CharField(max_length=200)
    length = models.IntegerField()
    body = models.TextField()
    problem = models.TextField(null=True)

    class Meta:
        db_table = NAME
        default_permissions = ()


class Dashboard(OutboxRow):
    """It exists because a permission needs a model. A proxy, so that `dumpdata` passes over it."""

    class Meta:
        proxy = True
        default_permissions = ("view", "change")
