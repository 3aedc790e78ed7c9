"""Keeps what each wrapped job last reported of itself."""

import os
from collections.abc import Sequence
from contextlib import suppress

import anyio
import msgspec

from checkerd.api.report import (
    Report,
    WrappedState,
    apply_acknowledgement,
    figures_of,
    last_failed_task,
    metrics_file,
    write_metrics,
)
from checkerd.health.states import Finding, State, holding
from checkerd.language.calendar import Calendar, read_calendar_text
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.metrics.series import Series, open_last_failure
from checkerd.runner.shared_resources import Resources
from checkerd.service.wrapped_states import read_state

_PREFIX = "wrap/"
_READ_PATIENCE = 2.0


class _Known(msgspec.Struct, omit_defaults=True):
    state: WrappedState = {}
    metrics_file: str | None = None
    notify: list[str] | None = []  # None for the config's default
    state_file: tuple[str, int] | None = None  # and its owner
    steady_starts: dict[str, float] = {}  # of the runs under way
    acknowledged_task: str | None = None  # by its id, since the clock may step back before the next failure
    figures: ProcedureFigures | None = None  # 0.2.0 stored these in place of `state`

    def __post_init__(self) -> None:
        if figures := self.figures:
            starts = figures.running_since.get("", ())
            running = {str(number): since for number, since in enumerate(starts)}
            self.state = {"series": figures.series[""], "running": running, "next_run": figures.next_runs.get("")}
            open_last_failure(self.state["series"])
            self.figures = None


class WrappedJobs:
    """Holds the jobs by history name. A job goes when its metrics file is deleted, the one way to retire it."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources
        self._known = resources.store.read_records("facts", _Known, _PREFIX)
        self._writing = anyio.Lock()
        self._written: dict[str, set[State]] = {}  # the states in each job's textfile
        self._reading: set[int] = set()  # the users whose folder has yet to answer

    def has(self, key: str) -> bool:
        return key in self._known

    def keys(self) -> list[str]:
        return list(self._known)

    def notifiers_of(self, key: str) -> list[str] | None:
        """Returns the names of the job's notifiers, or None for the config's default."""
        return self._known[key].notify

    def series_of(self, key: str) -> dict[str, Series]:
        return {"": self._known[key].state.get("series", {})}

    def state_at(self, key: str, now: float) -> WrappedState:
        """Returns the job's state, with its runs as old as they really are, whatever the clock has done since."""
        known, shift = self._known[key], now - self._resources.clock.now()
        running = known.state.get("running", {}) | {task: at + shift for task, at in known.steady_starts.items()}
        return {**known.state, "running": running}

    def figures(self, key: str, findings: Sequence[Finding], now: float) -> ProcedureFigures:
        name, _, user = key.partition("/")
        return figures_of(user, name, self._known[key].state, findings, now)

    def note(self, key: str, uid: int, report: Report) -> None:
        known = self._known.setdefault(key, _Known())
        known.notify, known.state_file = report["notify"], (path, uid) if (path := report["state_file"]) else None
        self._use(key, report["state"])

    def acknowledge(self, key: str, until: float) -> None:
        """Takes the job's failures as acknowledged, unless the latest came after that time."""
        known = self._known[key]
        known.acknowledged_task = last_failed_task(known.state, until) or known.acknowledged_task

    def acknowledged_task(self, key: str) -> str | None:
        return self._known[key].acknowledged_task if key in self._known else None

    def apply_acknowledgement(self, key: str, at: float) -> None:
        """Applies it to the daemon's copy. The wrapper hears of it in the answer to its next report."""
        state = self._known[key].state
        apply_acknowledgement(state, at, self.acknowledged_task(key))
        if (next_run := state.get("next_run")) and next_run <= at:
            state["next_run"] = None
            if schedule := state.get("schedule"):
                with suppress(ValueError, KeyError, OSError):
                    tick = Calendar.of(read_calendar_text(schedule[0]), schedule[1]).next_after(at)
                    state["next_run"] = tick and tick + schedule[2]
        self._save(key)

    async def catch_up(self, key: str) -> bool:
        """Reads the wrapper's own file, and returns whether that has news: no daemon may have taken its reports."""
        if not ((known := self._known.get(key)) and known.state_file) or known.state_file[1] in self._reading:
            return False
        (path, uid), before = known.state_file, known.state

        def read() -> WrappedState | None:
            try:
                return read_state(path, uid)
            finally:
                self._reading.discard(uid)

        self._reading.add(uid)
        with anyio.move_on_after(_READ_PATIENCE):
            state = await anyio.to_thread.run_sync(read, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
            if state and state != before and known.state is before and self._known.get(key) is known:
                self._use(key, state)
                return True
        return False

    def written_states(self, key: str) -> set[State] | None:
        """Returns the states in the job's textfile, or None if this daemon has not looked at the job before."""
        return self._written.get(key)

    def is_textfile_stale(self, key: str, states: set[State]) -> bool:
        """Returns whether to write the job's textfile. If the wrapper's own file is unknown, that may be the newer."""
        written = self._written.setdefault(key, states & {State.FAILING})
        return states != written and bool(self._known[key].state_file or written - states)

    async def write_metrics(self, figures: ProcedureFigures) -> bool:
        """Writes the job's textfile, in the order of the calls, and returns whether that worked."""
        name, user = figures.labels["procedure"], figures.labels["user"]
        self._written[f"{name}/{user}"] = {each.state for each in holding(figures.findings or (), figures.now)}
        async with self._writing:
            try:
                await anyio.to_thread.run_sync(write_metrics, self._resources.settings.places.textfile_dir, figures)
            except OSError:
                return False
        if (known := self._known.get(key := f"{name}/{user}")) and not known.metrics_file:
            known.metrics_file = metrics_file(user, name)
            self._save(key)
        return True

    def forget_retired(self, keys: Sequence[str] | None = None) -> None:
        """Forgets each of these jobs, or of all, whose metrics file has been deleted from its folder."""
        folder = self._resources.settings.places.textfile_dir
        for key in self.keys() if keys is None else keys:
            file = self._known[key].metrics_file if key in self._known else None
            if file and not os.path.lexists(f"{folder}/{file}") and os.access(folder, os.R_OK | os.X_OK):
                del self._known[key]
                self._written.pop(key, None)
                self._resources.store.delete("facts", _PREFIX + key)
                self._resources.events.wrapped_job_changed.publish(key)

    def _use(self, key: str, state: WrappedState) -> None:
        known, clock = self._known[key], self._resources.clock
        known.state, shift = state, clock.now() - clock.as_wall(clock.now())
        running = state.get("running", {})
        known.steady_starts = {task: known.steady_starts.get(task, since + shift) for task, since in running.items()}
        self._save(key)

    def _save(self, key: str) -> None:
        self._resources.store.put("facts", _PREFIX + key, msgspec.json.encode(self._known[key]))
