"""What can be asked about tasks, over the control socket or through the built-in `checker`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import anyio

from checkerd.api.operations import Operation
from checkerd.base.errors import NotFound, Refused
from checkerd.base.ids import TASK_ID
from checkerd.base.status import Trigger
from checkerd.base.stop import Stop, cancelled
from checkerd.language.values import Json
from checkerd.runner.live_run import Run
from checkerd.runner.retry import prepare_retry
from checkerd.runner.runner import OperationHandler, Runner
from checkerd.store.database import StoreError
from checkerd.store.task import Task

_CANCEL_PATIENCE = 2.0


class Origin(NamedTuple):
    """Who asks for a new task, and the id that they chose for it."""

    task_id: str | None = None
    parent: str | None = None
    who: str | None = None


class StartRequest(NamedTuple):
    """What a new task is to do. With no `delay`, the procedure's own applies."""

    name: str
    values: Mapping[str, Json]
    trigger: Trigger
    delay: float | None = None
    secrets: Sequence[str] = ()


class TaskOperations:
    """The caller chooses a new task's id, so that asking twice starts one. `who` is the person asking."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._resources = runner.resources

    def by_name(self) -> dict[str, OperationHandler]:
        return {
            Operation.PROCEDURE_EXECUTE: self.execute,
            Operation.TASK_RESCHEDULE: self.reschedule,
            Operation.TASK_RETRY: self.retry,
            Operation.TASK_LIST: self.list_tasks,
            Operation.TASK_SHOW: self.show,
            Operation.TASK_SHOW_SEVERAL: self.show_several,
            Operation.TASK_WAIT: self.wait,
            Operation.TASK_CANCEL: self.cancel,
            Operation.TASK_APPROVE: self.approve,
            Operation.TASK_GIVE_UP: self.give_up,
        }

    async def execute(
        self,
        name: str,
        values: dict[str, Json] | None = None,
        now: bool = False,
        trigger: Trigger = Trigger.MANUAL,
        task_id: str | None = None,
        parent: str | None = None,
        secrets: Sequence[str] = (),
        who: str | None = None,
        node: str | None = None,
    ) -> Json:
        origin, start_request = (
            Origin(task_id, parent, who),
            StartRequest(name, values or {}, trigger, 0 if now else None, secrets),
        )
        return await self._answer_as_before(origin) or await self._start(start_request, node, origin)

    async def reschedule(
        self,
        task: str,
        delay: float | None = None,
        node: str | None = None,
        task_id: str | None = None,
        parent: str | None = None,
        who: str | None = None,
    ) -> Json:
        if answer := await self._answer_as_before(origin := Origin(task_id, parent, who)):
            return answer
        earlier = await self._find_to_repeat(task)
        start = self._runner.start_of(earlier)
        return await self._start(
            StartRequest(earlier.name, start.values, Trigger.RESCHEDULE, delay, start.secrets), node, origin
        )

    async def retry(
        self,
        task: str,
        from_step: str | None = None,
        task_id: str | None = None,
        parent: str | None = None,
        who: str | None = None,
        node: str | None = None,
    ) -> Json:
        if answer := await self._answer_as_before(origin := Origin(task_id, parent, who)):
            return answer
        return await self._start_retry(await self._find_to_repeat(task), from_step, node, origin)

    async def list_tasks(
        self,
        name: str | None = None,
        statuses: list[str] | None = None,
        since: float | None = None,
        limit: int = 50,
        before: str | None = None,
        user: str | None = None,
    ) -> Json:
        """`before` ends the page before. A `user` picks a wrapped job, and an empty one the procedure."""
        if not self._resources.store.fault:
            await self._resources.store.commit(patient=False)
        last = (await self.find(before)).seq if before else None
        return await self._runner.records(
            await self._resources.history.newest(name, user, statuses or (), since, last, limit)
        )

    async def show_several(self, tasks: list[str]) -> Json:
        """Those of these ids that are still stored."""
        found = await self._runner.tasks(tasks)
        return await self._runner.records([found[task] for task in tasks if task in found])

    async def show(self, task: str) -> Json:
        return await self._record(await self.find(task))

    async def wait(self, tasks: list[str]) -> Json:
        # Held on to, since one may be pruned while another is still awaited.
        found = [await self._resources.store.retry_on_outage(self.find, task) for task in tasks]
        return await self._runner.records([await self._runner.ending_of(task) for task in found])

    async def cancel(self, task: str, by: str | None = None, force: bool = False, who: str | None = None) -> Json:
        found = await self.find(task)
        if found.finished is not None:
            raise Refused(f"task {found.uuid} has already ended ({found.status}), so there is nothing to cancel")
        if not force and not found.cancelled and await self._is_in_finally(found):
            raise Refused(f"task {found.uuid} is in its 'finally' steps, which a cancel spares; end them with --force")
        await self._cancel(found, cancelled(f"by {by or (f'request of {who}' if who else 'request')}"), force)
        with anyio.move_on_after(_CANCEL_PATIENCE):
            found = await self._runner.ending_of(found)
        return await self._record(found)

    async def approve(self, task: str, step: str | None = None, who: str | None = None) -> Json:
        found = await self.find(task)
        record = await self._record(found)
        if record["question"] is not None and step in (None, record["step"]):
            found = await self._approve(found, record["step"], who or "request")
        elif not (step and step in [approval["step"] for approval in found.approvals]):
            at = f" at step '{step}'" if step else ""
            raise Refused(f"task {found.uuid} is not waiting for approval{at}; see 'checker task show {found.uuid}'")
        await self._resources.store.commit(patient=False)
        return await self._record(found)

    async def give_up(self, task: str, who: str | None = None) -> Json:
        found = await self.find(task)
        if found.finished is not None:
            raise Refused(f"task {found.uuid} has already ended ({found.status}), so there is nothing to give up")
        raise Refused(f"task {found.uuid} is not held by a silent node; to end it: checker task cancel {found.uuid}")

    async def find(self, reference: str) -> Task:
        """By id, by a procedure's name for its latest run, or by the start of an id."""
        if task := await self._runner.task(reference):
            return task
        if latest := await self._latest_of(reference):
            matches = [latest]
        elif reference and not self._resources.catalog.has(reference):
            matches = await self._resources.history.starting_with(reference.lower())
        else:
            matches = []
        if len(matches) > 1:
            raise Refused(
                f"'{reference}' starts several task ids; give more of it: {', '.join(t.uuid for t in matches)}"
            )
        if not matches:
            raise NotFound(
                f"no task has the id '{reference}', and no procedure of that name has run; see 'checker task list'"
            )
        return run.task if (run := self._runner.live.get(matches[0].uuid)) else matches[0]

    async def _latest_of(self, name: str) -> Task | None:
        return await self._resources.history.latest_of(name)

    async def _find_to_repeat(self, reference: str) -> Task:
        if (task := await self.find(reference)).user:
            raise Refused(f"task {task.uuid} is a wrapped job of {task.user}; only its own command can run it again")
        return task

    async def _record(self, task: Task) -> dict[str, Json]:
        return (await self._runner.records([task]))[0]

    async def _is_in_finally(self, task: Task) -> bool:
        return self._runner.live[task.uuid].state.verdict is not None

    async def _cancel(self, task: Task, stop: Stop, force: bool) -> None:
        self._runner.live[task.uuid].cancel(stop, force=force)
        await self._resources.store.commit(patient=False)

    async def _approve(self, task: Task, step: str, who: str) -> Task:
        self._runner.live[task.uuid].approve(who)
        return task

    async def _answer_as_before(self, origin: Origin) -> Json:
        """None for a request that is new, and can be stored."""
        store, task_id = self._resources.store, origin.task_id
        if task_id is not None and not re.fullmatch(TASK_ID, task_id):
            raise Refused(f"'{task_id}' cannot be a task id; use a UUID in lower case")
        if store.fault and not origin.parent and (store.outage or not (task_id and await self._runner.task(task_id))):
            raise StoreError(f"nothing was started: {store.fault}")
        if task_id and await self._runner.task(task_id):
            await store.commit(patient=bool(origin.parent))
            return {"task_uuid": task_id}
        return None

    async def _start(self, start_request: StartRequest, node: str | None, origin: Origin) -> Json:
        self._refuse_other_nodes(node)
        run = self._runner.prepare(
            self._resources.catalog.find(start_request.name).runnable(),
            start_request.values,
            start_request.trigger,
            task_id=origin.task_id,
            parent=origin.parent,
            delay=start_request.delay,
            secrets=start_request.secrets,
        )
        return await self._submit([run], origin)

    async def _start_retry(self, failed: Task, from_step: str | None, node: str | None, origin: Origin) -> Json:
        self._refuse_other_nodes(node)
        runs = await prepare_retry(self._runner, failed, from_step, task_id=origin.task_id, parent=origin.parent)
        return await self._submit(runs, origin)

    def _refuse_other_nodes(self, node: str | None) -> None:
        if node and not self._resources.node.is_called(node):
            raise Refused(f"unknown node '{node}'; the only one is '{self._resources.node.name}'")

    async def _submit(self, runs: list[Run], origin: Origin) -> Json:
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
                run.cancel(cancelled(f"it could not be stored: {error}"))
            raise StoreError(f"nothing was started: {error}") from None
        return {"task_uuid": task.uuid} | ({"warning": warning} if warning else {})
