import json
import os
import signal
import time

import pytest

from tests.harness import until
from tests.schedule.waits import confirm_steps_after


def heard(site, web):
    until(lambda: not site.json("status")["notifications_pending"])
    return [json.loads(request.body)["title"] for request in web.requests]


def start(site, web, notifier, action, config=""):
    site.configure(
        f"notifiers: {{hook: {{url: 'json://{web.address}', subject: '{{{{ @run.event }}}}', {notifier}}}}}\ndefaults: {{notify: hook}}"
    )
    site.write("job", f"steps: {{s: {{action: {action}}}}}\nconfig: {{{config}}}")
    site.start()


@pytest.mark.parametrize(
    ("notifier", "outcomes", "events"),
    [
        ("", "ok FAIL FAIL ok ok", ["failure", "failure", "recovery"]),
        ("after-failures: 2", "FAIL ok FAIL FAIL ok", ["failure", "recovery"]),
        ("remind: 1h", "FAIL FAIL ok FAIL", ["failure", "recovery", "failure"]),
        ("on: [start, success]", "FAIL ok", ["start", "start", "success"]),
    ],
)
def test_which_runs_are_told_of(site, web, notifier, outcomes, events):
    start(site, web, notifier, f"{{apicall: seq-of job {outcomes}}}")
    for number, _ in enumerate(outcomes.split()):
        site.wait(site.execute("job"))
        if number == 0:
            heard(site, web)
            site.restart(signal.SIGTERM)
    assert heard(site, web) == events


def test_a_reminder_comes_after_its_time(site, web):
    site.use_fake_clock()
    site.set_clock("2031-01-01T00:00:00")
    start(site, web, "remind: 6h", "{apicall: 'false'}")
    counts = []
    for hour in ("00", "05", "07", "08"):
        site.set_clock(f"2031-01-01T{hour}:00:00")
        site.wait(site.execute("job"))
        counts.append(len(heard(site, web)))
    assert counts == [1, 1, 2, 2]


def test_output_is_an_event_only_if_there_was_some(site, web):
    start(site, web, "on: output", "{shell: '[ $(seq-of job a b) = a ] || echo hello'}")
    for _ in range(2):
        site.wait(site.execute("job"))
    assert heard(site, web) == ["output"] and "hello" in web.requests[0].body


def test_a_missed_tick_is_told_of(site, web):
    site.use_fake_clock()
    confirm_steps_after(site, 0)
    site.set_clock("2031-01-01T00:30:00")
    start(site, web, "", "{const: 1}", "schedule: '@hourly'")
    site.set_clock("2031-01-01T05:30:00")
    until(lambda: heard(site, web) == ["missed"])


def test_a_notifier_that_takes_only_missed_hears_once_of_ticks_skipped_behind_a_stuck_run(site, web):
    start(site, web, "on: missed", "{apicall: gate g}", "schedule: '* * * * * *', stuck-after: 2s")
    until(lambda: site.json("job", "show", "job")["states"])
    skipped = len(site.tasks("--status", "skipped"))
    until(lambda: len(site.tasks("--status", "skipped")) > skipped + 2)
    assert heard(site, web) == ["missed"]


def test_a_lock_taken_while_the_clock_was_ahead_ages_from_the_first_skip(site, web):
    site.write("job", "steps: {s: {action: {apicall: gate g}}}")
    site.spawn("run", "procedures/job.yaml")
    site.reach_gate("g")
    start(site, web, "", "{apicall: gate g}", "schedule: '* * * * * *', late-after: 1s")
    (lock,) = (path for path in site.root.glob("run/locks/*/*") if path.name != "locks-intact")
    os.utime(lock, (0, time.time() + 40 * 86400))
    until(lambda: time.time() - 60 < lock.stat().st_mtime <= time.time(), 10)
    assert site.json("job", "show", "job")["states"] == []
    os.utime(lock, (0, time.time() - 3700))
    assert until(lambda: heard(site, web)) == ["overdue"]


def test_a_procedures_notify_replaces_the_default_and_a_bad_template_costs_no_alert(site, web):
    own = f"notify: {{url: 'json://{web.address}/own', message: '{{{{ abs(@run) }}}}'}}"
    start(site, web, "", "{apicall: 'false'}", own)
    site.wait(site.execute("job"))
    assert "job failed on" in heard(site, web)[0] and web.paths == ["/own"]
    assert "own text failed" in web.requests[0].body


@pytest.mark.parametrize(
    ("notify", "said"),
    [
        ("osp", "did you mean 'ops'"),
        ("{on: failure}", "exactly one of"),
        ("{mail: '-oQ/tmp'}", "not a mail address"),
        ("{healthchecks: example.com/ping}", "not the URL"),
        ("{mail: a@example.com, on: fail}", "'failure'"),
        ("{mail: a@example.com, subject: '{{ @error }}'}", "only @run"),
    ],
)
def test_bad_notifiers_are_load_errors(site, notify, said):
    site.configure("notifiers: {ops: {mail: ops@example.com}}")
    assert (
        said
        in site.checker(
            "lint", site.write("job", f"steps: {{s: {{action: {{const: 1}}}}}}\nconfig: {{notify: {notify}}}")
        ).stderr
    )


def test_two_notifiers_in_place_may_share_a_destination(site, web):
    hook = f"url: 'json://{web.address}'"
    start(
        site,
        web,
        "",
        "{apicall: 'false'}",
        f"notify: [{{{hook}, subject: first}}, {{{hook}, subject: louder, after-failures: 2}}]",
    )
    for _ in range(2):
        site.wait(site.execute("job"))
    assert sorted(heard(site, web)) == ["first", "first", "louder"]
