"""Locks that hold across the cluster. They are rows, since a database restart would free advisory locks."""

from contextlib import suppress
from hashlib import blake2b
from itertools import takewhile
from typing import NamedTuple

import anyio

from checkerd.base.file_lock import OVERDUE_AFTER
from checkerd.base.stop import cancelled
from checkerd.cluster.endings import Endings
from checkerd.cluster.queue import Cancel, Queue, watching
from checkerd.runner.live_run import Run, lock_name
from checkerd.runner.shared_resources import Resources
from checkerd.store.database import Row, StoreError
from checkerd.store.postgres.database import PostgresDatabase
from checkerd.store.task import Task

_RECHECK_INTERVAL = 2.0
_LINE_UP = """
    INSERT INTO locks (task, lock) SELECT ?1, ?2 FROM watched WHERE ?3 OR NOT EXISTS (SELECT FROM locks WHERE lock = ?2)
    ON CONFLICT DO NOTHING
"""
_LINE = """
    SELECT task, nodes.name, silent_at < now(), created
    FROM locks JOIN tasks ON tasks.uuid = task JOIN nodes ON nodes.uuid = owner WHERE lock = ? ORDER BY place
"""


class _Contender(NamedTuple):
    task: str
    node: str
    is_silent: bool
    created: float

    def __str__(self) -> str:
        return f"task {self.task} on {self.node}{', which is silent' * self.is_silent}"


class ClusterLocks:
    """The first in a lock's line holds it. A row goes in the transaction that ends its task."""

    def __init__(self, resources: Resources, database: PostgresDatabase, queue: Queue, endings: Endings) -> None:
        self._store = resources.store
        self._clock = resources.confirmed_clock
        self._database = database
        self._queue = queue
        self._endings = endings
        self.behind: dict[str, str] = {}  # for each task that waits here, the one ahead of it

    async def take(self, run: Run) -> str | None:
        """Gives the reason to skip it, if there is one."""
        task, is_first_look = run.task, True
        # After a restart it must get the node's own lock back before those that queued behind it.
        task.steady_queued = task.steady_queued or run.resources.clock.now()
        run.checkpoints.task_changed()
        await self._store.commit()
        try:
            while ahead := await self._store.retry_on_outage(self._line_up, run):
                holder, last = ahead[0], ahead[-1]
                lock = f"the lock '{lock_name(task.lock or '')}'"
                if run.overlap == "skip":
                    age = self._clock.now() - holder.created
                    is_overdue = holder.is_silent or age > OVERDUE_AFTER
                    task.overdue_holder = f"task {holder.task}" if is_overdue else None
                    return f"{lock} is held by {holder}"
                for other in ahead if run.overlap == "replace" and is_first_look else ():
                    request = Cancel(cancelled(f"replaced by task {task.uuid}").error)
                    await self._store.retry_on_outage(self._queue.ask, other.task, request)
                is_first_look, self.behind[task.uuid] = False, last.task
                run.show_waiting(f"{lock}, held by {holder}")
                run.checkpoints.state_changed()
                with self._endings.expecting(last.task) as news, anyio.move_on_after(_RECHECK_INTERVAL):
                    if await self._store.retry_on_outage(self._database.transact, watching(last.task)):
                        await news.wait()
        finally:
            self.behind.pop(task.uuid, None)
        run.show_waiting(None)
        return None

    async def keep(self, run: Run) -> None:
        """For a resumed run. One that began before its node joined has no row yet."""
        with suppress(StoreError):
            await self._store.retry_on_outage(self._enter, run.task, True)

    async def _enter(self, task: Task, may_wait: bool) -> list[Row]:
        """Gives the whole line."""
        digest = blake2b((task.lock or "").encode(errors="surrogatepass"), digest_size=8).digest()
        lock = int.from_bytes(digest, signed=True)
        return await self._database.transact(
            ("SELECT pg_advisory_xact_lock(?::bigint)", [lock]),
            (f"WITH watched AS ({watching(task.uuid)[0]}) {_LINE_UP}", [task.uuid, lock, may_wait]),
            (_LINE, [lock]),
        )

    async def _line_up(self, run: Run) -> list[_Contender]:
        """Those ahead of it."""
        task = run.task
        while True:
            if rows := await self._enter(task, run.overlap != "skip"):
                return list(takewhile(lambda other: other.task != task.uuid, map(_Contender._make, rows)))
            # The holder ended between the statements, or this task was given up and is about to hear of it.
            await anyio.sleep(0.05)
