"""Writes the `OnCalendar=` lines that make a timer fire at a schedule's ticks."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from itertools import groupby, product
from typing import NamedTuple

from cronsim import CronSim
from oncalendar import BaseIterator

from checkerd.language.calendar import Calendar
from checkerd.language.zones import clock_changes

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_ALL_WEEKDAYS = frozenset(range(7))
_ALL_DAYS = frozenset(range(1, 32))
_ALL_YEARS = len(range(1970, 2200))
_YEARS_OF_CLOCK_CHANGES = 3


class _Days(NamedTuple):
    """Stands for the days that match both fields. With `from_end`, day 1 is the month's last."""

    weekdays: frozenset[int] = _ALL_WEEKDAYS
    days: frozenset[int] = _ALL_DAYS
    from_end: bool = False


def lines_for_moment(moment: float) -> tuple[str, ...]:
    return (datetime.fromtimestamp(math.ceil(moment), UTC).strftime("%Y-%m-%d %H:%M:%S UTC"),)


def lines_for_calendar(calendar: Calendar, year: int) -> tuple[str, ...]:
    return _lines(calendar, calendar.timezone, year)


@lru_cache(maxsize=4096)
def _lines(calendar: Calendar, timezone: tzinfo, year: int) -> tuple[str, ...]:
    zone = getattr(timezone, "key", None)
    lines = _from_cron(calendar.cron) if calendar.cron else _from_oncalendar(calendar.text)
    return (*(f"{line} {zone}" if zone else line for line in lines), *_at_clock_changes(calendar, year))


def _from_cron(text: str) -> Iterator[str]:
    cron = CronSim(text, datetime.now(UTC))
    by_day, by_weekday = list(_by_day(cron)), list(_by_weekday(cron))
    # One line's two day fields must both match, so cron's "either" takes a line for each.
    choices = [_both(*pair) for pair in product(by_day, by_weekday)] if cron.day_and else by_day + by_weekday
    return _spell(choices, "*", cron)


def _from_oncalendar(text: str) -> Iterator[str]:
    """Yields the expression spelt afresh, since the library takes text, such as `*:0/60`, that systemd refuses."""
    parsed = BaseIterator(text, datetime.now(UTC))
    weekdays, from_end = frozenset(parsed.weekdays), frozenset(-day for day in parsed.days if day < 0)
    choices = [_Days(weekdays, _ALL_DAYS & parsed.days), _Days(weekdays, from_end, from_end=True)]
    return _spell(choices, _field(parsed.years, _ALL_YEARS), parsed)


def _spell(choices: list[_Days], years: str, fields: CronSim | BaseIterator) -> Iterator[str]:
    clock = f"{_field(fields.hours, 24)}:{_field(fields.minutes, 60)}:{_field(fields.seconds, 60)}"
    for days in choices:
        if days.weekdays and days.days:
            weekdays = "" if days.weekdays == _ALL_WEEKDAYS else ",".join(_WEEKDAYS[n] for n in sorted(days.weekdays))
            date = f"{years}-{_field(fields.months, 12)}{'~' if days.from_end else '-'}{_field(days.days, 31)}"
            yield f"{weekdays} {date} {clock}".strip()


def _by_day(cron: CronSim) -> Iterator[_Days]:
    yield _Days(days=_ALL_DAYS & cron.days)
    if CronSim.LAST in cron.days:
        yield _Days(days=frozenset({1}), from_end=True)
    if CronSim.LAST_WEEKDAY in cron.days:
        yield _Days(frozenset(range(5)), frozenset({1}), from_end=True)
        yield _Days(frozenset({4}), frozenset({2, 3}), from_end=True)


def _by_weekday(cron: CronSim) -> Iterator[_Days]:
    yield _Days(frozenset((day - 1) % 7 for day in cron.weekdays if isinstance(day, int)))
    for day, nth in sorted(item for item in cron.weekdays if isinstance(item, tuple)):
        week = range(1, 8) if nth == CronSim.LAST else range(7 * nth - 6, 7 * nth + 1)
        yield _Days(frozenset({(day - 1) % 7}), _ALL_DAYS.intersection(week), from_end=nth == CronSim.LAST)


def _both(one: _Days, other: _Days) -> _Days:
    weekdays = one.weekdays & other.weekdays
    if one.from_end == other.from_end:
        return _Days(weekdays, one.days & other.days, one.from_end)
    # A line cannot count from both ends. Firing too often is harmless, since the daemon decides what is due.
    return _Days(weekdays, (one if one.from_end else other).days if one.days and other.days else frozenset(), True)


def _field(values: Iterable[int], size: int) -> str:
    ordered = sorted(set(values))
    return "*" if len(ordered) == size else ",".join(f"{value:02}" for value in ordered)


def _at_clock_changes(calendar: Calendar, year: int) -> Iterator[str]:
    """Yields lines in UTC for the ticks of a skipped or repeated hour, which systemd would leave out."""
    first, last = (datetime(each, 1, 1, tzinfo=UTC).timestamp() for each in (year, year + _YEARS_OF_CLOCK_CHANGES))
    for moment, shift in clock_changes(calendar.timezone, first, last):
        times = [datetime.fromtimestamp(tick, UTC) for tick in calendar.ticks_between(moment - 1, moment + shift)]
        seconds_by_minute = groupby(times, lambda time: time.replace(second=0))
        minutes: dict[tuple[str, str], list[int]] = {}
        for minute, within in seconds_by_minute:
            alike = minute.strftime("%Y-%m-%d %H"), _field((time.second for time in within), 60)
            minutes.setdefault(alike, []).append(minute.minute)
        yield from (f"{hour}:{_field(each, 60)}:{seconds} UTC" for (hour, seconds), each in minutes.items())
