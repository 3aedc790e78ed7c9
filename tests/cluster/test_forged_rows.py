"""Someone who can write to the database gets no further than an operator."""

import json
import time
import uuid

from tests.cluster.nodes import KEY, doing, refusal
from tests.harness import until

JOB = doing(
    "here {{ word }} {{ target }}", "lock: false", "word: {visibility: public, default: w}, target: {default: safe}"
)


def queue(cluster, task_id=None, data=None, **fields):
    """Puts a row in the queue for the node `a`, and returns its id."""
    task_id, now = task_id or str(uuid.uuid4()), time.time()
    task = {"seq": 1, "uuid": task_id, "name": "job", "status": "PENDING", "trigger": "manual", "node": "a"}
    task |= {"steps_total": 1, "created": now, "updated": now, "posting": {"destination": ""}, **fields}
    sql = """
        INSERT INTO history (seq, uuid, name, status, created, data, destination)
        SELECT 1, %s, 'job', 'PENDING', %s, %s, uuid FROM nodes WHERE name = 'a'
    """
    cluster.sql(sql, task_id, now, data or json.dumps(task).encode())
    return task_id


def share(cluster, key, content):
    data = time.time_ns().to_bytes(8) + (content if isinstance(content, bytes) else json.dumps(content).encode())
    sql = "WITH counted AS (UPDATE cluster SET shared_version = shared_version + 1 RETURNING shared_version) "
    cluster.sql(f"{sql} INSERT INTO shared SELECT %s, %s, shared_version FROM counted", key.encode(), data)


def test_a_row_in_the_queue_gives_only_a_name_and_public_values(make_cluster):
    (a,) = cluster = make_cluster("a")
    a.write("job", JOB)
    (a.root / "outside.yaml").write_text(doing("here outside"))
    (victim := a.root / "victim").mkdir()
    cluster.start()
    queue(cluster, data=b"\xff not JSON")
    queue(cluster, task_id="../../victim")
    queue(cluster, name="../outside")
    queue(cluster, created=1e300)
    junk = queue(cluster, sealed="anVuaw==")
    private = queue(cluster, values={"target": "/"})
    success = queue(cluster, posting={"destination": "", "ending": ["SUCCESS", ""]}, log_dir=str(victim))
    plain = queue(cluster, values={"word": "public"}, variables={"target": "/"}, log_dir=str(victim), user="root")
    assert "cannot run it" in a.wait(junk)["run_error"]
    assert "'target' is private" in a.wait(private)["run_error"]
    assert (a.wait(success)["task_status"], a.show(success)["log_dir"]) == ("ERROR", None)
    assert a.wait(plain)["log_dir"].startswith(str(a.root / "log"))
    until(lambda: not cluster.sql("SELECT 1 FROM history WHERE destination IS NOT NULL"))
    assert (a.marks, a.json("status")["faults"], len(a.tasks())) == (["public safe on a"], [], 4)


def test_a_node_takes_no_procedure_or_checkpoint_from_the_database(make_cluster):
    a, b = cluster = make_cluster()
    b.start()
    version = b"{}\n" + doing("here planted").encode()
    sql = "INSERT INTO unfetched VALUES (%s, 'procedures', 'planted', %s)"
    cluster.sql(sql, str(uuid.uuid5(uuid.NAMESPACE_OID, "uuid-of-a")), version)
    a.write("planted", "broken, so that a stored version would be in force")
    a.start()
    assert "planted.yaml" in refusal(a, "procedure", "execute", "planted") and not a.marks


def test_the_state_for_a_retry_must_be_whole_and_the_task_s_own(make_cluster):
    a, b = cluster = make_cluster(key=KEY)
    cluster.write(
        "job",
        """
        vars: {word: {visibility: public, type: string}, found: {type: string}}
        steps:
          one: {action: {const: "found-{{ word }}", parse: {var: found}}}
          two: {action: {shell: 'test $NODE = a && here "$word $found"'}}
        """,
    )
    cluster.start()
    cut, changed, swapped, renamed = (b.wait(b.execute("job", "--var", f"word={word}"))["task_uuid"] for word in "wxyz")
    until(lambda: len(cluster.sql("SELECT DISTINCT task FROM retry_states")) == 4)
    b.stop()
    assert not cluster.sql("SELECT 1 FROM retry_states WHERE position('found-' IN data) > 0")
    one_entry = "task = %s AND digest = (SELECT digest FROM retry_states WHERE task = %s AND data <> '' LIMIT 1)"
    cluster.sql(f"DELETE FROM retry_states WHERE {one_entry}", cut, cut)
    cluster.sql(
        f"UPDATE retry_states SET data = %s WHERE {one_entry}", b'\x92\xabvar/found/0\xc4\x03"/"', changed, changed
    )
    cluster.sql("DELETE FROM retry_states WHERE task = %s", swapped)
    cluster.sql("INSERT INTO retry_states SELECT %s, digest, data FROM retry_states WHERE task = %s", swapped, renamed)
    for task in cut, changed, swapped:
        assert "is not signed" in refusal(a, "task", "retry", task, "--node", "a")
    cluster.sql("UPDATE history SET data = decode(replace(encode(data, 'escape'), '\"z\"', '\"forged\"'), 'escape')")
    assert a.json("task", "retry", renamed, "--node", "a", "--wait")["task_status"] == "SUCCESS"
    assert a.marks == ["z found-z on a"]


