import signal

import pytest

from tests.harness import until
from tests.schedule.waits import confirm_steps_after


def scheduled(schedule, more=""):
    return f"steps: {{s: {{action: {{const: 1}}}}}}\nconfig: {{schedule: {schedule}, {more}}}"


def history(site, name="job"):
    return [(task["task_status"], task["created_at"][:16]) for task in reversed(site.tasks("--procedure", name))]


@pytest.fixture
def clocked(site):
    """With a procedure that ticks every second, to tell when the scheduler has seen a moment."""
    site.use_fake_clock()
    confirm_steps_after(site, 0)
    site.write("pulse", scheduled("'* * * * * *'", "catchup: true, keep: {days: 99999}"))
    site.set_clock("2031-05-05T10:30:00")
    return site


def step_to(site, moment):
    site.set_clock(moment)
    if site.daemon.poll() is not None:
        site.start()
    until(lambda: sum(time == moment[:16] for _, time in history(site, "pulse")) >= 2)


def test_the_internal_scheduler_runs_each_entry_with_its_values(site):
    site.write(
        "job",
        """
        vars: {db: {visibility: public, default: main}}
        steps: {s: {action: {apicall: "mark {{ db }}"}}}
        config: {schedule: ["* * * * * *", {cron: "*:*:*", vars: {db: other}}]}
        """,
    )
    site.start()
    until(
        lambda: (
            site.metrics().get(("last_run_success", "job", "db=other"))
            == site.metrics().get(("last_run_success", "job"))
            == 1
        )
    )
    assert set(site.marks) == {"main", "other"} and site.show("job")["trigger"] == "schedule"
    site.write("job", "steps: {s: {action: {const: 1}}}")
    until(lambda: not [key for key in site.metrics() if "db=other" in key or key[0].startswith("next_run")])


def test_a_tick_runs_once_across_reloads_edits_and_restarts(clocked):
    clocked.write("job", scheduled("'0 11 * * *'"))
    clocked.start()
    step_to(clocked, "2031-05-05T11:00:01")
    clocked.write("job", scheduled("'0  11 * * *'", "timeout: 1h"))
    clocked.checker("reload")
    clocked.restart()
    pulses = len(history(clocked, "pulse"))
    until(lambda: len(history(clocked, "pulse")) > pulses)
    assert history(clocked) == [("SUCCESS", "2031-05-05T11:00")]


@pytest.mark.parametrize("is_down", [True, False])
@pytest.mark.parametrize(
    ("catchup", "moment", "statuses"),
    [
        (False, "2031-05-05T11:00:20", ["SUCCESS"]),
        (False, "2031-05-08T14:30:00", ["MISSED"]),
        (False, "2031-05-08T14:00:20", ["MISSED", "SUCCESS"]),
        (True, "2031-05-08T14:30:00", ["SUCCESS"]),
        (True, "2031-05-08T14:00:20", ["SUCCESS"]),
    ],
)
def test_ticks_missed_while_down_or_in_a_clock_step(clocked, is_down, catchup, moment, statuses):
    clocked.write("job", scheduled("'@hourly'", f"catchup: {catchup}"))
    clocked.start()
    if is_down:
        clocked.stop()
    step_to(clocked, moment)
    assert [status for status, _ in history(clocked)] == statuses
    if statuses == ["MISSED"]:
        assert "76 ticks due from 2031-05-05T11:00" in clocked.show("job")["run_error"]


def test_a_clock_that_steps_back_repeats_no_tick_and_goes_on(clocked):
    clocked.write("job", scheduled("'@hourly'"))
    clocked.start()
    step_to(clocked, "2031-05-05T11:00:01")
    clocked.set_clock("2031-05-05T10:59:57")
    pulses = len(history(clocked, "pulse"))
    until(lambda: len(history(clocked, "pulse")) > pulses + 1)
    step_to(clocked, "2031-05-05T12:00:01")
    assert history(clocked) == [("SUCCESS", "2031-05-05T11:00"), ("SUCCESS", "2031-05-05T12:00")]


def test_a_clock_that_was_years_ahead_does_not_silence_the_schedule(clocked):
    clocked.write("job", scheduled("'@hourly'"))
    clocked.start()
    step_to(clocked, "2040-01-01T00:30:00")
    step_to(clocked, "2031-05-05T10:45:00")
    step_to(clocked, "2031-05-05T11:00:01")
    assert history(clocked)[-1] == ("SUCCESS", "2031-05-05T11:00")


def test_a_clock_step_does_not_use_up_a_runs_timeout(clocked):
    clocked.write("job", "steps: {s: {action: {apicall: gate g}}}\nconfig: {timeout: 1h}")
    clocked.start()
    clocked.execute("job")
    clocked.reach_gate("g")
    clocked.stop(signal.SIGKILL)
    step_to(clocked, "2031-05-05T15:00:00")
    clocked.open_gate("g")
    assert clocked.wait("job")["task_status"] == "SUCCESS"


