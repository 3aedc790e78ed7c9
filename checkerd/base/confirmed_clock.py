"""Gives the confirmed time, for what cannot be undone if the wall clock has only jumped ahead for a moment."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from checkerd.base.syscalls import boot_id, time_since_boot

_DAY = 86400
_SMALLEST_STEP = 2.0
_SHORTEST_WAIT = 10.0
_LONGEST_WAIT = 600.0
_SAVE_INTERVAL = 3600.0
_RECORD_FILE = ".clock"


class ConfirmedClock:
    """Follows a step of the wall clock only once the step has lasted: 10 s, and a second more for each day of it.

    Until then it goes on from the time before the step, and it is never ahead of the wall clock. `save` is given the
    `record` for the next process, which so cannot be fooled by starting in the middle of a jump.
    """

    def __init__(self, record: bytes, save: Callable[[bytes], object]) -> None:
        self._save = save
        self._settled_at = self._wait = 0.0
        self._has_been_sure = False
        uptime = time_since_boot()
        # Both offsets are of the wall clock from the uptime: the one in force, and the one last seen.
        self._offset = self._seen_offset = time.time() - uptime
        self._seen_since, self._saved_at = uptime, -_SAVE_INTERVAL
        with suppress(ValueError):
            boot, *numbers = record.decode().split()
            offset, seen_offset, seen_since, saved_at = map(float, numbers)
            if boot == boot_id() and saved_at <= uptime:
                self._offset, self._seen_offset = offset, seen_offset
                self._seen_since, self._saved_at = seen_since, saved_at
            else:
                # All that is known is that this boot came after the record, so the time since counts as a step.
                self._offset = seen_offset + saved_at

    def now(self) -> float:
        wall, uptime = time.time(), time_since_boot()
        has_changed = abs(wall - uptime - self._seen_offset) > _SMALLEST_STEP
        if has_changed:
            if self.is_in_doubt:
                self._end_wait(uptime)
            self._seen_offset, self._seen_since = wall - uptime, uptime
        step, lasted = abs(self._seen_offset - self._offset), uptime - self._seen_since
        if step > _SMALLEST_STEP and lasted >= min(_SHORTEST_WAIT + step / _DAY, _LONGEST_WAIT):
            self._end_wait(uptime)
            step, has_changed = 0, True
        if step <= _SMALLEST_STEP:
            self._offset, self._has_been_sure = self._seen_offset, True
        if has_changed or uptime - self._saved_at >= _SAVE_INTERVAL:
            self._saved_at = uptime
            self._save(f"{boot_id()} {self._offset} {self._seen_offset} {self._seen_since} {uptime}".encode())
        return wall if step <= _SMALLEST_STEP else min(wall, uptime + self._offset)

    def undisturbed(self) -> float:
        """Returns `now`, except that it goes on from the time before a step back too, until that is confirmed."""
        now = self.now()
        return time_since_boot() + self._offset if self.is_in_doubt else now

    @property
    def is_in_doubt(self) -> bool:
        """Returns whether the last reading met a step that is still to be confirmed."""
        return self._offset != self._seen_offset

    @property
    def is_lower_bound(self) -> bool:
        """Returns whether the last reading only told the earliest that it can be, and not the time without the step.

        That is so while a step back is in doubt, or one that came before this process started, as at a boot.
        """
        return self.is_in_doubt and (self._seen_offset < self._offset or not self._has_been_sure)

    def recent_wait(self, within: float) -> float:
        """Returns how long the last step was in doubt, or 0 if that ended over `within` seconds ago."""
        return self._wait if time_since_boot() - self._settled_at <= within else 0.0

    def _end_wait(self, uptime: float) -> None:
        self._settled_at, self._wait = uptime, min(uptime - self._seen_since, _LONGEST_WAIT)


def days_before(moment: float, days: float) -> float:
    return max(moment - days * _DAY, 0)


def confirmed_time_in(folder: str) -> float:
    """Returns the confirmed time for a program with no database, which keeps the clock's record in `folder`."""
    path, record = f"{folder}/{_RECORD_FILE}", b""

    def save(new: bytes) -> None:
        draft = f"{path}.{os.getpid()}"
        try:
            with open(draft, "xb") as file:
                file.write(new)
            os.rename(draft, path)
        except OSError:
            with suppress(OSError):
                os.unlink(draft)

    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        record = file.read(256) or b""
    return ConfirmedClock(record, save).now()
