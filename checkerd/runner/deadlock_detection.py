"""Ends waits that never could: runs wait for tasks, and tasks for the holders of their locks."""

from collections.abc import Iterator, Mapping

from checkerd.base.stop import Stop, StopReason
from checkerd.runner.live_run import Run, lineage


def break_deadlocks(run: Run, live: Mapping[str, Run]) -> None:
    """For a run that has just begun to wait. In each circle through it, one that is queued for a lock fails."""
    for circle in _circles(run, live):
        if any(member.is_cancelled for member in circle):
            continue
        queued = [pair for pair in zip(circle, [*circle[1:], run], strict=True) if pair[0].is_queued]
        if not queued:
            run.cancel(Stop(StopReason.DEADLOCK, "it waits for itself, or for a task that is waiting for it"))
            continue
        victim, holder = queued[-1]
        kin = "its ancestor " if holder in lineage(live, victim.task.parent) else ""
        problem = f"it needs the lock held by {kin}'{holder.task.name}' ({holder.task.uuid}), which is waiting for it"
        victim.cancel(Stop(StopReason.DEADLOCK, f"{problem}; give one of them another lock"))


def _circles(start: Run, live: Mapping[str, Run]) -> Iterator[list[Run]]:
    """Each as the runs along it, from `start`."""
    came_from: dict[Run, Run | None] = {start: None}
    reached = [start]
    for run in reached:
        for blocker in _blockers(run, live):
            if blocker is start:
                circle = [run]
                while earlier := came_from[circle[-1]]:
                    circle.append(earlier)
                yield circle[::-1]
            elif blocker not in came_from:
                came_from[blocker] = run
                reached.append(blocker)


def _blockers(run: Run, live: Mapping[str, Run]) -> list[Run]:
    holder = run.resources.locks.holder(run.task.lock) if run.is_queued else None
    return [blocker for task in ([holder] if holder else run.awaited) if (blocker := live.get(task))]
