import json
import shutil

import pytest

from tests.harness import is_alive, until
from tests.schedule.waits import confirm_steps_after

CONSOLE = r"""<?php
[, $command, $agent] = $argv;
$site = getenv('SITE');
file_put_contents("$site/marks", getenv('FAR') . " $command $agent\n", FILE_APPEND);
if ($agent === 'Dies') die("no database\n");
if ($agent === 'Hangs') {
    // A worker that has left the session and ignores SIGTERM.
    exec("setsid sh -c 'trap \"\" TERM; echo \$\$ >$site/worker.pid; exec sleep 600' >/dev/null 2>&1 &");
    file_put_contents("$site/php.pid", getmypid());
    sleep(600);
}
echo "working\nAGENT DONE\n";
"""


@pytest.fixture
def start(site, sshd, web, install):
    if not shutil.which("php"):
        pytest.skip("needs php")
    (site.root / "console.php").write_text(CONSOLE)
    site.configure(f'notifiers: {{chat: {{url: "json://{web.address}"}}}}')

    def start_with(edits):
        own = {r"www-data@app\.example\.com": "far", "/var/www/app": str(site.root), "# notify:": "notify:"}
        install("php-agents", own | edits)
        site.start()

    return start_with


def chat(web):
    return [json.loads(request.body) for request in web.requests]


def test_agents_run_by_moscow_time_and_one_without_the_marker_is_told_in_chat(site, web, start, execute):
    site.use_fake_clock()
    confirm_steps_after(site, 0)
    site.set_clock("2027-03-01T05:59:00")
    start({r"# (schedule:|  - )": r"\1"})
    site.set_clock("2027-03-01T06:00:00")
    until(lambda: [task["task_status"] for task in site.tasks()] == ["SUCCESS"] * 2)
    assert sorted(site.marks) == ["yes agents:run ImportOrders", "yes agents:run SendDigest"]
    assert execute("php-agents", agent="Dies")["task_status"] == "ERROR"
    (told,) = until(lambda: chat(web))
    assert "php-agents (Dies) failed" in told["title"] and "no database" in told["message"]


def test_an_agent_runs_once_at_a_time_and_its_timeout_leaves_no_remote_process(site, web, start, execute):
    start({"timeout: 10m": "timeout: 4s", "kill-after: 10s": "kill-after: 0.3"})
    task = site.execute("php-agents", "--var", "agent=Hangs")
    pids = [site.pid("php"), site.pid("worker")]
    assert all(map(is_alive, pids))
    assert execute("php-agents", agent="Hangs")["task_status"] == "SKIPPED"
    assert execute("php-agents", agent="App\\Other; mark run")["task_status"] == "SUCCESS"
    assert site.wait(task)["task_status"] == "TIMEOUT"
    assert not any(map(is_alive, pids))
    assert site.marks == ["yes agents:run Hangs", "yes agents:run App\\Other; mark run"]
    assert "php-agents (Hangs) timed out" in until(lambda: chat(web))[0]["title"]
