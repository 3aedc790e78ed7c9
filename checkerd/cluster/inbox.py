"""Takes up the tasks that are sent to this node, and does what others ask of its own.

A row can ask for no more than an operator can: a procedure from this node's folder, with public values.
"""

import time
from contextlib import suppress

import msgspec

from checkerd.api.tasks import StartTask
from checkerd.base.errors import Outage, Refused
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import Stop, StopReason
from checkerd.cluster.background import Worker, problem_in
from checkerd.cluster.connection import as_text
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.endings import Endings
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.ownership import stop_as_given_up
from checkerd.cluster.placement import config_of, needs_cluster
from checkerd.cluster.queue import VIP, Approve, Cancel, GivenUp, Request, Retried, ending_in_queue, posting
from checkerd.runner.live_run import Run
from checkerd.runner.retry import check_retry, prepare_retry
from checkerd.runner.runner import MAX_DEPTH, Runner
from checkerd.schedule.schedule import GRACE, LAST_MOMENT
from checkerd.store.task import QueueEntry, Task

_MOST_CLAIMED = 500
_UNRUN = (Status.ERROR, Status.SKIPPED, Status.MISSED)
# With those that were claimed before. A task leaves the queue when this node's own record of it is copied.
_CLAIM = f"""
    UPDATE history SET owner = %(node)s WHERE uuid IN (
        SELECT uuid FROM history WHERE destination IN (%(node)s, '{VIP}')
            AND (owner = %(node)s OR (owner IS NULL AND (destination = %(node)s OR %(holds_vip)s)))
        ORDER BY seq LIMIT {_MOST_CLAIMED} FOR UPDATE SKIP LOCKED
    ) RETURNING {COLUMNS}
"""
_REQUESTS = """
    SELECT id, task, data FROM requests
    WHERE (SELECT owner = %(node)s AND destination IS NULL FROM history WHERE uuid = task) ORDER BY id
"""
_IS_UP = "SELECT 1 FROM nodes WHERE uuid = %(peer)s AND uuid <> %(node)s AND NOT is_stopped AND silent_at > now()"
Requests = list[tuple[int, str, bytes]]  # each one's number, its task's id, and what is asked


