"""Fills the templates, and builds links that hold under any prefix."""

import functools
import http
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, unquote, urlencode

import jinja2
import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from qworker.dashboard import charts
from qworker.dashboard.fields import FILTER_NAMES
from qworker.util import durations
from qworker.util.durations import moment
from qworker.util.text import one_line, plural, printable, shorten
from qworker.version import __version__

_NOTICE = "qworker_notice"


def render(request: Request, page: str, code: int = 200, /, **values: Any) -> Response:
    # A live update, perhaps of another tab, must leave the notice to the page that it is for.
    notice = "" if "x-live" in request.headers else unquote(request.cookies.get(_NOTICE, ""))
    text = _templates.get_template(f"{page}.html").render(
        app_name=request.app.state.store.name,
        url=functools.partial(link, request),
        here=functools.partial(here, request),
        query=request.query_params,
        notice=notice,
        phrase=http.HTTPStatus(code).phrase,
        code=code,
        **values,
    )
    response = HTMLResponse(text, code)
    if notice:
        response.delete_cookie(_NOTICE, link(request, "/"))
    return response


def redirect(request: Request, path: str, notice: str = "") -> Response:
    # With a second slash, the path would name another site.
    response = RedirectResponse(link(request, "/" + path.lstrip("/")), 303)
    if notice:
        value = quote(one_line(notice, 300))
        response.set_cookie(_NOTICE, value, 30, path=link(request, "/"), httponly=True)
    return response


def link(request: Request, path: str, /, **query: object) -> str:
    return quote(_prefix(request)) + _with_query(path, query)


def here(request: Request, /, **changes: object) -> str:
    """This page's path below the prefix, with changes to its query."""
    path = quote(request.scope["path"].removeprefix(_prefix(request)))
    return _with_query(path, {**request.query_params, **changes, "token": None})


def _prefix(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def _with_query(path: str, query: dict[str, object]) -> str:
    text = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{text}" if text else path


def _json(value: Any, limit: int = 20_000) -> str:
    return shorten(msgspec.json.format(msgspec.json.encode(value)).decode(), limit)


def _arguments(args: dict[str, Any] | None) -> str:
    pairs = (f"{name}={msgspec.json.encode(v).decode()[:200]}" for name, v in (args or {}).items())
    return " ".join(pairs)[:200]


def _shown(value: object) -> object:
    if type(value) is str:
        return printable(value)
    return "" if value is None else value


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    auto_reload=False,
    finalize=_shown,
    lstrip_blocks=True,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.globals.update(
    charts=charts, filter_names=FILTER_NAMES, plural=plural, version=__version__
)
_templates.filters.update(
    age=lambda at: round((datetime.now(UTC) - at).total_seconds()),
    arguments=_arguments,
    json=_json,
    moment=lambda seconds: moment((seconds or 0) * 1000),
    number="{:,.12g}".format,
    span=durations.human,
)
