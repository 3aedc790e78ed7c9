"""Keeps the locks that hold across the cluster. They are rows, since a database restart would free advisory locks."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from itertools import takewhile
from typing import NamedTuple

import anyio

from checkerd.base.errors import Outage
from checkerd.base.stop import cancelled
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import IS_UNFINISHED, SharedDatabase
from checkerd.cluster.endings import Endings
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.queue import Cancel, asking
from checkerd.runner.live_run import Run, lock_name
from checkerd.runner.lock_and_instance_names import identity_of
from checkerd.runner.shared_resources import Resources

_RECHECK_INTERVAL = 2.0
_SHORT_PAUSE = 0.1
_LINE_UP = f"""
    INSERT INTO locks (task, lock)
    SELECT uuid, %(lock)s::bigint FROM history WHERE uuid = %(task)s AND owner = %(node)s AND {IS_UNFINISHED}
        AND (%(may_wait)s OR NOT EXISTS (SELECT FROM locks WHERE lock = %(lock)s::bigint)) FOR SHARE
    ON CONFLICT DO NOTHING
"""
_LINE = """
    SELECT task, nodes.name, silent_at < now(), history.name
    FROM locks JOIN history ON history.uuid = task JOIN nodes ON nodes.uuid = owner
    WHERE lock = %(lock)s::bigint ORDER BY place
"""
_TASKS = f"SELECT {COLUMNS} FROM history WHERE uuid = ANY(%(ids)s::text[])"


class _Contender(NamedTuple):
    task: str
    node: str
    is_silent: bool
    procedure: str

    def __str__(self) -> str:
        return f"task {self.task} on {self.node}{', which is silent' * self.is_silent}"


def holds_cluster_lock(run: Run) -> bool:
    return bool(run.task.started and run.task.lock and run.procedure.config.has_cluster_lock)


def _number_of(run: Run) -> int:
    digest = blake2b((run.task.lock or "").encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


@dataclass
class ClusterLocks:
    """Gives a lock to the first task in its line. A task leaves the line when its end is copied."""

    _resources: Resources
    _database: SharedDatabase
    _copier: HistoryCopier
    _endings: Endings

    async def take(self, run: Run) -> str | None:
        """Returns None once the run has the lock, or the reason to skip it."""
        task, is_first_look, may_skip = run.task, True, run.overlap in ("skip", None)
        lock = f"the lock '{lock_name(task.lock or '')}'"
        # After a restart it must get the node's own lock back before those that queued behind it.
        task.steady_queued = task.steady_queued or self._resources.clock.now()
        run.checkpoints.task_changed()
        await self._resources.store.commit()
        try:
            while ahead := await self._database.retry(partial(self._those_ahead, run), run.show_waiting):
                holder, last = ahead[0], ahead[-1]
                if may_skip and self._database.is_settled:  # until then, the holder may have ended unseen
                    if reason := await self._database.retry(partial(self._reason_to_skip, run, lock, ahead)):
                        return reason
                    may_skip = False
                if run.overlap == "replace" and is_first_look:
                    cancel = Cancel(cancelled(f"replaced by task {task.uuid}").error)
                    await self._database.retry(
                        partial(self._database.transact, *(asking(each.task, cancel) for each in ahead))
                    )
                is_first_look, run.ahead_in_cluster = False, last.task
                run.show_waiting(f"{lock}, held by {holder}")
                with anyio.move_on_after(_SHORT_PAUSE if may_skip else _RECHECK_INTERVAL):
                    await self._endings.news_of(last.task)
        finally:
            run.ahead_in_cluster = None
        run.show_waiting(None)
        return None

    async def reason_not_to_wait(self, run: Run) -> str | None:
        """Returns the reason to skip a run that cannot join the line yet, since its node's own lock is taken."""
        with suppress(Outage):
            if self._database.is_settled and (rows := await self._copier.flush((_LINE, {"lock": _number_of(run)}))):
                lock = f"the lock '{lock_name(run.task.lock or '')}'"
                ahead = [each for each in map(_Contender._make, rows) if each.task != run.task.uuid]
                return await self._reason_to_skip(run, lock, ahead) if ahead else None
        return None

    async def keep(self, run: Run) -> None:
        """Puts a run that is under way in the line. It may have begun before its node joined, or the row be lost."""
        await self._line_up(run, may_wait=True)

    async def regain(self, run: Run) -> None:
        """Waits a moment for a run under way that is not first in the line, as after the database lost rows."""
        if (line := await self._line_up(run, may_wait=True)) and line[0].task != run.task.uuid:
            run.show_waiting(f"the lock '{lock_name(run.task.lock or '')}', held by {line[0]}")
            with anyio.move_on_after(_RECHECK_INTERVAL):
                await self._endings.news_of(line[0].task)

    async def _reason_to_skip(self, run: Run, lock: str, ahead: list[_Contender]) -> str | None:
        """Returns why the run does not wait for those ahead. Behind its own run on a node that is up, it is excused."""
        holder, ids = ahead[0], [each.task for each in ahead if each.procedure == run.task.name]
        rows = await self._database.ask(_TASKS, ids=ids) if ids else []
        alike = [task.uuid for task in copies_in(rows) if identity_of(task) == identity_of(run.task)]
        run.task.is_excused = holder.task in alike and not holder.is_silent
        if holder.task in alike or run.overlap == "skip":
            return f"{lock} is held by {holder}"
        return f"task {alike[0]} already waits for {lock}" if alike else None

    async def _those_ahead(self, run: Run) -> list[_Contender]:
        while not (line := await self._line_up(run, may_wait=run.overlap != "skip")):
            await anyio.sleep(_SHORT_PAUSE)  # the holder ended between the statements, or this task was given up
        return list(takewhile(lambda other: other.task != run.task.uuid, line))

    async def _line_up(self, run: Run, *, may_wait: bool) -> list[_Contender]:
        given = {"lock": _number_of(run), "task": run.task.uuid, "may_wait": may_wait}
        self._copier.note([run.task.seq])
        statements = "SELECT pg_advisory_xact_lock(%(lock)s::bigint)", _LINE_UP, _LINE
        return list(map(_Contender._make, await self._copier.flush(*((sql, given) for sql in statements))))
