"""Holds what is known of one task while it waits or runs, and takes a cancel or an approval for it."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress

import anyio

from checkerd.base.stop import Stop, StopReason, cancelled
from checkerd.base.task_record import TaskRecord
from checkerd.base.times import iso_time
from checkerd.engine.lifecycle import Lifecycle
from checkerd.engine.state import RunState
from checkerd.language.model import Procedure
from checkerd.language.values import ENCODING_ERRORS, Json, shorten, to_json
from checkerd.runner.checkpoint_writer import CheckpointWriter
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

_LARGEST_SHOWN_VALUE = 64 << 10


class Run:
    __slots__ = (
        "admission",
        "approval",
        "awaited",
        "checkpoints",
        "collection_lag",
        "ended",
        "lifecycle",
        "procedure",
        "resources",
        "state",
        "task",
        "turn",
    )

    def __init__(self, task: Task, procedure: Procedure, state: RunState, resources: Resources) -> None:
        self.task = task
        self.procedure = procedure
        self.state = state
        self.resources = resources
        self.checkpoints = CheckpointWriter(task, state, resources, lambda stop: self.cancel(stop, force=True))
        self.lifecycle = Lifecycle(procedure, state)
        self.approval: asyncio.Future[None] | None = None  # while it is waiting for one
        self.awaited: list[str] = []  # the tasks that it is waiting for
        self.collection_lag: float | None = None  # how long its last outcome lay waiting for a daemon
        self.ended = anyio.Event()
        self.admission: anyio.CancelScope | None = None  # while it waits to start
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

    def record(self) -> TaskRecord:
        if self.task.finished is not None:
            return self.task.record()
        self.current_task()
        return self.task.record(self.waiting_for) | {"question": self.question}

    @property
    def waiting_for(self) -> str | None:
        if self.is_queued and self.task.lock:
            return f"the lock '{lock_name(self.task.lock)}', held by {self.describe_lock_holder()}"
        return self.state.position.waiting_for

    def show_waiting(self, reason: str | None) -> None:
        reason = reason and self.state.secrets.mask(reason)
        if reason != self.state.position.waiting_for:
            self.state.position.waiting_for = reason
            if reason:
                at = self.state.position
                self.checkpoints.report(
                    "waiting", {"reason": reason} | ({"for_approval": True} if at.stage == "approve" else {})
                )
                self.checkpoints.state_changed()

    def cancel(self, stop: Stop, *, force: bool = False) -> None:
        """Ends the run early. With `force` that takes in `finally`."""
        if self.lifecycle.cancel(stop, force=force) and stop.reason != StopReason.TIMEOUT:
            self.task.cancelled = stop.error
        self.task.is_forced |= force
        self.checkpoints.task_changed()
        if self.admission:
            self.admission.cancel()

    def approve(self, who: str) -> None:
        assert self.approval
        self.state.position.is_approved = True
        self.task.approvals = [
            *self.task.approvals,
            {"step": self.lifecycle.step_name, "by": who, "at": iso_time(time.time())},
        ]
        self.checkpoints.report("approved", {"by": who})
        self.checkpoints.change_together()
        self.approval.set_result(None)

    @property
    def question(self) -> str | None:
        """What it is waiting to have approved."""
        return self.state.position.question if self.approval and not self.approval.done() else None

    def queue_for_lock(self) -> None:
        locks = self.resources.locks
        if self.task.lock and locks.holder(self.task.lock) != self.task.uuid:
            self.turn = locks.queue(self.task.lock, self.task.uuid)

    def describe_lock_holder(self) -> str:
        assert self.task.lock
        return self.resources.locks.describe_holder(self.task.lock)


def lineage(live: Mapping[str, Run], task_id: str | None) -> Iterator[Run]:
    """Yields the run with this id, and then its ancestors as far as they are alive."""
    while task_id and (run := live.get(task_id)):
        yield run
        task_id = run.task.parent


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
