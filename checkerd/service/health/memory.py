"""Stores what a job's health depends on, and neither its file nor its runs can tell."""

import msgspec

from checkerd.store.store import Store

_FACTS = "health/"


class Acknowledgement(msgspec.Struct, frozen=True):
    at: float
    by: str
    note: str | None = None


class JobMemory(msgspec.Struct, frozen=True, omit_defaults=True):
    acknowledgement: Acknowledgement | None = None
    broken_since: float | None = None
    expected_since: dict[str, float] = {}  # by instance, while `expect-success` is judged: when the wait began

    @property
    def acknowledged_at(self) -> float:
        return self.acknowledgement.at if self.acknowledgement else 0


_BLANK = JobMemory()


class JobMemories:
    """Holds them by history name."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._memories = store.read_records("facts", JobMemory, _FACTS)

    @property
    def keys(self) -> list[str]:
        return list(self._memories)

    def of(self, key: str) -> JobMemory:
        return self._memories.get(key, _BLANK)

    def acknowledged_at(self, key: str, now: float) -> float:
        """Returns when the job was acknowledged, or 0. It is never after now, though the clock may have been ahead."""
        return min(self.of(key).acknowledged_at, now)

    def change(self, key: str, **fields: object) -> None:
        before = self.of(key)
        if (memory := msgspec.structs.replace(before, **fields)) == before:
            return
        if memory == _BLANK:
            del self._memories[key]
            self._store.delete("facts", _FACTS + key)
        else:
            self._memories[key] = memory
            self._store.put("facts", _FACTS + key, msgspec.json.encode(memory))
