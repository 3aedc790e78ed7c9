"""Runs the cluster's work so that whatever goes wrong is a fault, since nothing in the database may end the daemon."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NoReturn

import anyio
from anyio.abc import TaskGroup

from checkerd.base.errors import Refused
from checkerd.cluster.database import SharedDatabase

_FAILURES_BEFORE_FAULT = 5


@dataclass
class Background:
    _database: SharedDatabase
    _group: TaskGroup
    _report: Callable[[str, str | None], None]
    _failing: dict[str, int] = field(default_factory=dict)  # how many pieces of each kind of work

    def start(self, kind: str, work: Callable[[], Awaitable[object]]) -> None:
        """Starts work that is safe to repeat, and repeats it until it succeeds."""
        self._group.start_soon(self.complete, kind, work)

    async def complete(self, kind: str, work: Callable[[], Awaitable[object]]) -> None:
        failures, is_shown = 0, False
        while True:
            try:
                await work()
                break
            except Exception as error:
                failures = 0 if self._database.outage else failures + 1  # an outage has a fault of its own
                if failures >= _FAILURES_BEFORE_FAULT and not is_shown:
                    is_shown, self._failing[kind] = True, self._failing.get(kind, 0) + 1
                    self._report(f"cluster {kind}", f"cannot keep up the cluster's {kind}: {problem_in(error)}")
                await self._database.await_another_try()
        if is_shown:
            self._failing[kind] -= 1
            if not self._failing[kind]:
                self._report(f"cluster {kind}", None)


class Worker:
    """Does a piece of work at the start of each session and whenever it is woken."""

    def __init__(self, database: SharedDatabase, work: Callable[[], Awaitable[object]], pause: float = 0) -> None:
        self._work = work
        self._pause = pause  # before the work, so that changes gather
        self._is_wanted = anyio.Event()
        database.session_began.subscribe(self.wake)

    def wake(self) -> None:
        self._is_wanted.set()

    async def run(self, background: Background, kind: str) -> NoReturn:
        while True:
            await self._is_wanted.wait()
            await anyio.sleep(self._pause)
            self._is_wanted = anyio.Event()
            await background.complete(kind, self._work)


def problem_in(error: Exception) -> str:
    return str(error) if isinstance(error, Refused) else f"the database holds something unexpected: {error!r}"
