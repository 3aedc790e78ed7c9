"""The PostgreSQL servers and poolers that a node works with, and those that it refuses."""

import shutil
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from checkerd.cluster.connection import unfitness_of
from tests.cluster.nodes import doing
from tests.harness import until

POOLER = """
[databases]
* = host={folder}
[pgbouncer]
listen_port = 6432
unix_socket_dir = {folder}
auth_type = trust
auth_file = {folder}/users.txt
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


@contextmanager
def pooler_for(server):
    if not (program := shutil.which("pgbouncer", path="/usr/sbin:/usr/bin")):
        pytest.skip("needs pgbouncer")
    (server.folder / "users.txt").write_text(f'"{server.user}" ""\n')
    (server.folder / "pooler.ini").write_text(POOLER.format(folder=server.folder))
    with subprocess.Popen([program, "--quiet", "pooler.ini"], **server.options) as pooler:
        try:
            until((server.folder / ".s.PGSQL.6432").exists)
            yield "&port=6432"
        finally:
            pooler.kill()


def test_nodes_keep_their_identities_through_a_transaction_pooler(make_cluster, shared_postgres):
    with pooler_for(shared_postgres) as port:
        a, b, c = cluster = make_cluster("abc", shared_postgres.new_database() + port)
        cluster.write("job", doing("here job", "lock-scope: cluster, overlap: queue"))
        cluster.write("leased", doing("here leased", "run-on-vip: true"))
        cluster.start()
        tasks = [node.execute("job", "--node", target) for node in cluster for target in "abc"]
        assert [task["worker_node"] for task in b.json("task", "wait", *tasks)] == [*"abc"] * 3
        assert c.wait(c.execute("leased"))["worker_node"] == cluster.vip_holder(b).name
        assert sorted(a.marks[:-1]) == [f"job on {node}" for node in "aaabbbccc"]
        b.json("procedure", "pause", "leased")
        until(lambda: a.listed()["leased"]["paused"])
        assert cluster.states(c) == dict.fromkeys("abc", "up") and "event=fault" not in a.daemon_log


def test_a_node_has_two_connections_and_minds_no_setting_of_the_server_s(make_cluster):
    a, b = cluster = make_cluster()
    ((name,),) = cluster.sql("SELECT current_database()")
    for setting in "DateStyle = 'German, DMY'", "default_transaction_isolation = serializable", "bytea_output = escape":
        cluster.sql(f"ALTER DATABASE {name} SET {setting}")
    cluster.write("job", doing("here job", "lock-scope: cluster"))
    cluster.start()
    assert a.json("procedure", "execute", "job", "--node", "b", "--wait")["task_status"] == "SUCCESS"
    assert a.checker("task", "logs", "job", "--stdout").stdout == "job on b\n" and cluster.states(b) == {
        "a": "up",
        "b": "up",
    }
    sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'checkerd'"
    assert cluster.sql(sql) == [(4,)]


def test_an_old_server_is_refused_by_its_version():
    def server(number, text):
        return SimpleNamespace(
            server_version=number, parameter_status={"server_version": text, "server_encoding": "UTF8"}.get
        )

    assert unfitness_of(server(110022, "11.22")) == "is PostgreSQL 11.22; checkerd needs 12 or later"
    assert unfitness_of(server(120000, "12.0")) is None


def test_a_refusal_stops_only_a_node_that_has_never_been_in(make_cluster):
    a, b = cluster = make_cluster()
    a.write("job", doing("here job"))
    a.start()
    a.stop()
    cluster.sql("INSERT INTO formats VALUES (99)")
    b.launch()
    assert b.daemon.wait(30) == 2 and "has format 99" in b.daemon_log
    a.start()
    assert "has format 99" in a.json("status")["faults"][0] and a.wait(a.execute("job"))["task_status"] == "SUCCESS"


def test_a_url_that_cannot_be_read_is_not_repeated(site):
    urls = [f"postgresql://me:{password}@db/x" for password in ("hunter2%zz", "hun@ter2", "hun/ter2", "h@un:ter2")]
    for url in (*urls, "mysql://me:hunter2@db/x"):
        site.configure(f"cluster: {{database: '{url}'}}")
        done = subprocess.run("checkerd", env=site.env, capture_output=True, text=True, timeout=60)
        assert done.returncode and "checkerd: " in done.stderr
        assert "ter2" not in done.stderr and "Traceback" not in done.stderr


def test_a_database_that_cannot_hold_any_text_is_refused(make_cluster, shared_postgres):
    shared_postgres.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    (a,) = make_cluster("a", shared_postgres.url.replace("/postgres?", "/latin?"))
    a.launch()
    assert a.daemon.wait(30) == 2 and "--encoding UTF8" in a.daemon_log
