import contextlib

import pytest

from qworker.dashboard import Dashboard
from tests.monitoring.browser import browse, chromium, page  # noqa: F401
from tests.monitoring.web import served


@pytest.fixture
def serve():
    with contextlib.ExitStack() as servers:
        yield lambda asgi: servers.enter_context(served(asgi))


@pytest.fixture
def web(app, queue, serve):
    """A visitor who is let in, to the dashboard of a sandboxed app."""
    return serve(Dashboard(app, authorize=lambda request: True))


@pytest.fixture
def fail(app, queue):
    """Leaves a failed job for each error, and returns their handles."""
    errors = {"KeyError": KeyError, "ValueError": ValueError}

    @app.job(name="broken")
    def broken(kind: str, message: str):
        raise errors[kind](message)

    def fail(*raised):
        handles = app.dispatch_many(broken.call(type(e).__name__, e.args[0]) for e in raised)
        queue.drain(raise_errors=False)
        return handles

    return fail
