"""Opening the port, and serving on it until told to stop."""

import ipaddress
import socket

from aiohttp import web

BACKLOG = 1024


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, backlog=BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0].rstrip(".")
        cure = "Try another --port or --listen."
        raise OSError(f"Cannot listen on {address}, port {port}: {reason}. {cure}") from None


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve_forever(app: web.Application, listener: socket.socket, greeting: str) -> None:
    """Returns after an interrupt or a termination signal, once running jobs have stopped."""
    web.run_app(
        app,
        sock=listener,
        backlog=BACKLOG,
        print=lambda _: print(greeting, flush=True),
        access_log=None,
        shutdown_timeout=2,
    )
