"""Finds a Django project's App, for its commands, checks and dashboard."""

import importlib
import os
import sys
from pathlib import Path

from django.conf import settings

from qworker.app import App
from qworker.contrib.django.integration import integrated_apps, job_modules
from qworker.engine.project import reach_project
from qworker.errors import ConfigError
from qworker.loading import load_app
from qworker.util.text import one_line


class NoApp(ConfigError):
    """The project names no App, and does not have exactly one."""


def app_reference() -> str:
    """The import path that is set, or else that of the only App with the Django integration."""
    named = (
        os.environ.get("QWORKER_APP", "").strip()
        or getattr(settings, "QWORKER_APP", None)
        or reach_project(Path()).get("app")
    )
    if named:
        return str(named)
    broken = ""
    for name in job_modules(["jobs"]):
        # It may need a table that `migrate`, which runs the checks first, has yet to create.
        try:
            importlib.import_module(name)
        except Exception as error:
            broken = f" ({name} does not import: {one_line(repr(error), 200)})"
    apps = list(integrated_apps.values())
    if len(apps) == 1 and (reference := _reference_to(apps[0])):
        return reference
    found = f"several ({', '.join(sorted(integrated_apps))})" if apps[1:] else f"none{broken}"
    raise NoApp(
        f"qworker needs one App with integrations=[Django()], and has found {found}; "
        'name it in the settings, as in QWORKER_APP = "mysite.queue"'
    )


def project_app() -> App:
    return load_app(app_reference(), with_jobs=False)


def _reference_to(app: App) -> str | None:
    # A module takes its place when its import ends, so the one that creates the App comes first.
    for name, module in list(sys.modules.items()):
        for attribute, value in list(getattr(module, "__dict__", {}).items()):
            if value is app and name != "__main__":
                return f"{name}:{attribute}"
    return None
