"""Generated timers against cronsim, as systemd itself reads them."""

import random
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError

from checkerd.language.calendar import Calendar
from checkerd.schedule.timer_lines import lines_for_calendar

pytestmark = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")

YEAR = 2031
TICKS = 30
# With the day before each of their clock changes in that year.
ZONES = {
    "UTC": ["01-30", "02-27"],
    "Asia/Kathmandu": ["12-30"],
    "Europe/Berlin": ["03-29", "10-25"],
    "America/New_York": ["03-08", "11-01"],
    "Australia/Sydney": ["04-05", "10-04"],
    "America/Santiago": ["04-05", "09-06"],
    "Australia/Lord_Howe": ["04-05", "10-04"],
    "Pacific/Chatham": ["04-05", "09-27"],
}

# Where cronsim itself skips ticks or never returns, so that only systemd can be the judge.
BEYOND_CRONSIM = ("America/Santiago", "Australia/Lord_Howe", "Pacific/Chatham")


def random_field(chance, low, high, likely=()):
    first, last = sorted(chance.choices(range(low, high + 1), k=2))
    step = chance.randint(2, max(high // 3, 2))
    listed = ",".join(map(str, chance.sample(range(low, high + 1), 3)))
    return chance.choice(["*", f"*/{step}", str(first), f"{first}-{last}", f"{first}-{last}/{step}", listed, *likely])


def random_cron(chance):
    fields = [
        random_field(chance, 0, 59, ["0", "30", "*/15"]),
        random_field(chance, 0, 23, ["*", "0", "1", "2", "2", "23", "1-3"]),
        random_field(chance, 1, 31, ["*"] * 12 + ["L", "LW"]),
        random_field(chance, 1, 12, ["*"] * 16),
        random_field(chance, 0, 7, ["*"] * 12 + ["sun", "sat"]),
    ]
    return " ".join([random_field(chance, 0, 59), *fields] if chance.random() < 0.15 else fields)


def firings(lines, start):
    words = ["systemd-analyze", "calendar", f"--iterations={TICKS}", f"--base-time=@{start:.0f}", "--", *lines]
    printed = subprocess.run(
        words, env={"TZ": "UTC", "PATH": "/usr/bin:/bin"}, capture_output=True, text=True, check=True
    )
    times = re.findall(r"(?:Next elapse|Iter\S* #\d+): \w+ (\S+ \S+) UTC", printed.stdout)
    return sorted({datetime.fromisoformat(f"{time}Z") for time in times})[:TICKS]


def own_ticks(calendar, start):
    return [datetime.fromtimestamp(tick, UTC) for tick in islice(calendar.ticks_after(start.timestamp()), TICKS)]


def check_timer(calendar, start):
    if start.astimezone(calendar.timezone).fold:
        # Started inside the repeated hour, a timer also fires at times of its first pass, and the daemon finds nothing due.
        start -= timedelta(hours=1)
    lines = lines_for_calendar(calendar, YEAR)
    # The lines for clock changes reach a few years ahead; the daemon renews them as it runs.
    horizon = datetime(YEAR + 2, 12, 1, tzinfo=UTC)
    fired = [time for time in firings(lines, start.timestamp()) if time < horizon]
    assert fired == [time for time in own_ticks(calendar, start) if time < horizon], (calendar, start, lines)


def cronsim_ticks(text, start, zone):
    times = (time.astimezone(UTC) for time in CronSim(text, start.astimezone(ZoneInfo(zone))))
    return sorted({time for time in islice(times, TICKS + 200) if time > start})[:TICKS]


def random_start(chance, zone):
    midnight = datetime.fromisoformat(f"{YEAR}-{chance.choice(ZONES[zone])}").replace(tzinfo=ZoneInfo(zone))
    return midnight.astimezone(UTC) + timedelta(minutes=chance.randint(22 * 60, 28 * 60))


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.slow
def test_timers_and_the_internal_scheduler_fire_when_cronsim_says(zone):
    chance = random.Random(zone)
    usual = ["30 2 * * *", "*/15 * * * *", "0 0 * * *", "0 * * * *", "0 6 * * 5L", "0 6 1 * 2#2"] * 4
    for text in [*usual, *(random_cron(chance) for _ in range(80))]:
        start = random_start(chance, zone)
        try:
            CronSim(text, start)
        except CronSimError:
            continue
        check_timer(Calendar(text, zone), start)
        # cronsim keeps cron's rule for a fixed time to five fields.
        is_fixed_with_seconds = re.match(r"\S+ \d\S* \d\S*( \S+){3}$", text)
        if zone not in BEYOND_CRONSIM and not is_fixed_with_seconds:
            assert own_ticks(Calendar(text, zone), start) == cronsim_ticks(text, start, zone), (text, start)


@pytest.mark.parametrize("zone", ZONES)
def test_oncalendar_text_fires_alike_under_both(zone):
    chance = random.Random(zone)
    texts = [
        "02:30",
        "*:0/15",
        "*:0/60",
        "2031,2032-*-1,15",
        "hourly",
        "Sat,Sun 01..03:10,40",
        "*-*~01 23:30",
        "quarterly",
    ]
    for text in texts * 3:
        check_timer(Calendar(text, zone), random_start(chance, zone))
