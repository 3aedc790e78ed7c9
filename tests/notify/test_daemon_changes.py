"""What notifiers hear when the daemon is stopped, or a schedule moves."""

import math
import re
import time

from tests.harness import until


def test_a_stop_in_the_middle_of_a_try_does_not_double_the_alert(site, web):
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}', on: failure}}}}")
    site.write("job", "steps: {s: {action: {apicall: 'false'}}}")
    web.is_answering.clear()
    site.start()
    site.execute("job")
    until(lambda: web.requests)
    site.daemon.terminate()
    until(lambda: site.checker("status").returncode)
    web.is_answering.set()
    site.daemon.wait(30)
    site.start()
    until(lambda: not site.json("status")["notifications_pending"])
    assert web.paths == ["/fail"]


def test_a_pushgateway_hears_when_a_procedure_is_due_and_when_that_changes(site, web):
    def next_run_in_push(number):
        until(lambda: len(web.requests) >= number)
        return float(re.search(r"next_run_timestamp_seconds\{.*\} (.*)", web.requests[number - 1].body)[1])

    site.configure(f"defaults: {{notify: {{pushgateway: 'http://{web.address}'}}}}")
    job = "steps: {s: {action: {apicall: gate job}}}\nconfig: {%s}"
    site.write("job", job % "schedule: '@yearly'")
    site.start()
    task = site.execute("job")
    site.reach_gate("job")
    site.checker("task", "cancel", task)
    due = next_run_in_push(1)
    assert due > time.time()
    site.json("reload")
    site.json("procedure", "pause", "job")
    assert math.isnan(next_run_in_push(2))
    site.json("procedure", "resume", "job")
    assert next_run_in_push(3) == due
    site.write("job", job % "")
    assert math.isnan(next_run_in_push(4))
