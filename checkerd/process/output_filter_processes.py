"""Tells the filters that a script sends its output through, as in `exec > >(ts)`, from what it means to leave running.

A filter is left in the command's session and reads a pipe. It has the end of the output still to print.
"""

import fcntl
import os
import signal
import stat
import sys
import termios
from contextlib import suppress
from typing import NamedTuple

from checkerd.process.process_tree import Process

# A shell starts each part of `a | b &` with these ignored.
BACKGROUND_MASK = 1 << signal.SIGINT - 1 | 1 << signal.SIGQUIT - 1


class WaitLimits(NamedTuple):
    """Says how long filters are waited for, in seconds."""

    without_output: float
    without_reading: float


# With their input closed they should end by themselves. While a started daemon keeps it open, they never will.
WITH_INPUT_CLOSED = WaitLimits(10.0, 30.0)
WITH_INPUT_OPEN = WaitLimits(0.5, 2.0)


class OutputFilters(NamedTuple):
    unread: int  # bytes
    is_fed: bool  # another process keeps their input open


def find_filters(left: list[Process], session: int) -> OutputFilters | None:
    """Returns the state of the filters among the processes that a command left, if there are any."""
    inputs = {process.pid: pipe for process in left if process.session == session and (pipe := _input_of(process))}
    if not inputs:
        return None
    readers = {pipe: pid for pid, pipe in inputs.items()}
    is_fed = any(readers.keys() & _outputs_of(process.pid) for process in left if process.pid not in inputs)
    return OutputFilters(sum(map(_unread_by, readers.values())), is_fed)


def _input_of(process: Process) -> int | None:
    """Returns the inode of the pipe that the process reads, if it is a filter."""
    with suppress(OSError):
        found = os.stat(path := f"/proc/{process.pid}/fd/0")
        # The mask says nothing if it was inherited from here, and the reader of a named pipe has to be started with &.
        is_background = (
            process.ignored & BACKGROUND_MASK == BACKGROUND_MASK
            and signal.getsignal(signal.SIGQUIT) != signal.SIG_IGN
            and os.readlink(path).startswith("pipe:")
        )
        # A wrapped job is given the wrapper's own input.
        if stat.S_ISFIFO(found.st_mode) and not is_background and not os.path.samestat(found, os.fstat(0)):
            return found.st_ino
    return None


def _outputs_of(pid: int) -> set[int]:
    inodes = set()
    with suppress(OSError):
        for entry in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if entry.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                    inodes.add(entry.stat().st_ino)
    return inodes


def _unread_by(pid: int) -> int:
    with suppress(OSError), open(os.open(f"/proc/{pid}/fd/0", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as pipe:
        return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
    return 0
