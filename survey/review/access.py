"""Lets in only the browser that was given the address.

Any user of the machine can reach a loopback port, and any site can have a browser call one. So
every path begins with a secret. It is no cookie, since browsers send those to all ports of a host.
"""

import hmac

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

HOST = "127.0.0.1"
_OWN_NAMES = {HOST, "localhost"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(secret: str) -> Middleware:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.raw_path.removeprefix("/").partition("/")[0]
        if not hmac.compare_digest(given.encode(errors="replace"), secret.encode()):
            raise web.HTTPForbidden(text="Open the whole address that callosity review printed.")
        if _is_foreign(request):
            raise web.HTTPForbidden(text="Only the review's own page may call it.")
        response = await handler(request)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return guarded


def _is_foreign(request: web.Request) -> bool:
    """Even with the secret. The port is not compared, as an SSH tunnel may change it."""
    own = f"http://{request.host}"
    is_form = request.method == "POST" and request.content_type != "application/json"
    return (
        request.host.partition(":")[0] not in _OWN_NAMES
        or request.headers.get("Origin", own) != own
        or is_form
    )
