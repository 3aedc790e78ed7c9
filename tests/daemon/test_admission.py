import os
import subprocess
from datetime import datetime

import pytest

from tests.harness import is_alive, until


def gated(config):
    return f"""
        vars: {{name: {{visibility: public, default: g}}}}
        steps: {{s: {{action: {{apicall: "gate {{{{ name }}}}"}}}}}}
        config: {{{config}}}
    """


def test_an_overlapping_run_is_skipped_and_says_who_holds_the_lock(site):
    site.write("job", gated(""))
    site.start()
    first = site.execute("job")
    site.reach_gate("g")
    done = site.checker("procedure", "execute", "job", "--wait")
    assert done.returncode == 75 and first in done.stderr
    assert site.checker("run", site.procedures / "job.yaml").returncode == 75
    assert site.show("job")["task_uuid"] == first


@pytest.mark.parametrize(("config", "name"), [("", "other"), ("lock: false", "g"), ("lock: 'db-{{ name }}'", "other")])
def test_runs_that_share_no_lock_go_side_by_side(site, config, name):
    site.write("job", gated(config))
    site.start()
    site.execute("job")
    site.execute("job", "--var", f"name={name}")
    until(lambda: sorted(site.marks) == ["g", name])


def test_a_queue_keeps_its_order_and_a_cancelled_run_leaves_it(site):
    site.write("job", gated("lock: shared, overlap: queue"))
    site.start()
    tasks = {name: site.execute("job", "--var", f"name={name}") for name in "abcd"}
    waiting = site.show(tasks["d"])
    assert (waiting["task_status"], waiting["waiting_for"]) == (
        "PENDING",
        f"the lock 'shared', held by task {tasks['a']}",
    )
    assert site.json("task", "cancel", tasks["c"])["task_uuid"] == tasks["c"]
    for name in "dba":
        site.open_gate(name)
    site.wait(tasks["d"])
    assert site.marks == ["a", "b", "d"]


def test_replace_ends_the_holder_first(site):
    site.write("job", gated("lock: shared, overlap: replace"))
    site.start()
    first = site.execute("job", "--var", "name=a")
    command = site.reach_gate("a")
    second = site.execute("job", "--var", "name=b")
    site.reach_gate("b")
    assert not is_alive(command)
    assert site.wait(first)["run_error"] == f"Cancelled: replaced by task {second}"


def test_replace_spares_a_queued_retry_that_has_only_its_finally_to_do(site):
    tidy = "finally: {tidy: {action: {apicall: seq-of tidy FAIL ok}}}"
    site.write("tidying", f"steps: {{s: {{action: {{const: 1}}}}}}\n{tidy}\nconfig: {{lock: shared, overlap: queue}}")
    site.write("job", gated("lock: shared, overlap: replace"))
    site.start()
    site.wait(site.execute("tidying"))
    site.execute("job", "--var", "name=a")
    site.reach_gate("a")
    retry = site.json("task", "retry", "tidying")["task_uuid"]
    site.execute("job", "--var", "name=b")
    site.reach_gate("b")
    assert (site.show(retry)["task_status"], site.marks) == ("SUCCESS", ["tidy", "a", "tidy", "b"])


@pytest.mark.parametrize(
    ("task", "said"),
    [
        ("{{ @run.task_uuid }}", "Deadlock: it waits for itself"),
        ("0a1b2c3d-0000-4000-8000-000000000001", "no such task"),
    ],
)
def test_a_wait_that_could_never_end_fails(site, task, said):
    record = site.run(
        "steps: {s: {action: {const: [{task_uuid: 'TASK'}], parse: {var: '@deps'}}}}".replace("TASK", task)
    )
    assert record["task_status"] == "ERROR" and said in record["run_error"]


def test_the_daemon_queues_behind_checker_run(site):
    path = site.write("job", gated("lock: shared, overlap: queue"))
    site.start()
    run = site.spawn("run", path)
    site.reach_gate("g")
    task = site.execute("job", "--var", "name=b")
    assert f"process {run.pid}" in site.show(task)["waiting_for"]
    site.open_gate("g")
    site.reach_gate("b")
    run.communicate()


def test_the_delay_comes_before_the_lock_and_the_timeout_after_both(site):
    site.write("delayed", gated("lock: shared, start-delay: 1h-2h"))
    site.write("holder", gated("lock: shared"))
    site.write("queued", "steps: {s: {action: {const: 1}}}\nconfig: {lock: shared, overlap: queue, timeout: 300ms}")
    site.start()
    delayed = site.execute("delayed")
    assert site.show(delayed)["waiting_for"].startswith("the start delay")
    site.execute("holder")
    site.reach_gate("g")
    queued = site.show(site.execute("queued"))
    until(lambda: datetime.now().timestamp() > datetime.fromisoformat(queued["created_at"]).timestamp() + 0.5)
    site.open_gate("g")
    assert site.wait(queued["task_uuid"])["task_status"] == "SUCCESS"
    assert site.json("procedure", "execute", "delayed", "--now", "--wait")["task_status"] == "SUCCESS"


def test_max_commands_limits_processes_and_not_waiting_runs(site):
    site.configure("max-commands: 1")
    site.write("waiter", "steps: {s: {conditions: {const: 1, expect: {value: 2}}}}")
    site.write("job", gated(""))
    site.start()
    site.execute("waiter")
    site.execute("job", "--var", "name=a")
    site.reach_gate("a")
    second = site.execute("job", "--var", "name=b")
    assert (site.json("status")["commands"], site.marks) == (1, ["a"])
    site.open_gate("a")
    site.open_gate("b")
    assert site.wait(second)["task_status"] == "SUCCESS"


@pytest.mark.parametrize(
    ("settings", "config", "reason"),
    [
        ("node: {name: here}", "run-on-node: here", None),
        ("node: {uuid: 0a1b2c3d-0000-4000-8000-000000000001}", "run-on-node: 0A1B2C3D000040008000000000000001", None),
        ("node: {name: here}", "run-on-node: there", "run-on-node asks for 'there', and this node is 'here'"),
        ("", "run-on-vip: true", None),
        ("cluster: {vip: 127.0.0.1}", "run-on-vip: true", None),
        ("cluster: {vip: 192.0.2.77}", "run-on-vip: true", "the VIP 192.0.2.77"),
    ],
)
def test_a_run_for_another_node_does_not_run_here(site, settings, config, reason):
    site.configure(settings)
    record = site.run(f"steps: {{s: {{action: {{apicall: mark ran}}}}}}\nconfig: {{{config}, timeout: 60}}")
    assert (record["task_status"], site.marks) == (("SKIPPED", []) if reason else ("SUCCESS", ["ran"]))
    assert (reason or "") in (record["run_error"] or "")


def test_the_files_of_unused_locks_go_and_a_held_one_stays(site):
    site.wrap("--lock-name", "unused", "true")
    holder = subprocess.Popen(["checker-wrap", "--lock-name", "held", "gate", "g"], env=site.env)
    site.reach_gate("g")
    for path in site.root.glob("run/locks/*/*"):
        os.utime(path, (1, 1))
    (unused,) = site.root.glob("run/locks/*/*unused*")
    site.start()
    until(lambda: not unused.exists())
    for name in ("held", "unused"):
        site.wrap("--lock-name", name, "mark", name)
    site.open_gate("g")
    assert (holder.wait(), site.marks) == (0, ["g", "unused"])
