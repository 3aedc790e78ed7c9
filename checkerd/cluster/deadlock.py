"""Ends waits that go in a circle through several nodes."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

import anyio
import msgspec

from checkerd.base.stop import Stop, StopReason
from checkerd.cluster.runner import ClusterRunner
from checkerd.runner.live_run import Run
from checkerd.store.database import StoreError

_INTERVAL = 1.0


class Waits(msgspec.Struct, omit_defaults=True):
    """What a run waits for, and the node's lock that it holds meanwhile. Locks are named with their node."""

    blockers: list[str]
    is_for_lock: bool = False
    holds: str | None = None


def waits_of(run: Run, runner: ClusterRunner) -> Waits | None:
    lock = run.task.lock and f"{runner.database.node} {run.task.lock}"
    if lock and run.is_queued:
        return Waits([lock], True)
    if ahead := runner.cluster_locks.behind.get(run.task.uuid):
        return Waits([ahead], True, lock)
    return Waits(run.awaited, False, lock) if run.awaited else None


async def break_deadlocks(runner: ClusterRunner) -> NoReturn:
    """Every node picks the same victim. What is stored may lag, so it must be picked twice running."""
    suspects: set[str] = set()
    while True:
        await anyio.sleep(_INTERVAL)
        earlier, suspects = suspects, set()
        with suppress(StoreError):
            # In such a circle each node has a run that waits for another node.
            entries = await runner.database.entries("waits", "") if runner.endings else {}
            suspects = _victims({task: msgspec.json.decode(data, type=Waits) for task, data in entries.items()})
        for run in filter(None, map(runner.live.get, earlier & suspects)):
            if waits := waits_of(run, runner):
                what = "a lock held by a task" if waits.is_for_lock else "a task"
                advice = "; give one of them another lock" * waits.is_for_lock
                run.cancel(
                    Stop(
                        StopReason.DEADLOCK,
                        f"it waits for {what} that, through another node, is waiting for it{advice}",
                    )
                )


def _victims(waits: dict[str, Waits]) -> set[str]:
    """One of each circle, and one that waits for a lock if there is any."""
    graph = {task: waits[task].blockers for task in sorted(waits)}
    graph |= {lock: [task] for task in sorted(waits) if (lock := waits[task].holds)}
    victims = set()
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as circle:
            victim = max(waits.keys() & circle.args[1], key=lambda task: (waits[task].is_for_lock, task))
            victims.add(victim)
            del graph[victim]
        else:
            return victims
