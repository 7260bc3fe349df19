"""Serves the dashboard as a view behind Django's login and permissions."""

import functools
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db import connections
from django.http import HttpRequest, HttpResponse
from django.urls import NoReverseMatch, reverse
from django.views.decorators.csrf import csrf_exempt

from qworker.contrib.django.finding import project_app
from qworker.dashboard import Dashboard
from qworker.dashboard.blocking import respond

if TYPE_CHECKING:
    from starlette.responses import Response

_VIEW, _CHANGE = "qworker.view_dashboard", "qworker.change_dashboard"


# The dashboard itself refuses a change that comes from another site.
@csrf_exempt
@login_not_required  # It sends visitors to the login itself.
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
    refusal = f"You may look, but a change needs the permission {_CHANGE}."
    scope, is_allowed = _scope_of(request, prefix), is_reading or may_change
    return _for_django(respond(_application(), scope, request.body, "" if is_allowed else refusal))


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
    return Dashboard(project_app(), authorize=lambda _: False)  # `respond` does not ask it.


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


def _for_django(answer: Response) -> HttpResponse:
    response = HttpResponse(bytes(answer.body), status=answer.status_code)
    for name, value in answer.headers.items():
        if name == "set-cookie":
            response.cookies.load(value)
        else:
            response[name] = value
    return response
