"""One task's life: start delay, lock, then its course."""

import asyncio
import time
from collections.abc import Sized
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from checkerd.base.run_folder import make_run_folder, run_folder_path
from checkerd.base.status import Status
from checkerd.base.stop import Stop, StopReason, cancelled
from checkerd.base.times import iso_time
from checkerd.engine.lifecycle import Ending, Lifecycle, ending_for_fault
from checkerd.engine.state import RunState
from checkerd.language.model import Procedure
from checkerd.language.values import ENCODING_ERRORS, Json, shorten, to_json
from checkerd.runner.deadlock import break_deadlocks
from checkerd.runner.journal import Journal
from checkerd.store.task import Task

if TYPE_CHECKING:
    from checkerd.runner.runner import Runner

_LARGEST_SHOWN_VALUE = 64 << 10


class Run:
    __slots__ = (
        "_admission",
        "_runtime",
        "approval",
        "awaited",
        "collection_lag",
        "ended",
        "journal",
        "lifecycle",
        "procedure",
        "runner",
        "state",
        "task",
        "turn",
    )

    def __init__(self, task: Task, procedure: Procedure, state: RunState, runner: "Runner") -> None:
        self.task = task
        self.procedure = procedure
        self.state = state
        self.runner = runner
        self.journal = Journal(task, state, runner.context, lambda stop: self.cancel(stop, force=True))
        self._runtime = runner.make_runtime(self)
        self.lifecycle = Lifecycle(procedure, state, self._runtime)
        self.approval: asyncio.Future[None] | None = None  # while it is waiting for one
        self.awaited: list[str] = []  # the tasks that it is waiting for
        self.collection_lag: float | None = None  # how long its last outcome lay waiting for a daemon
        self.ended = anyio.Event()
        self._admission: anyio.CancelScope | None = None
        self.turn: asyncio.Future[None] | None = None  # for its lock
        if task.cancelled and (task.is_forced or not state.verdict):
            self.lifecycle.cancel(Stop.from_error(task.cancelled), force=task.is_forced)

    @property
    def is_queued(self) -> bool:
        return self.turn is not None and not self.turn.done()

    @property
    def is_cancelled(self) -> bool:
        return self.lifecycle.is_cancelled

    @property
    def overlap(self) -> str:
        """A sub-procedure's work is counted on, so it is never skipped."""
        return "queue" if self.task.parent else self.procedure.config.overlap

    @property
    def stop_for_children(self) -> Stop:
        """Returns what its children end with when it is stopped."""
        return cancelled(f"its parent {self.task.uuid} was stopped")

    def current_task(self) -> Task:
        """With the step, messages and variables brought up to date."""
        task, state, declared = self.task, self.state, self.procedure.variables
        if task.started is not None and self.procedure.steps:
            task.step = self.lifecycle.step_name
        task.message = "\n".join(state.messages) if state.messages else None
        shown = {name: _shown(state.variables[name]) for name in declared if name in state.variables}
        task.variables = state.secrets.mask_variables(declared, shown)
        return task

    def record(self) -> dict[str, Json]:
        if self.task.finished is not None:
            return self.task.record()
        self.current_task()
        return self.task.record(self.waiting_for) | {"question": self.question}

    @property
    def waiting_for(self) -> str | None:
        if self.is_queued and self.task.lock:
            return f"the lock '{lock_name(self.task.lock)}', held by {self._holder()}"
        return self.state.position.waiting_for

    def show_waiting(self, reason: str | None) -> None:
        reason = reason and self.state.secrets.mask(reason)
        if reason != self.state.position.waiting_for:
            self.state.position.waiting_for = reason
            if reason:
                at = self.state.position
                self.journal.report(
                    "waiting", {"reason": reason} | ({"for_approval": True} if at.stage == "approve" else {})
                )
                self.journal.state_changed()

    def cancel(self, stop: Stop, *, force: bool = False) -> None:
        """Ends the run early. With `force` that takes in `finally`."""
        if self.lifecycle.cancel(stop, force=force) and stop.reason != StopReason.TIMEOUT:
            self.task.cancelled = stop.error
        self.task.is_forced |= force
        self.journal.task_changed()
        if self._admission:
            self._admission.cancel()

    def approve(self, who: str) -> None:
        assert self.approval
        self.state.position.is_approved = True
        self.task.approvals = [
            *self.task.approvals,
            {"step": self.lifecycle.step_name, "by": who, "at": iso_time(time.time())},
        ]
        self.journal.report("approved", {"by": who})
        self.journal.change_together()
        self.approval.set_result(None)

    @property
    def question(self) -> str | None:
        """What it is waiting to have approved."""
        return self.state.position.question if self.approval and not self.approval.done() else None

    def queue_for_lock(self) -> None:
        locks = self.runner.context.locks
        if self.task.lock and locks.holder(self.task.lock) != self.task.uuid:
            self.turn = locks.queue(self.task.lock, self.task.uuid)

    async def live(self) -> None:
        task, ending = self.task, None
        if task.status == Status.RUNNING:
            self.runner.context.observer.task_started(task, self.procedure.config, is_resumed=True)
        elif not task.cancelled:
            try:
                with anyio.CancelScope() as self._admission:
                    ending = await self._admit()
            except Exception as fault:
                ending = ending_for_fault(fault, self._runtime)
            self._admission = None
            if ending and ending[0] == Status.SKIPPED and await self.runner.pass_on(self):
                return
        if not ending and task.steady_started:
            ending = await self.lifecycle.run(task.steady_started)
        await self._end(*ending or (Stop.from_error(task.cancelled or "").status, task.cancelled))

    async def _admit(self) -> Ending | None:
        """How the run ends, if it may not start."""
        task, context = self.task, self.runner.context
        if (delay := task.steady_due - context.clock.now()) > 0:
            self.show_waiting(f"the start delay, until {iso_time(context.clock.as_wall(task.steady_due))}")
            await anyio.sleep(delay)
            self.show_waiting(None)
        await anyio.lowlevel.checkpoint_if_cancelled()
        objection = await self.runner.objection_to(task)
        if not objection and task.lock:
            objection = await self._take_lock(task.lock)
        if objection:
            return Status.SKIPPED, f"Skipped: {objection}"
        self._start()
        context.observer.task_started(task, self.procedure.config, is_resumed=False)
        return None

    async def _take_lock(self, lock: str) -> str | None:
        """Why it is skipped, if it is."""
        is_contested = not self.turn and not self.runner.context.locks.take(lock, self.task.uuid)
        if is_contested and (objection := self._contend(lock)):
            return objection
        if self.turn:
            await self.turn
        return await self.runner.take_cluster_lock(self) or await self.runner.objection_to(self.task)

    def _contend(self, lock: str) -> str | None:
        if self.overlap == "skip":
            context = self.runner.context
            self.task.overdue_holder = context.locks.overdue_holder(lock, context.confirmed_clock.now())
            return f"the lock '{lock_name(lock)}' is held by {self._holder()}"
        if self.overlap == "replace":
            for other in self.runner.context.locks.contenders(lock):
                self.runner.live[other].cancel(cancelled(f"replaced by task {self.task.uuid}"))
        self.task.steady_queued = self.runner.context.clock.now()
        self.journal.task_changed()
        self.queue_for_lock()
        break_deadlocks(self)
        return None

    def _start(self) -> None:
        task, context = self.task, self.runner.context
        task.status, task.started, task.steady_started = Status.RUNNING, time.time(), context.clock.now()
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

    async def _end(self, status: Status, error: str | None) -> None:
        task, context = self.task, self.runner.context
        self.current_task()
        survivors = context.processes.survivors_of(task.log_dir)
        if error:
            error = "; ".join([error, *(text for text in survivors if text not in error)])
        elif survivors:
            self._world.trouble("; ".join(survivors))
        task.status, task.error = status, error and self.state.secrets.mask(error).encode(errors="replace").decode()
        task.finished = task.updated = time.time()
        if task.steady_started:
            task.duration = round(max(context.clock.now() - task.steady_started - (self.collection_lag or 0), 0), 6)
        self.journal.report("end", {"status": status, "error": task.error, "seconds": task.duration})
        self.journal.close(keep_checkpoint=status != Status.SUCCESS and task.started is not None)
        context.observer.task_ended(task, self.procedure.config, self.state.gauges)
        if task.lock:
            context.locks.leave(task.lock, task.uuid, has_survivors=bool(survivors))
        await context.store.commit()
        del self.runner.live[task.uuid]
        self.ended.set()

    def _holder(self) -> str:
        assert self.task.lock
        return self.runner.context.locks.describe_holder(self.task.lock)


def lock_name(key: str) -> str:
    return shorten(key.partition(":")[2])


def _shown(value: Json) -> Json:
    with suppress(*ENCODING_ERRORS):
        if (
            not (isinstance(value, Sized) and len(value) > _LARGEST_SHOWN_VALUE)
            and len(to_json(value)) <= _LARGEST_SHOWN_VALUE
        ):
            return value
    return "(too large to show)"
