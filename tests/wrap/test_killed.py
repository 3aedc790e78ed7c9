import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness import is_alive, parent_of, until

USER = subprocess.check_output(["id", "-un"], text=True).strip()
JOB = "--lock", "--name", "job"


def start(site, *words, launcher=()):
    words = [*launcher, "checker-wrap", *JOB, *words]
    pipe = subprocess.PIPE
    return subprocess.Popen(words, env=site.env, cwd=site.root, stdout=pipe, stderr=pipe, text=True)


def kill(site, wrapper, *roles):
    """Kills those of the wrapper's three processes as if at one instant."""
    children = [pid for pid in site.processes() if is_alive(pid) and is_child(pid, wrapper.pid)]
    names = {Path(f"/proc/{pid}/comm").read_text().strip(): pid for pid in children}
    pids = {"parent": wrapper.pid, "child": names["ckd-wrap"], "guard": names["sh"]}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for role in roles:
            os.kill(pids[role], number)
    until(lambda: not any(is_alive(pids[role]) for role in roles))


def is_child(pid, parent):
    try:
        return parent_of(pid) == parent
    except OSError:
        return False


def totals(site):
    return {key[3]: count for key, count in site.metrics().items() if key[0] == "runs_total" and count}


@pytest.mark.parametrize("roles", [["child"], ["child", "guard"], ["parent", "child"]], ids="+".join)
def test_the_job_is_ended_under_its_lock_and_reported(site, roles):
    script = "(setsid gate hidden &); trap 'echo tidying; gate trap; exit' TERM; gate g & wait"
    wrapper = start(site, "--on-exit", "mark on-exit", "sh", "-c", script)
    pids = site.reach_gate("hidden"), site.reach_gate("g")
    kill(site, wrapper, *roles)
    site.reach_gate("trap")
    site.wrap(*JOB, "mark", "overlap")
    site.open_gate("trap")
    report, trouble = wrapper.communicate()
    assert "Interrupted: the wrapper was killed" in report and "\ntidying\n" in report and trouble == ""
    assert wrapper.returncode == (-9 if "parent" in roles else 137) and not any(map(is_alive, pids))
    assert site.wrap(*JOB, "mark", "next").stdout == ""
    assert site.marks[2:] == ["trap", "on-exit", "next"] and totals(site) == {"error": 1, "skipped": 1, "success": 1}


def test_a_process_that_hides_and_ignores_sigterm_is_killed_and_the_daemon_is_told(site):
    site.start()
    script = "trap '' TERM; (env -i SITE=$SITE PATH=$PATH setsid gate hidden >/dev/null 2>&1 &); gate g"
    wrapper = start(site, "--kill-after", ".1", "sh", "-c", script)
    pids = site.reach_gate("hidden"), site.reach_gate("g")
    kill(site, wrapper, "child")
    assert wrapper.wait() == 137 and not any(map(is_alive, pids))
    assert [task["task_status"] for task in site.tasks()] == ["ERROR"] and site.metrics()["running", "job", USER] == 0


def test_with_no_process_left_the_next_run_ends_the_job_and_reports_it_as_it_asked(site):
    site.tool("sendmail", 'cat >>"$SITE/mailbox"')
    wrapper = start(site, "--mail", "ops@example.com", "gate", "g")
    pid = site.reach_gate("g")
    kill(site, wrapper, "parent", "child", "guard")
    for _ in range(2):
        done = site.wrap(*JOB, "sh", "-c", f"! grep -qs '^State:.[^Z]' /proc/{pid}/status")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (site.root / "mailbox").read_text().count("Interrupted") == 1 and totals(site) == {"error": 1, "success": 2}


def test_a_run_that_a_power_cut_ended_is_reported_by_the_next(site):
    start(site, "gate", "g")
    site.reach_gate("g")
    site.clean_up()
    (journal,) = site.root.glob("state/wrap/running/*")
    journal.write_text(journal.read_text() + "\n" + json.dumps({"boot": "earlier"}) + '\n{"torn')
    done = site.wrap(*JOB, "true")
    assert done.returncode == 0 and "the machine went down while the command ran" in done.stdout


