"""Carries out what is asked on this node about a task on another."""

from contextlib import suppress
from dataclasses import dataclass

import anyio

from checkerd.api.tasks import StartTask
from checkerd.base.errors import Outage, Refused
from checkerd.base.stop import Stop
from checkerd.cluster import outputs
from checkerd.cluster.cluster_history import ClusterHistory
from checkerd.cluster.copies import could_be_a_name
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.ownership import Ownership
from checkerd.cluster.placement import config_of, procedure_of
from checkerd.cluster.progress import remote_states
from checkerd.cluster.queue import Approve, Cancel, GivenUp, asking, cancelling
from checkerd.cluster.sender import Sender
from checkerd.cluster.sent_tasks import SentTasks
from checkerd.engine.start import Start
from checkerd.language.config import Config
from checkerd.runner.shared_resources import Resources
from checkerd.service.cluster_tasks import StartRequest
from checkerd.store.database import StoreError
from checkerd.store.task import RunResult, Task

_SENDING_PATIENCE = 2.0
_APPROVAL_PATIENCE = 10.0
_APPROVAL_POLL = 0.05


@dataclass
class TasksAcrossNodes:
    """Implements `ClusterTasks`."""

    _resources: Resources
    _database: SharedDatabase
    _sent: SentTasks
    _history: ClusterHistory
    _sender: Sender
    _ownership: Ownership

    async def send(self, wanted: StartRequest, origin: StartTask) -> str | None:
        catalog, name = self._resources.catalog, wanted.name
        procedure = procedure_of(self._resources, name) if origin.node else catalog.find(name).runnable()
        node = await self._sender.destination_of(procedure.config if procedure else Config(), origin.node)
        if node and self._resources.node.is_called(node):
            return None
        if not could_be_a_name(name):
            catalog.find(name)  # for its refusal
        task = self._sender.new_task(name, procedure, wanted.trigger, origin)
        if task.uuid not in self._sent.by_id:  # the same request, made twice at once
            self._sender.pack(task, procedure, Start(wanted.values, wanted.secrets))
            self._sender.send(task, node, wanted.delay)
        return task.uuid

    async def delay_of(self, task_id: str) -> str | None:
        with anyio.move_on_after(_SENDING_PATIENCE):
            await self._sender.await_first_try(task_id)
        if task_id in self._sent.posted or task_id not in self._sent.by_id:
            return None
        return f"the task is for another node, and waits here until {self._database.server.name} answers"

    async def copy_output(self, task: Task) -> str | None:
        with suppress(Outage):
            return await outputs.copy_here(self._resources, self._database, task)
        return None

    async def is_in_finally(self, task: Task) -> bool:
        with suppress(Outage):  # its node spares `finally` in any case
            return any(
                state.progress.is_in_finally for state in (await remote_states(self._database, [task.uuid])).values()
            )
        return False

    async def cancel(self, task: Task, stop: Stop, *, force: bool) -> None:
        if task.uuid in self._sent.by_id:
            self._sender.cancel(task.uuid, stop, force=force)
        else:
            await self._database.transact(*cancelling(task.uuid, Cancel(stop.error, force)))

    async def approve(self, task: Task, step: str, who: str) -> Task:
        await self._database.transact(asking(task.uuid, Approve(step, who, len(task.approvals))))
        with anyio.move_on_after(_APPROVAL_PATIENCE):
            while (now := await self._afresh(task)).approvals == task.approvals and now.finished is None:
                await anyio.sleep(_APPROVAL_POLL)
            if now.approvals == task.approvals:
                raise Refused(f"task {task.uuid} ended ({now.status}) before the approval reached it")
            return now
        raise StoreError(f"the node '{task.node}' has not answered; the approval is stored, and holds once it does")

    async def give_up(self, task: Task, who: str) -> Task | None:
        state = (await remote_states(self._database, [task.uuid])).get(task.uuid)
        if not (state and state.is_held_in_silence):
            return None
        if not state.needs_cluster:
            raise Refused(
                f"task {task.uuid} needs nothing of the cluster, so it may be going on at '{state.node}'; cancel it, "
                f"or if that node is gone for good: checker node forget {state.node}"
            )
        config = config_of(self._resources, task.name) if task.is_placed else None
        message = f"given up by {who}, since the node '{state.node}' was silent"
        await self._ownership.give_up(task.uuid, GivenUp(message, is_counted=config is not None))
        if not ((task := await self._afresh(task)).error or "").endswith(message):
            raise Refused(f"the node '{state.node}' has just come back; see 'checker task show {task.uuid}'")
        task.step, task.log_dir = state.progress.step, None
        if config:
            # Its own node may never get to.
            self._resources.events.task_ended.publish(task, config, RunResult(failed_at=(task.step, "action")))
            await self._resources.store.commit(patient=False)
        return task

    async def _afresh(self, task: Task) -> Task:
        return (await self._history.several([task.uuid])).get(task.uuid, task)
