"""Takes a run to its report, whichever of the wrapper's processes is killed.

The work is done in a child, `ckd-wrap`, which needs nothing from its parent. The parent replaces a child that dies,
and a guard shell replaces both.
"""

import os
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from checkerd.base.syscalls import become_subreaper, set_process_name
from checkerd.process.signal_relay import fork_and_relay
from checkerd.process.spawn import own_environment, python_module
from checkerd.wrap.command import PASSED_ON
from checkerd.wrap.journal import Journal
from checkerd.wrap.run import WrappedRun
from checkerd.wrap.warnings import tolerating, warn

_MOST_CHILDREN = 4
# In a variable, so that `pkill -f` for the wrapper, the job or Python does not match the shell.
_GUARD_VARIABLE = "CKD_GUARD"
_GUARD_SCRIPT = f'unset TMOUT; read -r _ || eval "unset {_GUARD_VARIABLE}; exec ${_GUARD_VARIABLE}"'


class _GuardShell:
    """Starts the wrapper again if the last copy of `pipe` is closed unwritten. It holds the lock and the journal."""

    def __init__(self, lock: int | None, journal: list[int]) -> None:
        self._pid: int | None = None
        listening, self.pipe = os.pipe()
        kept = journal if lock is None else [lock, *journal]
        words = [*python_module("checkerd.wrap.resume"), "none" if lock is None else str(lock), *map(str, journal)]
        # A shell may warn as it starts, of the locale or the working folder, so stderr is put aside for the wrapper.
        aside = min(set(range(3, 10)) - set(kept))
        command = f"{shlex.join(words)} 2>&{aside} {aside}>&-"
        with tolerating("guard the job against the wrapper being killed"):
            for descriptor in kept:
                os.set_inheritable(descriptor, True)
            self._pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _GUARD_SCRIPT, "ckd-guard"],
                own_environment() | {_GUARD_VARIABLE.encode(): os.fsencode(command)},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, listening, 0),
                    (os.POSIX_SPAWN_DUP2, 2, aside),
                    (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
                ],
                setpgroup=0,
            )
        for descriptor in kept:
            os.set_inheritable(descriptor, False)
        os.close(listening)

    def dismiss(self) -> None:
        with suppress(OSError):
            os.write(self.pipe, b"\n")

    def reap(self) -> None:
        if self._pid:
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)


def run_with_restarts(run: WrappedRun, *, is_resumed: bool = False) -> int:
    """Has a child perform the run, and another resume it if that one dies. Returns the job's exit status."""
    become_subreaper()  # so that the job's processes can be found after the child has died
    guard = _GuardShell(run.lock.descriptor if run.lock else None, run.journal.descriptors)
    resume = partial(run.resume, os.getpid())
    status = -1
    with tolerating("start ckd-wrap"):
        for number in range(_MOST_CHILDREN):
            if (ending := fork_and_relay(PASSED_ON)) is None:
                _work_and_exit(resume if number or is_resumed else run.perform, guard, run.journal)
            if (status := ending) >= 0:
                break
    guard.dismiss()
    guard.reap()
    return status if status >= 0 else run.close_abandoned()


def _work_and_exit(work: Callable[[], int], guard: _GuardShell, journal: Journal) -> NoReturn:
    try:
        os.setsid()
        set_process_name(b"ckd-wrap")
        # A fork that stays behind must not pass for a wrapper that is still at work.
        os.register_at_fork(after_in_child=partial(_close_all, [guard.pipe, *journal.descriptors]))
        status = work()
        guard.dismiss()
        os._exit(status)
    except Exception as error:
        warn(f"ckd-wrap failed: {error!r}")
    finally:
        os.kill(os.getpid(), signal.SIGKILL)  # an exit status would be taken for the job's
        sys.exit()


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
