"""Keeps the pauses that operators have put on procedures' schedules."""

import math

import msgspec

from checkerd.base.confirmed_clock import ConfirmedClock
from checkerd.store.store import Store


class Pause(msgspec.Struct):
    since: float
    until: float | None = None
    reason: str | None = None
    by: str | None = None


class Pauses:
    def __init__(self, store: Store, clock: ConfirmedClock) -> None:
        self._store = store
        self._clock = clock
        self._pauses = store.read_records("pauses", Pause)
        self._none_ends_before = -math.inf  # spares a search at every tick

    def get(self, name: str) -> Pause | None:
        """Returns the procedure's pause, unless it has none or that has run out."""
        pause = self._pauses.get(name)
        return None if pause and pause.until and pause.until <= self._clock.now() else pause

    def stored(self, name: str) -> Pause | None:
        """Returns the procedure's pause, even if that has just run out and its ticks have yet to be spent."""
        return self._pauses.get(name)

    def expired(self, now: float) -> list[tuple[str, float]]:
        if now < self._none_ends_before:
            return []
        ends = [(name, pause.until) for name, pause in self._pauses.items() if pause.until]
        self._none_ends_before = min((until for _, until in ends), default=math.inf)
        return [(name, until) for name, until in ends if until <= now]

    def put(self, name: str, pause: Pause) -> None:
        self._pauses[name] = pause
        self._none_ends_before = min(self._none_ends_before, pause.until or math.inf)
        self._store.put("pauses", name, msgspec.json.encode(pause))

    def remove(self, name: str) -> None:
        del self._pauses[name]
        self._store.delete("pauses", name)
