"""Handles the operations on tasks, for the control socket and the built-in `checker`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import anyio

from checkerd.api import tasks
from checkerd.api.tasks import Started, StartTask
from checkerd.base.errors import NotFound, Refused
from checkerd.base.ids import TASK_ID
from checkerd.base.status import Trigger
from checkerd.base.stop import Stop, cancelled
from checkerd.base.task_record import TaskRecord
from checkerd.language.values import Json
from checkerd.runner.live_run import Run
from checkerd.runner.retry import prepare_retry
from checkerd.runner.runner import Runner
from checkerd.store.database import StoreError
from checkerd.store.task import Task

_CANCEL_PATIENCE = 2.0


class StartRequest(NamedTuple):
    """Says what a new task is to do. With no `delay`, the procedure's own applies."""

    name: str
    values: Mapping[str, Json]
    trigger: Trigger
    delay: float | None = None
    secrets: Sequence[str] = ()


class TaskOperations:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._resources = runner.resources

    async def execute(self, operation: tasks.ExecuteProcedure) -> Started:
        delay = 0 if operation.now else None
        wanted = StartRequest(operation.name, operation.values, operation.trigger, delay, operation.secrets)
        return await self._answer_as_before(operation) or await self._start(wanted, operation.node, operation)

    async def reschedule(self, operation: tasks.RescheduleTask) -> Started:
        if answer := await self._answer_as_before(operation):
            return answer
        earlier = await self._find_to_repeat(operation.task)
        start = self._runner.start_of(earlier)
        wanted = StartRequest(earlier.name, start.values, Trigger.RESCHEDULE, operation.delay, start.secrets)
        return await self._start(wanted, operation.node, operation)

    async def retry(self, operation: tasks.RetryTask) -> Started:
        if answer := await self._answer_as_before(operation):
            return answer
        return await self._start_retry(await self._find_to_repeat(operation.task), operation)

    async def list_tasks(self, operation: tasks.ListTasks) -> list[TaskRecord]:
        if not self._resources.store.fault:
            await self._resources.store.commit(patient=False)
        last = (await self.find(operation.before)).seq if operation.before else None
        filters = operation.name, operation.user, operation.statuses, operation.since, last
        return await self._runner.records(await self._resources.history.newest(*filters, operation.limit))

    async def show_several(self, operation: tasks.ShowSeveralTasks) -> list[TaskRecord]:
        found = await self._runner.tasks(operation.tasks)
        return await self._runner.records([found[task] for task in operation.tasks if task in found])

    async def show(self, operation: tasks.ShowTask) -> TaskRecord:
        return await self._record(await self.find(operation.task))

    async def wait(self, operation: tasks.WaitForTasks) -> list[TaskRecord]:
        # Held on to, since one may be pruned while another is still awaited.
        found = [await self._resources.store.retry_on_outage(self.find, task) for task in operation.tasks]
        return await self._runner.records([await self._runner.ending_of(task) for task in found])

    async def cancel(self, operation: tasks.CancelTask) -> TaskRecord:
        found = await self.find(operation.task)
        if found.finished is not None:
            raise Refused(f"task {found.uuid} has already ended ({found.status}), so there is nothing to cancel")
        if not operation.force and not found.cancelled and await self._is_in_finally(found):
            raise Refused(f"task {found.uuid} is in its 'finally' steps, which a cancel spares; end them with --force")
        cause = operation.by or (f"request of {operation.who}" if operation.who else "request")
        await self._cancel(found, cancelled(f"by {cause}"), operation.force)
        with anyio.move_on_after(_CANCEL_PATIENCE):
            found = await self._runner.ending_of(found)
        return await self._record(found)

    async def approve(self, operation: tasks.ApproveTask) -> TaskRecord:
        found, step = await self.find(operation.task), operation.step
        record = await self._record(found)
        if record["question"] is not None and step in (None, record["step"]):
            found = await self._approve(found, record["step"] or "", operation.who or "request")
        elif not (step and step in [approval["step"] for approval in found.approvals]):
            at = f" at step '{step}'" if step else ""
            raise Refused(f"task {found.uuid} is not waiting for approval{at}; see 'checker task show {found.uuid}'")
        await self._resources.store.commit(patient=False)
        return await self._record(found)

    async def give_up(self, operation: tasks.GiveUpTask) -> TaskRecord:
        found = await self.find(operation.task)
        if found.finished is not None:
            raise Refused(f"task {found.uuid} has already ended ({found.status}), so there is nothing to give up")
        raise Refused(f"task {found.uuid} is not held by a silent node; to end it: checker task cancel {found.uuid}")

    async def find(self, reference: str) -> Task:
        """Returns the task with this id, the latest run of this procedure, or the task whose id starts so."""
        if task := await self._runner.task(reference):
            return task
        if latest := await self._latest_of(reference):
            matches = [latest]
        elif reference and not self._resources.catalog.has(reference):
            matches = await self._resources.history.starting_with(reference.lower())
        else:
            matches = []
        if len(matches) > 1:
            ids = ", ".join(task.uuid for task in matches)
            raise Refused(f"'{reference}' starts several task ids; give more of it: {ids}")
        if not matches:
            problem = f"no task has the id '{reference}', and no procedure of that name has run"
            raise NotFound(problem, "see 'checker task list'")
        return run.task if (run := self._runner.live.get(matches[0].uuid)) else matches[0]

    async def _latest_of(self, name: str) -> Task | None:
        return await self._resources.history.latest_of(name)

    async def _find_to_repeat(self, reference: str) -> Task:
        if (task := await self.find(reference)).user:
            raise Refused(f"task {task.uuid} is a wrapped job of {task.user}; only its own command can run it again")
        return task

    async def _record(self, task: Task) -> TaskRecord:
        return (await self._runner.records([task]))[0]

    async def _is_in_finally(self, task: Task) -> bool:
        return self._runner.live[task.uuid].state.verdict is not None

    async def _cancel(self, task: Task, stop: Stop, force: bool) -> None:
        self._runner.live[task.uuid].cancel(stop, force=force)
        await self._resources.store.commit(patient=False)

    async def _approve(self, task: Task, step: str, who: str) -> Task:
        self._runner.live[task.uuid].approve(who)
        return task

    async def _answer_as_before(self, origin: StartTask) -> Started | None:
        """Returns the answer to a request that was made before, or None for a new one that can be stored."""
        store, task_id = self._resources.store, origin.task_id
        if task_id is not None and not re.fullmatch(TASK_ID, task_id):
            raise Refused(f"'{task_id}' cannot be a task id; use a UUID in lower case")
        if store.fault and not origin.parent and (store.outage or not (task_id and await self._runner.task(task_id))):
            raise StoreError(f"nothing was started: {store.fault}")
        if task_id and await self._runner.task(task_id):
            await store.commit(patient=bool(origin.parent))
            return {"task_uuid": task_id}
        return None

    async def _start(self, wanted: StartRequest, node: str | None, origin: StartTask) -> Started:
        self._refuse_other_nodes(node)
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

    async def _start_retry(self, failed: Task, retry: tasks.RetryTask) -> Started:
        self._refuse_other_nodes(retry.node)
        runs = await prepare_retry(self._runner, failed, retry.from_step, task_id=retry.task_id, parent=retry.parent)
        return await self._submit(runs, retry)

    def _refuse_other_nodes(self, node: str | None) -> None:
        if node and not self._resources.node.is_called(node):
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
