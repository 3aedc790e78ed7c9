"""Sees a run to its report, whichever of the wrapper's processes is killed.

The work is done in a child, `ckd-wrap`, which needs nothing from its parent. The parent replaces a child that dies,
and the guard replaces both.
"""

import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from checkerd.base.syscalls import become_subreaper, set_process_name
from checkerd.process.signal_relay import fork_and_relay
from checkerd.wrap.guard import Guard
from checkerd.wrap.job import PASSED_ON
from checkerd.wrap.journal import Journal
from checkerd.wrap.run import Run
from checkerd.wrap.trouble import say, tolerating

_MOST_CHILDREN = 4


def supervise(run: Run, *, is_resumed: bool = False) -> int:
    """Returns the job's exit status."""
    become_subreaper()  # so that the job's processes can be found after the child has died
    guard = Guard(run.lock.descriptor if run.lock else None, run.journal.descriptors)
    resume = partial(run.resume, os.getpid())
    status = -1
    with tolerating("start ckd-wrap"):
        for number in range(_MOST_CHILDREN):
            if (ending := fork_and_relay(PASSED_ON)) is None:
                _work(resume if number or is_resumed else run.perform, guard, run.journal)
            if (status := ending) >= 0:
                break
    guard.dismiss()
    guard.reap()
    return status if status >= 0 else run.close_abandoned()


def _work(work: Callable[[], int], guard: Guard, journal: Journal) -> NoReturn:
    try:
        os.setsid()
        set_process_name(b"ckd-wrap")
        # A fork that stays behind must not pass for a wrapper that is still at work.
        os.register_at_fork(after_in_child=partial(_close_all, [guard.pipe, *journal.descriptors]))
        status = work()
        guard.dismiss()
        os._exit(status)
    except Exception as error:
        say(f"ckd-wrap failed: {error!r}")
    finally:
        os.kill(os.getpid(), signal.SIGKILL)  # an exit status would be taken for the job's
        sys.exit()


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
