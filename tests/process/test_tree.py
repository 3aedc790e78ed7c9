import json
import os
import pwd
import signal
from pathlib import Path

import pytest

from tests.harness import is_alive, until

ESCAPES = ("plain", "session", "orphan", "bare", "deaf")


@pytest.fixture
def tree(site):
    site.tool("stay", 'echo $$ >"$1/$2.pid"; exec sleep 600')
    site.tool(
        "tree",
        """
        stay "$SITE" plain &
        setsid stay "$SITE" session &
        (setsid stay "$SITE" orphan >/dev/null 2>&1 &)
        (setsid env -i "$SITE/bin/stay" "$SITE" bare &)
        (trap '' TERM; exec stay "$SITE" deaf) &
        trap 'mark terminated; exit 0' TERM
        mark grown
        wait
        """,
    )
    return site


@pytest.mark.parametrize(
    ("action", "config", "status"),
    [("", "timeout: 3,", "TIMEOUT"), (", timeout: 3", "", "ERROR"), ("", "", "CANCELLED")],
)
def test_the_whole_tree_gets_sigterm_then_sigkill(tree, action, config, status):
    tree.write("main", f"steps: {{s: {{action: {{apicall: tree{action}}}}}}}\nconfig: {{{config} kill-after: 300ms}}")
    tree.start()
    task = tree.execute("main")
    pids = [tree.pid(name) for name in ESCAPES]
    until(lambda: tree.marks)
    if status == "CANCELLED":
        tree.checker("task", "cancel", task)
    assert tree.wait(task)["task_status"] == status
    assert tree.marks == ["grown", "terminated"]
    assert not any(map(is_alive, pids))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_checker_run(site, number):
    run = site.spawn("run", site.write("main", "steps: {s: {action: {apicall: gate g}}}"), "--json")
    command = site.reach_gate("g")
    run.send_signal(number)
    assert json.loads(run.communicate()[0])["task_status"] == "CANCELLED"
    assert run.returncode == 1 and not is_alive(command)


def test_a_killed_checker_run_leaves_nothing(site):
    run = site.spawn("run", site.write("main", "steps: {s: {action: {apicall: gate g}}}"))
    site.reach_gate("g")
    run.kill()
    run.communicate()
    until(lambda: not site.processes())


def test_a_started_daemon_lives_on_and_holds_neither_the_run_nor_its_lock(site):
    site.tool("starter", "(gate daemon; echo more; mark still-writing; gate end) &")
    site.write("main", "steps: {s: {action: {apicall: starter}}}\nconfig: {lock: shared}")
    site.write("next", "steps: {s: {action: {apicall: sleep 60}}}\nconfig: {lock: shared, timeout: 100ms}")
    assert site.checker("run", site.procedures / "main.yaml").returncode == 0
    site.reach_gate("daemon")
    assert site.checker("run", site.procedures / "next.yaml").returncode == 124
    site.open_gate("daemon")
    site.reach_gate("end")
    assert "still-writing" in site.marks


def test_a_later_timeout_spares_a_daemon_that_an_earlier_step_started(site):
    site.tool("starter", "setsid gate daemon >/dev/null 2>&1 &")
    site.run("steps: {a: {action: {apicall: starter}}, b: {action: {apicall: sleep 60, timeout: 200ms}}}")
    assert is_alive(site.reach_gate("daemon"))


def test_commands_get_a_clean_start(site):
    site.env |= {"NOTIFY_SOCKET": str(site.root / "none"), "WATCHDOG_USEC": "1000000"}
    site.write(
        "main",
        """
        steps:
          s:
            action:
              apicall: [ls /proc/self/fd, cat, "grep -E 'Sig(Blk|Ign)' /proc/self/status", env]
              output: lines
              log: "{{ @result }}"
        """,
    )
    site.start()
    descriptors, stdin, signals, env = json.loads(site.wait(site.execute("main"))["task_message"])
    assert (descriptors, stdin) == (["0", "1", "2", "3"], [])
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in signals] == [0, 0]
    assert not [line for line in env if line.startswith(("NOTIFY_SOCKET", "WATCHDOG"))]


def test_user_drops_root_its_groups_and_its_environment(site, root_only):
    nobody = pwd.getpwnam("nobody")
    record = site.run(
        """
        steps:
          s:
            action:
              shell: echo "$(id -u) $(id -G) $HOME ${SITE:-none} $OWN"; echo works >/dev/stderr
              env: {OWN: kept}
              user: nobody
              log: "{{ @result }}"
        """
    )
    groups = " ".join(map(str, os.getgrouplist("nobody", nobody.pw_gid)))
    assert record["task_message"] == f"{nobody.pw_uid} {groups} {nobody.pw_dir} none kept"
    assert Path(record["log_dir"], "stderr").read_text() == "works\n"


def test_a_failed_commands_workers_are_ended_but_not_a_daemon_it_started(site):
    site.tool(
        "fail",
        """gate worker & setsid gate daemon >/dev/null 2>&1 &
        until [ "$(wc -l <"$SITE/marks")" = 2 ]; do sleep 0.02; done; exit 1""",
    )
    assert site.run("steps: {s: {action: {apicall: fail}}}")["task_status"] == "ERROR"
    assert (is_alive(site.pid("worker")), is_alive(site.pid("daemon"))) == (False, True)


def test_commands_get_a_home_and_the_umask_that_the_daemon_was_given(site):
    del site.env["HOME"]
    site.write("main", "steps: {s: {action: {shell: mark $HOME $(umask)}}}")
    site.start("sh", "-c", 'umask 077; exec "$0"')
    site.wait(site.execute("main"))
    assert site.marks == [f"{pwd.getpwuid(os.geteuid()).pw_dir}|0077"]
    assert until(site.metrics) and (site.root / "prom").stat().st_mode & 0o777 == 0o755
