"""What can be asked about tasks, wherever in the cluster they are."""

import time
from collections.abc import Awaitable

import anyio
import msgspec

from checkerd.api.nodes import ForgetNode, ListNodes, NodeName, NodeRecord
from checkerd.api.tasks import GiveUpTask, RetryTask, ShowTask, Started, StartTask
from checkerd.base.errors import Refused
from checkerd.base.status import UNFINISHED, Status, Trigger
from checkerd.base.stop import Stop
from checkerd.base.task_record import TaskRecord
from checkerd.cluster import outputs
from checkerd.cluster.posting import destination_of, pack, task_to_post
from checkerd.cluster.progress import Whereabouts, whereabouts
from checkerd.cluster.queue import Approve, Cancel
from checkerd.cluster.roster import Roster
from checkerd.cluster.runner import ClusterRunner
from checkerd.engine.start import Start
from checkerd.engine.state import RunState
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.runner.retry import check_retry, prepare_one_retry
from checkerd.service.tasks import StartRequest, TaskOperations
from checkerd.store.database import Outage, StoreError, status_list
from checkerd.store.task import QueueEntry, Task

_APPROVAL_PATIENCE = 10.0
_APPROVAL_POLL = 0.05
_SILENT_OWNER = "SELECT nodes.uuid FROM nodes JOIN tasks ON owner = nodes.uuid WHERE seq = ?1 AND silent_at < now()"