class Inbox:
    def __init__(self, runner: Runner, database: SharedDatabase, copier: HistoryCopier, endings: Endings) -> None:
        self._runner = runner
        self._resources = runner.resources
        self._database = database
        self._copier = copier
        self._endings = endings
        self.worker = Worker(database, self._empty)
        database.notices.subscribe(self._note)

    async def requests(self) -> Requests:
        return await self._database.ask(_REQUESTS)

    def obey(self, requests: Requests) -> list[int]:
        """Returns the numbers of those that are dealt with, which is all that can be now."""
        done = []
        for number, task_id, data in requests:
            request = None
            with suppress(ValueError, RecursionError, msgspec.DecodeError):
                request = msgspec.json.decode(data, type=Request)
            if not request or self._obey(task_id, request):
                done.append(number)
        return done

    def _obey(self, task_id: str, request: Request) -> bool:
        run = self._runner.live.get(task_id)
        match request:
            case Retried():
                if run:
                    return False  # it was given up, and is still tidying up
                for failed in self._runner.own([task_id]).values():
                    self._resources.history.note_retry(failed, request.retry_id)
            case _ if not run:
                return bool(self._runner.own([task_id])) or not self._runner.known(
                    [task_id]
                )  # or it is being passed on
            case _ if run.task.finished is not None:
                pass
            case Cancel():
                run.cancel(request.stop, force=request.force)
            case GivenUp() if needs_cluster(run.task, run.procedure.config, self._resources.node):
                stop_as_given_up(run, request)
            case Approve() if (run.lifecycle.step_name, len(run.task.approvals)) == (request.step, request.approvals):
                if run.question is None:
                    return run.state.position.stage != "approve"  # it may only just have been resumed
                run.approve(request.who)
        return True

    def _note(self, kind: str, destination: str) -> None:
        if kind == "mail" and (
            destination == self._database.node or (destination == VIP and self._resources.node.holds_vip)
        ):
            self.worker.wake()

    async def _empty(self) -> None:
        store = self._resources.store
        # A node that cannot store a task leaves it for another that may come to hold the VIP.
        if rows := [] if store.fault else await self._database.ask(_CLAIM, holds_vip=self._resources.node.holds_vip):
            claimed = sorted(copies_in(rows), key=lambda task: task.seq)
            # Found at once, since one of these could be passed on while the others are taken up.
            taken_up = self._runner.own([task.uuid for task in claimed])
            for task_id in {row[0] for row in rows} - {task.uuid for task in claimed}:
                unreadable = Stop(StopReason.REFUSED, "its row in the queue cannot be read")
                await self._database.transact(ending_in_queue(task_id, unreadable, "owner = %(node)s"))
            for task in claimed:
                if task.uuid not in taken_up:
                    await self._take_up(task)
            await store.commit()
            self._copier.note(task.seq for task in self._runner.own([task.uuid for task in claimed]).values())
            if len(rows) == _MOST_CLAIMED:
                self.worker.wake()
        if done := self.obey(await self._copier.flush((_REQUESTS, {}))):
            await store.commit()
            await self._database.ask("DELETE FROM requests WHERE id = ANY(%(done)s::bigint[])", done=done)

    async def _take_up(self, queued: Task) -> None:
        entry = queued.queue_entry or QueueEntry("")
        if entry.ending:
            self._record_unrun(queued, queued.node, *entry.ending)
            return
        try:
            async with self._runner.retry_turn:
                runs = await self._prepare(queued, entry)
        except Outage:
            raise
        except Exception as error:
            await self._refuse(queued, entry.sender, problem_in(error))
            return
        for run in runs:
            run.task.requested_by = queued.requested_by
            if run.task.uuid == queued.uuid:
                run.task.created, run.task.was_queued = min(queued.created, run.task.created), True
            self._runner.submit(run)
            self._endings.announce(run.task.uuid, run.task)

    async def _prepare(self, queued: Task, entry: QueueEntry) -> list[Run]:
        runner, ancestor = self._runner, queued.parent
        for _ in range(MAX_DEPTH):
            if not (ancestor and (task := await runner.task(ancestor)) and task.finished is None):
                break
            ancestor = task.parent
        else:
            raise Refused(f"sub-procedures are nested {MAX_DEPTH} deep; does '{queued.name}' start itself?")
        if queued.retry_of:
            if not (failed := await runner.task(queued.retry_of)):
                raise Refused(f"task {queued.retry_of}, which it was to retry, has been pruned")
            if failed.started is not None or not queued.parent:  # a parent also starts again a child that never began
                await check_retry(runner, failed, queued.from_step, queued.uuid)
            origin = StartTask(task_id=queued.uuid, parent=queued.parent, who=queued.requested_by)
            return await prepare_retry(runner, failed, queued.from_step, origin)
        procedure, start = self._resources.catalog.find(queued.name).runnable(), self._resources.start_of(queued)
        delay = None if entry.starts_at is None else max(min(entry.starts_at, LAST_MOMENT) - time.time(), 0)
        trigger, task_id, parent = _known(queued.trigger), queued.uuid, queued.parent
        run = runner.prepare(
            procedure, start.values, trigger, task_id=task_id, parent=parent, delay=delay, secrets=start.secrets
        )
        run.task.scheduled_at = _tick_of(queued)
        return [run]

    async def _refuse(self, queued: Task, sender: str, problem: str) -> None:
        node = self._resources.node.name
        ending = Status.ERROR, Stop(StopReason.REFUSED, f"the node '{node}' cannot run it: {problem}").error
        lacks_file = queued.is_placed and not config_of(self._resources, queued.name)
        if lacks_file and await self._database.ask(_IS_UP, peer=as_text(sender)):
            # Only a node with the file knows whom to tell.
            back = msgspec.structs.replace(queued, node=node, queue_entry=QueueEntry(sender, ending=ending))
            await self._database.transact(posting([back]))
        else:
            self._record_unrun(queued, node, *ending)

    def _record_unrun(self, queued: Task, node: str, status: Status, error: str) -> None:
        task = Task.stand_in(
            queued.name, Status.PENDING, _known(queued.trigger), node, uuid=queued.uuid, was_queued=True
        )
        task.seq, task.created = self._resources.history.next_seq(), min(queued.created, task.created)
        task.scheduled_at = _tick_of(queued)
        for field in "values", "values_key", "instance", "steps_total", "parent", "requested_by", "retry_of":
            setattr(task, field, getattr(queued, field))
        task.run_on_node, task.run_on_vip = queued.run_on_node, queued.run_on_vip
        config = config_of(self._resources, task.name) or self._resources.settings.defaults.config
        self._runner.end_unrun(task, config, status if status in _UNRUN else Status.ERROR, error)


def _tick_of(queued: Task) -> float | None:
    """Returns the task's tick, unless no node can have made that. Its sender's clock may be a little ahead."""
    return queued.scheduled_at if 0 < (queued.scheduled_at or 0) <= time.time() + GRACE else None


def _known(trigger: Trigger) -> Trigger:
    return trigger if trigger in list(Trigger) else Trigger.MANUAL
