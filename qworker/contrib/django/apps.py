"""What Django finds when "qworker.contrib.django" is in INSTALLED_APPS."""

from django.apps import AppConfig
from django.core import checks

from qworker.contrib.django.checks import check_app, check_tables, check_url
from qworker.contrib.django.tables import LABEL


class QworkerConfig(AppConfig):
    name = "qworker.contrib.django"
    label = verbose_name = LABEL

    def ready(self) -> None:
        checks.register(check_app, LABEL)
        checks.register(check_tables, LABEL, checks.Tags.database)
        checks.register(check_url, LABEL, deploy=True)
