"""The SQLite file. Every method blocks."""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from checkerd.errors import Refused
from checkerd.store.migrations import migrate

Row = tuple[Any, ...]
# By table and key: the row to write, or None to delete it.
Changes = dict[str, dict[Any, Row | None]]

_COLUMNS = {"tasks": ("seq", "uuid", "name", "status", "created", "data")}
_KEY_AND_DATA = ("key", "data")
_LARGEST_STATEMENT = 128


class StoreError(Refused):
    exit_status = 1


class Database:
    """One connection, for one thread at a time."""

    def __init__(self, path: str, *, durable: bool) -> None:
        self._path = path
        try:
            self._connection = sqlite3.connect(path, timeout=2, isolation_level=None, check_same_thread=False)
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            migrate(self._connection, path)
        except sqlite3.Error as error:
            raise StoreError(
                f"cannot open {path}: {error}; restore a backup, or move it away to start afresh"
            ) from None

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"cannot read {self._path}: {error}") from None

    def write(self, changes: Changes) -> None:
        """All or nothing, in few statements: each one has to win the GIL back from a busy event loop."""
        statements = [statement for table, rows in changes.items() for statement in _statements(table, rows)]
        try:
            with self._connection:
                if len(statements) > 1:
                    self._connection.execute("BEGIN IMMEDIATE")
                for sql, parameters in statements:
                    self._connection.execute(sql, parameters)
        except sqlite3.Error as error:
            raise StoreError(f"cannot write {self._path}: {error}") from None


def _statements(table: str, rows: dict[Any, Row | None]) -> Iterator[tuple[str, list[Any]]]:
    for keys in _batches([key for key, row in rows.items() if row is None]):
        yield _delete_sql(table, len(keys)), keys
    for batch in _batches([row for row in rows.values() if row is not None]):
        yield _upsert_sql(table, len(batch)), [value for row in batch for value in row]


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    """In sizes that are powers of two, so that few distinct statements are prepared."""
    start = 0
    while left := len(items) - start:
        size = min(1 << left.bit_length() - 1, _LARGEST_STATEMENT)
        yield items[start : start + size]
        start += size


@cache
def _delete_sql(table: str, count: int) -> str:
    return f"DELETE FROM {table} WHERE {_COLUMNS.get(table, _KEY_AND_DATA)[0]} IN ({','.join('?' * count)})"


@cache
def _upsert_sql(table: str, count: int) -> str:
    columns = _COLUMNS.get(table, _KEY_AND_DATA)
    values = ",".join([f"({','.join('?' * len(columns))})"] * count)
    updates = ",".join(f"{column} = excluded.{column}" for column in columns if column in ("status", "data"))
    return (
        f"INSERT INTO {table} ({','.join(columns)}) VALUES {values} ON CONFLICT ({columns[0]}) DO UPDATE SET {updates}"
    )
