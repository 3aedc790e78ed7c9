"""Reads the target of `ssh`."""

import re

from checkerd.language.values import brief

_TARGET = re.compile(
    r"(?P<user>\w[\w.@-]*@)?(?:(?P<bare>[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*)"
    r"|(?:(?P<name>\w[\w.-]*)|\[(?P<address>[0-9a-f:.]+)])(?::(?P<port>[0-9]{1,5}))?)",
    re.ASCII | re.IGNORECASE,
)


def read_ssh_target(text: str) -> tuple[str, int | None]:
    """Returns the destination and the port. Raises ValueError, so that no value can pass for an option of ssh."""
    target = _TARGET.fullmatch(text.strip())
    port = int(target["port"]) if target and target["port"] else None
    if not target or not (port is None or 0 < port < 65536):
        raise ValueError(f"{brief(text)} is not an ssh target; write host, user@host or user@host:port")
    return (target["user"] or "") + (target["bare"] or target["name"] or target["address"]), port
