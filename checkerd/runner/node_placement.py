"""Tells whether `run-on-node` and `run-on-vip` place a run on this machine."""

import math
import socket
import time
import uuid
from contextlib import suppress

from checkerd.config.settings import Settings
from checkerd.runner.full_name import full_name_of


class Node:
    """Goes by its name and uuid, and by aliases: its short name, and the host's names if it is named after the host."""

    def __init__(self, settings: Settings) -> None:
        host = socket.gethostname()
        self.name = settings.node.name or host
        self.uuid = settings.node.uuid or _machine_uuid(self.name)
        is_named_after_host = self.name.lower() in _long_and_short(host)
        self.full_name = full_name_of(host) if is_named_after_host else None
        self._plain_names = _long_and_short(host if is_named_after_host else self.name)  # they need no lookup
        # The aliases that fit no other node. It is None except in a cluster's daemon, where only these count.
        self.granted_aliases: frozenset[str] | None = None
        self.vip = settings.cluster.vip
        # On the monotonic clock. A lone node needs no lease.
        self.lease_until = -math.inf if settings.cluster.database else math.inf

    @property
    def holds_vip(self) -> bool:
        return _has_address(self.vip) if self.vip else time.monotonic() < self.lease_until

    @property
    def aliases(self) -> frozenset[str]:
        """Returns the aliases that are known so far, in lower case."""
        full_name = self.full_name.known if self.full_name else None
        return frozenset(filter(None, (*self._plain_names, full_name))) - {self.name.lower()}

    def is_called(self, name_or_uuid: str) -> bool:
        """Returns whether this means this node. Only a name with a dot that fits nothing else can cause a lookup."""
        wanted = name_or_uuid.lower()
        if wanted == self.name.lower() or wanted.replace("-", "") == self.uuid.lower().replace("-", ""):
            return True
        if self.granted_aliases is not None:
            return wanted in self.granted_aliases
        return wanted in self._plain_names or bool("." in wanted and self.full_name and wanted == self.full_name.get())

    def objection(self, run_on_node: str | None, run_on_vip: bool) -> str | None:
        """Returns the reason why a run with these keys does not belong here, if there is one."""
        if run_on_node and not self.is_called(run_on_node):
            return f"run-on-node asks for '{run_on_node}', and this node is '{self.name}' ({self.uuid})"
        if run_on_vip and not self.holds_vip:
            what = f"the VIP {self.vip}" if self.vip else "the cluster's lease"
            return f"run-on-vip asks for the node that holds {what}, and this one does not"
        return None


def _long_and_short(name: str) -> tuple[str, str]:
    return name.lower(), name.lower().partition(".")[0]


def _machine_uuid(name: str) -> str:
    with suppress(OSError, ValueError), open("/etc/machine-id") as file:
        return str(uuid.UUID(file.read().strip()))
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def _has_address(address: str) -> bool:
    # Binding to it would prove nothing: hosts with a VIP often set ip_nonlocal_bind.
    import ifaddr

    held = (entry.ip for adapter in ifaddr.get_adapters() for entry in adapter.ips)
    return address in (ip if isinstance(ip, str) else ip[0] for ip in held)
