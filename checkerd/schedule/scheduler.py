"""Turns ticks into tasks. Ticks on time and late ones all go through `wake`."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Protocol

import anyio

from checkerd.base.errors import Refused
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import Stop, StopReason
from checkerd.base.syscalls import boot_id
from checkerd.base.times import iso_time
from checkerd.language.model import Procedure
from checkerd.language.variables import public_values
from checkerd.language.zones import host_timezone, host_timezone_stamp
from checkerd.runner.event_topics import Topic
from checkerd.runner.lock_and_instance_names import instance_of
from checkerd.runner.runner import Runner
from checkerd.schedule.pauses import Pause, Pauses
from checkerd.schedule.registry import ScheduleRegistry
from checkerd.schedule.schedule import GRACE, MOST_COUNTED, Due, Schedule
from checkerd.store.task import Task

_CLOCK_CHECK_INTERVAL = 1.0


class ClusterTicks(Protocol):
    def take(self, scheduler: "Scheduler", schedule_id: str, procedure: Procedure) -> None:
        """Deals with what is due of a schedule that ticks once in the cluster, now or by `cluster_tick_done`."""


class Scheduler:
    """Starts the tasks of this node's schedules. `in_force` gives a procedure's runnable version, if any."""

    def __init__(
        self,
        runner: Runner,
        registry: ScheduleRegistry,
        in_force: Callable[[str], Procedure | None],
        cluster: ClusterTicks | None,
    ) -> None:
        self._runner = runner
        self._cluster = cluster
        self.pause_set = Topic[str, Pause]()  # a resume is a pause that ends at once
        self.stored_added = Topic[str, Schedule]()
        self.stored_removed = Topic[str, Schedule]()
        self.in_force = in_force
        self.events = runner.resources.events
        self.clock = runner.resources.confirmed_clock
        self.registry = registry
        self.pauses = Pauses(runner.resources.store, self.clock)
        self.events.file_changed.subscribe(self.follow_file)

    def follow_file(self, name: str) -> None:
        self.registry.follow_file(name, self.in_force(name))
        self.announce(name)

    def announce(self, name: str) -> None:
        self.events.figures_changed.publish(name)
        self.events.schedules_changed.publish(name)

    def next_due(self, schedule: Schedule, now: float) -> float | None:
        pause = self.pauses.get(schedule.procedure)
        if pause is None:
            return schedule.next_due(now)
        if pause.until is None:
            return None
        return schedule.calendar.next_after(pause.until) if schedule.calendar else max(schedule.at or 0, pause.until)

    def next_runs(self, name: str) -> dict[str, float]:
        """Returns when the procedure is next due, by instance."""
        procedure, now = self.in_force(name), time.time()
        runs: dict[str, float] = {}
        for schedule in self.registry.of(name).values():
            if procedure and (due := self.next_due(schedule, now)) is not None:
                instance = self.instance_of(schedule, procedure)
                runs[instance] = min(due, runs.get(instance, due))
        return runs

    def instance_of(self, schedule: Schedule, procedure: Procedure) -> str:
        if schedule.values or procedure.config.instance:
            with suppress(Refused):
                values = public_values(procedure.variables, schedule.values)
                return instance_of(procedure, values, self.registry.values_of(procedure))
        return ""

    def wake(self, schedule_id: str) -> None:
        """Starts what is due. The ticks are spent in the transaction that stores the task, so each runs once."""
        schedule = self.registry.by_id.get(schedule_id)
        if not schedule or not (procedure := self.in_force(schedule.procedure)):
            return
        now = self.clock.now()
        self._end_pauses(now)
        if self.pauses.get(procedure.name) or self.clock.is_lower_bound:
            return
        if self._cluster and (procedure.config.is_placed or schedule.is_shared):
            self._cluster.take(self, schedule_id, procedure)
        else:
            self.tick(schedule_id, procedure, now)

    def add_stored(self, schedule_id: str, schedule: Schedule) -> None:
        self.registry.add(schedule_id, schedule)
        self.stored_added.publish(schedule_id, schedule)
        self.announce(schedule.procedure)

    def remove_stored(self, schedule_id: str) -> None:
        schedule = self.registry.by_id[schedule_id]
        self.registry.remove(schedule_id)
        self.stored_removed.publish(schedule_id, schedule)
        self.announce(schedule.procedure)

    def run_boot_schedules(self) -> None:
        store = self._runner.resources.store
        if store.read_one("facts", "boot") == boot_id().encode():
            return
        store.put("facts", "boot", boot_id().encode())
        for schedule in self.registry.by_id.values():
            pause, procedure = self.pauses.get(schedule.procedure), self.in_force(schedule.procedure)
            # By the wall clock, since no time is confirmed this soon after a boot, and there is no second chance.
            is_paused = pause and not (pause.until and pause.until <= time.time())
            if schedule.is_at_boot and procedure and not is_paused and self._starts_at_boot(procedure):
                self._start(schedule, procedure, Trigger.SCHEDULE)

    def pause(self, name: str, pause: Pause) -> None:
        self.pauses.put(name, pause)
        self.pause_set.publish(name, pause)
        self.announce(name)

    def resume(self, name: str) -> None:
        if self.pauses.get(name):
            self.pause_set.publish(name, Pause(since=time.time(), until=self.clock.now()))
            self._end_pause(name, self.clock.now(), time.time())

    def _end_pause(self, name: str, *moments: float) -> None:
        """Ends the pause and spends its ticks, whichever of `moments` turns out to be the true time."""
        self.pauses.remove(name)
        for schedule_id, schedule in self.registry.of(name).items():
            for moment in moments:
                schedule.skip_to(moment)
            self.registry.save(schedule_id)
        self.announce(name)

    async def watch_clock(self) -> NoReturn:
        """Ends pauses that have run out, and has ticks planned afresh when the clock or the host's zone changes."""
        offset, zone = time.time() - time.monotonic(), host_timezone_stamp()
        while True:
            await anyio.sleep(_CLOCK_CHECK_INTERVAL)
            self._end_pauses(self.clock.now())
            offset_before, offset = offset, time.time() - time.monotonic()
            zone_before, zone = zone, host_timezone_stamp()
            if zone != zone_before:
                host_timezone.cache_clear()
                self._skip_to_now_in_host_zone()
            if zone != zone_before or abs(offset - offset_before) > _CLOCK_CHECK_INTERVAL:
                for name in self.registry.procedures:
                    self.announce(name)

    def tick(self, schedule_id: str, procedure: Procedure, now: float) -> None:
        """Starts on this node what is due, and records what was missed."""
        schedule = self.registry.by_id[schedule_id]
        if not (due := schedule.take_due(now, catchup=procedure.config.catchup, grace=self.grace())):
            return
        self.registry.save(schedule_id)
        missed, trigger = verdict_on(due, catchup=procedure.config.catchup)
        if missed:
            self._record_unrun(schedule, procedure, Status.MISSED, missed)
        if trigger:
            self._start(schedule, procedure, trigger)
        if schedule.calendar is None:
            self.remove_stored(schedule_id)
        self.events.figures_changed.publish(procedure.name)

    def grace(self) -> float:
        """Returns how late a tick may be. The wait for a step of the clock to be confirmed does not count."""
        return GRACE + self.clock.recent_wait(within=GRACE)

    def _starts_at_boot(self, procedure: Procedure) -> bool:
        """Returns False if the run would be another node's. A lone node starts it, so that the skip is recorded."""
        config = procedure.config
        return not (self._cluster and self._runner.resources.node.objection(config.run_on_node, config.run_on_vip))

    def _end_pauses(self, now: float) -> None:
        for name, until in self.pauses.expired(now):
            self._end_pause(name, until)

    def _skip_to_now_in_host_zone(self) -> None:
        """Spends the past ticks of schedules in the host's zone, or the new zone's earlier ones would look missed."""
        for schedule_id, schedule in self.registry.by_id.items():
            if schedule.calendar and not schedule.calendar.zone:
                schedule.skip_to(time.time() - 2 * _CLOCK_CHECK_INTERVAL)
                self.registry.save(schedule_id)

    def _start(self, schedule: Schedule, procedure: Procedure, trigger: Trigger) -> None:
        try:
            self._runner.submit(self._runner.prepare(procedure, schedule.values, trigger))
        except Refused as error:
            self._record_unrun(schedule, procedure, Status.ERROR, Stop(StopReason.REFUSED, str(error)).error)

    def _record_unrun(self, schedule: Schedule, procedure: Procedure, status: Status, error: str) -> None:
        self._runner.end_unrun(self.task_for(schedule, procedure, Trigger.SCHEDULE), procedure.config, status, error)

    def task_for(self, schedule: Schedule, procedure: Procedure, trigger: Trigger) -> Task:
        task = self._runner.new_task(procedure, trigger)
        task.values, task.instance = schedule.values, self.instance_of(schedule, procedure)
        return task


def verdict_on(due: Due, *, catchup: bool) -> tuple[str | None, Trigger | None]:
    """Returns the error that records the missed ticks, if any, and the trigger of the task to start, if any."""
    missed = _missed(due.missed) if due.missed and not catchup else None
    return missed, Trigger.SCHEDULE if due.on_time else Trigger.CATCHUP if catchup else None


def _missed(ticks: list[float]) -> str:
    if len(ticks) == 1:
        return f"Missed: the tick due at {iso_time(ticks[0])} did not run in time"
    if len(ticks) >= MOST_COUNTED:
        return f"Missed: {MOST_COUNTED} or more ticks due from {iso_time(ticks[0])} on did not run in time"
    return f"Missed: {len(ticks)} ticks due from {iso_time(ticks[0])} to {iso_time(ticks[-1])} did not run in time"
