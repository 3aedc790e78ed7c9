"""Builds the statements that send a task to a node, and those that ask something of another node's task."""

from collections.abc import Sequence

import msgspec

from checkerd.base.stop import Stop, cancelled
from checkerd.cluster.connection import Statement, as_text
from checkerd.store.task import Task

VIP = "vip"  # the destination that stands for the VIP's holder


class Cancel(msgspec.Struct, tag=True):
    reason: str
    force: bool = False

    @property
    def stop(self) -> Stop:
        """Returns it as a cancel, whatever the row says."""
        return cancelled(self.reason.partition(": ")[2])


class Approve(msgspec.Struct, tag=True):
    step: str
    who: str
    approvals: int  # how many it had then, so that a step which asks again is not approved again


class GivenUp(msgspec.Struct, tag=True):
    message: str
    is_counted: bool = False  # by the node that gave it up, which has told the notifiers too


class Retried(msgspec.Struct, tag=True):
    retry_id: str


Request = Cancel | Approve | GivenUp | Retried


def posting(tasks: Sequence[Task], only_if: Statement = ("SELECT NULL::text", {})) -> Statement:
    """Returns a statement that gives the rows of `only_if`, and queues the tasks whose ids those are, or all for NULL.

    A task that this node owns and has not started goes back into the queue. Any other with the same id stays as it is.
    """
    sql = f"""
        WITH allowed (id) AS ({only_if[0]}), posted AS (
            INSERT INTO history (seq, uuid, name, status, created, data, destination)
            SELECT * FROM unnest(
                %(seq)s::bigint[], %(ids)s::text[], %(names)s::text[], %(statuses)s::text[], %(created)s::float[],
                %(data)b::bytea[], %(destinations)s::text[]
            ) AS new (seq, uuid) WHERE EXISTS (SELECT FROM allowed WHERE id IS NULL OR id = uuid)
            ON CONFLICT (uuid) DO UPDATE SET owner = NULL, destination = excluded.destination, data = excluded.data,
                progress = '', waits = '', needs_cluster = true
            WHERE history.owner = %(node)s AND history.status = 'PENDING'
        )
        SELECT 1 FROM allowed
    """
    rows = [(*task.row(), task.queue_entry and task.queue_entry.destination) for task in tasks]
    names = "seq", "ids", "names", "statuses", "created", "data", "destinations"
    return sql, {**only_if[1], **dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))}


def asking(task_id: str, request: Request, condition: str = "TRUE") -> Statement:
    """Returns a statement that leaves the request for the task's owner, if the task's row meets the condition."""
    sql = f"""
        INSERT INTO requests (task, data)
        SELECT uuid, %(request)s FROM history WHERE uuid = %(task)s AND owner IS DISTINCT FROM '' AND {condition}
    """
    return sql, {"task": task_id, "request": msgspec.json.encode(request)}


def ending_in_queue(task_id: str, stop: Stop, condition: str) -> Statement:
    """Returns a statement that ends a task which no node has taken up, if its row meets the condition."""
    sql = f"""
        UPDATE history SET status = %(status)s, error = %(error)s, ended = extract(epoch FROM now()), owner = '',
            destination = NULL
        WHERE uuid = %(task)s AND destination IS NOT NULL AND {condition}
    """
    return sql, {"task": task_id, "status": str(stop.status), "error": as_text(stop.error)}


def cancelling(task_id: str, cancel: Cancel) -> list[Statement]:
    """Returns the statements that cancel a task. One that no node has claimed ends at once."""
    return [ending_in_queue(task_id, cancel.stop, "owner IS NULL"), asking(task_id, cancel)]
