"""Keeps the node's store in a SQLite file in the state folder."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import anyio

from checkerd.store.database import Changes, Row, StoreError, keys_starting_with, statements_for
from checkerd.store.migrations import migrate

_FILE_CHECK_INTERVAL = 0.1
_IF_DAMAGED = "; restore a backup, or move it away to start afresh"
_IF_OUT_OF_ROOM = "; check the disk and its free space"
_ADVICE = {
    sqlite3.SQLITE_CORRUPT: _IF_DAMAGED,
    sqlite3.SQLITE_NOTADB: _IF_DAMAGED,
    sqlite3.SQLITE_FULL: _IF_OUT_OF_ROOM,
    sqlite3.SQLITE_IOERR: _IF_OUT_OF_ROOM,
}


def database_path(state_dir: str) -> str:
    return f"{state_dir}/checkerd.db"


class SqliteDatabase:
    """Reads and writes the store's tables. Each method raises StoreError."""

    def __init__(self, state_dir: str, *, durable: bool = True) -> None:
        self._path = database_path(state_dir)
        self._writer, self._quick_reader, self._slow_reader = (self._connect(durable) for _ in range(3))
        self._one_thread = anyio.CapacityLimiter(1)
        self._inodes = {path: _inode(path) for path in (self._path, f"{self._path}-wal")} if durable else {}
        self._check_files_at = 0.0

    def write(self, changes: Changes) -> None:
        """Writes all of the changes or none. It blocks, and only one thread calls it."""
        if time.monotonic() >= self._check_files_at:
            self._check_files()
        statements = [each for table, rows in changes.items() for each in statements_for(table, rows)]
        try:
            with self._writer:
                if len(statements) > 1:
                    self._writer.execute("BEGIN IMMEDIATE")
                for sql, parameters in statements:
                    self._writer.execute(sql, parameters)
        except sqlite3.Error as error:
            raise self._failure("write", error) from None

    def read_now(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Returns the rows of a query that is quick enough for the event loop."""
        return self._read(self._quick_reader, sql, parameters)

    def entries_now(self, table: str, prefix: str = "") -> dict[str, bytes]:
        sql = f"SELECT key, data FROM {table} WHERE key >= ? AND key < ?"
        return dict(self.read_now(sql, keys_starting_with(prefix)))

    async def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Returns the rows of a query that may take long, without holding up the event loop."""
        return await anyio.to_thread.run_sync(self._read, self._slow_reader, sql, parameters, limiter=self._one_thread)

    def close(self) -> None:
        for connection in (self._writer, self._quick_reader, self._slow_reader):
            connection.close()

    def _connect(self, durable: bool) -> sqlite3.Connection:
        try:
            connection = sqlite3.connect(self._path, timeout=2, isolation_level=None, check_same_thread=False)
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            migrate(connection, self._path)
        except sqlite3.Error as error:
            raise self._failure("open", error) from None
        return connection

    def _read(self, connection: sqlite3.Connection, sql: str, parameters: Sequence[Any]) -> list[Row]:
        try:
            return connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure("read", error) from None

    def _check_files(self) -> None:
        """Raises StoreError if a file has gone. SQLite would write on, and all of that be lost at the next start."""
        for path, inode in self._inodes.items():
            if _inode(path) != inode:
                if path != self._path:
                    with suppress(sqlite3.Error):  # saves what is only in the deleted log
                        self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                raise StoreError(f"{path} was deleted or replaced; put it back, or restart checkerd")
        self._check_files_at = time.monotonic() + _FILE_CHECK_INTERVAL

    def _failure(self, verb: str, error: sqlite3.Error) -> StoreError:
        advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
        return StoreError(f"cannot {verb} {self._path}: {error}{advice}")


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ino
    return None
