"""The table of nodes."""

import os
import uuid
from contextlib import suppress
from typing import NamedTuple

import anyio

from checkerd import __version__
from checkerd.api.nodes import NodeName, NodeRecord
from checkerd.base.errors import Refused, suggestion
from checkerd.base.status import UNFINISHED
from checkerd.base.syscalls import boot_id
from checkerd.base.times import iso_time
from checkerd.language.zones import host_timezone_name
from checkerd.runner.node_placement import Node
from checkerd.store.database import status_list
from checkerd.store.postgres.database import NODE_TABLES, THIS_NODE, PostgresDatabase
from checkerd.store.postgres.migrations import migrate

_POLL_INTERVAL = 0.2
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('checkerd'))", ()
# Two nodes with different settings could each take themselves for the VIP's holder.
_DISAGREEING = f"""
    SELECT name, vip FROM nodes
    WHERE vip IS DISTINCT FROM ? AND uuid <> {THIS_NODE} AND NOT is_stopped AND silent_at > now()
"""
_ENROL = f"""
    INSERT INTO nodes (uuid, name, seat, version, number)
    SELECT {THIS_NODE}, ?1, ?2, ?3, min(free) FROM generate_series(0, 1000) free
    WHERE free NOT IN (SELECT number FROM nodes) HAVING NOT EXISTS ({_DISAGREEING.replace("?", "?4")})
    ON CONFLICT DO NOTHING
"""
_SIT_DOWN = f"""
    UPDATE nodes SET name = ?1, seat = ?2, version = ?3, vip = ?5, term = term + 1, batch = 0, is_stopped = false,
        seen_at = now(), silent_at = now() + ?4 * interval '1s'
    WHERE uuid = {THIS_NODE} AND (seat = ?2 OR is_stopped OR silent_at < now())
        AND NOT EXISTS (SELECT FROM nodes WHERE lower(name) = lower(?1) AND uuid <> {THIS_NODE})
        AND NOT EXISTS ({_DISAGREEING.replace("?", "?5")})
    RETURNING number, term, (SELECT zone FROM cluster)
"""
_LIST = """
    SELECT uuid, name, version, extract(epoch FROM seen_at)::float, silent_at < now(), is_stopped, holds_vip, faults,
        (SELECT count(*) FROM tasks WHERE status = 'RUNNING' AND owner = nodes.uuid),
        (SELECT count(*) FROM tasks WHERE status = 'PENDING' AND COALESCE(owner, destination) = nodes.uuid)
    FROM nodes ORDER BY name
"""


class Peer(NamedTuple):
    uuid: str
    name: str


def cluster_uuid(node: Node) -> str:
    """In one spelling."""
    with suppress(ValueError):
        return str(uuid.UUID(node.uuid))
    return str(uuid.uuid5(uuid.NAMESPACE_OID, node.uuid.lower()))


def seat_of(state_dir: str) -> str:
    """Differs between two daemons that could be alive at once, even on clones of one machine."""
    path = f"{state_dir}/seat"
    with suppress(FileExistsError):
        os.symlink(os.urandom(8).hex(), path)
    return f"{boot_id()}/{os.readlink(path)}/{os.stat(state_dir).st_ino}"


def twin_refusal(node: Node, twin: str) -> Refused:
    return Refused(
        f"another daemon, '{twin}', is in the cluster with this node's uuid, {node.uuid}; "
        "give a cloned machine a new /etc/machine-id, or set node.uuid"
    )


