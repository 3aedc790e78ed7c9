"""A node stalls when it has read that a task is its own and has no run for it yet, and the task is given up."""

import signal

import psycopg
import pytest

from tests.cluster.load import ask
from tests.harness import until

JOB = """
    steps:
      first: {action: {apicall: gate job}}
      second: {action: {apicall: "mark second {{ @run.task_uuid }}"}}
    config: {lock: false}
"""
# Reading a checkpoint, as a node does to resume or retry a task, waits at a gate. The rest of the daemon goes on.
GATED_CHECKPOINTS = """
import sys

if sys.orig_argv[-1].endswith("/checkerd"):
    import os, pathlib, anyio
    from checkerd.store.history import History

    async def checkpoint(history, seq, real=History.checkpoint):
        pathlib.Path(os.environ["SITE"], "reading").touch()
        while not pathlib.Path(os.environ["SITE"], "may-read").exists():
            await anyio.sleep(0.02)
        return await real(history, seq)

    History.checkpoint = checkpoint
"""


@pytest.fixture
def cluster(make_cluster):
    a, _ = cluster = make_cluster()
    (folder := a.root / "python").mkdir()
    (folder / "sitecustomize.py").write_text(GATED_CHECKPOINTS)
    a.env["PYTHONPATH"] = str(folder)
    cluster.write("job", JOB)
    cluster.start()
    return cluster


def await_heartbeats(cluster, node, count):
    query, seen = "SELECT seen_at FROM checkerd.nodes WHERE name = %s", set()
    with psycopg.connect(cluster.settings["database"], autocommit=True) as database:
        until(lambda: seen.add(database.execute(query, [node.name]).fetchone()) or len(seen) > count)


def check_giving_up_while_a_reads(cluster, kept, given_up):
    a, b = cluster
    until((a.root / "reading").exists)
    a.daemon.send_signal(signal.SIGSTOP)
    until(lambda: ask(b, "task.show", task=given_up)["result"]["node_silent"])
    assert b.checker("task", "give-up", given_up).returncode == 0
    a.daemon.send_signal(signal.SIGCONT)
    # The first tells it of its new term, the second is part of acting on that, and the third comes afterwards.
    await_heartbeats(cluster, a, 3)
    (a.root / "may-read").touch()
    assert [task["task_status"] for task in b.json("task", "wait", kept, given_up)] == ["SUCCESS", "ERROR"]
    until(lambda: [ask(a, "status").get("result", {}).get(key) for key in ("running", "pending")] == [0, 0])
    assert [mark for mark in a.marks if mark != "job"] == [f"second|{kept}"]


def test_while_it_resumes_its_runs(cluster):
    a, _ = cluster
    kept, given_up = a.execute("job"), a.execute("job")
    until(lambda: a.marks == ["job", "job"])
    a.stop(signal.SIGKILL)
    a.open_gate("job")
    a.launch()
    check_giving_up_while_a_reads(cluster, kept, given_up)


def test_while_it_takes_up_what_it_has_claimed(cluster):
    a, b = cluster
    a.open_gate("job", status=1)
    failed = a.wait(a.execute("job"))["task_uuid"]
    a.open_gate("job")
    a.daemon.send_signal(signal.SIGSTOP)  # so that it claims both at once
    kept, given_up = b.json("task", "retry", failed)["task_uuid"], b.execute("job", "--node", "a")
    a.daemon.send_signal(signal.SIGCONT)
    check_giving_up_while_a_reads(cluster, kept, given_up)


def test_a_node_that_has_connected_but_cannot_get_ready_says_so_and_can_be_stopped(make_cluster):
    (a,) = cluster = make_cluster("a")
    cluster.start()
    a.stop()
    with psycopg.connect(cluster.settings["database"]) as database:
        database.execute("LOCK checkerd.requests")
        a.launch()
        until(lambda: "lock timeout" in a.checker("status").stderr)
        a.stop()
        a.launch()
        until(lambda: "lock timeout" in a.checker("status").stderr)
    a.await_daemon()
    assert a.stop() == 0
