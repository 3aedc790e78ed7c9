"""Checks the host, origin and login of every request, and adds security headers to every answer."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit
from zlib import crc32

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from checkerd.base.errors import Refused
from checkerd.config.web import WebSection
from checkerd.web.keys import Key, Keys

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


class Denied(Refused):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class AccessPolicy:
    def __init__(self, web: WebSection, keys: Keys, port: int, *, is_on_loopback: bool) -> None:
        self.keys = keys
        self._url = web.url
        self._hosts = {*_LOOPBACK_NAMES, web.listen[0].lower(), urlsplit(web.url or "").hostname} - {None, "0.0.0.0"}
        self._takes_any_address = not is_on_loopback
        # Cookies ignore ports, and two dashboards may be tunnelled to one machine.
        self.cookie = f"checkerd-{crc32(f'{socket.gethostname()}:{port}'.encode()):08x}"

    def is_secure(self, request: Request) -> bool:
        url = urlsplit(self._url or "")
        return url.scheme == "https" and (
            _host_of(request) == url.hostname or request.headers.get("x-forwarded-proto") == "https"
        )

    def admit(self, request: Request) -> Key | None:
        """Returns the key of who is asking, or None on a path that is open to all. Raises Denied."""
        self._check_host(request)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        has_token = scheme.lower() == "bearer"
        acts_by_cookie = request.method not in ("GET", "HEAD") and not has_token and self.cookie in request.cookies
        self._check_origin(request, is_needed=acts_by_cookie)
        path = request.scope["path"]
        if path == "/login" or path.startswith("/static/"):
            return None
        secret, kind = (token.strip(), "token") if has_token else (request.cookies.get(self.cookie, ""), "session")
        if key := self.keys.find(secret, kind):
            return key
        advice = "with 'checker web token create NAME'"
        if has_token:
            raise Denied(401, f"this token is unknown, revoked or expired; make one {advice}")
        raise Denied(401, f"send 'Authorization: Bearer TOKEN'; make a token {advice}")

    def _check_host(self, request: Request) -> None:
        """Refuses an unknown host name, which could be an attacker's that is pointed at this address."""
        host = _host_of(request)
        with suppress(ValueError):
            if self._takes_any_address and ipaddress.ip_address(host or ""):
                return
        if host not in self._hosts:
            raise Denied(400, "this is not a name that the dashboard answers to; set 'web.url' in checkerd.yaml")

    def _check_origin(self, request: Request, *, is_needed: bool) -> None:
        origin = request.headers.get("origin")
        is_own = origin is not None and origin in (self._url, f"http://{request.headers['host']}")
        if not is_own and (origin is not None or is_needed):
            raise Denied(
                403, "this request does not come from the dashboard's own pages; behind a proxy, set 'web.url'"
            )


class AccessMiddleware:
    def __init__(self, app: ASGIApp, policy: AccessPolicy, refuse: Callable[[Request, Exception], Response]) -> None:
        self._app = app
        self._policy = policy
        self._refuse = refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, app = Request(scope), self._app
        try:
            request.state.key = self._policy.admit(request)
        except Denied as denial:
            request.state.key = None
            app = self._refuse(request, denial)
        await app(scope, receive, send_with_headers)


def _host_of(request: Request) -> str | None:
    host = request.headers.get("host", "")
    with suppress(ValueError):
        parts = urlsplit(f"//{host}")
        if parts.netloc == host and "@" not in host and parts.port != 0:
            return parts.hostname
    return None
