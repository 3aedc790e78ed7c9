"""Brings SQLite up to date. Format N is made by the first N migrations: add one, and never change one."""

import sqlite3

from checkerd.base.errors import Refused

MIGRATIONS = (
    """
    CREATE TABLE tasks (
        seq INTEGER NOT NULL PRIMARY KEY, uuid TEXT NOT NULL UNIQUE, name TEXT NOT NULL, status TEXT NOT NULL,
        created REAL NOT NULL, data BLOB NOT NULL
    );
    CREATE INDEX tasks_by_name ON tasks (name, seq, status, created);
    CREATE INDEX tasks_by_status ON tasks (status, seq);
    CREATE TABLE checkpoints (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE procedures (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE series (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE schedules (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE pauses (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE facts (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    """,
    """
    CREATE TABLE outbox (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE alerts (key TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID;
    """,
)


def migrate(connection: sqlite3.Connection, path: str) -> None:
    (found,) = connection.execute("PRAGMA user_version").fetchone()
    if found > len(MIGRATIONS):
        raise Refused(
            f"{path} has database format {found}, and this checkerd reads formats up to {len(MIGRATIONS)}; "
            "install the newer checkerd again, or restore a backup of the state folder"
        )
    connection.execute("PRAGMA journal_mode = WAL")
    # The log grows while a backup reads, and SQLite would never give that room back.
    connection.execute("PRAGMA journal_size_limit = 16000000")
    for number, script in enumerate(MIGRATIONS[found:], start=found + 1):
        connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
