"""What an edit, a retry, a reload or a step of the clock must neither hide nor raise."""

import json
import signal
from datetime import UTC, datetime, timedelta

from tests.cluster.nodes import doing
from tests.harness import until
from tests.health.helpers import DAY, await_states, states, statuses
from tests.peers import free_port
from tests.schedule.waits import confirm_steps_after

EVERY_SECOND = "'* * * * * *'"


def set_clock_ahead(site, **span):
    site.set_clock(f"{datetime.now(UTC) + timedelta(**span):%Y-%m-%dT%H:%M:%S}")


def hold_the_lock(site):
    site.write("holder", doing("gate holder", "lock: db, timeout: 0"))
    site.start()
    site.execute("holder")
    site.reach_gate("holder")


def test_a_retry_mends_no_newer_failure_at_a_step_that_it_does_not_repeat(site):
    dump, copy = "seq-of dump FAIL ok FAIL", "seq-of copy FAIL FAIL ok"
    site.write("job", f"steps: {{dump: {{action: {{apicall: {dump}}}}}, copy: {{action: {{apicall: {copy}}}}}}}")
    site.start()

    def retry(task):
        return site.wait(site.json("task", "retry", task["task_uuid"])["task_uuid"])

    at_copy = retry(site.wait(site.execute("job")))
    newer = site.wait(site.execute("job"))
    assert retry(retry(at_copy))["task_status"] == "SUCCESS"
    assert [each["task_uuid"] for each in site.json("job", "show", "job")["open_failures"]] == [newer["task_uuid"]]


def test_a_job_that_always_hangs_and_is_replaced_gets_stuck(site):
    site.write("job", doing("gate job", f"overlap: replace, stuck-after: 3s, schedule: {EVERY_SECOND}"))
    site.start()
    await_states(site, "job", "stuck")
    site.open_gate("job")
    await_states(site, "job")


def test_editing_a_schedule_leaves_its_tick_owed_and_removing_it_is_no_recovery(site, mailbox):
    hold_the_lock(site)
    config = "lock: db, overlap: skip, late-after: 1s"
    site.write("job", doing("true", f"{config}, schedule: {EVERY_SECOND}"))
    mailbox.await_news("job is overdue on here")
    site.write("job", doing("true", f"{config}, schedule: '@yearly'"))
    assert mailbox.all_news(site) == ["job is overdue on here"] and states(site, "job") == ["overdue"]
    site.write("job", doing("true", config))
    mailbox.await_news("job is overdue on here", "job is no longer overdue on here")


def test_a_stored_schedule_that_fits_its_file_again_mends_its_refused_ticks(site):
    site.write("job", doing("true", variables=DAY))
    site.start()
    site.json("procedure", "schedule", "job", "--cron", "* * * * * *", "--var", "day=mon")
    site.write("job", doing("true"))
    await_states(site, "job", "failing")
    site.write("job", doing("true", variables=DAY))
    await_states(site, "job")


def test_a_success_counts_though_each_run_has_an_instance_of_its_own(site):
    site.write("job", doing("true", f"instance: '{{{{ now() }}}}', expect-success: 4s, schedule: {EVERY_SECOND}"))
    site.start()
    until(lambda: statuses(site, "job").count("SUCCESS") > 5)
    assert states(site, "job") == []


def test_what_is_acknowledged_while_the_clock_is_ahead_hides_nothing_later(site):
    confirm_steps_after(site, 0)
    site.use_fake_clock()
    set_clock_ahead(site, days=400)
    site.write("job", doing("true", "expect-success: 2s"))
    site.start()
    site.wrap("--name", "cron", "false")
    for name in "job", "cron":
        site.json("job", "acknowledge", name)
    set_clock_ahead(site)
    site.wrap("--name", "cron", "false")
    await_states(site, "job", "overdue")
    assert states(site, "cron") == ["failing"]


def test_a_tick_that_was_seen_while_the_clock_was_ahead_gets_overdue(site):
    confirm_steps_after(site, 0)
    site.use_fake_clock()
    set_clock_ahead(site)
    hold_the_lock(site)
    site.write("job", doing("true", "lock: db, overlap: skip, late-after: 2s, schedule: '*/3 * * * * *'"))
    until(lambda: "job" in site.listed())
    site.stop()
    set_clock_ahead(site, days=400)
    site.start()
    until(lambda: "MISSED" in statuses(site, "job"))
    set_clock_ahead(site)
    skipped = statuses(site, "job").count("SKIPPED")
    until(lambda: statuses(site, "job").count("SKIPPED") > skipped)
    await_states(site, "job", "overdue")


def test_a_reload_does_not_say_that_a_notifier_has_recovered(site, mailbox, smtp):
    port = free_port()
    mailbox.watch(site, terms=f"}}, dead: {{mail: {{to: a@example.com, smtp: 'smtp://127.0.0.1:{port}'}}")
    site.write("job", doing("false", "notify: dead"))
    site.start()
    site.execute("job")
    mailbox.await_news(begun := "checkerd has a fault (notifier) on here")
    until(lambda: site.json("status")["faults"])
    site.daemon.send_signal(signal.SIGHUP)
    until(lambda: "fault dismissed" in site.daemon_log)
    until(lambda: site.json("status")["faults"], limit=60)
    assert mailbox.news == [begun]
    mailbox.watch(site, terms=f"}}, dead: {{mail: {{to: a@example.com, smtp: '{smtp.url}'}}")
    site.json("reload")
    site.execute("job")
    until(lambda: "checkerd has recovered from a fault (notifier) on here" in mailbox.news)


def test_a_wrappers_file_with_deeply_nested_values_is_not_believed(site):
    site.start()
    site.wrap("--name", "cron", "false")
    site.stop()
    (path,) = (each for each in site.root.rglob("cron*") if each.is_file() and b"open_failures" in each.read_bytes())
    state = json.loads(path.read_text())
    state["series"]["open_failures"][0] |= {"values": {"deep": "HERE"}, "error": "from the file"}
    path.write_text(json.dumps(state).replace('"HERE"', "[" * 900 + "]" * 900))
    site.start()
    until(lambda: ("state", "cron") in {key[:2] for key in site.metrics()})
    site.restart(signal.SIGTERM)
    assert "from the file" not in await_states(site, "cron", "failing")[0]["reason"]
