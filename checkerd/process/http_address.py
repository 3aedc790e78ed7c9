"""Works out where a web request goes: the server that a URL names, and the proxy on the way to it."""

import ipaddress
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

_USUAL_PORTS = {"http": 80, "https": 443}
_SYNTAX = "%/:=&?~#+!$,;'@()*[]"


class Address(NamedTuple):
    scheme: str
    host: str  # in ASCII, with no brackets
    port: int
    target: str  # the path and the query
    login: tuple[bytes, bytes] | None

    @classmethod
    def of(cls, url: str) -> Self:
        """Parses the URL. Raises ValueError, which does not quote it."""
        parts = urlsplit(url)
        if parts.scheme not in _USUAL_PORTS or not parts.hostname:
            raise ValueError("it is not an http or https URL")
        target = quote(os.fsencode((parts.path or "/") + (f"?{parts.query}" if parts.query else "")), _SYNTAX)
        user, password = (unquote_to_bytes(os.fsencode(part or "")) for part in (parts.username, parts.password))
        port = parts.port or _USUAL_PORTS[parts.scheme]
        login = (user, password) if user or password else None
        return cls(parts.scheme, _ascii_name(unquote(parts.hostname)), port, target, login)

    @property
    def origin(self) -> tuple[str, str, int]:
        return self.scheme, self.host, self.port

    @property
    def host_in_url(self) -> str:
        return f"[{self.host.partition('%')[0]}]" if ":" in self.host else self.host

    @property
    def stated_port(self) -> int | None:
        return None if self.port == _USUAL_PORTS[self.scheme] else self.port

    @property
    def authority(self) -> str:
        return self.host_in_url + (f":{self.port}" if self.stated_port else "")


def _ascii_name(host: str) -> str:
    if host.isascii():
        return host.lower()
    # Not Python's codec, which follows the rules of 2003 and takes straße.de for strasse.de.
    import idna

    labels = idna.uts46_remap(host, std3_rules=False).split(".")
    return ".".join(label if label.isascii() else idna.alabel(label).decode() for label in labels)


def proxy_for(address: Address, environment: Mapping[str, str]) -> Address | None:
    """Returns the proxy that the usual variables name for that address. Raises ValueError."""
    name = f"{address.scheme}_proxy"
    proxy, exempt = (environment.get(each, environment.get(each.upper(), "")).strip() for each in (name, "no_proxy"))
    if not proxy or any(entry == "*" or _covers(entry, address) for entry in exempt.replace(",", " ").split()):
        return None
    try:
        return Address.of(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        raise ValueError(f"{name} must be an http or https URL, like http://proxy.example.com:3128") from None


def _covers(entry: str, address: Address) -> bool:
    """Returns whether an entry of no_proxy (a domain, an address or a range, perhaps with a port) applies."""
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", entry):
        return int(with_port[2]) == address.port and _covers(with_port[1], address)
    with suppress(ValueError):
        if ":" in address.host or address.host.replace(".", "").isdecimal():
            network = ipaddress.ip_network(re.sub(r"[][]", "", entry), strict=False)
            return ipaddress.ip_address(address.host) in network
        return f".{address.host.rstrip('.')}".endswith(f".{_ascii_name(entry.lstrip('*').strip('.'))}")
    return False
