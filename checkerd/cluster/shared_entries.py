"""Keeps entries that every node has in its own store, and exchanges them. The latest change to each wins."""

import time
from contextlib import suppress

from checkerd.cluster.background import Worker
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.formats import CHANNEL
from checkerd.runner.event_topics import Topic
from checkerd.store.store import Store

_FACTS = "cluster/shared/"
_KINDS = ("pause", "schedule", "last-run", "acknowledgement")
_STAMP_SIZE = 8
# A node that is away for longer brings back what was removed meanwhile.
_REMOVALS_KEPT = 366 * 86400
# The counter's row is held until the commit, so versions appear in order, and a reader can resume.
_PUT = f"""
    WITH counted AS (UPDATE cluster SET shared_version = shared_version + 1 RETURNING shared_version), put AS (
        INSERT INTO shared (key, data, version)
        SELECT unnest(%(keys)b::bytea[]), unnest(%(data)b::bytea[]), shared_version FROM counted
        ON CONFLICT (sha256(key)) DO UPDATE SET data = excluded.data, version = excluded.version
        WHERE excluded.data > shared.data
    )
    SELECT pg_notify('{CHANNEL}', 'shared ' || shared_version) FROM counted
"""
_CHANGES = "SELECT shared_version, key, data FROM cluster LEFT JOIN shared ON version > %(known)s"
_FORGET_REMOVALS = f"""
    WITH gone AS (DELETE FROM shared WHERE length(data) = {_STAMP_SIZE} AND data < %(oldest)s RETURNING key)
    DELETE FROM ticks WHERE convert_to('schedule/' || schedule, 'UTF8') IN (SELECT key FROM gone)
"""


class SharedEntries:
    """Stores an entry as its time and then its content, which is empty once it is removed."""

    def __init__(self, store: Store, database: SharedDatabase) -> None:
        self._store = store
        self._database = database
        self._entries = store.read_all("facts", _FACTS)
        self._unsent: set[str] = set()
        self._version = self._compared_in = 0
        self.worker = Worker(database, self.exchange)
        # By kind. Each gets the name and content of an entry that another node has changed, and raises to reject it.
        self.changed: dict[str, Topic[str, bytes]] = {kind: Topic() for kind in _KINDS}
        database.notices.subscribe(self._note)

    def put(self, kind: str, name: str, content: bytes, at: float | None = None) -> None:
        """Stores a change. One that was made `at` an earlier time gives way to any since."""
        key = f"{kind}/{name}"
        known = int.from_bytes(self._entries.get(key, b"")[:_STAMP_SIZE])
        if (stamp := max(time.time_ns(), known + 1) if at is None else int(at * 1e9)) > known:
            self._keep(key, stamp.to_bytes(_STAMP_SIZE) + content)
            self._unsent.add(key)
            self.worker.wake()

    async def exchange(self) -> None:
        is_new_session = (session := self._database.session) != self._compared_in
        rows = await self._database.ask(_CHANGES, known=0 if is_new_session else self._version)
        theirs = {key.decode(errors="replace"): data for _, key, data in rows if key}
        for key, data in theirs.items():
            self._take_in(key, data)
        if is_new_session:
            self._unsent |= {key for key, data in self._entries.items() if data > theirs.get(key, b"")}
        self._version, self._compared_in = rows[0][0], session
        if unsent := {key: self._entries[key] for key in self._unsent if key in self._entries}:
            await self._database.ask(_PUT, keys=[key.encode() for key in unsent], data=list(unsent.values()))
            self._unsent -= {key for key, data in unsent.items() if self._entries.get(key) == data}

    async def forget_old_removals(self, now: float) -> None:
        oldest = (max(int(now) - _REMOVALS_KEPT, 0) * 10**9).to_bytes(_STAMP_SIZE)
        await self._database.ask(_FORGET_REMOVALS, oldest=oldest)
        for key in [key for key, data in self._entries.items() if len(data) == _STAMP_SIZE and data < oldest]:
            del self._entries[key]
            self._store.delete("facts", _FACTS + key)

    def _note(self, kind: str, version: str) -> None:
        if kind == "shared" and version != str(self._version):
            self.worker.wake()

    def _take_in(self, key: str, data: bytes) -> None:
        kind, _, name = key.partition("/")
        # The highest stamps are left out, or no later change could follow.
        if kind in self.changed and self._entries.get(key, b"") < data < b"\x80":
            with suppress(Exception):  # no node wrote that
                self.changed[kind].publish(name, data[_STAMP_SIZE:])
                self._keep(key, data)

    def _keep(self, key: str, data: bytes) -> None:
        self._entries[key] = data
        self._store.put("facts", _FACTS + key, data)
