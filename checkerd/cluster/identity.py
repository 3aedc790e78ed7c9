"""Says how this node is known in its cluster."""

import os
import uuid
from contextlib import suppress
from typing import NamedTuple

import msgspec

from checkerd.base.syscalls import boot_id
from checkerd.runner.shared_resources import Resources

STORE_FACT = "cluster/store"
_ALIASES_FACT = "cluster/aliases"


class Identity(NamedTuple):
    uuid: str
    store: str  # it changes if the state folder is lost
    incarnation: str  # it differs between two daemons that could be alive at once, even on clones of one machine


class _Aliases(NamedTuple):
    name: str  # the node's, when it had them
    full_name: str | None
    granted: frozenset[str]


class StoredAliases:
    """Keeps the node's aliases in its store, so that they hold after a restart with the database or DNS away."""

    def __init__(self, resources: Resources) -> None:
        self._store, self._node = resources.store, resources.node
        self._stored = _Aliases(self._node.name, None, frozenset())
        with suppress(msgspec.DecodeError):
            self._stored = msgspec.json.decode(self._store.read_one("facts", _ALIASES_FACT) or b"", type=_Aliases)

    def restore(self) -> None:
        """Gives the node what it had, unless it was renamed. From then on, only granted aliases count."""
        node, is_same = self._node, self._stored.name == self._node.name
        if is_same and node.full_name and not node.full_name.known:
            node.full_name.known = self._stored.full_name
        node.granted_aliases = node.aliases & self._stored.granted if is_same else frozenset()

    def grant(self, aliases: list[str]) -> None:
        """Lets the node go by those of these aliases that are its own, and by no others."""
        node = self._node
        node.granted_aliases = node.aliases.intersection(aliases)
        now = _Aliases(node.name, node.full_name.known if node.full_name else None, node.granted_aliases)
        if now != self._stored:
            self._stored = now
            self._store.put("facts", _ALIASES_FACT, msgspec.json.encode(now))


def identity_of(resources: Resources) -> Identity:
    if not (store := (resources.store.read_one("facts", STORE_FACT) or b"").decode()):
        resources.store.put("facts", STORE_FACT, (store := new_store_id()).encode())
    folder = os.stat(resources.settings.places.state_dir).st_ino
    return Identity(cluster_uuid(resources.node.uuid), store, f"{boot_id()}/{store}/{folder}")


def new_store_id() -> str:
    return os.urandom(8).hex()


def cluster_uuid(node_uuid: str) -> str:
    """Returns the one spelling of a node's uuid. One that is free text goes by a UUID made from that."""
    with suppress(ValueError):
        return str(uuid.UUID(node_uuid))
    return str(uuid.uuid5(uuid.NAMESPACE_OID, node_uuid.lower()))
