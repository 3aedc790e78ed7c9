import sqlite3
import subprocess
from contextlib import closing

import pytest

from checkerd.store.migrations import MIGRATIONS
from tests.harness import until
from tests.store.dump_format import FORMATS, PROCEDURES


def make_database(site, script):
    (site.root / "state").mkdir()
    with closing(sqlite3.connect(site.root / "state/checkerd.db")) as database:
        database.executescript(script)


@pytest.mark.parametrize("number", range(1, len(MIGRATIONS) + 1))
def test_every_format_opens_whole(site, number):
    make_database(site, (FORMATS / f"{number}.sql").read_text())
    for name in PROCEDURES:
        site.write(name, "broken, so that the stored version is the one in force")
    site.tool("sendmail", 'cat >>"$SITE/mail"')
    site.configure("notifiers: {ops: {mail: ops@example.com}}")
    site.open_gate("g")
    (site.root / "mended").touch()
    site.start()
    assert site.show("done")["task_message"] == "привет"
    assert site.wait("midway")["task_message"] == "one\ntwo"
    assert site.json("task", "retry", "failed", "--wait")["task_status"] == "SUCCESS"
    assert site.marks == ["g", '["early"]']
    shown = site.json("procedure", "show", "done")
    (schedule,) = shown["schedules"]
    assert (schedule["cron"], schedule["timezone"], schedule["vars"]) == ("0 3 * * *", "Europe/Berlin", {"db": "b"})
    assert shown["pause_reason"] == "on hold"
    until(lambda: site.metrics().get(("runs_total", "failed", "error")) == 1)
    if number >= 2:
        until(lambda: (site.root / "mail").exists() and "failed failed on node-01" in (site.root / "mail").read_text())


def test_a_newer_format_is_refused_by_name_and_left_as_it_is(site):
    make_database(site, "PRAGMA user_version = 99")
    before = (site.root / "state/checkerd.db").read_bytes()
    done = subprocess.run(["checkerd"], env=site.env, capture_output=True, text=True, timeout=30)
    assert done.returncode == 2 and "checkerd.db has database format 99" in done.stderr
    assert (site.root / "state/checkerd.db").read_bytes() == before


def test_the_write_ahead_log_shrinks_after_it_has_grown(site):
    site.write("job", "steps: {s: {action: {const: 1}}}")
    log = site.root / "state/checkerd.db-wal"
    site.start()
    with closing(sqlite3.connect(site.root / "state/checkerd.db", isolation_level=None)) as other:
        other.executescript("CREATE TABLE filler AS SELECT zeroblob(20000000); PRAGMA wal_checkpoint")
    assert log.stat().st_size > 20_000_000
    until(lambda: site.wait(site.execute("job")) and log.stat().st_size < 20_000_000)
