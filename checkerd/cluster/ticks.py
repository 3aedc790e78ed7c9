"""Makes each tick of a schedule with `run-on-node` or `run-on-vip` happen once in the cluster."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import anyio
import msgspec

from checkerd.base.errors import Outage
from checkerd.base.status import TICKS, Status, Trigger
from checkerd.cluster.background import Background
from checkerd.cluster.connection import Statement
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.identity import Identity
from checkerd.cluster.queue import VIP, posting
from checkerd.cluster.tick_watch import TickWatch, stretches_in
from checkerd.language.model import Procedure
from checkerd.runner.node_placement import Node
from checkerd.schedule.schedule import GRACE, Due, Schedule
from checkerd.schedule.scheduler import Scheduler, verdict_on
from checkerd.store.task import QueueEntry, Task

_NAMED_NODE_PATIENCE = 1.0
_PAUSE_AFTER_NO_ANSWER = 10.0
_WAIT_FOR_VIP_HOLDER = 3.0
_SPEND = """
    INSERT INTO ticks VALUES (%(schedule)s, %(spent)s, %(spender)s)
    ON CONFLICT (schedule) DO UPDATE SET spent = excluded.spent, spender = excluded.spender
    WHERE ticks.spent = %(before)s RETURNING NULL::text
"""
_LONG_WAITING = f"""
    SELECT {COLUMNS} FROM history
    WHERE destination = '{VIP}' AND owner IS NULL AND name = %(name)s AND created < %(before)s ORDER BY seq LIMIT 1000
