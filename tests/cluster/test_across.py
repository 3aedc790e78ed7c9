"""What is asked on one node about a task on another."""

import signal

from tests.cluster.nodes import KEY, doing, refusal
from tests.harness import is_alive, until

CHILD = """
    vars: {word: {type: string, visibility: public}}
    steps: {first: {action: {apicall: "here {{ word }}"}}, second: {action: {apicall: "gate {{ word }}"}}}
"""


def test_approve_and_cancel(make_cluster):
    a, b = cluster = make_cluster()
    b.write(
        "job",
        """
        steps: {ask: {approve: Go on?, action: {apicall: gate work}}}
        finally: {tidy: {action: {apicall: gate tidy}}}
        """,
    )
    cluster.start()
    task = a.execute("job", "--node", "b")
    until(lambda: a.show(task)["question"] == "Go on?")
    assert a.json("task", "approve", task)["approvals"][0]["step"] == "ask"
    work = a.reach_gate("work")
    assert "not held by a silent node" in a.checker("task", "give-up", task).stderr
    a.checker("task", "cancel", task)
    a.reach_gate("tidy")
    assert not is_alive(work)
    a.checker("task", "cancel", task, "--force")
    assert a.wait(task)["task_status"] == "CANCELLED"


def test_a_cancel_reaches_a_stopped_node_before_its_next_action(make_cluster):
    a, b = cluster = make_cluster()
    b.write("job", "steps: {one: {action: {apicall: gate one}}, two: {action: {apicall: here two}}}")
    cluster.start()
    task = b.execute("job")
    command = b.reach_gate("one")
    b.stop()
    b.open_gate("one")
    until(lambda: not is_alive(command))
    assert "being cancelled" in a.checker("task", "cancel", task).stdout
    b.start()
    assert (a.wait(task)["task_status"], a.marks) == ("CANCELLED", ["one"])


def test_a_retry_goes_on_where_the_task_failed_and_only_once(make_cluster):
    a, b = cluster = make_cluster(key=KEY)
    cluster.write(
        "job", "steps: {one: {action: {apicall: here one}}, two: {action: {apicall: seq-of two FAIL FAIL ok}}}"
    )
    cluster.start()
    failed = b.wait(b.execute("job"))["task_uuid"]
    rivals = [node.spawn("task", "retry", failed, "--wait") for node in (a, b, a, b)]
    assert sorted(rival.wait() for rival in rivals) == [1, 2, 2, 2]
    again = b.tasks()[0]
    assert (again["retry_of"], again["worker_node"]) == (failed, "b")
    until(lambda: a.show(again["task_uuid"])["finished_at"])
    assert "no step 'nope'" in a.json("task", "retry", again["task_uuid"], "--from-step", "nope", "--wait")["run_error"]
    moved = b.json("task", "retry", again["task_uuid"], "--node", "a", "--wait")
    assert (moved["task_status"], moved["worker_node"], a.marks) == ("SUCCESS", "a", ["one on b", "two", "two", "two"])


