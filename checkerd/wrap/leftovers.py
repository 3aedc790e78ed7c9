"""Ends a job whose `ckd-wrap` has died, and keeps the lock for processes that cannot be ended."""

import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from checkerd.base.file_lock import FileLock
from checkerd.base.syscalls import close_from, set_process_name
from checkerd.process import process_tree
from checkerd.process.log_file import LogFile
from checkerd.process.process_tree import TreeFingerprint

_STOP_POLL = 0.1
_SURVIVOR_POLL = 0.5


def leftovers_of(task_id: str, fingerprint: TreeFingerprint | None, since: float, subreaper: int | None) -> set[int]:
    """Returns the pids of the command that started at `since`, on CLOCK_BOOTTIME."""
    found, living = process_tree.leftovers(task_id, fingerprint), process_tree.living_processes()
    found |= {process.pid for process in process_tree.descendants([subreaper] if subreaper else [], living)}
    # The command began a session, so an older one is the wrapper's, or that of a daemon that an earlier command left.
    earliest = since - process_tree.START_TIME_ERROR
    others = {0, os.getsid(0)}
    others |= {process.session for process in living if process.started < earliest or process.pid == subreaper}
    return found & {process.pid for process in living if process.session not in others}


def end(pids: set[int], find_more: Callable[[], set[int]], kill_after: float, logs: dict[int, LogFile]) -> set[int]:
    """Ends the processes as a timeout does, and returns those that live on. `logs` has a log for each pipe's inode."""
    output = _ReopenedPipes(pids, logs)
    followed = process_tree.Survivors(pids)
    kill_at = time.monotonic() + kill_after
    _signal_groups(pids, signal.SIGTERM, signal.SIGCONT)
    while (pids := followed.living() | find_more()) and time.monotonic() < kill_at + process_tree.sigkill_wait(pids):
        if time.monotonic() >= kill_at:
            _signal_groups(pids, signal.SIGKILL)
        output.copy_for(_STOP_POLL)
    output.copy_for(0)
    return pids


def _signal_groups(pids: set[int], *signals: int) -> None:
    process_tree.send_to_groups((each for each in process_tree.living_processes() if each.pid in pids), *signals)


def keep_lock_for(pids: list[int], lock: FileLock) -> None:
    """Leaves the lock with a process that releases it when those, and what they start, have gone."""
    survivors = process_tree.Survivors(pids)
    if os.fork() == 0:
        try:
            os.setsid()
            set_process_name(b"ckd-lock")
            os.closerange(0, lock.descriptor)  # or cron would wait for it
            close_from(lock.descriptor + 1)
            while survivors.living():
                time.sleep(_SURVIVOR_POLL)
            lock.release()
        finally:
            os._exit(0)


class _ReopenedPipes:
    """Opens the job's pipes again, or SIGPIPE would end it before it had tidied up."""

    def __init__(self, pids: set[int], logs: dict[int, LogFile]) -> None:
        self._logs: dict[int, LogFile] = {}
        wanted = {f"pipe:[{inode}]": log for inode, log in logs.items()}
        for link in (f"/proc/{pid}/fd/{stream}" for pid in pids for stream in (1, 2)):
            with suppress(OSError):
                if log := wanted.pop(os.readlink(link), None):
                    self._logs[os.open(link, os.O_RDONLY | os.O_NONBLOCK)] = log

    def copy_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while True:
            for pipe in select.select(list(self._logs), [], [], max(until - time.monotonic(), 0))[0]:
                if data := os.read(pipe, 1 << 20):
                    self._logs[pipe].write(data)
                else:
                    self._logs.pop(pipe).close()
                    os.close(pipe)
            if time.monotonic() >= until:
                return
