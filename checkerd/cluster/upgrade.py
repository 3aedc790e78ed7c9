"""Fetches into this node's own store what a release that had none kept in the cluster's database."""

import os
from contextlib import suppress

import msgspec

from checkerd.base.errors import Outage, Refused
from checkerd.base.status import Status
from checkerd.cluster.connection import Connection, Server
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import IS_UNFINISHED
from checkerd.cluster.history_copier import IS_OWN_COPY
from checkerd.cluster.identity import STORE_FACT, cluster_uuid, new_store_id
from checkerd.cluster.migrations import format_of, is_up_to_date, migrate
from checkerd.cluster.queue import VIP, posting
from checkerd.cluster.sent_tasks import SENT_FACTS, SentTask
from checkerd.cluster.shared_schedules import ZONE_FACT
from checkerd.config.settings import Settings
from checkerd.runner.node_placement import Node
from checkerd.store.database import Changes, StoreError
from checkerd.store.history import tasks_in
from checkerd.store.sqlite import SqliteDatabase, database_path
from checkerd.store.task import QueueEntry, Task

_PAGE = 2000
_OLD_SEQ_SCALE = 1000
_OWN_TASKS = f"""
    SELECT uuid, error, data FROM history WHERE {IS_OWN_COPY} AND uuid > %(after)s
    ORDER BY uuid LIMIT {_PAGE}
"""


async def fetch_own_store(settings: Settings, seat: str) -> None:
    """Makes the store unless there is one, and can be repeated if it is cut off. Raises StoreError.

    `seat` is the link which shows that this node trusted the database before. No other takes procedures from there.
    """
    state_dir = settings.places.state_dir
    if not os.path.exists(database_path(state_dir)):
        afresh = f"or to start with none of them, remove {seat}"
        try:
            if not settings.cluster.database:
                raise Refused(f"put cluster.database back for one start, {afresh}")
            connection = Connection(Server(settings.cluster.database), cluster_uuid(Node(settings).uuid))
            if not (await format_of(connection) and await connection.ask("SELECT 1 FROM nodes WHERE uuid = %(node)s")):
                raise Refused(f"{connection.server.name} does not know this node; mend cluster.database, {afresh}")
            await _fetch(connection, state_dir)
        except Refused as error:
            raise StoreError(f"this node's schedules and runs are still in the cluster's database: {error}") from None
        with suppress(Outage):
            await connection.ask("DELETE FROM unfetched WHERE node = %(node)s")
        await connection.close()
    os.unlink(seat)


async def _fetch(connection: Connection, state_dir: str) -> None:
    if not await is_up_to_date(connection):
        await migrate(connection)
    store_id, draft_dir = new_store_id(), f"{state_dir}/draft"
    await connection.transact(
        ("UPDATE nodes SET store = %(store)s, is_stopped = true WHERE uuid = %(node)s", {"store": store_id}),
        # From now on they may go on unseen, so they cannot be given up until this node has said otherwise.
        (
            f"UPDATE history SET needs_cluster = false WHERE {IS_OWN_COPY} AND {IS_UNFINISHED}",
            {},
        ),
    )
    os.makedirs(draft_dir, 0o700, exist_ok=True)
    for leftover in os.listdir(draft_dir):
        os.unlink(f"{draft_dir}/{leftover}")
    draft = SqliteDatabase(draft_dir)
    numbers, unfinished = await _fetch_tasks(connection, draft)
    changes: Changes = {"facts": {STORE_FACT: (STORE_FACT, store_id.encode())}}
    for (zone,) in await connection.ask("SELECT zone FROM cluster"):
        changes["facts"][ZONE_FACT] = ZONE_FACT, zone.encode()
    for part, stored_key, data in await connection.ask("SELECT part, key, data FROM unfetched WHERE node = %(node)s"):
        key = stored_key.decode(errors="replace")
        if part == "checkpoints":
            seq, _, entry = key.partition("/")
            key = f"{numbers[int(seq)]}/{entry}" if int(seq) in numbers else ""
        if key:
            changes.setdefault(part, {})[key] = key, data
    others = f"SELECT {COLUMNS} FROM history WHERE {IS_UNFINISHED} AND (owner <> %(node)s OR owner IS NULL)"
    for child in copies_in(await connection.ask(others)):
        if child.parent in unfinished:  # so that a cancel of its parent reaches it
            child.queue_entry = child.queue_entry or QueueEntry(VIP)
            key = SENT_FACTS + child.uuid
            changes["facts"][key] = key, msgspec.json.encode(SentTask(child, child.node or None))
    draft.write(changes)
    draft.close()
    os.rename(database_path(draft_dir), database_path(state_dir))
    os.rmdir(draft_dir)
    folder = os.open(state_dir, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


async def _fetch_tasks(connection: Connection, draft: SqliteDatabase) -> tuple[dict[int, int], set[str]]:
    """Returns each task's new number by its old one, and the ids of those that have not ended."""
    numbers: dict[int, int] = {}
    taken, unfinished, after = set[int](), set[str](), ""
    while rows := await connection.ask(_OWN_TASKS, after=after):
        after, kept = rows[-1][0], list[Task]()
        for (_, error, _), task in zip(rows, tasks_in(row[-1:] for row in rows), strict=True):
            if task.queue_entry and task.finished is None:  # it was on its way back into the queue
                await connection.transact(posting([task]))
                continue
            seq = task.seq // _OLD_SEQ_SCALE
            while seq in taken:
                seq += 1
            taken.add(seq)
            numbers[task.seq], task.seq = seq, seq
            task.has_sent = task.status != Status.SUCCESS
            if error and task.finished is None:  # it was given up, so it is resumed only to be stopped
                task.cancelled = error
            if task.finished is None:
                unfinished.add(task.uuid)
            kept.append(task)
        draft.write({"tasks": {task.seq: task.row() for task in kept}})
    return numbers, unfinished
