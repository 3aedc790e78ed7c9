"""Defines one schedule, and tracks which of its ticks are spent."""

from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import msgspec

from checkerd.language.calendar import Calendar
from checkerd.language.values import Json

SCHEDULE_ID = "[0-9a-f]{12}"
LAST_MOMENT = 7_258_118_399  # the end of 2199, as far as systemd's calendar goes
GRACE = 60
MOST_COUNTED = 1000
_MOST_STRETCHES = 8


class Due(NamedTuple):
    on_time: bool  # the latest tick is within the grace
    missed: list[float]  # the others, oldest first, up to MOST_COUNTED
    latest: float


class Schedule(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Keeps in `spent` the stretches of time whose ticks have been dealt with, in order. They only ever grow.

    A stretch ends where ticks were missed. So a clock that jumps years ahead and comes back does not silence
    the schedule for years, and one that steps back repeats no tick.
    """

    procedure: str
    calendar: Calendar | None = None
    at: float | None = None  # the only tick, if there is no calendar
    values: dict[str, Json] = {}
    is_stored: bool = False  # made by `procedure schedule`, not by the file
    is_shared: bool = False  # stored for a whole cluster
    spent: list[tuple[float, float]] = []

    def content_id(self) -> str:
        content = self.procedure, self.calendar, self.at, self.values
        return blake2b(msgspec.json.encode((*content, self.is_stored), order="sorted"), digest_size=6).hexdigest()

    @property
    def is_at_boot(self) -> bool:
        return self.calendar is not None and self.calendar.is_at_boot

    @property
    def text(self) -> str | None:
        return self.calendar.text if self.calendar else None

    def skip_to(self, now: float) -> None:
        """Spends the ticks up to now without running them."""
        self._spend(now, now)

    def spend_stretches(self, spent: list[tuple[float, float]]) -> None:
        """Spends the stretches that another node has spent."""
        for stretch in spent:
            self._spend(*stretch)

    def next_due(self, now: float) -> float | None:
        """Returns the first tick that is not spent. It is in the past if it is overdue."""
        if self.calendar is None:
            return self.at
        tick = self.calendar.next_after(self._spent_until(now))
        for start, end in self.spent:
            if tick is not None and start <= tick <= end:
                tick = self.calendar.next_after(end)
        return tick

    def take_due(self, now: float, *, catchup: bool, grace: float) -> Due | None:
        """Spends the ticks up to now. The latest is on time if it is at most `grace` seconds late."""
        first = self.next_due(now)
        if first is None or first > now:
            return None
        if self.calendar is None:
            return Due(True, [], first) if now - first <= grace else Due(False, [first], first)
        ticks = [first, *islice(self.calendar.ticks_between(first, now), MOST_COUNTED)]
        recent = self.calendar.next_after(max(first, now - grace) - 1)
        if recent is not None and recent <= now:
            due = Due(True, ticks[:-1], max(ticks[-1], recent))
        else:
            due = Due(False, ticks[:MOST_COUNTED], ticks[-1])
        # A tick that was only missed may still run if the clock comes back to it; one that was caught up on may not.
        spent_from = min(now - grace, ticks[-1]) if catchup and len(ticks) <= MOST_COUNTED else now - grace
        self._spend(spent_from if first < spent_from else self._spent_until(now), now)
        return due

    def _spent_until(self, now: float) -> float:
        if not self.spent or now < self.spent[0][0]:
            self._spend(now, now)
        return max(end for start, end in self.spent if start <= now)

    def _spend(self, start: float, end: float) -> None:
        merged: list[tuple[float, float]] = []
        for stretch in sorted([*self.spent, (start, end)]):
            if merged and stretch[0] <= merged[-1][1]:
                stretch = merged[-1][0], max(merged.pop()[1], stretch[1])
            merged.append(stretch)
        if len(merged) > _MOST_STRETCHES:
            closest = min(range(1, len(merged)), key=lambda index: merged[index][0] - merged[index - 1][1])
            merged[closest - 1 : closest + 1] = [(merged[closest - 1][0], merged[closest][1])]
        self.spent = merged
