"""Who may use the console: its own page, with this run's token."""

import re
import secrets

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

API = "/api/"
# Any port, as a tunnel may change it. A rebound DNS name is none of these.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guard(token: str) -> Middleware:
    """The page's files say nothing of the cell, and need no token.

    The token is no cookie, because a browser would send that to every port of this host.
    """

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get(hdrs.HOST, "")
        if not _LOOPBACK.fullmatch(host):
            raise web.HTTPForbidden(text="The console answers only to 127.0.0.1 and localhost.")
        if request.headers.get(hdrs.ORIGIN, f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Only the console's own page may use it.")
        given = request.query.get("token", "").encode(errors="replace")
        if request.path.startswith(API) and not secrets.compare_digest(given, token.encode()):
            raise web.HTTPUnauthorized(text="Open the whole address that rtctl printed.")
        return await handler(request)

    return check


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
