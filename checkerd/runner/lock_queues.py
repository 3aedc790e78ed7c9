"""Keeps who holds each lock and who is next. Other processes are kept out by the lock's file."""

import asyncio
import os
from dataclasses import dataclass, field

from checkerd.base.file_lock import FileLock, holder_identity, holder_of, is_held_long, lock_path, task_as_holder

_POLL_INTERVAL = 0.1


@dataclass(slots=True)
class _Lock:
    holder: str | None = None
    file: FileLock | None = None
    # In order of arrival. Futures, since a turn can end in an error, and a cancelled one must be passed over.
    waiting: dict[str, asyncio.Future[None]] = field(default_factory=dict)
    identities: dict[str, str] = field(default_factory=dict)  # of the tasks that wait
    waiting_as: dict[str, dict[str, None]] = field(default_factory=dict)  # the same tasks, by identity

    def stop_waiting(self, task: str) -> None:
        if self.waiting.pop(task, None):
            identity = self.identities.pop(task)
            del self.waiting_as[identity][task]
            if not self.waiting_as[identity]:
                del self.waiting_as[identity]


class LockQueues:
    """Hands each lock to one task at a time, in order of arrival. Tasks are known by id.

    An `identity` is the same for the runs of one procedure with the same values.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._locks: dict[str, _Lock] = {}

    def take(self, key: str, task: str, identity: str) -> bool:
        """Takes the lock if nobody holds it or waits for it, and returns whether it did."""
        if key in self._locks or not (file := self._take_file(key, task, identity)):
            return False
        self.inherit(key, task, file)
        return True

    def inherit(self, key: str, task: str, file: FileLock) -> None:
        self._locks[key] = _Lock(task, file)

    def queue(self, key: str, task: str, identity: str) -> asyncio.Future[None]:
        """Returns a future that is done when the task holds the lock."""
        turn = asyncio.get_running_loop().create_future()
        is_new = key not in self._locks
        lock = self._locks.setdefault(key, _Lock())
        lock.waiting[task], lock.identities[task] = turn, identity
        lock.waiting_as.setdefault(identity, {})[task] = None
        if is_new:
            self._pass_on(key)
        return turn

    def leave(self, key: str, task: str, *, has_survivors: bool = False) -> None:
        """Gives up the lock, or the place in its queue. With survivors, their supervisor goes on holding the file."""
        if lock := self._locks.get(key):
            lock.stop_waiting(task)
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

    def waiting_as(self, key: str, identity: str) -> str | None:
        """Returns a task with this identity that waits for the lock, if there is one."""
        waiting = self._locks[key].waiting_as.get(identity, ()) if key in self._locks else ()
        return next((task for task in waiting if not self._locks[key].waiting[task].done()), None)

    def holder_identity(self, key: str) -> str:
        return holder_identity(lock_path(self._folder, key))

    def is_held_long(self, key: str, now: float) -> bool:
        return is_held_long(lock_path(self._folder, key), now)

    def _pass_on(self, key: str) -> None:
        lock = self._locks[key]
        while lock.waiting and not lock.file:
            task, turn = next(iter(lock.waiting.items()))
            if not turn.done():
                try:
                    lock.file = self._take_file(key, task, lock.identities[task])
                except OSError as error:
                    turn.set_exception(error)
                else:
                    if not lock.file:
                        asyncio.get_running_loop().call_later(_POLL_INTERVAL, self._pass_on, key)
                        return
                    lock.holder = task
                    turn.set_result(None)
            lock.stop_waiting(task)
        if not lock.file:
            del self._locks[key]

    def _take_file(self, key: str, task: str, identity: str) -> FileLock | None:
        path, holder = lock_path(self._folder, key), task_as_holder(task, identity)
        try:
            return FileLock.take(path, holder)
        except FileNotFoundError:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            return FileLock.take(path, holder)
