"""Makes one web request and reads its answer, for `http` and for notifiers."""

import base64
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpcore

from checkerd import __version__
from checkerd.process.http_address import Address, proxy_for
from checkerd.process.http_body import UnreadableBody, decoded
from checkerd.process.tls import shared_context

_USUAL_HEADERS = {"User-Agent": f"checkerd/{__version__}", "Accept-Encoding": "identity", "Connection": "close"}


class WebError(Exception):
    """Says why there is no whole answer, without the request's credentials."""


class HttpRequest(NamedTuple):
    method: str
    url: str  # a user and password in it become basic authentication
    headers: Mapping[str, str]
    body: bytes | None


class HttpResponse:
    def __init__(self, response: httpcore.Response, method: str) -> None:
        self._response = response
        self._has_body = method != "HEAD" and response.status not in (204, 304)
        self.status = response.status
        self.reason = response.extensions["reason_phrase"].decode(errors="replace")

    def header(self, name: str) -> str:
        """Returns the header's values with commas between them. `name` must be in lower case."""
        return os.fsdecode(b", ".join(value for key, value in self._response.headers if key.lower() == name.encode()))

    def body(self) -> Iterator[bytes]:
        """Yields the body uncompressed, and in UTF-8 if it names another charset. Raises WebError."""
        if self._has_body and self.header("content-length") != "0":
            with _as_web_error():
                pieces = self._response.iter_stream()
                yield from decoded(pieces, self.header("content-encoding"), self.header("content-type"))


@contextmanager
def answer_to(request: HttpRequest, silence_limit: float | None = None) -> Iterator[HttpResponse]:
    """Yields the final answer once its headers have come, and follows no redirect. Raises WebError."""
    with _as_web_error():
        address = Address.of(request.url)
        proxy = proxy_for(address, os.environ)
        headers = _headers(request, address)
        for_proxy = [headers.pop("proxy-authorization")] if proxy and "proxy-authorization" in headers else []
        trust = shared_context() if "https" in (address.scheme, proxy and proxy.scheme) else None
        via = proxy and httpcore.Proxy(
            httpcore.URL(scheme=proxy.scheme, host=proxy.host, port=proxy.port, target="/"),
            auth=proxy.login,
            headers=for_proxy,
            ssl_context=trust if proxy.scheme == "https" else None,
        )
        pool = httpcore.ConnectionPool(ssl_context=trust, proxy=via)
        extensions: dict[str, Any] = {"timeout": dict.fromkeys(("connect", "read", "write"), silence_limit)}
        if proxy and ":" in address.host:
            extensions["trace"] = _without_brackets_for_tls
        host = address.host_in_url if proxy else address.host
        url = httpcore.URL(scheme=address.scheme, host=host, port=address.stated_port, target=address.target)
        sent = httpcore.Request(
            request.method, url, headers=[*headers.values()], content=request.body, extensions=extensions
        )
        response = pool.handle_request(sent)
    with pool:
        yield HttpResponse(response, request.method)


def _headers(request: HttpRequest, address: Address) -> dict[str, tuple[bytes, bytes]]:
    """Returns each header's name and value, by its name in lower case."""
    usual = {"Host": address.authority} | _USUAL_HEADERS
    if address.login:
        usual["Authorization"] = f"Basic {base64.b64encode(b':'.join(address.login)).decode()}"
    if request.body is not None:
        usual["Content-Type"] = "application/x-www-form-urlencoded"
    if request.body is not None or request.method in ("POST", "PUT", "PATCH"):
        usual["Content-Length"] = str(len(request.body or b""))
    pairs = *usual.items(), *request.headers.items()
    headers = {name.lower(): (name.encode(), os.fsencode(value).strip()) for name, value in pairs}
    if "transfer-encoding" in headers:
        headers.pop("content-length", None)
    return headers


def _without_brackets_for_tls(event: str, arguments: dict[str, Any]) -> None:
    # httpcore has one spelling of an IPv6 address for the proxy, which needs brackets, and for the certificate.
    if "server_hostname" in arguments:
        arguments["server_hostname"] = arguments["server_hostname"].strip("[]")


@contextmanager
def _as_web_error() -> Iterator[None]:
    try:
        yield
    except httpcore.RemoteProtocolError as error:
        raise WebError(f"the answer was cut off, or is not HTTP: {error}") from None
    except httpcore.LocalProtocolError:
        raise WebError("a header cannot be sent; check for control characters and a wrong Content-Length") from None
    except httpcore.ProxyError as error:
        raise WebError(f"the proxy answered {error}") from None
    except (httpcore.NetworkError, httpcore.TimeoutException, UnreadableBody, OSError, ValueError) as error:
        raise WebError(str(error) or type(error).__name__) from None