def test_new_and_resumed_schedules_do_not_catch_up(clocked):
    clocked.write("job", scheduled("'@hourly'", "catchup: true"))
    clocked.start()
    clocked.checker("procedure", "pause", "job", "--reason", "disk swap")
    clocked.restart()
    until(lambda: clocked.metrics().get(("paused", "job")) == 1)
    assert ("next_run_timestamp_seconds", "job") not in clocked.metrics()
    assert "disk swap" in clocked.checker("procedure", "show", "job").stdout
    step_to(clocked, "2031-05-05T13:00:10")
    clocked.write("new", scheduled("'@hourly'", "catchup: true"))
    assert clocked.json("procedure", "resume", "job")["next_run_at"] == "2031-05-05T14:00:00.000Z"
    until(lambda: "new" in clocked.listed())
    step_to(clocked, "2031-05-05T14:00:01")
    assert history(clocked) == history(clocked, "new") == [("SUCCESS", "2031-05-05T14:00")]


def test_a_pause_ends_by_itself(clocked):
    clocked.write("job", scheduled("'@hourly'"))
    clocked.start()
    assert clocked.json("procedure", "pause", "job", "--until", "12:30")["next_run_at"] == "2031-05-05T13:00:00.000Z"
    step_to(clocked, "2031-05-05T13:00:01")
    until(lambda: history(clocked) == [("SUCCESS", "2031-05-05T13:00")])
    assert not clocked.listed()["job"]["paused"]


def test_reboot_runs_once_per_boot(site):
    site.write("job", scheduled("'@reboot'"))
    site.start()
    site.wait("job")
    site.restart()
    assert len(site.tasks()) == 1
    site.pretend_reboot()
    site.start()
    assert len(site.tasks()) == 2


@pytest.mark.parametrize(
    ("schedule", "start", "ticks"),
    [
        ("30 2 * * *", "2031-03-29T12:00:00", ["03-30T01:00", "03-31T00:30"]),
        ("30 2 * * *", "2031-10-25T12:00:00", ["10-26T00:30", "10-27T01:30"]),
        ("30 2 * * *", "2031-10-26T01:10:00", ["10-27T01:30"]),
        ("15 30 2 * * *", "2031-10-25T12:00:00", ["10-26T00:30", "10-27T01:30"]),
        ("15 30 2 * * *", "2031-03-29T12:00:00", ["03-30T01:00", "03-31T00:30"]),
        ("02:30", "2031-03-29T12:00:00", ["03-30T01:00", "03-31T00:30"]),
        ("*:0/15", "2031-10-26T00:40:00", ["10-26T00:45", "10-26T01:00", "10-26T01:15"]),
        ("02:30", "2031-10-25T12:00:00", ["10-26T00:30", "10-27T01:30"]),
        ("*/15 * * * *", "2031-10-26T00:40:00", ["10-26T00:45", "10-26T01:00", "10-26T01:15"]),
        ("0 12 13 * 5", "2031-05-08T00:00:00", ["05-09T10:00", "05-13T10:00", "05-16T10:00"]),
        ("0 12 */2 * 5", "2031-05-08T00:00:00", ["05-09T10:00", "05-23T10:00"]),
        ("Mon 09:00 Asia/Tokyo", "2031-05-08T00:00:00", ["05-12T00:00"]),
    ],
)
def test_next_ticks_in_berlin(site, schedule, start, ticks):
    site.use_fake_clock()
    site.set_clock(start)
    site.write("job", scheduled(f"'{schedule}'", "timezone: Europe/Berlin"))
    site.start()
    assert [tick["at"][5:16] for tick in site.json("procedure", "next", "job", "--count", len(ticks))] == ticks


def test_a_tick_that_was_caught_up_on_does_not_run_again_when_the_clock_returns(clocked):
    clocked.write("job", scheduled("'0 11 * * *'", "catchup: true"))
    clocked.start()
    step_to(clocked, "2031-05-05T11:20:00")
    step_to(clocked, "2031-05-05T11:00:01")
    assert history(clocked) == [("SUCCESS", "2031-05-05T11:20")]


def test_a_file_that_is_briefly_absent_loses_neither_its_tick_nor_its_history(clocked):
    clocked.configure("defaults: {keep: {runs: 1}}")
    text = scheduled("'0 11 * * *'", "keep: {runs: 9}")
    path = clocked.write("job", text)
    clocked.write("pulse", scheduled("'* * * * * *'", "catchup: true, keep: {runs: 999}"))
    clocked.start()
    for _ in range(2):
        clocked.wait(clocked.execute("job"))
    path.unlink()
    until(lambda: "job" not in clocked.listed())
    step_to(clocked, "2031-05-05T11:00:01")
    until(lambda: sum(time == "2031-05-05T11:00" for _, time in history(clocked, "pulse")) > 3)
    clocked.write("job", text)
    until(lambda: [status for status, _ in history(clocked)] == ["SUCCESS"] * 3)


def test_reboot_runs_after_a_pause_that_ran_out_while_the_host_was_down(clocked):
    clocked.write("job", scheduled("'@reboot'"))
    clocked.start()
    clocked.wait("job")
    clocked.checker("procedure", "pause", "job", "--until", "1h")
    clocked.pretend_reboot()
    step_to(clocked, "2031-05-05T12:00:00")
    assert len(history(clocked)) == 2
