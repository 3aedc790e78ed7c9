"""Looks at each job when something has happened to it, or when time alone would change its state."""

import heapq
import math
import time
from dataclasses import dataclass, field
from typing import NoReturn

import anyio

from checkerd.daemon.active_faults import ActiveFaults
from checkerd.daemon.state_notifications import StateNotifications
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.states import Finding, Lateness, State, holding, next_change
from checkerd.runner.shared_resources import Resources
from checkerd.runner.waiting_runs import WaitingRuns
from checkerd.schedule.schedule import GRACE
from checkerd.service.health.job_health import JobHealth
from checkerd.service.jobs.status import drain
from checkerd.service.wrapped_jobs import WrappedJobs

_INTERVAL = 0.5
_LONGEST_INTERVAL = 2.0
# News must last this long, since a tick is late for a moment after a start or a step of the clock.
_SETTLING_TIME = 1.0
# The reasons for these name a step or a lock's holder, which change with no event.
_RENEW_REASONS_AFTER = 5.0
_RETIREMENT_INTERVAL = 30.0
_SMALLEST_STEP = 2.0


@dataclass(eq=False)
class HealthMonitor:
    _resources: Resources
    _folder: ProcedureFolder
    _wrapped: WrappedJobs
    _waiting: WaitingRuns
    _health: JobHealth
    _notifications: StateNotifications
    _faults: ActiveFaults
    _stale: set[str] = field(default_factory=set)
    # These are on the monotonic clock.
    _look_at: dict[str, float] = field(default_factory=dict)
    _heap: list[tuple[float, str]] = field(default_factory=list)
    _news_since: dict[str, float] = field(default_factory=dict)
    _gone_since: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._resources.events.figures_changed.subscribe(self._stale.add)
        self._resources.events.wrapped_job_changed.subscribe(self._stale.add)

    async def catch_up(self) -> None:
        """Checks the wrapped jobs' states against their own files, so that the first answers raise no false alarm."""
        for key in filter(self._states_of, self._wrapped.keys()):
            await self._health.catch_up(key)

    async def run(self) -> NoReturn:
        self._stale.update(self._wrapped.keys(), self._notifications.keys, self._health.keys_remembered())
        offset, retired_at, pause = self._clock_offset(), -math.inf, _INTERVAL
        while True:
            await anyio.sleep(pause)
            began, offset_before, offset = time.monotonic(), offset, self._clock_offset()
            if began - retired_at > _RETIREMENT_INTERVAL:
                retired_at = began
                self._wrapped.forget_retired()
            self._health.look()
            due = [*self._folder.entries, *self._wrapped.keys()] if abs(offset - offset_before) > _SMALLEST_STEP else []
            for key in due + self._pop_due(began):
                self._health.touch(key)
            async for key in drain(self._stale):
                await self._look_or_report(key)
            # So that thousands of runs at once spend little of their time on states that are about to change.
            pause = min(max(_INTERVAL, 10 * (time.monotonic() - began)), _LONGEST_INTERVAL)

    def _clock_offset(self) -> float:
        return self._health.now() - time.monotonic()

    def _pop_due(self, moment: float) -> list[str]:
        due = []
        while self._heap and self._heap[0][0] <= moment:
            at, key = heapq.heappop(self._heap)
            if self._look_at.get(key) == at:
                del self._look_at[key]
                due.append(key)
        return due

    def _look_again(self, key: str, seconds: float) -> None:
        """Plans a look, unless an earlier one is planned, which keeps the heap small for a job that runs often."""
        if (at := time.monotonic() + seconds) < self._look_at.get(key, math.inf):
            self._look_at[key] = at
            heapq.heappush(self._heap, (at, key))

    async def _look_or_report(self, key: str) -> None:
        """Looks at the job. One that cannot be judged is a fault of the daemon's, and the others still are judged."""
        try:
            await self._look(key)
        except Exception as error:
            self._faults.report(f"health {key}", f"cannot judge the job '{key}': {error!r}")
            self._look_again(key, GRACE)
        else:
            self._faults.report(f"health {key}", None)

    async def _look(self, key: str) -> None:
        if self._wrapped.has(key):
            await self._renew_wrapped(key)
        if not self._health.has(key):
            self._forget_later(key)
            return
        self._gone_since.pop(key, None)
        self._health.remember(key)
        findings, now = self._health.findings(key), self._health.now()
        held, decisions = holding(findings, now), self._notifications.decide(key, findings, now)
        self._look_again(key, _RENEW_REASONS_AFTER if any(map(_goes_stale, held)) else math.inf)
        self._look_again(key, next_change(findings, now) - now)
        has_news = any(decision.news for decision in decisions.values())
        lasted = time.monotonic() - self._news_since.setdefault(key, time.monotonic())
        if has_news and (lasted < _SETTLING_TIME or self._resources.confirmed_clock.is_in_doubt):
            self._look_again(key, max(_SETTLING_TIME - lasted, _INTERVAL))
            return
        del self._news_since[key]
        self._look_again(key, self._notifications.tell(key, decisions, held))
        if has_news:
            self._waiting.note_alive()  # or a crash could make a stuck run look younger again

    async def _renew_wrapped(self, key: str) -> None:
        """Checks a change of state against the wrapper's own file, and writes it to the job's textfile."""
        written = self._wrapped.written_states(key)
        if written is None or self._states_of(key) - written:
            await self._health.catch_up(key)
            self._wrapped.forget_retired([key])
        if (figures := self._health.figures(key)) and self._wrapped.is_textfile_stale(key, self._states_of(key)):
            await self._wrapped.write_metrics(figures)

    def _states_of(self, key: str) -> set[State]:
        return {each.state for each in self._health.holding(key)}

    def _forget_later(self, key: str) -> None:
        """Forgets a job that has gone, once it is clear that no deploy is about to bring it back."""
        self._news_since.pop(key, None)
        if time.monotonic() - self._gone_since.setdefault(key, time.monotonic()) < GRACE:
            self._look_again(key, GRACE)
        else:
            del self._gone_since[key]
            self._notifications.forget(key)
            self._health.forget(key)


def _goes_stale(finding: Finding) -> bool:
    return finding.state == State.STUCK or finding.lateness == Lateness.QUEUE
