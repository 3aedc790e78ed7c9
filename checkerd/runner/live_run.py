"""Holds what is known of one task while it waits or runs, and takes a cancel or an approval for it."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from checkerd.base.stop import Stop, StopReason
from checkerd.base.task_record import Approval, TaskRecord
from checkerd.base.times import iso_time
from checkerd.engine.lifecycle import Lifecycle
from checkerd.engine.state import RunState
from checkerd.language.config import Overlap
from checkerd.language.model import Procedure
from checkerd.language.values import ENCODING_ERRORS, Json, shorten, to_json
from checkerd.runner.checkpoint_writer import CheckpointWriter
from checkerd.runner.lock_and_instance_names import identity_of
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

_LARGEST_SHOWN_VALUE = 64 << 10


@dataclass(eq=False, repr=False, slots=True)
class Run:
    task: Task
    procedure: Procedure
    state: RunState
    resources: Resources
    checkpoints: CheckpointWriter = field(init=False)
    lifecycle: Lifecycle = field(init=False)
    ended: anyio.Event = field(default_factory=anyio.Event)
    awaited: list[str] = field(default_factory=list)  # the tasks that it is waiting for
    ahead_in_cluster: str | None = None  # the task before it in the line for a cluster lock
    collection_lag: float | None = None  # how long its last outcome lay waiting for a daemon
    admission: anyio.CancelScope | None = None  # while it waits to start
    # Futures, since an anyio event can carry no error and does not show that its waiter was cancelled.
    approval: asyncio.Future[None] | None = None  # while it is waiting for one
    lock_turn: asyncio.Future[None] | None = None  # done when it has the lock that it queued for

    def __post_init__(self) -> None:
        task, state = self.task, self.state
        self.checkpoints = CheckpointWriter(task, state, self.resources, lambda stop: self.cancel(stop, force=True))
        self.lifecycle = Lifecycle(self.procedure, state)
        if task.cancelled and (task.is_forced or not state.verdict):
            self.lifecycle.cancel(Stop.from_error(task.cancelled), force=task.is_forced)

    @property
    def is_queued(self) -> bool:
        return self.lock_turn is not None and not self.lock_turn.done()

    @property
    def overlap(self) -> Overlap | None:
        """Returns what to do if the lock is taken, or None for the default. A child queues, as it is counted on."""
        return "queue" if self.task.parent else self.procedure.config.overlap

    def current_task(self) -> Task:
        """Returns the task, with its step, messages and variables brought up to date."""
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
        return self.current_task().record() | {"waiting_for": self.waiting_for, "question": self.question}

    @property
    def waiting_for(self) -> str | None:
        if self.is_queued and self.task.lock:
            holder = self.resources.locks.describe_holder(self.task.lock)
            return f"the lock '{lock_name(self.task.lock)}', held by {holder}"
        return self.state.position.waiting_for

    def show_waiting(self, reason: str | None) -> None:
        reason = reason and self.state.secrets.mask(reason)
        if reason != self.state.position.waiting_for:
            self.state.position.waiting_for = reason
            if reason:
                mark = {"for_approval": True} if self.state.position.stage == "approve" else {}
                self.checkpoints.report("waiting", {"reason": reason, **mark})
                self.checkpoints.state_changed()

    def note_waiting(self, is_waiting: bool) -> None:
        """Starts or stops the count of the time that the run is held up."""
        task = self.task
        if is_waiting != (task.steady_waiting_since is not None):
            now = self.resources.clock.now()
            task.waited += now - (task.steady_waiting_since or now)
            task.steady_waiting_since = now if is_waiting else None
            self.checkpoints.task_changed()

    def cancel(self, stop: Stop, *, force: bool = False) -> None:
        """Ends the run early. With `force` that takes in `finally`."""
        if self.lifecycle.cancel(stop, force=force) and stop.reason != StopReason.TIMEOUT:
            self.task.cancelled = stop.error
        self.task.is_forced |= force
        self.checkpoints.task_changed()
        if self.admission and self.lifecycle.is_cancelled:  # a retry that begins in `finally` may have been spared
            self.admission.cancel()

    def approve(self, who: str) -> None:
        assert self.approval
        self.state.position.is_approved = True
        approval = Approval(step=self.lifecycle.step_name, by=who, at=iso_time(time.time()))
        self.task.approvals = [*self.task.approvals, approval]
        self.checkpoints.report("approved", {"by": who})
        self.checkpoints.store_with_state()
        self.approval.set_result(None)

    @property
    def question(self) -> str | None:
        """Returns the question that it is waiting to have approved, if any."""
        return self.state.position.question if self.approval and not self.approval.done() else None

    def queue_for_lock(self) -> None:
        locks = self.resources.locks
        if self.task.lock and locks.holder(self.task.lock) != self.task.uuid:
            self.lock_turn = locks.queue(self.task.lock, self.task.uuid, identity_of(self.task))


def lineage(live: Mapping[str, Run], task_id: str | None) -> Iterator[Run]:
    """Yields the run with this id, and then its ancestors as far as they are alive."""
    while task_id and (run := live.get(task_id)):
        yield run
        task_id = run.task.parent


def deps_of(state: RunState) -> list[str]:
    """Returns the ids of the tasks in `@deps`."""
    return [dep["task_uuid"] for dep in state.variables["@deps"]]


def lock_name(key: str) -> str:
    return shorten(key.partition(":")[2])


def _shown(value: Json) -> Json:
    with suppress(*ENCODING_ERRORS):
        is_plainly_large = isinstance(value, Sized) and len(value) > _LARGEST_SHOWN_VALUE
        if not is_plainly_large and len(to_json(value)) <= _LARGEST_SHOWN_VALUE:
            return value
    return "(too large to show)"
