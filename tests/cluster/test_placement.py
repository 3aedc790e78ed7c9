import signal
import subprocess

from tests.cluster.nodes import KEY, doing, refusal
from tests.harness import until


def ran_on(node, *words):
    record = node.json("procedure", "execute", *words, "--wait")
    assert record["task_status"] == "SUCCESS", record["run_error"]
    return record["worker_node"]


def test_a_task_goes_where_it_belongs(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("free", doing("here free"))
    cluster.write("named", doing("here named", "run-on-node: B"))
    cluster.write("by-uuid", doing("here by-uuid", "run-on-node: uuid-of-b"))
    cluster.write("vip", doing("here vip", "run-on-vip: true"))
    cluster.write("lost", doing("here lost", "run-on-node: nowhere"))
    a.write("only-a", doing("here only-a"))
    cluster.start()
    assert [ran_on(a, "free"), ran_on(b, "free"), ran_on(a, "free", "--node", "b")] == ["a", "b", "b"]
    assert [ran_on(a, "named"), ran_on(a, "by-uuid"), ran_on(b, "vip")] == ["b", "b", "a"]
    assert ran_on(b, "only-a", "--node", "a") == "a"
    again = b.json("scheduler", "request", "reschedule", "--task", "free", "--node", "a", "--wait")
    assert again["worker_node"] == "a"
    words = "free a", "free b", "free b", "named b", "by-uuid b", "vip a", "only-a a", "free a"
    assert a.marks == [each.replace(" ", " on ") for each in words]
    assert "unknown node 'c'" in refusal(a, "procedure", "execute", "free", "--node", "c")
    assert "unknown node 'nowhere'" in refusal(a, "procedure", "execute", "lost")
    assert "sends it to 'b'" in refusal(a, "procedure", "execute", "named", "--node", "a")
    lacking = a.json("procedure", "execute", "only-a", "--node", "b", "--wait")
    assert lacking["task_status"] == "ERROR" and "'b' cannot run it: unknown procedure 'only-a'" in lacking["run_error"]
    until(lambda: [task["task_uuid"] for task in a.tasks()] == [task["task_uuid"] for task in b.tasks()])
    assert "NODE" in a.checker("task", "list").stdout and "a (this)" in a.checker("node", "list").stdout


def test_a_task_waits_for_a_node_that_is_away(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("job", doing("here {{ word }}", "run-on-node: b", "word: {visibility: public, type: string}"))
    cluster.start()
    b.stop()
    kept, dropped = (a.execute("job", "--var", f"word={word}") for word in ("kept", "dropped"))
    assert "the node 'b', which has been stopped since" in a.show(kept)["waiting_for"]
    assert a.json("task", "cancel", dropped)["task_status"] == "CANCELLED"
    assert "is required" in refusal(a, "procedure", "execute", "job")
    assert "has tasks that have not ended" in refusal(a, "node", "forget", "b")
    until(lambda: {("cluster_waiting_since_timestamp_seconds",), ("cluster_database_up",)} <= a.metrics().keys())
    b.start()
    assert (a.wait(kept)["task_status"], a.marks) == ("SUCCESS", ["kept on b"])
    assert "is up" in refusal(a, "node", "forget", "b")
    b.stop()
    a.json("node", "forget", "b")
    assert cluster.states(a) == {"a": "up"} and a.show(kept)["worker_node"] == "b"


def test_the_end_of_the_output_is_readable_from_any_node(make_cluster):
    a, b = cluster = make_cluster()
    b.write(
        "job",
        f"""
        steps:
          early: {{action: {{const: 0, log: {"x" * 70_000}}}}}
          talk: {{action: {{shell: 'seq 100000; echo bad >&2; gate wait >/dev/null'}}}}
        """,
    )
    cluster.start()
    task = a.execute("job", "--node", "b")
    a.reach_gate("wait")
    until(lambda: a.show(task)["step"] == "talk")
    assert "until it ends" in a.checker("task", "logs", task).stderr
    follower = a.spawn("task", "logs", task, "--follow")
    a.open_gate("wait")
    assert "99999\n100000\n" in follower.communicate(timeout=30)[0]
    b.stop()
    notice, first, *_, last = a.checker("task", "logs", task, "--stdout").stdout.splitlines()
    assert "only on the node" in notice and (len(first), last) == (5, "100000")
    assert a.checker("task", "logs", task, "--stderr").stdout == "bad\n"
    events = [event.get("step", event["event"]) for event in a.json("task", "logs", task)]
    assert events == ["start", "early", "talk", "command", "exit", "end"]


def test_secrets_travel_only_under_the_cluster_s_key(make_cluster, shared_postgres):
    a, b = cluster = make_cluster()
    cluster.write(
        "job", doing("here {{ token }}", "run-on-node: b", "token: {visibility: public, secret: true, type: string}")
    )
    cluster.start()
    assert "cluster.key" in refusal(a, "procedure", "execute", "job", "--var", "token=hunter2222")
    cluster.settings["key"] = KEY
    for node in cluster:
        node.configure(node.identity)
        assert "'cluster' changes only on a restart" in refusal(node, "reload")
        node.stop()
    a.start()
    task = a.execute("job", "--var", "token=hunter2222")
    dump = shared_postgres.run("pg_dump", cluster.settings["database"])
    assert task in dump and "hunter2222" not in dump and b"hunter2222".hex() not in dump
    b.start()
    assert (a.wait(task)["vars"], a.marks) == ({"token": "***"}, ["hunter2222 on b"])


def test_a_node_with_another_s_uuid_or_name_or_a_vip_of_its_own_is_refused(make_cluster):
    (a,) = cluster = make_cluster("a")
    cluster.start()
    clone, namesake = cluster.add("clone", uuid="uuid-of-a"), cluster.add("namesake")
    namesake.configure("node: {name: A, uuid: another}")
    odd = cluster.add("odd")
    odd.cluster = cluster.settings | {"vip": "192.0.2.77"}
    odd.configure(odd.identity)
    refusals = {clone: "with this node's uuid", namesake: "is already called 'a'", odd: "not set on the node 'a'"}
    for node, said in refusals.items():
        done = subprocess.run("checkerd", env=node.env, capture_output=True, text=True, timeout=60)
        assert done.returncode == 2 and said in done.stderr
    assert cluster.states(a) == {"a": "up"}


def test_a_node_that_lost_its_state_folder_repeats_no_action(make_cluster):
    (a,) = cluster = make_cluster("a", **{"silent-after": "1s"})
    a.write("job", doing("gate wait"))
    cluster.start()
    task = a.execute("job")
    a.reach_gate("wait")
    until(lambda: cluster.sql("SELECT 1 FROM history WHERE status = 'RUNNING'"))
    a.stop(signal.SIGKILL)
    a.clean_up()
    (a.root / "state").rename(a.root / "lost")
    a.start()
    assert a.wait(task)["run_error"].startswith("Interrupted") and a.marks == ["wait"]


def test_any_text_can_be_part_of_a_key(make_cluster):
    (a,) = cluster = make_cluster("a")
    a.write(
        "job",
        """
        vars: {text: {visibility: public, type: string}}
        steps: {s: {action: {metric: {name: size, value: 1, labels: {of: "{{ text }}"}}}}, t: {action: {apicall: "false"}}}
        config: {instance: "{{ text }}", lock: "{{ text }}", lock-scope: cluster}
        """,
    )
    cluster.start()
    text = "".join(chr(0x4E00 + number * 7919 % 20000) for number in range(3000))
    assert a.json("procedure", "execute", "job", "--var", f"text={text}", "--wait")["step"] == "t"
    a.restart()
    until(lambda: a.metrics().get(("last_run_success", "job", text)) == 0)
    assert a.json("task", "retry", "job", "--wait")["step"] == "t"
