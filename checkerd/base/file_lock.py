"""Takes the locks that the daemon, `checker run`, the wrapper and supervisors share through `flock`."""

import fcntl
import os
import re
import time
from _blake2 import blake2b  # hashlib would load OpenSSL too, a tenth of the wrapper's start-up
from contextlib import suppress

_LONG_HOLD = 3600
_UNUSED_AFTER = 3600
_TRIES = 200
# While a folder has this file, it has not been emptied under a holder.
_INTACT = "locks-intact"


class FileLock:
    """Holds a lock as long as any process has `descriptor` open, or until `release`."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def take(cls, path: str, holder: str) -> "FileLock | None":
        """Takes the lock and writes `holder` in it, or returns None if another holds it."""
        for _ in range(_TRIES):
            if (descriptor := _open(path)) is None:
                return None
            if _try_to_lock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink:
                lock = cls(descriptor)
                lock.name_holder(holder)
                return lock
            is_held = not _try_to_lock(descriptor, fcntl.LOCK_SH)
            os.close(descriptor)
            if is_held:
                break
            time.sleep(0.001)  # `remove_unused_locks` is at it
        return None

    def name_holder(self, holder: str) -> None:
        with suppress(OSError):
            os.pwrite(self.descriptor, holder.encode() + b"\n", 0)

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)
        os.close(self.descriptor)


def task_as_holder(task_id: str, identity: str = "") -> str:
    return f"task {task_id} of process {os.getpid()}\n{identity}"


def holder_of(path: str) -> str:
    return _holder_lines(path)[0] or "another process"


def holder_identity(path: str) -> str:
    return _holder_lines(path)[1]


def _holder_lines(path: str) -> tuple[str, str]:
    with suppress(OSError), open(_deleted_but_held(path) or path, errors="replace") as file:
        return file.readline().strip(), file.readline().strip()
    return "", ""


def is_held_long(path: str, now: float) -> bool:
    """Returns whether the lock has been held for over an hour. `now` is the confirmed time."""
    with suppress(OSError):
        taken_at = os.stat(file := _deleted_but_held(path) or path).st_mtime
        if taken_at > time.time() + _LONG_HOLD:  # the clock was ahead then, so its age counts from here
            os.utime(file)
        return now - taken_at > _LONG_HOLD
    return False


def remove_unused_locks(folder: str) -> None:
    """Deletes the files of locks that were not taken lately. Each set of values has one, and they would fill /run."""
    with suppress(OSError):
        for name in os.listdir(folder):
            with suppress(OSError):
                if re.fullmatch(r".*-[0-9a-f]{24}", name):
                    _remove_if_unused(f"{folder}/{name}")


def _remove_if_unused(path: str) -> None:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        is_old = time.time() - os.fstat(file.fileno()).st_mtime > _UNUSED_AFTER
        # Shared, so that one who wants it just now can tell this from a holder.
        if is_old and _try_to_lock(file.fileno(), fcntl.LOCK_SH) and os.fstat(file.fileno()).st_nlink:
            os.unlink(path)


def _open(path: str) -> int | None:
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None if _deleted_but_held(path) else os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def _try_to_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _deleted_but_held(path: str) -> str | None:
    """Returns where the lock's file can still be read, if it went with its folder while a process held it."""
    folder, name = os.path.split(path)
    if os.path.exists(f"{folder}/{_INTACT}"):
        return None
    if not (held := _deleted_locks_in(os.path.realpath(folder))):
        with suppress(OSError):
            os.close(os.open(f"{folder}/{_INTACT}", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600))
    return held.get(name)


def _deleted_locks_in(folder: str) -> dict[str, str]:
    """Returns a path under /proc for each deleted lock of the folder that is still held, by its name."""
    found = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        numbers = []
        with suppress(OSError):
            numbers = os.listdir(f"/proc/{pid}/fd") if os.stat(f"/proc/{pid}").st_uid == os.geteuid() else []
        for number in numbers:
            with suppress(OSError):
                parent, name = os.path.split(os.readlink(link := f"/proc/{pid}/fd/{number}"))
                if parent == folder and name.endswith(" (deleted)"):
                    with open(f"/proc/{pid}/fdinfo/{number}", "rb") as details:
                        if b" WRITE " in details.read():
                            found[name.removesuffix(" (deleted)")] = link
    return found


def lock_path(folder: str, key: str) -> str:
    return f"{folder}/{safe_name(key)}"


def safe_name(key: str) -> str:
    """Returns a file name for any text, with enough of the text left to recognise."""
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", key[:48])
    return f"{readable}-{blake2b(key.encode(errors='replace'), digest_size=12).hexdigest()}"
