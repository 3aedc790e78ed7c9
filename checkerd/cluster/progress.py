"""Says what other nodes can see of a run that is under way."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from checkerd.base.task_record import TaskRecord
from checkerd.base.times import iso_time
from checkerd.cluster.database import SharedDatabase
from checkerd.language.values import shorten
from checkerd.runner.live_run import Run

_LONGEST_TEXT = 4096
_REMOTE_STATES = """
    SELECT history.uuid, progress, owner IS NULL, needs_cluster, nodes.name, COALESCE(is_stopped, false),
        COALESCE(silent_at < now(), false), extract(epoch FROM seen_at)::float
    FROM history LEFT JOIN nodes ON nodes.uuid = COALESCE(owner, destination)
    WHERE history.uuid = ANY(%(ids)s::text[])
"""


class Progress(msgspec.Struct, omit_defaults=True):
    """Holds what changes far more often than the task's record. Its copy may lag a moment."""

    step: str | None = None
    waiting_for: str | None = None
    question: str | None = None
    is_in_finally: bool = False

    @classmethod
    def of(cls, run: Run) -> "Progress":
        step, reason = run.lifecycle.step_name if run.task.started else None, run.waiting_for
        return cls(step, reason and shorten(reason, _LONGEST_TEXT), run.question, run.state.verdict is not None)


class Waits(msgspec.Struct, omit_defaults=True):
    """Says what a run waits for, and the node's lock that it holds meanwhile. Locks are named with their node."""

    blockers: list[str]
    is_for_lock: bool = False
    holds: str | None = None

    @classmethod
    def of(cls, run: Run, node: str) -> "Waits | None":
        lock = run.task.lock and f"{node} {run.task.lock}"
        if lock and run.is_queued:
            return cls([lock], True)
        if run.ahead_in_cluster:
            return cls([run.ahead_in_cluster], True, lock)
        return cls(run.awaited, False, lock) if run.awaited else None


class RemoteState(msgspec.Struct):
    """Says how a task stands that has not ended, and is not on this node."""

    progress: Progress
    is_unclaimed: bool
    needs_cluster: bool
    node: str | None  # None while it waits for the VIP's holder
    is_stopped: bool
    is_silent: bool
    seen_at: float | None

    @property
    def is_away(self) -> bool:
        return self.is_silent or self.is_stopped

    @property
    def is_held_in_silence(self) -> bool:
        return self.is_silent and not self.is_unclaimed

    def complete(self, record: TaskRecord) -> None:
        """Fills in the fields of the task's record that its row does not have."""
        record["waiting_for"] = self.progress.waiting_for
        if self.is_away:
            state = "stopped" if self.is_stopped else "silent"
            record["waiting_for"] = f"the node '{self.node}', which has been {state} since {iso_time(self.seen_at)}"
        elif self.is_unclaimed:
            record["waiting_for"] = f"the node '{self.node}' to take it" if self.node else "a node that holds the VIP"
        record["question"] = None if self.is_away else self.progress.question
        record["step"] = self.progress.step or record["step"]
        record["node_silent"] = self.is_held_in_silence
        record["can_be_given_up"] = self.is_held_in_silence and self.needs_cluster


async def remote_states(database: SharedDatabase, task_ids: Sequence[str]) -> dict[str, RemoteState]:
    rows = await database.ask(_REMOTE_STATES, ids=list(task_ids)) if task_ids else []
    return {task_id: RemoteState(_progress_in(progress), *rest) for task_id, progress, *rest in rows}


def _progress_in(data: bytes) -> Progress:
    with suppress(ValueError, msgspec.DecodeError):
        return msgspec.json.decode(data, type=Progress)
    return Progress()
