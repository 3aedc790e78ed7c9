"""Handles the operations on tasks, for the control socket and the built-in `checker`."""

import re
from functools import partial

import anyio

from checkerd.api import tasks
from checkerd.api.tasks import Started, StartTask
from checkerd.base.errors import NotFound, Outage, Refused
from checkerd.base.ids import TASK_ID
from checkerd.base.status import Trigger
from checkerd.base.stop import cancelled
from checkerd.base.task_record import TaskRecord
from checkerd.runner.live_run import Run
from checkerd.runner.retry import check_retry, prepare_retry
from checkerd.runner.runner import Runner
from checkerd.service.cluster_tasks import ClusterTasks, StartRequest
from checkerd.store.database import StoreError
from checkerd.store.history import TaskFilter, TaskSearch
from checkerd.store.task import Task

_CANCEL_PATIENCE = 2.0


class TaskOperations:
    def __init__(self, runner: Runner, search: TaskSearch, cluster: ClusterTasks | None = None) -> None:
        self._runner = runner
        self._resources = runner.resources
        self._search = search
        self._cluster = cluster

    async def execute(self, operation: tasks.ExecuteProcedure) -> Started:
        delay = 0 if operation.now else None
        wanted = StartRequest(operation.name, operation.values, operation.trigger, delay, operation.secrets)
        return await self._answer_as_before(operation) or await self._start(wanted, operation)

    async def reschedule(self, operation: tasks.RescheduleTask) -> Started:
        if answer := await self._answer_as_before(operation):
            return answer
        earlier = await self._find_to_repeat(operation.task)
        start = self._resources.start_of(earlier)
        wanted = StartRequest(earlier.name, start.values, Trigger.RESCHEDULE, operation.delay, start.secrets)
        return await self._start(wanted, operation)

    async def retry(self, operation: tasks.RetryTask) -> Started:
        runner, from_step = self._runner, operation.from_step
        async with runner.retry_turn:
            if answer := await self._answer_as_before(operation):
                return answer
            failed = await self._find_to_repeat(operation.task)
            await check_retry(runner, failed, from_step, operation.task_id)
            self._refuse_unknown_node(operation.node)
            sent = await runner.cluster.send_retry(failed, from_step, operation) if runner.cluster else None
            runs = [] if sent else await prepare_retry(runner, failed, from_step, operation)
        return await (self._once_sent(sent, operation) if sent else self._submit(runs, operation))

    async def list_tasks(self, operation: tasks.ListTasks) -> list[TaskRecord]:
        if not self._resources.store.fault:
            await self._resources.store.commit(patient=False)
        last = (await self.find(operation.before)).seq if operation.before else None
        filters = operation.name, operation.user, operation.statuses, operation.since, last, operation.limit
        return await self._runner.records(await self._search.newest(TaskFilter(*filters, operation.needs_every_node)))

    async def show_several(self, operation: tasks.ShowSeveralTasks) -> list[TaskRecord]:
        try:
            found = await self._runner.tasks(operation.tasks)
        except Outage:
            found = self._runner.known(operation.tasks)
        return await self._runner.records([found[task] for task in operation.tasks if task in found])

    async def show(self, operation: tasks.ShowTask) -> TaskRecord:
        record = await self._record(found := await self.find(operation.task))
        if self._cluster and record["on_other_node"] and found.finished is not None:
            record["log_copy"] = await self._cluster.copy_output(found)
        return record

    async def wait(self, operation: tasks.WaitForTasks) -> list[TaskRecord]:
        # Held on to, since one may be pruned while another is still awaited.
        ids = [task for task in operation.tasks if re.fullmatch(TASK_ID, task)]
        by_id = await self._runner.retry_on_outage(partial(self._runner.tasks, ids))
        found = [
            by_id.get(task) or await self._runner.retry_on_outage(partial(self.find, task)) for task in operation.tasks
        ]
        return await self._runner.records([await self._runner.ending_of(task) for task in found])

    async def cancel(self, operation: tasks.CancelTask) -> TaskRecord:
        found = await self.find(operation.task)
        if found.finished is not None:
            raise Refused(f"task {found.uuid} has already ended ({found.status}), so there is nothing to cancel")
        if not operation.force and not found.cancelled and await self._is_in_finally(found):
            raise Refused(f"task {found.uuid} is in its 'finally' steps, which a cancel spares; end them with --force")
        cause = operation.by or (f"request of {operation.who}" if operation.who else "request")
        if run := self._runner.live.get(found.uuid):
            run.cancel(cancelled(f"by {cause}"), force=operation.force)
        elif self._cluster:
            await self._cluster.cancel(found, cancelled(f"by {cause}"), force=operation.force)
        await self._resources.store.commit(patient=False)
        with anyio.move_on_after(_CANCEL_PATIENCE):
            found = await self._runner.ending_of(found)
        return await self._record(found)

    async def approve(self, operation: tasks.ApproveTask) -> TaskRecord:
        found, step = await self.find(operation.task), operation.step
        record = await self._record(found)
        if record["question"] is not None and step in (None, record["step"]):
            if run := self._runner.live.get(found.uuid):
                run.approve(operation.who or "request")
            elif self._cluster:
                found = await self._cluster.approve(found, record["step"] or "", operation.who or "request")
        elif not (step and step in [approval["step"] for approval in found.approvals]):
            at = f" at step '{step}'" if step else ""
            raise Refused(f"task {found.uuid} is not waiting for approval{at}; see 'checker task show {found.uuid}'")
        await self._resources.store.commit(patient=False)
        return await self._record(found)

    async def give_up(self, operation: tasks.GiveUpTask) -> TaskRecord:
        found = await self.find(operation.task)
        if found.finished is not None:
            raise Refused(f"task {found.uuid} has already ended ({found.status}), so there is nothing to give up")
        if (
            self._cluster
            and found.is_copy
            and (ended := await self._cluster.give_up(found, operation.who or "request"))
        ):
            return await self._record(ended)
        raise Refused(f"task {found.uuid} is not held by a silent node; to end it: checker task cancel {found.uuid}")

    async def find(self, reference: str) -> Task:
        """Returns the task with this id, the latest run of this procedure, or the task whose id starts so."""
        if re.fullmatch(TASK_ID, reference) and (task := await self._runner.task(reference)):
            return task
        if latest := await self._search.latest_of(reference):
            matches = [latest]
        elif reference and not self._resources.catalog.has(reference):
            matches = await self._search.starting_with(reference.lower())
        else:
            matches = []
        if len(matches) > 1:
            ids = ", ".join(task.uuid for task in matches)
            raise Refused(f"'{reference}' starts several task ids; give more of it: {ids}")
        if not matches:
            problem = f"no task has the id '{reference}', and no procedure of that name has run"
            raise NotFound(problem, "see 'checker task list'")
        return run.task if (run := self._runner.live.get(matches[0].uuid)) else matches[0]

    async def _find_to_repeat(self, reference: str) -> Task:
        if (task := await self.find(reference)).user:
            raise Refused(f"task {task.uuid} is a wrapped job of {task.user}; only its own command can run it again")
        return task

    async def _record(self, task: Task) -> TaskRecord:
        return (await self._runner.records([task]))[0]

    async def _is_in_finally(self, task: Task) -> bool:
        if run := self._runner.live.get(task.uuid):
            return run.state.verdict is not None
        return bool(self._cluster and await self._cluster.is_in_finally(task))

    async def _answer_as_before(self, origin: StartTask) -> Started | None:
        """Returns the answer to a request that was made before, or None for a new one that can be stored."""
        store, task_id = self._resources.store, origin.task_id
        if task_id is not None and not re.fullmatch(TASK_ID, task_id):
            raise Refused(f"'{task_id}' cannot be a task id; use a UUID in lower case")
        is_known = task_id and self._runner.known([task_id])
        if store.fault and not origin.parent and not is_known:
            raise StoreError(f"nothing was started: {store.fault}")
        if task_id and is_known:
            await store.commit(patient=bool(origin.parent))
            return {"task_uuid": task_id}
        return None

    async def _start(self, wanted: StartRequest, origin: StartTask) -> Started:
        self._refuse_unknown_node(origin.node)
        if self._cluster and (sent := await self._cluster.send(wanted, origin)):
            return await self._once_sent(sent, origin)
        run = self._runner.prepare(
            self._resources.catalog.find(wanted.name).runnable(),
            wanted.values,
            wanted.trigger,
            task_id=origin.task_id,
            parent=origin.parent,
            delay=wanted.delay,
            secrets=wanted.secrets,
        )
        return await self._submit([run], origin)

    async def _once_sent(self, task_id: str, origin: StartTask) -> Started:
        assert self._cluster
        try:
            await self._resources.store.commit(patient=bool(origin.parent))
        except StoreError as error:
            stop = cancelled(f"it could not be stored: {error}")
            await self._cluster.cancel(self._runner.known([task_id])[task_id], stop, force=True)
            raise StoreError(f"nothing was started: {error}") from None
        warning = None if origin.parent else await self._cluster.delay_of(task_id)
        return Started(task_uuid=task_id, warning=warning) if warning else Started(task_uuid=task_id)

    def _refuse_unknown_node(self, node: str | None) -> None:
        if node and not self._cluster and not self._resources.node.is_called(node):
            raise Refused(f"unknown node '{node}'; the only one is '{self._resources.node.name}'")

    async def _submit(self, runs: list[Run], origin: StartTask) -> Started:
        task = runs[0].task
        warning = self._resources.catalog.warning(task.name)
        if task.uuid in self._runner.live:  # the same request, made twice at once
            runs = []
        for run in runs:
            run.task.requested_by = origin.who
            self._runner.submit(run)
        try:
            await self._resources.store.commit(patient=bool(origin.parent))
        except StoreError as error:
            for run in runs:
                run.cancel(cancelled(f"it could not be stored: {error}"), force=True)  # a retry may begin in `finally`
            raise StoreError(f"nothing was started: {error}") from None
        return Started(task_uuid=task.uuid, warning=warning) if warning else Started(task_uuid=task.uuid)
