"""Tasks on their way to a node, and what one node asks of another's tasks. Each statement is safe to repeat."""

import time

import msgspec

from checkerd.base.status import UNFINISHED, Status
from checkerd.store.database import Statement, status_list
from checkerd.store.history import tasks_in
from checkerd.store.postgres.database import THIS_NODE, PostgresDatabase
from checkerd.store.postgres.migrations import CHANNEL
from checkerd.store.task import VIP, Task

_MOST_CLAIMED = 500
_CLAIM = f"""
    WITH claimed AS (
        SELECT seq FROM tasks WHERE destination IN ({THIS_NODE}, '{VIP}')
            AND (owner = {THIS_NODE} OR (owner IS NULL AND (destination = {THIS_NODE} OR ?)))
        ORDER BY seq LIMIT {_MOST_CLAIMED} FOR UPDATE SKIP LOCKED
    )
    UPDATE tasks SET owner = {THIS_NODE} WHERE seq IN (SELECT seq FROM claimed) RETURNING data
"""
_COLUMNS = "seq, uuid, name, status, created, data, destination, owner"


class Cancel(msgspec.Struct, tag=True):
    reason: str
    force: bool = False


class Approve(msgspec.Struct, tag=True):
    step: str
    who: str
    approvals: int  # how many it had then, so that a step which asks again is not approved again


Request = Cancel | Approve


class Queue:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    async def post(self, tasks: list[Task], only_if: Statement = ("SELECT", ())) -> bool:
        """`only_if` is a statement that is made with it. Unless that gives a row, nothing is posted."""
        condition, parameters = only_if[0], list(only_if[1])
        rows = ",".join(["(?::bigint, ?, ?, ?, ?::float, ?::bytea, ?, NULL)"] * len(tasks))
        for task in tasks:
            assert task.posting
            task.posting.sender = self._database.node
            parameters += [*task.row(), task.posting.destination]
        sql = f"""
            WITH allowed AS ({condition}), posted AS (
                INSERT INTO tasks ({_COLUMNS}) SELECT * FROM (VALUES {rows}) new WHERE EXISTS (SELECT FROM allowed)
                ON CONFLICT DO NOTHING
            )
            SELECT 1 FROM allowed
        """
        return bool(await self._database.look_up(sql, parameters))

    async def post_retry(self, task: Task, failed: Task) -> bool:
        """False if another node was first to retry it."""
        marked = msgspec.json.encode(msgspec.structs.replace(failed, retried_as=task.uuid))
        rows = await self._database.look_up("SELECT data FROM tasks WHERE seq = ?", [failed.seq])
        if not rows or tasks_in(rows)[0].retried_as not in (failed.retried_as, task.uuid):
            return False
        sql = "UPDATE tasks SET data = ?1 WHERE seq = ?2 AND data IN (?1, ?3) RETURNING 1"
        return await self.post([task], (sql, [marked, failed.seq, rows[0][0]]))

    async def claim(self, *, holds_vip: bool) -> list[Task]:
        """Oldest first, with those that were claimed before and not taken up."""
        return sorted(tasks_in(await self._database.look_up(_CLAIM, [holds_vip])), key=lambda task: task.seq)

    async def give_back(self, task: Task) -> None:
        assert task.posting
        sql = f"""
            WITH back AS (
                UPDATE tasks SET owner = NULL, destination = ?
                WHERE seq = ? AND owner = {THIS_NODE} AND status = 'PENDING' RETURNING uuid
            )
            DELETE FROM locks WHERE task IN (SELECT uuid FROM back)
        """
        await self._database.look_up(sql, [task.posting.destination, task.seq])

    async def is_being_read(self, node: str) -> bool:
        sql = "SELECT 1 FROM nodes WHERE uuid = ? AND NOT is_stopped AND silent_at > now()"
        return bool(await self._database.look_up(sql, [node]))

    async def unclaimed(self, name: str, made_before: float) -> list[Task]:
        sql = """
            SELECT data FROM tasks WHERE destination IS NOT NULL AND owner IS NULL AND name = ? AND created < ?
            ORDER BY seq LIMIT 1000
        """
        return tasks_in(await self._database.look_up(sql, [name, made_before]))

    async def cancel(self, task: Task, request: Cancel) -> None:
        """One that no node has claimed ends at once."""
        now = time.time()
        ended = msgspec.structs.replace(task, status=Status.CANCELLED, error=request.reason, finished=now, updated=now)
        ended.posting = None
        sql = f"""
            UPDATE tasks SET status = 'CANCELLED', data = ?, owner = {THIS_NODE}, destination = NULL
            WHERE seq = ? AND owner IS NULL
        """
        await self._database.transact((sql, [msgspec.json.encode(ended), task.seq]), _asking(task.uuid, request))

    async def ask(self, task_id: str, request: Request) -> None:
        await self._database.transact(_asking(task_id, request))

    async def requests(self) -> list[tuple[int, str, Request]]:
        """Those for this node's tasks: the request's id, the task's, and what is asked."""
        sql = f"SELECT id, task, requests.data FROM requests JOIN tasks ON uuid = task WHERE owner = {THIS_NODE}"
        rows = await self._database.look_up(f"{sql} ORDER BY id")
        return [(number, task, msgspec.json.decode(data, type=Request)) for number, task, data in rows]

    async def settle(self, requests: list[int]) -> None:
        await self._database.look_up("DELETE FROM requests WHERE id = ANY(?::bigint[])", [requests])


def watching(task_id: str) -> Statement:
    """Gives its owner unless it has ended. The end is then announced, and takes its lock and requests away."""
    return (
        f"UPDATE tasks SET is_watched = true WHERE uuid = ?1 AND status IN {status_list(UNFINISHED)} RETURNING owner",
        [task_id],
    )


def _asking(task_id: str, request: Request) -> Statement:
    sql = f"""
        WITH watched AS ({watching(task_id)[0]}),
            asked AS (INSERT INTO requests (task, data) SELECT ?1, ?2 FROM watched)
        SELECT pg_notify('{CHANNEL}', 'mail ' || owner) FROM watched WHERE owner IS NOT NULL
    """
    return sql, [task_id, msgspec.json.encode(request)]
