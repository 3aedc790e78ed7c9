import os
import shutil
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.crash import crash_repeatedly
from tests.harness import is_alive, parent_of, until

pytestmark = pytest.mark.also_in_a_cluster

TWO_STEPS = """
    vars: {kept: {type: string}, answer: {type: string}}
    steps:
      first: {action: {apicall: mark early, parse: {var: kept}, log: one}}
      second: {action: {apicall: gate g reply, parse: {var: answer}}}
      third: {action: {apicall: "mark {{ kept }} {{ answer }}", log: three}}
"""
SLOW_TO_STOP = "trap 'exec gate stopping' TERM; gate g & wait"


def test_random_kills_lose_nothing(site):
    crash_repeatedly(site, kills=15, seed=1)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, signal.SIGABRT])
@pytest.mark.parametrize("ends_while_down", [False, True])
def test_a_run_goes_on_at_its_step_on_the_version_it_started_with(site, how, ends_while_down):
    site.write("job", TWO_STEPS)
    site.start("prlimit", "--core=0")
    waiter = site.spawn("procedure", "execute", "job", "--wait")
    command = site.reach_gate("g")
    site.stop(how)
    site.write("job", "steps: {other: {action: {apicall: mark edited}}}")
    assert is_alive(command)
    if ends_while_down:
        site.open_gate("g")
        until(lambda: not site.processes() or site.processes() == [waiter.pid])
    site.start()
    site.open_gate("g")
    record = site.wait("job")
    assert (record["task_status"], record["task_message"]) == ("SUCCESS", "one\nthree")
    assert site.marks == ["early", "g", "early|reply"]
    assert Path(record["log_dir"], "stdout").read_text() == "early\nreply\nearly|reply\n"
    assert waiter.wait(30) == 0


def test_an_exit_status_and_the_attempts_so_far_are_kept(site):
    site.tool("flaky", '[ "$(seq-of try 1 2 3)" != 2 ] || gate g; exit 7')
    site.write("job", "steps: {s: {action: {apicall: [mark done, flaky], attempts: {max: 3, interval: 0}}}}")
    site.start()
    site.execute("job")
    site.reach_gate("g")
    site.restart()
    site.open_gate("g")
    assert "gave up after 3 attempts: flaky exited with status 7" in site.wait("job")["run_error"]
    assert site.marks == ["done", "try", "try", "g", "try"]


def kill_the_daemon_from_a_command(site, then, config):
    """Runs `job`, whose command kills the daemon first, so that no deadline has to wait for the test to do that."""
    site.write("warm-up", "steps: {s: {action: {apicall: 'true'}}}")
    site.start()
    site.wait(site.execute("warm-up"))
    site.tool("work", f"kill -KILL {site.daemon.pid}; {then}")
    path = site.write("job", f"steps: {{s: {{action: {{apicall: work}}}}}}\nconfig: {config}")
    site.spawn("procedure", "execute", "job")  # its answer may have to come from the next daemon
    site.daemon.wait(30)
    return path


def test_the_deadline_and_the_lock_hold_with_no_daemon_up(site):
    path = kill_the_daemon_from_a_command(site, SLOW_TO_STOP, "{timeout: 3, kill-after: 1h}")
    command = site.reach_gate("stopping")
    assert site.checker("run", path).returncode == 75
    site.open_gate("stopping")
    until(lambda: not is_alive(command))
    site.start()
    assert site.wait("job")["task_status"] == "TIMEOUT"


def test_a_command_that_finished_in_time_succeeds_though_the_daemon_returns_late(site):
    kill_the_daemon_from_a_command(site, "exit 0", "{timeout: 3}")
    past_the_deadline = time.monotonic() + 3
    until(lambda: time.monotonic() > past_the_deadline)
    site.start()
    record = site.wait("job")
    assert record["task_status"] == "SUCCESS" and record["duration_seconds"] < 3


def test_a_delay_a_queue_and_the_held_lock_survive(site):
    job = "vars: {n: {visibility: public}}\nsteps: {s: {action: {apicall: 'gate {{ n }}'}}}\n"
    path = site.write("job", job + "config: {lock: shared, overlap: queue}")
    site.write("later", "steps: {s: {action: {const: 1}}}\nconfig: {start-delay: 1h-9h}")
    site.write("probe", "steps: {s: {action: {const: 1}}}\nconfig: {lock: shared, overlap: skip}")
    site.start()
    tasks = [site.execute("job", "--var", f"n={name}") for name in "abc"]

    def end_of_delay(task):
        return datetime.fromisoformat(site.show(task)["waiting_for"].split()[-1]).timestamp()

    due = end_of_delay(site.execute("later"))
    site.reach_gate("a")
    site.restart()
    assert end_of_delay("later") == pytest.approx(due, abs=5)
    assert site.checker("run", path.with_name("probe.yaml")).returncode == 75
    for name in "cba":
        site.open_gate(name)
    site.wait(tasks[-1])
    assert site.marks == ["a", "b", "c"]


