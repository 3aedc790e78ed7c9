import json
import signal
from datetime import datetime

from tests.cluster.nodes import KEY
from tests.harness import until
from tests.schedule.waits import confirm_steps_after


def ticking(name, config):
    return f"steps: {{s: {{action: {{apicall: here {name}}}}}}}\nconfig: {{{config}}}"


def periods_of(node, name):
    """Returns the two-second period in which each run was made."""
    tasks = [task for task in node.tasks("--procedure", name) if task["task_status"] != "MISSED"]
    return [datetime.fromisoformat(task["created_at"]).timestamp() // 2 for task in tasks]


def test_a_placed_schedule_ticks_once_and_any_other_on_each_node(make_cluster):
    a, b = cluster = make_cluster()
    b.env |= {"TZ": "Asia/Tokyo"}
    every = "schedule: '*/2 * * * * *', lock: false"
    cluster.write("each", ticking("each", every))
    cluster.write("vip", ticking("vip", f"{every}, run-on-vip: true"))
    cluster.write("named", ticking("named", f"{every}, run-on-node: b"))
    cluster.write("daily", ticking("daily", "schedule: '30 2 * * *', run-on-vip: true"))
    cluster.start()
    until(lambda: a.marks.count("named on b") >= 3)
    assert set(a.marks) == {"each on a", "each on b", "vip on a", "named on b"}
    for name in ("vip", "named"):
        assert len(periods := periods_of(a, name)) == len(set(periods)) >= 2
    assert a.json("procedure", "next", "daily") == b.json("procedure", "next", "daily")
    b.checker("procedure", "pause", "vip")
    b.checker("procedure", "pause", "each")
    until(lambda: a.listed()["vip"]["paused"])
    assert not a.listed()["each"]["paused"]
    a.restart()
    a.checker("procedure", "resume", "vip")
    until(lambda: not b.listed()["vip"]["paused"])


def test_a_stored_schedule_outlives_the_node_that_stored_it(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("job", ticking("job", "run-on-node: b"))
    cluster.start()
    daily = a.json("procedure", "schedule", "job", "--cron", "@daily")["id"]
    a.json("procedure", "schedule", "job", "--at", "1s")
    until(lambda: a.marks)
    a.json("procedure", "schedule", "job", "--at", "2s")
    a.stop()
    until(lambda: len(b.marks) == 2)
    b.json("procedure", "unschedule", daily)
    a.start()
    assert (a.listed()["job"]["schedule"], len(a.tasks())) == ([], 2)


def test_ticks_do_not_pile_up_while_no_node_holds_the_vip(make_cluster):
    (a,) = make_cluster("a", vip="192.0.2.77")
    a.use_fake_clock()
    confirm_steps_after(a, 0)
    a.set_clock("2031-05-05T10:29:59")
    a.write("job", ticking("job", "schedule: '* * * * *', run-on-vip: true, timezone: UTC"))
    a.start()
    a.set_clock("2031-05-05T10:31:01")
    until(a.tasks)
    a.set_clock("2031-05-05T10:33:01")
    skipped = until(lambda: a.tasks("--status", "skipped"))[0]
    assert "is still waiting for its node" in skipped["run_error"]
    until(lambda: any("clock" in fault for fault in a.json("status")["faults"]))


def test_one_node_reports_a_named_node_that_is_silent_unknown_or_does_not_run_the_file(make_cluster, web):
    a, b, c, d = cluster = make_cluster("abcd", **{"silent-after": "1s"})
    hook = f"{{url: 'json://{web.address}', subject: '{{{{ @run.task_name }}}} {{{{ @run.event }}}}'}}"

    def placed(node):
        return ticking("job", f"schedule: '*/2 * * * * *', run-on-node: {node}, notify: {hook}")

    cluster.start()
    d.stop(signal.SIGKILL)
    for node in a, b:
        for name, named in {"silent": "d", "unknown": "e", "lacking": "c", "differs": "c"}.items():
            node.write(name, placed(named))
    c.write("differs", placed("a").replace("*/2 * * * * *", "@yearly"))
    c.write("fine", placed("c"))
    until(lambda: c.marks)
    a.write("fine", placed("c"))
    wanted = {
        "silent": ("MISSED", "the node 'd' has been silent"),
        "unknown": ("ERROR", "unknown node 'e'"),
        "lacking": ("ERROR", "it has no file for it"),
        "differs": ("ERROR", "its own file names 'a'"),
    }
    titles = ["differs failure", "lacking failure", "silent missed", "unknown failure"]
    until(lambda: sorted({json.loads(request.body)["title"] for request in web.requests}) == titles)
    seen = len(c.marks)
    until(lambda: len(c.marks) > seen + 2)
    for name, (status, words) in wanted.items():
        tasks = [task for task in b.tasks("--procedure", name) if words in (task["run_error"] or "")]
        hours = [(datetime.fromisoformat(task["created_at"]).timestamp() - 1) // 3600 for task in tasks]
        assert tasks and len(hours) == len(set(hours)) and {task["task_status"] for task in tasks} == {status}
    assert {task["task_status"] for task in c.tasks("--procedure", "fine")} <= {"SUCCESS", "RUNNING", "PENDING"}


def test_two_nodes_whose_files_each_name_themselves_make_a_tick_once(make_cluster):
    a, _ = cluster = make_cluster()
    cluster.start()
    for node in cluster:
        node.write("job", ticking("job", f"schedule: '*/2 * * * * *', run-on-node: {node.name}"))
    until(lambda: len(a.marks) >= 3)
    assert len(periods := periods_of(a, "job")) == len(set(periods))


def test_a_success_on_one_node_clears_a_failure_on_another(make_cluster, web):
    a, b = cluster = make_cluster(**{"silent-after": "1s"})
    hook = f"{{url: 'json://{web.address}', subject: '{{{{ @run.event }}}}'}}"
    cluster.write(
        "job",
        f"steps: {{s: {{action: {{apicall: seq-of job FAIL ok}}}}}}\nconfig: {{run-on-vip: true, notify: {hook}}}",
    )
    cluster.start()
    assert b.wait(b.execute("job"))["worker_node"] == "a"
    until(lambda: a.metrics().get(("last_run_success", "job")) == 0 and b.listed()["job"]["failing"] and web.requests)
    assert ("last_run_success", "job") not in b.metrics()
    a.stop()
    assert b.wait(b.execute("job"))["worker_node"] == "b"
    a.start()
    until(lambda: b.metrics().get(("last_run_success", "job")) == 1 and ("last_run_success", "job") not in a.metrics())
    until(lambda: [json.loads(request.body)["title"] for request in web.requests] == ["failure", "recovery"])


def test_a_task_that_has_not_started_follows_the_lease(make_cluster):
    a, b = cluster = make_cluster(**{"silent-after": "1s"})
    cluster.write("job", ticking("job", "run-on-vip: true, start-delay: 2s-2s"))
    cluster.start()
    task = a.execute("job")
    a.stop()
    until(lambda: b.json("status")["cluster"]["holds_vip"])
    a.start()
    assert (a.wait(task)["worker_node"], a.marks) == ("b", ["job on b"])


def test_a_tick_follows_the_lease_if_its_holder_dies_before_taking_it(make_cluster):
    a, b = cluster = make_cluster(**{"silent-after": "1s"})
    cluster.write("job", ticking("job", "run-on-vip: true"))
    a.start()
    cluster.sql("ALTER TABLE history ADD CONSTRAINT no_claims CHECK (owner IS NULL)")
    a.json("procedure", "schedule", "job", "--at", "1s")
    task = until(a.tasks)[0]["task_uuid"]
    a.stop(signal.SIGKILL)
    cluster.sql("ALTER TABLE history DROP CONSTRAINT no_claims")
    b.start()
    until(lambda: b.marks)
    assert (b.wait(task)["task_status"], b.marks) == ("SUCCESS", ["job on b"])


def test_joining_and_leaving_keep_history_schedules_and_runs_under_way(make_cluster):
    a, b = cluster = make_cluster()
    cluster.write("job", "steps: {one: {action: {apicall: here one}}, two: {action: {apicall: seq-of two FAIL ok}}}")
    cluster.write("placed", ticking("placed", "run-on-vip: true"))
    cluster.write("long", "steps: {s: {action: {shell: 'test $NODE = b || gate long'}}}\nconfig: {lock-scope: cluster}")
    a.cluster = None
    a.configure(a.identity)
    a.start()
    failed, running = a.wait(a.execute("job"))["task_uuid"], a.execute("long")
    a.reach_gate("long")
    for name in ("job", "placed"):
        a.json("procedure", "schedule", name, "--cron", "@yearly")
    a.json("procedure", "pause", "placed")
    before = [task["task_uuid"] for task in a.tasks()]
    a.stop()
    a.cluster = cluster.settings
    a.configure(a.identity)
    cluster.start()
    until(lambda: [task["task_uuid"] for task in b.tasks()] == before)
    assert (a.listed()["job"]["schedule"], a.listed()["job"]["failing"]) == (["@yearly"], True)
    until(lambda: (b.listed()["placed"]["schedule"], b.listed()["placed"]["paused"]) == (["@yearly"], True))
    assert f"held by task {running} on a" in b.wait(b.execute("long"))["run_error"]
    a.open_gate("long")
    assert b.wait(running)["task_status"] == b.json("task", "retry", failed, "--wait")["task_status"] == "SUCCESS"
    assert a.marks == ["one on a", "two", "long", "two"]

    b.json("procedure", "schedule", "placed", "--cron", "@monthly")
    until(lambda: len(a.listed()["placed"]["schedule"]) == 2)
    a.stop()
    a.cluster = None
    a.configure(a.identity)
    a.start()
    assert [task["task_name"] for task in a.tasks()] == ["job", "long", "job"]
    assert sorted(a.listed()["placed"]["schedule"]) == ["@monthly", "@yearly"] and a.listed()["placed"]["paused"]
    b.json("node", "forget", "a")
    assert cluster.states(b) == {"b": "up"} and b.show(running)["task_status"] == "SUCCESS"


def test_a_run_that_is_given_up_fails_once_and_its_retry_clears_that(make_cluster):
    a, b = cluster = make_cluster(key=KEY, **{"silent-after": "1s"})
    cluster.write("job", "steps: {s: {action: {shell: '[ $NODE = b ] || gate work'}}}\nconfig: {run-on-vip: true}")
    cluster.start()
    task = a.execute("job")
    a.reach_gate("work")
    until(lambda: b.show(task)["step"])
    a.daemon.send_signal(signal.SIGSTOP)
    until(lambda: b.show(task)["node_silent"])
    b.json("task", "give-up", task)
    until(lambda: b.metrics().get(("last_run_success", "job")) == 0)
    assert b.json("task", "retry", task, "--wait")["task_status"] == "SUCCESS"
    a.daemon.send_signal(signal.SIGCONT)
    until(lambda: a.metrics().get(("running", "job")) == 0)
    assert [node.listed()["job"]["last_status"] for node in cluster] == ["SUCCESS", "SUCCESS"]


def test_a_procedure_s_notifier_hears_that_its_node_lacks_the_file(make_cluster, web):
    a, _ = cluster = make_cluster()
    a.write("job", ticking("job", f"run-on-node: b, notify: {{url: 'json://{web.address}'}}"))
    cluster.start()
    record = a.wait(a.execute("job"))
    assert (record["task_status"], record["worker_node"]) == ("ERROR", "b")
    assert "'b' cannot run it" in until(lambda: web.requests)[0].body
    until(lambda: a.metrics().get(("last_run_success", "job")) == 0)
