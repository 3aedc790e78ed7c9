"""Copies how this node's jobs stand to the database, for the other nodes."""

from contextlib import suppress
from itertools import islice

import anyio
import msgspec

from checkerd.cluster.background import Worker
from checkerd.cluster.database import SharedDatabase
from checkerd.service.jobs.own_statuses import OwnStatuses
from checkerd.service.jobs.status import drain

# However often a job runs, it costs one row in this time.
_INTERVAL = 1.0
_ROWS_AT_ONCE = 1000
# A node sends one transaction at a time, so its rows appear in the order of `change`, and a reader can resume.
_PUT = """
    WITH new AS (SELECT * FROM unnest(%(keys)b::bytea[], %(data)b::bytea[]) AS new (key, data)),
        gone AS (DELETE FROM job_statuses WHERE node = %(node)s AND key IN (SELECT key FROM new WHERE data = ''))
    INSERT INTO job_statuses (node, key, data) SELECT %(node)s, key, data FROM new WHERE data <> ''
    ON CONFLICT (node, sha256(key)) DO UPDATE SET data = excluded.data, change = excluded.change
"""


class StatusPublisher:
    def __init__(self, own: OwnStatuses, database: SharedDatabase) -> None:
        self._own = own
        self._database = database
        self._copied: dict[str, int] = {}  # a hash of each row
        self._changed: set[str] = set()
        self._compared_in = 0  # a session
        self._turn = anyio.Lock()
        self.worker = Worker(database, self.publish)
        own.changed.subscribe(self._changed.add)

    async def keep_time(self) -> None:
        while True:
            self.worker.wake()
            await anyio.sleep(_INTERVAL)

    async def publish(self) -> None:
        async with self._turn:
            await self._own.refresh()
            if (session := self._database.session) != self._compared_in:
                rows = await self._database.ask("SELECT key, data FROM job_statuses WHERE node = %(node)s")
                self._copied = {key.decode(errors="replace"): hash(data) for key, data in rows}
                self._changed.update(self._copied, self._own.by_key)
            self._compared_in = 0  # until the rows are known to be there
            changes = iter((await self._changes()).items())
            while some := dict(islice(changes, _ROWS_AT_ONCE)):
                await self._database.ask(_PUT, keys=list(some), data=list(some.values()))
            self._compared_in = session

    async def _changes(self) -> dict[bytes, bytes]:
        """Returns the rows that differ from their copy, with no data for those to delete."""
        changes = {}
        async for key in drain(self._changed):
            with suppress(UnicodeEncodeError):  # one odd file name must not keep the others back
                if key not in self._own.by_key:
                    if self._copied.pop(key, None) is not None:
                        changes[key.encode()] = b""
                elif hash(data := msgspec.msgpack.encode(self._own.by_key[key])) != self._copied.get(key):
                    changes[key.encode()], self._copied[key] = data, hash(data)
        return changes
