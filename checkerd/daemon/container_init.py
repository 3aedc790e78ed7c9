"""Does the duties of PID 1 when the daemon is a container's first process."""

import signal
import sys

from checkerd.process.process_tree import SUPERVISOR_NAME, living_processes, send
from checkerd.process.signal_relay import fork_and_relay, reap_children


def split_off_init() -> None:
    """Returns in a child, which goes on as the daemon. This process stays to reap orphans, and exits as that does."""
    if (status := fork_and_relay((signal.SIGTERM, signal.SIGINT, signal.SIGHUP))) is not None:
        _end_commands()
        sys.exit(status if status >= 0 else 128 - status)


def _end_commands() -> None:
    """Has each supervisor end its tree in order and record that, since the kernel kills all when PID 1 exits."""
    while supervisors := [one for one in living_processes() if one.name == SUPERVISOR_NAME]:
        for supervisor in supervisors:
            send(supervisor.pid, signal.SIGHUP)  # SIGTERM would mean that its command has had one too
        signal.sigtimedwait({signal.SIGCHLD}, 0.05)
        reap_children()
