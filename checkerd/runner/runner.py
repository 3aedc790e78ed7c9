"""The runs that are alive: starts them, finds them, and lets one wait for others."""

import random
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping

from anyio.abc import TaskGroup

from checkerd.engine.state import RunState
from checkerd.errors import Refused
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.language.variables import default_values, public_values
from checkerd.runner.context import Context
from checkerd.runner.identity import instance_of, lock_key
from checkerd.runner.run import Run
from checkerd.store.task import Task

MAX_LIVE_TASKS = 100_000
MAX_DEPTH = 32
Operation = Callable[..., Awaitable[Json]]


class Runner:
    def __init__(self, context: Context, group: TaskGroup) -> None:
        self.context = context
        self.live: dict[str, Run] = {}
        # What the control socket and the built-in `checker` can ask for, by name.
        self.operations: dict[str, Operation] = {}
        self.scheduled_values: Callable[[Procedure], list[dict[str, Json]]] = lambda procedure: []
        self._group = group

    def prepare(
        self,
        procedure: Procedure,
        given: Mapping[str, Json],
        trigger: str,
        *,
        task_id: str | None = None,
        parent: str | None = None,
        delay: float | None = None,
    ) -> Run:
        """A run that is ready for `submit`, or Refused. With no `delay`, the procedure's own applies."""
        if len(self.live) >= MAX_LIVE_TASKS:
            raise Refused(f"{MAX_LIVE_TASKS} tasks are already waiting or running; cancel some, or try again later")
        if parent and sum(1 for _ in self._lineage(parent)) >= MAX_DEPTH:
            raise Refused(f"sub-procedures are nested {MAX_DEPTH} deep; does '{procedure.name}' start itself?")
        task = self.new_task(procedure, trigger, task_id)
        task.parent = parent
        task.values = public_values(procedure.variables, given)
        task.lock = lock_key(procedure, task.values, task.record)
        task.instance = instance_of(procedure, task.values, self.scheduled_values(procedure), task.record)
        if wait := (random.uniform(*procedure.config.start_delay) if delay is None else delay):
            task.start_at = self.context.clock.now() + wait
        return Run(task, procedure, RunState(default_values(procedure.variables) | task.values), self)

    def submit(self, run: Run) -> None:
        """It is stored with the next commit, and starts no command before that."""
        run.journal.begin(run.procedure)
        self.launch(run)

    def launch(self, run: Run) -> None:
        self.live[run.task.uuid] = run
        self._group.start_soon(run.live, name="run")

    def new_task(self, procedure: Procedure, trigger: str, task_id: str | None = None) -> Task:
        now = time.time()
        return Task(
            seq=self.context.history.next_seq(),
            uuid=task_id or str(uuid.uuid4()),
            name=procedure.name,
            status="PENDING",
            trigger=trigger,
            node=self.context.node.name,
            steps_total=len(procedure.steps),
            created=now,
            updated=now,
            run_on_node=procedure.config.run_on_node,
            run_on_vip=procedure.config.run_on_vip,
        )

    def end_unrun(self, task: Task, status: str, error: str) -> None:
        """Records a task that has no run."""
        task.status, task.error = status, error
        task.finished = task.updated = time.time()
        self.context.history.put(task)
        self.context.observer.task_ended(task)

    def task(self, task_id: str) -> Task | None:
        run = self.live.get(task_id)
        return run.task if run else self.context.history.get(task_id)

    def record(self, task: Task) -> dict[str, Json]:
        run = self.live.get(task.uuid)
        return run.record() if run else task.record()

    async def wait(self, task_id: str) -> dict[str, Json] | None:
        """The final record, once it is stored. None for an unknown task."""
        if run := self.live.get(task_id):
            await run.ended.wait()
        task = run.task if run else self.context.history.get(task_id)
        return task.record() if task else None

    async def wait_on_behalf(self, waiter: Run, task_ids: list[str]) -> list[dict[str, Json]]:
        """Like `wait`, but ends a wait that never could: a task that needs a lock of those waiting for it fails."""
        lineage = {run.task.uuid: run.task for run in self._lineage(waiter.task.uuid)}
        for run in filter(None, map(self.live.get, task_ids)):
            if (holder := self.context.locks.holder(run.task.lock)) in lineage and run.task.uuid not in lineage:
                ancestor = lineage[holder]
                problem = f"it needs the lock held by its ancestor '{ancestor.name}' ({ancestor.uuid})"
                run.cut_short(f"Deadlock: {problem}, which waits for it; give one of them another lock")
        records = []
        for number, task_id in enumerate(task_ids, start=1):
            if task_id in lineage:
                records.append(_failed_record(task_id, "Deadlock: a task cannot wait for itself or an ancestor"))
                continue
            if run_alive := self.live.get(task_id):
                waiter.show_waiting(f"task {task_id} of '{run_alive.task.name}' ({number} of {len(task_ids)})")
            records.append(await self.wait(task_id) or _failed_record(task_id, "Unknown: there is no such task"))
        waiter.show_waiting(None)
        return records

    def cancel_children(self, parent: Run) -> list[Run]:
        """Those that it started and is waiting for, through `@deps` or `--wait`."""
        awaited = [dep["task_uuid"] for dep in parent.state.variables["@deps"]]
        awaited += [ticket.id for ticket in parent.state.tickets]
        children = [run for run in map(self.live.get, awaited) if run and run.task.parent == parent.task.uuid]
        for child in children:
            child.cut_short(f"Cancelled: its parent {parent.task.uuid} was stopped")
        return children

    def _lineage(self, task_id: str | None) -> Iterator[Run]:
        """The run, and its ancestors as far as they are alive."""
        while task_id and (run := self.live.get(task_id)):
            yield run
            task_id = run.task.parent


def _failed_record(task_id: str, error: str) -> dict[str, Json]:
    task = Task(seq=0, uuid=task_id, name="", status="ERROR", trigger="", node="", steps_total=0, created=0, updated=0)
    return task.record() | {"run_error": error, "task_name": None}
