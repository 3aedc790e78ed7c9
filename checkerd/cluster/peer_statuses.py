"""Keeps track of how the other nodes' jobs stand, reading only the rows that changed since the last look."""

from contextlib import suppress

import anyio
import msgspec

from checkerd.base.errors import Outage
from checkerd.cluster.database import SharedDatabase
from checkerd.runner.event_topics import Topic
from checkerd.service.jobs.status import JobStatus

_PAGE = 1000
_PEERS = """
    SELECT uuid, name, is_stopped OR silent_at < now(), COALESCE(newest, 0), total,
        extract(epoch FROM silent_at)::float,
        ARRAY(SELECT history.name FROM history WHERE silent_at < now() AND status = 'RUNNING' AND owner = nodes.uuid)
    FROM nodes, LATERAL (SELECT max(change) AS newest, count(*) AS total FROM job_statuses WHERE node = uuid) AS own
    WHERE uuid <> %(node)s ORDER BY name
"""
_CHANGES = f"""
    SELECT change, key, data FROM job_statuses WHERE node = %(peer)s AND change > %(last)s ORDER BY change LIMIT {_PAGE}
"""
_decode = msgspec.msgpack.Decoder(JobStatus).decode


def status_in(data: bytes) -> JobStatus | None:
    """Returns None for a status that another version wrote and this one cannot read."""
    with suppress(ValueError, msgspec.DecodeError):
        return _decode(data)
    return None


class _Peer(msgspec.Struct):
    name: str
    is_away: bool
    last_change: int = 0
    stranded: dict[str, float] = {}  # the jobs with a run there, while it is silent, and since when it is
    job_statuses: dict[str, JobStatus | None] = {}


class PeerStatuses:
    def __init__(self, database: SharedDatabase) -> None:
        self._database = database
        self._peers: dict[str, _Peer] = {}
        self._read_in = 0
        self._turn = anyio.Lock()
        self.changed = Topic[str]()

    def of(self, key: str) -> dict[str, JobStatus]:
        return {
            peer.name: job_status.once_away(peer.stranded.get(key)) if peer.is_away else job_status
            for peer in self._peers.values()
            if (job_status := peer.job_statuses.get(key))
        }

    async def refresh(self) -> None:
        async with self._turn:
            with suppress(Outage):
                await self._read()

    async def _read(self) -> None:
        rows = await self._database.ask(_PEERS)
        # A new session may be to a standby, whose numbers for changes can be behind.
        if self._read_in != self._database.session:
            self._read_in = self._database.session
            for peer in self._peers.values():
                peer.last_change = 0
        for node in self._peers.keys() - {row[0] for row in rows}:
            self._announce(*self._peers.pop(node).job_statuses)
        self._peers = {node: self._peers.get(node) or _Peer(name, is_away) for node, name, is_away, *_ in rows}
        for node, name, is_away, newest, total, silent_at, stranded in rows:
            peer = self._peers[node]
            if (peer.name, peer.is_away) != (name, is_away):
                peer.name, peer.is_away = name, is_away
                self._announce(*peer.job_statuses)
            self._announce(*peer.stranded.keys() ^ set(stranded))
            peer.stranded = dict.fromkeys(stranded, float(silent_at))
            while peer.last_change < newest and await self._read_changes(node, peer):
                pass
            # Every row that is there has been read, so any more than that were deleted.
            if len(peer.job_statuses) > total:
                await self._drop_deleted(node, peer)

    async def _read_changes(self, node: str, peer: _Peer) -> bool:
        rows = await self._database.ask(_CHANGES, peer=node, last=peer.last_change)
        for change, whole_key, data in rows:
            key, peer.last_change = whole_key.decode(errors="replace"), change
            peer.job_statuses[key] = status_in(data)
            self._announce(key)
        return bool(rows)

    async def _drop_deleted(self, node: str, peer: _Peer) -> None:
        rows = await self._database.ask("SELECT key FROM job_statuses WHERE node = %(peer)s", peer=node)
        for key in peer.job_statuses.keys() - {key.decode(errors="replace") for (key,) in rows}:
            del peer.job_statuses[key]
            self._announce(key)

    def _announce(self, *keys: str) -> None:
        for key in keys:
            self.changed.publish(key)
