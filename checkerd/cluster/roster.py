"""Finds, lists and forgets the cluster's nodes."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from checkerd.api.nodes import ForgetNode, ListNodes, NodeName, NodeRecord
from checkerd.base.errors import NotFound, Refused, suggestion
from checkerd.base.stop import Stop, StopReason
from checkerd.base.times import iso_time
from checkerd.cluster.connection import Statement, as_text
from checkerd.cluster.database import IS_UNFINISHED, SharedDatabase
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.identity import cluster_uuid
from checkerd.runner.node_placement import Node

_IS_EXACTLY = "(lower(nodes.name) = lower(%(name)s) OR nodes.uuid = %(uuid)s)"
# An alias counts only if no node has that very name. It may fit several nodes, and then means none of them.
IS_NAMED = f"""
    ({_IS_EXACTLY} OR (%(alias)s = ANY(nodes.aliases) AND NOT EXISTS (SELECT FROM nodes WHERE {_IS_EXACTLY})))
"""
_FRESH_FOR = 1.0
_IS_AWAY = "(is_stopped OR silent_at < now())"
_LIST = """
    SELECT uuid, name, version, extract(epoch FROM seen_at)::float, silent_at < now(), is_stopped, holds_vip, faults,
        aliases,
        (SELECT count(*) FROM history WHERE status = 'RUNNING' AND owner = nodes.uuid),
        (SELECT count(*) FROM history WHERE status = 'PENDING' AND COALESCE(owner, destination) = nodes.uuid)
    FROM nodes ORDER BY name
"""


class Peer(NamedTuple):
    uuid: str
    name: str


@dataclass
class Roster:
    _database: SharedDatabase
    _node: Node
    _copier: HistoryCopier
    _found: dict[str, tuple[float, Peer]] = field(default_factory=dict)  # and when, so that a burst asks once

    async def find(self, name_or_uuid: str) -> Peer:
        """Returns the node, or raises NotFound unless just one fits. Only for another does it need the database."""
        if self._node.is_called(name_or_uuid):
            return Peer(self._database.node, self._node.name)
        if (found := self._found.get(name_or_uuid.lower())) and time.monotonic() - found[0] < _FRESH_FOR:
            return found[1]
        peer = await self._only(IS_NAMED, name_or_uuid)
        self._found[name_or_uuid.lower()] = time.monotonic(), peer
        return peer

    async def _only(self, condition: str, name_or_uuid: str) -> Peer:
        rows = await self._database.ask(f"SELECT uuid, name FROM nodes WHERE {condition}", **named(name_or_uuid))
        if len(rows) > 1:
            raise NotFound(ambiguity(name_or_uuid, [name for _, name in rows]))
        if rows:
            return Peer(*rows[0])
        names = [name for (name,) in await self._database.ask("SELECT name FROM nodes ORDER BY name")]
        raise NotFound(f"unknown node '{name_or_uuid}'{suggestion(name_or_uuid, names) or '; see checker node list'}")

    async def list_nodes(self, operation: ListNodes) -> list[NodeRecord]:
        return [
            {
                "name": name,
                "uuid": node,
                "aliases": aliases,
                "state": "stopped" if is_stopped else "silent" if is_silent else "up",
                "is_this_node": node == self._database.node,
                "holds_vip": holds_vip and not is_silent,
                "version": version,
                "last_seen_at": iso_time(seen_at),
                "running": running,
                "pending": pending,
                "faults": faults,
            }
            for node, name, version, seen_at, is_silent, is_stopped, holds_vip, faults, aliases, running, pending in (
                await self._copier.flush((_LIST, {}))
            )
        ]

    async def forget_node(self, operation: ForgetNode) -> NodeName:
        """Removes a node that is away. Its tasks stay in the history, and its local runs count as interrupted."""
        # Not by an alias: asked again, the name of the node that has gone could fit another.
        peer = await self._only(_IS_EXACTLY, operation.node)
        held = (
            f"SELECT FROM history WHERE {IS_UNFINISHED} AND needs_cluster AND COALESCE(owner, destination) = %(gone)s"
        )
        if_gone = "NOT EXISTS (SELECT FROM nodes WHERE uuid = %(gone)s)"
        disown, parameters = disowning(peer.uuid, f"its node '{peer.name}' was forgotten")
        statements = (
            f"DELETE FROM nodes WHERE uuid = %(gone)s AND {_IS_AWAY} AND NOT EXISTS ({held})",
            f"{disown} AND {if_gone}",
            *(f"DELETE FROM {table} WHERE node = %(gone)s AND {if_gone}" for table in ("job_statuses", "unfetched")),
            f"SELECT {_IS_AWAY} FROM nodes WHERE uuid = %(gone)s",
        )
        if not (left := await self._database.transact(*((sql, parameters) for sql in statements))):
            self._found.clear()
            return {"name": peer.name, "uuid": peer.uuid}
        if not left[0][0]:
            raise Refused(f"the node '{peer.name}' is up; stop checkerd there first")
        raise Refused(
            f"the node '{peer.name}' has tasks that have not ended; give up or cancel them first: "
            "'checker task list --status pending --status running' shows them"
        )


def named(name_or_uuid: str) -> dict[str, str]:
    """Returns the parameters of `IS_NAMED`."""
    text = as_text(name_or_uuid)
    return {"name": text, "alias": text.lower(), "uuid": cluster_uuid(text)}


def ambiguity(alias: str, names: list[str]) -> str:
    """Returns what to say of an alias that fits all of these nodes."""
    return f"'{alias}' fits more than one node ({', '.join(sorted(names))}); use one of those names"


def disowning(node: str, why: str) -> Statement:
    """Returns a statement that leaves a node's copied tasks to nobody, and ends those that were under way."""
    sql = f"""
        UPDATE history SET owner = '', status = CASE WHEN {IS_UNFINISHED} THEN 'ERROR' ELSE status END,
            error = CASE WHEN {IS_UNFINISHED} THEN %(error)s ELSE error END,
            ended = COALESCE(ended, extract(epoch FROM now()))
        WHERE owner = %(gone)s AND destination IS NULL
    """
    return sql, {"gone": node, "error": Stop(StopReason.INTERRUPTED, why).error}