class Roster:
    def __init__(self, database: PostgresDatabase, node: Node) -> None:
        self._database = database
        self._node = node

    async def enter(self, seat: str, silent_after: float) -> str:
        """Takes this node's place, once nobody else is in it. Gives the cluster's time zone."""
        database, first_seen = self._database, None
        await anyio.to_thread.run_sync(migrate, database.near, database.server.name)
        own = self._node.name, seat, __version__
        found = "INSERT INTO cluster (zone) SELECT ? WHERE NOT EXISTS (SELECT FROM cluster)", [host_timezone_name()]
        statements = _LOCK, found, (_ENROL, (*own, self._node.vip)), (_SIT_DOWN, (*own, silent_after, self._node.vip))
        while not (rows := await database.transact(*statements)):
            for name, vip in await database.look_up(_DISAGREEING, [self._node.vip]):
                raise Refused(
                    f"cluster.vip is {self._node.vip or 'not set'} here, and {vip or 'not set'} on the node '{name}'; "
                    "make it the same, and to change it stop every node first"
                )
            sql = f"SELECT uuid, name, seen_at FROM nodes WHERE lower(name) = lower(?) OR uuid = {THIS_NODE}"
            for other, name, seen_at in await database.look_up(sql, [self._node.name]):
                if other != database.node:
                    raise Refused(
                        f"the node {other} is already called '{name}'; set another node.name, "
                        f"or if that one is gone for good, run on another node: checker node forget {other}"
                    )
                # Before a reboot that may have been this very node, and then it is not heard from again.
                if (first_seen := first_seen or seen_at) != seen_at:
                    raise twin_refusal(self._node, name)
            await anyio.sleep(_POLL_INTERVAL)
        database.seq_offset, database.term, zone = rows[0]
        return str(zone)

    async def leave(self, seat: str) -> None:
        """The lease is kept until it runs out, so that a restart does not move it."""
        await self._database.look_up(
            f"UPDATE nodes SET is_stopped = true WHERE uuid = {THIS_NODE} AND seat = ?", [seat]
        )

    async def find(self, name_or_uuid: str) -> Peer:
        if self._node.is_called(name_or_uuid):
            return Peer(self._database.node, self._node.name)
        sql = "SELECT uuid, name FROM nodes WHERE lower(name) = lower(?1) OR uuid IN (?2, ?3)"
        spellings = [str(uuid.uuid5(uuid.NAMESPACE_OID, name_or_uuid.lower()))] * 2
        with suppress(ValueError):
            spellings[0] = str(uuid.UUID(name_or_uuid))
        if rows := await self._database.look_up(sql, [name_or_uuid, *spellings]):
            return Peer(*rows[0])
        names = [name for (name,) in await self._database.look_up("SELECT name FROM nodes ORDER BY name")]
        raise Refused(f"unknown node '{name_or_uuid}'{suggestion(name_or_uuid, names) or '; see checker node list'}")

    async def list_nodes(self) -> list[NodeRecord]:
        return [
            {
                "name": name,
                "uuid": node,
                "state": "stopped" if is_stopped else "silent" if is_silent else "up",
                "is_this_node": node == self._database.node,
                "holds_vip": holds_vip and not is_silent,
                "version": version,
                "last_seen_at": iso_time(seen_at),
                "running": running,
                "pending": pending,
                "faults": faults,
            }
            for node, name, version, seen_at, is_silent, is_stopped, holds_vip, faults, running, pending in (
                await self._database.look_up(_LIST)
            )
        ]

    async def forget(self, node: str) -> NodeName:
        """Its tasks stay in the history, for this node to prune."""
        peer = await self.find(node)
        unfinished = (
            f"SELECT FROM tasks WHERE status IN {status_list(UNFINISHED)} AND COALESCE(owner, destination) = ?1"
        )
        if_gone = "NOT EXISTS (SELECT FROM nodes WHERE uuid = ?1)"
        statements = [
            f"DELETE FROM nodes WHERE uuid = ?1 AND (is_stopped OR silent_at < now()) AND NOT EXISTS ({unfinished})",
            f"UPDATE tasks SET owner = {THIS_NODE} WHERE owner = ?1 AND {if_gone}",
            *(f"DELETE FROM {table} WHERE starts_with(key, ?1) AND {if_gone}" for table in NODE_TABLES),
            "SELECT is_stopped OR silent_at < now() FROM nodes WHERE uuid = ?1",
        ]
        if not (left := await self._database.transact(*((sql, [peer.uuid]) for sql in statements))):
            return {"name": peer.name, "uuid": peer.uuid}
        if not left[0][0]:
            raise Refused(f"the node '{peer.name}' is up; stop checkerd there first")
        raise Refused(
            f"the node '{peer.name}' has tasks that have not ended; give up or cancel them first: "
            "'checker task list --status pending --status running' shows them"
        )
