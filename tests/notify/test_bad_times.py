"""Alerts while the database cannot be written, and while the clock jumps."""

import json

import pytest

from tests.daemon.test_bad_days import SmallDisk
from tests.harness import until
from tests.notify.test_fairness import hasten_tries
from tests.peers import free_port

FAILING = "steps: {s: {action: {apicall: 'false'}}}"


def test_a_database_that_cannot_be_written_is_told_of_once_and_so_is_its_return(site, web, root_only):
    site.configure(
        f"""
        notifiers:
          chat: {{url: 'json://{web.address}/chat', after-failures: 3, message: ignored}}
          ping: {{healthchecks: 'http://{web.address}/ping', on: [failure, recovery]}}
        defaults: {{notify: [chat, ping]}}
        """
    )
    site.write("job", FAILING)
    disk = SmallDisk(site, "state")
    site.start(*disk.launcher)
    disk.fill()
    assert "nothing was started" in site.checker("procedure", "execute", "job").stderr
    until(lambda: len(web.paths) == 2)
    disk.free()
    until(lambda: len(web.paths) == 3 and not site.json("status")["notifications_pending"])
    assert sorted(web.paths) == ["/chat", "/chat", "/ping/fail"]
    trouble, relief = (json.loads(each.body) for each in web.requests if each.path == "/chat")
    assert "cannot write its database" in trouble["title"] and "disk is full" in trouble["message"]
    assert "again" in relief["title"]


def test_a_daemon_that_cannot_open_its_database_says_so_once_however_often_it_is_started(site, web):
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}'}}}}")
    (site.root / "state").mkdir()
    (site.root / "state/checkerd.db").write_text("not a database\n" * 100)
    for status in (503, 200, 200):
        web.status = status
        site.launch()
        assert site.daemon.wait(30) == 1
    assert [each.status for each in web.requests] == [503, 200] and "checkerd.db" in web.requests[1].body
    assert "Traceback" not in site.daemon_log


def test_a_node_that_starts_without_its_cluster_says_so(site, web):
    site.configure(
        f"""
        cluster: {{database: 'postgresql://127.0.0.1:{free_port()}/checkerd'}}
        defaults: {{notify: {{healthchecks: 'http://{web.address}'}}}}
        """
    )
    site.launch()
    assert until(lambda: web.paths) == ["/fail"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_jumps_far_ahead_drops_no_waiting_alert(site, web, restarts):
    site.use_fake_clock()
    site.set_clock("2031-01-01T00:00:00")
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}', on: failure}}}}")
    site.write("job", FAILING)
    web.status = 503
    hasten_tries(site)
    site.start()
    site.execute("job")
    until(lambda: web.requests)
    site.set_clock("2031-02-10T00:00:00")
    if restarts:
        site.restart()
    tries = len(web.requests)
    until(lambda: len(web.requests) > tries + 1 or not site.json("status")["notifications_pending"])
    site.set_clock("2031-01-01T00:01:00")
    web.status = 200
    assert until(lambda: web.paths) == ["/fail"]


@pytest.mark.parametrize("runner", ["daemon", "wrapper"])
def test_a_clock_that_jumps_far_ahead_neither_hastens_nor_delays_a_reminder(site, web, runner):
    site.use_fake_clock()
    site.set_clock("2031-01-01T00:00:00")
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}', on: failure, remind: 6h}}}}")
    site.write("job", FAILING)
    if runner == "daemon":
        site.start()
    counts = []
    for moment in ("01-01T00", "02-10T00", "01-01T01", "01-01T07"):
        site.set_clock(f"2031-{moment}:00:00")
        if runner == "daemon":
            site.wait(site.execute("job"))
            until(lambda: not site.json("status")["notifications_pending"])
        else:
            site.wrap("false")
        counts.append(len(web.paths))
    assert counts == [1, 1, 1, 2]
