"""Keeps the time for every schedule, with or without systemd."""

import heapq
from collections.abc import Awaitable, Callable
from typing import NoReturn

import anyio

from checkerd.schedule.schedule import Schedule
from checkerd.schedule.scheduler import Scheduler

# Sleeps are on the monotonic clock and ticks on the confirmed one, so no sleep may be long.
_LONGEST_SLEEP = 1.0
_WAKES_IN_A_ROW = 100
_CHECK_INTERVAL = 5


class InternalScheduler:
    """Wakes the scheduler at each tick. `stopped_among` says which of the due schedules have a stopped timer."""

    def __init__(self, scheduler: Scheduler, stopped_among: Callable[[list[str]], Awaitable[set[str]]] | None) -> None:
        self._scheduler = scheduler
        self._clock = scheduler.clock
        self._stopped_among = stopped_among
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self._changed = anyio.Event()
        self._latest_reading = 0.0
        scheduler.events.schedules_changed.subscribe(self._follow)
        scheduler.events.cluster_tick_done.subscribe(self._follow)

    def _follow(self, name: str) -> None:
        for schedule_id in self._scheduler.registry.of(name):
            self._plan(schedule_id)
        self._changed.set()

    async def run(self) -> NoReturn:
        while True:
            self._changed = anyio.Event()
            now = self._clock.now()
            if self._clock.is_lower_bound:
                await anyio.sleep(_LONGEST_SLEEP)
                continue
            if now < self._latest_reading:
                # What was planned before the clock stepped back may now be far ahead.
                self._latest_reading = 0.0
                for schedule_id in self._scheduler.registry.by_id:
                    self._plan(schedule_id)
            if due := self._pop_due():
                await self._wake(due)
            until_next = self._heap[0][0] - self._now() if self._heap else _LONGEST_SLEEP
            with anyio.move_on_after(min(until_next, _LONGEST_SLEEP)):
                await self._changed.wait()

    def _now(self) -> float:
        now = self._clock.now()
        self._latest_reading = max(self._latest_reading, now)
        return now

    def _pop_due(self) -> dict[str, float]:
        now, due = self._now(), {}
        while self._heap and self._heap[0][0] <= now:
            moment, schedule_id = heapq.heappop(self._heap)
            if self._due.get(schedule_id) == moment:
                due[schedule_id] = self._due.pop(schedule_id)
        return due

    async def _wake(self, due: dict[str, float]) -> None:
        stopped = await self._stopped_among(list(due)) if self._stopped_among else set()
        for number, (schedule_id, moment) in enumerate(due.items(), start=1):
            if schedule_id in stopped and (schedule := self._scheduler.registry.by_id.get(schedule_id)):
                self._scheduler.note_stopped(schedule_id)
                self._plan_check(schedule_id, schedule)
            else:
                self._scheduler.wake(schedule_id)
                self._plan(schedule_id, after=moment)
            if number % _WAKES_IN_A_ROW == 0:
                await anyio.lowlevel.checkpoint()

    def _plan(self, schedule_id: str, after: float = 0) -> None:
        schedule, now = self._scheduler.registry.by_id.get(schedule_id), self._now()
        due = self._scheduler.next_due(schedule, now) if schedule else None
        # A tick that waking did not spend is planned again when its procedure returns, or its pause ends.
        if due is None or (due <= after <= now and not self._clock.is_lower_bound):
            self._due.pop(schedule_id, None)
        else:
            self._push(schedule_id, due)

    def _plan_check(self, schedule_id: str, schedule: Schedule) -> None:
        """Looks at a stopped schedule again at its next tick, or sooner at a moment that all such share."""
        now = self._now()
        soon = now - now % _CHECK_INTERVAL + _CHECK_INTERVAL
        self._push(schedule_id, min((schedule.calendar and schedule.calendar.next_after(now)) or soon, soon))

    def _push(self, schedule_id: str, due: float) -> None:
        if due != self._due.get(schedule_id):
            self._due[schedule_id] = due
            heapq.heappush(self._heap, (due, schedule_id))
