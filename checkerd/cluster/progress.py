"""What other nodes can see of the runs on this one."""

from collections.abc import Sequence

import msgspec

from checkerd.base.times import iso_time
from checkerd.language.values import Json, shorten
from checkerd.runner.live_run import Run
from checkerd.store.postgres.database import PostgresDatabase
from checkerd.store.task import Task

_LONGEST_TEXT = 4096
_WHEREABOUTS = """
    SELECT tasks.uuid, owner IS NULL, nodes.name, is_stopped, silent_at < now(), extract(epoch FROM seen_at)::float,
        progress.data
    FROM tasks LEFT JOIN nodes ON nodes.uuid = COALESCE(owner, destination) LEFT JOIN progress ON key = tasks.uuid
    WHERE tasks.uuid = ANY(?)
"""


class Progress(msgspec.Struct, omit_defaults=True):
    """It changes far more often than the task's row, and may lag a moment."""

    step: str | None = None
    step_number: int = 0
    waiting_for: str | None = None
    question: str | None = None
    is_in_finally: bool = False

    @classmethod
    def of(cls, run: Run) -> "Progress":
        reason = run.waiting_for
        return cls(
            run.lifecycle.step_name if run.task.started else None,
            run.state.position.step,
            reason and shorten(reason, _LONGEST_TEXT),
            run.question,
            run.state.verdict is not None,
        )


class Whereabouts(msgspec.Struct):
    """Of a task that has not ended, and is not on this node."""

    is_unclaimed: bool
    node: str | None  # None while it waits for the VIP's holder
    is_stopped: bool
    is_silent: bool
    seen_at: float | None
    progress: Progress

    @property
    def is_away(self) -> bool:
        return self.is_silent or self.is_stopped

    def fields(self) -> dict[str, Json]:
        """Those of the task's record that its row does not have."""
        waiting_for = self.progress.waiting_for
        if self.is_away:
            state = "stopped" if self.is_stopped else "silent"
            waiting_for = f"the node '{self.node}', which has been {state} since {iso_time(self.seen_at)}"
        elif self.is_unclaimed:
            waiting_for = f"the node '{self.node}' to take it" if self.node else "a node that holds the VIP"
        return {
            "waiting_for": waiting_for,
            "question": None if self.is_away else self.progress.question,
            "node_silent": self.is_silent and not self.is_unclaimed,
        } | ({"step": self.progress.step} if self.progress.step else {})


async def whereabouts(database: PostgresDatabase, tasks: Sequence[Task]) -> dict[str, Whereabouts]:
    rows = await database.look_up(_WHEREABOUTS, [[task.uuid for task in tasks]]) if tasks else []
    return {
        task: Whereabouts(
            is_unclaimed,
            node,
            bool(is_stopped),
            bool(is_silent),
            seen_at,
            msgspec.json.decode(data or b"{}", type=Progress),
        )
        for task, is_unclaimed, node, is_stopped, is_silent, seen_at, data in rows
    }
