"""Splits a process in two: the child does the work, and the parent passes signals on to it and awaits its exit."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress

from checkerd.process import process_tree


def fork_and_relay(passed_on: Collection[int]) -> int | None:
    """Returns None in the child, and in the parent the child's exit status, or minus the signal that ended it.

    Meanwhile the parent passes those signals on, and reaps any child of its own. They stay blocked in it afterwards.
    """
    awaited = {*passed_on, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it came ignored, there would be no status to wait for
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    if (child := os.fork()) == 0:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited)
        return None
    while (status := reap_children().get(child)) is None:
        if (number := signal.sigwait(awaited)) != signal.SIGCHLD:
            process_tree.send(child, number)
    return status


def reap_children() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = os.waitstatus_to_exitcode(child[1])
    return ended
