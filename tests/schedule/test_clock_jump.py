"""A clock that jumps ahead and comes back must leave no mark, and a step that lasts must still count."""

import pytest

from tests.harness import until
from tests.schedule.waits import confirm_steps_after

JOB = "steps: {s: {action: {const: 1}}}\nconfig: {%s}"


@pytest.fixture
def clocked(site):
    site.use_fake_clock()
    site.set_clock("2031-05-05T10:30:00")
    site.write("pulse", JOB % "schedule: '* * * * * *', catchup: true, keep: {runs: 1}")
    return site


def statuses(site, name):
    return [task["task_status"] for task in site.tasks("--procedure", name)]


def await_pulses(site, moment):
    seen = set()
    until(lambda: seen.update(t["created_at"] for t in site.tasks() if t["created_at"] >= moment) or len(seen) >= 2)


def await_pruning(site):
    for _ in range(2):
        site.wait(site.execute("pulse"))
    until(lambda: len(statuses(site, "pulse")) == 1)


def test_a_jump_prunes_nothing_and_uses_up_no_pause_or_schedule_though_the_daemon_restarts(clocked):
    clocked.write("old", JOB % "")
    clocked.write("paused", JOB % "schedule: '* * * * * *'")
    clocked.write("nightly", JOB % "schedule: '0 2 * * *'")
    clocked.write("caught-up", JOB % "schedule: '0 2 * * *', catchup: true")
    clocked.write("once", JOB % "catchup: true")
    clocked.start()
    clocked.json("procedure", "pause", "paused", "--until", "2d")
    clocked.json("procedure", "schedule", "once", "--at", "2031-05-06 12:00")
    for _ in range(3):
        clocked.wait(clocked.execute("old"))
    before = statuses(clocked, "paused")

    clocked.set_clock("2032-06-14T10:30:00")
    until(lambda: clocked.show("pulse")["created_at"].startswith("2032-06-14"))
    clocked.restart()
    await_pruning(clocked)
    clocked.stop()
    clocked.set_clock("2031-05-05T10:35:00")
    confirm_steps_after(clocked, 0)
    clocked.start()

    assert statuses(clocked, "old") == ["SUCCESS"] * 3
    assert statuses(clocked, "paused") == before and clocked.listed()["paused"]["paused"]
    assert statuses(clocked, "nightly") == statuses(clocked, "caught-up") == statuses(clocked, "once") == []
    assert clocked.listed()["once"]["next_run_at"] == "2031-05-06T12:00:00.000Z"
    until(lambda: clocked.show("pulse")["created_at"].startswith("2031-05-05T10:35"))


@pytest.mark.parametrize("jump", ["2031-05-05T13:30:00", "2031-06-14T11:00:05"])
def test_a_jump_neither_runs_nor_misses_nor_uses_up_a_tick_and_the_real_ones_go_on(clocked, jump):
    clocked.write("job", JOB % "schedule: '@hourly'")
    clocked.write("caught-up", JOB % "schedule: '@hourly', catchup: true")
    clocked.start()
    clocked.set_clock(jump)
    await_pulses(clocked, jump)
    assert statuses(clocked, "job") == statuses(clocked, "caught-up") == []
    assert {clocked.listed()[name]["next_run_at"] for name in ("job", "caught-up")} == {"2031-05-05T11:00:00.000Z"}


def test_a_jump_back_into_missed_ticks_does_not_run_them(clocked):
    confirm_steps_after(clocked, 0)
    clocked.write("job", JOB % "schedule: '@hourly', catchup: true")
    clocked.start()
    clocked.set_clock("2031-05-08T10:30:00")
    until(lambda: statuses(clocked, "job") == ["SUCCESS"])
    confirm_steps_after(clocked, 600)
    clocked.restart()
    clocked.set_clock("2031-05-06T10:30:00")
    clocked.json("procedure", "pause", "pulse", "--until", "2s")  # gives the daemon time to read the clock
    until(lambda: not clocked.listed()["pulse"]["paused"])
    assert statuses(clocked, "job") == ["SUCCESS"]


def test_a_step_that_lasts_counts_and_the_wait_for_it_makes_no_tick_late(clocked):
    confirm_steps_after(clocked, 4)
    clocked.write("noon", JOB % "schedule: '12:00'")
    clocked.write("old", JOB % "keep: {days: 0.01}")
    clocked.write("once", JOB % "")
    clocked.start()
    clocked.json("procedure", "pause", "old", "--until", "1h")
    clocked.json("procedure", "schedule", "once", "--at", "2031-05-05 12:00")
    for _ in range(2):
        clocked.wait(clocked.execute("old"))
    clocked.set_clock("2031-05-05T12:00:56")
    assert until(lambda: statuses(clocked, "noon")) != ["MISSED"]
    assert until(lambda: statuses(clocked, "once"))[0] != "MISSED"
    until(lambda: len(statuses(clocked, "old")) == 1 and not clocked.listed()["old"]["paused"])


def test_the_wait_after_a_boot_makes_no_tick_late(clocked):
    confirm_steps_after(clocked, 3)
    clocked.write("noon", JOB % "schedule: '12:00'")
    clocked.start()
    clocked.stop()
    clocked.pretend_reboot()
    clocked.start()
    clocked.set_clock("2031-05-05T12:00:57")
    assert until(lambda: statuses(clocked, "noon")) != ["MISSED"]


@pytest.mark.parametrize("program", ["checker run", "checker-wrap"])
def test_programs_with_no_daemon_prune_nothing_in_a_jump(clocked, program):
    path = clocked.write("job", JOB % "")
    for day in ("2031-05-05", "2031-05-05", "2031-06-14", "2031-06-14"):
        clocked.set_clock(f"{day}T10:30:00")
        done = clocked.checker("run", path) if program == "checker run" else clocked.wrap("--name", "job", "true")
        assert done.returncode == 0
    assert len(list(clocked.root.glob("log/**/2031*"))) == 4
