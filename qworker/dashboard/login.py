"""The authorisation of `qworker dashboard`: one token, which a browser trades for a cookie."""

import hmac

from starlette.requests import Request
from starlette.responses import Response

from qworker.dashboard.fields import Fields, read_form
from qworker.dashboard.rendering import CAN_SIGN_OUT, here, path_of, redirect, render


class TokenLogin:
    def __init__(self, token: str) -> None:
        self._token = token
        # Derived, so that the browser never stores the token.
        self._session = hmac.digest(token.encode(), b"session", "sha256").hex()
        # Ports share cookies, so each token gets a name of its own.
        self._cookie = "qworker_" + hmac.digest(token.encode(), b"name", "sha256").hex()[:8]

    async def __call__(self, request: Request) -> bool | Response:
        path, is_post = path_of(request), request.method == "POST"
        has_session = _matches(request.cookies.get(self._cookie, ""), self._session)
        if path == "/logout" and is_post:
            response = redirect(request, "/")
            response.delete_cookie(self._cookie)
            return response
        # The sign-in form has a path of its own, so that it can never be taken for an action.
        if path == "/login":
            form = await read_form(request) if is_post else Fields()
            if has_session:
                return redirect(request, form.back())
            return self._sign_in(request, form.get("token", ""), form.back())
        if (offered := request.query_params.get("token")) is not None and not is_post:
            return self._sign_in(request, offered, here(request))
        if has_session:
            request.scope[CAN_SIGN_OUT] = True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        is_program = scheme.lower() == "bearer" and _matches(bearer, self._token)
        if has_session or is_program or path.startswith("/static/"):
            return True
        if not is_post:
            return _form(request, here(request))
        problem = "You were signed out, so nothing was done."
        return _form(request, (await read_form(request)).back(), problem)

    def _sign_in(self, request: Request, offered: str, address: str) -> Response:
        if not _matches(offered, self._token):
            return _form(request, address, "That is not the token." if offered else "")
        response, is_secure = redirect(request, address), request.scope["scheme"] == "https"
        response.set_cookie(self._cookie, self._session, httponly=True, secure=is_secure)
        return response


def _form(request: Request, address: str, problem: str = "") -> Response:
    response = render(request, "login", 401, address="/" + address.lstrip("/"), problem=problem)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _matches(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.strip().encode(), secret.encode())
