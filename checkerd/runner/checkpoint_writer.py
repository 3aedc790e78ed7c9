"""Writes a run's task and checkpoint to the store, and its events to its run folder."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import msgspec

from checkerd.base.run_folder import append_events
from checkerd.base.stop import Stop, StopReason
from checkerd.base.times import iso_time
from checkerd.engine.state import RunState
from checkerd.language.loader import stored_version
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

VERSION_ENTRY = "version"
_FREE_TEXT = {"command", "message", "reason", "not_started"}


@dataclass(eq=False, repr=False, slots=True)
class CheckpointWriter:
    _task: Task
    _state: RunState
    _resources: Resources
    _stop_run: Callable[[Stop], None]
    _events: list[bytes] = field(default_factory=list)
    _spent: list[str] = field(default_factory=list)  # tickets whose receipts can go after the next commit
    _task_changed: bool = False
    _is_frozen: bool = False
    _is_closed: bool = False
    _is_stale: bool = False  # the state could not be stored, so the checkpoint lags behind the run
    _has_events_fault: bool = False

    def begin(self, procedure: Procedure) -> None:
        """Stores the version that the run keeps to its end."""
        sealed = procedure.has_secrets or procedure.has_credentials
        self._resources.history.change_checkpoint(
            self._task.seq, {VERSION_ENTRY: stored_version(procedure)}, sealed=sealed
        )
        (self.store_with_state if self._task.retry_of else self.task_changed)()

    def store_with_state(self) -> None:
        """Stores the task and its state at once, since `frozen` could otherwise let the task get ahead."""
        self.task_changed()
        self._collect()

    def task_changed(self) -> None:
        self._task_changed = True
        self.state_changed()

    def state_changed(self) -> None:
        self._task.updated = time.time()
        self._resources.store.before_commit(self._collect)

    def ticket_spent(self, call_id: str) -> None:
        self._spent.append(call_id)
        self.state_changed()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Leaves the stored checkpoint as it is while the block runs."""
        self._is_frozen = True
        try:
            yield
        finally:
            self._is_frozen = False
            self.state_changed()

    def close(self, *, keep_checkpoint: bool) -> None:
        """Stores the task for the last time. A checkpoint that is kept lets a retry go on from it."""
        self._task_changed = True
        self._is_closed |= not keep_checkpoint
        self._collect()
        self._is_closed = True
        dropped = () if keep_checkpoint and not self._is_stale else self._state.stored_keys
        self._resources.history.change_checkpoint(self._task.seq, dict.fromkeys([VERSION_ENTRY, *dropped]))
        self._write_events()

    def report(self, event: str, details: dict[str, Json]) -> None:
        if self._task.log_dir:
            if self._state.secrets.lines:
                details |= {key: self._state.secrets.mask_value(details[key]) for key in _FREE_TEXT & details.keys()}
            if not self._events:
                asyncio.get_running_loop().call_soon(self._write_events)  # anyio has no plain callbacks
            self._events.append(msgspec.json.encode({"time": iso_time(time.time()), "event": event, **details}) + b"\n")

    def _write_events(self) -> None:
        events, self._events = self._events, []
        try:
            if events and self._task.log_dir:
                append_events(self._task.log_dir, b"".join(events))
        except OSError as error:
            if not self._has_events_fault:
                self._has_events_fault = True
                self._resources.events.trouble.publish(self._task, f"cannot write the run's events: {error}")

    def _collect(self) -> None:
        try:
            self._put_changes()
        except Exception as error:
            # The commit goes on for every other run, so this one must not act on a ticket that is not in it.
            if not self._is_stale:
                self._is_closed = self._is_stale = True
                self._stop_run(Stop(StopReason.INTERNAL_ERROR, f"the run's state cannot be stored: {error}"))

    def _put_changes(self) -> None:
        history = self._resources.history
        if self._task_changed:
            self._task_changed = False
            history.put(self._task)
        if self._is_frozen:
            return
        if not self._is_closed:
            history.change_checkpoint(self._task.seq, self._state.take_changes(), sealed=self._task.sealed is not None)
        if self._is_stale:
            return  # receipts stay, since the checkpoint does not have their outcomes
        for call_id in self._spent:
            self._resources.store.after_commit(partial(self._resources.processes.forget, call_id))
        self._spent.clear()
