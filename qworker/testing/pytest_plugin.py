"""Fixtures that pytest finds by itself once qworker is installed."""

import os
import sys
from collections.abc import Iterator

import pytest

from qworker.app import App
from qworker.engine.project import reach_project
from qworker.loading import load_app
from qworker.testing.faking import FakeQueue, fake
from qworker.testing.sandboxing import Sandbox, sandbox


@pytest.fixture
def qworker_app(pytestconfig: pytest.Config) -> App:
    """The app that QWORKER_APP or pyproject.toml names. Override it to supply another."""
    settings = reach_project(pytestconfig.rootpath)
    reference = os.environ.get("QWORKER_APP") or settings.get("app")
    if not reference and "qworker.contrib.django.apps" in sys.modules:
        from qworker.contrib.django.finding import app_reference

        reference = app_reference()
    if not reference:
        pytest.fail("name the app under [tool.qworker], or define a qworker_app fixture")
    return load_app(reference)


@pytest.fixture
def qworker_fake(qworker_app: App) -> Iterator[FakeQueue]:
    with fake(qworker_app) as queue:
        yield queue


@pytest.fixture
def qworker_sandbox(qworker_app: App) -> Iterator[Sandbox]:
    with sandbox(qworker_app) as queue:
        yield queue
