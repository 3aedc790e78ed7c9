"""Reports a tick whose `run-on-node` fits no node or several, or one that is silent or does not have it to run."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
import msgspec

from checkerd.base.errors import Outage
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import Stop, StopReason
from checkerd.base.times import iso_time
from checkerd.cluster.background import Background
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.peer_statuses import status_in
from checkerd.cluster.queue import posting
from checkerd.cluster.roster import IS_NAMED, ambiguity, named
from checkerd.language.model import Procedure
from checkerd.schedule.schedule import GRACE, Schedule
from checkerd.schedule.scheduler import Scheduler
from checkerd.store.task import QueueEntry

_REPORT_AGAIN_AFTER = 3600
_NAMED_NODE = f"""
    SELECT nodes.uuid, nodes.name, silent_at < now(), is_stopped, extract(epoch FROM seen_at)::float,
        (SELECT data FROM job_statuses WHERE node = nodes.uuid AND sha256(key) = sha256(%(job)s)),
        (SELECT spent FROM ticks WHERE schedule = %(schedule)s)
    FROM nodes WHERE {IS_NAMED}
"""
_FIRST_TO_REPORT = """
    INSERT INTO ticks VALUES ('report/' || %(schedule)s, %(report)s)
    ON CONFLICT (schedule) DO UPDATE SET spent = excluded.spent WHERE ticks.spent <> excluded.spent
    RETURNING NULL::text
"""


@dataclass
class TickWatch:
    """Looks once the named node would count as silent. One node reports, at most once an hour for one cause."""

    _database: SharedDatabase
    _background: Background
    _delay: float

    def take(self, scheduler: Scheduler, schedule_id: str, procedure: Procedure) -> None:
        schedule, now = scheduler.registry.by_id[schedule_id], scheduler.clock.now()
        tick = schedule.next_due(now) or now
        due = schedule.take_due(now, catchup=False, grace=scheduler.grace())
        scheduler.registry.save(schedule_id)
        scheduler.events.figures_changed.publish(procedure.name)
        # After ticks that this node did not see, it knows nothing of the other's state at the time.
        if due and not due.missed and not self._database.outage:
            self._background.start("watch on ticks", partial(self._look, scheduler, schedule_id, procedure, tick))

    async def _look(self, scheduler: Scheduler, schedule_id: str, procedure: Procedure, tick: float) -> None:
        await anyio.sleep(self._delay)
        schedule, name = scheduler.registry.by_id.get(schedule_id), procedure.config.run_on_node
        in_force = scheduler.in_force(procedure.name)
        if not (schedule and name and in_force and in_force.config.run_on_node == name and self._database.is_settled):
            return
        with suppress(Outage):  # an outage is reported as such
            if found := await self._trouble(schedule_id, schedule, name, tick):
                task = scheduler.task_for(schedule, procedure, Trigger.SCHEDULE)
                task.node, status, cause = found
                error = f"Missed: {cause}" if status == Status.MISSED else Stop(StopReason.REFUSED, cause).error
                task.queue_entry = QueueEntry(self._database.node, ending=(status, error))
                report = f"{tick // _REPORT_AGAIN_AFTER} {cause}".encode(errors="replace")
                await self._database.transact(
                    posting([task], (_FIRST_TO_REPORT, {"schedule": schedule_id, "report": report}))
                )

    async def _trouble(
        self, schedule_id: str, schedule: Schedule, wanted: str, tick: float
    ) -> tuple[str, Status, str] | None:
        """Returns the node's name, and the status and cause to record, unless the node has made the tick or is to."""
        rows = await self._database.ask(
            _NAMED_NODE, **named(wanted), job=schedule.procedure.encode(), schedule=schedule_id
        )
        if not rows:
            return wanted, Status.ERROR, f"unknown node '{wanted}'; see checker node list"
        uuid, name, is_silent, is_stopped, seen_at, data, spent = rows[0]
        if spent and (not schedule.calendar or any(start <= tick <= end for start, end in stretches_in(spent))):
            return None
        if len(rows) > 1:
            return wanted, Status.ERROR, ambiguity(wanted, [row[1] for row in rows])
        if is_silent:
            doubt = "its ticks do not run" if is_stopped else "it is not known whether its ticks run"
            state = "stopped" if is_stopped else "silent"
            return name, Status.MISSED, f"the node '{name}' has been {state} since {iso_time(seen_at)}, so {doubt}"
        status = data and status_in(data)
        if not data or (status and status.error and not status.is_placed):
            return name, Status.ERROR, f"the node '{name}' cannot run it: it has no file for it that loads"
        if status and (other := status.run_on_node) and other != wanted and not await self._means(other, uuid):
            return name, Status.ERROR, f"the node '{name}' does not run it: its own file names '{other}'"
        return None

    async def _means(self, name: str, uuid: str) -> bool:
        """Returns whether the name fits this node and no other."""
        return await self._database.ask(f"SELECT uuid FROM nodes WHERE {IS_NAMED}", **named(name)) == [(uuid,)]


def stretches_in(spent: bytes) -> list[tuple[float, float]]:
    """Returns the stretches in a row of `ticks`, less any that would spend ticks which are still to come."""
    with suppress(ValueError, RecursionError, msgspec.DecodeError):
        stretches = msgspec.json.decode(spent, type=list[tuple[float, float]])
        return [(start, end) for start, end in stretches if 0 <= start <= end <= time.time() + GRACE]
    return []
