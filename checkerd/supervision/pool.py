"""Hands out supervisors: an idle one if there is one, a new one if it is worth the fork."""

import asyncio
import os
import secrets
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from checkerd.base import sockets
from checkerd.process.protocol import CommandSpec, KeptLock, Outcome
from checkerd.supervision.connection import SupervisorConnection
from checkerd.supervision.fork_server_client import ForkServerClient

# A command this young may be about to end and free its supervisor, which is cheaper than forking another.
_YOUNG = 0.015
_MOST_YOUNG = 3 * (os.cpu_count() or 1)
_IDLE_LIMIT = 5.0
_GREETING_LIMIT = 10.0


@dataclass(eq=False, slots=True)
class Assignment:
    """Ties a call to its supervisor. `ended` gives None if the supervisor went without an outcome."""

    spec: CommandSpec | None = None  # an adopted call has none
    lock: int | None = None
    supervisor: SupervisorConnection | None = None
    ended: asyncio.Future[Outcome | None] = field(default_factory=asyncio.Future)


class Pool:
    def __init__(self, folder: str, fork_server: ForkServerClient, limit: Callable[[], int]) -> None:
        self._loop = asyncio.get_running_loop()
        self._folder = folder
        self._fork_server = fork_server
        self._limit = limit
        self._idle: list[SupervisorConnection] = []
        self._busy: dict[SupervisorConnection, Assignment] = {}  # oldest first
        self._kept_locks: dict[SupervisorConnection, KeptLock] = {}
        self._queue: deque[Assignment] = deque()
        self._growth_timer: asyncio.TimerHandle | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def running(self) -> int:
        return len(self._busy)

    @property
    def is_full(self) -> bool:
        return len(self._busy) >= self._limit()

    def kept_locks_of(self, log_dir: str | None) -> list[KeptLock]:
        """Returns the locks that are kept for survivors of the run that logs there."""
        return [kept_lock for kept_lock in self._kept_locks.values() if kept_lock["log_dir"] == log_dir]

    def warm_up(self) -> None:
        if not self._idle:
            self._idle.append(self._fork())

    def submit(self, assignment: Assignment) -> None:
        self._queue.append(assignment)
        self._dispatch()

    def stop(self, assignment: Assignment) -> None:
        if assignment.ended.done():
            return
        if assignment.supervisor:
            assignment.supervisor.stop()
        else:
            assignment.ended.set_result({"stopped": "cancelled"})

    async def adopt(self) -> dict[SupervisorConnection, Assignment]:
        """Takes over the supervisors of an earlier daemon, and waits for each to say what it runs."""
        adopted = {}
        for name in os.listdir(self._folder):
            path = f"{self._folder}/{name}"
            try:
                connection = sockets.connect(path)
            except ConnectionError:
                os.unlink(path)
                continue
            supervisor = SupervisorConnection(connection, path, self._on_outcome)
            adopted[supervisor] = self._busy[supervisor] = Assignment(supervisor=supervisor)
        if adopted:
            await asyncio.wait([supervisor.greeted for supervisor in adopted], timeout=_GREETING_LIMIT)
        for supervisor in adopted:
            if supervisor.kept_lock and self._busy.pop(supervisor, None):
                self._kept_locks[supervisor] = supervisor.kept_lock
        return adopted

    def _dispatch(self) -> None:
        while self._queue and not self.is_full:
            assignment = self._queue[0]
            if not assignment.ended.done():
                if not self._idle and not self._is_worth_forking():
                    return
                self.start(assignment)
            self._queue.popleft()

    def start(self, assignment: Assignment) -> None:
        """Gives the call a supervisor at once, whatever the limit."""
        assert assignment.spec
        try:
            assignment.supervisor = supervisor = self._idle.pop() if self._idle else self._fork()
        except OSError as error:
            assignment.ended.set_result({"not_started": f"no supervisor could be started: {error}"})
            return
        supervisor.since = self._loop.time()
        self._busy[supervisor] = assignment
        supervisor.start(assignment.spec, assignment.lock)

    def _is_worth_forking(self) -> bool:
        if len(self._busy) < _MOST_YOUNG:
            return True
        supervisor = next(islice(reversed(self._busy), _MOST_YOUNG - 1, None))
        if (wait := supervisor.since + _YOUNG - self._loop.time()) <= 0:
            return True
        if not self._growth_timer:
            self._growth_timer = self._loop.call_later(wait, self._on_growth_timer)
        return False

    def _on_growth_timer(self) -> None:
        self._growth_timer = None
        self._dispatch()

    def _fork(self) -> SupervisorConnection:
        with suppress(FileExistsError):  # it may have been deleted
            os.mkdir(self._folder, 0o700)
        path = f"{self._folder}/{secrets.token_hex(8)}"
        # Bound here, so that the next daemon can find the supervisor from the moment it may have a command.
        with sockets.listen(path) as listener:
            connection = sockets.connect(path)
            self._fork_server.serve(listener)
        return SupervisorConnection(connection, path, self._on_outcome)

    def _on_outcome(self, supervisor: SupervisorConnection, outcome: Outcome | None, reusable: bool) -> None:
        if assignment := self._busy.pop(supervisor, None):
            assignment.ended.set_result(outcome)
        elif supervisor in self._idle:
            self._idle.remove(supervisor)
        if outcome and supervisor.kept_lock:
            self._kept_locks[supervisor] = supervisor.kept_lock
        elif reusable:
            supervisor.since = self._loop.time()
            self._idle.append(supervisor)
            if not self._idle_timer and len(self._idle) > 1:
                self._idle_timer = self._loop.call_later(_IDLE_LIMIT, self._dismiss_idle)
        else:
            self._kept_locks.pop(supervisor, None)
            supervisor.close()
        self._dispatch()

    def _dismiss_idle(self) -> None:
        while len(self._idle) > 1 and self._idle[0].since < self._loop.time() - _IDLE_LIMIT / 2:
            self._idle.pop(0).close()
        self._idle_timer = self._loop.call_later(_IDLE_LIMIT, self._dismiss_idle) if len(self._idle) > 1 else None
