"""Keeps track of how the other nodes' jobs stand, reading only the rows that changed since the last look."""

from contextlib import suppress

import anyio
import msgspec

from checkerd.runner.event_topics import Topic
from checkerd.service.jobs.status import JobStatus
from checkerd.store.database import Outage
from checkerd.store.postgres.database import THIS_NODE, PostgresDatabase

_PAGE = 1000
_PEERS = f"""
    SELECT uuid, name, is_stopped OR silent_at < now(), COALESCE(newest, 0), total,
        ARRAY(SELECT tasks.name FROM tasks WHERE silent_at < now() AND status = 'RUNNING' AND owner = nodes.uuid)
    FROM nodes, LATERAL (SELECT max(change) AS newest, count(*) AS total FROM standings WHERE node = uuid) AS own
    WHERE uuid <> {THIS_NODE} ORDER BY name
"""
_CHANGES = f"SELECT change, whole_key, data FROM standings WHERE node = ? AND change > ? ORDER BY change LIMIT {_PAGE}"
_decode = msgspec.msgpack.Decoder(JobStatus).decode


class _Peer(msgspec.Struct):
    name: str
    is_away: bool
    last_change: int = 0
    stranded: set[str] = set()  # jobs with a run there, while it is silent
    job_statuses: dict[str, JobStatus | None] = {}  # None for one that another version wrote and this cannot read


class PeerStatuses:
    """Holds the other nodes' statuses, and publishes to `changed` each job that a refresh has changed."""

    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._peers: dict[str, _Peer] = {}
        self._read_in = 0
        self._turn = anyio.Lock()
        self.changed = Topic[str]()

    def of(self, key: str) -> dict[str, JobStatus]:
        """Returns the job's status on each other node, by the node's name."""
        return {
            peer.name: job_status.once_away(is_stranded=key in peer.stranded) if peer.is_away else job_status
            for peer in self._peers.values()
            if (job_status := peer.job_statuses.get(key))
        }

    async def refresh(self) -> None:
        """Reads what has changed. In an outage, what was last read stays."""
        async with self._turn:
            with suppress(Outage):
                await self._read()

    async def _read(self) -> None:
        rows = await self._database.read(_PEERS)
        # A new connection may be to a standby, whose numbers for changes can be behind.
        if self._read_in != self._database.near.times_connected:
            self._read_in = self._database.near.times_connected
            for peer in self._peers.values():
                peer.last_change = 0
        for node in self._peers.keys() - {row[0] for row in rows}:
            self._announce(*self._peers.pop(node).job_statuses)
        self._peers = {node: self._peers.get(node) or _Peer(name, is_away) for node, name, is_away, *_ in rows}
        for node, name, is_away, newest, total, stranded in rows:
            peer = self._peers[node]
            if (peer.name, peer.is_away) != (name, is_away):
                peer.name, peer.is_away = name, is_away
                self._announce(*peer.job_statuses)
            self._announce(*peer.stranded.symmetric_difference(stranded))
            peer.stranded = set(stranded)
            while peer.last_change < newest and await self._read_changes(node, peer):
                pass
            # Every row that is there has been read, so any more than that were deleted.
            if len(peer.job_statuses) > total:
                await self._drop_deleted(node, peer)

    async def _read_changes(self, node: str, peer: _Peer) -> bool:
        rows = await self._database.read(_CHANGES, [node, peer.last_change])
        for change, whole_key, data in rows:
            key, peer.last_change = whole_key.decode(errors="surrogatepass"), change
            try:
                peer.job_statuses[key] = _decode(data)
            except msgspec.DecodeError:
                peer.job_statuses[key] = None
            self._announce(key)
        return bool(rows)

    async def _drop_deleted(self, node: str, peer: _Peer) -> None:
        rows = await self._database.read("SELECT whole_key FROM standings WHERE node = ?", [node])
        for key in peer.job_statuses.keys() - {key.decode(errors="surrogatepass") for (key,) in rows}:
            del peer.job_statuses[key]
            self._announce(key)

    def _announce(self, *keys: str) -> None:
        for key in keys:
            self.changed.publish(key)
