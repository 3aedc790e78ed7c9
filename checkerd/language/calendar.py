"""Works out when a schedule is due, from cron text as Debian's cron reads it or from systemd's OnCalendar text."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache, partial
from itertools import takewhile
from zoneinfo import ZoneInfo

import msgspec
from cronsim import CronSim, CronSimError
from oncalendar import BaseIterator, OnCalendarError

from checkerd.base.errors import Refused, suggestion
from checkerd.language.zones import clock_changes, host_timezone, utc_offset

REBOOT = "@reboot"
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EXAMPLES = "write cron text ('30 2 * * *', '@daily') or OnCalendar text ('Mon..Fri 02:30')"
_WallTimes = Callable[[datetime], Iterator[datetime]]  # the times that match a text, after the given one


class Calendar(msgspec.Struct, frozen=True):
    """Holds a schedule's text and its zone, which is an IANA name, or None for the host's."""

    text: str
    zone: str | None = None

    @classmethod
    def of(cls, text: str, zone: str | None) -> "Calendar":
        """Returns the calendar for the text. A zone at the end of OnCalendar text wins over `zone`."""
        head, _, last = text.rpartition(" ")
        if head and last[0].isalpha() and not cls(text).cron:
            with suppress(KeyError, ValueError, OSError):
                return cls(head, ZoneInfo(last).key)
        return cls(text, zone)

    @property
    def cron(self) -> str | None:
        """Returns the cron fields, or None if this is not cron text."""
        text = _NICKNAMES.get(self.text, self.text)
        return text if text.count(" ") >= 4 and ":" not in text else None

    @property
    def is_at_boot(self) -> bool:
        return self.text == REBOOT

    @property
    def timezone(self) -> tzinfo:
        return ZoneInfo(self.zone) if self.zone else host_timezone()

    @property
    def _has_fixed_time(self) -> bool:
        """Returns whether neither hour nor minute starts with `*`, as cron does. OnCalendar spells `*/N` as `0/N`."""
        if self.cron:
            return not any(field.startswith("*") for field in self.cron.split()[-5:-3])
        if self.text.lower() in ("minutely", "hourly"):
            return False
        hour_and_minute = self.text.rpartition(" ")[2].split(":")[:2] if ":" in self.text else []
        return not any(re.match(r"\*|0+/", field) for field in hour_and_minute)

    def ticks_after(self, moment: float) -> Iterator[float]:
        if self.is_at_boot:
            return
        wall_times = partial(CronSim, self.cron) if self.cron else partial(BaseIterator, self.text)
        ticks = (_at_fixed_times if self._has_fixed_time else _by_wall_clock)(wall_times, self.timezone, moment)
        for tick in ticks:
            # From inside the repeated autumn hour, a time of day leads back into its first pass.
            if tick > moment:
                yield (moment := tick)

    def check_still_to_come(self) -> None:
        """Raises Refused if the schedule can never fire again."""
        if not self.cron and not self.is_at_boot and self.next_after(time.time()) is None:
            raise Refused(f"the schedule '{self.text}' can never fire again; choose a date that is still to come")

    def ticks_between(self, after: float, until: float) -> Iterator[float]:
        return takewhile(lambda tick: tick <= until, self.ticks_after(after))

    def next_after(self, moment: float) -> float | None:
        return _next_after(self, int(moment), self.timezone)


def _at_fixed_times(wall_times: _WallTimes, timezone: tzinfo, moment: float) -> Iterator[float]:
    """Yields the ticks. A time that the clocks repeat is due in its first pass, and one they skip, at the change."""
    for wall_time in wall_times(datetime.fromtimestamp(moment, timezone).replace(tzinfo=None)):
        first, second = (wall_time.replace(tzinfo=timezone, fold=fold).timestamp() for fold in (0, 1))
        yield next(clock_changes(timezone, second, first))[0] if second < first else first


def _by_wall_clock(wall_times: _WallTimes, timezone: tzinfo, moment: float) -> Iterator[float]:
    """Yields the ticks of text with no fixed time, which simply follows the wall clock.

    The libraries get one fixed offset at a time. Given the zone, they skip ticks, or loop for ever where clocks
    change at midnight or off the hour, as in Santiago and on the Chatham Islands.
    """
    while True:
        offset = utc_offset(timezone, moment + 1)
        for wall_time in wall_times(datetime.fromtimestamp(moment + offset, UTC)):
            tick = wall_time.timestamp() - offset
            if change := next(clock_changes(timezone, moment + 1, tick), None):
                moment = change[0] - 1
                break
            yield (moment := tick)
        else:
            return


@lru_cache(maxsize=4096)
def _next_after(calendar: Calendar, second: int, timezone: tzinfo) -> float | None:
    return next(calendar.ticks_after(second), None)


@lru_cache(maxsize=4096)
def read_calendar_text(text: str) -> str:
    """Returns the text in its normal form. Raises ValueError with advice."""
    text = " ".join(text.split())
    if text.startswith("@"):
        text = text.lower()
        if text != REBOOT and text not in _NICKNAMES:
            raise ValueError(f"unknown schedule '{text}'{suggestion(text, [*_NICKNAMES, REBOOT])}")
        return text
    calendar = Calendar.of(text, "UTC")
    try:
        fires = next(calendar.ticks_after(time.time() if calendar.cron else 0), None)
    except (CronSimError, OnCalendarError, ValueError) as error:
        if calendar.cron and str(error) == "Bad day-of-month":
            raise ValueError(f"the schedule '{text}' can never fire; choose a day of the month that exists") from None
        raise ValueError(f"bad schedule '{text}': {str(error).lower()}; {_EXAMPLES}") from None
    if fires is None:
        raise ValueError(f"the schedule '{text}' can never fire; choose a date that exists")
    return text
