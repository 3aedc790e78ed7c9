"""Finds the host's full name, as `hostname -f` gives it, without depending on a resolver that answers."""

import math
import os
import socket
import threading
import time
from contextlib import suppress
from functools import cache

_FIRST_PATIENCE, _LATER_PATIENCE = 1.0, 0.1
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


class FullName:
    """Looks the name up in a thread, only when asked and at ever longer intervals. A failure keeps what is `known`."""

    def __init__(self, host: str) -> None:
        self.known: str | None = None  # in lower case
        self._host = host
        self._lookup: threading.Thread | None = None
        self._pause = _FIRST_PAUSE
        self._due = self._wait_until = -math.inf

    def refresh(self) -> None:
        """Starts a lookup if one is due, and does not wait for it."""
        if (now := time.monotonic()) < self._due or (self._lookup and self._lookup.is_alive()):
            return
        # A daemon thread, so that a lookup which hangs does not hold up the exit.
        lookup = threading.Thread(target=self._look_up, name="full name", daemon=True)
        with suppress(RuntimeError):  # no thread is to be had now
            lookup.start()
            self._wait_until = now + (_LATER_PATIENCE if self._lookup else _FIRST_PATIENCE)
            self._lookup = lookup

    def get(self) -> str | None:
        """Returns the name. While there is none, callers wait for the first moments of a lookup, and no longer."""
        self.refresh()
        if self._lookup and not self.known and (left := self._wait_until - time.monotonic()) > 0:
            self._lookup.join(left)
        return self.known

    def _look_up(self) -> None:
        with suppress(OSError, UnicodeError):
            # Not getfqdn, which goes by the address and so may give another name, such as localhost's.
            name = socket.getaddrinfo(os.fsencode(self._host), None, flags=socket.AI_CANONNAME)[0][3]
            if "." in name:  # with DNS away, some resolvers answer with the short name
                self.known, self._pause = name.lower(), _LONGEST_PAUSE
        self._due = time.monotonic() + self._pause
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)


@cache
def full_name_of(host: str) -> FullName:
    """Returns the process's one `FullName` for the host, so that a reload forgets nothing."""
    return FullName(host)
