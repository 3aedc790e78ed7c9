"""What begins and ends each state, and what is mailed of it."""

import os
import signal
import time
from datetime import datetime

import pytest

from tests.cluster import test_upgrade
from tests.cluster.nodes import doing
from tests.harness import BIN, until
from tests.health.helpers import DAY, USER, await_states, daily_hours_ago, start_wrapped, states, statuses, tick
from tests.metrics.monitoring import hours_ago
from tests.schedule.waits import confirm_steps_after
from tests.web.dashboard import Dashboard

released = test_upgrade.released


def test_behind_another_job_a_run_queues_once_for_each_set_of_values_and_gets_overdue(site, mailbox):
    site.write("holder", doing("gate holder", "lock: db"))
    site.write("load", doing("mark {{ day }}", "lock: db, late-after: 2s", DAY))
    site.start()
    site.execute("holder")
    site.reach_gate("holder")
    first, again, other = (site.execute("load", "--var", f"day={day}") for day in ("mon", "mon", "tue"))
    assert f"task {first} already waits" in site.wait(again)["run_error"]
    (late,) = await_states(site, "load", "overdue")
    assert late["task_uuid"] == first and "the lock 'db'" in late["reason"]
    assert states(site, "holder") == []
    mailbox.await_news("load is overdue on here")
    site.open_gate("holder")
    site.wait(other)
    assert (site.marks, states(site, "load")) == (["holder", "mon", "tue"], [])
    mailbox.await_news("load is overdue on here", "load has recovered from being overdue on here")


def test_ticks_skipped_for_another_job_are_overdue_and_told_once(site, mailbox):
    site.write("holder", doing("gate holder", "lock: db"))
    site.start()
    holder = site.execute("holder")
    site.reach_gate("holder")
    site.write("load", doing("true", "lock: db, overlap: skip, late-after: 3s, schedule: '* * * * * *'"))
    mailbox.await_news("load is overdue on here")
    assert f"the lock 'db' is held by task {holder}" in await_states(site, "load", "overdue")[0]["reason"]
    site.open_gate("holder")
    await_states(site, "load")
    mailbox.await_news("load is overdue on here", "load has recovered from being overdue on here")


def test_a_job_that_outlasts_its_period_raises_nothing(site, mailbox):
    site.write("long", doing("gate long", "schedule: '* * * * * *', late-after: 2s"))
    site.start()
    until(lambda: statuses(site, "long").count("SKIPPED") >= 4)
    assert site.checker("job", "list", "--check").returncode == 0
    assert mailbox.all_news(site) == []


def test_a_run_that_skips_the_failed_step_mends_nothing(site, mailbox):
    site.tool("is-due", "exec $(seq-of due true false true)")
    site.write("job", "steps: {load: {when: {apicall: is-due}, action: {apicall: seq-of load FAIL ok}}}")
    site.start()
    failed, skipping = (site.wait(site.execute("job")) for _ in range(2))
    assert (failed["task_status"], skipping["task_status"]) == ("ERROR", "SUCCESS")
    assert await_states(site, "job", "failing")[0]["task_uuid"] == failed["task_uuid"]
    assert mailbox.all_news(site) == ["job failed on here"]
    site.wait(site.execute("job"))
    assert states(site, "job") == []
    mailbox.await_news("job failed on here", "job recovered on here")


def test_one_days_values_do_not_recover_anothers(site, mailbox):
    site.tool("load", '[ "$1" = tue ] || seq-of "$1" FAIL ok')
    for name in "ticked", "asked":
        site.write(name, doing("load {{ day }}", variables=DAY))
    site.start()
    site.wait(tick(site, "ticked", "--var", "day=mon"))
    site.wait(tick(site, "ticked", "--var", "day=tue"))
    site.wait(site.execute("ticked", "--var", "day=tue"))
    assert [each["vars"] for each in site.json("job", "show", "ticked")["open_failures"]] == [{"day": "mon"}]
    for day in "sun", "tue":
        site.wait(site.execute("asked", "--var", f"day={day}"))
    assert (states(site, "ticked"), states(site, "asked")) == (["failing"], [])
    site.wait(site.execute("ticked", "--var", "day=mon"))
    assert states(site, "ticked") == []
    failed, asked, recovered = mailbox.all_news(site)
    assert failed.startswith("ticked ") and recovered == failed.replace("failed", "recovered")
    assert asked == "asked failed on here"


def test_an_approval_neither_hides_a_stuck_run_nor_counts_toward_stuck(site):
    steps = "steps: {work: {action: {apicall: 'gate {{ day }}'}}, ask: {approve: Go on?, action: {apicall: gate last}}}"
    site.write("job", f"vars: {{{DAY}}}\n{steps}\nconfig: {{stuck-after: 5s}}")
    site.open_gate("mon")
    site.start()
    asks = site.execute("job", "--var", "day=mon")
    await_states(site, "job", "needs-approval")
    hangs = site.execute("job", "--var", "day=tue")
    assert [each["task_uuid"] for each in await_states(site, "job", "stuck", "needs-approval")] == [hangs, asks]
    site.checker("task", "cancel", hangs)
    await_states(site, "job", "needs-approval")
    approved_at = time.time()
    site.json("task", "approve", asks)
    (stuck,) = await_states(site, "job", "stuck")
    assert datetime.fromisoformat(stuck["since"]).timestamp() > approved_at + 1


