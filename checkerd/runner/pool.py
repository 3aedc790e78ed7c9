"""Hands out supervisors: an idle one if there is one, a new one if it is worth the fork."""

import asyncio
import os
import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from checkerd.process import sockets
from checkerd.process.hold import Hold
from checkerd.process.order import Order, Outcome
from checkerd.runner.keeper import Keeper
from checkerd.runner.link import Link

# A command this young may be about to end and free its supervisor, which is cheaper than forking another.
_YOUNG = 0.015
_MOST_YOUNG = 3 * (os.cpu_count() or 1)
_CLOSED_POLL = 0.25  # while the limit is 0
_IDLE_LIMIT = 5.0
_GREETING_LIMIT = 10.0


class Job:
    """One call's turn with a supervisor. `ended` gives None if the supervisor went without an outcome."""

    __slots__ = ("ended", "link", "lock", "order")

    def __init__(self, order: Order | None, lock: int | None) -> None:
        self.order = order
        self.lock = lock
        self.link: Link | None = None
        self.ended: asyncio.Future[Outcome | None] = asyncio.get_running_loop().create_future()


class Pool:
    def __init__(self, folder: str, keeper: Keeper, limit: Callable[[], int]) -> None:
        self._loop = asyncio.get_running_loop()
        self._folder = folder
        self._keeper = keeper
        self._limit = limit
        self._idle: list[Link] = []
        self._busy: dict[Link, Job] = {}  # oldest first
        self._holding: dict[Link, Hold] = {}
        self._queue: deque[Job] = deque()
        self._growth_timer: asyncio.TimerHandle | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def running(self) -> int:
        return len(self._busy)

    def holds_of(self, log_dir: str | None) -> list[Hold]:
        """Returns those in force for the run that logs there."""
        return [hold for hold in self._holding.values() if hold["log_dir"] == log_dir]

    def warm_up(self) -> None:
        if not self._idle:
            self._idle.append(self._fork())

    def submit(self, job: Job) -> None:
        self._queue.append(job)
        self._dispatch()

    def stop(self, job: Job) -> None:
        if job.ended.done():
            return
        if job.link:
            job.link.stop()
        else:
            job.ended.set_result({"stopped": "cancelled"})

    async def adopt(self) -> list[Job]:
        """Takes over the supervisors of an earlier daemon. A job's `lock` is its run's."""
        jobs = []
        for name in os.listdir(self._folder):
            path = f"{self._folder}/{name}"
            try:
                connection = sockets.connect(path)
            except ConnectionError:
                os.unlink(path)
                continue
            job = Job(None, None)
            job.link = Link(connection, path, self._on_outcome)
            self._busy[job.link] = job
            jobs.append((job.link, job))
        if jobs:
            await asyncio.wait([link.greeted for link, _ in jobs], timeout=_GREETING_LIMIT)
        for link, job in jobs:
            job.lock = link.greeted.result() if link.greeted.done() else None
            if link.hold and self._busy.pop(link, None):
                self._holding[link] = link.hold
        return [job for _, job in jobs]

    def _dispatch(self) -> None:
        if self._queue and not self._limit() and not self._growth_timer:
            self._growth_timer = self._loop.call_later(_CLOSED_POLL, self._on_growth_timer)
        while self._queue and len(self._busy) < self._limit():
            job = self._queue[0]
            if not job.ended.done():
                if not self._idle and not self._is_worth_forking():
                    return
                self.start(job)
            self._queue.popleft()

    def start(self, job: Job) -> None:
        """Gives it a supervisor at once, whatever the limit."""
        assert job.order
        try:
            job.link = link = self._idle.pop() if self._idle else self._fork()
        except OSError as error:
            job.ended.set_result({"not_started": f"no supervisor could be started: {error}"})
            return
        link.since = self._loop.time()
        self._busy[link] = job
        link.start(job.order, job.lock)

    def _is_worth_forking(self) -> bool:
        if len(self._busy) < _MOST_YOUNG:
            return True
        newest = reversed(self._busy)
        for _ in range(_MOST_YOUNG):
            link = next(newest)
        if (wait := link.since + _YOUNG - self._loop.time()) <= 0:
            return True
        if not self._growth_timer:
            self._growth_timer = self._loop.call_later(wait, self._on_growth_timer)
        return False

    def _on_growth_timer(self) -> None:
        self._growth_timer = None
        self._dispatch()

    def _fork(self) -> Link:
        with suppress(FileExistsError):  # it may have been deleted
            os.mkdir(self._folder, 0o700)
        path = f"{self._folder}/{secrets.token_hex(8)}"
        # Bound here, so that the next daemon can find the supervisor from the moment it may have an order.
        with sockets.listen(path) as listener:
            connection = sockets.connect(path)
            self._keeper.serve(listener)
        return Link(connection, path, self._on_outcome)

    def _on_outcome(self, link: Link, outcome: Outcome | None, reusable: bool) -> None:
        if job := self._busy.pop(link, None):
            job.ended.set_result(outcome)
        elif link in self._idle:
            self._idle.remove(link)
        if outcome and link.hold:
            self._holding[link] = link.hold
        elif reusable:
            link.since = self._loop.time()
            self._idle.append(link)
            if not self._idle_timer and len(self._idle) > 1:
                self._idle_timer = self._loop.call_later(_IDLE_LIMIT, self._dismiss_idle)
        else:
            self._holding.pop(link, None)
            link.close()
        self._dispatch()

    def _dismiss_idle(self) -> None:
        while len(self._idle) > 1 and self._idle[0].since < self._loop.time() - _IDLE_LIMIT / 2:
            self._idle.pop(0).close()
        self._idle_timer = self._loop.call_later(_IDLE_LIMIT, self._dismiss_idle) if len(self._idle) > 1 else None
