"""The authorisation of `qworker dashboard`: one token, which a browser trades for a cookie."""

import hmac

from starlette.requests import Request
from starlette.responses import Response

from qworker.dashboard.fields import read_form
from qworker.dashboard.rendering import here, redirect, render


class TokenLogin:
    def __init__(self, token: str) -> None:
        self._token = token
        # Derived, so that the browser never stores the token.
        self._session = hmac.digest(token.encode(), b"session", "sha256").hex()
        # Ports share cookies, so each token gets a name of its own.
        self._cookie = "qworker_" + hmac.digest(token.encode(), b"name", "sha256").hex()[:8]

    async def __call__(self, request: Request) -> bool | Response:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        offered = request.query_params.get("token")
        if offered is None and (
            request.scope["path"].startswith("/static/")
            or _matches(request.cookies.get(self._cookie, ""), self._session)
            or (scheme.lower() == "bearer" and _matches(bearer, self._token))
        ):
            return True
        if offered is None and request.method == "POST":
            offered = (await read_form(request)).text("token")
        if not _matches(offered or "", self._token):
            response = render(request, "login", 401, was_wrong=bool(offered))
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        is_page = not request.scope["path"].startswith("/actions/")
        response = redirect(request, here(request) if is_page else "/")
        is_secure = request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, self._session, httponly=True, secure=is_secure)
        return response


def _matches(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.strip().encode(), secret.encode())
