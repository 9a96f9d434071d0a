"""What holds for every request: it only reads, it is meant for us, and its answer can run nothing foreign."""

import re
from collections.abc import Iterable

from flask import Flask, Response, request
from werkzeug.exceptions import BadRequest, MethodNotAllowed

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
# These do not fall back on `default-src`.
BOUNDS = "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

_METHODS = ("GET", "HEAD")
_OWN_FILES = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'"
_HEADERS = {
    "Content-Security-Policy": f"{_OWN_FILES}; {BOUNDS}",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class UnknownHost(BadRequest):
    """Whoever asks learns nothing, not even which sources are away."""


def guard(app: Flask, hosts: Iterable[str]) -> None:
    allowed = {each.lower().rstrip(".") for each in (*LOOPBACK_NAMES, *hosts)}

    @app.before_request
    def refuse() -> None:
        # A stranger's page can point its own name at this address, and would then be allowed to read us.
        host = re.sub(r"\.?(:[0-9]*)?$", "", request.headers.get("Host", "")[:300].lower(), count=1)
        if host not in allowed:
            raise UnknownHost("The console does not answer this host name: add it with --allowed-host.")
        if request.method not in _METHODS:
            raise MethodNotAllowed(_METHODS, "The console only reads: use GET.")

    @app.after_request
    def protect(response: Response) -> Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response
