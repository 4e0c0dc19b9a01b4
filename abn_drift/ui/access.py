"""Who may see the pages, and who may press their buttons.

Every request needs the token, or the cookie that a browser gets for it. A browser sends that cookie whichever
site makes it ask, so a button must also come with a key that only our own pages hold.
"""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request, session

from ..watch.pages.rendering import CONTENT_POLICY

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SAFE_METHODS = ("GET", "HEAD")


class Access:
    """Guards an application.

    Parameters
    ----------
    token : str
    names : sequence of str
        The host names under which it is served, beside "localhost" and any IP address.
    port : int
        Browsers share cookies among a host's ports, so the cookie is named after it.

    Attributes
    ----------
    form_key : str
        What a form must send as "key".
    """

    def __init__(self, token: str, names: Sequence[str], port: int) -> None:
        self._token = token
        self._names = {"localhost", *(name.lower() for name in names)}
        self._port = port
        self.form_key = self._derived("forms")

    def guard(self, app: Flask) -> None:
        """Check each of an application's requests, and tell browsers to keep other sites from its answers."""
        app.secret_key = self._derived("cookies")
        app.config.update(
            SESSION_COOKIE_NAME=f"abn-drift-{self._port}", SESSION_COOKIE_SAMESITE="Lax"
        )
        app.before_request(self._check)
        app.after_request(_with_headers)

    def _check(self) -> None:
        if not self._is_our_name(request.host):
            abort(
                HTTPStatus.FORBIDDEN,
                "Expected the name under which this page is served, got another. If that is yours, pass it "
                "to abn-drift ui as --allow-host.",
            )
        in_query = request.args.get("token", "")
        in_header = request.headers.get("Authorization", "").partition(" ")[2]
        if _is_same(in_query, self._token) or _is_same(in_header, self._token):
            session["has_token"] = True
        if not session.get("has_token"):
            abort(
                HTTPStatus.FORBIDDEN,
                "Expected a token, got none or another. Open the whole address that abn-drift ui printed.",
            )
        if request.method not in _SAFE_METHODS and not self._is_from_our_page():
            abort(
                HTTPStatus.FORBIDDEN,
                "Expected a button of this page. Load it again, and press that.",
            )

    def _is_our_name(self, host: str) -> bool:
        """Return whether a request's host is a name that we serve, or an IP address.

        This guards against DNS rebinding, in which another site points its own name at this machine.
        """
        name = _host_name(f"//{host}")
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._names
        return True

    def _is_from_our_page(self) -> bool:
        """Return whether a form was sent from one of our pages, which guards against request forgery.

        Browsers name a form's origin in their headers. The form's key protects those that do not.
        """
        is_foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
        origin = request.headers.get("Origin")
        if is_foreign or (origin and _host_name(origin) not in self._names_of_this_request()):
            return False
        return _is_same(request.form.get("key", ""), self.form_key)

    def _names_of_this_request(self) -> set[str]:
        """Return the host names that an origin may have. A proxy may ask under another than the browser."""
        return {*self._names, _host_name(f"//{request.host}")}

    def _derived(self, purpose: str) -> str:
        """Return a secret for one purpose, which does not reveal the token."""
        return hmac.new(
            self._token.encode(errors="replace"), purpose.encode(), "sha256"
        ).hexdigest()


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
