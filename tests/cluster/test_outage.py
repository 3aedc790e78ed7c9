"""The database is away: what is local goes on, what needs the cluster waits, and afterwards the history is whole."""

import json
import os
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime

import pytest

from tests.cluster.nodes import doing, refusal
from tests.harness import until
from tests.postgres import PostgresServer

AWAITED = "the cluster's database, which is away"
TIDYING = "steps: {%s}\nfinally: {tidy: {action: {apicall: here tidy %s}}}\nconfig: {%s}"


@pytest.fixture
def server():
    with PostgresServer() as server:
        yield server


def lose_database(server, cluster):
    server.stop()
    until(lambda: not any(node.json("status")["cluster"]["database_up"] for node in cluster))


def endings(tasks):
    return sorted((task["task_uuid"], task["task_status"]) for task in tasks)


def test_all_that_is_local_goes_on_and_the_history_catches_up(make_cluster, server, web):
    a, b = cluster = make_cluster(database=server.new_database())
    hook = f"{{url: 'json://{web.address}'}}"
    a.configure(a.identity + f"notifiers: {{ops: {hook}}}\ndefaults: {{notify: [ops]}}")
    every = "schedule: '*/2 * * * * *'"
    a.write("each", doing("here each", every))
    cluster.write("named", doing("here named", f"{every}, run-on-node: a"))
    a.write("flaky", TIDYING % ("s: {action: {apicall: seq-of flaky FAIL ok}}", "flaky", ""))
    a.write("parent", doing("checker procedure execute brief --wait"))
    a.write("brief", doing("true", "keep: {runs: 2}"))
    cluster.start()
    early = a.wait(a.execute("brief"))["task_uuid"]
    until(lambda: b.tasks("--procedure", "brief"))
    lose_database(server, cluster)

    assert a.wait(a.execute("flaky"))["task_status"] == "ERROR"
    assert a.json("task", "retry", "flaky", "--wait")["task_status"] == "SUCCESS"
    assert [a.wait(a.execute("parent"))["task_status"] for _ in range(3)] == ["SUCCESS"] * 3
    assert a.wrap("--name", "cronjob", "echo", "wrapped").returncode == 0
    assert "only this node's tasks are listed" in a.checker("task", "list").stderr

    def titles():
        return [json.loads(request.body)["title"] for request in web.requests]

    until(lambda: "checkerd is cut off from its cluster on a" in titles() and "flaky failed on a" in titles())
    until(lambda: len(a.tasks("--procedure", "brief")) == 2)
    a.restart()
    seen = Counter(a.marks)
    until(lambda: all(a.marks.count(mark) > seen[mark] for mark in ("each on a", "named on a")))
    until(lambda: a.metrics().get(("runs_total", "flaky", "success")) == 1)
    assert a.json("task", "wait", "named")[0]["task_status"] == "SUCCESS"
    for name in "each", "named":
        a.json("procedure", "pause", name)
    until(lambda: not a.tasks("--status", "pending", "--status", "running"))
    own = a.tasks()
    for name in "each", "named":
        ticks = [task for task in own if task["task_name"] == name]
        assert a.marks.count(f"{name} on a") == len(ticks)
        due = sorted(int(datetime.fromisoformat(task["created_at"]).timestamp()) // 2 for task in ticks)
        assert len(due) == len(set(due))

    server.start()
    until(lambda: endings(b.tasks()) == endings(own) and b.listed()["named"]["paused"])
    assert early not in dict(endings(own)) and b.checker("task", "logs", "cronjob", "--stdout").stdout == "wrapped\n"
    assert a.marks.count("tidy flaky on a") == 2


def test_what_needs_the_cluster_waits_and_says_so_and_finally_runs_regardless(make_cluster, server):
    a, b = cluster = make_cluster(database=server.new_database())
    steps = "one: {action: {apicall: gate NAME}}, two: {action: {apicall: here two NAME}}"
    for name, config in {
        "locked": "lock-scope: cluster",
        "leased": "run-on-vip: true, lock: false",
        "sent": "",
    }.items():
        cluster.write(name, TIDYING % (steps.replace("NAME", name), name, config))
    cluster.write("named", doing("here named", "run-on-node: a, lock: shared"))
    a.write("lister", doing("checker task list"))
    cluster.start()
    tasks = {"locked": a.execute("locked"), "leased": a.execute("leased"), "sent": b.execute("sent", "--node", "a")}
    for name in tasks:
        a.reach_gate(name)
    lose_database(server, cluster)
    for name in tasks:
        a.open_gate(name)
    tasks |= {name: a.execute(name) for name in ("named", "lister")}
    until(lambda: {a.show(task)["waiting_for"] for task in tasks.values()} == {AWAITED})
    a.checker("task", "cancel", tasks["locked"])
    assert a.wait(tasks.pop("locked"))["task_status"] == "CANCELLED"
    assert sorted(a.marks) == ["leased", "locked", "sent", "tidy locked on a"]
    assert "may have been retried on another node" in refusal(a, "task", "retry", "locked")

    a.restart()
    server.start()
    assert {a.wait(task)["task_status"] for task in tasks.values()} == {"SUCCESS"}
    assert b.wait(b.execute("locked"))["task_status"] == "SUCCESS"
    assert [mark for mark, count in Counter(a.marks).items() if count > 1] == ["locked"]


def test_a_task_for_another_node_and_its_cancel_wait_on_the_node_that_was_asked(make_cluster, server):
    a, b = cluster = make_cluster(database=server.new_database())
    cluster.write("job", doing("here {{ word }}", "lock: false", "word: {visibility: public, type: string}"))
    cluster.write("slow", doing("gate slow", "run-on-node: b"))
    a.write("parent", TIDYING % ("s: {action: {apicall: checker procedure execute slow --wait}}", "parent", ""))
    cluster.start()
    parent = a.execute("parent")
    a.reach_gate("slow")
    lose_database(server, cluster)
    assert "waits here" in a.checker("procedure", "execute", "job", "--var", "word=kept", "--node", "b").stderr
    dropped, astray = (a.execute("job", "--var", "word=no", "--node", node) for node in ("b", "nowhere"))
    kept = a.tasks("--procedure", "job")[-1]
    assert (kept["task_status"], kept["waiting_for"]) == ("PENDING", AWAITED)
    for task in dropped, parent:
        a.checker("task", "cancel", task)
    assert (a.wait(parent)["task_status"], a.marks) == ("CANCELLED", ["slow", "tidy parent on a"])

    a.restart()
    server.start()
    assert [a.wait(task)["task_status"] for task in (kept["task_uuid"], dropped, "slow")] == [
        "SUCCESS",
        *["CANCELLED"] * 2,
    ]
    assert "unknown node 'nowhere'" in a.wait(astray)["run_error"]
    assert b.marks[2:] == ["kept on b"]


def test_a_node_starts_with_no_database_and_fills_one_that_is_new(make_cluster, server):
    a, b = cluster = make_cluster(database=server.new_database())
    cluster.write("job", doing("here job", "run-on-node: a"))
    server.stop()
    a.start()
    a.json("procedure", "schedule", "job", "--cron", "@yearly")
    task = a.wait(a.execute("job"))["task_uuid"]
    server.start()
    b.start()

    def is_all_on_b():
        return endings(b.tasks()) == [(task, "SUCCESS")] and b.listed()["job"]["schedule"] == ["@yearly"]

    until(is_all_on_b)
    cluster.sql("DROP SCHEMA checkerd CASCADE")
    until(
        lambda: (
            cluster.sql("SELECT 1 FROM pg_tables WHERE tablename = 'history'") and cluster.sql("SELECT 1 FROM history")
        )
    )
    until(lambda: is_all_on_b() and cluster.sql("SELECT 1 FROM shared WHERE key > 'schedule'"))
    until(lambda: not any(node.json("status")["faults"] for node in cluster))


def test_a_frozen_database_costs_no_tick_and_a_refused_retry_blocks_no_later_one(make_cluster, server):
    (a,) = cluster = make_cluster("a", server.new_database())
    a.write("named", doing("here named", "schedule: '*/2 * * * * *', run-on-node: a"))
    a.write("locked", doing("seq-of locked FAIL ok", "lock-scope: cluster"))
    cluster.start()
    failed = a.wait(a.execute("locked"))["task_uuid"]
    until(lambda: cluster.sql("SELECT 1 FROM history WHERE status = 'ERROR'"))
    with server.frozen():
        assert "may have been retried" in refusal(a, "task", "retry", failed)
    until(lambda: a.json("status")["cluster"]["database_up"])
    assert a.json("task", "retry", failed, "--wait")["task_status"] == "SUCCESS"
    assert "named on a" in a.marks and not a.tasks("--status", "missed")


def test_a_transaction_that_was_abandoned_cannot_overwrite_a_later_one(make_cluster, server):
    (a,) = cluster = make_cluster("a", server.new_database())
    a.write("job", doing("gate job"))
    cluster.start()
    sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'checkerd'"
    until(lambda: cluster.sql("SELECT 1 FROM job_statuses"))
    for (pid,) in (stalled := until(lambda: len(pids := cluster.sql(f"{sessions} AND state = 'idle'")) == 2 and pids)):
        os.kill(pid, signal.SIGSTOP)
    try:
        a.execute("job")
        a.reach_gate("job")
        a.open_gate("job")
        until(lambda: cluster.sql("SELECT status FROM history") == [("SUCCESS",)])
    finally:
        for (pid,) in stalled:
            os.kill(pid, signal.SIGCONT)
    until(lambda: set(stalled).isdisjoint(cluster.sql(sessions)))
    assert cluster.sql("SELECT status FROM history") == [("SUCCESS",)]


def test_a_holder_whose_lock_the_database_has_lost_waits_for_it_again(make_cluster):
    a, b = cluster = make_cluster()
    config = "lock: shared, lock-scope: cluster, overlap: queue"
    a.write("job", TIDYING % ("one: {action: {apicall: gate one}}, two: {action: {apicall: here two}}", "job", config))
    b.write("job", doing("gate other", config))
    cluster.start()
    first = a.execute("job")
    a.reach_gate("one")
    a.stop()
    cluster.sql("DELETE FROM history")
    second = b.execute("job")
    b.reach_gate("other")
    a.open_gate("one")
    a.start()
    until(lambda: f"held by task {second} on b" in (a.show(first)["waiting_for"] or ""))
    assert a.marks == ["one", "other"]
    b.open_gate("other")
    assert a.wait(first)["task_status"] == "SUCCESS"


def test_a_damaged_record_holds_up_nothing_else(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("job", doing("here job"))
    a.start()
    damaged = a.wait(a.execute("job"))["task_uuid"]
    a.stop()
    cluster.sql("UPDATE history SET size = NULL, status = 'RUNNING'")
    with closing(sqlite3.connect(a.root / "state/checkerd.db")) as database, database:
        database.execute("UPDATE tasks SET data = x'00'")
    cluster.start()
    assert a.wait(a.execute("job", "--node", "b"))["task_status"] == b.show(damaged)["task_status"] == "SUCCESS"


def test_a_task_that_is_given_up_where_its_file_is_not_is_reported_by_its_own_node(make_cluster, web):
    a, b = cluster = make_cluster(**{"silent-after": "1s"})
    a.write("job", doing("gate job", f'run-on-node: a, lock: shared, notify: {{url: "json://{web.address}"}}'))
    cluster.start()
    task = a.execute("job")
    a.reach_gate("job")
    a.stop(signal.SIGKILL)
    until(lambda: b.show(task)["can_be_given_up"])
    b.json("task", "give-up", task)
    a.start()
    assert "given up by" in until(lambda: web.requests)[0].body


def test_forgetting_a_node_ends_its_local_runs_until_it_says_otherwise(make_cluster):
    a, b = cluster = make_cluster(**{"silent-after": "1s"})
    b.write("job", doing("gate job"))
    cluster.start()
    task = b.execute("job")
    until(lambda: a.tasks("--status", "running"))
    b.stop()
    a.json("node", "forget", "b")
    assert a.show(task)["run_error"] == "Interrupted: its node 'b' was forgotten"
    b.open_gate("job")
    b.start()
    until(lambda: a.show(task)["task_status"] == "SUCCESS")
