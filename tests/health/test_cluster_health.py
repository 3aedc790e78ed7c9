"""How a job stands when several nodes have it."""

import signal

import pytest

from tests.cluster import conftest
from tests.cluster.nodes import doing
from tests.harness import until
from tests.health.helpers import DAY, Mailbox, await_states, states, statuses, tick

make_cluster = conftest.make_cluster


@pytest.fixture
def mailbox(smtp):
    return Mailbox(smtp)


def start(cluster, mailbox):
    for node in cluster:
        mailbox.watch(node, node.identity)
    cluster.start()


def reason_for_skip(node, task):
    until(lambda: node.show(task)["task_status"] == "SKIPPED")
    return node.show(task)["run_error"]


def exported(node, name):
    return {key[-1] for key, value in node.metrics().items() if key[:2] == ("state", name) and value}


@pytest.mark.parametrize("placement", ["", "run-on-vip: true"], ids=["local", "placed"])
def test_an_acknowledgement_on_one_node_closes_a_failure_on_another(make_cluster, mailbox, placement):
    a, b = cluster = make_cluster()
    cluster.write("job", doing("seq-of job FAIL ok", placement))
    start(cluster, mailbox)
    task = a.execute("job")
    (failing,) = await_states(b, "job", "failing")
    assert (failing["task_uuid"], failing.get("node")) == (task, None if placement else "a")
    until(lambda: exported(a, "job") == {"failing"})
    b.json("job", "acknowledge", "job", "--note", "seen")
    for node in cluster:
        await_states(node, "job")
        until(lambda node=node: exported(node, "job") == {"ok"})
    assert a.json("job", "show", "job")["acknowledged"]["note"] == "seen"
    assert a.wait(a.execute("job"))["task_status"] == "SUCCESS"
    assert mailbox.all_news(a) == ["job failed on a"]


def test_a_standby_raises_nothing(make_cluster, mailbox):
    a, b = cluster = make_cluster()
    terms = "schedule: '* * * * * *', late-after: 4s, expect-success: 5s"
    start(cluster, mailbox)
    cluster.write("vip", doing("here vip", f"{terms}, run-on-vip: true"))
    cluster.write("named", doing("here named", f"{terms}, run-on-node: a"))
    until(lambda: a.marks.count("vip on a") >= 7)
    assert set(a.marks) == {"vip on a", "named on a"}
    for node in cluster:
        assert node.checker("job", "list", "--check").returncode == 0
        assert exported(node, "vip") == exported(node, "named") == {"ok"}
    assert mailbox.all_news(b) == []


def test_a_tick_that_no_holder_of_the_vip_takes_is_overdue_and_told_once(make_cluster, mailbox):
    a, b = cluster = make_cluster(vip="192.0.2.77")
    start(cluster, mailbox)
    cluster.write("job", doing("here job", "schedule: '*/2 * * * * *', run-on-vip: true, late-after: 2s"))
    until(lambda: mailbox.news)
    for node in cluster:
        until(lambda node=node: set(states(node, "job")) == {"overdue"})
        assert "no node holds the VIP" in node.json("job", "show", "job")["states"][0]["reason"]
    mailbox.all_news(a)
    assert mailbox.all_news(b) in (["job is overdue on a"], ["job is overdue on b"])
    assert a.marks == []


def test_a_restart_does_not_tell_again_of_a_tick_that_waits_for_the_vip(make_cluster, mailbox):
    (a,) = cluster = make_cluster("a", vip="192.0.2.77")
    cluster.write("job", doing("here job", "run-on-vip: true, late-after: 1s"))
    start(cluster, mailbox)
    tick(a, "job")
    mailbox.await_news("job is overdue on a")
    a.restart(signal.SIGTERM)
    await_states(a, "job", "overdue")
    assert mailbox.all_news(a) == ["job is overdue on a"]


@pytest.mark.parametrize("overlap", ["", "overlap: skip"], ids=["default", "skip"])
def test_a_cluster_lock_queues_behind_another_job_and_skips_behind_an_own_run(make_cluster, mailbox, overlap):
    a, b = cluster = make_cluster()
    terms = "lock: db, lock-scope: cluster, late-after: 2s"
    cluster.write("holder", doing("gate holder", f"{terms}, {overlap}"))
    cluster.write("load", doing("here {{ day }}", terms, DAY))
    start(cluster, mailbox)
    holder = a.execute("holder")
    a.reach_gate("holder")
    assert f"held by task {holder} on a" in reason_for_skip(b, tick(b, "holder"))
    first = b.execute("load")
    until(lambda: f"held by task {holder} on a" in (b.show(first)["waiting_for"] or ""))
    for node in cluster:
        assert f"task {first} already waits" in reason_for_skip(node, node.execute("load"))
    assert f"held by task {holder} on a" in reason_for_skip(b, tick(b, "holder"))
    (late,) = await_states(a, "load", "overdue")
    assert (late["task_uuid"], late["node"]) == (first, "b")
    mailbox.await_news("load is overdue on b")
    assert mailbox.all_news(b) == ["load is overdue on b"] and states(a, "holder") == []
    a.open_gate("holder")
    assert b.wait(first)["task_status"] == "SUCCESS"
    await_states(a, "load")
    assert a.marks == ["holder", "today on b"] and statuses(a, "holder").count("SKIPPED") == 2
