"""One task's life: start delay, lock, then the engine under the timeout."""

import asyncio
import time
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from checkerd.engine.engine import Engine
from checkerd.engine.state import RunState
from checkerd.language.model import Procedure
from checkerd.language.scalars import show_duration
from checkerd.language.values import ENCODING_ERRORS, Json, shorten, to_json
from checkerd.process.runfolder import iso_time, make_run_folder, run_folder_path
from checkerd.runner.deadlock import break_deadlocks
from checkerd.runner.journal import Journal
from checkerd.runner.world import RealWorld
from checkerd.store.task import Task

if TYPE_CHECKING:
    from checkerd.runner.runner import Runner

_LARGEST_SHOWN_VALUE = 64 << 10
Ending = tuple[str, str | None]


class Run:
    __slots__ = (
        "_scope",
        "_turn",
        "awaited",
        "collection_lag",
        "deadline",
        "ended",
        "journal",
        "procedure",
        "runner",
        "state",
        "task",
    )

    def __init__(self, task: Task, procedure: Procedure, state: RunState, runner: "Runner") -> None:
        self.task = task
        self.procedure = procedure
        self.state = state
        self.runner = runner
        self.journal = Journal(task, state, runner.context, self.cut_short)
        self.deadline: float | None = None
        self.awaited: list[str] = []  # the tasks that it is waiting for
        self.collection_lag: float | None = None  # how long its last outcome lay waiting for a daemon
        self.ended = anyio.Event()
        self._scope = anyio.CancelScope()
        self._turn: asyncio.Future[None] | None = None

    @property
    def is_queued(self) -> bool:
        return self._turn is not None and not self._turn.done()

    @property
    def is_cut_short(self) -> bool:
        return self._scope.cancel_called

    def record(self) -> dict[str, Json]:
        if self.task.finished is not None:
            return self.task.record()
        self._fill_in_task()
        waiting_for = self.state.position.waiting_for
        if self.is_queued and self.task.lock:
            waiting_for = f"the lock '{_lock_name(self.task.lock)}', held by {self._holder()}"
        return self.task.record(waiting_for)

    def show_waiting(self, reason: str | None) -> None:
        if reason != self.state.position.waiting_for:
            self.state.position.waiting_for = reason
            if reason:
                self.journal.report("waiting", {"reason": reason})
                self.journal.state_changed()

    def cut_short(self, error: str | None) -> None:
        """With the `run_error` to end with, or None for the timeout."""
        if error and not self._scope.cancel_called:
            self.task.cancelled = error
            self.journal.task_changed()
        self._scope.cancel()

    def queue_for_lock(self) -> None:
        locks = self.runner.context.locks
        if self.task.lock and locks.holder(self.task.lock) != self.task.uuid:
            self._turn = locks.queue(self.task.lock, self.task.uuid)

    async def live(self) -> None:
        world = RealWorld(self)
        ending: Ending | None = None
        try:
            with self._scope:
                if not self.task.cancelled:
                    ending = await self._admit() or await self._execute(world)
        except OSError as error:
            ending = "ERROR", f"SystemError: {error}"
        except Exception as error:  # a fault of ours must end this run, and no other
            self.runner.context.observer.trouble(self.task, traceback.format_exc())
            ending = "ERROR", f"InternalError: {error!r}"
        if ending is None or self.state.tickets:
            self.show_waiting("its commands to end")
            await world.stop_commands()
        await self._end(*ending or self._cut_short_ending())

    async def _admit(self) -> Ending | None:
        """How the run ends, if it may not start."""
        task, context = self.task, self.runner.context
        if task.status == "RUNNING":
            context.observer.task_started(task, self.procedure.config, is_resumed=True)
            return None
        if (delay := task.start_at - context.clock.now()) > 0:
            self.show_waiting(f"the start delay, until {iso_time(context.clock.as_wall(task.start_at))}")
            await anyio.sleep(delay)
            self.show_waiting(None)
        await anyio.lowlevel.checkpoint_if_cancelled()
        objection = context.node.objection(task.run_on_node, task.run_on_vip)
        if not objection and task.lock and not self._turn and not context.locks.take(task.lock, task.uuid):
            objection = self._contend(task.lock)
        if self._turn and not objection:
            await self._turn
            objection = context.node.objection(task.run_on_node, task.run_on_vip)
        if objection:
            return "SKIPPED", f"Skipped: {objection}"
        self._start()
        context.observer.task_started(task, self.procedure.config, is_resumed=False)
        return None

    def _contend(self, lock: str) -> str | None:
        overlap = "queue" if self.task.parent else self.procedure.config.overlap
        if overlap == "skip":
            self.task.overdue_holder = self.runner.context.locks.overdue_holder(lock)
            return f"the lock '{_lock_name(lock)}' is held by {self._holder()}"
        if overlap == "replace":
            for other in self.runner.context.locks.contenders(lock):
                self.runner.live[other].cut_short(f"Cancelled: replaced by task {self.task.uuid}")
        self.task.queued_at = self.runner.context.clock.now()
        self.journal.task_changed()
        self.queue_for_lock()
        break_deadlocks(self)
        return None

    def _start(self) -> None:
        task, context = self.task, self.runner.context
        task.status, task.started, task.began_at = "RUNNING", time.time(), context.clock.now()
        task.log_dir = run_folder_path(f"{context.settings.places.log_dir}/{task.name}", task.uuid, task.started)
        self.journal.task_changed()
        try:
            make_run_folder(task.log_dir, context.operators)
        except OSError as error:
            # A full log disk must not stop the job that would clean it.
            context.observer.trouble(task, f"cannot make the run's log folder: {error}")
        details = {
            "procedure": task.name,
            "runner": context.runner_name,
            "trigger": task.trigger,
            "steps": task.steps_total,
        }
        self.journal.report("start", details)

    async def _execute(self, world: RealWorld) -> Ending:
        context, timeout = self.runner.context, self.procedure.config.timeout
        if timeout and self.task.began_at:
            self.deadline = self._scope.deadline = context.clock.as_monotonic(self.task.began_at + timeout)
        if self._turn:
            await self._turn
        error = await Engine(self.procedure, self.state, world).run()
        return ("ERROR" if error else "SUCCESS"), error

    def _cut_short_ending(self) -> Ending:
        if error := self.task.cancelled:
            return ("CANCELLED" if error.startswith("Cancelled:") else "ERROR"), error
        return "TIMEOUT", f"Timeout: the run did not end within {show_duration(self.procedure.config.timeout or 0)}"

    async def _end(self, status: str, error: str | None) -> None:
        task, context = self.task, self.runner.context
        self._fill_in_task()
        task.status, task.error = status, error and error.encode(errors="replace").decode()
        task.finished = task.updated = time.time()
        if task.began_at:
            task.duration = round(max(context.clock.now() - task.began_at - (self.collection_lag or 0), 0), 6)
        self.journal.report("end", {"status": status, "error": task.error, "seconds": task.duration})
        self.journal.close(keep_checkpoint=status != "SUCCESS" and task.started is not None)
        context.observer.task_ended(task, self.procedure.config)
        if task.lock:
            context.locks.leave(task.lock, task.uuid)
        await context.store.commit()
        del self.runner.live[task.uuid]
        self.ended.set()

    def _fill_in_task(self) -> None:
        task, state = self.task, self.state
        if task.started is not None and self.procedure.steps:
            task.step = self.procedure.step_names[state.position.step]
        task.message = "\n".join(state.messages) if state.messages else None
        task.variables = {
            name: _shown(state.variables[name]) for name in self.procedure.variables if name in state.variables
        }

    def _holder(self) -> str:
        assert self.task.lock
        return self.runner.context.locks.describe_holder(self.task.lock)


def _lock_name(key: str) -> str:
    return shorten(key.partition(":")[2])


def _shown(value: Json) -> Json:
    with suppress(*ENCODING_ERRORS):
        if len(to_json(value)) <= _LARGEST_SHOWN_VALUE:
            return value
    return "(too large to show)"
