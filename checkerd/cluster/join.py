"""Carries a lone node's SQLite history into its cluster."""

import os
from collections.abc import Iterator

import msgspec

from checkerd.base.errors import Refused
from checkerd.base.file_lock import FileLock
from checkerd.cluster.entrance import Entrance, enter
from checkerd.cluster.roster import Roster
from checkerd.config.settings import Settings
from checkerd.language.values import Json
from checkerd.runner.node_placement import Node
from checkerd.store.database import Changes
from checkerd.store.history import tasks_in
from checkerd.store.sqlite import SqliteDatabase, database_path

_TABLES = ("procedures", "series", "schedules", "pauses", "facts", "outbox", "alerts")
_PAGE = 2000


async def join(settings: Settings) -> dict[str, Json]:
    """Safe to run again if it is cut off: no daemon starts until the file is set aside, at the end."""
    state_dir = settings.places.state_dir
    path, node = database_path(state_dir), Node(settings)
    if not settings.cluster.database:
        raise Refused(f"there is no cluster to join; set cluster.database in {settings.path}")
    if not os.path.exists(path) and os.access(state_dir, os.X_OK):
        raise Refused(f"there is no history in {path} to carry over; just start checkerd")
    if not FileLock.take(f"{state_dir}/state.lock", "checker cluster join"):
        raise Refused("checkerd is running; stop it, join, and start it again. Its commands go on meanwhile")
    old = SqliteDatabase(state_dir)
    entrance = await enter(settings)
    try:
        for changes in _pages(old, entrance, node.name):
            entrance.database.write(changes)
    finally:
        await Roster(entrance.database, node).leave(entrance.seat)
    tasks, schedules = (old.read_now(f"SELECT count(*) FROM {table}")[0][0] for table in ("tasks", "schedules"))
    old.close()
    os.rename(path, kept := f"{path}.joined")
    return {"node": node.name, "tasks": tasks, "schedules": schedules, "kept_as": kept}


def _pages(old: SqliteDatabase, entrance: Entrance, node_name: str) -> Iterator[Changes]:
    def renumbered(seq: int) -> int:
        return seq * entrance.database.seq_scale + entrance.database.seq_offset

    last = 0
    while tasks := tasks_in(old.read_now("SELECT data FROM tasks WHERE seq > ? ORDER BY seq LIMIT ?", [last, _PAGE])):
        last = tasks[-1].seq
        entries = (each for task in tasks for each in old.entries_now("checkpoints", f"{task.seq}/").items())
        moved = {f"{renumbered(int(seq))}/{rest}": data for key, data in entries for seq, rest in [key.split("/", 1)]}
        rows = [msgspec.structs.replace(task, seq=renumbered(task.seq), node=node_name).row() for task in tasks]
        yield {"tasks": {row[0]: row for row in rows}, "checkpoints": {row[0]: row for row in moved.items()}}
    yield {table: {row[0]: row for row in old.entries_now(table).items()} for table in _TABLES}
