"""Answers a dashboard's requests without an event loop, for a WSGI framework.

Under gevent, a loop for one request would count as running in all the others of its process.
"""

import mimetypes
from importlib.resources import files
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Match, Route

from qworker.dashboard import actions
from qworker.dashboard.application import Dashboard
from qworker.dashboard.fields import Fields, form_of
from qworker.dashboard.guard import add_headers, refusal_of_other_site
from qworker.dashboard.trouble import explain
from qworker.errors import QworkerError


def respond(
    dashboard: Dashboard, scope: dict[str, Any], body: bytes, refusal: str = ""
) -> Response:
    """`scope` is ASGI's. The caller has authorised the request, or gives its `refusal`."""
    request = Request(scope | {"app": dashboard})
    try:
        if refusal:
            raise HTTPException(403, refusal)
        response = refusal_of_other_site(request) or _route(dashboard, request, body)
    except (HTTPException, QworkerError) as error:
        response = explain(request, error, Fields(body if refusal else b"").back())
    add_headers(response.headers)
    return response


def _route(dashboard: Dashboard, request: Request, body: bytes) -> Response:
    for route in dashboard.routes:
        match, found = route.matches(request.scope)
        if match is not Match.FULL:
            continue
        if not isinstance(route, Route):
            return _static_file(request.scope["path"].rpartition("/static/")[2])
        request.scope.update(found)
        if route.endpoint is actions.perform:
            return actions.act(request, form_of(body))
        return route.endpoint(request)  # type: ignore[no-any-return]
    raise HTTPException(404)


def _static_file(name: str) -> Response:
    for file in (files(__package__) / "static").iterdir():
        if file.name == name:
            return Response(file.read_bytes(), media_type=mimetypes.guess_type(name)[0])
    raise HTTPException(404)
