"""Ends waits that go in a circle through several nodes."""

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn

import anyio
import msgspec

from checkerd.base.errors import Refused
from checkerd.base.stop import Stop, StopReason
from checkerd.cluster.database import IS_UNFINISHED, SharedDatabase
from checkerd.cluster.endings import Endings
from checkerd.cluster.progress import Waits
from checkerd.runner.live_run import Run

_INTERVAL = 1.0
_WAITS = f"SELECT uuid, waits FROM history WHERE {IS_UNFINISHED} AND waits <> ''"


async def break_deadlocks(live: dict[str, Run], database: SharedDatabase, endings: Endings) -> NoReturn:
    """Stops one run of each circle. Every node picks the same one, and twice running, since the copies may lag."""
    suspects: set[str] = set()
    while True:
        await anyio.sleep(_INTERVAL)
        earlier, suspects = suspects, set()
        with suppress(Refused, ValueError, msgspec.DecodeError):
            # In such a circle each node has a run that waits for another node.
            rows = await database.ask(_WAITS) if endings.is_any_awaited else []
            suspects = _victims({task: msgspec.json.decode(data, type=Waits) for task, data in rows})
        for run in filter(None, map(live.get, earlier & suspects)):
            if waits := Waits.of(run, database.node):
                what = "a lock held by a task" if waits.is_for_lock else "a task"
                advice = "; give one of them another lock" * waits.is_for_lock
                problem = f"it waits for {what} that, through another node, is waiting for it{advice}"
                run.cancel(Stop(StopReason.DEADLOCK, problem))


def _victims(waits: dict[str, Waits]) -> set[str]:
    """Returns one task of each circle, and one that waits for a lock if there is any."""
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
