"""Three daemons and PostgreSQL, each in a network namespace, while nodes, links and the database fail."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime

import pytest

from tests.cluster.load import Load, ask
from tests.cluster.network import VIP, networked_cluster
from tests.cluster.nodes import KEY, refusal
from tests.harness import is_alive, until

pytestmark = [pytest.mark.xdist_group("network"), pytest.mark.usefixtures("root_only")]

GATED = """
    steps:
      first: {action: {apicall: gate %s}}
      second: {action: {apicall: here after %s}}
    config: %s
"""


@pytest.fixture
def make_network(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(networked_cluster(tmp_path, **settings))


def write_gated(cluster, name, config="{}"):
    cluster.write(name, GATED % (name, name, config))


def shown(node, task):
    return ask(node, "task.show", task=task)["result"]


def health(node):
    return ask(node, "status")["result"]["cluster"]


def outcome(node, task):
    record = node.wait(task)
    return record["task_status"], record["worker_node"]


def test_ticks_and_runs_follow_a_vip_that_keepalived_moves(make_network):
    cluster = make_network(vip=VIP, key=KEY)
    a, b, c = cluster
    cluster.write(
        "tick",
        """
        steps: {s: {action: {apicall: "here {{ @run.task_uuid }}"}}}
        config: {schedule: "*/2 * * * * *", run-on-vip: true, lock: false}
        """,
    )
    write_gated(cluster, "move", "{run-on-vip: true}")

    def see_tick_on(node):
        seen = len(a.marks)
        until(lambda: any(mark.endswith(f" on {node.name}") for mark in a.marks[seen:]))

    first = cluster.start_keepalived(a, priority=200)
    cluster.start()
    see_tick_on(a)
    cluster.start_keepalived(b, priority=150)
    task = c.execute("move")
    a.reach_gate("move")

    first.terminate()
    first.wait()
    see_tick_on(b)
    a.open_gate("move")
    lost = c.wait(task)
    assert (lost["task_status"], lost["worker_node"], lost["step"]) == ("ERROR", "a", "second")
    assert lost["run_error"].startswith("VipLost")
    assert outcome(c, c.json("task", "retry", task)["task_uuid"]) == ("SUCCESS", "b")
    assert [mark for mark in a.marks if "move" in mark] == ["move", "after move on b"]

    # Cut off, b keeps the address, so two nodes have it.
    cluster.start_keepalived(c, priority=100)
    with cluster.cut_off(b):
        see_tick_on(c)
        assert health(b)["holds_vip"] and health(c)["holds_vip"]
    see_tick_on(b)

    marks, ticks = a.marks, a.tasks("--procedure", "tick")
    for tick in a.json("task", "wait", *(tick["task_uuid"] for tick in ticks)):
        ran = [mark for mark in a.marks if mark.startswith(tick["task_uuid"])]
        if tick["task_status"] == "SUCCESS":
            assert ran == [f"{tick['task_uuid']} on {tick['worker_node']}"]
        else:  # the address left just as it began
            assert (tick["run_error"].partition(":")[0], ran) == ("VipLost", [])
    assert {mark.split()[0] for mark in marks if "move" not in mark} <= {tick["task_uuid"] for tick in ticks}
    due = sorted(int(datetime.fromisoformat(tick["created_at"]).timestamp()) // 2 for tick in ticks)
    assert due == list(range(due[0], due[-1] + 1))


def test_the_tasks_of_a_killed_node_stay_with_it_until_given_up(make_network):
    cluster = make_network()
    a, b, c = cluster
    write_gated(cluster, "kept")
    write_gated(cluster, "dropped", "{lock: shared, lock-scope: cluster}")
    cluster.write(
        "next",
        "steps: {s: {action: {apicall: here next}}}\nconfig: {lock: shared, lock-scope: cluster, overlap: queue}",
    )
    cluster.start()
    kept, dropped = (b.execute(name, "--node", "a") for name in ("kept", "dropped"))
    a.reach_gate("kept")
    command = a.reach_gate("dropped")
    assert b.checker("task", "give-up", dropped).returncode != 0

    a.stop(signal.SIGKILL)
    waiting = c.execute("next")
    until(lambda: "on a, which is silent" in (shown(c, waiting)["waiting_for"] or ""))
    assert cluster.states(b) == {"a": "silent", "b": "up", "c": "up"}
    for record in (b.show(kept), b.show(dropped)):
        assert (record["task_status"], record["worker_node"], record["node_silent"]) == ("RUNNING", "a", True)
    until(lambda: b.metrics().get(("cluster_silent_nodes",)) == 1)
    assert sorted(a.marks) == ["dropped", "kept"]

    assert b.checker("task", "give-up", dropped).returncode == 0
    assert outcome(b, waiting) == ("SUCCESS", "c")

    a.open_gate("kept")
    cluster.start(a)
    assert outcome(b, kept) == ("SUCCESS", "a")
    until(lambda: not is_alive(command))
    assert a.wait(dropped)["run_error"].startswith("Interrupted: given up")
    assert sorted(a.marks) == ["after kept on a", "dropped", "kept", "next on c"]


def test_a_node_that_is_cut_off_goes_on_with_its_own_tasks_and_only_others_can_be_given_up(make_network):
    cluster = make_network(key=KEY)
    a, b, _ = cluster
    for name in "own", "kept":
        write_gated(cluster, name)
    cluster.write(
        "dropped",
        """
        steps:
          first: {action: {apicall: here first}}
          second: {action: {apicall: gate dropped}}
          third: {action: {apicall: here third}}
        finally: {tidy: {action: {apicall: here tidy}}}
        """,
    )
    cluster.write("new", "steps: {s: {action: {apicall: here new}}}")
    cluster.start()
    own, kept, dropped = a.execute("own"), b.execute("kept", "--node", "a"), b.execute("dropped", "--node", "a")
    for name in "own", "kept", "dropped":
        a.reach_gate(name)
    until(lambda: ask(b, "task.show", task=own).get("result", {}).get("step"))

    with cluster.cut_off(a):
        for name in "own", "kept", "dropped":
            a.open_gate(name)
        sent = b.execute("new", "--node", "a")
        until(lambda: "after own on a" in a.marks and a.metrics().get(("cluster_database_up",)) == 0)
        assert "is away" in a.checker("status").stdout
        until(lambda: shown(a, kept)["waiting_for"] == "the cluster's database, which is away")
        until(lambda: shown(b, dropped)["node_silent"])
        assert "the node 'a', which has been silent" in b.show(sent)["waiting_for"]
        assert "needs nothing of the cluster" in refusal(b, "task", "give-up", own)
        assert b.checker("task", "give-up", dropped).returncode == 0
        assert outcome(b, b.json("task", "retry", dropped, "--node", "b")["task_uuid"]) == ("SUCCESS", "b")
        before = ["after own on a", "dropped", "dropped", "first on a", "kept", "own", "third on b", "tidy on b"]
        assert sorted(a.marks) == before

    assert outcome(b, own) == outcome(b, kept) == outcome(b, sent) == ("SUCCESS", "a")
    until(lambda: [ask(a, "status")["result"][key] for key in ("running", "pending", "faults")] == [0, 0, []])
    until(lambda: a.metrics().get(("cluster_database_up",)) == 1)
    assert all(node.show(dropped)["run_error"].startswith("Interrupted: given up") for node in (a, b))
    assert "retried as" in refusal(a, "task", "retry", dropped)
    assert sorted(a.marks) == sorted([*before, "after kept on a", "new on a", "tidy on a"])


def test_the_lease_leaves_a_node_that_is_cut_off_and_never_has_two_holders(make_network):
    cluster = make_network()
    cluster.write("job", "steps: {s: {action: {apicall: here job}}}\nconfig: {run-on-vip: true}")
    cluster.start()
    old = cluster.vip_holder(cluster.nodes["a"])
    others = [node for node in cluster if node is not old]

    def holders():
        # The old one is asked last, so a hand-over between two questions cannot pass for an overlap.
        found = [node for node in [*others, old] if health(node)["holds_vip"]]
        assert len(found) <= 1
        return found

    with cluster.cut_off(old):
        task = others[0].execute("job")
        (new,) = until(lambda: [node for node in holders() if node is not old])
        assert outcome(new, task) == ("SUCCESS", new.name)
    until(lambda: holders() and cluster.states(new)[old.name] == "up" and health(old)["database_up"])
    assert outcome(old, old.execute("job")) == ("SUCCESS", new.name)
    assert old.marks == [f"job on {new.name}"] * 2


def test_each_action_runs_once_through_restarts_of_the_database(make_network):
    cluster = make_network()
    load = Load(cluster)
    cluster.start()
    with load:
        for how in (signal.SIGINT, signal.SIGQUIT):
            load.see_progress()
            cluster.server.stop(how)
            until(lambda: not any(health(node)["database_up"] for node in cluster))
            cluster.server.start()
            until(lambda: all(health(node)["database_up"] for node in cluster))
        load.see_progress()
    assert {task["worker_node"] for task in load.check() if task["task_status"] == "SUCCESS"} == {"a", "b", "c"}


def test_a_frozen_database_holds_up_no_local_run_and_everyone_in_line_hears_of_it(make_network):
    a, _, _ = cluster = make_network()
    write_gated(cluster, "job")
    cluster.start(a)
    task = a.execute("job")
    a.reach_gate("job")
    with cluster.server.frozen(), ThreadPoolExecutor(20) as pool:
        answers = pool.map(lambda _: ask(a, "node.list"), range(20))
        a.open_gate("job")
        assert outcome(a, task) == ("SUCCESS", "a")
        assert all(answer["error"].startswith("cannot reach the database") for answer in answers)
        until(lambda: not health(a)["database_up"])
        assert a.stop() == 0
        cluster.start(a)
        assert outcome(a, a.execute("job")) == ("SUCCESS", "a")
    until(
        lambda: (
            cluster.server.sql(
                "SELECT status FROM checkerd.history", cluster.server.databases.difference({"postgres"}).pop()
            )
            == ["SUCCESS"] * 2
        )
    )


def test_a_parent_waits_for_children_on_the_other_nodes(make_network):
    cluster = make_network()
    a, b, c = cluster
    write_gated(cluster, "left", "{run-on-node: b}")
    write_gated(cluster, "right", "{run-on-node: c}")
    cluster.write(
        "parent",
        """
        steps:
          start:
            action:
              apicall: [checker procedure execute left, checker procedure execute right]
              parse: {var: "@deps"}
          end: {action: {apicall: "here {{ join('+', @deps_status[].task_status) }}"}}
        """,
    )
    cluster.start()
    parent = a.execute("parent")
    b.reach_gate("left")
    c.reach_gate("right")
    b.open_gate("left")
    until(lambda: "after left on b" in a.marks)
    until(lambda: c.show(parent)["task_status"] == "RUNNING")

    # The notice of the last child's end cannot reach the parent.
    with cluster.cut_off(a):
        until(lambda: not health(a)["database_up"])
        c.open_gate("right")
        assert outcome(b, "right") == ("SUCCESS", "c")
    assert outcome(b, parent) == ("SUCCESS", "a")
    assert a.marks[2:] == ["after left on b", "after right on c", "SUCCESS+SUCCESS on a"]
    assert [task["parent_uuid"] for task in c.tasks()] == [parent, parent, None]
