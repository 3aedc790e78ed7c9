"""Follows the ticks that this node has queued for the VIP's holder, while no node has taken them."""

from dataclasses import dataclass, field
from typing import NoReturn

import anyio

from checkerd.base.status import TICKS
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.heartbeat import Heartbeat
from checkerd.cluster.queue import VIP
from checkerd.runner.event_topics import EventTopics
from checkerd.store.task import Task

_INTERVAL = 1.0
_UNTAKEN = f"SELECT {COLUMNS} FROM history WHERE destination = '{VIP}' AND owner IS NULL ORDER BY seq LIMIT 1000"


@dataclass
class UntakenTicks:
    """Holds them by procedure. With no holder, no node would otherwise find the job overdue."""

    _database: SharedDatabase
    _heartbeat: Heartbeat
    _events: EventTopics
    by_procedure: dict[str, list[Task]] = field(default_factory=dict)

    async def poll(self) -> NoReturn:
        while True:
            await anyio.sleep(_INTERVAL)
            found: dict[str, list[Task]] = {}
            for task in copies_in(await self._database.ask(_UNTAKEN) if self._heartbeat.health.waiting_since else ()):
                if task.trigger in TICKS and task.queue_entry and task.queue_entry.sender == self._database.node:
                    found.setdefault(task.name, []).append(task)
            changed = [name for name in {*found, *self.by_procedure} if found.get(name) != self.by_procedure.get(name)]
            self.by_procedure.clear()
            self.by_procedure.update(found)
            for name in changed:
                self._events.figures_changed.publish(name)
