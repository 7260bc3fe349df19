"""Fixtures that pytest finds by itself once qworker is installed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from qworker.app import App

# Every pytest run loads this module, so the test kit is imported only when it is asked for.
if TYPE_CHECKING:
    from qworker.testing import FakeQueue, Sandbox


@pytest.fixture
def qworker_app(pytestconfig: pytest.Config) -> App:
    """The app that QWORKER_APP or pyproject.toml names. Override it to supply another."""
    from qworker.config import read_project
    from qworker.loading import load_app

    reference = os.environ.get("QWORKER_APP") or read_project(pytestconfig.rootpath).get("app")
    if not reference:
        pytest.fail("name the app under [tool.qworker], or define a qworker_app fixture")
    return load_app(reference)


@pytest.fixture
def qworker_fake(qworker_app: App) -> Iterator[FakeQueue]:
    from qworker.testing import fake

    with fake(qworker_app) as queue:
        yield queue


@pytest.fixture
def qworker_sandbox(qworker_app: App) -> Iterator[Sandbox]:
    from qworker.testing import sandbox

    with sandbox(qworker_app) as queue:
        yield queue
