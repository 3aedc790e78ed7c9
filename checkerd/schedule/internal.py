"""Wakes schedules where there is no systemd to do it."""

import heapq
import time
from typing import NoReturn

import anyio

from checkerd.schedule.scheduler import Scheduler

# Sleeps are on the monotonic clock and ticks on the wall clock, so no sleep may be long.
_LONGEST_SLEEP = 1.0
_WAKES_IN_A_ROW = 100


class InternalScheduler:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self._changed = anyio.Event()

    def follow(self, name: str) -> None:
        for schedule_id in self._scheduler.book.of(name):
            self._plan(schedule_id)
        self._changed.set()

    async def run(self) -> NoReturn:
        while True:
            self._changed = anyio.Event()
            for _ in range(_WAKES_IN_A_ROW):
                if not self._heap or self._heap[0][0] > time.time():
                    break
                self._wake(*heapq.heappop(self._heap))
            until_next = self._heap[0][0] - time.time() if self._heap else _LONGEST_SLEEP
            with anyio.move_on_after(min(until_next, _LONGEST_SLEEP)):
                await self._changed.wait()

    def _wake(self, due: float, schedule_id: str) -> None:
        if self._due.get(schedule_id) == due:
            del self._due[schedule_id]
            self._scheduler.wake(schedule_id)
            self._plan(schedule_id, after=due)

    def _plan(self, schedule_id: str, after: float = 0) -> None:
        schedule = self._scheduler.book.by_id.get(schedule_id)
        due = self._scheduler.next_due(schedule, time.time()) if schedule else None
        # A tick that waking did not spend belongs to a procedure that is gone, and is planned again if that returns.
        if due is None or due <= after:
            self._due.pop(schedule_id, None)
        elif due != self._due.get(schedule_id):
            self._due[schedule_id] = due
            heapq.heappush(self._heap, (due, schedule_id))
