"""Stores how this node's jobs stand, for the other nodes' dashboards."""

from contextlib import suppress
from itertools import count

import anyio
import msgspec

from checkerd.service.jobs.own_statuses import OwnStatuses
from checkerd.service.jobs.status import drain
from checkerd.store.database import StoreError
from checkerd.store.postgres.database import THIS_NODE, PostgresDatabase, as_entries
from checkerd.store.store import Store

# However often a job runs, it costs one row in this time.
_INTERVAL = 1.0
_ROUNDS_BETWEEN_RETIREMENTS = 30


class StatusPublisher:
    def __init__(self, own: OwnStatuses, store: Store, database: PostgresDatabase) -> None:
        self._own = own
        self._store = store
        self._database = database
        self._stored: dict[str, int] = {}  # a hash of each row
        self._changed: set[str] = set()
        self._compared_in = 0
        own.changed.subscribe(self._changed.add)

    async def run(self) -> None:
        for number in count():
            if number % _ROUNDS_BETWEEN_RETIREMENTS == 0:
                self._own.forget_retired()
            await self.publish()
            await anyio.sleep(_INTERVAL)

    async def publish(self) -> None:
        if self._store.fault:
            return
        # A new connection may be to a standby, which can lack the last writes.
        if (connection := self._database.near.times_connected) != self._compared_in:
            try:
                await self._compare()
            except StoreError:
                return
            self._compared_in = connection
        await self._own.refresh()
        async for key in drain(self._changed):
            with suppress(UnicodeEncodeError):  # one odd file name must not keep the others back
                self._put(key)

    async def _compare(self) -> None:
        await self._store.commit(patient=False)
        rows = await self._database.read(f"SELECT whole_key, data FROM standings WHERE node = {THIS_NODE}")
        self._stored = {key: hash(data) for key, data in as_entries(rows).items()}
        self._changed.update(self._stored, self._own.by_key)

    def _put(self, key: str) -> None:
        if key not in self._own.by_key:
            if self._stored.pop(key, None) is not None:
                self._store.delete("standings", key)
        elif hash(data := msgspec.msgpack.encode(self._own.by_key[key])) != self._stored.get(key):
            self._stored[key] = hash(data)
            self._store.put("standings", key, data)
