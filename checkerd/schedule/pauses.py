"""Procedures whose schedules an operator has paused."""

import time

import msgspec

from checkerd.store.store import Store


class Pause(msgspec.Struct):
    since: float
    until: float | None = None
    reason: str | None = None


class Pauses:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pauses = {name: msgspec.json.decode(data, type=Pause) for name, data in store.read_all("pauses").items()}

    def get(self, name: str) -> Pause | None:
        """The one in force."""
        pause = self._pauses.get(name)
        return None if pause and pause.until and pause.until <= time.time() else pause

    def run_out(self, now: float) -> list[tuple[str, float]]:
        return [(name, pause.until) for name, pause in self._pauses.items() if pause.until and pause.until <= now]

    def put(self, name: str, pause: Pause) -> None:
        self._pauses[name] = pause
        self._store.put("pauses", name, msgspec.json.encode(pause))

    def remove(self, name: str) -> None:
        del self._pauses[name]
        self._store.delete("pauses", name)