def test_a_retry_changes_nodes_only_under_the_key_even_one_that_is_set_later(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write(
        "job",
        """
        vars: {word: {type: string}}
        steps:
          one: {action: {apicall: here one, parse: {var: word}}}
          two: {action: {shell: 'test $NODE = b && here "$word"'}}
        """,
    )
    cluster.start()
    failed = a.wait(a.execute("job"))["task_uuid"]
    for node in cluster:
        assert "the same cluster.key" in refusal(node, "task", "retry", failed, "--node", "b")
    cluster.settings["key"] = KEY
    for node in cluster:
        node.configure(node.identity)
        node.restart(signal.SIGTERM)
    until(lambda: cluster.sql("SELECT 1 FROM retry_states"))
    a.stop()
    assert b.json("task", "retry", failed, "--node", "b", "--wait")["task_status"] == "SUCCESS"
    a.start()
    assert "retried as" in refusal(a, "task", "retry", failed)
    assert a.marks == ["one on a", "one on a on b"]


def test_a_parent_s_cancel_and_retry_take_in_its_children(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("child", CHILD)
    a.write(
        "parent",
        """
        steps:
          start:
            action:
              apicall: [checker procedure execute child --var word=x --node b, checker procedure execute child --var word=y]
              parse: {filter: "[]", op: extend, var: "@deps"}
          look: {action: {const: 0, log: "{{ @deps_status | [].task_status }}"}}
        """,
    )
    cluster.start()
    parent = a.execute("parent")
    commands = [a.reach_gate(name) for name in "xy"]
    b.checker("task", "cancel", parent)
    assert b.wait(parent)["task_status"] == "CANCELLED" and not any(map(is_alive, commands))
    for name in "xy":
        a.open_gate(name)
    assert b.json("task", "retry", parent, "--wait")["task_message"] == '["SUCCESS","SUCCESS"]'
    assert sorted(a.marks) == ["x", "x", "x on b", "y", "y", "y on a"]


def test_a_parent_that_was_given_up_cancels_its_children_when_its_node_is_back(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("child", CHILD)
    a.write("parent", doing("checker procedure execute child --var word=x --node b --wait"))
    cluster.start()
    parent = b.execute("parent", "--node", "a")
    command = b.reach_gate("x")
    a.stop(signal.SIGKILL)
    until(lambda: b.checker("task", "give-up", parent).returncode == 0)
    (child,) = (task["task_uuid"] for task in b.tasks() if task["parent_uuid"] == parent)
    assert b.show(child)["task_status"] == "RUNNING"
    a.start()
    assert b.wait(child)["run_error"] == f"Cancelled: its parent {parent} was stopped" and not is_alive(command)
    assert a.wait(parent)["run_error"].startswith("Interrupted: given up")


def test_locks_hold_on_a_node_unless_they_are_the_cluster_s(make_cluster):
    a, b = cluster = make_cluster()
    job = "steps: {s: {action: {shell: 'gate NAME-$NODE'}}}\nconfig: {CONFIG}"
    configs = {
        "own": "lock: own",
        "skips": "lock: shared, lock-scope: cluster",
        "queues": "lock: shared, lock-scope: cluster, overlap: queue",
        "replaces": "lock: shared, lock-scope: cluster, overlap: replace",
    }
    for name, config in configs.items():
        cluster.write(name, job.replace("NAME", name).replace("CONFIG", config))
    cluster.start()
    for node in cluster:
        node.execute("own")
        node.reach_gate(f"own-{node.name}")
    assert "only the daemon can take" in a.json("run", a.procedures / "skips.yaml")["run_error"]
    holder = a.execute("skips")
    a.reach_gate("skips-a")
    assert f"held by task {holder} on a" in b.wait(b.execute("skips"))["run_error"]
    first, second = b.execute("queues"), b.execute("queues")
    until(lambda: f"held by task {holder} on a" in (a.show(first)["waiting_for"] or ""))
    b.restart()
    a.restart()
    assert "queues-b" not in a.marks
    a.open_gate("skips-a")
    a.reach_gate("queues-b")
    assert [a.show(task)["task_status"] for task in (first, second)] == ["RUNNING", "PENDING"]
    a.checker("task", "cancel", second)
    a.execute("replaces")
    a.reach_gate("replaces-a")
    assert "replaced by" in a.show(first)["run_error"]


def test_a_lock_is_freed_though_its_run_has_since_stopped_needing_the_cluster(make_cluster):
    (a,) = make_cluster("a")
    a.configure(a.identity + "defaults: {lock-scope: cluster}")
    a.write("job", doing("gate job", "lock: shared"))
    a.write("next", doing("here next", "lock: shared, lock-scope: cluster"))
    a.start()
    task = a.execute("job")
    a.reach_gate("job")
    a.configure(a.identity)
    a.restart()
    a.open_gate("job")
    assert a.wait(task)["task_status"] == a.wait(a.execute("next"))["task_status"] == "SUCCESS"


def test_waits_that_circle_through_nodes_end(make_cluster):
    a, b = cluster = make_cluster()
    calling = "steps: {{s: {{action: {{apicall: checker procedure execute {} --wait}}}}}}\nconfig: {{{}}}".format
    cluster.write("outer", calling("inner", "lock: one, run-on-node: a"))
    cluster.write("inner", calling("outer", "lock: one, run-on-node: b"))
    cluster.write("there", calling("back --node b", ""))
    cluster.write("back", calling("there --node a", ""))
    cluster.write("ping", calling("pong --node b", "lock: false"))
    cluster.write("pong", calling("ping --node a", "lock: false"))
    cluster.start()
    outer, there, ping = map(a.execute, ("outer", "there", "ping"))
    assert "Deadlock" in a.wait(outer)["run_error"] and "Deadlock" in b.wait(there)["run_error"]
    a.wait(ping)
    assert "nested 32 deep" in a.tasks("--procedure", "pong")[0]["run_error"]
