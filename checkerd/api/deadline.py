"""A time limit for a program that must come back whatever hangs: a stopped daemon, a full backlog, a pipe."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class TimeIsUp(Exception):
    """Not an OSError or a Refused, which the code that it interrupts would catch and go on from."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """For the main thread. They do not nest."""

    def give_up(*_: object) -> NoReturn:
        raise TimeIsUp

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
