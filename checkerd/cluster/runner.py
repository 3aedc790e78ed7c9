"""The runner of a node in a cluster: its runs may wait for, stop and give way to tasks on other nodes."""

import time
from collections.abc import Mapping, Sequence
from typing import cast

import anyio
import msgspec
from anyio.abc import TaskGroup

from checkerd.base.errors import Refused
from checkerd.base.status import Status
from checkerd.base.stop import Stop
from checkerd.base.task_record import TaskRecord
from checkerd.cluster import outputs
from checkerd.cluster.endings import Endings
from checkerd.cluster.locks import ClusterLocks
from checkerd.cluster.posting import pack
from checkerd.cluster.progress import whereabouts
from checkerd.cluster.pulse import Pulse
from checkerd.cluster.queue import Cancel, Queue, watching
from checkerd.runner.live_run import Run
from checkerd.runner.runner import Drive, Runner, ScheduledValues
from checkerd.runner.shared_resources import Resources
from checkerd.store.postgres.database import PostgresDatabase
from checkerd.store.task import VIP, QueueEntry, Task

_RECHECK_INTERVAL = 30.0  # in case a notice is lost
_AWAY_CHECK_INTERVAL = 1.0
_FAULT_POLL = 0.25


class ClusterRunner(Runner):
    def __init__(
        self,
        resources: Resources,
        group: TaskGroup,
        drive: Drive,
        scheduled_values: ScheduledValues,
        database: PostgresDatabase,
        pulse: Pulse,
    ) -> None:
        super().__init__(resources, group, drive, scheduled_values)
        self.database = database
        self._pulse = pulse
        self._store = resources.store
        self.queue = Queue(database)
        self.endings = Endings()
        self.cluster_locks = ClusterLocks(resources, database, self.queue, self.endings)
        self.to_give_back: list[Task] = []

    def launch(self, run: Run) -> None:
        super().launch(run)
        if run.task.status == Status.RUNNING and run.task.lock and run.procedure.config.has_cluster_lock:
            self._group.start_soon(self.cluster_locks.keep, run)
        self.endings.announce(run.task.uuid)

    def is_elsewhere(self, task: Task) -> bool:
        return task.finished is None and task.uuid not in self.live

    async def records(self, tasks: Sequence[Task]) -> list[TaskRecord]:
        found = await whereabouts(self.database, list(filter(self.is_elsewhere, tasks)))
        records = await super().records(tasks)
        for task, record in zip(tasks, records, strict=True):
            record["on_other_node"] = task.node != self.resources.node.name
            if task.uuid in found:
                record.update(cast(TaskRecord, found[task.uuid].fields()))
        return records

    async def ending_of(self, task: Task) -> Task:
        while (task := await super().ending_of(task)).finished is None:
            with self.endings.expecting(task.uuid) as news, anyio.move_on_after(_RECHECK_INTERVAL):
                is_unfinished = await self._store.retry_on_outage(self.database.transact, watching(task.uuid))
                if is_unfinished and task.uuid not in self.live:
                    await news.wait()
            stored = await self._store.retry_on_outage(self.task, task.uuid)
            task = stored or _vanished(task)
        return task

    async def cancel_and_await_children(self, parent: Run, task_ids: list[str], stop: Stop, *, force: bool) -> None:
        """It does not wait for a node that is away. That one finds the cancel when it is back."""
        known = await self._store.retry_on_outage(self.tasks, task_ids)
        children = [task for task in known.values() if task.parent == parent.task.uuid and task.finished is None]
        for child in children:
            await self._store.retry_on_outage(self.cancel, child, Cancel(stop.error, force))
        for child in children:
            while child.finished is None and not await self._store.retry_on_outage(self._is_away, child):
                with anyio.move_on_after(_AWAY_CHECK_INTERVAL):
                    child = await self.ending_of(child)

    async def cancel(self, task: Task, request: Cancel) -> None:
        if run := self.live.get(task.uuid):
            run.cancel(Stop.from_error(request.reason), force=request.force)
        else:
            await self.queue.cancel(task, request)

    async def objection_to(self, task: Task) -> str | None:
        node = self.resources.node
        while task.started is None and self._store.fault:
            if run := self.live.get(task.uuid):
                run.show_waiting("the database")
            await anyio.sleep(_FAULT_POLL)
        if task.run_on_vip and not node.vip and not node.holds_vip:
            # The lease may only have run out in an outage, and still be there for this node.
            await self._store.retry_on_outage(self._pulse.beat, self.database.near)
        if task.started is None and (run := self.live.get(task.uuid)):
            run.show_waiting(None)
        return await super().objection_to(task)

    async def take_cluster_lock(self, run: Run) -> str | None:
        return await self.cluster_locks.take(run) if run.procedure.config.has_cluster_lock else None

    async def pass_on(self, run: Run) -> bool:
        task = run.task
        if not task.run_on_vip or task.run_on_node or task.cancelled or self.resources.node.holds_vip:
            return False
        try:
            pack(self, task, run.procedure, self.start_of(task), QueueEntry(VIP, starts_at=0))
        except Refused:
            return False
        task.node, task.steady_queued, task.steady_due, task.variables, task.overdue_holder = "", None, 0, {}, None
        run.checkpoints.close(keep_checkpoint=False)
        if task.lock:
            self.resources.locks.leave(task.lock, task.uuid)
        del self.live[task.uuid]
        run.ended.set()
        self.to_give_back.append(task)
        self._pulse.listeners["mail"](self.database.node)
        return True

    def keep_output(self, task: Task, output: Mapping[str, bytes]) -> None:
        outputs.keep(self.resources, task, output)

    async def forget(self, task: Task) -> None:
        await super().forget(task)
        self._store.delete("outputs", task.uuid)

    async def _is_away(self, task: Task) -> bool:
        found = await whereabouts(self.database, [task]) if self.is_elsewhere(task) else {}
        return task.uuid in found and found[task.uuid].is_away


def _vanished(task: Task) -> Task:
    error = "Unknown: the task is no longer in the database, and neither is its outcome"
    return msgspec.structs.replace(task, status=Status.ERROR, error=error, finished=time.time())
