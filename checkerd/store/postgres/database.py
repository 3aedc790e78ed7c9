"""Reads and writes the store's tables in PostgreSQL, as one node sees them."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from hashlib import blake2b
from typing import Any

import anyio

from checkerd.base.status import UNFINISHED
from checkerd.store.database import (
    TASK_COLUMNS,
    Changes,
    Outage,
    Row,
    Statement,
    keys_starting_with,
    statements_for,
    status_list,
    upsert_sql,
)
from checkerd.store.postgres.connection import Connection, Server

# Each node has keys of its own in these.
NODE_TABLES = ("procedures", "series", "schedules", "pauses", "facts", "outbox", "alerts", "standings")
THIS_NODE = "current_setting('checkerd.node')"
_LONGEST_KEY = 400  # an index takes about 2,700 bytes


class PostgresDatabase:
    seq_scale = 1000
    own_tasks = f"owner = {THIS_NODE}"

    def __init__(self, server: Server, node: str) -> None:
        self.server = server
        self.node = node
        self.seq_offset = 0
        self.term = self._batch = 0
        self.outage: str | None = None
        self.recover: Callable[[], Awaitable[None]] = anyio.lowlevel.checkpoint
        self.near, self._far, self._writer = (Connection(server, node, outage=lambda: self.outage) for _ in range(3))

    def write(self, changes: Changes) -> None:
        if changes:
            self._batch += 1
            self._writer.perform([("SELECT begin_batch(?, ?)", (self.term, self._batch)), *self.statements(changes)])

    def statements(self, changes: Changes) -> list[Statement]:
        # Rows that several nodes write come last and in order, so that no two nodes wait for each other.
        tables = sorted(changes, key="shared".__eq__)
        return [each for table in tables for each in statements_for(table, self._rows(table, changes[table]), _upsert)]

    def read_now(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self.near.perform([(sql, parameters)])

    def entries_now(self, table: str, prefix: str = "") -> dict[str, bytes]:
        return as_entries(self.read_now(*self._entries_query(table, prefix)))

    async def look_up(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return await self.transact((sql, parameters))

    async def transact(self, *statements: Statement) -> list[Row]:
        """Runs the statements in a transaction apart from the store's batches. Returns the last one's rows."""
        self._refuse_in_outage()
        return await self.near.transact(*statements)

    async def entries(self, table: str, prefix: str) -> dict[str, bytes]:
        return as_entries(await self.look_up(*self._entries_query(table, prefix)))

    async def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        self._refuse_in_outage()
        return await self._far.run(sql, parameters)

    async def before_retry(self) -> None:
        await self.recover()

    def hang_up(self) -> None:
        for connection in (self.near, self._far, self._writer):
            connection.hang_up()

    def _refuse_in_outage(self) -> None:
        if self.outage:
            raise Outage(self.outage)

    def _entries_query(self, table: str, prefix: str) -> Statement:
        sql = f"SELECT whole_key, data FROM {table} WHERE key >= ? AND key < ?"
        return sql, keys_starting_with(self._indexed(table, prefix))

    def _rows(self, table: str, rows: dict[Any, Row | None]) -> dict[Any, Row | None]:
        if table == "tasks":
            return rows
        indexed = ((self._indexed(table, key), rows[key]) for key in sorted(rows))
        return {key: row and (key, row[0].encode(errors="surrogatepass"), row[1]) for key, row in indexed}

    def _indexed(self, table: str, key: str) -> str:
        """Returns the key as it is indexed. It is the user's text in part, so it may be too long or hold a NUL."""
        if len(key) > _LONGEST_KEY or not key.isprintable():
            digest = blake2b(key.encode(errors="surrogatepass"), digest_size=16).hexdigest()
            key = f"{''.join(filter(str.isprintable, key[:_LONGEST_KEY]))}\t{digest}"
        return f"{self.node}/{key}" if table in NODE_TABLES else key


def as_entries(rows: list[Row]) -> dict[str, bytes]:
    """Returns rows of `whole_key` and `data` as a mapping."""
    return {key.decode(errors="surrogatepass"): data for key, data in rows}


@cache
def _upsert(table: str, count: int) -> str:
    if table == "tasks":
        # One that has ended may have been given up, and then the node's word comes too late.
        own = f"tasks.owner = {THIS_NODE} AND tasks.status IN {status_list(UNFINISHED)}"
        return f"{upsert_sql(table, TASK_COLUMNS, count)}, destination = NULL WHERE {own}"
    # A shared entry starts with its time, so the latest wins.
    condition = " WHERE excluded.data > shared.data" if table == "shared" else ""
    return upsert_sql(table, ("key", "whole_key", "data"), count) + condition
