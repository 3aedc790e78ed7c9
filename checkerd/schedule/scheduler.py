"""Turns ticks into tasks. Ticks on time and late ones all go through `wake`."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, Protocol

import anyio
import msgspec

from checkerd.base.errors import Refused
from checkerd.base.status import DUE, FAILED, Status, Trigger
from checkerd.base.stop import Stop, StopReason
from checkerd.base.syscalls import boot_id
from checkerd.base.times import iso_time
from checkerd.engine.secrets import NO_SECRETS
from checkerd.health.facts import PLAIN_WORK, Work
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.language.variables import public_values
from checkerd.language.zones import host_timezone, host_timezone_stamp
from checkerd.runner.event_topics import Topic
from checkerd.runner.lock_and_instance_names import instance_of, schedule_instance, values_key
from checkerd.runner.runner import Runner
from checkerd.schedule.owed_ticks import OwedTicks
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
        self.owed = OwedTicks(runner.resources.store)
        self._works: dict[str, dict[bytes, Work]] = {}  # by procedure, and then by a schedule's values
        self.events.file_changed.subscribe(self.follow_file)
        self.events.task_started.subscribe(self._note_start)
        self.events.task_ended.subscribe(lambda task, _, __: self._note_end(task))

    def follow_file(self, name: str) -> None:
        self.registry.follow_file(name, self.in_force(name))
        self.announce(name)

    def announce(self, name: str) -> None:
        self._works.pop(name, None)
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
                instance = self.work_of(schedule, procedure).instance
                runs[instance] = min(due, runs.get(instance, due))
        return runs

    def work_of(self, schedule: Schedule, procedure: Procedure) -> Work:
        if not (schedule.values or procedure.config.instance):
            return PLAIN_WORK
        known, given = self._works.setdefault(procedure.name, {}), msgspec.json.encode(schedule.values)
        if given not in known:
            known[given] = _work_of(procedure, schedule.values, self.registry.values_of(procedure))
        return known[given]

    def settle(self, name: str, work: Work | None = None, until: float = 0) -> None:
        """Takes the procedure's ticks so far as run or excused: those of this work, or with None all."""
        schedules, procedure = self.registry.of(name), self.in_force(name)
        for schedule_id, schedule in schedules.items():
            own = self.work_of(schedule, procedure) if procedure else PLAIN_WORK
            if not work or work.is_same_as(own):
                self.owed.settle(schedule_id, schedule, own, max(until, self.clock.undisturbed()))
        for schedule_id, owed in self.owed.one_offs(name, schedules).items():
            if not work or work.is_same_as(owed.work):
                self.owed.remove(name, schedule_id)

    def renew_owed(self, name: str) -> None:
        """Brings the procedure's owed ticks into line with its schedules and the clock, as they are now."""
        schedules, procedure = self.registry.of(name), self.in_force(name)
        kept = {*schedules, *self.owed.one_offs(name, schedules)}
        if procedure and self.owed.has_others(name, kept):
            works = {key: self.work_of(each, procedure) for key, each in schedules.items() if each.calendar}
            self.owed.pass_on(name, kept, works)
        self.owed.keep_only(name, kept)
        self.owed.lower_to(name, self.clock.undisturbed())

    def note_stopped(self, schedule_id: str) -> None:
        """Notes that the schedule is due, and that its timer is stopped."""
        schedule, now = self.registry.by_id[schedule_id], self.clock.now()
        if (procedure := self.in_force(schedule.procedure)) and not self.pauses.get(procedure.name):
            self._note_due(schedule_id, procedure, schedule.next_due(now))
            if self.owed.note_cause(procedure.name, self.work_of(schedule, procedure), "its timer is stopped"):
                self.events.figures_changed.publish(procedure.name)

    def _note_due(self, schedule_id: str, procedure: Procedure, tick: float | None) -> None:
        schedule = self.registry.by_id[schedule_id]
        if tick is not None and not self._is_elsewhere(procedure.config):
            self.owed.note_due(schedule_id, schedule, self.work_of(schedule, procedure), tick, self.clock.now())

    def _note_start(self, task: Task, config: Config) -> None:
        self.settle(task.name, task.work, task.scheduled_at or 0)

    def _note_end(self, task: Task) -> None:
        if task.started is not None or task.trigger not in DUE or not (procedure := self.in_force(task.name)):
            return
        if task.trigger == Trigger.SYSTEMD and task.status == Status.SKIPPED:
            self.owed.note_skipped_unit(task.name, task.work, self.clock.now())
        if task.is_excused or task.status in FAILED:  # which makes the job failing
            self.settle(task.name, task.work, task.scheduled_at or 0)
            return
        for schedule_id, schedule in self.registry.of(task.name).items() if task.was_queued else ():
            if schedule.calendar and self.work_of(schedule, procedure) == task.work:
                self._note_due(schedule_id, procedure, task.scheduled_at)
        cause = "the daemon or its timer was down" if task.status == Status.MISSED else task.error or ""
        self.owed.note_cause(task.name, task.work, cause.removeprefix("Skipped: "))

    def _is_elsewhere(self, config: Config) -> bool:
        return config.is_placed and bool(self._runner.resources.node.objection(config.run_on_node, config.run_on_vip))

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
            self._end_pause(name, self.clock.undisturbed(), time.time())

    def _end_pause(self, name: str, *moments: float) -> None:
        """Ends the pause and spends its ticks, whichever of `moments` turns out to be the true time."""
        self.pauses.remove(name)
        for schedule_id, schedule in self.registry.of(name).items():
            for moment in moments:
                schedule.skip_to(moment)
            self.registry.save(schedule_id)
            if schedule.calendar:  # a tick of `--at` is still to be dealt with
                self.owed.remove(name, schedule_id)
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
        self._note_due(schedule_id, procedure, min(due.missed, default=due.latest))
        if missed and not self._is_elsewhere(procedure.config):
            self._record_unrun(schedule, procedure, Status.MISSED, missed)
        if trigger:
            self._start(schedule, procedure, trigger, due.latest)
        if schedule.calendar is None:
            self.remove_stored(schedule_id)
        self.events.figures_changed.publish(procedure.name)

    def grace(self) -> float:
        """Returns how late a tick may be. The wait for a step of the clock to be confirmed does not count."""
        return GRACE + self.clock.recent_wait(within=GRACE)

    def _starts_at_boot(self, procedure: Procedure) -> bool:
        """Returns False if the run would be another node's. A lone node starts it, so that the skip is recorded."""
        return not (self._cluster and self._is_elsewhere(procedure.config))

    def _end_pauses(self, now: float) -> None:
        for name, until in self.pauses.expired(now):
            self._end_pause(name, until)

    def _skip_to_now_in_host_zone(self) -> None:
        """Spends the past ticks of schedules in the host's zone, or the new zone's earlier ones would look missed."""
        for schedule_id, schedule in self.registry.by_id.items():
            if schedule.calendar and not schedule.calendar.zone:
                schedule.skip_to(time.time() - 2 * _CLOCK_CHECK_INTERVAL)
                self.registry.save(schedule_id)

    def _start(self, schedule: Schedule, procedure: Procedure, trigger: Trigger, tick: float | None = None) -> None:
        try:
            run = self._runner.prepare(procedure, schedule.values, trigger)
            run.task.scheduled_at = tick
            self._runner.submit(run)
        except Refused as error:
            self._record_unrun(schedule, procedure, Status.ERROR, Stop(StopReason.REFUSED, str(error)).error)

    def _record_unrun(self, schedule: Schedule, procedure: Procedure, status: Status, error: str) -> None:
        self._runner.end_unrun(self.task_for(schedule, procedure, Trigger.SCHEDULE), procedure.config, status, error)

    def task_for(self, schedule: Schedule, procedure: Procedure, trigger: Trigger) -> Task:
        task = self._runner.new_task(procedure, trigger)
        task.values, (task.instance, task.values_key) = schedule.values, self.work_of(schedule, procedure)
        return task


def _work_of(procedure: Procedure, given: dict[str, Json], recurring: list[dict[str, Json]]) -> Work:
    """Returns the work of a schedule with these values. `recurring` has the values of each schedule that recurs."""
    # Values that no longer fit the file keep their instance, so that the next success mends the refused tick.
    has_own = given in recurring and not procedure.config.instance
    instance, key = schedule_instance(NO_SECRETS.mask_variables(procedure.variables, given)) if has_own else "", ""
    with suppress(Refused):
        values = public_values(procedure.variables, given)
        key = values_key(procedure, values, NO_SECRETS.mask_variables(procedure.variables, values))
        instance = instance_of(procedure, values, recurring)
    return Work(instance, key)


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
