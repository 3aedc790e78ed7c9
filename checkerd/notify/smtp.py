"""One conversation with an SMTP server."""

import base64
import ipaddress
import smtplib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import unquote, urlsplit

from checkerd.notify.notice import DeliveryError
from checkerd.process.tls import shared_context

_GOODBYE_WAIT = 2


@contextmanager
def session(url: str) -> Iterator[smtplib.SMTP]:
    """Greeted, encrypted and logged in."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if parts.scheme == "smtps":
        server: smtplib.SMTP = smtplib.SMTP_SSL(host, parts.port or 465, context=shared_context())
    else:
        server = smtplib.SMTP(host, parts.port or 25)
    with closing(server):
        server.ehlo_or_helo_if_needed()
        # A local relay usually has a self-signed certificate, and nothing to gain from TLS.
        if parts.scheme == "smtp" and (parts.username or not _is_local(host)):
            if server.has_extn("starttls"):
                server.starttls(context=shared_context())
                server.ehlo_or_helo_if_needed()
            elif parts.username and not _is_local(host):
                raise DeliveryError(f"{host} offers no TLS, so the password was not sent; try smtps://")
        if parts.username:
            _log_in(server, unquote(parts.username), unquote(parts.password or ""))
        yield server
        # The mail is taken by now, and a failure would have it sent again.
        with suppress(OSError):
            if server.sock:
                server.sock.settimeout(_GOODBYE_WAIT)
            server.quit()


def size_limit(server: smtplib.SMTP) -> int | None:
    size = server.esmtp_features.get("size", "")
    return (int(size) or None) if size.isdecimal() else None


def _log_in(server: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        server.login(user, password)
        return
    # The library sends only ASCII, though PLAIN is defined over UTF-8.
    code, said = server.docmd("AUTH", "PLAIN " + base64.b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, said)


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
