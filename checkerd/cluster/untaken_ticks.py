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
_NODES_UP = "SELECT uuid FROM nodes WHERE silent_at >= now()"


@dataclass
class UntakenTicks:
    """Holds them by procedure. With no holder, no node would otherwise find the job overdue."""

    _database: SharedDatabase
    _heartbeat: Heartbeat
    _events: EventTopics
    by_procedure: dict[str, list[Task]] = field(default_factory=dict)

    async def poll(self) -> NoReturn:
        while True:
            found = await self._to_follow() if self._heartbeat.health.waiting_since else {}
            changed = [name for name in {*found, *self.by_procedure} if found.get(name) != self.by_procedure.get(name)]
            self.by_procedure.clear()
            self.by_procedure.update(found)
            for name in changed:
                self._events.figures_changed.publish(name)
            await anyio.sleep(_INTERVAL)

    async def _to_follow(self) -> dict[str, list[Task]]:
        """Leaves each work to the node, of those that are up, that queued its oldest tick, so that one tells of it."""
        own, found = self._database.node, dict[str, list[Task]]()
        up = {own, *(row[0] for row in await self._database.ask(_NODES_UP))}
        followers = {(name, task.work): own for name, tasks in self.by_procedure.items() for task in tasks}
        for task in copies_in(await self._database.ask(_UNTAKEN)):
            sender = task.queue_entry.sender if task.queue_entry and task.trigger in TICKS else None
            if sender and sender in up and followers.setdefault((task.name, task.work), sender) == own == sender:
                found.setdefault(task.name, []).append(task)
        return found
