"""The pure rules of health, with literal facts."""

import pytest

from checkerd.health.facts import FileError, JobFacts, PauseFacts, QueuedRun, StartedRun, Tick, Work
from checkerd.health.failures import Success, count_of, new_failure, with_failure
from checkerd.health.judge import judge
from checkerd.health.states import holding, next_change

PLAIN = Work("", "")
HOUR = 3600


def states(now, **facts):
    return [each.state for each in holding(judge(JobFacts(**facts)), now)]


def begins(**facts):
    return next_change(judge(JobFacts(**facts)), -1)


def failure(number=0, **fields):
    return new_failure(f"task-{number}", number, "CommandError: no") | {"key": "", "was_due": True} | fields


def queued(since=0, period=None, work=PLAIN):
    return QueuedRun("task", work, since, "the lock 'db'", period)


def test_states_come_worst_first():
    facts = {
        "failures": {"": [failure()]},
        "started": [StartedRun("hangs", "", 0, 10), StartedRun("asks", "", 0, 10, "go", 5, "Sure?")],
        "queued": [queued(period=60)],
        "file_error": FileError("bad", 0),
        "pause": PauseFacts(0, None, None, None),
    }
    assert states(HOUR, **facts) == ["stuck", "failing", "overdue", "broken", "needs-approval", "paused"]


def test_a_failure_holds_though_the_clock_has_gone_back():
    assert states(0, failures={"": [failure(HOUR)]}) == ["failing"]


@pytest.mark.parametrize(("waiting_since", "wanted"), [(None, ["stuck"]), (9, []), (11, ["stuck"])])
def test_a_run_that_waits_is_stuck_only_if_it_already_was(waiting_since, wanted):
    assert states(HOUR, started=[StartedRun("task", "", 0, 10, None, waiting_since)]) == wanted


@pytest.mark.parametrize(
    ("period", "late_after", "wanted"),
    [(60, None, 300), (HOUR, None, HOUR), (24 * HOUR, None, 12 * HOUR), (None, None, 12 * HOUR), (HOUR, 7, 7)],
)
def test_a_queued_run_may_wait_for_its_period_within_bounds(period, late_after, wanted):
    assert begins(queued=[queued(period=period)], late_after=late_after) == wanted


@pytest.mark.parametrize(
    ("waiting", "wanted"),
    [([], 360), ([queued(70, HOUR)], HOUR + 70), ([queued(400, HOUR)], 360), ([queued(70, HOUR, Work("", "x"))], 360)],
)
def test_only_a_run_with_its_values_that_queued_in_time_stands_for_a_tick(waiting, wanted):
    assert begins(ticks=[Tick(PLAIN, 0, 60, True)], queued=waiting) == wanted


def test_a_pause_excuses_ticks_and_successes_and_an_acknowledgement_starts_the_count_again():
    late = {"ticks": [Tick(PLAIN, 0, 0)], "expect_success": HOUR, "expected_since": {"": 0}}
    assert states(2 * HOUR, **late, pause=PauseFacts(0, None, None, None)) == ["paused"]
    assert begins(expect_success=HOUR, expected_since={"": 0}, acknowledged_at=100) == HOUR + 100


def test_a_reason_is_one_line_that_leads_with_the_cause():
    failures = [failure(error="CommandError: no\nroom " + "x" * 900, step="dump", count=3)]
    (found,) = judge(JobFacts({"": failures}, ticks=[]))
    assert found.reason.startswith("CommandError: no room x") and found.reason.endswith(
        "(at step dump; 3 open failures)"
    )
    assert len(found.reason) < 400


@pytest.mark.parametrize(
    ("fields", "success", "is_mended"),
    [
        ({"step": "a"}, Success("", {}), True),
        ({"step": "a"}, Success("", {"a": "when"}), False),
        ({"step": "a"}, Success("", {"a": "start"}), False),
        ({"step": "a"}, Success("", {"b": "start"}), True),
        ({"step": "a", "stage": "when"}, Success("", {"a": "when"}), True),
        ({"step": "a", "stage": "when"}, Success("", {"a": "start"}), False),
        ({"step": "a", "stage": "conditions"}, Success("", {"a": "assert"}), False),
        ({"step": "a", "last_at": 5}, Success("", {}, {"a": 5}), True),
        ({"step": "a", "last_at": 6}, Success("", {}, {"a": 5}), False),
        ({"key": "monday"}, Success("tuesday", {}), False),
        ({"key": "monday", "was_due": False}, Success("tuesday", {}), True),
        ({"key": None}, Success("tuesday", {}), True),
    ],
)
def test_what_a_success_mends(fields, success, is_mended):
    assert success.mends(failure(**fields)) == is_mended


def test_many_failures_with_the_same_values_are_all_mended_by_one_success():
    failures = []
    for number in range(250):
        failures = with_failure(failures, failure(number))
    (only,) = failures
    assert (only["count"], only["first_task"], Success("", {}).mends(only)) == (250, "task-0", True)
    assert only["tasks"] == [f"task-{number}" for number in range(150, 250)]


def test_past_a_hundred_values_the_oldest_become_a_count_that_no_success_mends():
    failures = []
    for number in range(250):
        failures = with_failure(failures, failure(number, key=str(number), values={"day": number}))
    assert (len(failures), count_of(failures)) == (101, 250)
    assert [each["values"]["day"] for each in failures if each["values"]] == list(range(150, 250))
    assert [each["count"] for each in failures if not Success(str(each["values"].get("day", 0)), {}).mends(each)] == [
        150
    ]
