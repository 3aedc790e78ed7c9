"""Reads a file that root is going to act on: only when it is whole, and only if others cannot change it."""

import errno
import fcntl
import os
import signal
import stat
from contextlib import suppress

from checkerd.base.errors import Refused
from checkerd.config.settings import Settings, load_settings
from checkerd.language.files import MAX_FILE_BYTES

Stamp = tuple[int, ...]


class BeingWritten(Exception):
    pass


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def refuse_if_world_writable(path: str, status: os.stat_result) -> None:
    if status.st_mode & stat.S_IWOTH:
        raise Refused(f"{path} is world-writable, so anyone could have commands run; mend it with: chmod o-w {path}")


def refuse_if_replaceable(path: str) -> None:
    """Raises Refused if anyone could swap this file, by writing to the folder that it is really in."""
    folder = os.path.dirname(os.path.realpath(path))
    if not (status := os.stat(folder)).st_mode & stat.S_ISVTX:
        refuse_if_world_writable(folder, status)


def load_trusted_settings(option: str | None) -> Settings:
    settings = load_settings(option)
    with suppress(FileNotFoundError):
        refuse_if_world_writable(settings.path, os.stat(settings.path))
        refuse_if_replaceable(settings.path)
    return settings


def read_whole(path: str) -> bytes:
    """Returns the content. Raises BeingWritten while a process has it open to write: half a file may well load."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    with open(descriptor, "rb", buffering=0) as file:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a plain file")
        refuse_if_world_writable(path, status)
        try:
            # A writer that comes meanwhile signals the lease's holder; SIGURG is ignored, where SIGIO kills.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            if not _is_remote(status.st_dev):
                raise BeingWritten from None
        except OSError:
            pass  # another user's file, or a file system without leases
        return file.read(min(status.st_size + 4096, MAX_FILE_BYTES + 1))


def _is_remote(device: int) -> bool:
    """Returns whether the device is a network file system, which may refuse a lease with no writer in sight."""
    number = f"{os.major(device)}:{os.minor(device)}"
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        kinds = [line.partition(" - ")[2] for line in mounts if line.split()[2] == number]
    return any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)
