import shutil
import subprocess

import pytest

from tests.harness import until
from tests.metrics.monitoring import Monitoring, hours_ago, needs_servers
from tests.notify.test_services import is_listening
from tests.peers import free_port


@needs_servers
@pytest.mark.skipif(not shutil.which("prometheus-pushgateway"), reason="needs Debian's prometheus-pushgateway")
def test_jobs_that_only_push_raise_the_job_alerts_and_no_false_one(site):
    gateway = f"127.0.0.1:{(port := free_port())}"
    words = ["prometheus-pushgateway", f"--web.listen-address={gateway}", "--persistence.file="]
    subprocess.Popen(words, env=site.env, stderr=subprocess.DEVNULL)
    monitoring = Monitoring(site, gateway)
    push = f"pushgateway: 'http://{gateway}'"
    site.configure(
        f"notifiers: {{ends: {{{push}}}, all: {{{push}, on: [start, success]}}}}\ndefaults: {{notify: ends}}"
    )
    job = "steps: {s: {action: {apicall: %s}}}\nconfig: {%s}"
    site.write("fails", job % ("'false'", ""))
    site.write("hourly", job % ("'true'", "schedule: '@hourly'"))
    for name in ("hangs", "cancelled"):
        site.write(name, job % (f"gate {name}", "notify: all"))
    until(lambda: is_listening(port))
    with hours_ago(site, 9):
        site.wrap("--name", "forgotten", "--schedule", "@hourly", "true")
        site.start()
        for name in ("hangs", "cancelled"):
            site.execute(name)
            site.reach_gate(name)
        site.checker("task", "cancel", "cancelled")
        site.wait("cancelled")
        site.wait(site.execute("hourly"))
        until(lambda: not site.json("status")["notifications_pending"])
        site.stop()
    monitoring.wait_for('checkerd_procedure_runs_total{procedure="hourly", status="missed"} == 0')

    def alerts():
        labels = (each["labels"] for each in monitoring.api("alerts")["alerts"])
        return {(each["alertname"].removeprefix("CheckerdJob"), each.get("procedure")) for each in labels}

    until(lambda: ("Overdue", "hourly") in alerts())
    site.start()
    site.execute("fails")
    monitoring.wait_for('checkerd_procedure_next_run_timestamp_seconds{procedure="hourly"} > time()')
    wanted = {("Failed", "fails"), ("Missed", "hourly"), ("Stuck", "hangs"), ("Overdue", "forgotten")}
    until(lambda: wanted <= alerts())
    assert alerts() - {("Overdue", "hourly")} == wanted  # which may keep firing for a while
