"""What a run leaves behind as it goes: its checkpoint in the database and its events in the run folder."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


class CheckpointWriter:
    __slots__ = (
        "_events",
        "_has_events_fault",
        "_is_closed",
        "_is_held",
        "_is_stale",
        "_resources",
        "_spent",
        "_state",
        "_stop_run",
        "_task",
        "_task_changed",
    )

    def __init__(self, task: Task, state: RunState, resources: Resources, stop_run: Callable[[Stop], None]) -> None:
        self._stop_run = stop_run
        self._task = task
        self._state = state
        self._resources = resources
        self._events: list[bytes] = []
        self._spent: list[str] = []
        self._task_changed = self._is_closed = self._has_events_fault = self._is_stale = self._is_held = False

    def begin(self, procedure: Procedure) -> None:
        """Stores the version that the run keeps to its end."""
        sealed = procedure.has_secrets or procedure.has_credentials
        self._resources.history.change_checkpoint(
            self._task.seq, {VERSION_ENTRY: stored_version(procedure)}, sealed=sealed
        )
        (self.change_together if self._task.retry_of else self.task_changed)()

    def change_together(self) -> None:
        """For a task that must not be stored ahead of its state, as it would be if the run went on to `held`."""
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
    def held(self) -> Iterator[None]:
        """Leaves the checkpoint as it is meanwhile."""
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            self.state_changed()

    def close(self, *, keep_checkpoint: bool) -> None:
        self._task_changed = True
        self._is_closed |= not keep_checkpoint
        self._collect()
        self._is_closed = True
        dropped = (
            [VERSION_ENTRY] if keep_checkpoint and not self._is_stale else [VERSION_ENTRY, *self._state.stored_keys]
        )
        self._resources.history.change_checkpoint(self._task.seq, dict.fromkeys(dropped))
        self.write_events()
        self._resources.events.run_stored.publish(self._task)

    def report(self, event: str, details: dict[str, Json]) -> None:
        if self._task.log_dir:
            if self._state.secrets.lines:
                details |= {key: self._state.secrets.mask_value(details[key]) for key in _FREE_TEXT & details.keys()}
            if not self._events:
                asyncio.get_running_loop().call_soon(self.write_events)
            self._events.append(msgspec.json.encode({"time": iso_time(time.time()), "event": event, **details}) + b"\n")

    def write_events(self) -> None:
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
        if self._is_held:
            return
        if not self._is_closed:
            if self._task.finished is None:
                self._resources.events.run_stored.publish(self._task)
            history.change_checkpoint(self._task.seq, self._state.take_changes(), sealed=self._task.sealed is not None)
        if self._is_stale:
            return  # receipts stay, since the checkpoint does not have their outcomes
        for call_id in self._spent:
            self._resources.store.after_commit(partial(self._resources.processes.forget, call_id))
        self._spent.clear()
