"""Keeps the steady clock, which delays and timeouts go by."""

import time

import msgspec

from checkerd.base.syscalls import boot_id
from checkerd.store.store import Store


class SteadyClock:
    """Takes the wall clock's time once per boot, and ignores its steps after that, across restarts too."""

    def __init__(self, store: Store) -> None:
        boot, self._offset = msgspec.json.decode(store.read_one("facts", "clock") or b'["", 0]', type=tuple[str, float])
        if boot != boot_id():
            self._offset = time.time() - time.monotonic()
            store.put("facts", "clock", msgspec.json.encode((boot_id(), self._offset)))

    def now(self) -> float:
        return time.monotonic() + self._offset

    def as_wall(self, moment: float) -> float:
        return time.time() + moment - self.now()
