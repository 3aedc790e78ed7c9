"""Takes this node's place in the table of nodes."""

import anyio

from checkerd import __version__
from checkerd.base.errors import Refused
from checkerd.cluster.connection import Connection
from checkerd.cluster.identity import Identity
from checkerd.cluster.migrations import ONE_NODE_AT_A_TIME
from checkerd.cluster.roster import disowning
from checkerd.language.zones import host_timezone_name, read_timezone
from checkerd.runner.shared_resources import Resources

_POLL_INTERVAL = 0.2
_UNSEEN_CONNECTIONS = 1_000_000  # more than an earlier daemon can have made without a commit
_FOUND = "INSERT INTO cluster (zone) SELECT %(zone)s WHERE NOT EXISTS (SELECT FROM cluster)"
_NAMESAKE = "SELECT uuid, name FROM nodes WHERE lower(name) = lower(%(name)s) AND uuid <> %(node)s"
# Two nodes with different settings could each take themselves for the VIP's holder.
_DISAGREEING = """
    SELECT name, vip FROM nodes
    WHERE vip IS DISTINCT FROM %(vip)s::text AND uuid <> %(node)s AND NOT is_stopped AND silent_at > now()
"""
_TAKE_PLACE = f"""
    INSERT INTO nodes (uuid, name, incarnation, version, vip, is_stopped, silent_at)
    SELECT %(node)s::text, %(name)s::text, %(incarnation)s, %(version)s, %(vip)s::text, false,
        now() + %(silent_after)s * interval '1s'
    WHERE NOT EXISTS ({_NAMESAKE}) AND NOT EXISTS ({_DISAGREEING})
    ON CONFLICT (uuid) DO UPDATE SET name = excluded.name, incarnation = excluded.incarnation, vip = excluded.vip,
        version = excluded.version, is_stopped = false, seen_at = now(), silent_at = excluded.silent_at,
        connection = nodes.connection + {_UNSEEN_CONNECTIONS}
    WHERE nodes.incarnation = excluded.incarnation OR nodes.is_stopped OR nodes.silent_at < now()
    RETURNING (SELECT zone FROM cluster), store, key_check, connection
"""


class Twin(Refused):
    """Says that another daemon is up under this node's uuid, so that both would run what is placed on it."""


async def enrol(connection: Connection, resources: Resources, identity: Identity) -> tuple[str, int]:
    """Takes the place once nobody else is in it, or raises Refused.

    Returns the cluster's time zone, and a number above those of this node's earlier connections.
    """
    node, vault, first_seen = resources.node, resources.store.vault, None
    own = {"name": node.name, "incarnation": identity.incarnation, "version": __version__, "vip": node.vip}
    own |= {"zone": host_timezone_name()}
    place = _TAKE_PLACE, {**own, "silent_after": resources.settings.cluster.silent_after}
    while not (rows := await connection.transact((ONE_NODE_AT_A_TIME, {}), (_FOUND, own), place)):
        for name, vip in await connection.ask(_DISAGREEING, **own):
            raise Refused(
                f"cluster.vip is {node.vip or 'not set'} here, and {vip or 'not set'} on the node '{name}'; "
                "make it the same, and to change it stop every node first"
            )
        for other, name in await connection.ask(_NAMESAKE, **own):
            raise Refused(
                f"the node {other} is already called '{name}'; set another node.name, "
                f"or if that one is gone for good, run on another node: checker node forget {other}"
            )
        for name, seen_at in await connection.ask(
            "SELECT name, extract(epoch FROM seen_at) FROM nodes WHERE uuid = %(node)s"
        ):
            # Before a reboot that may have been this very node, and then it is not heard from again.
            if (first_seen := first_seen or seen_at) != seen_at:
                raise Twin(
                    f"another daemon, '{name}', is in the cluster with this node's uuid, {node.uuid}; "
                    "give a cloned machine a new /etc/machine-id, or set node.uuid"
                )
        await anyio.sleep(_POLL_INTERVAL)
    zone, store, key_check, number = rows[0]
    now = {"store": identity.store, "key_check": vault.sign(b"") if vault.is_shared else None}
    if store != identity.store or key_check != now["key_check"]:
        await connection.transact(
            *[disowning(identity.uuid, "its node's state folder was lost")] * (store != identity.store),
            # They are copied again, with the state for a retry under the new key.
            ("UPDATE history SET size = NULL WHERE owner = %(node)s AND status <> 'SUCCESS'", {}),
            ("UPDATE nodes SET store = %(store)s, key_check = %(key_check)s WHERE uuid = %(node)s", now),
        )
    try:
        return read_timezone(zone), number
    except ValueError as error:
        raise Refused(f"the cluster's time zone cannot be used here: {error}") from None
