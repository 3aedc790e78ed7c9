"""A version that was stored before a check was added stays in force."""

import sqlite3
from contextlib import closing

from tests.harness import until

JOB = """
steps:
  wait: {action: {apicall: gate job}}
  tell: {action: {metric: {name: job_up, value: 0}}}
config: {notify: {mail: ops@example.com, on: success, message: 'ran {{ @run.task_steps_total }}'}}
"""


def test_a_taken_gauge_name_and_an_unknown_field_stop_neither_a_run_nor_the_last_good_version(site):
    site.tool("sendmail", 'mark "$(tail -n 1)"')
    site.write("job", JOB)
    site.start()
    under_way = site.execute("job")
    site.reach_gate("job")
    site.stop()
    site.write("job", JOB.replace("job_up", "up").replace("task_steps_total", "nothing"))
    with closing(sqlite3.connect(site.root / "state/checkerd.db")) as database, database:
        for table in ("checkpoints", "procedures"):
            text = "replace(replace(data, 'job_up', 'up'), '@run.task_steps_total', '@run.nothing')"
            database.execute(f"UPDATE {table} SET data = CAST({text} AS BLOB)")
    site.open_gate("job")
    site.start()
    assert site.wait(under_way)["task_status"] == site.wait(site.execute("job"))["task_status"] == "SUCCESS"
    assert "job_up" in site.listed()["job"]["error"]
    until(lambda: site.marks.count("ran null") == 2 and site.metrics().get(("runs_total", "job", "success")) == 2)
    assert not [key for key in site.metrics() if key[0] in ("up", "job_up")]
