"""A cluster's schedules. One with `run-on-node` or `run-on-vip` is woken on every node, and ticks on the first."""

import time
from collections.abc import Callable

import anyio
import msgspec
from anyio.abc import TaskGroup

from checkerd.base.errors import Refused
from checkerd.base.status import TICKS, Status, Trigger
from checkerd.cluster.posting import address_of, destination_of
from checkerd.cluster.roster import Roster
from checkerd.cluster.runner import ClusterRunner
from checkerd.cluster.shared import Shared
from checkerd.language.calendar import Calendar
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.schedule.pauses import Pause
from checkerd.schedule.registry import ScheduleRegistry
from checkerd.schedule.schedule import GRACE, Due, Schedule
from checkerd.schedule.scheduler import Scheduler, verdict_on
from checkerd.store.database import Outage, StoreError
from checkerd.store.task import QueueEntry, Task

_RETRY_DELAY = 0.5
_SPEND = """
    INSERT INTO ticks VALUES (?1, ?2) ON CONFLICT (schedule) DO UPDATE SET spent = ?2 WHERE ticks.spent = ?3 RETURNING 1
"""


class ClusterScheduler(Scheduler):
    _runner: ClusterRunner

    def __init__(
        self,
        runner: ClusterRunner,
        registry: ScheduleRegistry,
        in_force: Callable[[str], Procedure | None],
        roster: Roster,
        shared: Shared,
        group: TaskGroup,
    ) -> None:
        super().__init__(runner, registry, in_force)
        self._roster = roster
        self._shared = shared
        self._group = group
        self._ticking: set[str] = set()
        self._put_off: set[str] = set()
        self.on_fault: Callable[[str | None], None] = lambda problem: None
        shared.listeners |= {"pause": self._take_in_pause, "schedule": self._take_in_schedule}

    def wake(self, schedule_id: str) -> None:
        if not self._runner.resources.store.outage:
            super().wake(schedule_id)
        else:
            if not self._put_off:
                self._group.start_soon(self._wake_after_outage)
            self._put_off.add(schedule_id)

    def follow_file(self, name: str) -> None:
        super().follow_file(name)
        if self._shared.is_read:
            self.share_own(name)

    def share_own(self, name: str) -> None:
        """What was stored before this node joined, or before the procedure came to tick once for all."""
        if not ((procedure := self.in_force(name)) and procedure.config.is_placed):
            return
        for schedule_id, schedule in list(self.registry.of(name).items()):
            if schedule.is_stored and not schedule.is_shared:
                self.registry.remove(schedule_id)
                if calendar := schedule.calendar:
                    schedule.calendar = Calendar(
                        calendar.text, calendar.zone or self.registry.zone_for(procedure.config)
                    )
                schedule.is_shared = True
                self._shared.put("schedule", schedule_id, content := msgspec.json.encode(schedule))
                self._take_in_schedule(schedule_id, content)
        if (pause := self.pauses.get(name)) and self._shared.changed_at("pause", name) < pause.since:
            self.pause(name, pause)

    def add_stored(self, schedule_id: str, schedule: Schedule) -> None:
        schedule.is_shared = self._is_placed(schedule.procedure)
        super().add_stored(schedule_id, schedule)
        if schedule.is_shared:
            self._shared.put("schedule", schedule_id, msgspec.json.encode(schedule))

    def remove_stored(self, schedule_id: str) -> None:
        if self.registry.by_id[schedule_id].is_shared:
            self._shared.put("schedule", schedule_id, b"")
        super().remove_stored(schedule_id)

    def pause(self, name: str, pause: Pause) -> None:
        super().pause(name, pause)
        if self._is_placed(name):
            self._shared.put("pause", name, msgspec.json.encode(pause))

    def resume(self, name: str) -> None:
        if self.pauses.get(name) and self._is_placed(name):
            self._shared.put("pause", name, msgspec.json.encode(Pause(since=time.time(), until=self.clock.now())))
        super().resume(name)

    def _take_in_pause(self, name: str, content: bytes) -> None:
        super().pause(name, msgspec.json.decode(content, type=Pause))

    def _take_in_schedule(self, schedule_id: str, content: bytes) -> None:
        if content:
            self.registry.enter(schedule_id, schedule := msgspec.json.decode(content, type=Schedule))
            self.announce(schedule.procedure)
        elif schedule_id in self.registry.by_id:
            super().remove_stored(schedule_id)

    def _is_placed(self, name: str) -> bool:
        return bool((procedure := self.in_force(name)) and procedure.config.is_placed)

    def _starts_at_boot(self, procedure: Procedure) -> bool:
        return not self._runner.resources.node.objection(procedure.config.run_on_node, procedure.config.run_on_vip)

    async def _wake_after_outage(self) -> None:
        while self._runner.resources.store.outage:
            await anyio.sleep(_RETRY_DELAY)
        put_off, self._put_off = self._put_off, set()
        for schedule_id in put_off:
            if schedule := self.registry.by_id.get(schedule_id):
                self.wake(schedule_id)
                self.events.cluster_tick_done.publish(schedule.procedure)

    def _tick(self, schedule_id: str, procedure: Procedure, now: float) -> None:
        schedule = self.registry.by_id[schedule_id]
        if not (procedure.config.is_placed or schedule.is_shared):
            super()._tick(schedule_id, procedure, now)
        elif schedule_id not in self._ticking and (due := schedule.next_due(now)) is not None and due <= now:
            self._ticking.add(schedule_id)
            self._group.start_soon(self._tick_once_for_all, schedule_id, schedule, procedure)

    async def _tick_once_for_all(self, schedule_id: str, schedule: Schedule, procedure: Procedure) -> None:
        try:
            while not await self._try_tick(schedule_id, schedule, procedure):
                pass
        except StoreError as error:
            self.on_fault(None if isinstance(error, Outage) else f"cannot tick '{procedure.name}': {error}")
            await anyio.sleep(_RETRY_DELAY)
        else:
            self.on_fault(None)
            if schedule_id in self.registry.by_id:
                (self.registry.save if schedule.calendar else self.remove_stored)(schedule_id)
            self.events.figures_changed.publish(procedure.name)
        self._ticking.remove(schedule_id)
        self.wake(schedule_id)  # if it failed, or the next is due already
        if schedule_id not in self._ticking:
            self.events.cluster_tick_done.publish(procedure.name)

    async def _try_tick(self, schedule_id: str, schedule: Schedule, procedure: Procedure) -> bool:
        """False if another node got in between. The ticks are spent by the statement that posts their task."""
        rows = await self._runner.database.look_up("SELECT spent FROM ticks WHERE schedule = ?", [schedule_id])
        before = rows[0][0] if rows else b""
        if before and not schedule.calendar:
            return True
        schedule.spend_stretches(msgspec.json.decode(before or b"[]", type=list[tuple[float, float]]))
        trial = msgspec.structs.replace(schedule)
        if due := trial.take_due(self.clock.now(), catchup=procedure.config.catchup, grace=self._grace()):
            spend = _SPEND, [schedule_id, msgspec.json.encode(trial.spent), before]
            if not await self._runner.queue.post(await self._tasks_for(due, schedule, procedure), spend):
                return False
        schedule.spend_stretches(trial.spent)
        return True

    async def _tasks_for(self, due: Due, schedule: Schedule, procedure: Procedure) -> list[Task]:
        """What is only to be recorded comes to this node, which is known to be up."""

        def task_for(trigger: Trigger, ending: tuple[Status, str] | None = None) -> Task:
            task = self._task_for(schedule, procedure, trigger)
            task.posting = QueueEntry(self._runner.database.node, ending=ending)
            return task

        missed, trigger = verdict_on(due, catchup=procedure.config.catchup)
        tasks = [task_for(Trigger.SCHEDULE, (Status.MISSED, missed))] if missed else []
        if not trigger:
            return tasks
        try:
            peer = await destination_of(self._runner, self._roster, procedure.config, None)
        except StoreError:
            raise
        except Refused as error:
            return [*tasks, task_for(trigger, (Status.ERROR, f"Refused: {error}"))]
        if peer.uuid != self._runner.database.node and (
            waiting := await self._long_waiting(procedure, schedule.values)
        ):
            task = task_for(
                trigger, (Status.SKIPPED, f"Skipped: the earlier tick {waiting} is still waiting for its node")
            )
            task.overdue_holder = f"task {waiting}"
        else:
            task, peer = task_for(trigger), address_of(peer, procedure.config)
            task.node, task.posting = peer.name, QueueEntry(peer.uuid)
        return [*tasks, task]

    async def _long_waiting(self, procedure: Procedure, values: dict[str, Json]) -> str | None:
        """Or a node that was away for a day would come back to a day's ticks."""
        waiting = await self._runner.queue.unclaimed(procedure.name, self.clock.now() - GRACE)
        return next((t.uuid for t in waiting if t.trigger in TICKS and t.values == values), None)
