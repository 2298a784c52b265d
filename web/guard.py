"""Keeps other sites' pages, open in the user's browser, away from this server."""

import ipaddress
from collections.abc import Iterable

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from yarl import URL


def same_site_only(allowed_hosts: Iterable[str]) -> Middleware:
    """A page can point a name of its own at this machine, so names must be known in advance."""
    names = {"localhost", *(name.lower() for name in allowed_hosts)}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "localhost").lower()
        if not _is_known(host, names):
            raise web.HTTPForbidden(text="Unknown host name. Start the server with --allow-host.")
        if _is_from_elsewhere(request, host):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        return await handler(request)

    return guard


async def add_safe_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["X-Frame-Options"] = "SAMEORIGIN"


def _is_known(host: str, names: set[str]) -> bool:
    try:
        name = URL(f"//{host}").host or ""
        return name in names or ipaddress.ip_address(name) is not None
    except ValueError:
        return False


def _is_from_elsewhere(request: web.Request, host: str) -> bool:
    if origin := request.headers.get("Origin"):
        return origin.lower().partition("://")[2] != host
    # A browser sends no Origin with an embedded picture. Following a link here is harmless.
    is_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    return request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
