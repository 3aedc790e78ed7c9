"""Finds and ends waits that could never end: runs wait for tasks, and tasks for the holders of their locks."""

from collections.abc import Iterator, Mapping

from checkerd.base.stop import Stop, StopReason
from checkerd.runner.live_run import Run, lineage


def break_deadlocks(run: Run, live: Mapping[str, Run]) -> None:
    """Stops one member of each cycle of waits through this run, by choice one that is queued for a lock."""
    for cycle in _cycles(run, live):
        if any(member.lifecycle.is_cancelled for member in cycle):
            continue
        queued = [pair for pair in zip(cycle, [*cycle[1:], run], strict=True) if pair[0].is_queued]
        if not queued:
            run.cancel(Stop(StopReason.DEADLOCK, "it waits for itself, or for a task that is waiting for it"))
            continue
        victim, holder = queued[-1]
        kin = "its ancestor " if holder in lineage(live, victim.task.parent) else ""
        problem = f"it needs the lock held by {kin}'{holder.task.name}' ({holder.task.uuid}), which is waiting for it"
        victim.cancel(Stop(StopReason.DEADLOCK, f"{problem}; give one of them another lock"))


def _cycles(start: Run, live: Mapping[str, Run]) -> Iterator[list[Run]]:
    """Yields each cycle of waits through `start`, as the runs along it."""
    came_from: dict[Run, Run | None] = {start: None}
    reached = [start]
    for run in reached:
        for blocker in _blockers(run, live):
            if blocker is start:
                cycle = [run]
                while earlier := came_from[cycle[-1]]:
                    cycle.append(earlier)
                yield cycle[::-1]
            elif blocker not in came_from:
                came_from[blocker] = run
                reached.append(blocker)


def _blockers(run: Run, live: Mapping[str, Run]) -> list[Run]:
    holder = run.resources.locks.holder(run.task.lock) if run.is_queued else None
    return [blocker for task in ([holder] if holder else run.awaited) if (blocker := live.get(task))]
