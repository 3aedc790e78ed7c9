"""Confirms that a task which needs the cluster is still this node's, and gives up those of silent nodes."""

from dataclasses import dataclass
from functools import partial

import anyio

from checkerd.base.stop import Stop, StopReason, cancelled
from checkerd.cluster.batches import Batches
from checkerd.cluster.connection import as_text
from checkerd.cluster.database import IS_UNFINISHED, SharedDatabase
from checkerd.cluster.heartbeat import Heartbeat
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.locks import ClusterLocks, holds_cluster_lock
from checkerd.cluster.placement import needs_cluster
from checkerd.cluster.queue import GivenUp, asking
from checkerd.runner.live_run import Run
from checkerd.runner.shared_resources import Resources
from checkerd.store.database import Row

_REQUEST_POLL = 0.05
_OWNERSHIP = """
    SELECT uuid, error, owner = %(node)s, EXISTS (SELECT FROM requests WHERE task = uuid),
        (SELECT place = (SELECT min(place) FROM locks WHERE lock = own.lock) FROM locks AS own WHERE task = uuid)
    FROM history WHERE uuid = ANY(%(ids)s::text[])
"""
_GIVE_UP = f"""
    UPDATE history SET status = 'ERROR', error = %(error)s, ended = extract(epoch FROM now()), destination = NULL
    WHERE uuid = %(task)s AND {IS_UNFINISHED} AND needs_cluster
        AND (SELECT silent_at < now() FROM nodes WHERE nodes.uuid = owner)
"""


@dataclass
class Ownership:
    _resources: Resources
    _database: SharedDatabase
    _copier: HistoryCopier
    _heartbeat: Heartbeat
    _locks: ClusterLocks

    def __post_init__(self) -> None:
        self._questions = Batches(self._ask)

    async def confirm(self, run: Run) -> None:
        """Returns once the run may act, and stops it if it was given up. Its state is copied first, for a retry."""
        if not needs_cluster(run.task, run.procedure.config, self._resources.node):
            return
        if run.task.started is None:
            await self._resources.store.commit()
        while not await self._database.retry(partial(self._is_confirmed, run), run.show_waiting):
            await anyio.sleep(_REQUEST_POLL)

    async def give_up(self, task_id: str, news: GivenUp) -> None:
        """Ends the task and frees its lock, if its node is silent and cannot act on it without asking."""
        error = {"task": task_id, "error": as_text(Stop(StopReason.INTERRUPTED, news.message).error)}
        await self._database.transact((_GIVE_UP, error), asking(task_id, news, "error IS NOT NULL"))

    async def _is_confirmed(self, run: Run) -> bool:
        node = self._resources.node
        if run.task.run_on_vip and not node.vip and not node.holds_vip:
            await self._heartbeat.beat(self._database.connection)  # the lease may only have run out, and still be there
        self._copier.note([run.task.seq])
        if not (row := await self._questions.ask(run.task.uuid)):
            return False
        _, error, is_ours, has_requests, is_first_in_line = row
        if has_requests:  # a cancel, or the news that it was given up, must reach it first
            return False
        if error:
            stop_as_given_up(run, GivenUp(error.partition(": ")[2]))
        elif not is_ours:
            run.cancel(cancelled("another node has a task with this id"), force=True)
        elif holds_cluster_lock(run) and not is_first_in_line:
            await self._locks.regain(run)
        else:
            run.show_waiting(None)
            return True
        return False

    async def _ask(self, task_ids: list[str]) -> dict[str, Row]:
        return {row[0]: row for row in await self._copier.flush((_OWNERSHIP, {"ids": task_ids}))}


def stop_as_given_up(run: Run, news: GivenUp) -> None:
    """Stops the run's steps. Its `finally` still tidies up on this node."""
    run.task.is_given_up |= news.is_counted
    run.checkpoints.task_changed()
    if run.task.started is None or not run.state.verdict:
        run.cancel(Stop(StopReason.INTERRUPTED, news.message))
