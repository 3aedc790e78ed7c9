"""Takes up the tasks that are sent to this node, and does what others ask of its runs."""

import time
from collections.abc import Callable
from typing import NoReturn

import anyio

from checkerd.api.tasks import StartTask
from checkerd.base.errors import Refused
from checkerd.base.status import UNFINISHED, Status
from checkerd.base.stop import Stop, StopReason, cancelled
from checkerd.cluster.operations import ClusterOperations
from checkerd.cluster.queue import Cancel, Request
from checkerd.cluster.runner import ClusterRunner
from checkerd.runner.live_run import Run
from checkerd.runner.retry import prepare_one_retry
from checkerd.runner.retry_children import retry_children
from checkerd.store.database import Outage, StoreError, status_list
from checkerd.store.task import VIP, QueueEntry, Task

_RECHECK_INTERVAL = 30.0  # in case a notice is lost
_RETRY_DELAY = 0.5


class Inbox:
    def __init__(self, runner: ClusterRunner, operations: ClusterOperations) -> None:
        self._runner = runner
        self._resources = runner.resources
        self._queue = runner.queue
        self._operations = operations
        self._has_mail = anyio.Event()
        self._claimed: set[str] = set()  # and not taken up yet

    def ring(self, destination: str) -> None:
        if destination == self._runner.database.node or (destination == VIP and self._resources.node.holds_vip):
            self._has_mail.set()

    async def run(self, on_fault: Callable[[str | None], None]) -> NoReturn:
        while True:
            self._has_mail = anyio.Event()
            try:
                await self._empty()
            except StoreError as error:
                on_fault(None if isinstance(error, Outage) else f"cannot take tasks from the queue: {error}")
                await anyio.sleep(_RETRY_DELAY)
            else:
                on_fault(None)
                with anyio.move_on_after(_RECHECK_INTERVAL):
                    await self._has_mail.wait()

    def obey(self, requests: list[tuple[int, str, Request]]) -> list[int]:
        """Gives those that are dealt with. The others are for tasks still to be taken up."""
        done = []
        for number, task_id, request in requests:
            if run := self._runner.live.get(task_id):
                if isinstance(request, Cancel):
                    run.cancel(Stop.from_error(request.reason), force=request.force)
                elif (run.lifecycle.step_name, len(run.task.approvals)) == (request.step, request.approvals):
                    if run.question is None:
                        continue  # it has only just been resumed
                    run.approve(request.who)
                done.append(number)
        return done

    async def drop_lost_runs(self) -> None:
        """Stops those whose stored task is no longer theirs, and forgets such claims."""
        live = self._runner.live
        task_ids = [*self._claimed, *(task_id for task_id, run in live.items() if run.task.finished is None)]
        sql = f"SELECT uuid, seq, status IN {status_list(UNFINISHED)} FROM tasks WHERE uuid = ANY(?)"
        for task_id, seq, is_unfinished in await self._runner.database.look_up(sql, [task_ids]):
            if not is_unfinished:
                self._claimed.discard(task_id)
            if not (run := live.get(task_id)) or run.task.finished is not None:
                continue
            if seq != run.task.seq:
                run.cancel(cancelled("another node has a task with this id"), force=True)
            elif not is_unfinished:
                run.task.is_given_up = True
                run.cancel(Stop(StopReason.INTERRUPTED, "it was given up while its node was silent"), force=True)

    async def _empty(self) -> None:
        """The only place that claims tasks or gives them back, so that the two never cross."""
        runner, store = self._runner, self._resources.store
        while runner.to_give_back:
            await store.commit()
            await self._queue.give_back(runner.to_give_back[0])
            del runner.to_give_back[0]
        await store.commit()  # or those taken up before an outage would be claimed again
        while tasks := await self._queue.claim(holds_vip=self._resources.node.holds_vip):
            self._claimed = {task.uuid for task in tasks}
            requests = await self._queue.requests()
            for task in tasks:
                await self._take_up(task)
                self._claimed.discard(task.uuid)
                self.obey([each for each in requests if each[1] == task.uuid])
            await store.commit()
        if done := self.obey(await self._queue.requests()):
            await store.commit()
            await self._queue.settle(done)

    async def _take_up(self, posted: Task) -> None:
        posting, posted.posting = posted.posting, None
        assert posting
        posted.node = posted.node if posting.ending else self._resources.node.name
        catalog = self._resources.catalog
        try:
            if not (ending := posting.ending):
                run = await self._prepare(
                    posted, None if posting.starts_at is None else posting.starts_at - time.time()
                )
                run.task.seq, run.task.created, run.task.requested_by = posted.seq, posted.created, posted.requested_by
                if posted.uuid in self._claimed:
                    self._runner.submit(run)
                return
        except Outage:
            raise
        except Refused as error:
            ending = Status.ERROR, f"Refused: the node '{posted.node}' cannot run it: {error}"
        procedure = catalog.find(posted.name).procedure if catalog.has(posted.name) else None
        sender = None if procedure or not posted.is_placed else posting.sender
        if sender and sender != self._runner.database.node and await self._queue.is_being_read(sender):
            # Only a node with the file knows whom to tell.
            posted.posting = QueueEntry(sender, ending=ending)
            self._resources.history.put(posted)
            self._runner.to_give_back.append(posted)
            self._has_mail.set()
        else:
            self._runner.end_unrun(posted, (procedure or self._resources.settings.defaults).config, *ending)

    async def _prepare(self, posted: Task, delay: float | None) -> Run:
        runner = self._runner
        if not posted.retry_of:
            start = runner.start_of(posted)
            return runner.prepare(
                self._resources.catalog.find(posted.name).runnable(),
                start.values,
                posted.trigger,
                task_id=posted.uuid,
                parent=posted.parent,
                delay=delay and max(delay, 0),
                secrets=start.secrets,
            )
        if not (failed := await runner.task(posted.retry_of)):
            raise Refused(f"task {posted.retry_of}, which it was to retry, has been pruned")
        run = await prepare_one_retry(runner, failed, posted.from_step, posted.uuid, posted.parent)
        origin = StartTask(parent=posted.uuid, who=posted.requested_by)
        await retry_children(runner, run, lambda child: self._operations.post_retry(child, None, None, origin))
        return run
