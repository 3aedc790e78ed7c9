"""Tells which timers an admin has stopped or masked. Nothing else about a timer keeps its schedule from running."""

from collections.abc import Callable

import anyio

from checkerd.schedule.started_timers import StartedTimers
from checkerd.schedule.systemd import Manager, SystemctlError

# Long enough for a reload of thousands of units, and well within the time that a tick may be late.
_WAIT_LIMIT = 10.0
_RETRY_DELAY = 0.5


class StoppedTimers:
    """Asks systemd each time. While that cannot be done, each timer counts as it was last seen."""

    def __init__(self, manager: Manager, started: StartedTimers, on_fault: Callable[[str | None], None]) -> None:
        self._manager = manager
        self._started = started
        self._on_fault = on_fault
        self._last_seen: set[str] = set()
        self.has_given_up = False

    async def among(self, names: set[str]) -> set[str]:
        problem = "no answer"
        with anyio.move_on_after(_WAIT_LIMIT):
            while True:
                try:
                    await self.look_at(names)
                except SystemctlError as error:
                    problem = str(error)
                    if self.has_given_up:
                        break
                    await anyio.sleep(_RETRY_DELAY)
                else:
                    return self._last_seen & names
        self.has_given_up = True
        self._on_fault(f"cannot ask systemd about the timers, so stopping or starting one has no effect: {problem}")
        return self._last_seen & names

    async def look_at(self, names: set[str]) -> set[str]:
        """Notes which are stopped, and returns those that have failed. Raises SystemctlError."""
        started = await self._started.recall()
        states = await self._manager.timer_states(names)
        idle = {name for name in names if states.get(name, "inactive") == "inactive"}
        masked = {name for name in names if states.get(name) == "masked"}
        # systemd lists only the units that it has loaded.
        if unlisted := names - states.keys() - started:
            masked |= unlisted & await self._manager.masked_timers(unlisted)
        self._started.add({name for name in self._last_seen & names if states.get(name) == "active"})
        self._last_seen = (self._last_seen - names) | (idle & started) | masked
        self.has_given_up = False
        self._on_fault(None)
        return {name for name in names if states.get(name) == "failed"}