@pytest.mark.parametrize("way", ["command", "form"])
def test_an_acknowledgement_ends_failing_and_overdue_in_silence(site, mailbox, way):
    site.write("holder", doing("gate holder", "lock: db"))
    site.write("job", doing("seq-of job FAIL ok", "lock: db, overlap: skip, late-after: 1s"))
    site.start()
    site.wait(site.execute("job"))
    holder = site.execute("holder")
    site.reach_gate("holder")
    tick(site, "job")
    mailbox.await_news(*(told := ["job failed on here", "job is overdue on here"]))
    if way == "command":
        assert site.checker("job", "acknowledge", "job", "--note", "by hand").stdout == "job: acknowledged\n"
    else:
        browser = Dashboard(site).with_session()
        assert 'action="/jobs/job/acknowledge"' in browser.get("/procedures/job").text
        answer = browser.post("/jobs/job/acknowledge", data={"note": "by hand"})
        page = browser.get(answer.headers["Location"]).text
        assert "by hand" in page and "/acknowledge" not in page
    site.open_gate("holder")
    site.wait(holder)
    site.restart()
    job = site.json("job", "show", "job")
    assert (job["states"], job["open_failures"], job["acknowledged"]["note"]) == ([], [], "by hand")
    assert USER in job["acknowledged"]["by"]
    assert site.wait(site.execute("job"))["task_status"] == "SUCCESS"
    assert mailbox.all_news(site) == told


def test_a_restart_keeps_the_states_and_repeats_no_message(site, mailbox):
    site.write("fails", doing("false"))
    site.write("hangs", doing("gate hangs", "stuck-after: 1s"))
    site.write("lapsed", doing("true", "expect-success: 1s"))
    site.write("holder", doing("gate holder", "lock: db"))
    site.write("queued", doing("true", "lock: db, late-after: 3s"))
    site.write("asks", "steps: {s: {approve: Go on?, action: {apicall: 'true'}}}")
    site.write("torn", "steps: [")
    site.start()
    for name in "holder", "queued", "fails", "hangs", "asks":
        site.execute(name)
    until(lambda: len(mailbox.news) == 6 and not site.json("status")["notifications_pending"])

    def listed():
        jobs = (job for job in site.json("job", "list") if not job["name"].startswith("sentinel"))
        return {job["name"]: [(each["state"], each["task_uuid"]) for each in job["states"]] for job in jobs}

    told, before = mailbox.news, listed()
    for how in signal.SIGKILL, signal.SIGTERM:
        site.restart(how)
        assert listed() == before
        assert mailbox.all_news(site) == told


def test_one_downtime_gives_one_message_that_lists_its_jobs(site, mailbox):
    confirm_steps_after(site, 0)
    for name in (names := ["one", "three", "two"]):
        site.write(name, doing("true", f"{daily_hours_ago(4)}, late-after: 1s"))
    with hours_ago(site, 9):
        site.start()
        site.stop()
    site.start()
    until(lambda: mailbox.mails)
    for name in names:
        assert "the daemon or its timer was down" in await_states(site, name, "overdue")[0]["reason"]
    assert sorted(mailbox.all_news(site)) == [f"{name} did not run on here" for name in names]
    assert [mail["Subject"] for mail in mailbox.mails] == ["3 jobs did not run on here", "sentinel1 is broken on here"]


def test_a_fault_of_the_daemon_is_mailed_once_and_so_is_its_end(site, mailbox):
    site.start()
    site.configure("no-such-key: 1")
    site.daemon.send_signal(signal.SIGHUP)
    mailbox.await_news(begun := "checkerd has a fault (config) on here")
    assert "no-such-key" in mailbox.mails[0].get_content()
    site.daemon.send_signal(signal.SIGHUP)
    assert mailbox.all_news(site) == [begun]
    mailbox.watch(site)
    site.restart()
    mailbox.await_news(begun, "checkerd has recovered from a fault (config) on here")


def test_remind_repeats_a_state_until_it_is_over(site, mailbox):
    mailbox.watch(site, terms="remind: 4s")
    site.write("job", doing("gate job", "stuck-after: 1s"))
    site.start()
    site.execute("job")
    mailbox.await_news("job is stuck on here", "job is still stuck on here")
    site.open_gate("job")
    until(lambda: "job has recovered from being stuck on here" in mailbox.news)
    assert mailbox.all_news(site)[-1] == "job has recovered from being stuck on here"


