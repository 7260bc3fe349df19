"""Django: the integration for an App, and an installed app with the outbox's table, `manage.py
qworker`, system checks and the dashboard's URLs."""

from qworker.errors import MissingExtra

try:
    import django  # noqa: F401
except ImportError as error:
    raise MissingExtra("django", error) from error

from qworker.contrib.django.integration import Django

__all__ = ["Django"]
