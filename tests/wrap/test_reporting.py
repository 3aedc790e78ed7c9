import json
import subprocess
import uuid

import pytest

from checkerd.base import sockets
from tests.harness import until

USER = subprocess.check_output(["id", "-un"], text=True).strip()


@pytest.mark.parametrize("has_daemon", [False, True])
def test_the_configs_notifiers_hear_of_wrapped_jobs(site, web, has_daemon):
    hook = f"{{url: 'json://{web.address}/hook', after-failures: 2}}"
    site.configure(
        f"notifiers: {{hook: {hook}, ping: {{healthchecks: 'http://{web.address}/ping'}}}}\ndefaults: {{notify: hook}}"
    )
    if has_daemon:
        site.start()
    runs = [
        site.wrap("--name", "job", "--subject", "job failed badly", "seq-of", "job", "FAIL", "FAIL", "ok")
        for _ in range(3)
    ]
    assert [(done.stdout, done.stderr) for done in runs] == [("", "")] * 3
    until(lambda: len(web.paths) == 2)
    site.wrap("--notify", "ping", "true")
    until(lambda: web.paths == ["/hook", "/hook", "/ping/start", "/ping"])
    failure, recovery = (json.loads(request.body) for request in web.requests[:2])
    assert (
        failure["title"] == "job failed badly"
        and "it broke" in failure["message"]
        and "job recovered" in recovery["title"]
    )
    unknown = site.wrap("--notify", "nobody", "false")
    assert "nobody" in unknown.stderr and "false failed" in unknown.stdout


def test_a_start_ping_that_hangs_does_not_delay_the_job(site, web):
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}/ping'}}}}")
    web.is_answering.clear()
    wrapper = subprocess.Popen(["checker-wrap", "mark", "ran"], env=site.env)
    until(lambda: site.marks and web.requests, limit=20)
    web.is_answering.set()
    assert wrapper.wait() == 0 and web.paths == ["/ping/start", "/ping"]


def test_history_and_one_set_of_series_whether_the_daemon_is_up_or_not(site):
    site.write("job", "steps: {s: {action: {const: 1}}}")
    site.start()
    own = site.wait(site.execute("job"))
    assert "job failed" in site.wrap("--name", "job", "false").stdout
    site.wrap("--name", "other", "echo", "hello")
    assert [(task["task_status"], task["user"]) for task in site.tasks("--procedure", "job")] == [
        ("ERROR", USER),
        ("SUCCESS", None),
    ]
    assert site.show("job") == own
    assert site.checker("task", "logs", "other", "--stdout").stdout == "hello\n"
    assert "wrapped job" in site.checker("task", "retry", site.tasks("--status", "error")[0]["task_uuid"]).stderr
    site.stop()
    site.wrap("--name", "job", "false")
    assert site.metrics()["consecutive_failures", "job", USER] == 2


def test_report_sock_takes_nothing_but_reports_and_root_touches_no_path_in_one(site):
    site.configure("defaults: {keep: {runs: 1}}")
    site.write("job", "steps: {s: {action: {apicall: mark ran}}}")
    site.start()
    (site.root / "precious").mkdir()

    def send(message):
        with sockets.connect(str(site.root / "run/report.sock")).makefile("rwb") as connection:
            connection.write(json.dumps(message).encode() + b"\n")
            connection.flush()
            return json.loads(connection.readline())

    def report(**changes):
        nulls = dict.fromkeys(("error", "duration", "missed_because", "state_file", "notify", "subject"))
        fields = {
            "task": str(uuid.uuid4()),
            "name": "x",
            "command": "x",
            "status": "SUCCESS",
            "started": 1,
            "finished": 2,
            "user": "other",
        }
        fields |= {
            "log_dir": str(site.root / "precious"),
            "has_output": False,
            "is_count_kept": True,
            "output": {},
            "failures_before": 0,
            "state": {},
        }
        return nulls | fields | changes

    refused = [
        {"op": "procedure.execute", "args": {"name": "job"}},
        report(name="../x"),
        report(status="PENDING"),
        report(started=1e300),
        report(state={"series": {"totals": {'"} 1\n': 1}}}),
        report(state={"expect_success": 1e300}),
    ]
    assert all("error" in send(message) for message in refused)
    assert all("error" not in send(report()) for _ in range(2))
    (task,) = until(lambda: len(tasks := site.tasks()) == 1 and tasks)
    assert "error" in send(report(task=task["task_uuid"]))
    assert (task["user"], site.marks, (site.root / "precious").exists()) == (USER, [], True)


def test_a_failure_that_was_not_delivered_does_not_start_the_silence_of_remind(site, web):
    site.configure(f"defaults: {{notify: {{url: 'json://{web.address}/hook', remind: 6h}}}}")
    web.status = 500
    assert "false failed" in site.wrap("false").stdout
    web.status = 200
    assert [site.wrap("false").stdout for _ in range(2)] == ["", ""] and web.paths == ["/hook"]


def test_after_failures_does_not_wait_for_a_count_that_cannot_be_kept(site, web):
    site.configure(f"defaults: {{notify: {{url: 'json://{web.address}/hook', after-failures: 3}}}}")
    (site.root / "state").mkdir()
    (site.root / "state/wrap").write_text("a file in the way")
    site.wrap("false")
    assert web.paths == ["/hook"]


def test_a_notifier_that_takes_only_numbers_does_not_stand_in_for_the_report(site, web):
    site.configure(f"defaults: {{notify: {{pushgateway: 'http://{web.address}'}}}}")
    assert "false failed" in site.wrap("false").stdout and len(web.paths) == 1
