"""Gives the runner what it needs of the other nodes."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import anyio

from checkerd.api.tasks import StartTask
from checkerd.base.errors import Outage, Refused
from checkerd.base.status import Trigger
from checkerd.base.stop import Stop
from checkerd.base.task_record import TaskRecord
from checkerd.cluster.cluster_history import ClusterHistory
from checkerd.cluster.database import AWAITED, SharedDatabase, T
from checkerd.cluster.endings import Endings, as_vanished
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.locks import ClusterLocks
from checkerd.cluster.ownership import Ownership
from checkerd.cluster.placement import config_of, needs_cluster, procedure_of
from checkerd.cluster.progress import remote_states
from checkerd.cluster.queue import Retried, asking
from checkerd.cluster.retry_states import fetch_state, refuse_without_key
from checkerd.cluster.sender import Sender
from checkerd.cluster.sent_tasks import SentTasks
from checkerd.language.config import Config
from checkerd.runner.live_run import Run
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

_AWAY_CHECK_INTERVAL = 1.0
_LOCAL_RETRY_PATIENCE = 2.0
# A claim that this node made on a task of its own, and has no record of, was made for a retry that came to nothing.
_CLAIM_RETRY = """
    UPDATE history SET retried_as = %(retry)s, retried_by = %(node)s
    WHERE uuid = %(task)s AND (
        %(is_forced)s OR retried_as IS NULL OR retried_as = %(known)s::text
        OR (retried_by = %(node)s AND owner = %(node)s)
    )
"""


@dataclass
class RunsAcrossNodes:
    """Implements `ClusterRuns`."""

    _resources: Resources
    _database: SharedDatabase
    _sent: SentTasks
    _history: ClusterHistory
    _copier: HistoryCopier
    _endings: Endings
    _sender: Sender
    _ownership: Ownership
    _locks: ClusterLocks

    def sent(self, task_id: str) -> Task | None:
        return sent.task if (sent := self._sent.by_id.get(task_id)) else None

    async def copies(self, task_ids: Sequence[str]) -> dict[str, Task]:
        return await self._history.several(task_ids)

    async def complete_records(self, tasks: Sequence[Task], records: Sequence[TaskRecord]) -> None:
        elsewhere = {}
        for task, record in zip(tasks, records, strict=True):
            record["on_other_node"] = task.is_copy or task.node != self._resources.node.name
            if task.is_copy and task.finished is None:
                elsewhere[task.uuid] = record
        try:
            for task_id, state in (await remote_states(self._database, list(elsewhere))).items():
                state.complete(elsewhere[task_id])
        except Outage:
            for record in elsewhere.values():
                record["waiting_for"] = AWAITED

    async def news_of(self, task: Task) -> Task:
        return await self._endings.news_of(task.uuid) or as_vanished(task)

    async def retry_on_outage(self, work: Callable[[], Awaitable[T]], run: Run | None) -> T:
        return await self._database.retry(work, run.show_waiting if run else None)

    async def confirm(self, run: Run) -> None:
        await self._ownership.confirm(run)

    async def take_lock(self, run: Run) -> str | None:
        return await self._locks.take(run)

    async def reason_not_to_wait(self, run: Run) -> str | None:
        return await self._locks.reason_not_to_wait(run)

    def pass_on(self, run: Run) -> bool:
        task = run.task
        if not task.run_on_vip or task.run_on_node or task.cancelled or self._resources.node.holds_vip:
            return False
        origin = StartTask(task_id=task.uuid, parent=task.parent, who=task.requested_by)
        try:
            passed = self._sender.new_task(task.name, run.procedure, task.trigger, origin)
            self._sender.pack(passed, run.procedure, self._resources.start_of(task))
        except Refused:
            return False
        passed.created, passed.retry_of, passed.from_step = task.created, task.retry_of, task.from_step
        self._sender.send(passed, None, delay=0)
        return True

    def cancel_children(self, parent: Run, task_ids: Sequence[str], stop: Stop, *, force: bool) -> None:
        for child in self._sender.children_of(parent, task_ids):
            self._sender.cancel(child.task.uuid, stop, force=force)

    async def await_children(self, parent: Run, task_ids: Sequence[str]) -> None:
        with suppress(Outage):  # the cancels are stored, and `finally` must not wait for the database
            while children := [child.task.uuid for child in self._sender.children_of(parent, task_ids)]:
                states = await remote_states(self._database, children)
                if not (awaited := [each for each in children if not (each in states and states[each].is_away)]):
                    return
                with anyio.move_on_after(_AWAY_CHECK_INTERVAL):
                    await self._endings.news_of(awaited[0])

    async def send_retry(self, failed: Task, from_step: str | None, origin: StartTask) -> str | None:
        """Sends it where the failed task left its work, unless it is placed or asked for elsewhere."""
        procedure = procedure_of(self._resources, failed.name)
        config = procedure.config if procedure else Config(run_on_node=failed.run_on_node, run_on_vip=failed.run_on_vip)
        home = failed.node if failed.is_copy and not config.is_placed else None
        node = await self._sender.destination_of(config, origin.node or home or None)
        if node and self._resources.node.is_called(node):
            return None
        if node and node.lower() != failed.node.lower() and failed.started is not None:
            refuse_without_key(self._resources.store.vault, failed)
        task = self._sender.new_task(failed.name, procedure, Trigger.RETRY, origin)
        task.retry_of, task.from_step, task.values, task.instance = (
            failed.uuid,
            from_step,
            failed.values,
            failed.instance,
        )
        await self.claim_retry(failed, task.uuid, from_step)
        self._resources.history.note_retry(failed, task.uuid)
        self._sender.send(task, node)
        return task.uuid

    async def state_for_retry(self, failed: Task) -> tuple[Task, dict[str, bytes]]:
        return await fetch_state(self._resources, self._database, failed)

    async def claim_retry(self, failed: Task, retry_id: str, from_step: str | None) -> None:
        given = {"task": failed.uuid, "retry": retry_id, "known": failed.retried_as, "is_forced": from_step is not None}
        tell_owner, request = asking(failed.uuid, Retried(retry_id), "owner <> %(node)s AND retried_as = %(retry)s")
        # One that needed the cluster may have been given up, and be going on elsewhere by now.
        must_ask = failed.is_copy or needs_cluster(
            failed, config_of(self._resources, failed.name), self._resources.node
        )
        rows = []
        try:
            with anyio.move_on_after(None if must_ask else _LOCAL_RETRY_PATIENCE):
                outcome = "SELECT retried_as FROM history WHERE uuid = %(task)s", given
                rows = await self._copier.flush((_CLAIM_RETRY, given), (tell_owner, {**request, **given}), outcome)
        except Outage as error:
            if must_ask:
                raise Outage(f"task {failed.uuid} may have been retried on another node, and {error}") from None
        if rows and rows[0][0] != retry_id:
            raise Refused(f"task {failed.uuid} has just been retried as {rows[0][0]}; see 'checker task list'")
