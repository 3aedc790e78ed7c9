"""Keeps the runs that are alive: starts them, finds them, and lets one wait for others."""

import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from checkerd.base.errors import Refused
from checkerd.base.ids import new_task_id
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import Stop
from checkerd.base.task_record import TaskRecord
from checkerd.engine.secrets import Secrets
from checkerd.engine.start import Start
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.language.variables import public_values
from checkerd.runner.cluster_runs import ClusterRuns, T
from checkerd.runner.deadlock_detection import break_deadlocks
from checkerd.runner.live_run import Run, lineage
from checkerd.runner.lock_and_instance_names import instance_of, lock_key, values_key
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import RunResult, Task

MAX_LIVE_TASKS = 100_000
MAX_DEPTH = 32
Drive = Callable[["Runner", Run], Coroutine[Any, Any, None]]
ScheduledValues = Callable[[Procedure], list[dict[str, Json]]]


class Runner:
    """Runs this node's tasks, and keeps them in `live` by id. It knows of other nodes' tasks through `cluster`."""

    def __init__(
        self,
        resources: Resources,
        live: dict[str, Run],
        group: TaskGroup,
        drive: Drive,
        scheduled_values: ScheduledValues,
        cluster: ClusterRuns | None = None,
    ) -> None:
        self.resources = resources
        self.live = live
        self.cluster = cluster
        self.retry_turn = anyio.Lock()  # held from the look at a failed task until its retry is submitted
        self._drive = drive
        self._scheduled_values = scheduled_values
        self._group = group

    def prepare(
        self,
        procedure: Procedure,
        given: Mapping[str, Json],
        trigger: Trigger,
        *,
        task_id: str | None = None,
        parent: str | None = None,
        delay: float | None = None,
        secrets: Sequence[str] = (),
    ) -> Run:
        """Returns a run for `submit`, or raises Refused. With no `delay`, the procedure's own applies.

        `secrets` are those of the run that asks. The ones that are in the values stay secret.
        """
        if len(self.live) >= MAX_LIVE_TASKS:
            raise Refused(f"{MAX_LIVE_TASKS} tasks are already waiting or running; cancel some, or try again later")
        if parent and sum(1 for _ in lineage(self.live, parent)) >= MAX_DEPTH:
            raise Refused(f"sub-procedures are nested {MAX_DEPTH} deep; does '{procedure.name}' start itself?")
        task = self.new_task(procedure, trigger, task_id)
        task.parent = parent
        secrets = Secrets(secrets).found_in(list(given.values())) if secrets else ()
        start = Start(public_values(procedure.variables, given), secrets)
        state = start.state(procedure)
        task.values = state.secrets.mask_variables(procedure.variables, start.values)
        if secrets or procedure.has_secrets:
            task.sealed = self.resources.seal(procedure.name, start)
        task.lock = lock_key(procedure, task.values, task.record)
        scheduled = self._scheduled_values(procedure)
        task.instance = instance_of(procedure, task.values, scheduled, task.record)
        task.values_key = values_key(procedure, start.values, task.values)
        task.is_off_schedule = bool(task.values_key) and not task.instance and {} in scheduled
        if wait := (random.uniform(*procedure.config.start_delay) if delay is None else delay):
            task.steady_due = self.resources.clock.now() + wait
        return Run(task, procedure, state, self.resources)

    def submit(self, run: Run) -> None:
        """Launches a new run. It is stored with the next commit, and starts no command before that."""
        run.checkpoints.begin(run.procedure)
        self.launch(run)

    def launch(self, run: Run) -> None:
        self.live[run.task.uuid] = run
        self._group.start_soon(self._drive, self, run, name="run")

    def new_task(self, procedure: Procedure, trigger: Trigger, task_id: str | None = None) -> Task:
        now = time.time()
        return Task(
            seq=self.resources.history.next_seq(),
            uuid=task_id or new_task_id(),
            name=procedure.name,
            status=Status.PENDING,
            trigger=trigger,
            node=self.resources.node.name,
            steps_total=procedure.main_count,
            created=now,
            updated=now,
            run_on_node=procedure.config.run_on_node,
            run_on_vip=procedure.config.run_on_vip,
        )

    def end_unrun(self, task: Task, config: Config, status: Status, error: str) -> None:
        """Records the end of a task that has no run, such as a missed tick."""
        task.status, task.error = status, error
        task.finished = task.updated = time.time()
        self.resources.history.put_ended(task)
        self.resources.events.task_ended.publish(task, config, RunResult())

    def known(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that this node has, or has sent and still follows, by id."""
        sent = {each: task for each in task_ids if (task := self.cluster.sent(each))} if self.cluster else {}
        return sent | self.own(task_ids)

    def own(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that are this node's, by id."""
        live = {each: run.task for each in task_ids if (run := self.live.get(each))}
        return self.resources.history.several([each for each in task_ids if each not in live]) | live

    async def task(self, task_id: str) -> Task | None:
        return (await self.tasks([task_id])).get(task_id)

    async def tasks(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that any node has, by id. Raises Outage if only the database can tell."""
        found = self.own(task_ids)
        if self.cluster and (others := [each for each in task_ids if each not in found]):
            return await self.cluster.copies(others) | found | self.own(others)
        return found

    async def retry_on_outage(self, work: Callable[[], Awaitable[T]], run: Run | None = None) -> T:
        """Returns the result of work that is safe to repeat, once any outage that it meets is over."""
        return await (self.cluster.retry_on_outage(work, run) if self.cluster else work())

    async def records(self, tasks: Sequence[Task]) -> list[TaskRecord]:
        records = [run.record() if (run := self.live.get(task.uuid)) else task.record() for task in tasks]
        if self.cluster:
            await self.cluster.complete_records(tasks, records)
        return records

    async def ending_of(self, task: Task) -> Task:
        """Returns the task as it ended, once that is stored. One that has not started may change nodes meanwhile."""
        while True:
            if run := self.live.get(task.uuid):
                await run.ended.wait()
                task = run.task
            elif task.finished is not None or not self.cluster:
                return task
            elif (task := self.known([task.uuid]).get(task.uuid, task)).finished is None:
                task = await self.cluster.news_of(task)

    async def wait_on_behalf(self, waiter: Run, task_ids: list[str]) -> list[Task]:
        """Returns the tasks once all have ended. The wait shows in the waiter's record, and can be a deadlock."""
        waiter.awaited += task_ids
        break_deadlocks(waiter, self.live)
        ended = []
        try:
            tasks = await self.retry_on_outage(partial(self.tasks, task_ids), waiter)
            for number, task_id in enumerate(task_ids, start=1):
                if (task := tasks.get(task_id)) and task.finished is None:
                    waiter.show_waiting(f"task {task_id} of '{task.name}' ({number} of {len(task_ids)})")
                ended.append(await self.ending_of(task) if task else _unknown_task(task_id))
        finally:
            waiter.awaited = list((Counter(waiter.awaited) - Counter(task_ids)).elements())
        waiter.show_waiting(None)
        return ended

    def cancel_children(self, parent: Run, task_ids: list[str], stop: Stop, *, force: bool) -> list[Run]:
        """Cancels those of these tasks that are the parent's children, and returns those that are on this node."""
        children = [run for run in map(self.live.get, task_ids) if run and run.task.parent == parent.task.uuid]
        for child in children:
            child.cancel(stop, force=force)
        if self.cluster:
            self.cluster.cancel_children(parent, task_ids, stop, force=force)
        return children

    async def cancel_and_await_children(self, parent: Run, task_ids: list[str], stop: Stop, *, force: bool) -> None:
        for child in self.cancel_children(parent, task_ids, stop, force=force):
            await child.ended.wait()
        if self.cluster:
            await self.cluster.await_children(parent, task_ids)

    async def objection_to(self, run: Run) -> str | None:
        """Returns the reason why the run may not start or act on this node, once it is known to be this node's."""
        if self.cluster:
            await self.cluster.confirm(run)
        return self.resources.node.objection(run.task.run_on_node, run.task.run_on_vip)


def _unknown_task(task_id: str) -> Task:
    error = "Unknown: there is no such task"
    return Task.stand_in("", Status.ERROR, Trigger.UNKNOWN, "", uuid=task_id, created=0, updated=0, error=error)
