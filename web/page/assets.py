"""The built editor."""

from pathlib import Path

from aiohttp import web

BUNDLE = Path(__file__).parent / "bundle"

# Stated here, because the system's own table of types is often wrong on Windows.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
    ".woff2": "font/woff2",
}
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'",
}

routes = web.RouteTableDef()


@routes.get("/")
async def page(request: web.Request) -> web.FileResponse:
    return _file(BUNDLE / "index.html")


@routes.get(r"/assets/{name:[\w-]+\.(css|js|svg|txt|woff2)}")
async def asset(request: web.Request) -> web.FileResponse:
    return _file(BUNDLE / "assets" / request.match_info["name"])


def _file(path: Path) -> web.FileResponse:
    return web.FileResponse(path, headers={**_HEADERS, "Content-Type": _TYPES[path.suffix]})
