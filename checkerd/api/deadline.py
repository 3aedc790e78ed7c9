"""Limits the time of a program that must come back whatever hangs: a stopped daemon, a full backlog, a pipe."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class TimeIsUp(Exception):
    """Says that the limit has passed. It is no OSError or Refused, which the interrupted code would catch."""


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raises TimeIsUp in the block after this long. It works only in the main thread, and does not nest."""

    def give_up(*_: object) -> NoReturn:
        raise TimeIsUp

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
