"""Calls what the kernel offers and `os` does not wrap."""

import ctypes
import os
import time
from functools import cache

_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_MFD_CLOEXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def become_subreaper() -> None:
    """Makes orphans below this process its children, so a double fork cannot get away."""
    if _libc.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def set_process_name(name: bytes) -> None:
    _libc.prctl(_PR_SET_NAME, name, 0, 0, 0)


def memory_file(name: bytes) -> int:
    """Returns the descriptor of a new file in memory. A Python built for an old libc has no os.memfd_create."""
    descriptor: int = _libc.memfd_create(name, _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def close_from(first: int) -> None:
    """Closes every descriptor from `first` up."""
    try:  # only up to the highest in use, since a Python built for an old libc closes them one by one
        end = max(map(int, os.listdir("/proc/self/fd"))) + 1
    except OSError:  # no descriptor is left to look with
        end = os.sysconf("SC_OPEN_MAX")
    os.closerange(first, end)


def time_since_boot() -> float:
    """Returns the seconds since boot, with suspend counted so that waking up is no step of the wall clock."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
