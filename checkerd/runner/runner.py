"""Keeps the runs that are alive: starts them, finds them, and lets one wait for others."""

import random
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

import msgspec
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
from checkerd.runner.deadlock_detection import break_deadlocks
from checkerd.runner.live_run import Run, lineage
from checkerd.runner.lock_and_instance_names import has_own_values, instance_of, lock_key
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

MAX_LIVE_TASKS = 100_000
MAX_DEPTH = 32
Drive = Callable[["Runner", Run], Coroutine[Any, Any, None]]
ScheduledValues = Callable[[Procedure], list[dict[str, Json]]]


class Runner:
    """Runs the tasks of a lone node. A cluster's subclass also knows of the tasks on other nodes."""

    def __init__(self, resources: Resources, group: TaskGroup, drive: Drive, scheduled_values: ScheduledValues) -> None:
        self.resources = resources
        self.live: dict[str, Run] = {}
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
            task.sealed = self.seal(start)
        task.lock = lock_key(procedure, task.values, task.record)
        scheduled = self._scheduled_values(procedure)
        task.instance = instance_of(procedure, task.values, scheduled, task.record)
        task.is_off_schedule = not task.instance and {} in scheduled and has_own_values(procedure, start.values)
        if wait := (random.uniform(*procedure.config.start_delay) if delay is None else delay):
            task.steady_due = self.resources.clock.now() + wait
        return Run(task, procedure, state, self.resources)

    def seal(self, start: Start) -> bytes:
        return self.resources.store.vault.seal(msgspec.json.encode(start))

    def start_of(self, task: Task) -> Start:
        """Returns the values and secrets that the task started with. Raises Refused if they cannot be unsealed."""
        if task.sealed is None:
            return Start(task.values)
        return msgspec.json.decode(self.resources.store.vault.open(task.sealed), type=Start)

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
        self.resources.events.task_ended.publish(task, config, {})

    async def task(self, task_id: str) -> Task | None:
        return (await self.tasks([task_id])).get(task_id)

    async def tasks(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that are known, by id."""
        were_live = self._live_among(task_ids)
        stored = await self.resources.history.several([each for each in task_ids if each not in were_live])
        return stored | were_live | self._live_among(task_ids)

    async def records(self, tasks: Sequence[Task]) -> list[TaskRecord]:
        return [run.record() if (run := self.live.get(task.uuid)) else task.record() for task in tasks]

    async def ending_of(self, task: Task) -> Task:
        """Returns the task as it ended, once that is stored."""
        if run := self.live.get(task.uuid):
            await run.ended.wait()
        return run.task if run else task

    async def wait_on_behalf(self, waiter: Run, task_ids: list[str]) -> list[Task]:
        """Returns the tasks once all have ended. The wait shows in the waiter's record, and can be a deadlock."""
        waiter.awaited += task_ids
        break_deadlocks(waiter, self.live)
        ended = []
        try:
            tasks = await self.resources.store.retry_on_outage(self.tasks, task_ids)
            for number, task_id in enumerate(task_ids, start=1):
                if (task := tasks.get(task_id)) and task.finished is None:
                    waiter.show_waiting(f"task {task_id} of '{task.name}' ({number} of {len(task_ids)})")
                ended.append(await self.ending_of(task) if task else _unknown_task(task_id))
        finally:
            waiter.awaited = list((Counter(waiter.awaited) - Counter(task_ids)).elements())
        waiter.show_waiting(None)
        return ended

    def cancel_children(self, parent: Run, task_ids: list[str], stop: Stop, *, force: bool) -> list[Run]:
        """Cancels those of these tasks that are the parent's children on this node, and returns them."""
        children = [run for run in map(self.live.get, task_ids) if run and run.task.parent == parent.task.uuid]
        for child in children:
            child.cancel(stop, force=force)
        return children

    async def cancel_and_await_children(self, parent: Run, task_ids: list[str], stop: Stop, *, force: bool) -> None:
        for child in self.cancel_children(parent, task_ids, stop, force=force):
            await child.ended.wait()

    async def objection_to(self, task: Task) -> str | None:
        """Returns the reason why the task may not start or act on this node, if there is one."""
        return self.resources.node.objection(task.run_on_node, task.run_on_vip)

    async def take_cluster_lock(self, run: Run) -> str | None:
        """Takes the cluster's lock for a run that has this node's, or returns the reason to skip the run."""
        if self.resources.settings.cluster.database and run.procedure.config.lock_scope == "cluster":
            return "only the daemon can take a lock across the cluster; use 'checker procedure execute'"
        return None

    async def pass_on(self, run: Run) -> bool:
        """Hands a run that is about to be skipped to another node if it can, and returns whether it did."""
        return False

    def keep_output(self, task: Task, output: Mapping[str, bytes]) -> None:
        """Stores a wrapped job's output for other nodes to read, if there are any."""

    async def forget(self, task: Task) -> None:
        await self.resources.history.remove(task)

    def _live_among(self, task_ids: Sequence[str]) -> dict[str, Task]:
        return {each: run.task for each in task_ids if (run := self.live.get(each))}


def _unknown_task(task_id: str) -> Task:
    error = "Unknown: there is no such task"
    return Task.stand_in("", Status.ERROR, Trigger.UNKNOWN, "", uuid=task_id, created=0, updated=0, error=error)
