"""Serves the dashboard, which is an ASGI app, as a view behind Django's login and permissions."""

import asyncio
import functools
from collections.abc import MutableMapping
from typing import Any
from urllib.parse import quote

from asgiref.sync import async_to_sync
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import connections
from django.http import HttpRequest, HttpResponse
from django.urls import NoReverseMatch, reverse
from django.views.decorators.csrf import csrf_exempt

from qworker.contrib.django.finding import project_app
from qworker.dashboard import Dashboard
from qworker.dashboard.rendering import render

Message = MutableMapping[str, Any]

_VIEW, _CHANGE = "qworker.view_dashboard", "qworker.change_dashboard"


# The dashboard itself refuses a change that comes from another site.
@csrf_exempt
def dashboard(request: HttpRequest, page: str = "") -> HttpResponse:
    user, prefix = request.user, request.path.removesuffix(page)
    is_reading = request.method in ("GET", "HEAD")
    if not user.is_authenticated:
        if "X-Live" in request.headers:
            return HttpResponse(
                '<p id="reason">You are signed out. Reload the page.</p>', status=401
            )
        # Signing in must not lead on to an action.
        return redirect_to_login(request.get_full_path() if is_reading else quote(prefix), _login())
    may_change = _may(user, _CHANGE)
    if not (may_change or _may(user, _VIEW)):
        raise PermissionDenied(f"the dashboard needs a member of staff with {_VIEW}")
    scope = _scope_of(request, prefix) | {"is_allowed": is_reading or may_change}
    return async_to_sync(_respond)(_application(), scope, request.body)


# Or, with ATOMIC_REQUESTS, each live update would hold a transaction open on every database.
dashboard._non_atomic_requests = set(connections)  # type: ignore[attr-defined]


def _may(user: Any, permission: str) -> bool:
    is_superuser, is_staff = (getattr(user, role, False) for role in ("is_superuser", "is_staff"))
    return bool(user.is_active and (is_superuser or (is_staff and user.has_perm(permission))))


def _login() -> str | None:
    """The admin's page, in a project that has not named one of its own."""
    try:
        return None if settings.is_overridden("LOGIN_URL") else reverse("admin:login")
    except NoReverseMatch:
        return None


@functools.cache
def _application() -> Dashboard:
    def authorize(request: Any) -> Any:
        message = f"You may look, but a change needs the permission {_CHANGE}."
        return request.scope["is_allowed"] or render(request, "error", 403, message=message)

    return Dashboard(project_app(), authorize=authorize)


def _scope_of(request: HttpRequest, prefix: str) -> dict[str, Any]:
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers["host"] = request.get_host()
    return {
        "type": "http",
        "method": request.method,
        "scheme": request.scheme,
        "root_path": prefix.rstrip("/"),
        "path": request.path,
        "query_string": request.GET.urlencode().encode(),
        "headers": [(name.encode(), value.encode("latin-1")) for name, value in headers.items()],
    }


async def _respond(application: Dashboard, scope: Message, body: bytes) -> HttpResponse:
    response, incoming = HttpResponse(), asyncio.Queue[Message]()
    incoming.put_nowait({"type": "http.request", "body": body})

    async def send(message: Message) -> None:
        response.write(message.get("body", b""))
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", ()):
            if name == b"set-cookie":
                response.cookies.load(value.decode("latin-1"))
            else:
                response[name.decode()] = value.decode("latin-1")

    await application(scope, incoming.get, send)
    return response
