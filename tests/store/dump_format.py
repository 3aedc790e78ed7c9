"""Makes the fixture of the current database format, by running the daemon until it holds one of everything."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from checkerd.store.migrations import MIGRATIONS
from tests.harness import Site, until

FORMATS = Path(__file__).with_name("formats")
PROCEDURES = {
    "done": "vars: {db: {visibility: public, default: a}}\nsteps: {s: {action: {const: 1, log: привет}}}\nconfig: {keep: {days: 99999}}",
    "failed": "steps: {s: {action: {apicall: [mark first, test -e mended]}}}\nconfig: {keep: {days: 99999}}",
    "midway": """
        vars: {seen: []}
        steps:
          early: {action: {apicall: mark early, parse: {op: push, var: seen}, log: one}}
          wait: {conditions: {apicall: gate g, attempts: {interval: 0}}, action: {apicall: "mark {{ seen }}", log: two}}
    """,
}


def dump(site):
    site.tool("sendmail", "exit 75")
    site.configure(
        "node: {name: node-01}\nnotifiers: {ops: {mail: ops@example.com, remind: 9999d}}\ndefaults: {notify: ops}"
    )
    for name, text in PROCEDURES.items():
        site.write(name, text)
    site.start()
    for name in ("done", "failed"):
        site.wait(site.execute(name))
    site.execute("midway")
    site.reach_gate("g")
    site.checker("procedure", "schedule", "done", "--cron", "0 3 * * *", "--timezone", "Europe/Berlin", "--var", "db=b")
    site.checker("procedure", "pause", "done", "--reason", "on hold")
    until(site.metrics)
    site.stop()
    site.pretend_reboot()
    with closing(sqlite3.connect(site.root / "state/checkerd.db")) as database:
        for table in ("tasks", "outbox"):
            database.execute(f"UPDATE {table} SET data = CAST(replace(data, ?, '.') AS BLOB)", [str(site.root)])
        return "\n".join([*database.iterdump(), f"PRAGMA user_version = {len(MIGRATIONS)};\n"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (FORMATS / f"{len(MIGRATIONS)}.sql").write_text(dump(Site(Path(folder))))