def test_a_secret_cannot_be_handed_to_another_procedure(make_cluster):
    a, b = cluster = make_cluster(key=KEY)
    cluster.write("keeper", doing("true", variables="word: {visibility: public, secret: true, type: string}"))
    a.write("job", JOB)
    cluster.start()
    b.wait(b.execute("keeper", "--var", "word=hunter2222", "--node", "a"))
    ((data,),) = cluster.sql("SELECT data FROM history")
    assert "were given to 'keeper'" in a.wait(queue(cluster, sealed=json.loads(data)["sealed"]))["run_error"]
    assert not a.marks


def test_shared_entries_and_requests_that_no_node_wrote_do_no_harm(make_cluster):
    (a,) = cluster = make_cluster("a")
    a.write("job", doing("gate job"))
    cluster.start()
    a.open_gate("job", status=1)
    a.wait(a.execute("job"))
    (cluster.root / "job.open").unlink()
    running = a.execute("job")
    until(lambda: len(cluster.sql("SELECT 1 FROM history")) == 2)
    for data in b"\xff", b'{"type": "GivenUp", "message": "no"}':
        cluster.sql("INSERT INTO requests (task, data) VALUES (%s, %s)", running, data)
    last_run = {
        "task": running,
        "status": "SUCCESS",
        "finished": 4e9,
        "duration": 0,
        "cpu_seconds": 0,
        "max_rss_bytes": 0,
    }
    share(cluster, "last-run/job/", {"series": {"last_run": last_run}, "alerts": None})
    share(cluster, "pause/job", {"since": 0, "until": 1e300})
    share(cluster, "schedule/0123456789ab", {"procedure": "job", "calendar": {"text": "daily\nExecStart=/bin/true"}})
    share(
        cluster, "schedule/aaaaaaaaaaaa", b'{"procedure": "job", "values": {"v": ' + b"[" * 9999 + b"]" * 9999 + b"}}"
    )
    share(cluster, "schedule/../../x", {"procedure": "job", "calendar": {"text": "@daily"}})
    share(cluster, "schedule/ba9876543210", {"procedure": "job", "calendar": {"text": "@yearly"}})
    until(lambda: a.listed()["job"]["schedule"] and not cluster.sql("SELECT 1 FROM requests"))
    assert (
        a.listed()["job"].items() >= {"schedule": ["@yearly"], "paused": False, "failing": True, "running": 1}.items()
    )


def test_no_row_silences_a_named_node_s_ticks_clears_its_failure_or_ends_a_daemon(make_cluster):
    a, b = cluster = make_cluster(**{"silent-after": "1s"})
    every = "schedule: '* * * * * *'"
    a.write("own", doing("false", f"{every}, run-on-node: a"))
    a.write("watched", doing("true", f"{every}, run-on-node: b"))
    cluster.start()
    b.stop()
    until(lambda: a.listed()["own"]["failing"])
    a.json("procedure", "pause", "own")
    until(lambda: not a.listed()["own"]["running"])
    last_run = {"task": "", "status": "SUCCESS", "finished": time.time(), "duration": 0, "cpu_seconds": 0}
    cluster.sql("DELETE FROM shared")
    share(cluster, "last-run/own/", {"series": {"last_run": last_run | {"max_rss_bytes": 0}}, "alerts": None})
    cluster.sql("UPDATE ticks SET spent = '[[0, 7000000000]]', spender = 'another'")
    cluster.sql("UPDATE nodes SET seen_at = 'infinity' WHERE name = 'b'")
    until(lambda: any("watch on ticks" in fault for fault in a.json("status")["faults"]))
    assert a.listed()["own"]["failing"]
    seen = len(a.tasks("--procedure", "own"))
    a.json("procedure", "resume", "own")
    until(lambda: len(a.tasks("--procedure", "own")) > seen)
    cluster.sql("DELETE FROM formats")
    a.restart()
    assert a.wait(a.execute("own"))["task_status"] in ("ERROR", "SKIPPED")
