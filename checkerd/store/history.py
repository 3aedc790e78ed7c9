"""Reads and writes stored tasks and their checkpoints."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol

import msgspec

from checkerd.base.status import FAILED, UNFINISHED, Status
from checkerd.store.database import Row, StoreError, keys_starting_with, marks, status_list
from checkerd.store.store import Store
from checkerd.store.task import Task, TaskSummary

_BY_NAME = "tasks INDEXED BY tasks_by_name"
# One step in the index for each name, however many tasks it has.
_NAMES = f"""
    WITH RECURSIVE found (name) AS (
        SELECT min(name) FROM {_BY_NAME} WHERE name >= ?1 AND name < ?2
        UNION ALL SELECT (SELECT min(name) FROM {_BY_NAME} WHERE name > found.name AND name < ?2)
        FROM found WHERE name IS NOT NULL
    )
    SELECT name FROM found WHERE name IS NOT NULL
"""
_HAS_FAILED = f"status IN {status_list(FAILED)}"
# A task that has not ended is neither, or one that goes on to fail would push out one of the others.
_HAS_ENDED_OTHERWISE = f"status NOT IN {status_list((*FAILED, *UNFINISHED))}"
_QUICK_LOOK = 1000
_IDS_AT_ONCE = 256
_decode = msgspec.json.Decoder(Task).decode
_decode_summary = msgspec.json.Decoder(TaskSummary).decode


class TaskFilter(NamedTuple):
    """Says which tasks to list. `user` picks a wrapped job, and an empty one the procedure."""

    name: str | None
    user: str | None
    statuses: Sequence[str]
    since: float | None
    before: int | None  # a task's `seq`
    limit: int
    needs_every_node: bool = False  # so that an outage raises, where it would leave the other nodes out


class TaskSearch(Protocol):
    """Finds tasks by something other than their id: on this node, or in its whole cluster."""

    async def latest_of(self, name: str) -> Task | None:
        """Returns the procedure's newest task, or if it has none, the newest of the wrapped jobs of that name."""

    async def starting_with(self, prefix: str) -> list[Task]:
        """Returns a few of the tasks whose id starts so."""

    async def newest(self, wanted: TaskFilter) -> list[Task]: ...

    async def recent(self, names: Sequence[str], limit: int) -> dict[str, list[TaskSummary]]:
        """Returns the newest tasks of each name, newest first."""


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._database = store.database
        self._uncommitted: dict[str, Task] = {}
        self._last_seq: int = store.database.read_now("SELECT COALESCE(MAX(seq), 0) FROM tasks")[0][0]

    def next_seq(self) -> int:
        self._last_seq = max(self._last_seq + 1, time.time_ns() // 1000)
        return self._last_seq

    def put(self, task: Task) -> None:
        self._store.put("tasks", *task.row())

    def put_ended(self, task: Task) -> None:
        """Stores a task that has no live run, so that `several` sees it as it now is even before the commit."""
        self.put(task)
        self._uncommitted[task.uuid] = task
        self._store.after_commit(lambda: self._uncommitted.pop(task.uuid, None))

    def note_retry(self, failed: Task, retry_id: str) -> None:
        """Stores the id of the task's retry, unless the task is another node's."""
        if not failed.is_copy:
            failed.retried_as = retry_id
            self.put_ended(failed)

    def several(self, uuids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that are stored, by id."""
        found = {uuid: self._uncommitted[uuid] for uuid in uuids if uuid in self._uncommitted}
        others = [uuid for uuid in uuids if uuid not in found]
        for start in range(0, len(others), _IDS_AT_ONCE):
            some = others[start : start + _IDS_AT_ONCE]
            rows = self._database.read_now(f"SELECT data FROM tasks WHERE uuid IN ({marks(len(some))})", some)
            found |= {task.uuid: task for task in tasks_in(rows)}
        return found

    async def latest_of(self, name: str) -> Task | None:
        return self._latest_among([name]) or self._latest_among(self._wrapped_jobs_called(name))

    def _latest_among(self, names: list[str]) -> Task | None:
        """Returns the newest task that ran or is to run, or else the newest that was skipped or missed."""
        for condition in ("AND status NOT IN ('SKIPPED', 'MISSED')", ""):
            sql = f"SELECT data FROM {_BY_NAME} WHERE name = ? {condition} ORDER BY seq DESC LIMIT 1"
            if rows := [row for name in names for row in self._database.read_now(sql, [name])]:
                return max(tasks_in(rows), key=lambda task: task.seq)
        return None

    async def starting_with(self, prefix: str) -> list[Task]:
        sql = "SELECT data FROM tasks WHERE uuid >= ? AND uuid < ? LIMIT 5"
        return tasks_in(self._database.read_now(sql, [prefix, prefix + "~"]))

    def numbered(self, seqs: Sequence[int]) -> dict[int, tuple[Task | None, int]]:
        """Returns each of these tasks as last committed, or None if its record is damaged, and the record's size."""
        found: dict[int, tuple[Task | None, int]] = {}
        for seq, data in self._database.read_now(
            f"SELECT seq, data FROM tasks WHERE seq IN ({marks(len(seqs))})", seqs
        ):
            found[seq] = None, len(data)
            with suppress(StoreError):
                found[seq] = tasks_in([(data,)])[0], len(data)
        return found

    async def sizes(self, after: int, limit: int) -> list[Row]:
        """Returns the number and the record's size of each task past this number, in order."""
        sql = "SELECT seq, length(data) FROM tasks WHERE seq > ? ORDER BY seq LIMIT ?"
        return await self._database.read(sql, [after, limit])

    def unfinished(self) -> list[Task]:
        """Returns the pending and running tasks, oldest first."""
        wanted = f"status IN {status_list(UNFINISHED)}"
        return tasks_in(self._database.read_now(f"SELECT data FROM tasks WHERE {wanted} ORDER BY seq"))

    async def newest(self, wanted: TaskFilter) -> list[Task]:
        name, user, statuses, since, before, limit, _ = wanted
        # `seq` is never below the time of creation, and it is the one with an index.
        in_range = "seq >= ? AND created >= ? AND seq < ?"
        lowest = int(max(since or 0, 0) * 1e6 - 1)
        bounds = [min(lowest, 2**62), since or 0.0, before or 2**62, limit]
        # One query for each stretch of an index, so that none has to sort.
        sources: list[tuple[str, Sequence[str]]] = [("tasks WHERE TRUE", [])]
        if name:
            wrapped = self._wrapped_jobs_called(name) if user is None else []
            names = [f"{name}/{user}" if user else name, *wrapped]
            condition = f"status IN ({marks(len(statuses))})" if statuses else "TRUE"
            sources = [(f"{_BY_NAME} WHERE name = ? AND {condition}", [each, *statuses]) for each in names]
        elif statuses:
            sources = [("tasks INDEXED BY tasks_by_status WHERE status = ?", [status]) for status in set(statuses)]
        tasks: list[Task] = []
        for source, values in sources:
            sql = f"SELECT data FROM {source} AND {in_range} ORDER BY seq DESC LIMIT ?"
            tasks += tasks_in(await self._database.read(sql, [*values, *bounds]))
        return sorted(tasks, key=lambda task: task.seq, reverse=True)[:limit]

    async def recent(self, names: Sequence[str], limit: int) -> dict[str, list[TaskSummary]]:
        each = "SELECT * FROM (SELECT name, seq, data FROM tasks WHERE name = ? ORDER BY seq DESC LIMIT ?) AS newest"
        parameters = [value for name in names for value in (name, limit)]
        rows = await self._database.read(" UNION ALL ".join([each] * len(names)), parameters) if names else []
        found: dict[str, list[TaskSummary]] = {name: [] for name in names}
        with reporting_damage():
            for name, _, data in sorted(rows, key=lambda row: -row[1]):
                found[name].append(_decode_summary(data))
        return found

    async def names(self) -> list[str]:
        """Returns the names under which there are tasks."""
        return [name for (name,) in await self._database.read(_NAMES, keys_starting_with(""))]

    def _wrapped_jobs_called(self, name: str) -> list[str]:
        return [name for (name,) in self._database.read_now(_NAMES, keys_starting_with(f"{name}/"))]

    def may_have_expired(self, name: str, runs: int, before: float) -> bool:
        """Returns False if `expired` would find nothing, at much less cost."""
        first = f"SELECT status, created FROM {_BY_NAME} WHERE name = ? ORDER BY seq LIMIT {_QUICK_LOOK}"
        sql = f"SELECT count(*), total({_HAS_FAILED}), total({_HAS_ENDED_OTHERWISE}), min(created) FROM ({first})"
        ((count, failures, others, oldest),) = self._database.read_now(sql, [name])
        return bool(max(failures, others) > runs or count == _QUICK_LOOK or (count and oldest < before))

    async def expired(self, name: str, runs: int, before: float, after_seq: int, limit: int) -> list[Task]:
        """Returns the ended tasks made `before`, or past the newest `runs` failures and the newest `runs` others.

        The latest success and the latest failure are never among them.
        """
        own = f"{_BY_NAME} WHERE name = ?1"
        latest = f"SELECT seq FROM {own} AND {{}} ORDER BY seq DESC LIMIT 1"
        is_surplus = " OR ".join(
            f"({kind} AND seq <= ({latest.format(kind)} OFFSET ?2))" for kind in (_HAS_FAILED, _HAS_ENDED_OTHERWISE)
        )
        sql = f"""
            SELECT data FROM {own} AND seq > ?4 AND (created < ?3 OR {is_surplus})
                AND seq <> COALESCE(({latest.format("status = 'SUCCESS'")}), 0)
                AND seq <> COALESCE(({latest.format(_HAS_FAILED)}), 0)
                AND status NOT IN {status_list(UNFINISHED)}
            ORDER BY seq LIMIT ?5
        """
        return tasks_in(await self._database.read(sql, [name, runs, before, after_seq, limit]))

    def remove(self, task: Task) -> None:
        if task.status != Status.SUCCESS:
            self.change_checkpoint(task.seq, dict.fromkeys(self._store.read_all("checkpoints", f"{task.seq}/")))
        self._store.delete("tasks", task.seq)

    def checkpoint(self, seq: int) -> dict[str, bytes]:
        """Returns the entries of the task's checkpoint. Raises StoreError if they were sealed with another key."""
        entries = self._store.read_all("checkpoints", f"{seq}/")
        return {key: self._store.vault.open(data) for key, data in entries.items()}

    def change_checkpoint(self, seq: int, entries: Mapping[str, bytes | None], *, sealed: bool = False) -> None:
        for key, data in entries.items():
            if data is None:
                self._store.delete("checkpoints", f"{seq}/{key}")
            else:
                self._store.put("checkpoints", f"{seq}/{key}", self._store.vault.seal(data) if sealed else data)


def tasks_in(rows: Iterable[Row]) -> list[Task]:
    with reporting_damage():
        return [_decode(data) for (data,) in rows]


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Turns the failure to decode a stored record into a StoreError."""
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(f"a record in the database is damaged ({error}); restore a backup of it") from None
