import os
import pwd
import shutil
import signal
import subprocess

import pytest
import yaml

from tests.harness import until
from tests.metrics.monitoring import RULES, Monitoring, hours_ago, needs_servers, start_late_wrapped_jobs
from tests.peers import free_port

CASES = RULES.with_suffix(".test.yml")
ODD = "it's $HOME; (x)"


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
@pytest.mark.parametrize(
    "words", [("check", "rules", "--lint-fatal", RULES), ("test", "rules", CASES)], ids=["lint", "cases"]
)
def test_promtool_passes(words):
    done = subprocess.run(["promtool", *words], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_and_is_in_the_manual():
    alerts = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if "alert" in rule}
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case.get("alert_rule_test", ())]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == alerts
    manual = (RULES.parents[2] / "docs/alerts.md").read_text()
    assert {alert for alert in alerts if f"`{alert}`" not in manual} == set()


@needs_servers
def test_real_trouble_raises_its_alert_and_no_other(site):
    monitoring = Monitoring(site)
    user = pwd.getpwuid(os.geteuid()).pw_name

    def alerts():
        return {
            (labels["alertname"].removeprefix("Checkerd"), labels.get("procedure"), labels.get("user")): alert
            for alert in monitoring.api("alerts")["alerts"]
            if (labels := alert["labels"])
        }

    def expect(*wanted):
        try:
            return until(lambda: (found := alerts()).keys() == set(wanted) and found)
        except AssertionError:
            pytest.fail(f"wanted {wanted}, and the alerts are {list(alerts())}")

    job = "steps: {s: {action: {apicall: %s}}}\nconfig: {%s}"
    site.write("hangs", job % ("gate hangs", "stuck-after: 1s"))
    site.write("hourly", job % ("mark hourly", "schedule: '@hourly'"))
    site.write("paused", job % ("mark paused", "schedule: '@hourly'"))
    site.write("boot", job % ("mark boot", "schedule: '@reboot'"))
    site.write("cancelled", job % ("gate cancelled", ""))
    site.write(ODD, job % ("seq-of odd FAIL ok", ""))
    with hours_ago(site, 9):
        site.start()
        site.checker("procedure", "pause", "paused")
        site.stop()
    start_late_wrapped_jobs(site)
    wrapped = [("JobStuck", "hangs", user), ("JobOverdue", "forgotten", user)]
    monitoring.wait_for("checkerd_heartbeat_timestamp_seconds")
    expect(("DaemonDown", None, None), *wrapped)

    site.write("delayed", job % ("mark delayed", "start-delay: 20h-21h"))
    site.write("broken", "steps: [")
    site.write("untold", job % ("'false'", f"notify: [{{url: 'json://127.0.0.1:{free_port()}'}}]"))
    site.start()
    site.checker("procedure", "schedule", "delayed", "--at", "1s")
    until(lambda: site.tasks("--procedure", "delayed", "--status", "PENDING"))
    site.execute("untold")
    site.execute("hangs")
    site.wrap("--name", "fails", "false")
    cancelled = site.execute("cancelled")
    site.reach_gate("cancelled")
    site.checker("task", "cancel", cancelled)
    # Held still, so that no scrape sees the failure before the success.
    monitoring.exporter.send_signal(signal.SIGSTOP)
    assert [site.wait(site.execute(ODD))["task_status"] for _ in range(2)] == ["ERROR", "SUCCESS"]
    until(lambda: site.metrics().get(("last_run_success", ODD)) == 1)
    monitoring.exporter.send_signal(signal.SIGCONT)
    monitoring.wait_for('checkerd_procedure_last_run_success{procedure="cancelled"} == 0')
    found = expect(
        *wrapped,
        ("JobFailed", "fails", user),
        ("JobFailed", "untold", None),
        ("JobFailed", ODD, None),
        ("JobMissed", "hourly", None),
        ("JobStuck", "hangs", None),
        ("FileBroken", "broken", None),
        ("DaemonFault", None, None),
        ("NotificationsBackingUp", None, None),
    )
    assert found["JobFailed", ODD, None]["state"] == "firing"
    for (name, procedure), shown in {
        ("JobFailed", ODD): "SUCCESS",
        ("JobMissed", "hourly"): "did not run in time",
        ("JobStuck", "hangs"): "task cancel",
        ("FileBroken", "broken"): "broken.yaml",
        ("NotificationsBackingUp", None): "pending",
    }.items():
        command = found[name, procedure, None]["annotations"]["command"]
        done = subprocess.run(command, shell=True, env=site.env, capture_output=True, text=True, timeout=60)
        assert shown in done.stdout, (command, done.stderr)

    site.stop()
    (site.root / "prom/checkerd.prom").write_text("not metrics\n")
    until(lambda: {("MetricsMissing", None, None), ("TextfileUnreadable", None, None)} <= alerts().keys())
    monitoring.exporter.kill()
    until(lambda: ("ExporterDown", None, None) in alerts())
    until(lambda: {rule["health"] for rule in monitoring.api("rules")["groups"][0]["rules"]} == {"ok"})