def test_a_parent_keeps_waiting_for_its_children_and_starts_none_twice(site):
    site.write("child", "vars: {n: {visibility: public}}\nsteps: {s: {action: {apicall: 'gate {{ n }}'}}}")
    site.write(
        "job",
        """
        steps:
          deps: {action: {apicall: checker procedure execute child --var n=a, parse: {op: push, var: "@deps"}}}
          wait: {action: {apicall: checker procedure execute child --var n=b --wait, log: "{{ @deps_status[].task_status }}"}}
        """,
    )
    site.start()
    site.execute("job")
    for name in "ab":
        site.reach_gate(name)
        site.restart()
        site.open_gate(name)
    assert (site.wait("job")["task_message"], site.marks) == ('["SUCCESS"]', ["a", "b"])


def test_an_adopted_command_can_be_cancelled_and_a_cancel_survives(site):
    site.tool("work", SLOW_TO_STOP)
    site.write("job", "steps: {s: {action: {apicall: work}}}\nconfig: {kill-after: 1h}")
    site.start()
    site.execute("job")
    command = site.reach_gate("g")
    site.restart()
    site.checker("task", "cancel", "job")
    site.reach_gate("stopping")
    site.restart()
    assert site.show("job")["task_status"] == "RUNNING"
    site.open_gate("stopping")
    record = site.wait("job")
    assert record["task_status"] == "CANCELLED" and not is_alive(command)
    assert record["run_error"].startswith("Cancelled: by request of ")  # only the stored cancel knows who asked


@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_a_killed_supervisor_interrupts_the_action_and_what_is_left_is_killed(site, is_daemon_up):
    site.tool("work", '(setsid env -i SITE="$SITE" "$SITE/bin/gate" hidden &); exec gate g')
    site.write("job", "steps: {s: {action: {apicall: work, attempts: {max: 3, interval: 0}}}}")
    site.start()
    site.execute("job")
    pids = [site.reach_gate("g"), site.reach_gate("hidden")]
    if not is_daemon_up:
        site.stop(signal.SIGKILL)
    os.kill(parent_of(pids[0]), signal.SIGKILL)
    if not is_daemon_up:
        site.start()
    assert site.wait("job")["run_error"].startswith("Interrupted")
    assert site.marks.count("g") == 1 and not any(map(is_alive, pids))


@pytest.mark.parametrize("is_receipt_lost", [False, True])
def test_after_a_power_cut_an_action_is_interrupted_and_a_condition_checked_again(site, is_receipt_lost):
    site.write(
        "acting",
        """
        steps: {s: {action: {apicall: gate action}, on-error: {error-type: Interrupted, handler: tell}}}
        error-handlers: {tell: {apicall: mark told}}
        """,
    )
    site.write("checking", "steps: {s: {conditions: {apicall: gate condition, attempts: {max: 1, interval: 0}}}}")
    site.start()
    for name in ("acting", "checking"):
        site.execute(name)
    site.reach_gate("action")
    site.reach_gate("condition")
    site.pretend_reboot()
    if is_receipt_lost:
        shutil.rmtree(site.root / "state/receipts")
    site.open_gate("condition")
    site.start()
    assert [site.wait(name)["task_status"] for name in ("acting", "checking")] == ["ERROR", "SUCCESS"]
    assert sorted(site.marks) == ["action", "condition", "condition", "told"]


def test_a_killed_fork_server_is_replaced(site):
    site.write("job", "vars: {n: {visibility: public}}\nsteps: {s: {action: {apicall: 'gate {{ n }}'}}}")
    site.start()
    first = site.execute("job", "--var", "n=a")
    os.kill(parent_of(parent_of(site.reach_gate("a"))), signal.SIGKILL)
    site.open_gate("b")
    assert site.wait(site.execute("job", "--var", "n=b"))["task_status"] == "SUCCESS"
    site.open_gate("a")
    assert site.wait(first)["task_status"] == "SUCCESS"


def test_as_pid_1_it_reaps_orphans_and_ends_commands_in_order(site, root_only):
    site.write("orphan", "steps: {s: {action: {shell: (gate left >/dev/null 2>&1 &)}}}")
    site.write("job", "steps: {s: {action: {shell: \"trap 'sleep 0.3; mark tidied' TERM; gate g & wait\"}}}")
    site.start("unshare", "--pid", "--fork", "--mount-proc")
    init = int(subprocess.check_output(["pgrep", "-P", str(site.daemon.pid)]))

    def children():
        return subprocess.check_output(["ps", "-o", "comm=", "--ppid", str(init)], text=True).split()

    site.wait(site.execute("orphan"))
    until(lambda: "gate" in children())
    site.open_gate("left")
    until(lambda: children() == ["checkerd"])
    site.execute("job")
    site.reach_gate("g")
    os.kill(init, signal.SIGTERM)
    assert site.daemon.wait(30) == 0 and site.marks[-1] == "tidied"
    site.start()
    assert site.wait("job")["run_error"].startswith("Interrupted")


def test_a_typo_in_the_shared_variables_stops_neither_a_run_nor_the_last_good_version(site):
    site.configure("vars: {target: /srv}")
    site.write("job", "steps: {s: {action: {apicall: [gate g, 'mark {{ target }}']}}}")
    site.start()
    site.execute("job")
    site.reach_gate("g")
    site.configure("vars: {traget: /srv}")
    site.restart()
    site.open_gate("g")
    site.wait("job")
    site.wait(site.execute("job"))
    assert site.marks == ["g", "/srv"] * 2 and "undeclared" in site.listed()["job"]["error"]
