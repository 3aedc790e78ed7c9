"""Finds time zones by name, the host's own, and the moments when their clocks change."""

import os
import re
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from checkerd.base.errors import suggestion

_DAY = 86400


def read_timezone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (KeyError, ValueError, OSError):
        known = {name.lower(): name for name in available_timezones()}
    if text.lower() in known:
        return known[text.lower()]
    raise ValueError(f"unknown timezone '{text}'{suggestion(text, known.values()) or '; write one like Europe/Berlin'}")


def host_timezone_stamp() -> object:
    """Returns a value that changes when the host's zone does."""
    with suppress(OSError):
        status = os.stat("/etc/localtime")
        return status.st_ino, status.st_mtime_ns
    return None


def host_timezone_name() -> str:
    """Returns the name of the host's zone, for hosts that must agree with this one."""
    name = getattr(host_timezone(), "key", None) or os.path.realpath("/etc/localtime").partition("/zoneinfo/")[2]
    return name or "UTC"


@cache
def host_timezone() -> tzinfo:
    name = os.environ.get("TZ", "").lstrip(":")
    try:
        if re.match(r"[A-Za-z]", name):
            return ZoneInfo(name)
        with open(name or "/etc/localtime", "rb") as rules:
            return ZoneInfo.from_file(rules)
    except (KeyError, ValueError, OSError):
        return datetime.now().astimezone().tzinfo or UTC


def utc_offset(timezone: tzinfo, moment: float) -> float:
    return (datetime.fromtimestamp(moment, timezone).utcoffset() or timedelta()).total_seconds()


def clock_changes(timezone: tzinfo, after: float, until: float) -> Iterator[tuple[int, float]]:
    """Yields each moment when the zone's offset changes, and by how many seconds either way."""
    for year in range(time.gmtime(after).tm_year, time.gmtime(until).tm_year + 1):
        yield from (change for change in _changes_in(timezone, year) if after < change[0] <= until)


@lru_cache(maxsize=1024)
def _changes_in(timezone: tzinfo, year: int) -> list[tuple[int, float]]:
    first, end = (int(datetime(each, 1, 1, tzinfo=UTC).timestamp()) for each in (year, year + 1))
    changes = []
    for day in range(first - 1, end - 1, _DAY):
        if shift := utc_offset(timezone, day + _DAY) - utc_offset(timezone, day):
            changes.append((_first_second_of_new_offset(timezone, day), abs(shift)))
    return changes


def _first_second_of_new_offset(timezone: tzinfo, day: int) -> int:
    old = utc_offset(timezone, day)
    return day + bisect_left(range(day, day + _DAY), True, key=lambda second: utc_offset(timezone, second) != old)
