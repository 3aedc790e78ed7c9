"""A real cluster of the release that kept everything in PostgreSQL is upgraded."""

import json
import signal
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.cluster.nodes import KEY, doing
from tests.harness import BIN, REPOSITORY, until
from tests.postgres import PostgresServer

RELEASE = "18d77b0"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Returns a folder with that release's programs, which use this environment's libraries."""
    root = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.xfail("needs the repository's history")
    subprocess.run(["tar", "-x", "-C", root], input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / "venv"], check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", root / "checkerd"], check=True)
    (packages,) = (root / "venv").glob("lib/*/site-packages")
    (packages / "paths.pth").write_text(f"{root}\n{sysconfig.get_path('purelib')}\n")
    for name, entry in tomllib.loads((root / "pyproject.toml").read_text())["project"]["scripts"].items():
        (program := root / "venv/bin" / name).write_text(
            f"#!{root}/venv/bin/python\nfrom {entry.replace(':', ' import ')}\nraise SystemExit(main())\n"
        )
        program.chmod(0o755)
    return root / "venv/bin"


def install(node, programs):
    folders = [each for each in node.env["PATH"].split(":") if not Path(each, "checkerd").exists()]
    node.env["PATH"] = ":".join([folders[0], str(programs), *folders[1:]])


def summary(node):
    fields = "task_uuid", "task_status", "worker_node", "run_error", "vars"
    return sorted([task[field] for field in fields] for task in node.tasks() if task["finished_at"])


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_released_cluster_opens_whole(make_cluster, released, web, how):
    a, b = cluster = make_cluster(key=KEY)
    two_steps = "steps: {one: {action: {apicall: %s}}, two: {action: {apicall: %s}}}\nconfig: {%s}"
    cluster.write("flaky", two_steps % ("here one", "seq-of two FAIL ok", f"notify: {{url: 'json://{web.address}'}}"))
    cluster.write("holder", two_steps % ("gate holder", "here held", "lock: shared, lock-scope: cluster"))
    cluster.write("queued", doing("here queued", "lock: shared, lock-scope: cluster, overlap: queue"))
    cluster.write("child", doing("gate {{ word }}", "run-on-node: b", "word: {visibility: public, type: string}"))
    for word in "kept", "dropped":
        a.write(word, two_steps % (f"checker procedure execute child --var word={word} --wait", f"here {word}", ""))
    cluster.write(
        "secret", doing("here {{ word }}", variables="word: {visibility: public, type: string, secret: true}")
    )
    cluster.write("placed", doing("here placed", "run-on-node: b"))
    a.write("asks", "steps: {s: {approve: Go on?, action: {apicall: here approved}}}")
    for node in cluster:
        install(node, released)
    cluster.start()
    assert "join" in a.checker("cluster", "--help").stdout
    web.status = 503
    failed = a.wait(a.execute("flaky"))["task_uuid"]
    placed = a.wait(a.execute("placed"))["task_uuid"]
    a.wrap("--name", "cronjob", "true")
    for name in "flaky", "placed":
        a.json("procedure", "schedule", name, "--cron", "@yearly")
        a.json("procedure", "pause", name)
    holder = a.execute("holder")
    a.reach_gate("holder")
    queued, asks, kept, dropped = b.execute("queued"), *map(a.execute, ("asks", "kept", "dropped"))
    until(lambda: {"kept", "dropped"} <= set(a.marks) and b.show(queued)["waiting_for"] and web.requests)
    b.stop(how)
    in_queue = a.execute("secret", "--var", "word=hunter2222", "--node", "b")
    before, marks = summary(a), a.marks

    install(b, BIN)
    b.launch()
    assert b.daemon.wait(30) == 1 and "the node 'a' still runs an earlier checkerd" in b.daemon_log
    a.stop(how)
    install(a, BIN)
    web.status = 200
    for node in cluster:
        node.launch()
    for node in cluster:
        node.await_daemon()

    assert a.wait(in_queue)["task_status"] == "SUCCESS"
    assert [each for each in summary(b) if each[0] != in_queue] == before
    assert a.checker("task", "logs", placed, "--stdout").stdout == "placed on b\n"
    for node, name in (a, "flaky"), (a, "placed"), (b, "placed"):
        assert node.listed()[name].items() >= {"schedule": ["@yearly"], "paused": True}.items()
    until(
        lambda: (
            a.metrics().get(("runs_total", "flaky", "error"))
            == b.metrics().get(("runs_total", "placed", "success"))
            == 1
        )
    )
    until(
        lambda: [json.loads(each.body)["title"] for each in web.requests if each.status == 200] == ["flaky failed on a"]
    )
    until(lambda: f"held by task {holder} on a" in b.show(queued)["waiting_for"])
    a.checker("task", "cancel", dropped)
    b.json("task", "approve", asks)
    for gate in "holder", "kept":
        a.open_gate(gate)
    assert {task["task_status"] for task in b.json("task", "wait", holder, queued, asks, kept)} == {"SUCCESS"}
    assert sorted(task["task_status"] for task in b.tasks("--procedure", "child")) == ["CANCELLED", "SUCCESS"]
    assert b.json("task", "retry", failed, "--node", "b", "--wait")["task_status"] == "SUCCESS"
    since = ["approved on a", "held on a", "hunter2222 on b", "kept on a", "queued on b", "two"]
    assert sorted(a.marks[len(marks) :]) == since
    assert not cluster.sql("SELECT 1 FROM unfetched") and not any(node.json("status")["faults"] for node in cluster)

    b.stop()
    install(b, released)
    (b.root / "state/checkerd.db").unlink()
    b.launch()
    assert b.daemon.wait(30) == 2 and "has format 3" in b.daemon_log


def test_the_first_start_needs_the_database_and_loses_nothing_without_it(make_cluster, released):
    with PostgresServer() as server:
        (a,) = make_cluster("a", server.new_database())
        a.write("job", doing("gate job", "lock-scope: cluster"))
        install(a, released)
        a.start()
        task = a.execute("job")
        a.reach_gate("job")
        a.stop()
        a.open_gate("job")
        install(a, BIN)
        wrong = {
            "{}": "put cluster.database back",
            f"{{database: '{server.new_database()}'}}": "does not know this node",
        }
        for section, said in wrong.items():
            a.configure(f"{a.identity}cluster: {section}")
            a.launch()
            assert a.daemon.wait(30) == 1 and said in a.daemon_log
        a.configure(a.identity)
        server.stop()
        a.launch()
        assert a.daemon.wait(30) == 1 and "are still in the cluster's database: cannot reach" in a.daemon_log
        server.start()
        a.start()
        assert (a.wait(task)["task_status"], a.marks) == ("SUCCESS", ["job"])
        assert a.wait(a.execute("job"))["task_status"] == "SUCCESS"
