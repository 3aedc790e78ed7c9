"""Tells whether `run-on-node` and `run-on-vip` place a run on this machine."""

import math
import socket
import time
import uuid
from contextlib import suppress

from checkerd.config.settings import Settings


class Node:
    def __init__(self, settings: Settings) -> None:
        self.name = settings.node.name or socket.gethostname()
        self.uuid = settings.node.uuid or _machine_uuid(self.name)
        self.vip = settings.cluster.vip
        # On the monotonic clock. A lone node needs no lease.
        self.lease_until = -math.inf if settings.cluster.database else math.inf

    @property
    def holds_vip(self) -> bool:
        return _has_address(self.vip) if self.vip else time.monotonic() < self.lease_until

    def is_called(self, name_or_uuid: str) -> bool:
        wanted = name_or_uuid.lower()
        return wanted == self.name.lower() or wanted.replace("-", "") == self.uuid.lower().replace("-", "")

    def objection(self, run_on_node: str | None, run_on_vip: bool) -> str | None:
        """Returns the reason why a run with these keys does not belong here, if there is one."""
        if run_on_node and not self.is_called(run_on_node):
            return f"run-on-node asks for '{run_on_node}', and this node is '{self.name}' ({self.uuid})"
        if run_on_vip and not self.holds_vip:
            what = f"the VIP {self.vip}" if self.vip else "the cluster's lease"
            return f"run-on-vip asks for the node that holds {what}, and this one does not"
        return None


def _machine_uuid(name: str) -> str:
    with suppress(OSError, ValueError), open("/etc/machine-id") as file:
        return str(uuid.UUID(file.read().strip()))
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, name))


def _has_address(address: str) -> bool:
    # Binding to it would prove nothing: hosts with a VIP often set ip_nonlocal_bind.
    import ifaddr

    held = (entry.ip for adapter in ifaddr.get_adapters() for entry in adapter.ips)
    return address in (ip if isinstance(ip, str) else ip[0] for ip in held)
