"""Forks supervisors for a daemon. It is small, so forks are cheap and commands' memory figures true."""

import os
import resource
import signal
import socket
import subprocess  # noqa: F401  (loaded once here, and never from files that an upgrade has since replaced)
import sys

from checkerd.base.syscalls import set_process_name
from checkerd.process import secret_fetch_stderr  # noqa: F401  (likewise)
from checkerd.process.supervisor import Supervisor


def main() -> None:
    """Forks a supervisor for each listening socket that arrives on standard input."""
    receipts, mode, file_limit = sys.argv[1:]
    set_process_name(b"ckd-keeper")
    resource.setrlimit(resource.RLIMIT_NOFILE, (int(file_limit), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    owner = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    owner.send(b"!")  # shows that its launcher worked
    while listeners := socket.recv_fds(owner, 1, 1)[1]:
        if os.fork() == 0:
            owner.close()
            os.set_inheritable(listeners[0], False)
            Supervisor(socket.socket(fileno=listeners[0]), receipts, outlives_owner=mode == "outlive").serve()
            os._exit(0)
        os.close(listeners[0])
