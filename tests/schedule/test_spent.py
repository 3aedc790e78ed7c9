import pytest

from checkerd.language.calendar import Calendar
from checkerd.schedule.schedule import Due, Schedule

HOUR = 3600


def hourly(*spent):
    return Schedule(procedure="job", calendar=Calendar.of("0 * * * *", "UTC"), spent=list(spent))


def test_ticks_that_were_spent_while_the_clock_was_ahead_are_passed_over():
    assert hourly((0, 10), (HOUR - 5, 2 * HOUR + 5)).next_due(20) == 3 * HOUR


@pytest.mark.parametrize(
    ("now", "due"),
    [
        (HOUR - 1, None),
        (HOUR + 30, Due(on_time=True, missed=[], latest=HOUR)),
        (HOUR + 90, Due(on_time=False, missed=[HOUR], latest=HOUR)),
        (3 * HOUR, Due(on_time=True, missed=[HOUR, 2 * HOUR], latest=3 * HOUR)),
    ],
)
def test_a_tick_is_taken_once(now, due):
    schedule = hourly((0, 10))
    assert [schedule.take_due(now, catchup=False, grace=60) for _ in range(2)] == [due, None]


def test_the_closest_stretches_are_joined_when_there_are_too_many():
    apart = [(number * HOUR, number * HOUR + 1) for number in range(8)]
    schedule = hourly(*apart)
    schedule.skip_to(HOUR + 60)
    assert schedule.spent == [apart[0], (HOUR, HOUR + 60), *apart[2:]]
