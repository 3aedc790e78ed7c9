from datetime import UTC, datetime

import pytest

from checkerd.language.calendar import Calendar
from checkerd.language.zones import clock_changes


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Pacific/Chatham"])
@pytest.mark.parametrize(
    ("text", "cron"),
    [
        ("*-*-* 02:00", "0 2 * * *"),
        ("Sat,Sun 02:15:30", "30 15 2 * * 6,0"),
        ("01..03:10,50", "10,50 1-3 * * *"),
        ("daily", "@daily"),
        ("Sun", "0 0 * * 0"),
        ("Hourly", "@hourly"),
        ("minutely", "* * * * *"),
        ("*:0/15", "*/15 * * * *"),
        ("*-*-* *:30", "30 * * * *"),
        ("00/2:00", "0 */2 * * *"),
    ],
)
def test_oncalendar_text_ticks_as_cron_text_does_when_the_clocks_change(zone, text, cron):
    ours, model = Calendar(text, zone), Calendar(cron, zone)
    year = [datetime(each, 1, 1, tzinfo=UTC).timestamp() for each in (2031, 2032)]
    for change, _ in clock_changes(ours.timezone, *year):
        for start in (change - 86400, change - 1, change + 600):
            assert list(ours.ticks_between(start, change + 86400)) == list(model.ticks_between(start, change + 86400))
