"""The ASGI app: its routes, and what each kind of error becomes."""

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from qworker.app import App
from qworker.dashboard import actions, asking, job_lists, pages  # noqa: F401  They fill ROUTES.
from qworker.dashboard.guard import Authorize, Guard
from qworker.dashboard.trouble import explain
from qworker.dashboard.visits import ROUTES
from qworker.errors import ConfigError, QworkerError
from qworker.jobs.definition import listed
from qworker.store import Store


class Dashboard(Starlette):
    """Mount it under any prefix. Given a Store in place of an App, it shows only the schedules that
    are in Redis.

    `authorize` sees every request. It returns True to let it in, or a response to send in its
    place; anything else refuses it. With `allowed_hosts`, it answers only to those names, to
    localhost and to IP addresses.
    """

    def __init__(
        self, app: App | Store, *, authorize: Authorize, allowed_hosts: Sequence[str] | None = None
    ) -> None:
        if not isinstance(app, App | Store):
            raise ConfigError(f"Dashboard takes your qworker App, not {app!r}")
        if not callable(authorize):
            raise ConfigError("authorize must be a function that returns True for allowed requests")
        hosts = None if allowed_hosts is None else listed(allowed_hosts)
        super().__init__(
            routes=[
                *(Route(path, page) for path, page in ROUTES.items()),
                Route("/ask/{action}", asking.ask),
                Route("/actions/{action}", actions.perform, methods=["POST"]),
                Mount("/static", StaticFiles(packages=[(__package__, "static")])),
            ],
            middleware=[Middleware(Guard, authorize, hosts)],
            exception_handlers={HTTPException: explain, QworkerError: explain},
        )
        self.state.code = app if isinstance(app, App) else None
        self.state.store = app.store if isinstance(app, App) else app
