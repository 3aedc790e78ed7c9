"""Says how this node is known in its cluster."""

import os
import uuid
from contextlib import suppress
from typing import NamedTuple

from checkerd.base.syscalls import boot_id
from checkerd.runner.shared_resources import Resources

STORE_FACT = "cluster/store"


class Identity(NamedTuple):
    uuid: str
    store: str  # it changes if the state folder is lost
    incarnation: str  # it differs between two daemons that could be alive at once, even on clones of one machine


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
