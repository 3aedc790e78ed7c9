"""What PID 1 of a container owes it."""

import os
import signal
import sys
from contextlib import suppress

from checkerd.process import tree

_PASSED_ON = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def split_off_init() -> None:
    """Returns in a child, which goes on as the daemon. This process stays to reap orphans, and exits as that does."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    if (daemon := os.fork()) == 0:
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        return
    status = None
    while status is None:
        if (number := signal.sigwait({*_PASSED_ON, signal.SIGCHLD})) != signal.SIGCHLD:
            tree.send(daemon, number)
        status = _reap().get(daemon)
    _end_commands()
    sys.exit(status if status >= 0 else 128 - status)


def _reap() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended


def _end_commands() -> None:
    """The kernel kills everything when PID 1 exits. Each supervisor first ends its tree in order, and records that."""
    while supervisors := [process for process in tree.living_processes() if process.name == tree.SUPERVISOR_NAME]:
        for supervisor in supervisors:
            tree.send(supervisor.pid, signal.SIGTERM)
        signal.sigtimedwait({signal.SIGCHLD}, 0.05)
        _reap()