"""


@dataclass
class TicksAcrossNodes:
    """Implements `ClusterTicks`. The node that `run-on-node` names makes its ticks; any node queues the VIP's."""

    _node: Node
    _identity: Identity
    _database: SharedDatabase
    _watch: TickWatch
    _background: Background
    _ticking: set[str] = field(default_factory=set)
    _ask_again_at: float = 0

    def take(self, scheduler: Scheduler, schedule_id: str, procedure: Procedure) -> None:
        now, named = scheduler.clock.now(), procedure.config.run_on_node
        due = scheduler.registry.by_id[schedule_id].next_due(now)
        if schedule_id in self._ticking or due is None or due > now:
            return
        if named and not self._node.is_called(named):
            self._watch.take(scheduler, schedule_id, procedure)
        else:
            self._ticking.add(schedule_id)
            self._background.start("ticks", partial(self._tick, scheduler, schedule_id, procedure.name))

    async def _tick(self, scheduler: Scheduler, schedule_id: str, name: str) -> None:
        # Looked up afresh, since this is tried again after an outage.
        schedule, procedure = scheduler.registry.by_id.get(schedule_id), scheduler.in_force(name)
        if schedule and procedure and not scheduler.pauses.get(name):
            if named := procedure.config.run_on_node:
                if self._node.is_called(named):
                    await self._tick_here(scheduler, schedule_id, schedule, procedure)
            elif procedure.config.run_on_vip or schedule.is_shared:
                await self._queue_tick(scheduler, schedule_id, schedule, procedure)
        self._ticking.remove(schedule_id)
        scheduler.wake(schedule_id)  # the next may be due already
        if schedule_id not in self._ticking:
            scheduler.events.cluster_tick_done.publish(name)

    async def _tick_here(
        self, scheduler: Scheduler, schedule_id: str, schedule: Schedule, procedure: Procedure
    ) -> None:
        """Ticks from this node's store. It asks first if it can, since during a rollout two nodes may be named."""
        now, is_done_elsewhere = scheduler.clock.now(), False
        with suppress(Outage), anyio.move_on_after(_NAMED_NODE_PATIENCE) as asking:
            while time.monotonic() > self._ask_again_at:
                before, spender = await self._spent(schedule_id)
                if before and spender != self._identity.store:
                    is_done_elsewhere = not schedule.calendar
                    schedule.spend_stretches(stretches_in(before))
                due, trial = _trial(scheduler, schedule, procedure, now)
                if (
                    is_done_elsewhere
                    or not due
                    or await self._database.transact(self._spending(schedule_id, trial, before))
                ):
                    break
        if asking.cancelled_caught:
            self._ask_again_at = time.monotonic() + _PAUSE_AFTER_NO_ANSWER
        if scheduler.registry.by_id.get(schedule_id) is not schedule:
            return
        scheduler.registry.save(schedule_id)
        if is_done_elsewhere:
            scheduler.remove_stored(schedule_id)
        elif now_in_force := scheduler.in_force(procedure.name):
            scheduler.tick(schedule_id, now_in_force, now)

    async def _queue_tick(
        self, scheduler: Scheduler, schedule_id: str, schedule: Schedule, procedure: Procedure
    ) -> None:
        """Spends the ticks in the statement that queues their task, unless another node was first."""
        due, _ = _trial(scheduler, schedule, procedure, scheduler.clock.now())
        if due and not (due.on_time or procedure.config.catchup or self._node.holds_vip):
            await anyio.sleep(_WAIT_FOR_VIP_HOLDER)  # only there does a missed tick make the job overdue
        while (before := (await self._spent(schedule_id))[0]) == b"" or schedule.calendar:
            schedule.spend_stretches(stretches_in(before))
            due, trial = _trial(scheduler, schedule, procedure, scheduler.clock.now())
            tasks = await self._tasks_for(due, scheduler, schedule, procedure) if due else []
            if not tasks or await self._database.transact(posting(tasks, self._spending(schedule_id, trial, before))):
                schedule.spend_stretches(trial.spent)
                break
        if schedule_id in scheduler.registry.by_id:
            (scheduler.registry.save if schedule.calendar else scheduler.remove_stored)(schedule_id)
        scheduler.events.figures_changed.publish(procedure.name)

    async def _spent(self, schedule_id: str) -> tuple[bytes, str | None]:
        rows = await self._database.ask(
            "SELECT spent, spender FROM ticks WHERE schedule = %(schedule)s", schedule=schedule_id
        )
        return rows[0] if rows else (b"", None)

    def _spending(self, schedule_id: str, trial: Schedule, before: bytes) -> Statement:
        spent = msgspec.json.encode(trial.spent)
        return _SPEND, {"schedule": schedule_id, "spent": spent, "spender": self._identity.store, "before": before}

    async def _tasks_for(self, due: Due, scheduler: Scheduler, schedule: Schedule, procedure: Procedure) -> list[Task]:
        """Returns the tasks to queue. What is only to be recorded comes to this node, which is known to be up."""
        own = self._database.node

        def task_for(trigger: Trigger, destination: str, ending: tuple[Status, str] | None = None) -> Task:
            task = scheduler.task_for(schedule, procedure, trigger)
            task.scheduled_at = due.latest
            task.node = "" if destination == VIP else task.node
            task.queue_entry = QueueEntry(destination, ending=ending, sender=own)
            return task

        missed, trigger = verdict_on(due, catchup=procedure.config.catchup)
        tasks = [task_for(Trigger.SCHEDULE, own, (Status.MISSED, missed))] if missed else []
        if not trigger:
            return tasks
        # Or a day with no holder would end in a day's ticks.
        rows = await self._database.ask(_LONG_WAITING, name=procedure.name, before=scheduler.clock.now() - GRACE)
        for waiting in copies_in(rows):
            if waiting.trigger in TICKS and waiting.values == schedule.values:
                skipped = Status.SKIPPED, f"Skipped: the earlier tick {waiting.uuid} is still waiting for its node"
                tasks.append(task_for(trigger, own, skipped))
                return tasks
        return [*tasks, task_for(trigger, VIP if procedure.config.run_on_vip else own)]


def _trial(scheduler: Scheduler, schedule: Schedule, procedure: Procedure, now: float) -> tuple[Due | None, Schedule]:
    """Returns what is due, and a copy of the schedule in which that is spent."""
    trial = msgspec.structs.replace(schedule)
    return trial.take_due(now, catchup=procedure.config.catchup, grace=scheduler.grace()), trial
