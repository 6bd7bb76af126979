"""Starts viser on exactly one address, for the viewer's own page only."""

import contextlib
import errno
import functools
import io
import ipaddress
import os
import re
import socket
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any

import viser
from typing_extensions import override
from websockets.asyncio import server as websockets_server
from websockets.datastructures import Headers

from realward_hardware.errors import InputError, RealwardError

# The browser loads nothing from elsewhere, and no other page can put this one in a frame.
_POLICY = (
    "default-src 'self' ws://{host} blob: data: 'unsafe-inline' 'unsafe-eval'; "
    "frame-ancestors 'none'"
)
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")


class _Server(viser.ViserServer):
    @override
    def request_share_url(self, verbose: bool = True) -> None:
        """Do nothing, where viser would open a tunnel to the internet for any client that asks."""


@contextlib.contextmanager
def serving(host: str, port: int) -> Iterator[viser.ViserServer]:
    """Serve the page at this address until the block ends. The port 0 picks a free one."""
    with _listening(host, port) as listener:
        serve, used = websockets_server.serve, []

        # viser offers no way to pass a socket or to check a request, so its one call is wrapped.
        def guarded(handler: Any, *_address: Any, process_request: Any, **options: Any) -> Any:
            used.append(True)
            check = functools.partial(_answer, process_request, _names_of(host))
            return serve(handler, sock=listener, process_request=check, **options)

        with contextlib.redirect_stdout(io.StringIO()):  # its banner
            websockets_server.serve = guarded  # type: ignore[misc, assignment]
            try:
                server = _Server("127.0.0.1", 0, verbose=False)
            finally:
                websockets_server.serve = serve  # type: ignore[misc]
        try:
            if not used:
                raise RealwardError(
                    f"viser {viser.__version__} starts its server in a way that Realward cannot "
                    "guard. Install the version in constraints.txt."
                )
            yield server
        finally:
            with contextlib.redirect_stdout(io.StringIO()):
                server.stop()


def url_of(host: str, port: int) -> str:
    """Return the address to open in a browser on this machine."""
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def is_loopback(host: str) -> bool:
    """Return whether only this machine can reach a server at `host`."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _listening(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        if os.name == "posix":  # on Windows, this would share a port that is in use
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
        listener.listen()
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        listener.close()
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"port={port} is in use on {host}. Choose another, or port=0 for any free one."
            ) from None
        raise InputError(f"Cannot listen on host={host}, port={port}: {error}.") from None
    return listener


def _names_of(host: str) -> set[str]:
    machine = socket.gethostname().lower()
    return {
        "localhost",
        host.lower(),
        *(() if is_loopback(host) else (machine, f"{machine}.local")),
    }


def _refusal(headers: Headers, names: set[str]) -> str:
    """Another site can point its own name at this machine, but it cannot forge these headers."""
    hosts, origins = ([v.lower() for v in headers.get_all(name)] for name in ("Host", "Origin"))
    found = _HOST_HEADER.fullmatch(hosts[0]) if len(hosts) == 1 else None
    if not found or not (_address(name := found[1] or found[2]) or name in names):
        return "Open the viewer by its IP address, as localhost, or by the name given as host=.\n"
    if any(origin not in (f"http://{hosts[0]}", f"https://{hosts[0]}") for origin in origins):
        return "Only the viewer's own page may use it.\n"
    return ""


def _answer(files: Callable[..., Any], names: set[str], connection: Any, request: Any) -> Any:
    if refusal := _refusal(request.headers, names):
        return connection.respond(HTTPStatus.FORBIDDEN, refusal)
    if response := files(connection, request):  # else it is the page's WebSocket
        response.headers["Content-Security-Policy"] = _POLICY.format(host=request.headers["Host"])
    return response
