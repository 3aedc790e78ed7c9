"""Builds the statements that write the store's changes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from checkerd.base.errors import Refused
from checkerd.base.status import Status

Row = tuple[Any, ...]
Statement = tuple[str, Sequence[Any]]
# By table and key: the row to write, or None to delete it.
Changes = dict[str, dict[Any, Row | None]]

_TASK_COLUMNS = ("seq", "uuid", "name", "status", "created", "data")
_LARGEST_STATEMENT = 128


class StoreError(Refused):
    exit_status = 1


def statements_for(table: str, rows: dict[Any, Row | None]) -> Iterator[Statement]:
    """Yields few and large statements, since each one has to win the GIL back from a busy event loop."""
    key = "seq" if table == "tasks" else "key"
    for keys in _batches([key for key, row in rows.items() if row is None]):
        yield f"DELETE FROM {table} WHERE {key} IN ({marks(len(keys))})", keys
    for batch in _batches([row for row in rows.values() if row is not None]):
        yield _upsert(table, len(batch)), [value for row in batch for value in row]


@cache
def _upsert(table: str, count: int) -> str:
    columns = _TASK_COLUMNS if table == "tasks" else ("key", "data")
    values = ",".join([f"({marks(len(columns))})"] * count)
    updates = ",".join(f"{column} = excluded.{column}" for column in columns if column in ("status", "data"))
    return (
        f"INSERT INTO {table} ({','.join(columns)}) VALUES {values} ON CONFLICT ({columns[0]}) DO UPDATE SET {updates}"
    )


def status_list(statuses: Iterable[Status]) -> str:
    """Returns the statuses as the right side of SQL's IN."""
    return f"({', '.join(repr(str(status)) for status in statuses)})"


def marks(count: int) -> str:
    return ",".join("?" * count)


def keys_starting_with(prefix: str) -> tuple[str, str]:
    """Returns the lowest key with this prefix, and a key that is above them all."""
    return prefix, prefix[:-1] + chr(ord(prefix[-1]) + 1) if prefix else "\U0010ffff"


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    """Yields batches whose sizes are powers of two, so that few distinct statements are prepared."""
    start = 0
    while left := len(items) - start:
        size = min(1 << left.bit_length() - 1, _LARGEST_STATEMENT)
        yield items[start : start + size]
        start += size