class ClusterOperations(TaskOperations):
    _runner: ClusterRunner

    def __init__(self, runner: ClusterRunner, roster: Roster) -> None:
        super().__init__(runner)
        self._roster = roster
        self._database = runner.database

    async def list_nodes(self, operation: ListNodes) -> list[NodeRecord]:
        return await self._roster.list_nodes()

    async def forget_node(self, operation: ForgetNode) -> NodeName:
        return await self._roster.forget(operation.node)

    async def show(self, operation: ShowTask) -> TaskRecord:
        record = await self._record(found := await self.find(operation.task))
        if record["on_other_node"] and found.finished is not None:
            record["log_copy"] = await outputs.copy_here(self._resources, found)
        return record

    async def give_up(self, operation: GiveUpTask) -> TaskRecord:
        found, who = await self.find(operation.task), operation.who
        where = await self._whereabouts(found) if self._runner.is_elsewhere(found) else None
        if not where or where.is_unclaimed or not where.is_silent:
            return await super().give_up(operation)
        now, error = (
            time.time(),
            f"Interrupted: given up by {who or 'request'}, since the node '{where.node}' was silent",
        )
        ended = msgspec.structs.replace(
            found, status=Status.ERROR, error=error, finished=now, updated=now, posting=None
        )
        ended.step = where.progress.step if await self._is_stored_at(found, where.progress.step_number) else None
        end = f"""
            WITH ended AS (
                UPDATE tasks SET status = 'ERROR', data = ?2, destination = NULL
                WHERE seq = ?1 AND status IN {status_list(UNFINISHED)} AND EXISTS ({_SILENT_OWNER}) RETURNING uuid
            ), unshown AS (DELETE FROM progress WHERE key IN (SELECT uuid FROM ended))
            DELETE FROM waits WHERE key IN (SELECT uuid FROM ended)
        """
        # In its new term the node can store nothing, and so start nothing, until it has stopped the run.
        new_term = f"UPDATE nodes SET term = term + 1 WHERE uuid IN ({_SILENT_OWNER})"
        await self._database.transact((new_term, [found.seq]), (end, [found.seq, msgspec.json.encode(ended)]))
        if (found := await self.find(found.uuid)).error != error:
            raise Refused(f"the node '{where.node}' has just come back; see 'checker task show {found.uuid}'")
        if (procedure := self._procedure(found.name)) and found.is_placed:
            self._resources.events.task_ended.publish(found, procedure.config, {})  # its own node may never get to
            await self._resources.store.commit(patient=False)
        return await self._record(found)

    async def post_retry(self, failed: Task, from_step: str | None, node: str | None, origin: StartTask) -> str:
        """Unless it is sent elsewhere, it goes where the failed task left its work."""
        procedure = self._procedure(failed.name)
        config = procedure.config if procedure else Config(run_on_node=failed.run_on_node, run_on_vip=failed.run_on_vip)
        peer = await destination_of(
            self._runner, self._roster, config, node or (None if config.is_placed else failed.node)
        )
        if peer.uuid == self._database.node:
            await prepare_one_retry(self._runner, failed, from_step, None, None)  # for its refusals
        task = await task_to_post(self._runner, failed.name, procedure, Trigger.RETRY, peer, origin)
        task.retry_of, task.from_step, task.values, task.instance = (
            failed.uuid,
            from_step,
            failed.values,
            failed.instance,
        )
        task.sealed = failed.sealed
        if not await _unless_cut_off(task, self._runner.queue.post_retry(task, failed)):
            raise Refused(f"task {failed.uuid} has just been retried or pruned; see 'checker task list'")
        return task.uuid

    async def _start(self, wanted: StartRequest, node: str | None, origin: StartTask) -> Started:
        procedure = self._procedure(wanted.name) if node else self._resources.catalog.find(wanted.name).runnable()
        peer = await destination_of(self._runner, self._roster, procedure.config if procedure else Config(), node)
        if peer.uuid == self._database.node:
            return await super()._start(wanted, None, origin)
        if not wanted.name or "/" in wanted.name or not wanted.name.isprintable():
            self._resources.catalog.find(wanted.name)  # no node can have it
        task = await task_to_post(self._runner, wanted.name, procedure, wanted.trigger, peer, origin)
        posting = QueueEntry(
            peer.uuid,
            None if wanted.delay is None else wanted.delay and time.time() + wanted.delay,
        )
        pack(self._runner, task, procedure, Start(wanted.values, wanted.secrets), posting)
        await _unless_cut_off(task, self._runner.queue.post([task]))
        return {"task_uuid": task.uuid}

    async def _start_retry(self, failed: Task, retry: RetryTask) -> Started:
        await check_retry(self._runner, failed, retry.from_step)
        return {"task_uuid": await self.post_retry(failed, retry.from_step, retry.node, retry)}

    async def _latest_of(self, name: str) -> Task | None:
        """Of a procedure that runs on every node, the name means this node's."""
        procedure, history = self._procedure(name), self._resources.history
        own = None if procedure and procedure.config.is_placed else await history.latest_of(name, only_own=True)
        return own or await history.latest_of(name)

    async def _is_in_finally(self, task: Task) -> bool:
        if task.uuid in self._runner.live:
            return await super()._is_in_finally(task)
        return (await self._whereabouts(task)).progress.is_in_finally

    async def _cancel(self, task: Task, stop: Stop, force: bool) -> None:
        await self._runner.cancel(task, Cancel(stop.error, force))
        await self._resources.store.commit(patient=False)

    async def _approve(self, task: Task, step: str, who: str) -> Task:
        if task.uuid in self._runner.live:
            return await super()._approve(task, step, who)
        await self._runner.queue.ask(task.uuid, Approve(step, who, len(task.approvals)))
        with anyio.move_on_after(_APPROVAL_PATIENCE):
            while (now := await self.find(task.uuid)).approvals == task.approvals and now.finished is None:
                await anyio.sleep(_APPROVAL_POLL)
            if now.approvals == task.approvals:
                raise Refused(f"task {task.uuid} ended ({now.status}) before the approval reached it")
            return now
        raise StoreError(f"the node '{task.node}' has not answered; the approval is stored, and holds once it does")

    def _procedure(self, name: str) -> Procedure | None:
        catalog = self._resources.catalog
        return catalog.find(name).procedure if catalog.has(name) else None

    async def _whereabouts(self, task: Task) -> Whereabouts:
        if not (found := await whereabouts(self._database, [task])):
            raise Refused(f"task {task.uuid} has just ended")
        return found[task.uuid]

    async def _is_stored_at(self, task: Task, step_number: int) -> bool:
        """What its node last showed may lag, and a retry from an earlier step would repeat an action."""
        state = RunState({})
        try:
            state.restore(await self._resources.history.checkpoint(task.seq))
        except StoreError:
            return False
        return state.position.step == step_number and not state.verdict


async def _unless_cut_off(task: Task, posting: Awaitable[bool]) -> bool:
    try:
        return await posting
    except Outage as error:
        raise Outage(f"{error}; task {task.uuid} may have been stored, so look for it before asking again") from None
