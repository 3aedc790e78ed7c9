"""Gives Apprise checkerd's trust in certificates, and notes the statuses that Apprise keeps to itself."""

import ssl
from contextvars import ContextVar
from functools import cache
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from checkerd.process.tls import client_context

_statuses: ContextVar[list[int]] = ContextVar("statuses")


def watch_statuses() -> list[int]:
    """Returns a list that gets the status of each answer that this thread's requests have from now on."""
    statuses: list[int] = []
    _statuses.set(statuses)
    return statuses


@cache
def _context() -> ssl.SSLContext:
    return client_context()


class _Adapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> tuple[Any, Any]:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":
            # A client's certificate is loaded into the context, so that one cannot be shared.
            pool["ssl_context"] = client_context() if cert else _context()
        return host, pool

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        _statuses.get([]).append(resp.status)
        return super().build_response(req, resp)


def replace_defaults() -> None:
    """Changes this whole process, since Apprise takes no session for the web and no context for mail, IRC or XMPP."""
    requests.sessions.HTTPAdapter = _Adapter  # type: ignore[attr-defined]
    ssl.create_default_context = lambda *purpose, **authorities: client_context()
