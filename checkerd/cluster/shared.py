"""Entries that every node keeps a copy of. The latest change to each wins."""

import time
from collections.abc import Callable
from typing import NoReturn

import anyio

from checkerd.store.database import Row, StoreError
from checkerd.store.postgres.database import PostgresDatabase, as_entries
from checkerd.store.store import Store

_STAMP_SIZE = 8
_REMOVALS_KEPT = 30 * 86400


class Shared:
    """An entry's data is its time, then its content, which is empty once it is removed."""

    def __init__(self, store: Store, database: PostgresDatabase) -> None:
        self._store = store
        self._database = database
        self._stamps: dict[str, bytes] = {}
        self._stale: set[str] = set()
        self._changed = anyio.Event()
        self.is_read = False
        # By kind. Each is given the name and content of an entry that another node has changed.
        self.listeners: dict[str, Callable[[str, bytes], None]] = {}

    def put(self, kind: str, name: str, content: bytes) -> None:
        key = f"{kind}/{name}"
        stamp = max(time.time_ns(), int.from_bytes(self._stamps.get(key, b"")) + 1)
        self._stamps[key] = stamp.to_bytes(_STAMP_SIZE)
        self._store.put("shared", key, self._stamps[key] + content)

    def changed_at(self, kind: str, name: str) -> float:
        return int.from_bytes(self._stamps.get(f"{kind}/{name}", b"")) / 1e9

    def note_change(self, key: str) -> None:
        self._stale.add(key)
        self._changed.set()

    async def read_all(self) -> None:
        self._take_in(await self._database.look_up("SELECT whole_key, data FROM shared"))
        self.is_read = True

    async def forget_old_removals(self, now: float) -> None:
        sql = f"""
            WITH gone AS (DELETE FROM shared WHERE length(data) = {_STAMP_SIZE} AND data < ? RETURNING key)
            DELETE FROM ticks WHERE 'schedule/' || schedule IN (SELECT key FROM gone)
        """
        await self._database.look_up(sql, [(max(int(now) - _REMOVALS_KEPT, 0) * 10**9).to_bytes(_STAMP_SIZE)])

    async def follow(self) -> NoReturn:
        while True:
            await self._changed.wait()
            self._changed, keys, self._stale = anyio.Event(), self._stale, set()
            try:
                sql = "SELECT whole_key, data FROM shared WHERE key = ANY(?)"
                self._take_in(await self._database.look_up(sql, [list(keys)]))
            except StoreError:
                await anyio.sleep(1)
                for key in keys:
                    self.note_change(key)

    def _take_in(self, rows: list[Row]) -> None:
        for key, data in as_entries(rows).items():
            kind, _, name = key.partition("/")
            if data[:_STAMP_SIZE] > self._stamps.get(key, b"") and kind in self.listeners:
                self._stamps[key] = data[:_STAMP_SIZE]
                self.listeners[kind](name, data[_STAMP_SIZE:])
