import re
import signal

import pytest

from tests.cluster.conftest import make_cluster  # noqa: F401
from tests.cluster.nodes import KEY
from tests.harness import until
from tests.metrics.monitoring import hours_ago
from tests.postgres import PostgresServer
from tests.web.dashboard import Dashboard

JOB = "steps: {s: {action: {shell: '%s'}}}\nconfig: {%s}"


@pytest.fixture
def start(make_cluster):  # noqa: F811
    def start(files, names="ab", **settings):
        """`files` are by name; those called NODE/name are on one node. The dashboard is on the first."""
        cluster = make_cluster(names, **settings)
        for path, text in files.items():
            node, _, name = path.rpartition("/")
            (cluster.nodes[node] if node else cluster).write(name, text)
        first = cluster.nodes[names[0]]
        first.configure(first.identity + "web: {actions: true}")
        cluster.start()
        return *cluster, Dashboard(first).with_session()

    return start


def jobs(browser):
    return {job["name"]: job for job in browser.get("/api/v1/procedures").json()["jobs"]}


def troubles(browser):
    return {name: job["nodes_by_state"] for name, job in jobs(browser).items()}


def test_the_jobs_of_every_node_show_with_where_their_trouble_is(start):
    a, b, browser = start(
        {
            "each": JOB % ("echo said on $NODE; test $NODE = a", ""),
            "placed": JOB % ("false", "run-on-node: b"),
            "b/asks": "steps: {s: {approve: 'Go on b?'}}",
            "a/differs": JOB % ("true", ""),
            "b/differs": "steps: [",
        },
        key=KEY,
    )
    assert browser.post("/procedures/each/run", data={"node": "b", "now": "on"}).status_code == 303
    failed = a.wait(a.tasks()[0]["task_uuid"])["task_uuid"]
    a.wait(a.execute("each"))
    a.wait(a.execute("placed"))
    asking = b.execute("asks")
    b.wrap("--name", "cronjob", "false")
    wanted = {name: {"failing": ["b"]} for name in ("each", "placed", "cronjob")} | {"differs": {"broken": ["b"]}}
    with hours_ago(b, 9):
        b.wrap("--name", "forgotten", "--schedule", "@hourly", "true")
    wanted["forgotten"] = {"overdue": ["b"]}
    until(lambda: troubles(browser) == wanted | {"asks": {"approval": ["b"], "running": ["b"]}})
    assert jobs(browser)["placed"]["failing_instances"] == 1
    assert all(words in browser.get("/").text for words in ("Failing on b", "only on b", "Go on b?", 'href="/nodes"'))
    assert "does not load on b" in (page := browser.get("/procedures/differs").text) and "faulty" not in page
    assert "Go on b?" in browser.get("/procedures/asks").text
    for name, nodes in {"each": ["a", "b"], "asks": ["b"], "placed": []}.items():
        assert re.findall('<option value="(.)"', browser.get(f"/procedures/{name}/run").text) == nodes

    # Both nodes are on this machine, so the other's folder is changed to show that it is not what is read.
    for path in (b.root / "log").rglob("*"):
        if path.is_file():
            path.write_text("not for other nodes")
    assert "said on b" in (page := browser.get(f"/tasks/{failed}").text) and 'id="step-1"' in page
    assert browser.get(f"/api/v1/tasks/{failed}/logs/stdout/raw").text == "said on b\n"
    assert f'href="/tasks/{failed}#timeline"' in browser.get("/procedures/each").text

    retried = browser.post(f"/tasks/{failed}/retry", data={"node": "a"}).headers["Location"].rpartition("/")[2]
    assert a.wait(retried)["task_status"] == "SUCCESS"
    browser.post(f"/tasks/{asking}/approve")
    until(lambda: troubles(browser) == wanted | {"asks": {}})
    (b.procedures / "asks.yaml").unlink()
    until(lambda: troubles(browser) == wanted)
    b.stop()
    (b.procedures / "differs.yaml").unlink()
    b.start()
    until(lambda: troubles(browser) == wanted | {"differs": {}})
    b.stop()
    a.checker("node", "forget", "b")
    assert {name: job["nodes"] for name, job in jobs(browser).items()} == {
        n: ["a"] for n in ("each", "placed", "differs")
    }


def test_a_silent_node_s_run_can_be_given_up_and_its_old_failure_does_not_linger(start):
    a, b, browser = start({"slow": JOB % ("gate slow", ""), "moves": JOB % ("test $NODE = a", "run-on-node: b")})
    a.wait(a.execute("moves"))
    task = a.execute("slow", "--node", "b")
    until(lambda: troubles(browser) == {"slow": {"running": ["b"]}, "moves": {"failing": ["b"]}})
    page = browser.get(f"/tasks/{task}").text
    assert "output is on the node &#39;b&#39;" in page and "At step" in page and "Give up" not in page
    assert browser.post(f"/tasks/{task}/give-up").status_code == 400

    b.stop(signal.SIGKILL)
    until(lambda: "does not stop its command" in browser.get(f"/tasks/{task}").text)
    assert [node["state"] for node in browser.get("/api/v1/nodes").json()] == ["up", "silent"]
    assert "Silent" in browser.get("/nodes").text and "Node silent" in browser.get("/tasks").text
    assert troubles(browser)["slow"] == {"stuck": ["b"]}
    assert "given up by" in browser.post(f"/tasks/{task}/give-up", follow_redirects=True).text
    a.write("moves", JOB % ("test $NODE = a", "run-on-node: a"))
    a.checker("reload")
    a.wait(a.execute("moves"))
    assert troubles(browser) == {"slow": {}, "moves": {}}


def test_with_the_database_away_the_pages_say_so_and_keep_what_they_knew(start):
    with PostgresServer() as server:
        _, b, browser = start({"b/bad": "steps: ["}, database=server.new_database())
        until(lambda: troubles(browser) == {"bad": {"broken": ["b"]}})
        server.stop()
        until(lambda: "database is away" in browser.get("/").text)
        assert troubles(browser) == {"bad": {"broken": ["b"]}}
        assert all("database is away" in browser.get(path).text for path in ("/nodes", "/procedures/bad"))
        assert "database is away" in (page := browser.get("/tasks")).text and page.status_code == 200
        b.write("bad", JOB % ("true", ""))
        server.start()
        until(lambda: troubles(browser) == {"bad": {}} and "database is away" not in browser.get("/").text)