def test_open_failures_are_pruned_only_once_they_are_closed(site):
    site.write("job", doing("false", "keep: {runs: 1}"))
    site.write("fine", doing("true", "keep: {runs: 1}"))
    site.start()
    failed = [site.wait(site.execute("job")) for _ in range(3)]
    for _ in range(2):
        site.wait(site.execute("fine"))
    until(lambda: statuses(site, "fine") == ["SUCCESS"])
    assert statuses(site, "job") == ["ERROR"] * 3 and all(os.path.isdir(task["log_dir"]) for task in failed)
    site.json("job", "acknowledge", "job")
    until(lambda: statuses(site, "job") == ["ERROR"])


def test_a_wrapped_job_that_hangs_is_stuck(site, mailbox):
    site.start()
    start_wrapped(site, "--name", "cron", "--stuck-after", "1", "gate", "cron")
    mailbox.await_news("cron is stuck on here")
    (row,) = site.json("job", "list")
    assert (row["kind"], row["user"], states(site, "cron")) == ("wrapped", USER, ["stuck"])
    until(lambda: wrapped_series(site) == {"stuck"})
    site.open_gate("cron")
    mailbox.await_news("cron is stuck on here", "cron has recovered from being stuck on here")
    assert (states(site, "cron"), wrapped_series(site)) == ([], {"ok"})


def wrapped_series(site):
    """The states that the textfiles give."""
    names = {"ok", "stuck", "failing", "overdue"}
    return {label for key, value in site.metrics().items() if key[0] == "state" and value for label in key} & names


def test_a_wrapped_job_is_overdue_without_the_success_that_it_expects(site, mailbox):
    site.start()
    site.wrap("--name", "cron", "--expect-success", "1", "true")
    mailbox.await_news("cron is overdue on here")
    assert "no run has succeeded" in await_states(site, "cron", "overdue")[0]["reason"]
    site.wrap("--name", "cron", "--expect-success", "1h", "true")
    assert states(site, "cron") == []
    mailbox.await_news("cron is overdue on here", "cron has recovered from being overdue on here")


def test_an_acknowledged_wrapped_job_stays_so(site, mailbox):
    site.start()
    site.wrap("--name", "cron", "false")
    assert states(site, "cron") == ["failing"]
    site.json("job", "acknowledge", "cron", "--user", USER)
    until(lambda: wrapped_series(site) == {"ok"})
    site.restart()
    assert mailbox.all_news(site) == ["cron failed on here"] and states(site, "cron") == []
    site.wrap("--name", "cron", "false")
    assert [each["count"] for each in site.json("job", "show", "cron")["open_failures"]] == [1]
    site.json("job", "acknowledge", "cron")
    site.wrap("--name", "cron", "true")
    assert mailbox.all_news(site) == ["cron failed on here"] * 2


def test_a_wrapped_run_that_ends_while_the_daemon_is_down_raises_nothing(site, mailbox):
    site.start()
    wrapper = start_wrapped(site, "--name", "cron", "--stuck-after", "3", "gate", "cron")
    site.reach_gate("cron")
    stuck_at = time.time() + 3
    assert [row["name"] for row in site.json("job", "list")] == ["cron"]
    site.stop(signal.SIGKILL)
    site.open_gate("cron")
    assert wrapper.wait(30) == 0
    until(lambda: time.time() > stuck_at)
    site.start()
    assert states(site, "cron") == []
    assert mailbox.all_news(site) == []


def test_an_upgrade_shows_old_failures_and_sends_no_flood(site, mailbox, released):
    confirm_steps_after(site, 0)
    for name in (missing := ["one", "three", "two"]):
        site.write(name, doing("true", daily_hours_ago(4)))
    site.write("fails", doing("seq-of fails FAIL FAIL ok"))
    site.write("mended", doing("seq-of mended FAIL ok"))
    test_upgrade.install(site, released)
    with hours_ago(site, 9):
        site.start()
        site.stop()
    site.start()
    assert site.checker("job", "list").returncode == 2
    last = [site.wait(site.execute(name)) for name in ("mended", "mended", "fails", "fails")][-1]
    site.wrap("--name", "cron", "false")
    site.wrap("--name", "fine", "--schedule", "@yearly", "true")
    until(lambda: len(mailbox.news) == 5 + len(missing) and not site.json("status")["notifications_pending"])
    site.stop()
    told = mailbox.news

    test_upgrade.install(site, BIN)
    site.start()
    assert mailbox.all_news(site) == told
    failing = {row["name"]: row["states"][0] for row in site.json("job", "list", "--state", "failing")}
    assert failing.keys() == {"fails", "cron"}
    assert failing["fails"]["task_uuid"] == last["task_uuid"] and last["run_error"] in failing["fails"]["reason"]
    assert site.show(failing["cron"]["task_uuid"])["task_status"] == "ERROR"
    assert states(site, "mended") == states(site, "fine") == []
    site.wait(site.execute("fails"))
    site.wrap("--name", "cron", "true")
    mailbox.await_news(*told, "fails recovered on here", "cron recovered on here")
    assert site.json("job", "list", "--state", "failing") == []
