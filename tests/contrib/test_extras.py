import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_producer_loads_no_extra_and_nothing_of_the_command_line():
    done = python("import sys, qworker; qworker.App('shop').job(print); print(*sys.modules)")

    loaded = {name.partition(".")[0] for name in done.stdout.split()}
    extras = "django asgiref sqlalchemy opentelemetry sentry_sdk starlette uvicorn jinja2"
    assert "qworker" in loaded, done.stderr
    assert not loaded & {*extras.split(), "prometheus_client", "pydantic", "click", "rich"}


@pytest.mark.parametrize(
    ("module", "library", "extra"),
    [
        ("django", "django", "django"),
        ("django_tasks", "django.tasks", "django"),
        ("sqlalchemy", "sqlalchemy", "sqlalchemy"),
        ("opentelemetry", "opentelemetry", "opentelemetry"),
        ("sentry", "sentry_sdk", "sentry"),
    ],
)
def test_a_missing_extra_gives_its_install_command(module, library, extra):
    done = python(f"import sys; sys.modules[{library!r}] = None; import qworker.contrib.{module}")

    last_line = done.stderr.splitlines()[-1]
    assert last_line.startswith("qworker.errors.MissingExtra")
    assert "pip install" in last_line
    assert f"qworker[{extra}]" in last_line
    assert extra in PROJECT["optional-dependencies"]
