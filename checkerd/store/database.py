"""Defines what the store needs of a database, and builds the statements that write its changes to either kind."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from checkerd.base.errors import Refused
from checkerd.base.status import Status

Row = tuple[Any, ...]
# Parameters are written as for SQLite: ? or ?1.
Statement = tuple[str, Sequence[Any]]
# By table and key: the row to write, or None to delete it.
Changes = dict[str, dict[Any, Row | None]]

TASK_COLUMNS = ("seq", "uuid", "name", "status", "created", "data")
_LARGEST_STATEMENT = 128


class StoreError(Refused):
    exit_status = 1


class Outage(StoreError):
    """Says that the server cannot be reached. What was sent to it may or may not have been done."""


class Database(Protocol):
    """Reads and writes the store's tables. Each method raises StoreError."""

    # Task numbers are a time in microseconds times the scale, plus the offset, so that no two nodes make the same.
    seq_scale: int
    seq_offset: int
    own_tasks: str  # the condition that picks this node's rows

    def write(self, changes: Changes) -> None:
        """Writes all of the changes or none. It blocks, and only one thread calls it."""

    def read_now(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Returns the query's rows. It blocks, so it is for start-up."""

    def entries_now(self, table: str, prefix: str = "") -> dict[str, bytes]:
        """Returns the entries whose keys start with the prefix. It blocks, so it is for start-up."""

    async def look_up(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Returns the few rows of a query by key. On a lone node, nothing else happens meanwhile."""

    async def entries(self, table: str, prefix: str) -> dict[str, bytes]:
        """Returns the entries whose keys start with the prefix, in the manner of `look_up`."""

    async def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """Returns the rows of a query that may take long, without holding up the event loop."""

    async def before_retry(self) -> None:
        """Returns when a write that failed is worth trying again."""


def statements_for(table: str, rows: dict[Any, Row | None], upsert: Callable[[str, int], str]) -> Iterator[Statement]:
    """Yields few and large statements, since each one has to win the GIL back from a busy event loop."""
    key = "seq" if table == "tasks" else "key"
    for keys in _batches([key for key, row in rows.items() if row is None]):
        yield f"DELETE FROM {table} WHERE {key} IN ({marks(len(keys))})", keys
    for batch in _batches([row for row in rows.values() if row is not None]):
        yield upsert(table, len(batch)), [value for row in batch for value in row]


def upsert_sql(table: str, columns: Sequence[str], count: int) -> str:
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