def test_a_run_under_way_is_left_alone_by_the_next(site):
    wrapper = start(site, "gate", "g")
    site.reach_gate("g")
    kill(site, wrapper, "parent", "guard")
    assert site.wrap("--name", "job", "true").stdout == ""
    site.open_gate("g")
    assert wrapper.communicate() == ("", "") and totals(site) == {"success": 2}


def test_what_the_guards_shell_says_as_it_starts_is_not_mailed(site):
    launcher = "sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; exec "$@"', "sh"
    assert start(site, "true", launcher=launcher).communicate() == ("", "")


def test_on_exit_is_not_run_twice_and_the_jobs_daemon_stays(site):
    wrapper = start(site, "--on-exit", "gate tidy", "sh", "-c", "setsid gate daemon >/dev/null 2>&1 & sleep .1")
    daemon, tidy = site.reach_gate("daemon"), site.reach_gate("tidy")
    kill(site, wrapper, "child")
    assert "--on-exit was stopped" in wrapper.communicate()[0]
    assert (site.marks.count("tidy"), is_alive(tidy), is_alive(daemon)) == (1, False, True)


@pytest.mark.parametrize("roles", [["child"], ["parent", "child"]], ids="+".join)
def test_a_kill_during_the_report_neither_loses_it_nor_counts_the_run_twice(site, web, roles):
    site.configure(f"defaults: {{notify: {{url: 'json://{web.address}/hook', remind: 6h}}}}")
    web.is_answering.clear()
    wrapper = start(site, "sh", "-c", "gate left & setsid gate daemon & sleep .1; exit 7")
    until(lambda: web.requests)
    kill(site, wrapper, *roles)
    until(lambda: len(web.requests) == 2)
    web.is_answering.set()
    assert wrapper.communicate() == ("", "") and wrapper.returncode == (-9 if "parent" in roles else 7)
    assert "status 7" in json.loads(web.requests[1].body)["message"] and totals(site) == {"error": 1}
    assert is_alive(site.pid("daemon"))


def test_a_kill_before_the_job_starts_is_reported(site):
    site.wrap(*JOB, "true")
    (totals_lock,) = site.root.glob("state/wrap/*.lock")
    holder = subprocess.Popen(["flock", totals_lock, "gate", "held"], env=site.env, stdout=subprocess.DEVNULL)
    site.reach_gate("held")
    wrapper = start(site, "mark", "ran")
    until(lambda: len(list(site.root.glob("log/job/2*"))) == 2)
    kill(site, wrapper, "child")
    site.open_gate("held")
    assert "before the command started" in wrapper.communicate()[0] and (holder.wait(), site.marks) == (0, ["held"])


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("cause", ["timeout", "kill"])
def test_a_process_that_cannot_be_ended_is_named_and_keeps_the_lock(site, cause):
    # Without CAP_KILL, root can no more signal another user's process than a user can a child of sudo.
    launcher = "setpriv", "--bounding-set=-kill", "--inh-caps=-kill"
    script = "setpriv --reuid=65534 sleep 60 & echo $! >stubborn.pid; wait"
    timeout = "1" if cause == "timeout" else "0"
    wrapper = start(site, "--timeout", timeout, "--kill-after", "0", "sh", "-c", script, launcher=launcher)
    pid = site.pid("stubborn")
    until(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
    if cause == "kill":
        kill(site, wrapper, "child")
    assert f"still running: {pid} (sleep)" in wrapper.communicate()[0]
    site.wrap(*JOB, "mark", "ran")
    assert site.marks == []
    os.kill(pid, signal.SIGKILL)
    until(lambda: site.wrap(*JOB, "mark", "ran") and site.marks)
