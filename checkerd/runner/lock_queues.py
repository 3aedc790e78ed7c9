"""Keeps who holds each lock and who is next. Other processes are kept out by the lock's file."""

import asyncio
import os
from dataclasses import dataclass, field

from checkerd.base.file_lock import FileLock, holder_of, lock_path, overdue_holder, task_as_holder

_POLL_INTERVAL = 0.1


@dataclass(slots=True)
class _Lock:
    holder: str | None = None
    file: FileLock | None = None
    # In order of arrival. Futures, since a turn can end in an error, and a cancelled one must be passed over.
    waiting: dict[str, asyncio.Future[None]] = field(default_factory=dict)


class LockQueues:
    """Hands each lock to one task at a time, in order of arrival. Tasks are known by id."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._locks: dict[str, _Lock] = {}

    def take(self, key: str, task: str) -> bool:
        """Takes the lock if nobody holds it or waits for it, and returns whether it did."""
        if key in self._locks or not (file := self._take_file(key, task)):
            return False
        self.inherit(key, task, file)
        return True

    def inherit(self, key: str, task: str, file: FileLock) -> None:
        self._locks[key] = _Lock(task, file)

    def queue(self, key: str, task: str) -> asyncio.Future[None]:
        """Returns a future that is done when the task holds the lock."""
        turn = asyncio.get_running_loop().create_future()
        is_new = key not in self._locks
        self._locks.setdefault(key, _Lock()).waiting[task] = turn
        if is_new:
            self._pass_on(key)
        return turn

    def leave(self, key: str, task: str, *, has_survivors: bool = False) -> None:
        """Gives up the lock, or the place in its queue. With survivors, their supervisor goes on holding the file."""
        if lock := self._locks.get(key):
            lock.waiting.pop(task, None)
            if lock.holder == task and lock.file:
                if has_survivors:
                    os.close(lock.file.descriptor)
                else:
                    lock.file.release()
                lock.holder = lock.file = None
                self._pass_on(key)

    def holder(self, key: str | None) -> str | None:
        return self._locks[key].holder if key in self._locks else None

    def contenders(self, key: str) -> list[str]:
        lock = self._locks.get(key) or _Lock()
        return [task for task in (lock.holder, *lock.waiting) if task]

    def descriptor(self, key: str | None) -> int | None:
        lock = self._locks.get(key) if key else None
        return lock.file.descriptor if lock and lock.file else None

    def describe_holder(self, key: str) -> str:
        holder = self.holder(key)
        return f"task {holder}" if holder else holder_of(lock_path(self._folder, key))

    def overdue_holder(self, key: str, now: float) -> str | None:
        return overdue_holder(lock_path(self._folder, key), now)

    def _pass_on(self, key: str) -> None:
        lock = self._locks[key]
        while lock.waiting and not lock.file:
            task, turn = next(iter(lock.waiting.items()))
            if not turn.done():
                try:
                    lock.file = self._take_file(key, task)
                except OSError as error:
                    turn.set_exception(error)
                else:
                    if not lock.file:
                        asyncio.get_running_loop().call_later(_POLL_INTERVAL, self._pass_on, key)
                        return
                    lock.holder = task
                    turn.set_result(None)
            del lock.waiting[task]
        if not lock.file:
            del self._locks[key]

    def _take_file(self, key: str, task: str) -> FileLock | None:
        path, holder = lock_path(self._folder, key), task_as_holder(task)
        try:
            return FileLock.take(path, holder)
        except FileNotFoundError:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            return FileLock.take(path, holder)
