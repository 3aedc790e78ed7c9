"""Removes old tasks and their logs, by each procedure's `keep`, and the files of unused locks."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import anyio

from checkerd.base.confirmed_clock import days_before
from checkerd.base.errors import Outage
from checkerd.base.file_lock import remove_unused_locks
from checkerd.base.run_folder import remove_run_folder
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.metrics.totals import Totals
from checkerd.runner.live_run import deps_of
from checkerd.runner.runner import Runner
from checkerd.service.health.job_health import JobHealth
from checkerd.store.database import StoreError
from checkerd.store.task import Task

# Also how long a task that has just ended is left for those who are about to ask for it.
_INTERVAL = 2.0
_FULL_PASS_INTERVAL = 3600.0
_FULL_PASS_AFTER_FAULT = 60.0
_BATCH = 500
_NAMES_IN_A_ROW = 50


@dataclass(eq=False)
class HistoryPruner:
    _runner: Runner
    _folder: ProcedureFolder
    _totals: Totals
    _health: JobHealth
    _on_fault: Callable[[str | None], None]
    _names: set[str] = field(default_factory=set)  # for the next pass
    _full_pass_at: float = 0
    _has_failed: bool = False  # since the last full pass began

    def __post_init__(self) -> None:
        self._resources = self._runner.resources
        self._resources.events.task_counted.subscribe(lambda task: self.consider(task.name))
        self._resources.events.wrapped_job_changed.subscribe(self.consider)
        self._resources.events.acknowledged.subscribe(self.consider)

    def consider(self, name: str) -> None:
        self._names.add(name)

    async def run(self) -> NoReturn:
        clock, was_in_doubt = self._resources.confirmed_clock, False
        while True:
            await anyio.sleep(_INTERVAL)
            if was_in_doubt and not clock.is_in_doubt:
                self._full_pass_at = 0.0
            was_in_doubt = clock.is_in_doubt
            try:
                if is_full := time.monotonic() >= self._full_pass_at:
                    self._full_pass_at, self._has_failed = time.monotonic() + _FULL_PASS_INTERVAL, False
                    await anyio.to_thread.run_sync(remove_unused_locks, self._resources.settings.places.lock_dir)
                    self._names.update(await self._resources.history.names())
                names, self._names = self._names, set()
                runs = self._runner.live.values() if names else ()
                awaited = {task_id for run in runs for task_id in deps_of(run.state)}
                for number, name in enumerate(names):
                    await self._prune(name, awaited)
                    if number % _NAMES_IN_A_ROW == 0:
                        await anyio.lowlevel.checkpoint()
                if is_full and not self._has_failed:
                    self._on_fault(None)
            except StoreError as error:
                self._fail(f"cannot prune old tasks: {error}")

    def _fail(self, problem: str) -> None:
        """Reports the problem and has a full pass come soon, since only that can tell that the cause has gone."""
        self._has_failed = True
        self._full_pass_at = min(self._full_pass_at, time.monotonic() + _FULL_PASS_AFTER_FAULT)
        self._on_fault(problem)

    async def _prune(self, name: str, awaited: set[str]) -> None:
        procedure, history = self._folder.in_force(name), self._resources.history
        if self._folder.has(name) and not procedure:
            return  # its own `keep` is unknown, and may be longer than the default
        keep = (procedure or self._resources.settings.defaults).config.keeping
        oldest, after = days_before(self._resources.confirmed_clock.now(), keep.days), 0
        if not history.may_have_expired(name, keep.runs, oldest):
            return
        is_unknown = not procedure and "/" not in name
        if is_unknown and (latest := await history.latest_of(name)) and latest.created >= oldest:
            return  # its file may only have been moved aside
        while tasks := await history.expired(name, keep.runs, oldest, after, _BATCH):
            after = tasks[-1].seq
            # Logs first: without its task, a folder would never be found again.
            unneeded = await self._unneeded(name, tasks, awaited)
            for task in await anyio.to_thread.run_sync(self._remove_logs, unneeded):
                history.remove(task)
            await self._resources.store.commit()

    async def _unneeded(self, name: str, tasks: list[Task], awaited: set[str]) -> list[Task]:
        needed = {each["last_run"]["task"] for each in self._totals.series_of(name).values() if "last_run" in each}
        for failures in self._health.series_failures(name).values() if self._health.has(name) else ():
            needed.update(task_id for each in failures for task_id in (each["first_task"], *each["tasks"]))
        waiting = await self._parents_under_way(tasks)
        unneeded = []
        for task in tasks:
            if abs(time.time() - task.updated) < _INTERVAL:
                self.consider(name)
            elif task.uuid not in needed and task.uuid not in awaited and task.parent not in waiting:
                unneeded.append(task)
        return unneeded

    async def _parents_under_way(self, tasks: list[Task]) -> set[str]:
        """Returns the ids of the parents that may still ask for these tasks."""
        parents = self._runner.own(list({task.parent for task in tasks if task.parent}))
        elsewhere = {task.parent for task in tasks if task.parent and task.was_queued} - parents.keys()
        with suppress(Outage):
            parents |= await self._runner.tasks(list(elsewhere))
            elsewhere.clear()
        return elsewhere | {task.uuid for task in parents.values() if task.finished is None}

    def _remove_logs(self, tasks: list[Task]) -> list[Task]:
        """Removes the tasks' run folders, and returns the tasks that have none left."""
        removed = []
        for task in tasks:
            try:
                # A wrapped job's folder is whatever its user said it was, and the wrapper prunes it.
                if task.log_dir and not task.user:
                    remove_run_folder(task.log_dir)
            except OSError as error:
                anyio.from_thread.run_sync(self._fail, f"cannot prune the logs of '{task.name}': {error.strerror}")
            else:
                removed.append(task)
        return removed
