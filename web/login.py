"""The token that every request must carry, if the server has one."""

import hashlib
import hmac
from base64 import b64decode
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

LOGIN_PATHS = ("/sfumato/login", "/api/sfumato/login")
COOKIE_SECONDS = 30 * 24 * 3600

_FORM = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="dark light"><title>Sfumato</title>
<form method="post" action="{action}"
      style="font: 1rem system-ui; display: grid; gap: 1em; max-width: 22em; margin: 30vh auto">
<label for="token">{message}</label>
<input id="token" name="token" type="password" required autofocus><button>Sign in</button>
</form>"""


def token_only(token: str) -> Middleware:
    """A browser trades the token for a cookie, since pictures and sockets cannot set headers."""
    wanted = _digest(token)
    # Cookies ignore ports, so servers on one host need names of their own.
    cookie = f"sfumato-{_digest(wanted)[:8]}"

    def is_right(given: object) -> bool:
        return isinstance(given, str) and hmac.compare_digest(_digest(given.strip()), wanted)

    def sign_in(request: web.Request, page: str) -> web.Response:
        response = web.Response(status=303, headers={"Location": page})
        secure = request.headers.get("X-Forwarded-Proto", request.scheme) == "https"
        response.set_cookie(
            cookie, wanted, max_age=COOKIE_SECONDS, httponly=True, samesite="Lax", secure=secure
        )
        return response

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method == "POST" and request.path in LOGIN_PATHS:
            if is_right(await _token_in_form(request)):
                return sign_in(request, "../")
            return _form("login", "That is not this server's token. Try again.")
        if is_right(request.query.get("token")):
            # The redirect takes the token out of the address bar.
            return sign_in(request, "./") if request.path == "/" else await handler(request)
        has_cookie = hmac.compare_digest(_digest(request.cookies.get(cookie, "")), _digest(wanted))
        if has_cookie or is_right(_token_in_header(request)):
            return await handler(request)
        if request.path == "/":
            return _form("sfumato/login", "Enter the token of this Sfumato server.")
        raise web.HTTPUnauthorized(
            text="Send the server's token, as in: Authorization: Bearer TOKEN",
            headers={"WWW-Authenticate": "Bearer"},
        )

    return guard


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _token_in_header(request: web.Request) -> str | None:
    """Basic is for clients whose only setting is an address: http://any:TOKEN@host."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(value).decode().partition(":")[2]
    return value if scheme.lower() == "bearer" else None


async def _token_in_form(request: web.Request) -> object:
    """A stranger must not make the server take in a large body."""
    with suppress(ValueError, LookupError, web.RequestPayloadError):
        if request.content_type == "application/x-www-form-urlencoded":
            return (await request.clone(client_max_size=4096).post()).get("token")
    return None


def _form(action: str, message: str) -> web.Response:
    page = _FORM.format(action=action, message=message)
    headers = {"WWW-Authenticate": "Bearer"}
    return web.Response(status=401, text=page, content_type="text/html", headers=headers)
